"""Builds the configs of Home Assistant's MQTT discovery."""

import json
from collections.abc import Iterator
from typing import Any

from teasense.core.labels import MAX_NAME_LENGTH
from teasense.sinks.entity_states import NO_SELECTION, get_context_key

DISCOVERY_PREFIX = "homeassistant"
ONLINE, OFFLINE = "online", "offline"


class DiscoveryConfigs:
    """Builds the (topic, JSON) pairs of the device that publishes under `topic`."""

    def __init__(self, topic: str, identity: str, name: str) -> None:
        self._topic, self._id = topic, f"teasense_{identity}"
        self._device = {"identifiers": [self._id], "name": name, "model": "teasense"}
        self.teach_topic = f"{topic}/teach"
        self.context_filter = self._get_topic("binary_sensor", "+")

    def build_config(self, domain: str, key: str, attributes: dict[str, Any]) -> tuple[str, str]:
        config = {
            "name": key.replace("_", " ").capitalize(),
            "unique_id": f"{self._id}_{key}",
            "state_topic": f"{self._topic}/{key}",
            "availability_topic": f"{self._topic}/availability",
            "device": self._device,
            "origin": {"name": "teasense"},
        }
        return self._get_topic(domain, key), json.dumps(config | attributes)

    def build_context_configs(self, contexts: tuple[str, ...]) -> Iterator[tuple[str, str]]:
        """A template holds a context's key, never its name. The inputs never keep what was entered."""
        common = {"command_topic": self.teach_topic, "state_topic": f"{self._topic}/context_key"}
        select = {"options": [NO_SELECTION, *contexts], "value_template": NO_SELECTION, "icon": "mdi:school"}
        yield self.build_config("select", "teach", common | select)
        text = {"max": MAX_NAME_LENGTH, "value_template": "{{ '' }}", "icon": "mdi:school"}
        yield self.build_config("text", "teach", common | text)
        for context in contexts:
            key = get_context_key(context)
            attributes = {
                "name": f"Context {context}",
                "state_topic": common["state_topic"],
                "value_template": f"{{{{ 'ON' if value == '{key}' else 'OFF' }}}}",
            }
            yield self.build_config("binary_sensor", key, attributes)

    def _get_topic(self, domain: str, key: str) -> str:
        return f"{DISCOVERY_PREFIX}/{domain}/{self._id}/{key}/config"
