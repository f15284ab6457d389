import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from teasense._kernel import ffi, lib
from teasense.protocol.frames import get_crc_table
from wire_examples import build_frame


def scan_frames(data, capacity=100):
    """Buffers are exactly as long as stated, so that a sanitiser detects any out-of-bounds access."""
    buffer = np.frombuffer(data, np.uint8).copy()
    starts = np.empty(capacity, np.int64)
    counts = ffi.new("size_t[2]")
    pointers = ffi.from_buffer("uint32_t[]", get_crc_table()), ffi.from_buffer("int64_t[]", starts)
    frame_count = lib.teasense_scan_frames(
        ffi.from_buffer("uint8_t[]", buffer), len(data), *pointers, capacity, counts, counts + 1
    )
    return starts[:frame_count].tolist(), *counts


def test_crc_matches_zlib():
    rng = np.random.default_rng(0)
    for size in [*range(40), 8192]:
        data = bytes(size % 8) + build_frame(2, 0, 0, rng.bytes(size))
        assert scan_frames(data) == ([size % 8], len(data), 0)


def test_oversized_payload_is_rejected():
    assert scan_frames(build_frame(2, 0, 0, bytes(8193)))[0] == []


def test_bit_flip_rejects_only_its_frame():
    first, second = build_frame(2, 0, 0, b"0123456789"), build_frame(2, 1, 0, b"")
    for bit in range(8 * len(first)):
        damaged = (int.from_bytes(first) ^ 1 << bit).to_bytes(len(first))
        assert scan_frames(damaged + second)[:2] == ([len(first)], len(first + second))


def test_incomplete_frame_is_left_for_next_scan():
    complete_frame = build_frame(2, 0, 0, b"abc")
    for size in range(len(complete_frame)):
        assert scan_frames(complete_frame + complete_frame[:size]) == ([0], len(complete_frame), 0)


def test_truncated_frame_does_not_delay_next_frame():
    data = build_frame(1, 0, 0, bytes(4000))[:20] + build_frame(2, 1, 0, b"")
    assert scan_frames(data) == ([20], len(data), 1)


def test_scan_stops_at_capacity():
    assert scan_frames(build_frame(2, 0, 0, b"") * 3, capacity=2) == ([0, 16], 32, 0)


@given(st.lists(st.tuples(st.binary(max_size=30), st.integers(0, 15)), max_size=12))
def test_valid_frames_are_found_in_corrupt_input(parts):
    data, expected = b"", []
    for sequence, (noise, truncated_size) in enumerate(parts):
        data += noise + build_frame(1, sequence, 0, noise * 3 + b"?")[:truncated_size]
        expected.append(len(data))
        data += build_frame(2, sequence, 0, noise)
    assert scan_frames(data)[:2] == (expected, len(data))
