import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from teasense.core.readings import Channel
from teasense.protocol.frames import DAMAGED_FRAMES, STRAY_BYTES
from teasense.protocol.link import LOST_FRAMES, MALFORMED_FRAMES, REJECTED_HELLOS, UNDESCRIBED_FRAMES, Link
from wire_examples import SpecBoard, assert_same_readings, concatenate_readings, receive_individually

NAN = np.nan


def test_samples_decode_to_dense_scaled_rows():
    channels = [
        {"name": "tilt", "unit": "g", "scale": 0.5, "offset": -4},
        {"name": "door", "divider": 2, "binary": True},
    ]
    board = SpecBoard((1, 2), tick=1, channels=channels)
    (block,) = Link().receive(board.build_hello() + board.build_samples(3, [0, 10, 1, 65534]), 50.02)
    assert block.channels == (Channel("tilt", 100, "g"), Channel("door", 50, binary=True))
    np.testing.assert_array_equal(block.values, [[-4, NAN], [1, 1], [32763, NAN]])
    assert block.values.dtype == np.float32
    assert block.values.flags.c_contiguous
    assert (block.times.tolist(), block.until) == ([50, 50.01, 50.02], 50.03)


@given(st.lists(st.integers(1, 7), max_size=5), st.lists(st.integers(1, 200), min_size=1, max_size=8))
def test_channel_rates_are_independent_of_frame_length(dividers, counts):
    board = SpecBoard((1, *dividers))
    _, values = concatenate_readings(
        Link().receive(board.build_hello() + b"".join(map(board.build_samples, counts)), 0)
    )
    ticks = np.arange(sum(counts))[:, None]
    expected = np.where(ticks % board.dividers == 0, ticks + 1000 * np.arange(len(board.dividers)), NAN)
    np.testing.assert_array_equal(values, expected)


@pytest.mark.parametrize(("dividers", "words"), [((1, 1), [1, 0xFFFF, 2, 0xFFFF]), ((1, 2), [1, 0xFFFF, 2])])
def test_failed_sensor_read_is_a_counted_missing_value(dividers, words):
    board, link = SpecBoard(dividers), Link()
    _, values = concatenate_readings(link.receive(board.build_hello() + board.build_samples(2, words), 0))
    np.testing.assert_array_equal(values, [[1, NAN], [2, NAN]])
    assert link.skipped.counts == {"readings that c1 did not answer": words.count(0xFFFF)}


CORRUPTIONS = {
    "flipped": lambda data, offset: data[:offset] + bytes([data[offset] ^ 0x44]) + data[offset + 1 :],
    "dropped": lambda data, offset: data[:offset] + data[offset + 1 :],
    "inserted": lambda data, offset: data[:offset] + b"\xf5" + data[offset:],
    "truncated": lambda data, offset: data[:offset],
}


@pytest.mark.parametrize("kind", CORRUPTIONS)
def test_corrupt_byte_loses_only_its_frame(kind):
    board = SpecBoard((1,))
    frames = [board.build_hello(), board.build_hello(), *(board.build_samples(2) for _ in range(3))]
    for index, frame_bytes in enumerate(frames):
        for offset in range(2, len(frame_bytes)):
            data = b"".join([*frames[:index], CORRUPTIONS[kind](frame_bytes, offset), *frames[index + 1 :]])
            expected = [tick for tick in range(6) if tick // 2 != index - 2]
            counts = []
            for reads in ([(data, 0)], [(bytes([byte]), 0) for byte in data]):
                link = Link()
                assert concatenate_readings(receive_individually(link, reads))[1][:, 0].tolist() == expected
                link.disconnect()
                counts.append(link.skipped.counts)
            assert counts[0] == counts[1]
            assert counts[0][STRAY_BYTES] == len(CORRUPTIONS[kind](frame_bytes, offset))
            assert counts[0][LOST_FRAMES] == (0 < index < 4)


def test_crc_mismatch_leaves_a_counted_gap():
    board, link = SpecBoard(), Link()
    reads = [
        (board.build_hello() + board.build_samples(), 0.09),
        (board.build_samples()[:-1] + b"?", 0.19),
        (board.build_samples(), 0.29),
    ]
    times, _ = concatenate_readings(receive_individually(link, reads))
    assert times.tolist() == [tick / 100 for tick in (*range(10), *range(20, 30))]
    assert link.skipped.counts == {DAMAGED_FRAMES: 1, LOST_FRAMES: 1, STRAY_BYTES: 62}


def test_sequence_wraparound_or_reset_is_not_counted_as_loss():
    old, new, link = SpecBoard(tick=500, sequence=65534), SpecBoard(), Link()
    link.receive(
        old.build_hello()
        + old.build_samples()
        + old.build_samples()
        + new.build_hello()
        + new.build_samples(),
        0,
    )
    assert not link.skipped.counts


def test_decoding_starts_at_the_first_hello():
    board, link = SpecBoard(), Link()
    _, values = concatenate_readings(
        link.receive(board.build_samples() + board.build_hello() + board.build_samples(), 0)
    )
    assert values[0, 0] == 10
    assert link.skipped.counts == {UNDESCRIBED_FRAMES: 1}


def test_samples_with_another_layout_id_are_not_decoded():
    old, new, link = SpecBoard(), SpecBoard(tick_hz=50, sequence=1), Link()
    assert link.receive(old.build_hello() + new.build_samples(), 0) == []
    (block,) = link.receive(new.build_hello() + new.build_samples(), 1)
    assert block.channels[0].rate_hz == 50


def test_sample_frames_of_the_wrong_size_are_counted():
    board, link = SpecBoard(), Link()
    data = (
        board.build_hello()
        + board.build_samples(2, [1])
        + board.build_samples(0)
        + board.build_frame(2, b"1")
        + board.build_frame(2, b"")
    )
    assert link.receive(data, 0) == []
    assert link.skipped.counts == {MALFORMED_FRAMES: 4}


def test_unknown_frame_type_does_not_affect_decoding():
    board, link = SpecBoard(), Link()
    data = (
        board.build_hello()
        + board.build_frame(3, b"ok \xff")
        + board.build_frame(77, b"later")
        + board.build_samples()
    )
    assert len(link.receive(data, 0)[0]) == 10
    assert list(link.replies) == ["ok \ufffd"]
    assert not link.skipped.counts


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"protocol": 2}, "newer teasense"),
        ({"tick_hz": 0}, "tick_hz"),
        ({"tick_hz": "fast"}, "tick_hz"),
        ({"channels": []}, "from 1 to 64"),
        ({"channels": [7]}, "divider"),
        ({"channels": [{"name": "a"}, {"name": "a"}]}, "unique name"),
        ({"channels": [{}]}, "unique name"),
        ({"channels": [{"name": "a\x1b[2J"}]}, "printable"),
        ({"channels": [{"name": "a", "scale": NAN}]}, "scale"),
        ({"channels": [{"name": "a", "divider": 2}]}, "include 1"),
        ({"channels": [{"name": f"c{d}", "divider": d} for d in (1, 997, 991)]}, "least common multiple"),
    ],
)
def test_invalid_hello_is_rejected_with_its_reason(overrides, message):
    board, link = SpecBoard(**overrides), Link()
    assert link.receive(board.build_hello() + board.build_samples(), 0) == []
    assert message in str(link.decode_error)
    assert link.skipped.counts == {REJECTED_HELLOS: 1, UNDESCRIBED_FRAMES: 1}


@pytest.mark.parametrize("payload", [b"", b"\xff", b"[]", b"[" * 8000])
def test_non_object_hello_is_rejected(payload):
    link = Link()
    link.receive(SpecBoard().build_frame(1, payload), 0)
    assert link.decode_error


def test_truncated_frames_use_bounded_memory():
    link, truncated_frame = Link(), SpecBoard().build_frame(2, bytes(8000))[:1000]
    tracemalloc.start()
    for _ in range(1000):
        link.receive(truncated_frame, 0)
    allocated_bytes, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert allocated_bytes < 50_000


@pytest.mark.parametrize("seed", range(25))
def test_batched_reads_decode_like_individual_reads(seed):
    rng = np.random.default_rng(seed)
    board, now = SpecBoard((1, 3), tick=2**30 - 1000), 1.8e9
    reads = [(board.build_hello(), now)]
    for _ in range(300):
        count = int(rng.integers(1, 40))
        data = board.build_samples(count)
        now += count / 100
        fault_draw = rng.integers(100)
        if fault_draw < 4:
            now += rng.choice([-500, -3, -1, 1, 3, 500])
        elif fault_draw < 6:
            board = SpecBoard((1, 3), tick_hz=int(rng.choice([100, 104])))
            data += board.build_hello()
        elif fault_draw < 12:
            data = data[: rng.integers(len(data))]
        split_index = rng.integers(len(data) + 1)
        if fault_draw > 80:
            reads[-1] = (reads[-1][0] + data[:split_index], reads[-1][1])
            data = data[split_index:]
        reads.append((data, now + rng.exponential(0.01)))
    individual_link, batch_link, split_index = Link(), Link(), rng.integers(1, len(reads))
    expected, blocks = (
        receive_individually(individual_link, reads),
        batch_link.receive_reads(reads[:split_index]) + batch_link.receive_reads(reads[split_index:]),
    )
    assert_same_readings(blocks, expected)
    assert blocks[-1].until == expected[-1].until
    assert batch_link.skipped == individual_link.skipped
    assert all((np.diff([*block.times, block.until]) > 0).all() for block in blocks)
