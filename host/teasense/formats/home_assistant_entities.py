"""Classifies Home Assistant's entities, for the live source and the history export alike.

>>> classify_entity(Entity("lock.front_door")).parse_state("unlocked")
1.0
>>> classify_entity(Entity("binary_sensor.workday_sensor")).reason
"not the resident's activity"
"""

import math
import re
from dataclasses import dataclass, replace
from typing import Literal

from teasense.formats.casas import STATES

UNAVAILABLE_STATES = ("unavailable", "unknown", "")
MAX_MAGNITUDE = 1e30  # Within float32.

DIAGNOSTIC = "diagnostics and settings"
NOT_ACTIVITY = "not the resident's activity"
PHONE = "a phone's own state"
OWN = "published by teasense"
GROUP = "a group of other entities"
ACTUATOR = "may be switched by automations (the label teasense includes one)"
BATTERY = "a battery, used for sensor health only"
OTHER_QUANTITY = "not power, humidity, CO2, illuminance or distance"
OTHER_DOMAIN = "not a sensor"


@dataclass(frozen=True)
class Entity:
    """What is known of an entity. A history export gives only `entity_id`, whose words then decide."""

    entity_id: str
    device_class: str | None = None  # None if it is not known, and empty if the entity has none.
    unit: str = ""
    category: str = ""
    platform: str = ""
    is_service: bool = False  # Its device is a web service.
    is_requested: bool = False  # The user chose it.


@dataclass(frozen=True)
class EntityClass:
    role: Literal["binary", "numeric", "battery", "excluded"]
    reason: str = ""  # Why it is not a channel.
    on_states: tuple[str, ...] = ()
    off_states: tuple[str, ...] = ()
    default_value: float | None = None  # Of any other available state.

    @property
    def is_channel(self) -> bool:
        return self.role in ("binary", "numeric")

    def parse_state(self, state: str) -> float | None:
        """Return the reading for `state`, or None if it gives none."""
        state = state.lower()
        if state in self.on_states or state in self.off_states:
            return float(state in self.on_states)
        if self.role == "binary":
            return None if state in UNAVAILABLE_STATES else self.default_value
        try:
            value = float(state.replace(",", "."))  # A spreadsheet may have saved a decimal comma.
        except ValueError:
            return None
        return value if math.isfinite(value) and abs(value) < MAX_MAGNITUDE else None


def _exclude(reason: str) -> EntityClass:
    return EntityClass("excluded", reason)


BINARY = EntityClass(
    "binary", "", tuple(s for s in STATES if STATES[s]), tuple(s for s in STATES if not STATES[s])
)
_NUMERIC = EntityClass("numeric")
_BATTERY = EntityClass("battery", BATTERY, ("on",), ("off",))
_ENUMERATED_DOMAINS = {
    # Many televisions are unavailable while they are switched off.
    "media_player": EntityClass("binary", "", ("playing", "buffering", "on"), ("unavailable",), 0.0),
    "lock": EntityClass("binary", "", ("unlocked", "unlocking", "open", "opening"), ("locked", "locking")),
    "cover": EntityClass("binary", "", ("open", "opening"), ("closed", "closing")),
    "person": EntityClass("binary", "", ("home",), (), 0.0),  # Any other state is a zone.
}
_ACTUATOR_DOMAINS = {"light", "switch", "fan", "input_boolean", "remote", "humidifier", "valve"}
_EXCLUDED_PLATFORMS = {"teasense": OWN, "mobile_app": PHONE, "group": GROUP} | dict.fromkeys(
    ("workday", "tod", "sun", "season", "jewish_calendar", "random", "ping", "hassio", "cloud"), NOT_ACTIVITY
)
_DEVICE_CLASSES = {
    "sensor": {"battery": _BATTERY}
    | dict.fromkeys(("power", "humidity", "carbon_dioxide", "illuminance", "distance"), _NUMERIC),
    "binary_sensor": {"battery": _BATTERY, "battery_charging": _exclude(PHONE)}
    | dict.fromkeys(("connectivity", "problem", "tamper", "update"), _exclude(DIAGNOSTIC))
    | dict.fromkeys(("cold", "heat", "light"), _exclude(NOT_ACTIVITY))
    | dict.fromkeys(
        ("motion", "occupancy", "presence", "door", "garage_door", "window", "opening", "vibration"), BINARY
    ),
}
_UNITS = {"W", "kW", "lx"}  # These identify a quantity that has no device class.
_CHANNEL_WORDS = "motion|occupancy|presence|contact|door|window"


def _compile_suffix(words: str) -> re.Pattern[str]:
    return re.compile(rf"[._](?:{words})(?:_\d+)?$")


def _compile_word(words: str) -> re.Pattern[str]:
    return re.compile(rf"[._](?:{words})(?:_|$)")


_OWN_ID = re.compile(r"binary_sensor\.\w+_context(?:_|$)|sensor\.\w+_context(?:_\d+)?$|sensor\.teasense_")
_OUTSIDE_ID = _compile_word(
    "outdoors?|outside|weather|forecast|solar|pv|inverter|grid|battery|cpu|signal|rssi|tx|transmit|nearest"
    "|max|min|average|daily|today|reactive|apparent|calibration|threshold|target_humidity"
)
# The first match applies, where the device class has not decided.
_ID_RULES = {
    "binary_sensor": (
        (_compile_suffix("batt(?:ery)?(?:_low|_state)?|low_battery"), _BATTERY),
        (_compile_suffix(_CHANNEL_WORDS), BINARY),
        (_compile_word("charging|charger|power_save|doze_mode|interactive|device_locked"), _exclude(PHONE)),
        (_compile_suffix("(?:wifi|bluetooth|nfc|hotspot)_state|focus|mobile_data"), _exclude(PHONE)),
        (_compile_word("workday|holiday|sun|daylight|tariff"), _exclude(NOT_ACTIVITY)),
        (
            _compile_suffix(
                "tamper(?:ed)?|update(?:r|_available)?|firmware|problem|fault|connectivity|online"
                "|connection(?:_state)?|restart_required|overheat(?:ed|ing)|overpowering|overvoltage"
                "|overcurrent|rpi_power_status|wan_status|remote_ui|cloud|test"
            ),
            _exclude(DIAGNOSTIC),
        ),
    ),
    "sensor": (
        (_compile_suffix("battery(?:_level|_percent(?:age)?)?"), _BATTERY),
        (
            _compile_suffix(
                "power|watts?|current_consumption|electric_consumption_w|humidity|co2|carbon_dioxide"
                "|illuminance|lux|light_level|distance"
            ),
            _NUMERIC,
        ),
    ),
}


def classify_entity(entity: Entity) -> EntityClass:
    entity = replace(entity, entity_id=entity.entity_id.lower())
    domain = entity.entity_id.partition(".")[0]
    if _OWN_ID.match(entity.entity_id):
        return _exclude(OWN)
    if reason := _EXCLUDED_PLATFORMS.get(entity.platform):
        return _exclude(reason)
    result = _classify_sensor(entity, domain) if domain in _ID_RULES else _ENUMERATED_DOMAINS.get(domain)
    if entity.category and result is not _BATTERY:
        return _exclude(DIAGNOSTIC)
    if result is _NUMERIC and (entity.is_service or _OUTSIDE_ID.search(entity.entity_id)):
        return _exclude(NOT_ACTIVITY)
    if result:
        return result
    if domain in _ACTUATOR_DOMAINS or domain == entity.entity_id:  # The latter has no domain.
        return BINARY if entity.is_requested else _exclude(ACTUATOR)
    return _exclude(OTHER_DOMAIN)


def _classify_sensor(entity: Entity, domain: str) -> EntityClass:
    if result := _DEVICE_CLASSES[domain].get(entity.device_class or ""):
        return result
    if domain == "sensor" and entity.unit in _UNITS:
        return _NUMERIC
    if domain == "sensor" and (entity.device_class or (entity.device_class == "" and not entity.unit)):
        return _exclude(OTHER_QUANTITY)
    matches = (result for pattern, result in _ID_RULES[domain] if pattern.search(entity.entity_id))
    return next(matches, BINARY if domain == "binary_sensor" else _exclude(OTHER_QUANTITY))
