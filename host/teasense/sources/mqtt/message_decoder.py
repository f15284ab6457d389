"""zigbee2mqtt's and statestream's messages as readings of sensors. It uses no I/O and no clock.

>>> decoder = MessageDecoder(Topics())
>>> decoder.decode_message("zigbee2mqtt/Front door", b'{"contact": true, "battery": 90}', retained=True)
[]
>>> decoder.decode_message("zigbee2mqtt/Front door", b'{"contact": false, "battery": 90}')
[('binary_sensor.front_door_contact', True)]
"""

import json
import math
import re
from collections import Counter
from collections.abc import Callable, Iterable
from functools import lru_cache

from teasense.core.readings import MAX_CHANNELS
from teasense.formats.casas import INVALID_STATE, MAX_NUMERIC_CHANNELS
from teasense.formats.home_assistant_entities import (
    BINARY,
    UNAVAILABLE_STATES,
    Entity,
    EntityClass,
    classify_entity,
)
from teasense.formats.other_readings import MAX_EXCLUDED_COUNT
from teasense.kernel import MAX_VALUE
from teasense.sources.base import NOT_SELECTED
from teasense.sources.mqtt.device_health import DeviceHealth
from teasense.sources.mqtt.zigbee_properties import BATTERY_PROPERTIES, classify_property, is_numeric_entity
from teasense.transport.mqtt.topics import SENSOR_DOMAINS, Topics, build_entity_id, to_slug

MAX_PAYLOAD_BYTES = 65_536  # A device's state is a few hundred bytes, or a few thousand with a schedule.
MAX_BRACKETS = 500  # Keeps nesting well within the limit of Python's JSON parser.
MAX_TOPIC_LENGTH = 500  # An entity's id has at most 255 characters.
MAX_PUBLISHERS = 4 * MAX_CHANNELS  # One sensor may be published on several topics.

TOO_LARGE = "message too large or too nested"
UNREADABLE = "unreadable message"
TOO_MANY_SENSORS = f"more than {MAX_CHANNELS} sensors"

OWN_BASE_TOPIC = "teasense"
MOTOR = "a motor's movement"
_BATTERY_SUFFIX = re.compile(r"_(?:low_)?batt(?:ery)?(?:_[a-z]+)?(?:_\d+)?$")
_CHANNEL_SUFFIX = re.compile(r"_(?:motion|occupancy|presence|contact|opening|power|humidity|illuminance)$")
_PRESENCE_ENTITY = re.compile(r"[._](?:motion|occupancy|presence)(?:_|$)")
_BARE_VALUE = re.compile(r"true|false|-?\d{1,20}(?:\.\d{1,20})?")
_NON_DEVICE_LEVELS = {"availability", "context"}  # teasense publishes `context`, under any base topic.
_COMMAND_LEVELS = {"set", "get"}
_get_entity_id = lru_cache(maxsize=8 * MAX_PUBLISHERS)(build_entity_id)
_get_slug = lru_cache(maxsize=MAX_PUBLISHERS)(to_slug)

Event = tuple[str, float]


class MessageDecoder:
    """`sensors` has each sensor's latest state, in order of discovery.

    `known_names` are decoded even if they are diagnostics or of another domain. A sensor is initially off
    unless it is in `active_names`. A new sensor is added if `is_selected(name)`.
    """

    def __init__(
        self,
        topics: Topics,
        known_names: Iterable[str] = (),
        active_names: Iterable[str] = (),
        is_selected: Callable[[str], bool] = lambda _: True,
    ) -> None:
        active_names = set(active_names)
        self.sensors: dict[str, float] = {
            name: math.nan if is_numeric_entity(name) else name in active_names for name in known_names
        }
        self.health = DeviceHealth()
        self.retained_presence: list[Event] = []  # The latest message's sensors that show a person now.
        self._excluded: dict[str, str] = {}
        self.skipped: Counter[str] = Counter()
        self._topics, self._is_selected = topics, is_selected
        self._publisher_states: dict[tuple[str, str], float] = {}  # by sensor and publisher
        self._zigbee_sensors: set[str] = set()  # Statestream only repeats their messages.
        self._statestream_sensors: set[str] = set()
        self._is_bridge_offline = False

    @property
    def is_offline(self) -> bool:
        """Whether zigbee2mqtt is offline, and no sensor has another publisher."""
        return self._is_bridge_offline and self._statestream_sensors <= self._zigbee_sensors

    def decode_message(self, topic: str, payload: bytes, retained: bool = False) -> list[Event]:
        """Return the message's changes. A retained message has no time, so it gives no binary event."""
        self.retained_presence.clear()
        levels = topic.split("/")
        if len(topic) > MAX_TOPIC_LENGTH:
            self.skipped[TOO_LARGE] += 1
        elif levels[0] == OWN_BASE_TOPIC or not payload:  # An empty message erases a retained one.
            pass
        elif len(levels) > 3 and levels[-1] == "state" and self._is_entity(levels[-3], levels[-2]):
            return self._decode_statestream(
                topic, _get_entity_id(levels[-2], domain=levels[-3]), payload, retained
            )
        elif device := self._topics.strip_base(levels):
            return self._decode_zigbee(device, payload, retained)
        return []

    def get_excluded_sensors(self) -> dict[str, str]:
        """Return the reason why each entity or property is left out."""
        return {name: reason for name, reason in self._excluded.items() if name not in self.sensors}

    def _is_entity(self, domain: str, name: str) -> bool:
        return domain in SENSOR_DOMAINS or f"{domain}.{name}" in self.sensors

    def _decode_statestream(self, topic: str, name: str, payload: bytes, retained: bool) -> list[Event]:
        entity_class, object_id = _classify_entity_id(name, name in self.sensors), name.partition(".")[2]
        if not entity_class.is_channel:
            self._exclude_sensor(name, entity_class.reason)
        if entity_class.role == "excluded" or (text := self._decode_text(payload)) is None:
            return []
        state = text.strip('"').lower()
        value = entity_class.parse_state(state)
        if entity_class.role == "battery":
            level = bool(value) if state in ("on", "off") else value
            self.health.set_battery(_BATTERY_SUFFIX.sub("", object_id), level)
            return []
        if name in self._zigbee_sensors:
            return []
        if value is None or abs(value) >= MAX_VALUE:
            self.skipped.update([INVALID_STATE] * (state not in UNAVAILABLE_STATES))
            if state == "unavailable" and name in self.sensors:
                self.health.add_sensor(name, _CHANNEL_SUFFIX.sub("", object_id))
                self.health.set_availability(name, False)
            return []
        events = self._update_state(name, topic, value, retained)
        if name in self.sensors:
            self._statestream_sensors.add(name)
            self.health.add_sensor(name, _CHANNEL_SUFFIX.sub("", object_id))
            self.health.set_availability(name, True)
        return events

    def _decode_zigbee(self, levels: list[str], payload: bytes, retained: bool) -> list[Event]:
        if levels == ["bridge", "state"]:  # Bare in old versions, and JSON in new ones.
            self._is_bridge_offline = b"offline" in payload
        elif levels[-1] == "availability" and len(levels) > 1:
            self.health.set_availability(_get_slug("/".join(levels[:-1])), b"offline" not in payload)
        if (
            levels[0] == "bridge"
            or levels[-1] in _NON_DEVICE_LEVELS
            or _COMMAND_LEVELS & set(levels[1:][-2:])
        ):
            return []
        if (text := self._decode_text(payload)) is None:
            return []
        try:
            if text.startswith("{"):
                return self._decode_properties("/".join(levels), json.loads(text), retained)
            if len(levels) == 1:
                return []
            value = json.loads(text) if _BARE_VALUE.fullmatch(text) else text
        except ValueError:
            self.skipped[UNREADABLE] += 1
            return []
        # With `output: attribute`, each property has a topic.
        return self._decode_properties("/".join(levels[:-1]), {levels[-1]: value}, retained)

    def _decode_properties(self, device: str, properties: dict[str, object], retained: bool) -> list[Event]:
        events, slug = [], _get_slug(device)
        for key, value in properties.items():
            if len(key) > MAX_TOPIC_LENGTH:
                continue
            if key in BATTERY_PROPERTIES:
                self.health.set_battery(slug, value)
            entry = classify_property(device, key)
            name, reason = entry.entity_id, entry.reason
            if key == "moving" and "position" in properties:
                reason = MOTOR
            if reason and name not in self.sensors:
                self._exclude_sensor(name.partition(".")[2], reason)
            elif (reading := entry.parse_value(value)) is not None:
                events += self._update_state(name, device, reading, retained)
                self._is_bridge_offline &= retained
                if name in self.sensors and name not in self._zigbee_sensors:
                    self._zigbee_sensors.add(name)
                    self.health.add_sensor(name, slug, is_authoritative=True)
        return events

    def _exclude_sensor(self, name: str, reason: str) -> None:
        if len(self._excluded) < MAX_EXCLUDED_COUNT:
            self._excluded[name] = reason

    def _decode_text(self, payload: bytes) -> str | None:
        if len(payload) > MAX_PAYLOAD_BYTES or payload.count(b"{") + payload.count(b"[") > MAX_BRACKETS:
            self.skipped[TOO_LARGE] += 1
            return None
        try:
            return payload.decode().strip()
        except UnicodeError:
            self.skipped[UNREADABLE] += 1
            return None

    def _update_state(self, name: str, publisher: str, value: float, retained: bool) -> list[Event]:
        """Track state per publisher, or two with one sensor name would toggle it at every repeat."""
        is_numeric = is_numeric_entity(name)
        if (name, publisher) not in self._publisher_states:
            is_new = name not in self.sensors
            if is_new and not self._is_selected(name):
                self._exclude_sensor(name, NOT_SELECTED)
                return []
            is_full = len(self.sensors) >= MAX_CHANNELS or (
                is_numeric and sum(map(is_numeric_entity, self.sensors)) >= MAX_NUMERIC_CHANNELS
            )
            if len(self._publisher_states) >= MAX_PUBLISHERS or (is_new and is_full):
                self.skipped[TOO_MANY_SENSORS] += 1
                self._exclude_sensor(name, TOO_MANY_SENSORS)
                return []
        initial = None if is_numeric else self.sensors.get(name, False)
        previous = self._publisher_states.get((name, publisher), initial)
        self._publisher_states[name, publisher] = self.sensors[name] = value
        if (
            retained
            and value
            and not (is_numeric or self._is_bridge_offline)
            and _PRESENCE_ENTITY.search(name)
        ):
            self.retained_presence.append((name, True))
        return [] if (retained and not is_numeric) or value == previous else [(name, value)]


@lru_cache(maxsize=MAX_EXCLUDED_COUNT)
def _classify_entity_id(entity_id: str, is_known: bool) -> EntityClass:
    """Statestream omits the device class, so the id decides. A sensor of the profile is always a channel."""
    entity_class = classify_entity(Entity(entity_id))
    if is_known and not entity_class.is_channel:
        return EntityClass("numeric") if is_numeric_entity(entity_id) else BINARY
    return entity_class
