"""Capture files: a board's raw bytes or decoded readings, interleaved with profile commands."""

__lazy_modules__ = ["teasense.protocol.link", "teasense.protocol.sketch_lines"]

import json
import math
import os
import struct
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO, Self

import numpy as np

from teasense.core.allocator import retain_heap
from teasense.core.clock import MAX_TIME_S, Clock
from teasense.core.errors import TeasenseError
from teasense.core.file_permissions import open_owner_only
from teasense.core.labels import ProfileCommand
from teasense.core.readings import Readings
from teasense.core.source import BEGIN_ACTION, SkippedInput, SourceMetadata
from teasense.formats.capture_blocks import BLOCK, CHANNELS, BlockDecoder, BlockEncoder
from teasense.formats.capture_records import DAMAGED_RECORDS, MAX_PART_SIZE, RecordReader, Records
from teasense.protocol.link import Link
from teasense.protocol.sketch_lines import LineFormat
from teasense_board.sensors import MAX_CHANNELS

MAGIC = b"\x89teasense capture\r\n\x1a\n"  # As in PNG: not valid text, and altered by a text-mode copy.
VERSION, RAW_VERSION = 2, 1  # A capture of one board's bytes has the earlier version.
MARKER = b"\xf5REC"
CLOCK, READS, COMMAND, REOPENED, CLOCK_STEP, HEADER = b"CRLOSH"

RECORD_SPAN_S = 2.0  # The maximum duration lost in a crash.
# Bytes decoded at once: amortises Python's overhead, in later stages too. Cache-sized batches are slower.
BATCH_SIZE = 1 << 22
MAX_ARRIVAL_S = 1e11  # Past the year 5000, and within 64 bits of microseconds.

_VERSION = struct.Struct("<H")
_RECORD_HEADER = struct.Struct("<BII")  # After the marker and CRC: kind, description size, data size.
_CHUNK_SIZE = 1 << 19  # Bytes scanned at once for the clock or for commands; fits the CPU cache.
_TIME_CELLS = 2  # A row's time takes as much memory as this many readings.
_READ_ENTRY = struct.Struct("<dI")
_CLOCK_STEP = struct.Struct("<d")
_READ_DTYPE = np.dtype([("arrival", "<f8"), ("size", "<u4")])


@contextmanager
def _convert_os_errors(action: str, path: Path) -> Iterator[None]:
    try:
        yield
    except FileExistsError:
        raise TeasenseError("exists already, and a capture never overwrites a file", path) from None
    except OSError as error:
        raise TeasenseError(f"cannot {action} the capture: {error.strerror}", path) from None


def is_capture(path: str | os.PathLike[str]) -> bool:
    """Return whether `path` starts like a capture; False if unreadable, which another reader reports."""
    if not os.path.isfile(path):  # Reading a pipe would consume its first bytes.
        return False
    try:
        with open(path, "rb") as file:
            prefix = file.read(len(MAGIC))
    except OSError:
        return False
    return bool(prefix) and MAGIC.startswith(prefix)


class CaptureWriter:
    """Records calls to the link and the recogniser. A replay repeats them in the order written.

    If `is_decoded`, it takes `write_readings` in place of the link's calls.
    """

    def __init__(self, path: str | os.PathLike[str], clock: Clock, is_decoded: bool = False) -> None:
        self.path, self.is_decoded = Path(path), is_decoded
        self._encoder = BlockEncoder()
        self._pending_block: Readings | None = None  # the latest block, until it is written
        self._written_until = -math.inf
        self._reads = bytearray()
        self._data = bytearray()
        self._first_arrival = 0.0
        with _convert_os_errors("create", self.path):
            # Owner-only permissions: a capture reveals when someone is at home.
            self._file = open(path, "xb", 0, opener=open_owner_only)  # noqa: SIM115
        try:
            preamble = MAGIC + _VERSION.pack(VERSION if is_decoded else RAW_VERSION)
            self.write_record(preamble + _encode_record(CLOCK, json.dumps(clock.to_json()).encode()))
        except TeasenseError:
            self._close_file()
            raise

    def write_received(self, data: bytes, arrival: float) -> None:
        """Buffer one read of the port. An empty read is not stored, but triggers the periodic flush."""
        if len(data) > MAX_PART_SIZE:
            raise ValueError(f"data must have at most {MAX_PART_SIZE} bytes; got {len(data)}")
        is_full = (
            len(self._data) + len(data) > MAX_PART_SIZE or len(self._reads) + _READ_ENTRY.size > MAX_PART_SIZE
        )
        if is_full or not 0 <= arrival - self._first_arrival < RECORD_SPAN_S:
            self.flush()
        if data:
            if not self._reads:
                self._first_arrival = arrival
            self._reads += _READ_ENTRY.pack(arrival, len(data))
            self._data += data

    def write_readings(self, readings: Readings) -> None:
        """Record a block that the recogniser was fed. Of successive blocks without rows, few are kept."""
        pending_block = self._pending_block
        if pending_block is not None and (len(readings) or pending_block.channels != readings.channels):
            self.flush()
        self._pending_block = readings
        if len(readings) or abs(readings.until - self._written_until) >= RECORD_SPAN_S:
            self.flush()

    def write_command(self, command: ProfileCommand) -> None:
        description = json.dumps({"action": command.action, "arguments": dict(command.arguments)}).encode()
        if len(description) > MAX_PART_SIZE:
            raise TeasenseError(f"a captured command has at most {MAX_PART_SIZE} bytes", self.path)
        self._write_event(COMMAND, description)

    def write_disconnect(self) -> None:
        """Record a call of `Link.disconnect`."""
        self._write_event(REOPENED, b"")

    def write_clock_step(self, step_s: float) -> None:
        """Record a call of `Link.apply_clock_step`."""
        self._write_event(CLOCK_STEP, _CLOCK_STEP.pack(step_s))

    def write_header(self, header: LineFormat) -> None:
        """Record an assignment to `Link.header`."""
        self._write_event(HEADER, json.dumps(header.to_json()).encode())

    def _write_event(self, kind: int, description: bytes) -> None:
        self.flush()
        self.write_record(_encode_record(kind, description))

    def flush(self) -> None:
        if (readings := self._pending_block) is not None:
            self._pending_block, self._written_until = None, readings.until
            for kind, description in self._encoder.encode_readings(readings):
                self.write_record(_encode_record(kind, description))
        if self._reads:
            record = _encode_record(READS, bytes(self._reads), bytes(self._data))
            self._reads.clear()
            self._data.clear()
            self.write_record(record)

    def close(self) -> None:
        try:
            self.flush()
        finally:
            self._close_file()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def write_record(self, record: bytes) -> None:
        """Write all of `record`. All output passes here: override it to recover from write errors."""
        with _convert_os_errors("write", self.path):
            while record:
                record = record[self.write_partial(record) :]

    def write_partial(self, data: bytes) -> int:
        """Write once, unbuffered. Return the number of bytes written, or raise OSError if none were."""
        return self._file.write(data)

    def _close_file(self) -> None:
        with _convert_os_errors("write", self.path):
            self._file.close()


def _encode_record(kind: int, description: bytes, data: bytes = b"") -> bytes:
    checksummed = _RECORD_HEADER.pack(kind, len(description), len(data)) + description
    return MARKER + struct.pack("<I", zlib.crc32(checksummed)) + checksummed + data


class CaptureFile:
    """A source that replays a capture through the same decoder that read it live."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path)
        self.skipped = SkippedInput()
        self.metadata = SourceMetadata(is_file=True, read_commands=self.read_commands)
        self.progress = 0.0
        with self._open_file() as file:
            records = RecordReader(file, SkippedInput()).read(_CHUNK_SIZE)
        self.clock = Clock()
        if records:
            if records.kinds[0] != CLOCK:
                raise TeasenseError("the capture's clock is damaged, so its times cannot be read", self.path)
            with self._convert_parse_errors("clock"):
                self.clock = Clock.from_json(json.loads(bytes(records[:1].get_descriptions()[0])))

    def read_commands(self) -> list[ProfileCommand]:
        """Return all profile commands in the capture, without decoding any frame."""
        commands: list[ProfileCommand] = []
        with self._open_file() as file:
            reader = RecordReader(file, SkippedInput())
            while records := reader.read(_CHUNK_SIZE):
                commands += map(self._parse_command, records[records.kinds == COMMAND].get_descriptions())
        return [command for command in commands if command.action != BEGIN_ACTION]

    def __iter__(self) -> Iterator[Readings | ProfileCommand]:
        retain_heap()
        link, decoder = Link(self.skipped), BlockDecoder()
        with self._open_file() as file:
            file_size, reader = os.fstat(file.fileno()).st_size, RecordReader(file, self.skipped)
            while records := reader.read(_compute_batch_size(link)):
                self.progress = min(1.0, file.tell() / max(1, file_size))
                yield from self._replay_records(link, decoder, records)
        self.progress = 1.0
        yield from link.disconnect()
        if link.decode_error:
            raise TeasenseError(link.decode_error.cause, self.path)

    def _replay_records(
        self, link: Link, decoder: BlockDecoder, records: Records
    ) -> Iterator[Readings | ProfileCommand]:
        first = 0
        for index in np.flatnonzero(records.kinds != READS).tolist():
            yield from self._decode_reads(link, records[first:index])
            first = index + 1
            kind, description = records.kinds[index], records[index:first].get_descriptions()[0]
            if kind == COMMAND:
                yield self._parse_command(description)
            elif kind == CHANNELS:
                with self._convert_parse_errors("list of channels"):
                    decoder.add_channels(description)
            elif kind == BLOCK:
                with self._convert_parse_errors("block of readings"):
                    readings = decoder.decode_readings(description)
                self.skipped.add(DAMAGED_RECORDS, readings is None)
                if readings is not None:
                    yield readings
            elif kind == REOPENED:
                yield from link.disconnect()
            elif kind == HEADER:
                with self._convert_parse_errors("header"):
                    link.header = LineFormat.from_json(json.loads(bytes(description)))
            elif kind == CLOCK_STEP:
                with self._convert_parse_errors("clock step"):
                    (step_s,) = _CLOCK_STEP.unpack(description)
                    if not abs(step_s) < MAX_ARRIVAL_S:
                        raise ValueError
                link.apply_clock_step(step_s)
        yield from self._decode_reads(link, records[first:])

    def _decode_reads(self, link: Link, reads: Records) -> list[Readings]:
        if not len(reads) or not (data_size := reads.data_size):
            return []
        with self._convert_parse_errors("list of reads"):
            table = np.frombuffer(b"".join(reads.get_descriptions()), _READ_DTYPE)
            ends, arrivals = table["size"].cumsum(dtype=np.int64), table["arrival"].copy()
            if ends[-1] != data_size or not (np.abs(arrivals) < MAX_ARRIVAL_S).all():
                raise ValueError
        return link.receive_concatenated(b"".join(reads.get_data()), ends, arrivals)

    def _parse_command(self, description: memoryview) -> ProfileCommand:
        with self._convert_parse_errors("command"):
            fields: dict[str, Any] = json.loads(bytes(description))
            command = ProfileCommand(str(fields["action"]), dict(fields["arguments"]))
            if command.action == BEGIN_ACTION:
                for key, value in dict.items(command.arguments.get("mix", {})):
                    if key != "resume_time" or not abs(value) < MAX_TIME_S:
                        raise ValueError
            return command

    @contextmanager
    def _convert_parse_errors(self, record_name: str) -> Iterator[None]:
        try:
            yield
        except TeasenseError as error:
            raise TeasenseError(error.cause, self.path) from None
        except ValueError, TypeError, LookupError, OverflowError, RecursionError, struct.error:
            raise TeasenseError(f"the capture has a malformed {record_name}", self.path) from None

    @contextmanager
    def _open_file(self) -> Iterator[BinaryIO]:
        with _convert_os_errors("read", self.path), open(self.path, "rb") as file:
            preamble = file.read(len(MAGIC) + _VERSION.size)
            if not MAGIC.startswith(preamble[: len(MAGIC)]):
                raise TeasenseError("is not a teasense capture", self.path)
            if int.from_bytes(preamble[len(MAGIC) :], "little") > VERSION:
                raise TeasenseError("was recorded by a newer teasense: upgrade to read it", self.path)
            try:
                yield file
            except TeasenseError as error:
                raise error.with_file(self.path) from None


def _compute_batch_size(link: Link) -> int:
    """Return the bytes per batch. Rows are dense, so slow channels expand more and need smaller batches."""
    density = 1 / MAX_CHANNELS
    if link.hello is not None:
        dividers = link.hello.dividers
        density = sum(1 / divider for divider in dividers) / (len(dividers) + _TIME_CELLS)
    return math.ceil(BATCH_SIZE * density)
