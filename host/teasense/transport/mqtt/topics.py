"""The topics that carry a home's sensors, and the sensors' Home Assistant entity IDs."""

import re
from collections.abc import Iterable
from itertools import product, takewhile

from slugify import slugify

from teasense.core.errors import TeasenseError

ZIGBEE_BASE = "zigbee2mqtt"
BINARY_DOMAIN = "binary_sensor"
SENSOR_DOMAINS = (BINARY_DOMAIN, "sensor", "lock", "cover", "media_player", "person")
_STATESTREAM_BASES = ("+", "+/+")  # MQTT has no wildcard for any number of levels at a topic's start.
_WILDCARDS = ("+", "#")
_ENTITY = re.compile(r"([a-z_]+)\.\w+")


class Topics:
    """`path` comes from a broker URL, and is empty, a base topic, or a filter with wildcards."""

    def __init__(self, path: str = "") -> None:
        self._path = path = path.removesuffix("/")
        levels = path.split("/")
        has_partial_wildcard = any(len(level) > 1 and set(level) & set(_WILDCARDS) for level in levels)
        if has_partial_wildcard or "#" in levels[:-1] or not path.isprintable():
            raise TeasenseError(f"{path!r} is no topic: + and # each stand for a whole level, and # is last")
        literal_levels = list(takewhile(lambda level: level not in _WILDCARDS, levels))
        base_ends = (index + 1 for index, level in enumerate(literal_levels) if level.startswith(ZIGBEE_BASE))
        self._has_wildcards = literal_levels != levels
        # Levels after zigbee2mqtt's base narrow the subscription, and are part of the device names.
        self._base = literal_levels[: next(base_ends, None)] if path and literal_levels else [ZIGBEE_BASE]

    def get_filters(self, entities: Iterable[str] = ()) -> list[str]:
        """Return the topic filters to subscribe to, which cover `entities` whatever their domain."""
        if self._path:
            return [self._path if self._has_wildcards else f"{self._path}/#"]
        domains = {*SENSOR_DOMAINS, *(match[1] for match in map(_ENTITY.fullmatch, entities) if match)}
        pairs = product(sorted(domains), _STATESTREAM_BASES)
        return [f"{ZIGBEE_BASE}/#", *(f"{base}/{domain}/+/state" for domain, base in pairs)]

    def strip_base(self, levels: list[str]) -> list[str]:
        """Return the levels after zigbee2mqtt's base topic; empty for any other topic."""
        if levels[: len(self._base)] == self._base:
            return levels[len(self._base) :] or levels[-1:]  # The path may be one device's whole topic.
        return levels[1:] if levels[0].startswith(ZIGBEE_BASE) else []


def to_slug(text: str) -> str:
    """Convert `text` for an entity ID, with the library that Home Assistant uses."""
    return slugify(text, separator="_")


def build_entity_id(*words: str, domain: str = BINARY_DOMAIN) -> str:
    """Return the ID that zigbee2mqtt's discovery requests for `words`: a device name and a property."""
    return f"{domain}.{to_slug(' '.join(words)) or 'unknown'}"
