"""Assigns activities to a live event stream, and refits the routine daily."""

from dataclasses import replace
from itertools import pairwise

import numpy as np

from teasense.core.clock import DAY_S, Clock
from teasense.core.discontinuities import BACKWARD_JUMP_S, GAP_S, sum_covered_s
from teasense.core.labels import Span
from teasense.core.readings import Readings
from teasense.homes.event_log import END_PADDING_S, BoolArray, EventLog
from teasense.homes.routine import Routine
from teasense.homes.visits import (
    IDLE_TIMEOUT_S,
    MAX_ABSENCE_S,
    MEAL_TIMEOUT_S,
    Visits,
    find_visits,
    match_kitchens,
)

HISTORY_DAYS = 28  # Four of each weekday, and short enough to follow a changed routine within weeks.
MAX_HISTORY_EVENTS = 500_000  # 6.5 MB: `HISTORY_DAYS` of a busy home.
LOOKBACK_EVENT_COUNT = 2000  # Earlier events determine which sensors were on at the start of a visit.
SMOOTHING_REACH = 6  # In minimum stays: later events can change an event's location for about this long.
MAX_VISIT_S = 16 * 3600.0  # Longer than any sleep. After this, a sensor stuck on no longer extends a visit.


class RoutineTracker:
    """Segments a stream into spans that are contiguous, except at a gap or a clock jump.

    `routine` is refitted at each midnight after `routine.until`, once the history is full or covers
    `routine.days`. Without an initial routine, each room is one activity at first.
    """

    def __init__(self, clock: Clock, routine: Routine | None = None) -> None:
        self.routine = routine or Routine(dated=clock.dated, until=-DAY_S)
        self._history = EventLog.create_empty(clock)
        self._pending_count = 0  # The latest events, which have no activity yet.
        self._now = -np.inf
        self._open_segment: tuple[float, str] | None = None  # Start and name.

    @property
    def history_event_count(self) -> int:
        return len(self._history)

    def feed(self, readings: Readings) -> list[Span]:
        """Return the segments that `readings` complete.

        A backward step over `BACKWARD_JUMP_S` splits the stream; a smaller one makes events simultaneous.
        """
        jumps = (np.flatnonzero(np.diff(readings.times) < -BACKWARD_JUMP_S) + 1).tolist()
        parts = [readings[start:stop] for start, stop in pairwise([0, *jumps, len(readings)])]
        parts[-1] = replace(parts[-1], until=readings.until)
        return [span for part in parts for span in self._feed_part(part)]

    def finish(self) -> list[Span]:
        """Return the remaining segments at the end of the stream."""
        completed = self._assign_pending(np.inf)
        if self._open_segment:
            start, name = self._open_segment
            completed.append(Span(start, float(self._history.times[-1]) + END_PADDING_S, name))
        self._open_segment, self._now = None, -np.inf
        return completed

    def _restart_at(self, time: float) -> list[Span]:
        """Finish the stream before a backward jump to `time`, and discard the later history."""
        completed = self.finish()
        self._history = self._history.slice_events(0, int(np.searchsorted(self._history.times, time)))
        self.routine = replace(self.routine, until=min(self.routine.until, time))
        return completed

    def _feed_part(self, readings: Readings) -> list[Span]:
        completed: list[Span] = []
        if EventLog.has_events(readings):
            block = EventLog.of([readings], self._history.clock)
            if len(self._history) and block.times[0] < self._history.times[-1] - BACKWARD_JUMP_S:
                completed += self._restart_at(float(block.times[0]))
            last_time = self._history.times[-1:]  # Empty at the start of the stream.
            block = replace(block, times=np.maximum(block.times, last_time.max(initial=-np.inf)))
            days = block.clock.to_wall(block.times) // DAY_S
            day_starts = np.flatnonzero(np.diff(days, prepend=-np.inf)).tolist()
            for start, stop in pairwise([*day_starts, len(block)]):
                last_time = self._history.times[-1:]
                if len(last_time) and block.clock.to_wall(last_time)[0] // DAY_S != days[start]:
                    is_gap = block.times[start] - last_time[0] > GAP_S
                    completed += self.finish() if is_gap else self._assign_pending(block.times[start])
                    self._refit_routine()
                self._append_history(block.slice_events(start, stop))
        return completed + self._assign_pending(max([readings.until, *readings.times[-1:]]))

    def _append_history(self, block: EventLog) -> None:
        log = self._history.append_events(block)
        self._pending_count += len(block)
        is_recent = log.times > log.times[-1] - HISTORY_DAYS * DAY_S
        recent_count = min(int(np.count_nonzero(is_recent)), MAX_HISTORY_EVENTS)
        self._history = log.slice_events(len(log) - max(recent_count, self._pending_count))
        self.routine = self.routine.add_rooms(self._history)

    def _refit_routine(self) -> None:
        times = self._history.times
        has_enough_days = sum_covered_s(times) / DAY_S >= min(self.routine.days, HISTORY_DAYS - 1)
        if (has_enough_days or len(times) >= MAX_HISTORY_EVENTS) and times[-1] > self.routine.until:
            self.routine = self.routine.refit_habits(self._history)

    def _assign_pending(self, now: float) -> list[Span]:
        """Assign activities to the pending events before the first open visit. Return completed segments."""
        if not self._pending_count:
            return []
        self._now = max(self._now, now, self._history.times[-1])
        log = self._history.slice_events(-self._pending_count - LOOKBACK_EVENT_COUNT)
        start, stop, settled_until = len(log) - self._pending_count, len(log), self._now
        if (home := self.routine.home) and now < np.inf:
            settled_until = (
                log.times[home.presence.count_settled_events(log)] - SMOOTHING_REACH * home.min_stay_s
            )
        visits = find_visits(log := self.routine.locate_events(log))
        is_open = _find_open_visits(log, visits, settled_until)
        open_events = np.flatnonzero(is_open[visits.index_by_event[start:]])
        if len(open_events) and self._pending_count < MAX_HISTORY_EVENTS:
            stop = max(start, int(np.searchsorted(log.times, log.times[start + open_events[0]])))
        if stop == start:
            return []
        self._pending_count = len(log) - stop
        result = self.routine.assign_visits(log, visits)
        segments = result.slice_events(start, stop).segments()
        completed = []
        for time, activity in zip(segments.starts.tolist(), segments.activities.tolist(), strict=True):
            if self._open_segment and self._open_segment[1] == result.names[activity]:
                continue
            if self._open_segment and time > self._open_segment[0]:
                completed.append(Span(self._open_segment[0], time, self._open_segment[1]))
            self._open_segment = time, result.names[activity]
        return completed


def _find_open_visits(log: EventLog, visits: Visits, now: float) -> BoolArray:
    """Return the mask of visits that may change after `now`: the recent ones, and any with a sensor on."""
    indices = np.arange(len(log))
    last_by_room, last_by_sensor = np.full(len(log.room_names), -1), np.full(len(log.channels), -1)
    np.maximum.at(last_by_room, log.rooms, indices)
    np.maximum.at(last_by_sensor, log.sensors, indices)
    last_by_room, last_by_sensor = last_by_room[last_by_room >= 0], last_by_sensor[last_by_sensor >= 0]
    latest = visits.index_by_event[last_by_room]
    timeouts_s = np.where(match_kitchens(log)[visits.rooms], MEAL_TIMEOUT_S, MAX_ABSENCE_S)
    timeouts_s[visits.index_by_event[-1]] = max(timeouts_s[visits.index_by_event[-1]], IDLE_TIMEOUT_S)
    is_open: BoolArray = now - (visits.starts + visits.durations_s) <= timeouts_s
    is_open[latest] |= np.isin(latest, visits.index_by_event[last_by_sensor[log.on[last_by_sensor]]])
    return is_open & (now - visits.starts < MAX_VISIT_S) | (visits.starts + visits.durations_s >= now)
