"""When a home's sensor counts as offline, and its battery as low. Every source and log uses these rules."""

from typing import NamedTuple

OFFLINE_DELAY_S = 600.0  # Sensors are unavailable for less while their integration or publisher restarts.
LOW_BATTERY_PERCENT, REPLACED_BATTERY_PERCENT = 15, 30  # Apart, since the level varies with temperature.


class AvailabilityChange(NamedTuple):
    time: float
    sensor: str
    is_available: bool


def classify_battery_level(percent: float) -> bool | None:
    """Return whether the battery is low, or None if its previous state holds."""
    if LOW_BATTERY_PERCENT < percent < REPLACED_BATTERY_PERCENT:
        return None
    return percent <= LOW_BATTERY_PERCENT
