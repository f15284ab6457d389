import os
import struct

import numpy as np
import pytest

from teasense import Recogniser, replay
from teasense.core.clock import Clock
from teasense.core.errors import TeasenseError
from teasense.core.labels import ProfileCommand
from teasense.formats import capture
from teasense.formats.capture import CaptureFile, CaptureWriter, is_capture
from teasense.formats.capture_records import DAMAGED_RECORDS
from teasense.protocol.link import Link
from teasense.recognition.replay import list_taught_spans
from teasense.sources.virtual_board import VirtualBoard
from wire_examples import (
    SpecBoard,
    assert_same_readings,
    build_record,
    concatenate_readings,
    receive_individually,
    write_capture_records,
)

LABEL_COMMAND = ProfileCommand("label", {"context": "çay ☕", "last": 2.5})


@pytest.fixture
def capture_path(tmp_path):
    """A 4 s capture with one record per second and a profile command after the second record."""
    board = SpecBoard((1,), tick_hz=2)
    with CaptureWriter(tmp_path / "small", Clock()) as writer:
        for second in range(4):
            writer.write_received(board.build_hello() + board.build_samples(2), second + 0.5)
            writer.write_command(LABEL_COMMAND) if second == 1 else writer.flush()
    return writer.path


@pytest.mark.parametrize("batch_size", [1, 5000, capture.BATCH_SIZE])
def test_replay_matches_live_decoding(tmp_path, monkeypatch, batch_size):
    rng = np.random.default_rng(0)
    reads = [
        (data, 1.8e9 + time + rng.random() / 50)
        for data, time in VirtualBoard([("lit office", 20)]).generate_reads()
    ]
    link = Link()
    with CaptureWriter(tmp_path / "c", Clock.from_host()) as writer:
        for read in reads[:77]:
            writer.write_received(*read)
        writer.write_command(LABEL_COMMAND)
        writer.write_received(reads[77][0][:9], reads[77][1])
        writer.write_disconnect()
        for read in reads[78:]:
            writer.write_received(*read)
    before = receive_individually(link, reads[:77])
    link.receive(reads[77][0][:9], reads[77][1])
    link.disconnect()
    after = receive_individually(link, reads[78:])
    monkeypatch.setattr(capture, "BATCH_SIZE", batch_size)
    source = CaptureFile(writer.path)
    items = list(source)
    assert_same_readings(items[: items.index(LABEL_COMMAND)], before)
    assert_same_readings(items[items.index(LABEL_COMMAND) :], after)
    assert (source.clock, source.progress, source.skipped) == (Clock.from_host(), 1, link.skipped)


def test_truncated_capture_yields_all_complete_frames(capture_path, tmp_path):
    content, counts = capture_path.read_bytes(), []
    for size in range(len(content) + 1):
        (tmp_path / "truncated").write_bytes(content[:size])
        source = CaptureFile(tmp_path / "truncated")
        times, _ = concatenate_readings(source)
        assert times.tolist() == [tick / 2 for tick in range(len(times))]
        assert is_capture(tmp_path / "truncated") == (size > 0)
        assert DAMAGED_RECORDS not in source.skipped.counts
        counts.append(len(times))
    assert counts == sorted(counts)
    assert counts[-2:] == [6, 8]


def test_corrupt_byte_loses_at_most_one_record(capture_path, tmp_path):
    content = capture_path.read_bytes()
    for offset in range(content.index(capture.MARKER, 30), len(content)):
        (tmp_path / "corrupt").write_bytes(
            content[:offset] + bytes([content[offset] ^ 0x10]) + content[offset + 1 :]
        )
        source = CaptureFile(tmp_path / "corrupt")
        times, values = concatenate_readings(source)
        assert len(times) >= 6
        assert (times == values[:, 0] / 2).all()
        assert source.skipped.counts


def test_trailing_zeros_after_power_loss_are_skipped(capture_path):
    capture_path.write_bytes(capture_path.read_bytes() + bytes(100_000))
    source = CaptureFile(capture_path)
    assert len(concatenate_readings(source)[0]) == 8
    assert source.skipped.counts == {DAMAGED_RECORDS: 1}


def test_reads_are_flushed_when_the_board_is_silent(tmp_path):
    board = SpecBoard()
    with CaptureWriter(tmp_path / "c", Clock()) as writer:
        writer.write_received(board.build_hello() + board.build_samples(), 10)
        writer.write_received(b"", 12)
        assert len(concatenate_readings(CaptureFile(writer.path))[0]) == 10


def test_existing_capture_is_not_overwritten(capture_path):
    before = capture_path.read_bytes()
    with pytest.raises(TeasenseError, match="never overwrites"):
        CaptureWriter(capture_path, Clock())
    assert capture_path.read_bytes() == before


def test_capture_is_owner_only(capture_path):
    assert os.name == "nt" or capture_path.stat().st_mode & 0o777 == 0o600


def test_documented_version_1_opens_despite_unknown_records(tmp_path):
    board = SpecBoard()
    data = board.build_hello() + board.build_samples()
    reads = build_record(b"R", struct.pack("<dI", 7.09, len(data)), data)
    command_record = build_record(b"L", b'{"action": "undo", "arguments": {}}')
    block, command = CaptureFile(
        write_capture_records(tmp_path / "c", build_record(b"Z", b"?", b"!"), reads, command_record)
    )
    assert (block.times[0], len(block), command) == (7, 10, ProfileCommand("undo", {}))


@pytest.mark.parametrize(
    "malformed_record",
    [
        build_record(b"L", b"[]"),
        build_record(b"R", b"123", b"x"),
        build_record(b"R", b"", b"x"),
        build_record(b"R", struct.pack("<dI", 1, 2), b"x"),
        build_record(b"R", struct.pack("<dI", np.nan, 1), b"x"),
    ],
)
def test_malformed_record_is_reported(tmp_path, malformed_record):
    with pytest.raises(TeasenseError, match=r"invalid: .* malformed"):
        list(CaptureFile(write_capture_records(tmp_path / "invalid", malformed_record)))


def test_newer_protocol_is_reported(tmp_path):
    with CaptureWriter(tmp_path / "c", Clock()) as writer:
        writer.write_received(SpecBoard(protocol=2).build_hello(), 0)
    with pytest.raises(TeasenseError, match="protocol 2"):
        list(CaptureFile(writer.path))


def test_unreadable_capture_is_rejected(tmp_path):
    (tmp_path / "table").write_text("time,light\n0,1\n")
    (tmp_path / "newer").write_bytes(capture.MAGIC + b"\x03\x00")
    for name, message in [
        ("table", "not a teasense capture"),
        ("newer", "upgrade"),
        ("absent", "No such file"),
    ]:
        assert is_capture(tmp_path / name) == (name == "newer")
        with pytest.raises(TeasenseError, match=message):
            CaptureFile(tmp_path / name)


@pytest.mark.parametrize("seed", range(20))
def test_corruption_recovery_is_independent_of_chunk_size(capture_path, monkeypatch, seed):
    rng, data = np.random.default_rng(seed), bytearray(capture_path.read_bytes())
    offset = rng.integers(data.index(b"\xf5REC", 30), len(data))
    data[offset : offset + rng.integers(30)] = rng.bytes(rng.integers(30))
    capture_path.write_bytes(data)

    def read_capture():
        source = CaptureFile(capture_path)
        return concatenate_readings(source)[0].tolist(), source.read_commands(), source.skipped.counts

    expected = read_capture()
    monkeypatch.setattr(capture, "_CHUNK_SIZE", seed + 1)
    monkeypatch.setattr(capture, "BATCH_SIZE", seed + 1)
    assert read_capture() == expected
    assert len(expected[0]) >= 4


def test_excessive_false_record_headers_are_rejected(tmp_path):
    header = capture.MARKER + struct.pack("<IBII", 0, capture.READS, 1 << 20, 0)
    with pytest.raises(TeasenseError, match=r"invalid: .* too many places"):
        list(CaptureFile(write_capture_records(tmp_path / "invalid", header * 100_000)))


@pytest.mark.parametrize(
    "command",
    [
        ProfileCommand("purge", {"timeline": 10**400}),
        ProfileCommand("freeze", {"frozen": "no"}),
        ProfileCommand("forget", {"name": 5}),
        ProfileCommand("undo", {"name": "desk"}),
        ProfileCommand("board_label", {"label": "ç"}),
        ProfileCommand("label", {"spans": [[0, 10**400, "desk"]]}),
        ProfileCommand("label", {"spans": [["a", 1, "desk"]]}),
        ProfileCommand("label", {"spans": [[0, 1, None]]}),
    ],
)
def test_command_with_wrong_argument_types_is_rejected(tmp_path, command):
    with CaptureWriter(tmp_path / "c", Clock()) as writer:
        writer.write_command(command)
    source = CaptureFile(writer.path)
    with (
        Recogniser(history_for=list_taught_spans(source, [])) as recogniser,
        pytest.raises(TeasenseError, match="wrong arguments"),
    ):
        list(replay(recogniser, source))


@pytest.mark.parametrize(("start", "end"), [(0, 1e18), (-1e18, 0)])
def test_command_with_out_of_range_time_is_rejected(start, end):
    with Recogniser() as recogniser, pytest.raises(TeasenseError, match="must lie within"):
        recogniser.execute_command(ProfileCommand("label", {"spans": [[start, end, "desk"]]}))
