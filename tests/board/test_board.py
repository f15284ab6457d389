import numpy as np
import pytest

from teasense.protocol.link import Link
from teasense.sources.virtual_board import FirmwareSimulator
from teasense_board import console
from teasense_board.schedule import Schedule
from teasense_board.sensors import Channel, Sensor
from wire_examples import concatenate_readings, receive_individually

SECOND_US = 1_000_000


def create_constant_sensor(name, rate_hz, sample=7):
    def read(samples, offset):
        samples[offset] = sample

    return Sensor([Channel(name)], rate_hz, read)


def run_firmware(firmware, seconds, command=b""):
    firmware.send_input(command)
    return firmware.run_until(firmware.now_us + round(seconds * SECOND_US))


def join_output(writes):
    return b"".join(data for data, _ in writes)


@pytest.mark.parametrize(
    ("input_bytes", "expected_reply"),
    [
        (b"", b""),
        (b"\r\n\n", b""),
        (b"stop\r\n", b"ok stop\r\n"),
        (b"  STOP \r", b"ok stop\r\n"),
        (b"stx\x7fop\n", b"ok stop\r\n"),
        (b"stopped\n", b"error: unknown command, try help\r\n"),
        (b"\xff\xfe\n", b"error: the line is not UTF-8\r\n"),
        (b"stop" * 200 + b"\nstop\n", b"error: the line is too long\r\nok stop\r\n"),
        (b"status\n", b"ok status: teasense 0.1.0, 1 channels, 100 Hz, 0 ticks missed\r\n"),
    ],
)
def test_board_replies_in_text_mode_by_default(input_bytes, expected_reply):
    assert (
        join_output(run_firmware(FirmwareSimulator([create_constant_sensor("a", 100)]), 1, input_bytes))
        == expected_reply
    )


def test_replies_are_framed_while_streaming():
    firmware, link = FirmwareSimulator([create_constant_sensor("a", 100)]), Link()
    receive_individually(
        link, run_firmware(firmware, 0.5, b"stream\n") + run_firmware(firmware, 0.5, b"help\n")
    )
    assert list(link.replies) == ["ok stream", f"ok help: {console.HELP}"]
    assert not link.skipped.counts


def test_stream_restarts_after_keep_alive_timeout():
    firmware, link = FirmwareSimulator([create_constant_sensor("a", 100)]), Link()
    times, _ = concatenate_readings(
        receive_individually(
            link, run_firmware(firmware, 20, b"stream\n") + run_firmware(firmware, 1, b"stream\n")
        )
    )
    assert np.flatnonzero(np.diff(times) > 0.011).tolist() == [1009]
    assert times[1010] == pytest.approx(20, abs=0.02)
    assert not link.skipped.counts


def test_hello_is_repeated_within_five_seconds():
    times, _ = concatenate_readings(
        receive_individually(
            Link(), run_firmware(FirmwareSimulator([create_constant_sensor("a", 100)]), 6, b"stream\n")[5:]
        )
    )
    assert times[0] == 5


def test_hello_is_sent_on_request():
    firmware = FirmwareSimulator([create_constant_sensor("a", 100)])
    assert b'"name":"a"' in join_output(run_firmware(firmware, 1, b"hello\n"))
    run_firmware(firmware, 1, b"stream\n")
    assert (
        len(concatenate_readings(receive_individually(Link(), run_firmware(firmware, 1, b"hello\n")))[0])
        == 90
    )


def test_failing_sensor_does_not_affect_others():
    def read_intermittently(samples, offset):
        if 0.25 <= firmware.now_us / SECOND_US < 0.5:
            raise OSError(5)
        samples[offset], samples[offset + 1] = 1, 65535

    firmware = FirmwareSimulator(
        [Sensor([Channel("x"), Channel("y")], 100, read_intermittently), create_constant_sensor("a", 100)]
    )
    _, values = concatenate_readings(receive_individually(Link(), run_firmware(firmware, 1, b"stream\n")))
    expected = np.tile([1.0, 65534, 7], (100, 1))
    expected[25:50, :2] = np.nan
    np.testing.assert_array_equal(values, expected)


def test_timestamps_stay_correct_after_stall():
    def read_clock(samples, offset):
        samples[offset] = firmware.now_us // 10_000

    firmware = FirmwareSimulator(
        [Sensor([Channel("now")], 100, read_clock), create_constant_sensor("slow", 25)]
    )
    writes = run_firmware(firmware, 0.23, b"stream\n")
    firmware.now_us += 500_000
    times, values = concatenate_readings(receive_individually(Link(), writes + run_firmware(firmware, 1)))
    np.testing.assert_allclose(times, values[:, 0] / 100, atol=0.001)
    assert (np.isfinite(values[:, 1]) == (values[:, 0] % 4 == 0)).all()
    assert firmware.board.missed_ticks == 50


@pytest.mark.parametrize("tick_hz", [1, 100, 104, 833])
def test_schedule_does_not_drift(tick_hz):
    clock, rng = FirmwareSimulator([create_constant_sensor("a", 1)]), np.random.default_rng(0)
    clock.now_us = start_us = 2**30 - SECOND_US
    schedule, ticks = Schedule(clock, tick_hz), 0
    for late_us in rng.exponential(0.5 * SECOND_US / tick_hz, 5000).astype(int).tolist():
        clock.now_us += schedule.get_wait_us() + late_us
        while consumed_ticks := schedule.consume_ticks():
            ticks += consumed_ticks
        assert clock.now_us + schedule.get_wait_us() == start_us + ticks * SECOND_US // tick_hz


def test_sampling_resumes_after_half_clock_range_stall():
    firmware = FirmwareSimulator([create_constant_sensor("a", 100)])
    run_firmware(firmware, 1, b"stream\n")
    firmware.now_us += 600 * SECOND_US
    assert len(run_firmware(firmware, 1)) == 10


def test_maximum_channel_count_fits_protocol():
    sensors = [create_constant_sensor(f"channel number {n}", 1000, n) for n in range(64)]
    _, values = concatenate_readings(
        receive_individually(Link(), run_firmware(FirmwareSimulator(sensors), 0.016, b"stream\n"))
    )
    np.testing.assert_array_equal(values, np.tile(np.arange(64), (16, 1)))


@pytest.mark.parametrize(
    ("rates_hz", "message"),
    [
        ([], "from 1 to 64"),
        ([100, 40], "must divide 100"),
        ([100, 0], "must divide"),
        ([100, 0.001], "line up"),
    ],
)
def test_unschedulable_rates_are_rejected(rates_hz, message):
    with pytest.raises(ValueError, match=message):
        FirmwareSimulator([create_constant_sensor(f"c{n}", rate_hz) for n, rate_hz in enumerate(rates_hz)])
