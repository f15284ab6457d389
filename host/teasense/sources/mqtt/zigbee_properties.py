"""The properties of zigbee2mqtt's devices that are sensors, and their values as readings."""

import re
from functools import lru_cache
from typing import NamedTuple

from teasense.formats.home_assistant_entities import (
    BATTERY,
    DIAGNOSTIC,
    NOT_ACTIVITY,
    OTHER_QUANTITY,
    Entity,
    classify_entity,
)
from teasense.kernel import MAX_VALUE
from teasense.transport.mqtt.topics import BINARY_DOMAIN, build_entity_id

NUMERIC_DOMAIN = "sensor"
BATTERY_PROPERTIES = ("battery", "battery_low")
OTHER_PROPERTY = "not a known sensor property"

# A suffix is an endpoint or a zone. Others, as in `motion_indicator`, are settings.
_SUFFIX = r"(?:_(?:l?\d+|[abc]|left|right|top|bottom|center|region_?\d+))?"
_BINARY_PROPERTY = re.compile(
    r"(?:(?:garage_door_)?contact|(?:area\d)?[oO]ccupancy|presence|motion|movement|moving|vibration|tilt"
    rf"|water_leak|smoke|gas|carbon_monoxide|noise_detected|sos)(?:_alarm_[12])?{_SUFFIX}"
)
_NUMERIC_PROPERTY = re.compile(rf"(?:power|humidity|co2|illuminance(?:_lux)?|(?:target_)?distance){_SUFFIX}")
_NUMERIC_ENTITY = re.compile(rf"{NUMERIC_DOMAIN}\.\w+_{_NUMERIC_PROPERTY.pattern}")
_PRESENCE_PROPERTY = re.compile(r"(?:presence|motion|human_motion|occupancy)_(?:state|status)")
_DIAGNOSTIC_PROPERTY = re.compile(r"linkquality|voltage|last_seen|elapsed|update.*|tamper|device_temperature")
# Each model has its own words for the kinds of presence, such as `small`, `static` and `sensor_close`.
_ABSENT_STATES = {"none", "absence", "absent", "clear", "nobody", "unoccupied", "vacant", "no_motion"}
_LOCK_STATES = {"unlocked": True, "not_fully_locked": True, "locked": False}


class Property(NamedTuple):
    entity_id: str
    kind: str  # `binary`, `inverted`, `presence`, `lock` or `numeric`
    reason: str = ""  # Why it is left out, unless the profile has it.

    def parse_value(self, value: object) -> float | None:
        """Return the reading for a JSON value, or None if it has the wrong type."""
        if isinstance(value, bool):
            return value != (self.kind == "inverted") if self.kind in ("binary", "inverted") else None
        if isinstance(value, int | float):
            return float(value) if self.kind == "numeric" and abs(value) < MAX_VALUE else None
        if isinstance(value, str) and self.kind == "presence" and value.lower() not in ("", "unknown"):
            return value.lower() not in _ABSENT_STATES
        return _LOCK_STATES.get(value) if isinstance(value, str) and self.kind == "lock" else None


@lru_cache(maxsize=16_384)
def classify_property(device: str, key: str) -> Property:
    """The ids are those that zigbee2mqtt proposes to Home Assistant."""
    if _NUMERIC_PROPERTY.fullmatch(key):
        entity_id = build_entity_id(device, key, domain=NUMERIC_DOMAIN)
        is_outdoors = classify_entity(Entity(entity_id, "power")).reason == NOT_ACTIVITY
        return Property(entity_id, "numeric", NOT_ACTIVITY * is_outdoors)
    if key == "lock_state":
        return Property(build_entity_id(device, domain="lock"), "lock")
    entity_id = build_entity_id(device, key, domain=BINARY_DOMAIN)
    if _PRESENCE_PROPERTY.fullmatch(key):
        return Property(entity_id, "presence")
    # A contact is true when it is closed, and Home Assistant's door is on when it is open.
    kind = "inverted" if "contact" in key.split("_") else "binary"
    return Property(entity_id, kind, "" if _BINARY_PROPERTY.fullmatch(key) else _find_reason(key))


@lru_cache(maxsize=4096)
def is_numeric_entity(entity_id: str) -> bool:
    return bool(_NUMERIC_ENTITY.fullmatch(entity_id)) or classify_entity(Entity(entity_id)).role == "numeric"


def _find_reason(key: str) -> str:
    if key in BATTERY_PROPERTIES:
        return BATTERY
    if key in ("temperature", "pressure", "energy", "current"):
        return OTHER_QUANTITY
    return DIAGNOSTIC if _DIAGNOSTIC_PROPERTY.fullmatch(key) else OTHER_PROPERTY
