"""Users' drivers, the LSM6DS, the MPU-6050's clones and the RP2350's workaround, on the emulated Pico."""

import re
from pathlib import Path

import numpy as np
import pytest

from commands import run_teasense
from streaming import StreamClient

SIGNALS = {"acc_x": -7.5, "acc_y": 0.25, "acc_z": 1, "gyro_x": 900, "gyro_y": -10, "gyro_z": 0}
PAGE = (Path(__file__).parents[1] / "docs/drivers.md").read_text("utf-8")
WIRING, ACCELEROMETER, SWITCH = re.findall(r"```\w+\n(.*?)```", PAGE, re.DOTALL)[:1] + re.findall(
    r"```python\n(.*?)```", PAGE, re.DOTALL
)


@pytest.mark.parametrize(
    ("model", "address", "chip_id"),
    [("lsm6ds", 0x6B, 0x69), ("mpu6050", 0x68, 0x70), ("mpu6050", 0x68, 0x98)],
)
def test_chip_gives_no_wrong_reading_across_power_loss(pico, firmware, model, address, chip_id):
    pico.attach(model, address, id=chip_id)
    pico.play_signals(SIGNALS)
    client = StreamClient(pico, firmware | {"wiring.txt": model})
    for _ in range(2):
        readings = client.read_channels(2)
        for name, expected in SIGNALS.items():
            column = readings[name][np.isfinite(readings[name])]
            assert len(column) > 150
            assert column == pytest.approx(expected, abs=0.02)
        pico.attach(model, address, id=chip_id)


def test_documented_drivers_are_installed_and_kept(pico, firmware, tmp_path):
    for name, text in {"wiring.txt": WIRING, "accelerometer.py": ACCELEROMETER, "switch.py": SWITCH}.items():
        (tmp_path / name).write_text(text, "utf-8")
    pico.attach("lsm6ds", 0x6A)
    pico.play_signals(SIGNALS | {"gpio14": 0})
    pico.start(firmware)
    pico.set_speed(1)
    for options in (["--config", tmp_path / "wiring.txt"], []):
        output = run_teasense("flash", pico.port, *options, "--profile", tmp_path)
        assert "channels wrist_acc_x, wrist_acc_y, wrist_acc_z, door_closed." in output
    pico.set_speed(0)
    readings = StreamClient(pico, pico.read_files()).read_channels(1)
    assert readings["wrist_acc_x"] == pytest.approx(-7.5, abs=0.001)
    assert np.nanmin(readings["door_closed"]) == 1


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (None, "ImportError"),
        ("def broken(", "SyntaxError"),
        ("", "no attribute 'Driver'"),
        (ACCELEROMETER, "needs an address"),
    ],
    ids=["absent", "syntax", "empty", "address"],
)
def test_unloadable_driver_is_reported(pico, firmware, source, message):
    pico.start(firmware | {"wiring.txt": "\nmine.py"} | ({} if source is None else {"mine.py": source}))
    pico.read_until(b"error: wiring.txt, line 2: mine.py failed: ")
    assert message in pico.read_until(b"\r\n").decode()


def test_driver_exception_does_not_stop_other_sensors(pico, firmware):
    source = SWITCH.replace("1 - self.pin.value()", "1 // 0")
    client = StreamClient(pico, firmware | {"wiring.txt": "mine.py pin=3\nadc pin=26", "mine.py": source})
    client.read_channels(1)
    readings = client.read_channels(1)
    assert np.isnan(readings["closed"]).all()
    assert np.isfinite(readings["adc0"]).sum() == 50
    assert 'File "mine.py", line 14, in read: ZeroDivisionError' in client.query_status()


def test_gated_input_is_enabled_only_during_a_read(pico, firmware):
    """The RP2040's pad registers have the RP2350's layout, at another address."""
    pico.play_signals({"gpio15": 1})
    pico.start(firmware)
    pico.sleep(1)
    code = """
from machine import Pin, mem32
from teasense_board.drivers.gpio import GatedInput
address, samples = 0x4001C004 + 4 * 15, [0]
pin = Pin(15, Pin.IN, Pin.PULL_DOWN)
GatedInput(pin, address).read(samples, 0)
print(samples[0], mem32[address] & 0x40, pin.value())
"""
    assert pico.execute(code) == "1 0 0\n"
