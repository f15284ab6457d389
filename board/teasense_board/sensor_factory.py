"""Turns the wiring's parts into sensors, importing only the drivers that they need."""

import sys

from teasense_board.plan import Plan
from teasense_board.sensors import Sensor
from teasense_board.wiring import DRIVER_SUFFIX, FILE_NAME, Part

if sys.implementation.name != "micropython":
    from collections.abc import Callable


def create_sensors(parts: list[Part], report_error: "Callable[[str], None]") -> list[Sensor]:
    """Raise ValueError if the parts conflict. An absent chip is only passed to `report_error`."""
    sensors = []
    line_by_channel: dict[str, int] = {}
    # Microphones come last, so that their bursts delay no other reading.
    for part in sorted(parts, key=lambda part: (part.kind == "microphone", part.line)):
        sensors.append(_create_sensor(part, report_error))
        for channel in sensors[-1].channels:
            line = line_by_channel.setdefault(channel.name.lower(), part.line)
            if line != part.line:
                raise ValueError(
                    f"{FILE_NAME}, line {part.line}: line {line} has a channel {channel.name} too"
                )
    try:
        Plan(sensors).encode_hello()
    except ValueError as error:
        raise ValueError(f"{FILE_NAME}: {error}") from None
    return sensors


def _create_sensor(part: Part, report_error: "Callable[[str], None]") -> Sensor:
    kind, name, rate_hz = part.kind, part.name, part.rate_hz
    if kind.endswith(DRIVER_SUFFIX):
        from teasense_board.drivers.user import create_user_sensor

        return create_user_sensor(part, report_error)
    if kind == "adc":
        from teasense_board.drivers.adc import create_voltage_sensor

        return create_voltage_sensor(name or f"adc{part.pin - 26}", rate_hz, part.pin)
    if kind == "chip_temperature":
        from teasense_board.drivers.adc import create_temperature_sensor

        return create_temperature_sensor(name or kind, rate_hz)
    if kind == "gpio":
        from teasense_board.drivers.gpio import create_switch_sensor

        return create_switch_sensor(name or f"gp{part.pin}", rate_hz, part.pin, part.pull)
    if kind == "microphone":
        from teasense_board.drivers.microphone import create_loudness_sensor

        return create_loudness_sensor(name or kind, rate_hz, part.pin)

    from teasense_board.drivers.bus import Bus

    bus = Bus(part.bus, part.sda, part.scl)
    prefix = name + "_" if name else ""
    if kind == "mpu6050":
        from teasense_board.drivers.mpu6050 import Mpu6050

        return Mpu6050(bus, part.addresses, rate_hz).create_sensor(prefix, report_error)
    if kind == "lsm6ds":
        from teasense_board.drivers.lsm6ds import Driver

        return Driver(bus, part.addresses, rate_hz).create_sensor(prefix, report_error)

    from teasense_board.drivers.bmp280 import Bmp280

    return Bmp280(bus, part.addresses, rate_hz).create_sensor(prefix, report_error)
