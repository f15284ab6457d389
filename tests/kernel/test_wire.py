"""The loops between a capture's bytes and its readings, against plain references."""

import io
import struct
import zlib

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from teasense.core.readings import Channel
from teasense.core.source import SkippedInput
from teasense.formats.capture_records import DAMAGED_RECORDS, TRUNCATED_RECORDS, RecordReader
from teasense.protocol.hello import MIN_TICK_HZ, Hello
from teasense.protocol.samples import SampleUnpacker
from teasense.protocol.timing import Reads, Timebase
from teasense_board.framing import MISSING_SAMPLE, TICK_MASK


def encode_record(description, data):
    checksummed = struct.pack("<BII", 7, len(description), len(data)) + description
    return b"\xf5REC" + struct.pack("<I", zlib.crc32(checksummed)) + checksummed + data


def read_all_records(data, size):
    skipped, parsed_records = SkippedInput(), []
    reader = RecordReader(io.BytesIO(data), skipped)
    while records := reader.read(size):
        parsed_records += zip(
            map(bytes, records.get_descriptions()), map(bytes, records.get_data()), strict=True
        )
    return parsed_records, skipped.counts


@given(st.lists(st.tuples(st.binary(max_size=20), st.integers(0, 16)), max_size=8), st.integers(1, 300))
def test_valid_records_are_found_among_truncated_records(parts, size):
    data = b"".join(
        encode_record(b"?" * 3, b"")[:truncated_size] + encode_record(text, text * 2)
        for text, truncated_size in parts
    )
    parsed_records, counts = read_all_records(data, size)
    assert parsed_records == [(text, text * 2) for text, _ in parts]
    assert counts[DAMAGED_RECORDS] == counts.total() == sum(truncated_size > 0 for _, truncated_size in parts)


def test_truncated_record_yields_partial_data():
    complete_record = encode_record(b"ab", b"0123")
    for size in range(1, len(complete_record)):
        expected = [(b"ab", complete_record[19:size])] if size >= 19 else []
        assert read_all_records(complete_record[:size], 5) == (expected, {TRUNCATED_RECORDS: 1})


@pytest.mark.parametrize("dividers", [(1,), (1, 1, 1), (1, 2, 5)])
def test_samples_are_unpacked_at_scheduled_ticks(dividers):
    rng, channel_count = np.random.default_rng(0), len(dividers)
    channels = tuple(Channel(name) for name in "abc"[:channel_count])
    scales, offsets = rng.normal(size=(2, channel_count)).astype(np.float32)
    phases, counts = np.array([0, 3, 65535, 1]), np.array([1, 7, 4093 // channel_count, 10])
    ticks = np.concatenate([phase + np.arange(count) for phase, count in zip(phases, counts, strict=True)])
    is_due = ticks[:, None] % dividers == 0
    raw = rng.integers(MISSING_SAMPLE, size=is_due.shape).astype("<u2")
    raw[-1, 0] = MISSING_SAMPLE
    skipped = SkippedInput()
    unpacker = SampleUnpacker(Hello(0, "", 1.0, channels, dividers, tuple(scales), tuple(offsets)), skipped)
    sizes = unpacker.count_samples(phases, counts)
    values = unpacker.unpack(b"?" + raw[is_due].tobytes(), 1 + 2 * (sizes.cumsum() - sizes), phases, counts)
    np.testing.assert_array_equal(
        values, np.where(is_due & (raw != MISSING_SAMPLE), raw * scales + offsets, np.nan)
    )
    assert skipped.counts == {"readings that a did not answer": 1}


@given(
    st.sampled_from([MIN_TICK_HZ, 100.0, 1e5]),
    st.lists(
        st.tuples(st.integers(0, TICK_MASK), st.integers(1, 4093), st.floats(-1e11, 1e11) | st.floats(0, 9)),
        min_size=1,
        max_size=20,
    ),
)
def test_time_is_monotonic_within_each_run(tick_hz, frames):
    ticks, counts, arrivals = map(np.array, zip(*frames, strict=True))
    ends = np.arange(len(frames))
    frame_times = Timebase().timestamp_frames(tick_hz, ticks, counts, ends, Reads(ends, arrivals))
    times = np.split(frame_times.get_tick_times(), counts.cumsum()[:-1])
    for part, until in frame_times.split_monotonic_runs():
        assert (np.diff(np.concatenate([*times[part], [until]])) >= -1e-4).all()  # float64, far from zero
