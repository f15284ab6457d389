import math
from collections import Counter

import numpy as np
import pytest

from phone_examples import START_S, create_annotations, encode_message, simulate_sensors, write_export
from teasense import Readings, Span, TeasenseError, open_recording
from teasense.formats.phone.push import LATE, REORDER_TIMEOUT_S, REPEATED, PushSession, decode_message


def run_session(bodies, interval_s=0.1, released_until=-math.inf):
    """Return the blocks, the labels and the skipped counts."""
    session, output = PushSession("first", skipped := Counter(), released_until), []
    for index, body in enumerate(bodies):
        session.add_message(decode_message(body), index * interval_s)
        output += session.take_output(index * interval_s)
    output += session.take_output(math.inf)
    blocks = [item for item in output if isinstance(item, Readings)]
    return blocks, [item for item in output if isinstance(item, Span)], +skipped


def join_values(blocks):
    return np.concatenate([block.values for block in blocks])


@pytest.mark.parametrize("platform", ["ios", "android"])
@pytest.mark.parametrize("seed", range(3))
def test_shuffled_and_repeated_messages_equal_the_export(tmp_path, platform, seed):
    order = np.random.default_rng(seed).permutation([*range(8), 1, 4]).tolist()
    blocks, _, skipped = run_session([encode_message(index, platform=platform) for index in order])
    [expected] = open_recording(write_export(tmp_path / "export", simulate_sensors(0, 8)))
    assert {block.channels for block in blocks} == {expected.channels}
    np.testing.assert_array_equal(np.concatenate([block.times for block in blocks]), expected.times)
    np.testing.assert_allclose(join_values(blocks), expected.values, atol=1e-5)
    assert skipped == {REPEATED: 2}


def test_message_after_the_timeout_keeps_its_annotation_only():
    late = encode_message(3, annotation=create_annotations({3: "still"}))
    bodies = [*map(encode_message, [0, 1, 2, 4, 5, 6, 7]), late, encode_message(8)]
    blocks, labels, skipped = run_session(bodies, REORDER_TIMEOUT_S / 2)
    assert (np.diff(np.concatenate([block.times for block in blocks])) > 0).all()
    assert skipped == {LATE: 160}
    assert [(label.start, label.context) for label in labels] == [(START_S + 3, "still")]


def test_resumed_session_skips_what_was_delivered():
    assert run_session(map(encode_message, range(3)), released_until=START_S + 3)[0] == []


def test_annotation_is_taught_in_adjacent_parts():
    first = encode_message(0, annotation=create_annotations({0: "still", 14: "stop"}))
    labels = run_session([first, *map(encode_message, range(1, 20))])[1]
    assert [label.start for label in labels] == [START_S, labels[0].end]
    assert labels[-1].end == START_S + 14


def test_orientation_shows_that_an_iphone_is_standardised():
    sensors = simulate_sensors(platform="android")
    del sensors["TotalAcceleration"]
    orientation = [{"time": row["time"], "_": 0, "qx": 0.324, "qy": 0} for row in sensors["Gravity"]]
    blocks = run_session([encode_message(0, 4, **sensors, Orientation=orientation)])[0]
    assert np.nanmin(join_values(blocks)[:, 2]) > 7


def test_invalid_readings_do_not_affect_the_others():
    rows = [{"time": t * 10**9, "_": 0, "lux": v} for t, v in [(START_S, "x"), (2 * START_S, 1), (0, 1)]]
    blocks, _, skipped = run_session([encode_message(0, Light=rows), *map(encode_message, [1, 2, 3])])
    assert np.isfinite(join_values(blocks)[:, 0]).sum() == 200
    assert skipped == {"invalid readings": 3}


@pytest.mark.parametrize(
    "body", [b"", b"[]", b"{}", b'{"payload": [1]}', b"\xff", b'{"a":' * 100_000], ids=range(6)
)
def test_malformed_message_is_refused(body):
    with pytest.raises(TeasenseError, match="not a Sensor Logger message"):
        decode_message(body)
