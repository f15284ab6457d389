"""Steps of the host's clock in live timestamps, and in captures with and without step records."""

import struct
from types import SimpleNamespace

import numpy as np
import pytest

from teasense import Clock, Recogniser, TeasenseError, replay
from teasense.formats.capture import CaptureFile, CaptureWriter
from teasense.protocol.link import CUES_COMMAND, STREAM_COMMAND
from teasense.sources.simulated_sensors import CONTEXTS, create_simulated_sensors
from teasense.sources.virtual_board import FirmwareSimulator
from teasense.transport import host_clock
from teasense.transport.host_clock import MAX_SLEW_RATE, HostClock
from wire_examples import build_record, concatenate_readings, write_capture_records

START = 1.8e9 + 0.3
DECADES_S = 1.7e9
STEPS_S = [3, -3, 20, 3600, -3600, DECADES_S, -DECADES_S]


def make_sketch_reads(period_s, line_count):
    lines = [(f"a:{n % 7} b:{n % 5} ms:{n * period_s * 1000:.0f}\n", n * period_s) for n in range(line_count)]
    return [(line.encode(), elapsed_s) for line, elapsed_s in lines]


def write_capture(path, reads, steps, has_step_records):
    """`steps` maps the index of a read to the step before it, in seconds."""
    offset_s = START
    with CaptureWriter(path, Clock.from_host()) as writer:
        for index, (data, elapsed_s) in enumerate(reads):
            if index in steps:
                offset_s += steps[index]
                if has_step_records:
                    writer.write_clock_step(steps[index])
            writer.write_received(data, offset_s + elapsed_s)
    return CaptureFile(path)


def replay_decision_times(capture):
    with Recogniser() as recogniser:
        return np.concatenate([decisions.times for decisions in replay(recogniser, capture)])


def get_rates_hz(blocks):
    return [channel.rate_hz for block in blocks for channel in block.channels]


@pytest.mark.parametrize("has_step_records", [False, True])
@pytest.mark.parametrize("step_s", STEPS_S)
def test_step_is_one_gap_in_a_sketch(tmp_path, step_s, has_step_records):
    capture = write_capture(tmp_path / "c", make_sketch_reads(0.05, 1400), {620: step_s}, has_step_records)
    indices = np.arange(1400)
    expected = START + indices * 0.05 + step_s * (indices >= 620)
    np.testing.assert_allclose(concatenate_readings(capture)[0], expected, rtol=0, atol=1e-3)
    assert set(get_rates_hz(capture)) == {20}
    assert 68 <= len(replay_decision_times(capture)) <= 71


@pytest.mark.parametrize("has_step_records", [False, True])
@pytest.mark.parametrize("step_s", [*STEPS_S, 1.5, -0.5])
@pytest.mark.parametrize("index", [1, 2, 10, 45, 79, 85, 300])
def test_step_during_any_measurement_keeps_rate_channels_and_lines(tmp_path, index, step_s, has_step_records):
    blocks = list(
        write_capture(tmp_path / "c", make_sketch_reads(0.05, 800), {index: step_s}, has_step_records)
    )
    assert {(c.name, c.rate_hz) for block in blocks for c in block.channels} == {("a", 20), ("b", 20)}
    assert concatenate_readings(blocks)[1].tolist() == [[n % 7, n % 5] for n in range(800)]


@pytest.mark.parametrize("has_step_records", [False, True])
def test_several_steps_in_one_measurement_keep_the_rate(tmp_path, has_step_records):
    steps = {20: DECADES_S, 40: 5, 60: -3600, 300: 3600, 320: 40, 340: 86_400}
    capture = write_capture(tmp_path / "c", make_sketch_reads(0.05, 1400), steps, has_step_records)
    assert set(get_rates_hz(capture)) == {20}


@pytest.mark.parametrize("step_s", STEPS_S)
@pytest.mark.parametrize("index", [1, 2, 8])
@pytest.mark.parametrize("period_s", [2, 30])
def test_recorded_step_keeps_the_rate_of_a_slow_sketch(tmp_path, period_s, index, step_s):
    blocks = list(write_capture(tmp_path / "c", make_sketch_reads(period_s, 30), {index: step_s}, True))
    assert set(get_rates_hz(blocks)) == {float(f"{1 / period_s:.3g}")}
    assert sum(map(len, blocks)) == 30


def test_short_capture_of_bursts_keeps_its_lines(tmp_path):
    reads = [(data, elapsed_s // 3 * 3) for data, elapsed_s in make_sketch_reads(0.05, 180)]
    assert len(concatenate_readings(write_capture(tmp_path / "c", reads, {}, False))[0]) == 180


def test_sketch_that_slows_down_gets_its_new_rate(tmp_path):
    reads = make_sketch_reads(0.05, 400) + [
        (data, 30 + elapsed_s) for data, elapsed_s in make_sketch_reads(10, 30)
    ]
    assert get_rates_hz(write_capture(tmp_path / "c", reads, {}, False))[-1] == 0.1


@pytest.mark.parametrize("command", [STREAM_COMMAND, CUES_COMMAND], ids=["samples", "cues"])
@pytest.mark.parametrize("step_s", [5, -5, 3600, -3600, DECADES_S, -DECADES_S])
def test_step_is_one_gap_in_a_board(tmp_path, step_s, command):
    firmware, reads = FirmwareSimulator(create_simulated_sensors([(next(iter(CONTEXTS)), 10_000)], 0)), []
    for second in range(1, 21):
        firmware.send_input(command)
        reads += firmware.run_until(second * 1_000_000)
    times = replay_decision_times(write_capture(tmp_path / "c", reads, {len(reads) // 2: step_s}, True))
    intervals_s = np.diff(times)
    assert intervals_s[np.abs(intervals_s - 1) > 0.1] == pytest.approx([step_s + 1], abs=1.1)
    assert 18 <= len(times) <= 21


@pytest.mark.parametrize("description", [b"", b"123", struct.pack("<d", np.nan), struct.pack("<d", 1e300)])
def test_malformed_step_record_is_reported(tmp_path, description):
    with pytest.raises(TeasenseError, match="clock step"):
        list(CaptureFile(write_capture_records(tmp_path / "c", build_record(b"S", description))))


@pytest.mark.parametrize("step_s", [*STEPS_S, 1.5, -1.5])
def test_host_clock_reports_only_large_steps(monkeypatch, step_s):
    clocks = SimpleNamespace(elapsed_s=0.0, offset_s=START)
    clocks.time, clocks.monotonic = lambda: clocks.elapsed_s + clocks.offset_s, lambda: clocks.elapsed_s
    monkeypatch.setattr(host_clock, "time", clocks)
    clock, timestamps = HostClock(), []
    clocks.offset_s += step_s
    for clocks.elapsed_s in range(1, 400):
        timestamps.append(clock.read_timestamp())
    times, steps_s = np.array(timestamps).T
    assert steps_s[steps_s != 0] == pytest.approx([step_s] * (abs(step_s) > 2))
    assert np.abs(np.diff(times) - 1).max() <= MAX_SLEW_RATE + 1e-6
    assert times[-1] == pytest.approx(clocks.time(), abs=1e-6, rel=0)
