"""A growing log as a live source, which resumes after the events of earlier runs."""

import logging
import math
import time
from typing import Any

import numpy as np

from teasense.core.clock import MAX_DELAY_S
from teasense.core.readings import Readings
from teasense.sources.base import (
    BACKLOG_POLL_INTERVAL_S,
    Checkpoint,
    Gap,
    SourceEvent,
    SourceServices,
    SourceStatus,
)
from teasense.sources.growing_log import POLL_INTERVAL_S, GrowingLog
from teasense.transport.host_clock import HostClock

# Each value starts with the recording's end time, and is valid only while that is unchanged.
EVENT_POSITION_KEY = "place_in_log"
FILE_POSITION_KEY = "log_checkpoint"

log = logging.getLogger("teasense")


class FollowedLog:
    checkpoint_keys = (EVENT_POSITION_KEY, FILE_POSITION_KEY)

    def __init__(self, reader: GrowingLog, services: SourceServices, name: str = "") -> None:
        self.name, self.clock = name, reader.clock
        self._reader, self._services = reader, services
        self._host_clock = HostClock()
        self._step_s = 0.0  # The sum of the host clock's steps that the log's timestamps have yet to show.
        self._step_deadline = -math.inf

    @property
    def has_backlog(self) -> bool:
        return not self._reader.is_caught_up

    def open(self, checkpoint: Checkpoint) -> list[SourceEvent]:
        """Skip the events up to the stored position, or else up to the recording's end time.

        The stored position is more exact, since the end time advances past the last event while idle.
        """
        reader, end_time, stored_clock = self._reader, checkpoint.end_time, checkpoint.clock
        if end_time is None or not stored_clock.dated:
            return [Gap()]
        saved_time, *position = checkpoint.values.get(EVENT_POSITION_KEY, [None])
        last_time, tie_count = position if saved_time == end_time else (end_time, math.inf)
        saved_time, file_position = checkpoint.values.get(FILE_POSITION_KEY, [None, None])
        if file_position and saved_time == end_time:
            reader.set_checkpoint(file_position)
        if stored_clock.zone == "none" and self.clock.zone == "local":  # Version 1 recordings keep theirs.
            self.clock = reader.clock = stored_clock
        wall_time, zones = float(stored_clock.to_wall(last_time)), {stored_clock.zone, self.clock.zone}
        # Timestamps without an offset denote other instants once the time zone differs.
        has_zone_changed = bool(zones & {"none", "local"}) and self.clock.to_wall(last_time) != wall_time
        if has_zone_changed:
            last_time = float(self.clock.from_wall(wall_time))
        reader.resume_position = last_time, tie_count
        log.info("The profile ends at %s, so earlier events are skipped.", self.clock.format([last_time])[0])
        return [Gap()] if len(zones) > 1 or has_zone_changed else []

    def get_checkpoint(self, end_time: float | None) -> dict[str, Any]:
        if end_time is None or not math.isfinite(self._reader.resume_position[0]):
            return {}
        values: dict[str, Any] = {EVENT_POSITION_KEY: [end_time, *self._reader.resume_position]}
        if file_position := self._reader.get_checkpoint():
            values[FILE_POSITION_KEY] = [end_time, file_position]
        return values

    def poll(self, due: float) -> list[SourceEvent]:
        with self._services.release_lock():
            time.sleep(BACKLOG_POLL_INTERVAL_S if self.has_backlog else POLL_INTERVAL_S)
        previous_time = self._reader.resume_position[0]
        blocks = self._reader.poll()
        if step_s := self._host_clock.read_timestamp().step_s:
            self._step_s, self._step_deadline = self._step_s + step_s, time.monotonic() + MAX_DELAY_S
        if self._step_s and blocks and len(blocks[0]):
            return self._split_at_step(blocks[0], previous_time)
        return [*blocks]

    def _split_at_step(self, readings: Readings, previous_time: float) -> list[SourceEvent]:
        """Insert a gap where the timestamps show the host clock's forward step."""
        intervals_s = np.diff(readings.times, prepend=previous_time)
        has_step = (intervals_s > max(MAX_DELAY_S, self._step_s - MAX_DELAY_S)) & np.isfinite(intervals_s)
        if self._step_s > MAX_DELAY_S and has_step.any():
            index, self._step_s = int(has_step.argmax()), 0.0
            return [readings[:index], Gap(), readings[index:]] if index else [Gap(), readings]
        if time.monotonic() > self._step_deadline:  # The log's writer uses another clock.
            self._step_s = 0.0
        return [readings]

    def drain(self) -> list[SourceEvent]:
        return []

    def close(self) -> list[SourceEvent]:
        self._reader.close()
        return []

    def get_status(self) -> SourceStatus:
        reader = self._reader
        counts, excluded = dict(reader.skipped.counts), reader.get_excluded_sensors()
        return SourceStatus(reader.error is None, str(reader.path), reader.error, counts, excluded=excluded)
