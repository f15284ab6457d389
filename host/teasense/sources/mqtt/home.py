"""A home's sensors on an MQTT broker as a live source. See docs/mqtt-source.md."""

import logging
import math
import time
from pathlib import Path
from typing import Any

from teasense.core.clock import Clock
from teasense.formats.rooms import read_rooms
from teasense.sources.base import (
    BACKLOG_POLL_INTERVAL_S,
    Checkpoint,
    Gap,
    SensorStatus,
    SourceEvent,
    SourceServices,
    SourceStatus,
)
from teasense.sources.mqtt.channels import ROOMS_KEY, SensorChannels
from teasense.sources.mqtt.event_queue import MAX_OUTAGE_S, EventQueue
from teasense.sources.mqtt.message_decoder import MessageDecoder
from teasense.transport.mqtt.broker import Broker
from teasense.transport.mqtt.connection import Connection
from teasense.transport.mqtt.topics import Topics

ACTIVE_SENSORS_KEY = "sensors_on"
HEALTH_INTERVAL_S = 1.0  # Each check visits every sensor.
POLL_TIMEOUT_S = 0.5  # An event ends the wait at once. Sensors discovered meanwhile are added together.

log = logging.getLogger("teasense")


class MqttSource:
    checkpoint_keys = (ACTIVE_SENSORS_KEY, ROOMS_KEY)
    has_backlog = False  # Events are timestamped on arrival.

    def __init__(self, broker: Broker, rooms: Path | None, services: SourceServices, name: str = "") -> None:
        self.name, self.clock = name, Clock.from_host()
        self._broker, self._services = broker, services
        self._topics = Topics(broker.path)
        self._user_rooms = {} if rooms is None else read_rooms(rooms)
        self._connection: Connection | None = None
        self._connection_count = 0
        self._logged_reasons: set[str] = set()

    def open(self, checkpoint: Checkpoint) -> list[SourceEvent]:
        """After a quick restart the recording continues, and the cues keep their state."""
        self._health_time, is_selected = -math.inf, checkpoint.is_selected
        self._sensors = SensorChannels(checkpoint, self._user_rooms)
        known_names = list(filter(is_selected, self._sensors.known_names))
        decoder = MessageDecoder(
            self._topics, known_names, checkpoint.values.get(ACTIVE_SENSORS_KEY, []), is_selected
        )
        end_time = -math.inf if checkpoint.end_time is None else checkpoint.end_time
        is_continuous = checkpoint.clock == self.clock and abs(time.time() - end_time) <= MAX_OUTAGE_S
        self._queue = queue = EventQueue(
            decoder, end_time if is_continuous else -math.inf, is_resuming=bool(known_names)
        )
        filters = self._topics.get_filters(known_names)
        log.info("Listening to %s on %s.", ", ".join(filters), self._broker)
        self._connection = Connection(
            self._broker,
            filters,
            on_connect=self._count_connection,
            on_message=lambda message: queue.put_message(*message),
        ).start()
        return [] if is_continuous else [Gap()]

    def _count_connection(self) -> None:
        self._connection_count += 1

    def get_checkpoint(self, end_time: float | None) -> dict[str, Any]:
        """zigbee2mqtt retains nothing by default, and a sensor that is still on must not repeat its event."""
        if self._connection is None:
            return {}
        return {ACTIVE_SENSORS_KEY: self._queue.get_active_sensors(), ROOMS_KEY: self._sensors.get_rooms()}

    def poll(self, due: float) -> list[SourceEvent]:
        with self._services.release_lock():
            time.sleep(BACKLOG_POLL_INTERVAL_S * self._queue.not_empty.is_set())
            self._queue.not_empty.wait(POLL_TIMEOUT_S)
        for reason in self._queue.get_skipped_counts().keys() - self._logged_reasons:
            self._logged_reasons.add(reason)
            log.warning("Skipped: %s. `teasense status` shows the count.", reason)
        return [*self.drain(), *self._take_status_changes()]

    def _take_status_changes(self) -> list[SensorStatus]:
        if not self._sensors.channels or time.monotonic() - self._health_time < HEALTH_INTERVAL_S:
            return []
        self._health_time = time.monotonic()
        return self._queue.take_status_changes()

    def drain(self) -> list[SourceEvent]:
        if self._connection is None:
            return []
        batch = self._queue.take_batch(self._connection.is_connected)
        blocks = self._sensors.to_readings(batch)
        return [Gap(), *blocks] if batch.follows_gap else [*blocks]

    def close(self) -> list[SourceEvent]:
        events = self.drain()
        if self._connection:
            self._connection.close()
        self._connection = None
        return events

    def get_status(self) -> SourceStatus:
        location = f"{self._broker}/{self._broker.path}".removesuffix("/")
        if self._connection is None:
            return SourceStatus(False, location)
        is_offline = self._queue.is_offline
        error = self._connection.error or ("zigbee2mqtt is offline" if is_offline else None)
        is_connected = self._connection.is_connected and not is_offline
        return SourceStatus(
            is_connected,
            location,
            error,
            self._queue.get_skipped_counts(),
            max(self._connection_count - 1, 0),
            self._queue.get_excluded_sensors(),
        )
