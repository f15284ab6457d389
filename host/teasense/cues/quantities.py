"""Classifies a home's numeric sensors by their units, names and rooms.

>>> match_quantity(Channel("sensor.kettle_power")), match_quantity(Channel("LS004"))
('power', 'illuminance')
"""

import re
from collections.abc import Sequence

from teasense.core.readings import Channel
from teasense.core.text_format import split_words

USAGE_SUFFIX = ":in_use"  # Of the binary channel that is derived from a numeric one.

_UNIT_QUANTITIES = {"W": "power", "kW": "power", "lx": "illuminance", "ppm": "air", "m": "distance"}
_UNIT_QUANTITIES |= {"°C": "temperature", "°F": "temperature"}
# The first match applies. The codes are those of CASAS logs.
_NAME_PATTERNS = {
    "diagnostic": r"\b(batt?(ery)?|bat[pv]|rssi|lqi|link ?quality|signal|voltage|uptime)\b|^zb$",
    "total": r"\b(energy|kwh)$",
    "power": r"\b(power|watts?|consumption)\b|^p$",
    "humidity": r"\bhumid(ity)?\b",
    "illuminance": r"\b(illuminance|lux|light ?level|luminance|brightness|daylight)\b|\blight$|^ls$",
    "air": r"\b(co|carbon dioxide|t?voc|pm)\b",
    "temperature": r"\btemp(erature)?\b|^t$",
    "distance": r"\bdistance\b",
}
# The smallest rise that can be a use: above standby power, and above the drift of indoor humidity.
_MIN_RISES = {"power": 15.0, "humidity": 5.0, "": 0.0}
_MANUAL_APPLIANCE = r"\b(kettle|stove|hob|cooktop|cooker|oven|microwave|toaster|fryer|hair ?dryer|shower)\b"
_AUTOMATIC_APPLIANCE = r"\b(fridge|refrigerator|freezer|boiler|heater|heating|pump|router|server|charger)\b"
_BATHROOM = r"bath|shower|\ben ?suite\b"


def match_quantity(channel: Channel) -> str:
    """Return a key of `_NAME_PATTERNS`, or an empty string."""
    words = split_words(channel.name)
    matches = (quantity for quantity, pattern in _NAME_PATTERNS.items() if re.search(pattern, words))
    return _UNIT_QUANTITIES.get(channel.unit) or next(matches, "")


def get_min_rise(channel: Channel) -> float | None:
    """Return the smallest rise that can be a use, in the channel's unit, or None if no rise is one."""
    min_rise = _MIN_RISES.get(match_quantity(channel))
    if min_rise is None or re.search(_AUTOMATIC_APPLIANCE, split_words(channel.name)):
        return None
    return min_rise / 1000 if channel.unit == "kW" else min_rise


def is_manual(channel: Channel) -> bool:
    """Return whether the channel's name or room shows that only a person causes its rises."""
    quantity, words = match_quantity(channel), split_words(channel.name)
    if quantity == "humidity":
        return bool(re.search(_BATHROOM, f"{words} {split_words(channel.room)}"))
    return quantity == "power" and bool(re.search(_MANUAL_APPLIANCE, words))


def is_usage(channel: Channel) -> bool:
    return channel.binary and channel.name.endswith(USAGE_SUFFIX)


def find_numeric_columns(channels: Sequence[Channel]) -> list[int]:
    """Return the columns of a home's numeric sensors. A home has no rate, and a binary channel or a room."""
    is_home = not any(c.rate_hz for c in channels) and any(c.binary or c.room for c in channels)
    return [column for column, channel in enumerate(channels) if is_home and not channel.binary]
