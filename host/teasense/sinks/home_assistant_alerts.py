"""Publishes a home's alerts, room and last movement on an MQTT broker, with discovery configs."""

import json
import threading

from teasense.sinks.base import StatusSnapshot
from teasense.sinks.entity_states import SENSOR_ATTRIBUTES, describe_alerts, describe_movement
from teasense.sinks.home_assistant_discovery import DISCOVERY_PREFIX, OFFLINE, ONLINE, DiscoveryConfigs
from teasense.transport.mqtt.broker import Broker
from teasense.transport.mqtt.connection import Connection, Message


class AlertPublisher:
    """Connects at a home's first snapshot.

    It has its own connection, since a connection has one will, and an alert remains available while the
    source is disconnected.
    """

    def __init__(self, broker: Broker, topic: str, identity: str, configs: DiscoveryConfigs) -> None:
        self._topic, self._availability_topic = topic, f"{topic}/alert_availability"
        common = {"availability_topic": self._availability_topic}
        alert = {"value_template": "{{ value_json.kind }}", "json_attributes_topic": f"{topic}/alert"}
        self._configs = [
            configs.build_config("sensor", key, SENSOR_ATTRIBUTES[key] | common | attributes)
            for key, attributes in (("alert", alert), ("room", {}), ("last_movement", {}))
        ]
        self._needs_republish = threading.Event()
        self._published: dict[str, str] = {}
        self._is_started = False
        self._connection = Connection(
            broker,
            [f"{DISCOVERY_PREFIX}/status"],
            on_connect=self._needs_republish.set,
            on_message=self._handle_message,
            will=Message(self._availability_topic, OFFLINE.encode(), retained=True),
            client_id=f"teasensa{identity}",  # As long as the context's, and distinct from it.
        )

    def handle_status(self, status: StatusSnapshot) -> None:
        if status.alerts is None or status.is_backlog:
            return
        if not self._is_started:
            self._is_started = True
            self._connection.start()
        if not self._connection.is_connected:
            return
        if self._needs_republish.is_set():
            self._needs_republish.clear()
            self._published = {}
        states = describe_movement(status.alerts) | {"alert": json.dumps(describe_alerts(status))}
        for topic, text in (
            *self._configs,
            *((f"{self._topic}/{key}", text) for key, text in states.items()),
            (self._availability_topic, ONLINE if status.has_valid_alerts else OFFLINE),
        ):
            if self._published.get(topic) != text:
                if not self._connection.publish(Message(topic, text.encode(), retained=True)):
                    return
                self._published[topic] = text

    def close(self) -> None:
        self._connection.close()

    def _handle_message(self, message: Message) -> None:
        if message.payload == ONLINE.encode():
            self._needs_republish.set()
