"""Units for exports that have one file per sensor, all with the same column names, as Sensor Logger's do.

Only the file name identifies the sensor. Several sensors share a unit, so the unit is qualified with it:

>>> has_unit_conflict("m/s² from Gravity", "m/s² from Accelerometer"), has_unit_conflict("m/s^2", "m/s²")
(True, False)
"""

__lazy_modules__ = ["teasense.formats.tables.header"]

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import replace

from teasense.formats.tables.header import Column

_QUALIFIER = " from "
_UNSPECIFIED_UNIT = "units"
# From UNITS.md in tszheichoi/awesome-sensor-logger. A missing unit varies by platform or by column.
_SENSOR_UNITS = {
    "AccelerometerUncalibrated": "",
    "Accelerometer": "m/s²",
    "TotalAcceleration": "m/s²",
    "Gravity": "m/s²",
    "GyroscopeUncalibrated": "rad/s",
    "Gyroscope": "rad/s",
    "MagnetometerUncalibrated": "μT",
    "Magnetometer": "μT",
    "Orientation": "",
    "Headphone": "",
    "WristMotion": "",
    "Barometer": "",
}
_SENSOR_NAMES = {name.casefold(): name for name in _SENSOR_UNITS}
_FILE_NAME = re.compile(f"(watch)?({'|'.join(_SENSOR_NAMES)})")
_AXES = frozenset("xyz")


def assign_units(channels: Sequence[Column], columns: Sequence[Column], file_name: str) -> tuple[Column, ...]:
    """Return `channels`, with the unit of the sensor in `file_name` wherever the header has none."""
    is_sensor_logger = any(column.title == "seconds_elapsed" for column in columns)
    sensors = set(_FILE_NAME.findall(re.sub("[^a-z]", "", file_name.casefold())))
    if len(sensors) != 1 or not (is_sensor_logger or {column.name for column in channels} == _AXES):
        return tuple(channels)
    device, key = sensors.pop()
    sensor = _SENSOR_NAMES[key]
    base_unit = (is_sensor_logger and _SENSOR_UNITS[sensor]) or _UNSPECIFIED_UNIT
    unit = f"{base_unit}{_QUALIFIER}{device.title()}{sensor}"
    return tuple(replace(column, unit=column.unit or unit) for column in channels)


def has_unit_conflict(first: str, second: str) -> bool:
    """Return whether the base units or the sensors differ. A part that either omits matches anything."""
    return any(a and b and a != b for a, b in zip(_split_unit(first), _split_unit(second), strict=True))


def merge_units(stored: str | None, incoming: str) -> str:
    """Return the unit to store for a channel; `stored` is None if the channel is new.

    A known channel does not adopt a sensor from a file name: it may have been taught from another sensor,
    whose files would then be refused.
    """
    if stored is None:
        return incoming
    return stored if stored or _QUALIFIER in incoming else incoming


def _split_unit(unit: str) -> tuple[str, str]:
    base_unit, _, sensor = unit.partition(_QUALIFIER)
    base_unit = re.sub(r"[\s^°]", "", unicodedata.normalize("NFKC", base_unit)).casefold()
    return "" if sensor and base_unit == _UNSPECIFIED_UNIT else base_unit, sensor
