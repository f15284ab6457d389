"""Simulated rows of several nodes, with an id in each, in files, frames and a live sketch."""

import numpy as np
import pandas as pd
import pytest

from teasense import Readings, open_recording
from teasense.core.node_ids import find_node_column
from teasense.core.source import SkippedInput
from teasense.protocol.sketch import SketchDecoder
from teasense.protocol.sketch_nodes import UNKNOWN_NODE

ROW_COUNT = 300
RNG = np.random.default_rng(0)
ID_SEQUENCES = {
    "rotation": np.resize([1, 2, 3], ROW_COUNT),
    "from zero": np.resize([0, 1], ROW_COUNT),
    "lost rows": np.resize([11, 12, 13], 2 * ROW_COUNT)[RNG.random(2 * ROW_COUNT) > 0.15][:ROW_COUNT],
    "unequal rates": np.resize([1, 1, 1, 1, 2], ROW_COUNT),
    "one slow node": np.resize([1] * 11 + [2], ROW_COUNT),
    "random order": RNG.choice([3_141_592_653, 3_141_592_654, 7], ROW_COUNT),
}
NOISE = RNG.normal(0, 0.1, (ROW_COUNT, 2))


def simulate_values(ids, offset=4.0):
    return (NOISE + [20, 50] + offset * np.unique(ids, return_inverse=True)[1][:, None]).round(2)


def format_lines(template, ids, values):
    return [
        template.format(s=i / 4, ms=5000 + 250 * i, id=node_id, a=a, b=b) + "\n"
        for i, (node_id, (a, b)) in enumerate(zip(ids, values, strict=True))
    ]


def decode_lines(lines, period_s=0.25):
    decoder, blocks = SketchDecoder(skipped := SkippedInput()), []
    for i, line in enumerate(["Ready\n", *lines]):
        blocks += decoder.receive(line.encode(), 1000 + i * period_s)
    return blocks + decoder.finish(), skipped.counts


def assert_separate_nodes(blocks, ids, values):
    assert len({block.channels for block in blocks}) == 1
    actual = [column[np.isfinite(column)].tolist() for column in np.concatenate([b.values for b in blocks]).T]
    expected = [column.tolist() for i in set(ids) for column in values[ids == i].astype(np.float32).T]
    assert sorted(actual) == sorted(expected)


@pytest.mark.parametrize("sequence", ID_SEQUENCES)
@pytest.mark.parametrize(
    ("header", "template"),
    [
        ("", "{ms},{id},{a},{b}"),
        ("", "{id} {ms} {a} {b}"),
        ("", "{ms},N{id},{a},{b},"),
        ("", "[{s:.3f}] {id},{a},{b}"),
        ("", "[{s:.3f}] from: {id} temp: {a} rh: {b}"),
        ("", "[{s:.3f}] node: {id}\n[{s:.3f}] temp: {a}\n[{s:.3f}] rh: {b}"),
        ("millis,addr,temp,rh\n", "{ms},{id},{a},{b}"),
    ],
)
def test_file_gives_each_node_its_own_channels(tmp_path, header, template, sequence):
    values = simulate_values(ids := ID_SEQUENCES[sequence])
    (path := tmp_path / "log").write_text(header + "".join(format_lines(template, ids, values)))
    assert_separate_nodes(list(open_recording(path)), ids, values)


@pytest.mark.parametrize(
    ("template", "offset", "options"),
    [("{id},{a},{b}", 4, {"rate_hz": 1}), ("{ms},{a},{b},{id}", 4, {}), ("{ms},{id},{a},{b}", 0, {})],
)
def test_rotation_is_found_without_times_in_the_last_column_or_with_like_readings(
    tmp_path, template, offset, options
):
    values = simulate_values(ids := ID_SEQUENCES["rotation"], offset)
    (path := tmp_path / "log").write_text("".join(format_lines(template, ids, values)))
    assert_separate_nodes(list(open_recording(path, **options)), ids, values)


def test_node_that_starts_late_is_separated_in_a_file_and_live(tmp_path):
    ids = np.array([1] * ROW_COUNT + [1, 2] * (ROW_COUNT // 2))
    values = np.vstack([simulate_values(ids[:ROW_COUNT]), simulate_values(ids[ROW_COUNT:])])
    (path := tmp_path / "log").write_text("".join(format_lines("{ms},{id},{a},{b}", ids, values)))
    assert_separate_nodes(list(open_recording(path)), ids, values)
    assert len(decode_lines(format_lines("{id},{a},{b}", ids, values))[0][-1].channels) == 4


def test_row_without_an_id_is_skipped(tmp_path):
    values = simulate_values(ids := ID_SEQUENCES["rotation"])
    lines = format_lines("{ms},{id},{a},{b}", ["", *ids[1:]], values)
    (path := tmp_path / "log").write_text("".join(lines))
    assert_separate_nodes(list(open_recording(path)), ids[1:], values[1:])


def test_each_nodes_own_clock_and_sequence_number_are_no_channels(tmp_path):
    values = simulate_values(ids := ID_SEQUENCES["rotation"])
    lines = [
        f"{1_700_000_000 + i},{node_id},{77_777 * node_id + 1000 * i},{500 * node_id + i // 3},{a},{b}\n"
        for i, (node_id, (a, b)) in enumerate(zip(ids, values, strict=True))
    ]
    (path := tmp_path / "log").write_text("".join(lines))
    assert_separate_nodes(list(open_recording(path)), ids, values)


def test_live_id_on_its_own_line_applies_to_the_following_lines():
    values = simulate_values(ids := ID_SEQUENCES["rotation"])
    lines = "".join(format_lines("node: {id}\nt: {a}\nrh: {b}", ids, values)).splitlines(keepends=True)
    assert_separate_nodes(decode_lines(lines, 0.05)[0], ids, values)


def test_sensor_column_option_keeps_the_ids_as_a_channel(tmp_path):
    ids = ID_SEQUENCES["rotation"]
    (path := tmp_path / "log").write_text(
        "".join(format_lines("{ms},{id},{a},{b}", ids, simulate_values(ids)))
    )
    assert len(open_recording(path, sensor_columns=["2"]).metadata.channels) == 3


def test_frame_gives_each_node_its_own_channels():
    values = simulate_values(ids := ID_SEQUENCES["lost rows"])
    frame = pd.DataFrame(np.column_stack([ids, values]), np.arange(ROW_COUNT) / 4)
    assert_separate_nodes([Readings.from_dataframe(frame)], ids, values)


@pytest.mark.parametrize("period_s", [0.05, 2])
@pytest.mark.parametrize(
    ("template", "name"), [("{id},{a},{b}", "ch1_1_ch2"), ("node:{id} t:{a} rh:{b}", "node_1_t")]
)
def test_live_sketch_gives_each_node_its_own_channels(template, name, period_s):
    values = simulate_values(ids := ID_SEQUENCES["rotation"])
    blocks, skipped_counts = decode_lines(format_lines(template, ids, values), period_s)
    assert_separate_nodes(blocks, ids, values)
    assert blocks[0].channels[0].name == name
    assert blocks[0].channels[0].rate_hz == pytest.approx(1 / (3 * period_s), rel=0.01)
    assert UNKNOWN_NODE not in skipped_counts


def test_live_node_that_starts_late_gets_channels_and_a_damaged_id_does_not():
    ids = np.array([1] * 250 + [1, 2] * 20 + [77] + [1, 2, 1] * 3)
    blocks, skipped_counts = decode_lines(format_lines("node:{id} t:{a}", ids, simulate_values(ids)))
    assert [channel.name for channel in blocks[-1].channels] == ["node_1_t", "node_2_t"]
    assert skipped_counts[UNKNOWN_NODE] == 1


@pytest.mark.parametrize("row_count", [40, 200])
@pytest.mark.parametrize("kind", ["raw count", "switch", "sequence number", "noise"])
def test_one_nodes_integers_are_not_ids(kind, row_count):
    counts, switch = RNG.integers(510, 514, ROW_COUNT), RNG.integers(0, 2, ROW_COUNT)
    columns = {
        "raw count": [counts, counts * 3.3 / 1023],
        "switch": [switch, 2000 * switch + NOISE[:, 0]],
        "sequence number": [np.arange(ROW_COUNT) % 8, *NOISE.T],
        "noise": [counts, *NOISE.T],
    }[kind]
    assert find_node_column([""] * len(columns), np.column_stack(columns)[:row_count]) is None
