"""The firmware's start-up, drivers and USB link, on the emulated Pico with models of the chips."""

import numpy as np
import pytest

from heap import APP, read_heap_and_contexts
from streaming import EIGHT_CHANNELS, TEA_BOARD, StreamClient


def drop_missing(column):
    return column[np.isfinite(column)]


def attach_chips(pico):
    pico.attach("mpu6050", 0x68)
    pico.attach("bmp280", 0x76)


@pytest.fixture
def tea_client(pico, firmware):
    attach_chips(pico)
    return StreamClient(pico, firmware | {"wiring.txt": TEA_BOARD})


def test_default_wiring_streams_internal_sensors(pico, firmware):
    pico.play_signals({"adc0": 0, "adc1": 2048, "adc2": 4095, "adc4": 855})
    readings = StreamClient(pico, firmware).read_channels(2)
    for name, expected in {"adc0": 0, "adc1": 1.65, "adc2": 3.3}.items():
        assert readings[name] == pytest.approx(expected, abs=0.001)
    assert drop_missing(readings["chip_temperature"]) == pytest.approx([36.9] * 2, abs=0.1)


def test_drivers_stream_expected_readings(pico, tea_client):
    signals = {"acc_x": -7.5, "acc_y": 0.25, "acc_z": 1, "gyro_x": 900, "gyro_y": -10, "gyro_z": 0}
    pico.play_signals(signals | {"adc0": 1241, "adc2": 2482, "gpio15": 1})
    tea_client.read_channels(1)
    readings = tea_client.read_channels(2)
    expected = {name: (value, 100) for name, value in signals.items()}
    expected |= {"light": (1, 50), "co": (2, 1), "passive_ir": (1, 10)}
    expected |= {"pressure": (1006.53, 2), "temperature": (25.08, 2)}  # The datasheet's worked example.
    for name, (value, rate_hz) in expected.items():
        assert drop_missing(readings[name]) == pytest.approx([value] * 2 * rate_hz, abs=0.01), name
    assert not tea_client.count_gaps()
    assert not tea_client.link.skipped.counts


def test_barometer_is_accurate_at_range_limits(pico, firmware):
    pico.attach("bmp280", 0x77, bus=1)
    client = StreamClient(pico, firmware | {"wiring.txt": "bmp280 air sda=6 scl=7 rate=10"})
    for celsius in (-39.9, 84.9):
        for hectopascals in (300.5, 1100):
            pico.play_signals({"temperature": celsius, "pressure": hectopascals})
            readings = client.read_channels(1)
            assert readings["air_pressure"][-1] == pytest.approx(hectopascals, abs=0.03)
            assert readings["air_temperature"][-1] == pytest.approx(celsius, abs=0.011)


@pytest.mark.parametrize("tone_hz", [137, 1013, 3217])
def test_microphone_measures_tones_above_sample_rate(pico, firmware, tone_hz):
    pico.play_signals({"adc1": 1550})
    client = StreamClient(pico, firmware | {"wiring.txt": "microphone pin=27"})
    assert client.read_channels(1)["microphone"].max() < 0.001
    tone = 1550 + 0.5 * 4095 / 3.3 * np.sin(np.arange(64) * 2 * np.pi / 64)
    pico.play_signals({"adc1": tone}, rate_hz=64 * tone_hz, repeat=True)
    assert client.read_channels(2)["microphone"][2:].mean() == pytest.approx(0.5 * 2 / np.pi, rel=0.1)


@pytest.mark.parametrize(
    ("model", "address", "name"), [("mpu6050", 0x68, "acc_z"), ("bmp280", 0x76, "pressure")]
)
def test_chip_reconnects_after_power_loss(pico, tea_client, model, address, name):
    expected = drop_missing(tea_client.read_channels(1)[name])[0]
    pico.detach(address)
    detached_readings = tea_client.read_channels(2)
    assert np.isnan(detached_readings[name][20:]).all()
    assert len(drop_missing(detached_readings["light"])) == 100
    for _ in range(2):  # The second time the chip keeps responding, but is in sleep mode.
        pico.attach(model, address)
        readings = tea_client.read_channels(3)
        assert np.isfinite(readings[name][-50:]).any()
        assert (drop_missing(readings[name]) == expected).all()
    assert not tea_client.count_gaps()


def test_chip_absent_at_boot_is_detected_later(pico, firmware):
    client = StreamClient(pico, firmware | {"wiring.txt": EIGHT_CHANNELS})
    assert "mpu6050 on GP4 and GP5 does not answer" in client.startup_output
    assert np.isnan(client.read_channels(1)["acc_z"]).all()
    pico.attach("mpu6050", 0x69)
    assert client.read_channels(2)["acc_z"][-1] == pytest.approx(1, abs=0.001)
    assert not client.count_gaps()


def test_bus_held_low_causes_no_gap(pico, firmware):
    pico.play_signals({"gpio4": 0})
    client = StreamClient(pico, firmware | {"wiring.txt": TEA_BOARD})
    client.read_channels(3)
    assert not client.count_gaps()


@pytest.mark.parametrize(
    ("wiring", "message"),
    [
        ("mpu6050\nadc light pin=3", "wiring.txt, line 2: GP3 has no ADC"),
        ("adc a pin=26\nadc A pin=27", "wiring.txt, line 2: line 1 has a channel A too"),
        ("mpu6050\nadc a pin=26 rate=30", "wiring.txt: the rate of a must divide 100 Hz"),
        ("\ufeffgpio tür pin=3 rate=nan", "wiring.txt, line 1: the rate of gpio is from 0.01 to 200 Hz"),
        ("adc".encode("utf-16"), "wiring.txt is not text"),
    ],
)
def test_wiring_error_is_reported_until_interrupted(pico, firmware, wiring, message):
    pico.start(firmware | {"wiring.txt": wiring})
    error_line = f"error: {message}".encode()
    pico.read_until(error_line)
    pico.read_until(error_line, timeout_s=2.5)
    pico.write(b"status\n")
    pico.read_until(error_line, timeout_s=0.1)
    assert pico.execute("print(1)") == "1\n"


@pytest.mark.parametrize(
    ("app", "message"),
    [
        ("\ndef on_context(context)\n", "line 2: SyntaxError"),
        ("import nothing", "line 1, in <module>: ImportError"),
        ("raise SystemExit", "SystemExit"),
        ("def oncontext(context): pass", "has no attribute 'on_context'"),
    ],
)
def test_app_error_is_not_fatal(pico, firmware, app, message):
    client = StreamClient(pico, firmware | {"app.py": app})
    assert message in client.startup_output
    assert len(client.read_channels(1)["adc0"]) >= 90


def test_status_lists_all_startup_errors(pico, firmware):
    status = StreamClient(pico, firmware | {"wiring.txt": TEA_BOARD, "app.py": "1 / 0"}).query_status()
    assert all(word in status for word in ("mpu6050", "bmp280", "ZeroDivisionError"))


def test_blocked_host_stalls_board_only_once(pico, firmware):
    attach_chips(pico)
    client = StreamClient(pico, firmware | {"wiring.txt": "mpu6050 rate=200\nadc pin=26 rate=200"})
    client.read_channels(1)
    for _ in range(20):  # Long enough to fill the buffers of the host and of its pty.
        pico.write(b"stream\n")
        pico.sleep(1)
    client.read_channels(1)
    assert len(client.read_channels(1)["time"]) in (180, 200, 220)
    missed_ticks = int(client.query_status().split(" ticks missed")[0].split()[-1])
    assert 0 < missed_ticks <= 1.6 * 200


def test_tick_wraparound_causes_no_gap(pico, firmware):
    wrap_s = 2**30 / 1e6
    client = StreamClient(pico, firmware, uptime_s=wrap_s - 4)
    assert pico.time_s < 3.5
    assert len(client.read_channels(5)["time"]) == 500
    assert not client.count_gaps()


def test_eight_channel_stream_meets_cpu_budget(pico, firmware):
    attach_chips(pico)
    client = StreamClient(pico, firmware | {"wiring.txt": EIGHT_CHANNELS})
    client.read_channels(1)
    before = pico.state
    assert len(client.read_channels(5)["time"]) == 500
    load = pico.state.compute_load_since(before)
    print(f"streaming: {load:.2%} of the CPU")
    assert load <= 0.04
    assert not client.count_gaps()
    assert "bmp280" not in pico.execute("import sys; print(list(sys.modules))")


def test_drivers_do_not_allocate_in_steady_state(pico, firmware):
    attach_chips(pico)
    StreamClient(
        pico, firmware | {"wiring.txt": TEA_BOARD + "chip_temperature", "app.py": APP}
    ).read_channels(10)
    heap_bytes, _ = read_heap_and_contexts(pico)
    assert heap_bytes[-7:] == [heap_bytes[-1]] * 7
