"""Loads a user's driver, the class `Driver` of a file that wiring.txt names. See docs/drivers.md."""

import sys

from teasense_board.errors import format_exception
from teasense_board.sensors import Sensor
from teasense_board.wiring import FILE_NAME

if sys.implementation.name != "micropython":
    from array import array
    from collections.abc import Callable

    from teasense_board.wiring import Part


class _ReadGuard:
    """Turns an exception in a driver's `read` into missing samples, so that the other sensors continue."""

    def __init__(self, sensor: Sensor, file_name: str, report_error: "Callable[[str], None]") -> None:
        self._sensor, self._read, self._file_name = sensor, sensor.read, file_name
        self._report_error = report_error
        self._has_failed = False

    def read(self, samples: "array[int]", offset: int) -> "bool | None":
        try:
            failed = self._read(samples, offset)
        except (Exception, SystemExit) as error:
            if not self._has_failed:
                self._has_failed = True
                self._sensor.last_error = _format_failure(self._file_name, error)
                self._report_error(self._sensor.last_error)
            return True
        if self._has_failed and not failed:
            self._has_failed = False
            self._sensor.last_error = ""
        return failed


def create_user_sensor(part: "Part", report_error: "Callable[[str], None]") -> Sensor:
    """Raise ValueError with the wiring's line if the driver cannot be loaded."""
    try:
        sensor = _load_sensor(part, report_error)
    except (Exception, SystemExit) as error:
        raise ValueError(f"{FILE_NAME}, line {part.line}: {_format_failure(part.kind, error)}") from None
    sensor.read = _ReadGuard(sensor, part.kind, report_error).read
    return sensor


def _load_sensor(part: "Part", report_error: "Callable[[str], None]") -> Sensor:
    driver_class = __import__(part.kind[:-3]).Driver
    prefix = part.name + "_" if part.name else ""
    if hasattr(driver_class, "create_sensor") != bool(part.addresses):
        raise ValueError("a subclass of Chip needs an address, as in address=0x48, and no other takes one")
    if part.addresses:
        from teasense_board.drivers.bus import Bus

        chip = driver_class(Bus(part.bus, part.sda, part.scl), part.addresses, part.rate_hz)
        chip.MODEL = chip.MODEL or part.kind
        return chip.create_sensor(prefix, report_error)  # type: ignore[no-any-return, unused-ignore]
    driver = driver_class(part.pin) if part.pins else driver_class()
    return Sensor(list(driver.create_channels(prefix)), part.rate_hz, driver.read)


def _format_failure(file_name: str, error: BaseException) -> str:
    return f"{file_name} failed: {format_exception(error, file_name)}"
