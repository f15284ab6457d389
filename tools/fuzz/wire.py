"""Fuzz targets for serial input and capture files.

Inputs are stripped of sizes, layout IDs and CRCs. These are computed here, so that mutations pass validation.
"""

import json
import struct
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, field
from random import Random

import numpy as np

from teasense import Clock, Readings, open_recording
from teasense.core.settings import Settings
from teasense.core.source import BEGIN_ACTION, SkippedInput, SourceMetadata
from teasense.formats import capture
from teasense.formats.capture_blocks import BLOCK, BlockEncoder
from teasense.protocol.hello import parse_hello
from teasense.protocol.link import CUES_COMMAND, STREAM_COMMAND, Link
from teasense_board.framing import CRC_SIZE, CUES, HEADER_SIZE, HELLO, SAMPLES, SYNC
from tools.frame_encoding import encode_frame
from tools.fuzz.simulated import HOME_CLOCK, SimulatedBoard, simulate_board_readings, simulate_home_readings
from tools.fuzz.target import Target, replay_and_teach, write_input_file

Reads = Sequence[tuple[bytes, float]]

READ_INTERVAL_S = 0.1  # Equal to a board's frame interval.
_KIND_OFFSET, _SEQUENCE_OFFSET = 4, 6
_LIST_CHECKSUM_SIZE = 4
_STRIPPED_HEADER_SIZE = 1 + HEADER_SIZE - _SEQUENCE_OFFSET  # The kind, the sequence number and the tick.


@dataclass
class _ReadsSource:
    reads: Reads
    clock: Clock = field(default_factory=Clock)
    skipped: SkippedInput = field(default_factory=SkippedInput)
    progress: float = 0.0
    metadata: SourceMetadata = field(default_factory=SourceMetadata)

    def __iter__(self) -> Iterator[Readings]:
        link = Link(self.skipped)
        yield from link.receive_reads(self.reads)
        yield from link.disconnect()


def _generate_stripped_frames(command: bytes, seconds: int) -> bytes:
    stream = b"".join(data for data, _ in SimulatedBoard().run_for(seconds, command))
    frames = (SYNC + part for part in stream.split(SYNC)[1:])
    return b"".join(
        SYNC + bytes([frame[_KIND_OFFSET]]) + frame[_SEQUENCE_OFFSET:-CRC_SIZE] for frame in frames
    )


def _complete_frames(data: bytes) -> list[bytes]:
    """Convert stripped frames to valid frames. A kind above 127 is left unchanged, to simulate corruption."""
    leading_text, *parts = data.split(SYNC)
    frames, layout_id = [leading_text], b""
    for part in parts:
        if len(part) < _STRIPPED_HEADER_SIZE or part[0] > 127:
            frames.append(SYNC + part)
            continue
        kind, payload = part[0], part[_STRIPPED_HEADER_SIZE:][:0xFFFF]
        if kind == HELLO:
            layout_id = struct.pack("<H", zlib.crc32(payload) & 0xFFFF)
        elif kind in (SAMPLES, CUES) and len(payload) >= len(layout_id):
            payload = layout_id + payload[len(layout_id) :]
        sequence, tick = struct.unpack_from("<HI", part, 1)
        frames.append(encode_frame(kind, sequence, tick, payload))
    return frames


def _add_arrival_times(chunks: Sequence[bytes]) -> Reads:
    return [(chunk, READ_INTERVAL_S * index) for index, chunk in enumerate(chunks)]


def _serialise_readings(blocks: Sequence[Readings]) -> tuple[bytes, bytes]:
    times = b"".join(block.times.tobytes() for block in blocks)
    return times, b"".join(block.values.tobytes() for block in blocks)


def _check_reads(reads: Reads) -> None:
    link = Link()
    incremental_blocks = [block for read in reads for block in link.receive(*read)] + link.disconnect()
    assert _serialise_readings(incremental_blocks) == _serialise_readings(list(_ReadsSource(reads))), (
        "batch and incremental decoding differ"
    )
    replay_and_teach(_ReadsSource(reads))


def _check_frames(data: bytes) -> None:
    frames = _complete_frames(data)
    stream, random = b"".join(frames), Random(len(data))
    split_offsets = sorted(random.choices(range(len(stream) + 1), k=len(frames)))
    chunks = [
        stream[start:end]
        for start, end in zip([0, *split_offsets], [*split_offsets, len(stream)], strict=True)
    ]
    # Timestamps depend on the arrival times, but values must not.
    unsplit_values, split_values = (
        _serialise_readings(list(_ReadsSource(_add_arrival_times(reads))))[1] for reads in ([stream], chunks)
    )
    assert unsplit_values == split_values or frames[0].strip(), "splitting the stream changed its values"
    _check_reads(_add_arrival_times(chunks))


def _generate_hello_seed() -> bytes:
    return _generate_stripped_frames(STREAM_COMMAND, 1).split(SYNC)[1][_STRIPPED_HEADER_SIZE:]


def _check_hello(data: bytes) -> None:
    """Parse the hello and, if it is valid, decode sample frames that match its channels."""
    dividers = np.array(parse_hello(data).dividers)
    parts, tick_count = [struct.pack("<BHI", HELLO, 0, 0) + data], 10
    for index, first_tick in enumerate(range(0, 6 * tick_count, tick_count), 1):
        ticks = np.arange(first_tick, first_tick + tick_count)
        sample_count = np.count_nonzero(ticks[:, None] % dividers == 0)
        samples = np.random.default_rng(first_tick).integers(0, 0xC000, sample_count).astype("<u2")
        phase = first_tick % np.lcm.reduce(dividers)
        header = struct.pack("<BHI3H", SAMPLES, index, first_tick, 0, phase, tick_count)
        parts.append(header + samples.tobytes())
    replay_and_teach(_ReadsSource(_add_arrival_times(_complete_frames(SYNC + SYNC.join(parts)))))


def _generate_sketch_seeds() -> list[bytes]:
    values = np.random.default_rng(0).normal(500, 30, (40, 2)).round(1).tolist()
    output_formats = (
        ("", "{1},{2}"),
        ("Starting...\r\nmillis\tlight (lx)\tsound\r\n", "{0}\t{1}\t{2}"),
        ("", "light:{1} sound:{2}"),
        ("", "Temperature = {1} *C, Humidity: {2} %"),
        ("", "x: {1}\r\ny: {2}"),
        ("", "level: {0},5"),
        ("", "1,{1}\r\n2,1{2}"),
        ("", "node:1 t:{1}\r\nnode:2 t:{2}"),
    )
    return [
        (
            preamble + "".join(line_format.format(100 * n, *row) + "\r\n" for n, row in enumerate(values))
        ).encode()
        for preamble, line_format in output_formats
    ]


def _encode_command(action: str, **arguments: object) -> bytes:
    return bytes([capture.COMMAND]) + json.dumps({"action": action, "arguments": arguments}).encode()


def _generate_capture_seeds() -> list[bytes]:
    start = 1_711_756_800.0
    clock_record = (
        bytes([capture.CLOCK]) + json.dumps(Clock(True, "stated", ((0.0, 3600),)).to_json()).encode()
    )
    commands = [
        _encode_command("label", spans=[[start, start + 2, "desk"], [start + 2, start + 4, "walk"]]),
        _encode_command("edit_label", label=[start, start + 2, "desk"], new=[start, start + 1.5, "desk"]),
        _encode_command("delete_label", label=[start + 2, start + 4, "walk"]),
        _encode_command("undo"),
        _encode_command("redo"),
        _encode_command("undo"),
        _encode_command("rename", old="desk", new="table"),
        _encode_command("merge", source="walk", target="table"),
        _encode_command("undo"),
        _encode_command("configure", settings=asdict(Settings(units=(("light", "V"),)))),
        _encode_command("freeze", frozen=True),
        _encode_command("forget", name="table"),
        _encode_command("purge", timeline=True),
    ]

    def encode_reads(offset_s: float, data: bytes) -> bytes:
        return bytes([capture.READS]) + f"{start + offset_s} ".encode() + data

    frames, reopened_record = _generate_stripped_frames(STREAM_COMMAND, 5), bytes([capture.REOPENED])
    seeds = (
        [
            clock_record,
            encode_reads(0, frames),
            *commands,
            reopened_record,
            encode_reads(9, _generate_stripped_frames(CUES_COMMAND, 2)),
        ],
        [clock_record, encode_reads(0, _generate_sketch_seeds()[1]), reopened_record],
    )
    return [capture.MARKER.join(records) for records in seeds]


def _generate_decoded_capture_seeds() -> list[bytes]:
    """A seed is a channel list, then commands and blocks. Blocks omit the checksum of that list."""
    seeds = []
    for readings in (simulate_board_readings()[:60], simulate_home_readings()):
        encoder, middle = BlockEncoder(), len(readings) // 2
        channels, *blocks = (
            bytes([kind]) + description[_LIST_CHECKSUM_SIZE if kind == BLOCK else 0 :]
            for part in (readings[:middle], readings[middle:])
            for kind, description in encoder.encode_readings(part)
        )
        begin = _encode_command(BEGIN_ACTION, mix={"resume_time": readings.times[0]})
        seeds.append(capture.MARKER.join([channels, begin, *blocks]))
    return seeds


def _check_decoded_capture(data: bytes) -> None:
    channels, *records = data.split(capture.MARKER)
    block_head = struct.pack("<BI", BLOCK, zlib.crc32(channels[1:]))
    records = [block_head + record[1:] if record[:1] == block_head[:1] else record for record in records]
    clock_record = bytes([capture.CLOCK]) + json.dumps(HOME_CLOCK.to_json()).encode()
    _check_capture(capture.MARKER.join([clock_record, channels, *records]))


def _complete_record(part: bytes) -> bytes:
    """Convert a stripped record to a capture record. A kind above 127 simulates corruption.

    A stripped reads record is the first arrival time, a space and stripped frames.
    """
    if not part or part[0] > 127:
        return capture.MARKER + part
    description, data = part[1:], b""
    if part[0] == capture.READS:
        first_arrival, _, stripped_frames = description.partition(b" ")
        frames = [chunk for frame in _complete_frames(stripped_frames) for chunk in _split_text_lines(frame)]
        try:
            arrivals = [float(first_arrival) + READ_INTERVAL_S * index for index in range(len(frames))]
            description = b"".join(
                struct.pack("<dI", arrival, len(frame))
                for arrival, frame in zip(arrivals, frames, strict=True)
            )
        except ValueError:
            description = first_arrival
        data = b"".join(frames)
    checksummed = struct.pack("<BII", part[0], len(description), len(data)) + description
    return capture.MARKER + struct.pack("<I", zlib.crc32(checksummed)) + checksummed + data


def _split_text_lines(chunk: bytes) -> list[bytes]:
    return [chunk] if chunk.startswith(SYNC) else chunk.splitlines(keepends=True)


def _check_capture(data: bytes) -> None:
    records = b"".join(map(_complete_record, data.split(capture.MARKER)))
    replay_and_teach(
        open_recording(write_input_file(capture.MAGIC + struct.pack("<H", capture.VERSION) + records))
    )


TARGETS = {
    "frames": Target(
        lambda: [_generate_stripped_frames(STREAM_COMMAND, 4), _generate_stripped_frames(CUES_COMMAND, 4)],
        _check_frames,
    ),
    "hello": Target(lambda: [_generate_hello_seed()], _check_hello),
    "sketch": Target(
        _generate_sketch_seeds, lambda data: _check_reads(_add_arrival_times(data.splitlines(keepends=True)))
    ),
    "capture": Target(_generate_capture_seeds, _check_capture),
    "decoded-capture": Target(_generate_decoded_capture_seeds, _check_decoded_capture),
}
