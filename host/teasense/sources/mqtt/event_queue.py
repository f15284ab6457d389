"""A queue of events from the network thread to the daemon, timestamped on arrival."""

import math
import threading
import time
from collections import deque
from typing import NamedTuple

from teasense.cues.events import TICK_S
from teasense.formats.other_readings import group_by_reason
from teasense.sources.base import SensorStatus
from teasense.sources.mqtt.message_decoder import Event, MessageDecoder
from teasense.sources.mqtt.zigbee_properties import is_numeric_entity

MAX_PENDING_EVENTS = 20_000  # A busy home's events of two days.
MAX_BATCH_SIZE = 500  # Events per batch, so that a flood blocks neither calls nor shutdown.
# A shorter outage loses at most one idle-timer row, which costs less than resetting an hour of cue state.
MAX_OUTAGE_S = TICK_S
RETAINED_TIMEOUT_S = 10.0  # After a gap, retained states arrive within this time.
QUEUE_FULL = "too many events at once"


class TimestampedEvent(NamedTuple):
    time: float
    sensor: str  # Empty for the row that starts a recording without a reading.
    value: float


class EventBatch(NamedTuple):
    follows_gap: bool  # There is no data between the previous batch and this one.
    events: list[TimestampedEvent]
    until: float  # No later event is earlier.
    sensors: list[str]


class EventQueue:
    """`complete_until` is the time up to which no event is missing.

    After an outage, and at the start if `is_resuming`, a recording begins at once with the present states.
    """

    def __init__(
        self, decoder: MessageDecoder, complete_until: float = -math.inf, is_resuming: bool = False
    ) -> None:
        self._is_resuming, self._resume_time = is_resuming, -math.inf
        self.not_empty = threading.Event()  # is set while events are pending
        self._decoder, self._complete_until = decoder, complete_until
        self._pending: deque[TimestampedEvent | None] = deque()  # None is a gap.
        self._lock = threading.Lock()

    def put_message(self, topic: str, payload: bytes, retained: bool) -> None:
        with self._lock:
            events = self._decoder.decode_message(topic, payload, retained)
            if events or self._decoder.retained_presence:
                now = self._advance_time()
                if now - self._resume_time <= RETAINED_TIMEOUT_S:
                    events = self._decoder.retained_presence + events
                self._append_events(now, events)

    def _append_events(self, now: float, events: list[Event]) -> None:
        for sensor, value in events:
            if len(self._pending) < MAX_PENDING_EVENTS:
                self._pending.append(TimestampedEvent(now, sensor, value))
                self._is_resuming = True
                if not (sensor and is_numeric_entity(sensor)):  # Numeric readings wait for the next poll.
                    self.not_empty.set()
            else:
                self._decoder.skipped[QUEUE_FULL] += 1

    def take_batch(self, is_connected: bool) -> EventBatch:
        """Remove and return the next batch. Time advances only while connected."""
        with self._lock:
            pending = self._pending
            events: list[TimestampedEvent] = []
            if is_connected and not self._decoder.is_offline:
                self._advance_time()
            if follows_gap := bool(pending) and pending[0] is None:
                pending.popleft()
            while pending and len(events) < MAX_BATCH_SIZE and (event := pending[0]):
                events.append(event)
                pending.popleft()
            if pending:
                self.not_empty.set()
            else:
                self.not_empty.clear()
            until = -math.inf if pending else self._complete_until
            return EventBatch(follows_gap, events, until, list(self._decoder.sensors))

    def get_active_sensors(self) -> list[str]:
        with self._lock:
            return [
                name for name, value in self._decoder.sensors.items() if value and not is_numeric_entity(name)
            ]

    def take_status_changes(self) -> list[SensorStatus]:
        with self._lock:
            return list(self._decoder.health.take_status_changes(self._complete_until))

    def get_excluded_sensors(self) -> dict[str, list[str]]:
        with self._lock:
            return group_by_reason(self._decoder.get_excluded_sensors())

    def get_skipped_counts(self) -> dict[str, int]:
        with self._lock:
            return dict(self._decoder.skipped)

    @property
    def is_offline(self) -> bool:
        with self._lock:
            return self._decoder.is_offline

    def _advance_time(self) -> float:
        """Return the current time. A suspend or a clock step queues a gap, as an outage does."""
        now = time.time()
        if abs(now - self._complete_until) > MAX_OUTAGE_S:
            self._pending.append(None)
            self._complete_until = now
            if self._is_resuming:
                self._resume_time, states = now, self._decoder.sensors.items()
                numbers = [(name, value) for name, value in states if is_numeric_entity(name)]
                self._append_events(now, [("", math.nan), *numbers])
        self._complete_until = max(self._complete_until, now)
        return self._complete_until
