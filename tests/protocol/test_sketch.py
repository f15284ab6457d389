"""Simulated sketches. Line n holds n mod 7, 10 + n mod 5 and 20 + n mod 3 by default."""

import os
import pty
import select
import threading
import time
import tracemalloc
import tty
from contextlib import closing

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from teasense.core.clock import Clock
from teasense.formats.capture import CaptureFile, CaptureWriter
from teasense.protocol.link import Link
from teasense.protocol.sketch import INVALID_LINES, TRUNCATED_LINES
from teasense.sources.serial_board import StreamSession
from teasense.sources.virtual_board import FirmwareSimulator
from teasense.transport.serial_port import MAX_BATCH_DELAY_S, SerialPort
from teasense_board.sensors import Channel, Sensor
from wire_examples import SpecBoard, assert_same_readings, concatenate_readings, receive_individually

START = 1000.3
DEFAULT_NAMES = ["ch1", "ch2", "ch3"]


def build_row(n):
    return [n % 7, 10 + n % 5, 20 + n % 3]


def build_reads(
    line_format="{},{},{}\r\n",
    line_count=800,
    period_s=0.01,
    first_line=b"Starting up...\r\n",
    get_values=build_row,
):
    lines = [(line_format.format(*get_values(n)).encode(), START + n * period_s) for n in range(line_count)]
    return [(first_line, START - 0.1), *lines]


def group_into_bursts(reads, interval_s, jitter_s=0.0):
    bursts, rng = {}, np.random.default_rng(0)
    for data, arrival in reads:
        bursts.setdefault(arrival // interval_s + 1, []).append(data)
    return [(b"".join(lines), n * interval_s + rng.uniform(0, jitter_s)) for n, lines in bursts.items()]


def decode_reads(reads, link=None):
    link = link or Link()
    return receive_individually(link, reads) + link.disconnect(), link.skipped.counts


def get_channel_names(blocks):
    return [channel.name for channel in blocks[-1].channels]


@pytest.mark.parametrize(
    ("line_format", "first_line", "expected"),
    [
        ("{},{},{}\n", "", DEFAULT_NAMES),
        ("{}\t{}\t{}\t\r\n", "X\tY\tZ", ["X", "Y", "Z"]),
        (" {}.00  {}.00 {}e0\r", "MPU6050 connection successful", DEFAULT_NAMES),
        ("{} {} {}\n\n", "aX aY aZ", ["aX", "aY", "aZ"]),
        ("{},{},{}\n", "left knee,right knee,hip (g)", ["left knee", "right knee", "hip"]),
        ("{},{},{}\n", "Hello, brave, world", DEFAULT_NAMES),
        ("a:{},g:{},Sensor 3:{}\n", "", ["a", "g", "Sensor 3"]),
        ("a:{} g:{} m:{}\n", "", ["a", "g", "m"]),
        ("Feuchte: {} %  Wärme = {}°C\tlight: {}\n", "", ["Feuchte", "Wärme", "light"]),
        ("AcX = {} | AcY = {} | AcZ = {}\n", "", ["AcX", "AcY", "AcZ"]),
        ("[{}, {}, {}]\n", "", DEFAULT_NAMES),
        ('{{"acc": {{"x": {}, "y": {}}}, "light": {}}}\n', "", ["acc x", "acc y", "light"]),
        ("{},0;{},0;{},0\n", "", DEFAULT_NAMES),
        ("x:{} x:{} {}\n", "", ["x1", "x2", "ch3"]),
    ],
)
def test_every_line_format_gives_the_same_readings(line_format, first_line, expected):
    blocks, skipped = decode_reads(build_reads(line_format, first_line=first_line.encode() + b"\r\n"))
    times, values = concatenate_readings(blocks)
    assert get_channel_names(blocks) == expected
    assert values.tolist() == [build_row(n) for n in range(800)]
    assert times == pytest.approx(START + np.arange(800) / 100, abs=1e-6)
    assert blocks[0].channels[0].rate_hz == 100
    assert skipped == ({INVALID_LINES: 1} if first_line else {})


def test_invalid_lines_do_not_affect_valid_lines():
    reads = build_reads(first_line=b"999,10,20\n")
    for index, noise in (
        (700, b"1," * 100_000 + b"\n"),
        (600, b"rst:0x1 (POWERON)\n"),
        (9, b"\xff\0,1,2\n1,2\n"),
    ):
        reads.insert(index, (noise, reads[index][1]))
    blocks, skipped = decode_reads([*reads, (b"1,2,3", START + 9)])
    assert concatenate_readings(blocks)[1].tolist() == [build_row(n) for n in range(800)]
    assert skipped == {INVALID_LINES: 4, TRUNCATED_LINES: 2}


def test_arduino_non_numeric_tokens_are_missing_values():
    blocks, _ = decode_reads(
        build_reads(get_values=lambda n: ["nan", "ovf", "1e99"] if n == 500 else build_row(n))
    )
    assert np.argwhere(np.isnan(concatenate_readings(blocks)[1])).tolist() == [[500, 0], [500, 1], [500, 2]]


@pytest.mark.parametrize("rate_hz", [10, 62.5, 1000])
@pytest.mark.parametrize("interval_s", [0.016, 0.3, 1.1])
def test_bursts_are_evenly_timestamped_at_the_true_rate(rate_hz, interval_s):
    line_count = int(12 * rate_hz)
    blocks, _ = decode_reads(
        group_into_bursts(build_reads(line_count=line_count, period_s=1 / rate_hz), interval_s, 0.005)
    )
    times, _ = concatenate_readings(blocks)
    assert len(times) == line_count
    assert blocks[0].channels[0].rate_hz == pytest.approx(rate_hz, rel=0.06)
    assert np.percentile(np.diff(times) * rate_hz, [5, 90]) == pytest.approx([1, 1], abs=0.15)


def test_sketch_pause_leaves_a_gap():
    reads = build_reads(line_count=1500)
    paused = [(data, arrival + 3 * (n > 800)) for n, (data, arrival) in enumerate(reads)]
    assert concatenate_readings(decode_reads(paused)[0])[0] == pytest.approx(
        [arrival for _, arrival in paused[1:]], abs=1e-6
    )


def test_host_stall_leaves_no_gap():
    reads = build_reads(line_count=1500)
    stalled = [
        (data, reads[1100][1] - (1100 - n) * 1e-6 if 800 < n < 1100 else arrival)
        for n, (data, arrival) in enumerate(reads)
    ]
    assert concatenate_readings(decode_reads(stalled)[0])[0] == pytest.approx(
        [arrival for _, arrival in reads[1:]], abs=1e-3
    )


@pytest.mark.parametrize("period_s", [2, 30])
def test_slow_sketch_is_decoded_per_line_after_detection(period_s):
    link = Link()
    reads = build_reads(line_count=9, period_s=period_s, get_values=lambda n: [21.5, 40 + n % 2, 7])
    assert not receive_individually(link, reads[:2])
    assert link.timeout_margin_s > period_s
    assert [len(concatenate_readings(link.receive(*read))[0]) for read in reads[2:]] == [
        0,
        3,
        1,
        1,
        1,
        1,
        1,
        1,
    ]
    assert link.channels[0].rate_hz == pytest.approx(1 / period_s, rel=0.01)
    assert link.timeout_margin_s > period_s


@pytest.mark.parametrize("period_s", [0.001, 0.02, 2])
@pytest.mark.parametrize("ticks_hz", [None, 1e3, 1e6])
def test_clock_or_counter_is_not_a_channel(period_s, ticks_hz):
    def get_values(n):
        return [777 + (round(n * period_s * ticks_hz) if ticks_hz else n), n % 2, 20 + n / 64]

    line_count = max(10, int(6 / period_s))
    blocks, _ = decode_reads(build_reads(line_count=line_count, period_s=period_s, get_values=get_values))
    assert get_channel_names(blocks) == ["ch2", "ch3"]
    assert len(concatenate_readings(blocks)[0]) == line_count


def test_named_values_may_be_on_separate_lines():
    blocks, skipped = decode_reads(build_reads("temp:{}\nlight:{}\n", period_s=0.1))
    assert [(c.name, c.rate_hz) for c in blocks[-1].channels] == [("temp", 10), ("light", 10)]
    assert np.isfinite(concatenate_readings(blocks)[1]).sum(axis=0).tolist() == [800, 800]
    assert skipped == {INVALID_LINES: 1}


def test_format_or_rate_change_is_detected():
    reformatted = [(data, arrival + 8) for data, arrival in build_reads("x:{} y:{}\n")[1:]]
    slower = [(data, arrival + 16) for data, arrival in build_reads("x:{} y:{}\n", period_s=0.1)[1:]]
    blocks, _ = decode_reads(build_reads() + reformatted + slower)
    assert sum(map(len, blocks)) == 2400
    assert [(c.name, c.rate_hz) for c in blocks[-1].channels] == [("x", 10), ("y", 10)]


def test_channel_names_survive_reconnection_without_a_header():
    link = Link()
    decode_reads(build_reads(first_line=b"aX,aY,aZ\n"), link)
    assert get_channel_names(decode_reads(build_reads(), link)[0]) == ["aX", "aY", "aZ"]


def test_console_output_is_not_detected_as_a_sketch():
    firmware = FirmwareSimulator([Sensor([Channel("x", "g", 1)], 10, lambda samples, offset: None)])
    firmware.send_input(b"status\nhello\nhelp\nwhat\nstop\n")
    console = b"".join(data for data, _ in firmware.run_until(100_000))
    assert b"ok status" in console
    repl = b'>>> stream\r\n  File "<stdin>", line 1\r\nOSError: 19\r\nload:0x3fff0030,len:1184\r\n'
    link = Link()
    assert not receive_individually(link, [(console + repl, START + n) for n in range(20)])
    assert not link.may_be_sketch


def test_non_numeric_lines_use_bounded_memory():
    link = Link()
    link.receive(b"12\n", START)
    tracemalloc.start()
    receive_individually(link, [(b"still waiting\n" * 500, START + n) for n in range(60)])
    allocated_bytes, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert allocated_bytes < 400_000


def test_binary_frames_supersede_text():
    board = SpecBoard()
    reads = [
        *build_reads(),
        (board.build_hello(), START + 9),
        (board.build_samples(), START + 9.1),
        (b"1,2,3\n", START + 11),
    ]
    blocks, _ = decode_reads(reads)
    assert (sum(map(len, blocks)), get_channel_names(blocks)) == (810, ["c0", "c1"])
    for actual_block, expected_block in zip(Link().receive_reads(reads), blocks, strict=True):
        assert_same_readings([actual_block], [expected_block])


FRAGMENTS = st.sampled_from(
    [b"1,2\n", b"3,", b"4\r\n", b"a:1\n", b"b:nan\n", b"\xf5\xc1", b"x,y\n", b"1e999\n"]
)


@settings(max_examples=150, deadline=None, derandomize=True)
@given(
    st.lists(
        st.tuples(FRAGMENTS, st.integers(1, 30), st.sampled_from([0, 0.01, 0.4, 2, 50, -3])), max_size=60
    ),
    st.integers(1, 20),
)
def test_readings_are_independent_of_batch_size(steps, batch_size):
    arrivals = START + np.cumsum([delay_s for *_, delay_s in steps])
    reads = [
        (data * repeat_count, arrival)
        for (data, repeat_count, _), arrival in zip(steps, arrivals.tolist(), strict=True)
    ]
    expected, skipped = decode_reads(reads)
    link = Link()
    blocks = [
        b for i in range(0, len(reads), batch_size) for b in link.receive_reads(reads[i : i + batch_size])
    ]
    for actual_block, expected_block in zip(blocks + link.disconnect(), expected, strict=True):
        assert_same_readings([actual_block], [expected_block])
        assert (np.diff(actual_block.times) >= 0).all()
    assert link.skipped.counts == skipped


@pytest.fixture
def pty_pair(request):
    master, slave = pty.openpty()
    tty.setraw(slave)
    with closing(SerialPort(os.ttyname(slave), max_batch_delay_s=getattr(request, "param", 0))) as port:
        yield master, port
    os.close(master)
    os.close(slave)


def transmit(pty_pair, data):
    master, port = pty_pair
    os.write(master, data)
    received = b""
    while len(received) < len(data):
        received += port.read()
    return received


CORRUPTIONS = [
    lambda data, offset: data[:offset] + data[offset + 1 :],
    lambda data, offset: data[:offset] + bytes([data[offset] ^ 0x80]) + data[offset + 1 :],
    lambda data, offset: data[:offset] + b"\n" + data[offset:],
]


@pytest.mark.parametrize("corrupt", CORRUPTIONS)
def test_corrupt_text_byte_loses_only_its_lines(pty_pair, corrupt):
    lines = [f"{100 + 2 * n},{n % 3}.5\n".encode() for n in range(24)]
    rows = [[100 + 2 * n, n % 3 + 0.5] for n in range(24)]
    for corrupt_index, line in enumerate(lines):
        for offset in range(len(line)):
            sent = [b"\n", *lines[:corrupt_index], corrupt(line, offset), *lines[corrupt_index + 1 :]]
            blocks, _ = decode_reads(
                [(transmit(pty_pair, data), START + n / 4) for n, data in enumerate(sent)]
            )
            values = concatenate_readings(blocks)[1].tolist()
            # A corrupt line terminator also affects the next line.
            following_rows = rows[corrupt_index + 1 + (offset == len(line) - 1) :]
            assert values[:corrupt_index] == rows[:corrupt_index]
            assert values[len(values) - len(following_rows) :] == following_rows
            assert len(values) <= len(rows)


@pytest.mark.parametrize("corrupt", CORRUPTIONS)
def test_corrupt_frame_byte_loses_only_its_frame(pty_pair, corrupt):
    board = SpecBoard()
    frames = [board.build_hello(), board.build_hello(), *(board.build_samples(2) for _ in range(5))]
    for corrupt_index, frame_bytes in enumerate(frames):
        for offset in range(len(frame_bytes)):
            sent = [*frames[:corrupt_index], corrupt(frame_bytes, offset), *frames[corrupt_index + 1 :]]
            blocks, _ = decode_reads(
                [(transmit(pty_pair, data), START + n / 50) for n, data in enumerate(sent)]
            )
            ticks = [
                tick for tick in range(10) if tick // 2 != corrupt_index - 2 or frame_bytes in b"".join(sent)
            ]
            assert concatenate_readings(blocks)[1].tolist() == [[tick, tick + 1000] for tick in ticks]


@pytest.mark.parametrize("pty_pair", [MAX_BATCH_DELAY_S], indirect=True)
def test_live_sketch_replays_identically(pty_pair, tmp_path):
    master, port = pty_pair

    def run_sketch():
        start = time.monotonic()
        for data, arrival in build_reads(line_count=700):
            time.sleep(max(0, start + arrival - START - time.monotonic()))
            os.write(master, data)

    link, thread, blocks = Link(), threading.Thread(target=run_sketch), []
    with CaptureWriter(tmp_path / "c", Clock.from_host()) as writer:
        session = StreamSession(port, link, writer)
        thread.start()
        while not link.is_sketch:
            blocks += session.poll()
        assert b"stream" in os.read(master, 4096)
        while thread.is_alive():
            blocks += session.poll(blocks[-1].until // 1 + 1)
        blocks += session.poll() + session.close()
    assert not select.select([master], [], [], 0)[0]
    assert concatenate_readings(blocks)[1].tolist() == [build_row(n) for n in range(700)]
    assert_same_readings(CaptureFile(writer.path), blocks)


@pytest.mark.parametrize("pty_pair", [MAX_BATCH_DELAY_S], indirect=True)
def test_fast_sketch_is_read_in_batches(pty_pair):
    master, port = pty_pair
    line, line_count = b"-12.34," * 8 + b"0\r\n", 2000

    def run_sketch():
        start = time.monotonic()
        for number in range(line_count):
            time.sleep(max(0, start + number / 1000 - time.monotonic()))
            os.write(master, line)

    thread, sizes = threading.Thread(target=run_sketch), []
    thread.start()
    while sum(sizes) < line_count * len(line):
        sizes.append(len(port.read()))
    thread.join()
    assert len(sizes) < line_count / 4
