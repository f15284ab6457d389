# mypy: disable-error-code="import-not-found, import-untyped"
"""Decoding bytes to CRC-checked samples at 8 channels of 100 Hz, against cobs with struct and zlib.

The peer decodes the same ten-row frames, but only to raw integers, without units or timestamps.

Also the total cost of reading a 1 kHz stream from a pty, as frames and text, against pyserial's `readline`.
"""

import math
import multiprocessing
import os
import struct
import sys
import tempfile
import time
import zlib
from array import array
from collections.abc import Callable, Iterator
from contextlib import closing
from itertools import accumulate
from pathlib import Path

import numpy as np
import serial
from cobs import cobs

from teasense.core.allocator import retain_heap
from teasense.core.clock import Clock
from teasense.formats.capture import CaptureFile, CaptureWriter
from teasense.protocol.link import STREAM_COMMAND, Link
from teasense.protocol.timing import SECOND_US
from teasense.sources.serial_board import SerialBoard, StreamSession
from teasense.sources.virtual_board import FirmwareSimulator
from teasense.transport.serial_port import BAUD_RATE, SerialPort
from teasense_board.framing import CRC_SIZE, SAMPLES
from teasense_board.sensors import Channel, Sensor

from .harness import RateComparison, measure_rate

CHANNEL_COUNT = 8
RATE_HZ = 100
FRAME_ROW_COUNT = 10
BLOCK_S = 240  # About one batch of a capture.
DAY_S = 86_400
LIVE_RATE_HZ = 1000
WARMUP_S = 6  # Includes the estimation of a sketch's rate.
MEASUREMENT_S = 6
_PEER_FRAME = struct.Struct(f"<HI{CHANNEL_COUNT * FRAME_ROW_COUNT}H")

Read = tuple[bytes, float]


def run_benchmarks() -> Iterator[RateComparison]:
    retain_heap()  # As a replay does. Otherwise page faults halve the bulk rate in some runs.
    reads = _generate_reads()
    sample_count = BLOCK_S * RATE_HZ * CHANNEL_COUNT
    data = b"".join(chunk for chunk, _ in reads)
    end_offsets, arrivals = (
        np.cumsum([len(chunk) for chunk, _ in reads]),
        np.array([arrival for _, arrival in reads]),
    )
    cobs_frames = _encode_cobs_frames(reads)
    cobs_stream = b"".join(cobs_frames)
    teasense_rate = measure_rate(
        lambda: Link().receive_concatenated(data, end_offsets, arrivals), sample_count
    )
    yield RateComparison(
        "frames, in bulk",
        "samples",
        teasense_rate,
        {"cobs+struct": measure_rate(lambda: _decode_cobs_frames(cobs_stream), sample_count)},
    )

    teasense_rate = measure_rate(lambda: _decode_incrementally(reads), sample_count, repeat_count=2)
    peer_rate = measure_rate(lambda: [_decode_cobs_frames(frame) for frame in cobs_frames], sample_count)
    note = (
        f"{1e6 * FRAME_ROW_COUNT * CHANNEL_COUNT / teasense_rate:.0f} µs per call; only SerialBoard pays it"
    )
    yield RateComparison("frames, one per read", "samples", teasense_rate, {"cobs+struct": peer_rate}, note)

    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory) / "day"
        _write_day_capture(path, reads)
        sample_count = DAY_S * RATE_HZ * CHANNEL_COUNT
        teasense_rate = measure_rate(lambda: sum(1 for _ in CaptureFile(path)), sample_count, repeat_count=3)
        yield RateComparison(
            "capture of a day", "samples", teasense_rate, {}, f"{sample_count / teasense_rate:.2f} s"
        )

    if sys.platform != "win32":
        yield from _compare_frame_readers()
        yield from _compare_pty_reading()


def _compare_pty_reading() -> Iterator[RateComparison]:
    duration_s = WARMUP_S + MEASUREMENT_S + 2
    rows = np.random.default_rng(0).normal(0, 5, (duration_s * LIVE_RATE_HZ, CHANNEL_COUNT))
    lines = [
        (",".join(f"{value:.2f}" for value in row).encode() + b"\r\n", index / LIVE_RATE_HZ)
        for index, row in enumerate(rows.tolist())
    ]
    peer_rates = {"readline": _measure_pty_rate(lines, _read_with_pyserial)}
    for name, reads in ("frames", _generate_reads(LIVE_RATE_HZ, duration_s)), ("text", lines):
        teasense_rate = _measure_pty_rate(reads, _read_with_teasense)
        yield RateComparison(
            f"{name} at 1 kHz, pty",
            "rows",
            teasense_rate,
            peer_rates,
            f"{LIVE_RATE_HZ / teasense_rate:.2%} of a core",
        )


def _compare_frame_readers() -> Iterator[RateComparison]:
    """Compare whole readers of ten frames a second, including their wake-ups and system calls."""
    reads = _generate_reads(duration_s=WARMUP_S + MEASUREMENT_S + 2)
    send_times = [send_time for data, send_time in reads if data[4] == SAMPLES]
    cobs_reads = list(zip(_encode_cobs_frames(reads), send_times, strict=True))
    peer_rates = {"pyserial+cobs": _measure_pty_rate(cobs_reads, _read_with_cobs, RATE_HZ)}
    for name, reader, unit in (
        ("daemon", _read_with_teasense, "second"),
        ("SerialBoard", _read_with_serial_board, "read"),
    ):
        rate = _measure_pty_rate(reads, reader, RATE_HZ)
        note = f"{RATE_HZ / rate:.2%} of a core; decodes once a {unit}"
        yield RateComparison(f"frames at 100 Hz, pty, {name}", "rows", rate, peer_rates, note)


def _measure_pty_rate(
    reads: list[Read], reader: Callable[[str], Iterator[int]], rate_hz: int = LIVE_RATE_HZ
) -> float:
    """Return rows per CPU second of `reader`, while another process sends `reads` in real time."""
    assert sys.platform != "win32"
    master, slave = os.openpty()
    row_counts = reader(os.ttyname(slave))
    next(row_counts)
    sender = multiprocessing.get_context("fork").Process(target=_send_reads, args=(master, reads))
    sender.start()
    try:
        _consume_rows(row_counts, WARMUP_S * rate_hz)
        start_s = time.process_time()
        return _consume_rows(row_counts, MEASUREMENT_S * rate_hz) / (time.process_time() - start_s)
    finally:
        sender.terminate()
        sender.join()
        os.close(master)
        os.close(slave)


def _consume_rows(row_counts: Iterator[int], min_row_count: int) -> int:
    return next(total for total in accumulate(row_counts) if total >= min_row_count)


def _send_reads(master: int, reads: list[Read]) -> None:
    start_time = time.monotonic() - reads[0][1]
    for data, send_time in reads:
        time.sleep(max(0.0, start_time + send_time - time.monotonic()))
        os.write(master, data)


def _read_with_pyserial(port_name: str) -> Iterator[int]:
    with serial.Serial(port_name, BAUD_RATE, timeout=1) as port:
        yield 0
        while True:
            yield bool([float(value) for value in port.readline().split(b",")])


def _read_with_cobs(port_name: str) -> Iterator[int]:
    with serial.Serial(port_name, BAUD_RATE, timeout=1) as port:
        yield 0
        remainder = b""
        while True:
            complete, separator, remainder = (remainder + port.read(port.in_waiting or 1)).rpartition(b"\0")
            yield FRAME_ROW_COUNT * len(_decode_cobs_frames(complete + separator))


def _read_with_serial_board(port_name: str) -> Iterator[int]:
    with serial.Serial(port_name):  # Sets raw mode before the first frame: `SerialBoard` opens on iteration.
        yield 0
        yield from map(len, SerialBoard(port_name))


def _read_with_teasense(port_name: str) -> Iterator[int]:
    """Yield row counts, polling as the daemon does: readings are due at the end of the current window."""
    with closing(StreamSession(SerialPort(port_name), Link())) as session:
        yield 0
        due_time = -math.inf
        while True:
            for block in session.poll(due_time):
                due_time = math.floor(block.until) + 1
                yield len(block)


def _generate_reads(rate_hz: int = RATE_HZ, duration_s: int = BLOCK_S) -> list[Read]:
    """Return the simulated firmware's output, with USB jitter added to the arrival times."""
    random = np.random.default_rng(0)

    def read_samples(samples: array[int], offset: int) -> None:
        samples[offset : offset + CHANNEL_COUNT] = array(
            "H", random.integers(4096, size=CHANNEL_COUNT).tolist()
        )

    firmware = FirmwareSimulator(
        [Sensor([Channel(f"c{n}", "V", 3.3 / 4096) for n in range(CHANNEL_COUNT)], rate_hz, read_samples)]
    )
    reads = []
    for second in range(1, duration_s + 1):
        firmware.send_input(STREAM_COMMAND)
        reads += firmware.run_until(second * SECOND_US)
    return [(data, arrival + random.uniform(0, 0.001)) for data, arrival in reads]


def _encode_cobs_frames(reads: list[Read]) -> list[bytes]:
    bodies = [data[-CRC_SIZE - _PEER_FRAME.size : -CRC_SIZE] for data, _ in reads if data[4] == SAMPLES]
    return [cobs.encode(body + struct.pack("<I", zlib.crc32(body))) + b"\0" for body in bodies]


def _decode_cobs_frames(data: bytes) -> list[tuple[int, ...]]:
    rows = []
    for cobs_frame in data.split(b"\0")[:-1]:
        frame = cobs.decode(cobs_frame)
        if zlib.crc32(frame[:-CRC_SIZE]) == int.from_bytes(frame[-CRC_SIZE:], "little"):
            rows.append(_PEER_FRAME.unpack_from(frame))
    return rows


def _decode_incrementally(reads: list[Read]) -> None:
    link = Link()
    for data, arrival in reads:
        link.receive(data, arrival)


def _write_day_capture(path: Path, reads: list[Read]) -> None:
    """Write `reads` repeatedly for one day, as from a board that resets every `BLOCK_S`."""
    with CaptureWriter(path, Clock()) as writer:
        for start_s in range(0, DAY_S, BLOCK_S):
            for data, arrival in reads:
                writer.write_received(data, start_s + arrival)
