"""Publishes the context on an MQTT broker, with Home Assistant discovery configs."""

import logging
import math
import re
import socket
import threading
from collections import deque
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from time import monotonic
from typing import Any

from teasense.core.decisions import Decision
from teasense.core.errors import TeasenseError
from teasense.core.labels import MAX_CONTEXTS, UNKNOWN
from teasense.sinks.base import StatusCallback, StatusSnapshot
from teasense.sinks.entity_states import (
    MAX_TEXT_LENGTH,
    SENSOR_ATTRIBUTES,
    DecisionFilter,
    MeasurementThrottle,
    get_context_key,
    normalise_device_name,
)
from teasense.sinks.home_assistant_alerts import AlertPublisher
from teasense.sinks.home_assistant_discovery import DISCOVERY_PREFIX, OFFLINE, ONLINE, DiscoveryConfigs
from teasense.sinks.teaching import LabelPresent, Teacher
from teasense.transport.mqtt.broker import Broker
from teasense.transport.mqtt.connection import Connection, Message
from teasense.transport.mqtt.identity import get_device_id

# Home Assistant applies a config in the background, and until then ignores a state that is new to it.
CONFIG_DELAY_S = 1.0
REPUBLISH_DELAY_S = 10.0  # The context is sent again this long after a config, in case that took longer.
# Home Assistant rejects a state outside the options, so a removed name remains an option this long after it
# was last the state. Home Assistant may have missed the change: it reconnects only every 10 s.
OPTION_RETENTION_S = 30.0
MAX_CONFIGS_PER_STATUS = 32  # Leaves most of the connection's queue to the states.

log = logging.getLogger("teasense")


@contextmanager
def open_home_assistant_sink(
    broker: Broker, profile: Path, name: str | None, label_present: LabelPresent
) -> Iterator[StatusCallback]:
    prefix = broker.path.strip("/") or "teasense"
    if re.search(r"^\$|[+#]", prefix) or not prefix.isprintable() or len(prefix) > MAX_TEXT_LENGTH:
        raise TeasenseError(
            f"the topic after --publish's host is up to {MAX_TEXT_LENGTH} printable characters, "
            "with no +, # or leading $"
        )
    name = normalise_device_name(name) or f"teasense {socket.gethostname()}"
    identity, teacher = get_device_id(profile), Teacher(label_present)
    device = DevicePublisher(broker, prefix, identity, name, teacher)
    log.info("Publishing on %s, as %s/context.", broker, device.topic)
    with device.connection, closing(device.alerts), closing(teacher):
        yield device.handle_status


class DevicePublisher:
    """Publishes the values that differ from those last sent. Nothing is queued while disconnected."""

    def __init__(self, broker: Broker, prefix: str, identity: str, name: str, teacher: Teacher) -> None:
        self.topic = f"{prefix}/{identity}"
        self._configs, self._teacher = DiscoveryConfigs(self.topic, identity, name), teacher
        self.alerts = AlertPublisher(broker, self.topic, identity, self._configs)
        self._contexts: tuple[str, ...] | None = None  # Those that `_context_configs` describes.
        self._context_configs: dict[str, str] = {}  # By topic.
        self._pending_configs: dict[str, str] = {}  # An empty one deletes its entity.
        self._retained_topics: deque[str] = deque(maxlen=4 * MAX_CONTEXTS)  # Configs of earlier runs.
        self._needs_republish = threading.Event()  # The broker or Home Assistant may have lost state.
        self._published: dict[str, str] = {}
        self._options: tuple[str, ...] = ()  # Those in the latest config.
        self._applied_options: tuple[str, ...] = ()  # Those that Home Assistant has had time to apply.
        self._last_context = UNKNOWN
        self._last_state_times: dict[str, float] = {}  # When each name was last the state.
        self._decisions, self._measurements = DecisionFilter(), MeasurementThrottle()
        self._apply_time = self._republish_time = math.inf
        self.connection = Connection(
            broker,
            [f"{DISCOVERY_PREFIX}/status", self._configs.teach_topic, self._configs.context_filter],
            on_connect=self._needs_republish.set,
            on_message=self._handle_message,
            will=Message(f"{self.topic}/availability", OFFLINE.encode(), retained=True),
            client_id=f"teasense{identity}",
        )

    def handle_status(self, status: StatusSnapshot) -> str | None:
        self.alerts.handle_status(status)
        self._teacher.handle_status(status)
        decision = self._decisions.select_decision(status)
        if not self.connection.is_connected:
            return self.connection.error
        if status.is_superseded:
            return None
        if self._needs_republish.is_set():
            self._needs_republish.clear()
            self._published, self._options, self._applied_options = {}, (), ()
            self._contexts = None
        if decision is None:
            self._publish_value("availability", OFFLINE)
        if self._update_configs(status.contexts) and decision and decision.context in self._applied_options:
            self._publish_decision(decision, status.novelty)
        self._update_context_entities(status.contexts)
        return None

    def _handle_message(self, message: Message) -> None:
        if message.topic == self._configs.teach_topic:
            if not message.retained:  # A retained name is not about the present.
                self._teacher.enqueue(message.payload.decode(errors="surrogateescape"))
        elif message.topic.endswith("/config"):
            if message.retained:
                self._retained_topics.append(message.topic)
        elif message.payload == ONLINE.encode():
            self._needs_republish.set()

    def _update_configs(self, contexts: tuple[str, ...]) -> bool:
        """Publish the discovery configs if the options have changed. Return whether they are current."""
        now = monotonic()
        self._last_state_times[self._last_context] = now
        self._last_state_times = {
            name: timestamp
            for name, timestamp in self._last_state_times.items()
            if now - timestamp < OPTION_RETENTION_S
        }
        # `unknown` is also a Home Assistant state, so no template is needed, and the list is never empty.
        options = tuple(dict.fromkeys((UNKNOWN, *contexts, *self._last_state_times)))
        if options != self._options:
            if not all(map(self.connection.publish, self._build_configs(options))):
                return False
            self._options = options
            self._applied_options = tuple(name for name in self._applied_options if name in options)
            self._apply_time, self._republish_time = now + CONFIG_DELAY_S, now + REPUBLISH_DELAY_S
        if now >= self._apply_time:
            self._applied_options, self._apply_time = options, math.inf
        if now >= self._republish_time:
            self._republish_time = math.inf
            self._published.pop("context", None)
        return True

    def _publish_decision(self, decision: Decision, novelty: float | None) -> None:
        is_changed = decision.context != self._last_context or self._published.get("availability") != ONLINE
        # Measurements are sent first and availability last, so that an automation reads matching values.
        self._measurements.update_texts(decision, novelty, monotonic(), is_changed)
        for subtopic, text in self._measurements.texts.items():
            self._publish_value(subtopic, text)
        self._publish_value("context_key", get_context_key(decision.context))
        if self._publish_value("context", decision.context):
            self._last_context = decision.context
            self._publish_value("availability", ONLINE)

    def _publish_value(self, subtopic: str, text: str) -> bool:
        """Publish `text` as retained unless it is unchanged. Return False if it could not be queued."""
        if self._published.get(subtopic) != text:
            if not self.connection.publish(Message(f"{self.topic}/{subtopic}", text.encode(), retained=True)):
                return False
            self._published[subtopic] = text
        return True

    def _build_configs(self, options: tuple[str, ...]) -> Iterator[Message]:
        diagnostic = {"entity_category": "diagnostic"}
        sensors: dict[str, dict[str, Any]] = {
            "context": {"options": options},
            "confidence": diagnostic,
            "novelty": diagnostic,
        }
        for key, attributes in sensors.items():
            topic, text = self._configs.build_config("sensor", key, SENSOR_ATTRIBUTES[key] | attributes)
            yield Message(topic, text.encode(), retained=True)

    def _update_context_entities(self, contexts: tuple[str, ...]) -> None:
        """Publish the configs that have changed, and delete those of removed contexts."""
        if contexts != self._contexts:
            configs = dict(self._configs.build_context_configs(contexts))
            self._pending_configs |= dict.fromkeys(self._context_configs, "") | configs
            self._contexts, self._context_configs = contexts, configs
        while self._retained_topics:
            if (topic := self._retained_topics.pop()) not in self._context_configs:
                self._pending_configs[topic] = ""
        for topic, text in list(self._pending_configs.items())[:MAX_CONFIGS_PER_STATUS]:
            if self.connection.publish(Message(topic, text.encode(), retained=True)):
                del self._pending_configs[topic]
