"""The availability and batteries of MQTT devices, as the status of their sensors."""

import math
from collections.abc import Iterator

from teasense.core.readings import MAX_CHANNELS
from teasense.core.sensor_health import OFFLINE_DELAY_S, classify_battery_level
from teasense.sources.base import SensorStatus

MAX_ENTRY_COUNT = 8 * MAX_CHANNELS


class DeviceHealth:
    """A device's messages may precede those of its sensors."""

    def __init__(self) -> None:
        self._devices: dict[str, str] = {}  # By sensor.
        self._availability: dict[str, bool] = {}  # By sensor or by device.
        self._low_batteries: dict[tuple[str, bool], bool] = {}  # By device, and whether it is a flag.
        self._offline_times: dict[str, float] = {}
        self._reported: dict[str, SensorStatus] = {}

    def add_sensor(self, sensor: str, device: str, is_authoritative: bool = False) -> None:
        """With `is_authoritative`, the device's own messages replace what a relay has reported."""
        if is_authoritative:
            self._availability.pop(sensor, None)
        if is_authoritative or sensor not in self._devices:
            self._devices[sensor] = device

    def set_availability(self, sensor_or_device: str, is_available: bool) -> None:
        if sensor_or_device in self._availability or len(self._availability) < MAX_ENTRY_COUNT:
            self._availability[sensor_or_device] = is_available

    def set_battery(self, device: str, value: object) -> None:
        """`value` is a percentage, or True if the battery is low."""
        key = device, isinstance(value, bool)
        if key not in self._low_batteries and len(self._low_batteries) >= MAX_ENTRY_COUNT:
            return
        if isinstance(value, bool):
            self._low_batteries[key] = value
        elif isinstance(value, int | float) and (is_low := classify_battery_level(value)) is not None:
            self._low_batteries[key] = is_low

    def take_status_changes(self, now: float) -> Iterator[SensorStatus]:
        """Yield each sensor's status, if it has changed. A device's battery goes with its first sensor."""
        first_sensors: dict[str, str] = {}
        for sensor, device in self._devices.items():
            is_available = self._availability.get(sensor, self._availability.get(device))
            if is_available is not False:
                self._offline_times[sensor] = math.inf
            elif now - self._mark_offline(sensor, now) < OFFLINE_DELAY_S:
                is_available = None
            is_first = first_sensors.setdefault(device, sensor) == sensor
            flags = (self._low_batteries.get((device, is_flag)) for is_flag in (False, True) if is_first)
            is_low = max((flag for flag in flags if flag is not None), default=None)
            status = SensorStatus(sensor, is_available, is_low)
            if self._reported.get(sensor, SensorStatus(sensor)) != status:
                self._reported[sensor] = status
                yield status

    def _mark_offline(self, sensor: str, now: float) -> float:
        """Return the time since which the sensor has been unavailable."""
        self._offline_times[sensor] = min(self._offline_times.get(sensor, now), now)
        return self._offline_times[sensor]
