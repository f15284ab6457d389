"""Home Assistant as a live source. See docs/home-assistant.md."""

import logging
import math
import queue
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from teasense.core.clock import Clock
from teasense.core.text_format import format_count, format_excluded
from teasense.formats.rooms import read_rooms
from teasense.sources.base import (
    BACKLOG_POLL_INTERVAL_S,
    Checkpoint,
    Gap,
    SourceEvent,
    SourceServices,
    SourceStatus,
)
from teasense.sources.home_assistant.catalog import Catalog
from teasense.sources.home_assistant.session import Batch, Outage, SessionRunner, Update
from teasense.sources.home_assistant.tracker import EntityTracker
from teasense.transport.home_assistant_client import Connection
from teasense.transport.home_assistant_server import Server

STATES_KEY = "home_assistant_states"  # {"version": 1, "entities": {entity id: [change time, value]}}
STATES_VERSION = 1
POLL_TIMEOUT_S = 0.5
MAX_QUEUED_UPDATES = 16  # The network thread then waits, so a backlog is read at the daemon's rate.
NO_CHANNELS = "Home Assistant has no entity that teasense can use"

log = logging.getLogger("teasense")


class HomeAssistantSource:
    checkpoint_keys = (STATES_KEY,)

    def __init__(self, server: Server, rooms: Path | None, services: SourceServices, name: str = "") -> None:
        self.name, self.clock = name, Clock.from_host()
        self._server, self._services = server, services
        self._user_rooms = {} if rooms is None else read_rooms(rooms)
        self._updates: queue.Queue[Update] = queue.Queue(MAX_QUEUED_UPDATES)
        self._has_update = threading.Event()
        self._connection: Connection | None = None
        self._is_live = self._has_logged_catalog = self._is_recording_empty = False

    @property
    def has_backlog(self) -> bool:
        is_connected = bool(self._connection and self._connection.is_connected)
        return not self._is_live and (is_connected or not self._updates.empty())

    def open(self, checkpoint: Checkpoint) -> list[SourceEvent]:
        """The recording continues, and the recorder's history fills the time since its end."""
        end_time = checkpoint.end_time
        if end_time is None or not checkpoint.clock.dated or end_time > time.time():
            end_time = -math.inf
        stored = checkpoint.values.get(STATES_KEY, {})
        is_continuous = checkpoint.clock == self.clock and math.isfinite(end_time)
        entities = stored["entities"] if is_continuous and stored.get("version") == STATES_VERSION else {}
        self._tracker = EntityTracker(end_time, entities, self._user_rooms, checkpoint.load_rooms())
        runner = SessionRunner(self._put_update, end_time, checkpoint.channel_names, checkpoint.is_selected)
        connection: Connection = Connection(
            self._server, lambda client: runner.run_session(client, connection), logs_errors=True
        )
        self._connection = connection
        connection.start()
        return [] if is_continuous else self._start_recording(end_time)

    def get_checkpoint(self, end_time: float | None) -> dict[str, Any]:
        if self._connection is None:
            return {}
        return {STATES_KEY: {"version": STATES_VERSION, "entities": self._tracker.get_checkpoint()}}

    def poll(self, due: float) -> list[SourceEvent]:
        with self._services.release_lock():
            if self._updates.empty():
                self._has_update.wait(POLL_TIMEOUT_S)
            else:
                time.sleep(BACKLOG_POLL_INTERVAL_S)
            self._has_update.clear()
        if (connection := self._connection) and connection.fatal_error:
            raise connection.fatal_error
        events = self.drain()
        self._is_live &= bool(connection and connection.is_connected)
        if self._is_live and not events:  # An empty block shows the daemon that the source is alive.
            return self._convert_update(Batch([], 0.0, is_live=True))
        return events

    def drain(self) -> list[SourceEvent]:
        """Return the events of one update of a backlog, or of all live updates."""
        events: list[SourceEvent] = []
        while self._connection and not self._updates.empty():
            events += self._convert_update(self._updates.get_nowait())
            if not self._is_live:
                break
        return events

    def close(self) -> list[SourceEvent]:
        """Queued updates are dropped: the next run reads them from the history."""
        if self._connection:
            self._connection.close()
        self._connection = None
        return []

    def get_status(self) -> SourceStatus:
        location = f"homeassistant+{self._server}"
        if not (connection := self._connection):
            return SourceStatus(False, location)
        tracker = self._tracker
        return SourceStatus(
            connection.is_connected,
            location,
            connection.error or (NO_CHANNELS if connection.is_connected and not tracker.channels else None),
            dict(+tracker.skipped),
            max(connection.connection_count - 1, 0),
            excluded=tracker.catalog.excluded,
        )

    def _put_update(self, update: Update) -> None:
        while self._connection:
            with suppress(queue.Full):
                self._updates.put(update, timeout=POLL_TIMEOUT_S)
                self._has_update.set()
                return

    def _convert_update(self, update: Update) -> list[SourceEvent]:
        tracker = self._tracker
        match update:
            case Catalog():
                self._set_catalog(update)
            case Outage(end):
                self._is_live = False
                return self._start_recording(max(end, min(tracker.time, time.time())))
            case Batch() if tracker.channels:
                self._is_live = update.is_live
                readings = tracker.convert_batch(update, time.time())
                self._is_recording_empty &= not len(readings)
                has_health = update.is_live and math.isfinite(update.until)
                if not self._is_recording_empty or update.is_live:
                    return [readings, *(tracker.take_status_changes() if has_health else ())]
            case Batch():
                self._is_live = update.is_live
        return []

    def _start_recording(self, start: float) -> list[SourceEvent]:
        self._tracker.start_recording(start)
        was_empty, self._is_recording_empty = self._is_recording_empty, True
        return [] if was_empty else [Gap()]

    def _set_catalog(self, catalog: Catalog) -> None:
        previous_count = len(self._tracker.channels)
        self._tracker.set_catalog(catalog)
        if self._has_logged_catalog:
            for channel in self._tracker.channels[previous_count:]:
                log.info("A new sensor: %s.", channel.name)
            return
        self._has_logged_catalog = True
        rooms = {channel.room for channel in self._tracker.channels}
        counts = format_count(len(catalog.channels), "sensor"), format_count(len(rooms), "room")
        log.info("Reading Home Assistant at %s: %s in %s.", self._server, *counts)
        for line in format_excluded(catalog.excluded):
            log.info("Left out: %s.", line)
