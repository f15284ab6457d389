"""The alerts `silence` and `long_absence`: no event for longer than in comparable earlier pauses."""

from dataclasses import dataclass, field

import numpy as np

from teasense.core.clock import HOUR_S
from teasense.core.readings import Float64Array
from teasense.cues.outages import MAX_SHORT_OUTAGE_S
from teasense.homes.alerts.alert import Alert, format_minutes, format_time_of_day
from teasense.homes.alerts.history import DAY, DURATION, SENSOR, WORD, History
from teasense.homes.alerts.parameters import LEARNING_DAYS
from teasense.homes.alerts.pause_rule import PauseRule, RuleContext
from teasense.homes.alerts.presence import AnnotatedEvents, Moment

MIN_PAUSE_S = 2400.0  # A shorter pause cannot raise a limit above its minimum.
BATHROOM_MARGIN = 2.25  # Times the longest pause there at any time of day: at least 90 minutes.
MIN_BEDROOM_SILENCE_S = 5.0 * HOUR_S  # A still sleeper may trigger no motion sensor for hours.
SLEEP_PAUSE_S = 2.75 * HOUR_S  # Longer pauses are mostly sleep, and vary more.
MAX_SILENCE_S = 16.0 * HOUR_S  # Longer than any sleep. It is also the limit while learning.
MIN_ABSENCE_LIMIT_S = 24.0 * HOUR_S
MAX_ABSENCE_LIMIT_S = 72.0 * HOUR_S
ABSENCE_MARGIN = 1.25


@dataclass
class SilenceRule(PauseRule):
    pauses: History = field(default_factory=History)  # At home.
    absences: History = field(default_factory=History)

    def process_events(self, events: AnnotatedEvents, context: RuleContext) -> None:
        self._process_pauses(events, np.arange(len(events.times)), MIN_PAUSE_S, context)

    def skip_outage(self, start: float, end: float, context: RuleContext) -> None:
        """After a long outage the resident may be in any room, so the pause restarts."""
        super().skip_outage(start, end, context)
        if end - start > MAX_SHORT_OUTAGE_S and self.start and not (self.is_raised or self.start.is_out):
            wall_s = float(context.clock.to_wall(end))
            limit_s = self._compute_limit(
                self.start.day, self._weigh_times(wall_s, context), context.parameters.min_silence_s, context
            )
            message = f"No movement in the {format_minutes(limit_s)} since data resumed at "
            self.scheduled = Alert(end + limit_s, "silence", message + format_time_of_day(wall_s))

    def _schedule_alert(self, start: Moment, context: RuleContext) -> Alert:
        since = format_time_of_day(start.wall_s)
        if start.is_out:
            longest_s = self.absences.get_longest_s()
            limit_s = min(max(MIN_ABSENCE_LIMIT_S, round(ABSENCE_MARGIN * longest_s)), MAX_ABSENCE_LIMIT_S)
            message = f"Not back {format_minutes(limit_s)} after leaving at {since}"
            return Alert(start.time + limit_s, "long_absence", message + _explain_limit(longest_s, limit_s))
        rows, sensors, parameters = self.pauses.rows, context.sensors, context.parameters
        is_same_room = sensors.room_ids[rows[:, SENSOR].astype(np.intp)] == sensors.room_ids[start.location]
        room_weights = np.where(rows[:, WORD] == start.word, 1, parameters.same_room_weight)
        time_weights = self._weigh_times(start.wall_s, context)
        weights = time_weights * np.where(is_same_room, room_weights, parameters.other_room_weight)
        minimum_s = parameters.min_silence_s
        if sensors.is_bathroom[start.location]:
            bathroom_limit_s = BATHROOM_MARGIN * float(rows[is_same_room, DURATION].max(initial=MIN_PAUSE_S))
            minimum_s = min(parameters.min_bathroom_silence_s, bathroom_limit_s)
        limit_s = self._compute_limit(start.day, weights, minimum_s, context)
        if sensors.is_bedroom[start.location]:
            limit_s = max(limit_s, MIN_BEDROOM_SILENCE_S)
        message = f"No movement for {format_minutes(limit_s)} since {since}, "
        message += sensors.describe_location(start.location)
        if start.day >= LEARNING_DAYS:
            longest_s = rows[is_same_room & (time_weights > 0.1), DURATION].max(initial=0)
            message += _explain_limit(float(longest_s), limit_s, " there at this time of day")
        return Alert(start.time + limit_s, "silence", message)

    def _learn_pause(self, start: Moment, duration_s: float, context: RuleContext) -> None:
        if start.is_out:
            self.absences.append(start.day, start.wall_s, duration_s)
        elif duration_s < MAX_SILENCE_S:
            self.pauses.append(start.day, start.wall_s, duration_s, start.location, start.word)

    def _weigh_times(self, wall_s: float, context: RuleContext) -> Float64Array:
        distances = self.pauses.compute_time_distances(wall_s) / context.parameters.time_bandwidth_s
        return np.exp(-0.5 * distances**2)

    def _compute_limit(
        self, day: int, weights: Float64Array, minimum_s: float, context: RuleContext
    ) -> float:
        if day < LEARNING_DAYS:
            return MAX_SILENCE_S
        rows, parameters = self.pauses.rows, context.parameters
        week_count = max(day - rows[0, DAY], LEARNING_DAYS) / 7 if len(rows) else 1
        order = np.argsort(-rows[:, DURATION], kind="stable")
        index = weights[order].cumsum().searchsorted(parameters.tail_weight_per_week * week_count)
        quantile_s = float(rows[order[index], DURATION]) if index < len(rows) else 0.0
        limit_s = parameters.silence_margin * quantile_s
        limit_s += parameters.sleep_margin * min(max(0, quantile_s - SLEEP_PAUSE_S), SLEEP_PAUSE_S)
        return min(max(minimum_s, round(limit_s)), MAX_SILENCE_S)


def _explain_limit(longest_s: float, limit_s: float, condition: str = "") -> str:
    if longest_s >= limit_s:
        return f"; that is rare{condition}"
    longest = format_minutes(longest_s) if longest_s else f"under {format_minutes(MIN_PAUSE_S)}"
    return f"; the longest before{condition} was {longest}"
