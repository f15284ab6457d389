"""The alert `long_stay`: continued movement in one room, for longer than in the earlier stays there."""

from dataclasses import dataclass, field

import numpy as np

from teasense.core.clock import HOUR_S
from teasense.cues.outages import MAX_SHORT_OUTAGE_S
from teasense.homes.alerts.alert import Alert, format_minutes, format_time_of_day
from teasense.homes.alerts.history import DURATION, SENSOR, History
from teasense.homes.alerts.parameters import LEARNING_DAYS, NEVER
from teasense.homes.alerts.pause_rule import RuleContext
from teasense.homes.alerts.presence import AnnotatedEvents, Moment

MAX_PAUSE_S = 1800.0  # A longer pause ends a stay: the resident may be in a room without sensors.
MIN_LEARNED_STAY_S = 1800.0  # A shorter stay cannot raise a limit above its minimum.
MIN_BATHROOM_LIMIT_S, MAX_BATHROOM_LIMIT_S = 1.25 * HOUR_S, 2.5 * HOUR_S
MIN_LIMIT_S, MAX_LIMIT_S = 6.0 * HOUR_S, 16.0 * HOUR_S  # Of other rooms.
STAY_MARGIN = 1.5
_OUT = -1  # In place of a room id.


@dataclass
class StayRule:
    stays: History = field(default_factory=History)
    start: Moment = field(default_factory=Moment)  # The first event of the current stay.
    last_time: float = NEVER
    room_id: int = _OUT
    is_raised: bool = False  # It remains so until the resident is in another room.

    def process_events(self, events: AnnotatedEvents, context: RuleContext) -> None:
        times = events.times
        room_ids = np.where(events.is_out, _OUT, context.sensors.room_ids[events.locations])
        is_entry = np.diff(room_ids, prepend=self.room_id) != 0
        previous_times = np.append(self.last_time, times)
        entries = np.flatnonzero(is_entry)
        # Stay 0 continues that of the previous block, and may have no event in this one.
        firsts = np.append(0, np.flatnonzero(is_entry | (np.diff(previous_times) > MAX_PAUSE_S)))
        stops = np.append(firsts[1:], len(times))
        later_start_times = times[firsts[1:]]
        start_times = np.append(self.start.time, later_start_times)
        durations_s = previous_times[stops] - start_times
        raised_index = -1 if self.is_raised else None

        def clear_alert_before(stop: int) -> None:
            nonlocal raised_index
            if raised_index is not None:
                next_entry = entries[entries.searchsorted(raised_index, "right") :][:1]
                if len(next_entry) and next_entry[0] < stop:
                    context.output.append(Alert(float(times[next_entry[0]]), "long_stay", is_cleared=True))
                    raised_index = None

        indices = np.flatnonzero(durations_s >= MIN_LEARNED_STAY_S)
        for index, moment in zip(indices.tolist(), events.get_moments(firsts[indices]), strict=True):
            start, duration_s = moment if index else self.start, float(durations_s[index])
            if start.is_out:
                continue
            clear_alert_before(stops[index])
            if raised_index is None and duration_s > MIN_BATHROOM_LIMIT_S and start.day >= LEARNING_DAYS:
                limit_s, longest_s = self._compute_limit(start.location, context)
                row = int(times.searchsorted(start.time + limit_s, "right"))
                if row < stops[index]:
                    raised_index = row
                    context.output.append(_create_alert(float(times[row]), start, longest_s, context))
            if index < len(firsts) - 1:
                self.stays.append(start.day, start.wall_s, duration_s, start.location)
        clear_alert_before(len(times))
        if len(firsts) > 1:
            [self.start] = events.get_moments(firsts[-1:])
        self.last_time, self.room_id = float(times[-1]), int(room_ids[-1])
        self.is_raised = raised_index is not None

    def skip_outage(self, start: float, end: float) -> None:
        if end - start <= MAX_SHORT_OUTAGE_S:  # After a longer one, the next event starts a stay.
            self.start = self.start._replace(time=self.start.time + end - start)
            self.last_time += end - start

    def _compute_limit(self, sensor: int, context: RuleContext) -> tuple[float, float]:
        """Return the limit and the longest earlier stay in the room of `sensor`, in seconds."""
        rows, room_ids = self.stays.rows, context.sensors.room_ids
        is_same_room = room_ids[rows[:, SENSOR].astype(np.intp)] == room_ids[sensor]
        longest_s = float(rows[is_same_room, DURATION].max(initial=0))
        low_s, high_s = (
            (MIN_BATHROOM_LIMIT_S, MAX_BATHROOM_LIMIT_S)
            if context.sensors.is_bathroom[sensor]
            else (MIN_LIMIT_S, MAX_LIMIT_S)
        )
        return min(max(low_s, STAY_MARGIN * longest_s), high_s), longest_s


def _create_alert(time: float, start: Moment, longest_s: float, context: RuleContext) -> Alert:
    longest = format_minutes(longest_s) if longest_s else f"under {format_minutes(MIN_LEARNED_STAY_S)}"
    location = context.sensors.describe_location(start.location)
    return Alert(
        time,
        "long_stay",
        f"Still {location} after {format_minutes(time - start.time)}, "
        f"since {format_time_of_day(start.wall_s)}; the longest stay before was {longest}",
    )
