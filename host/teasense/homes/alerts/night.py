"""The alerts `late_rising`, `night_exit` and `night_wandering`, relative to the home's own night."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from teasense.core.clock import DAY_S, HOUR_S
from teasense.cues.outages import MAX_SHORT_OUTAGE_S
from teasense.homes.alerts.alert import Alert, format_minutes, format_time_of_day
from teasense.homes.alerts.history import DAY, DURATION, START, History
from teasense.homes.alerts.parameters import LEARNING_DAYS
from teasense.homes.alerts.pause_rule import PauseRule, RuleContext
from teasense.homes.alerts.presence import MIN_ABSENCE_S, AnnotatedEvents, Moment

MIN_REST_S, MAX_REST_S = 1.0 * HOUR_S, 16.0 * HOUR_S  # A rest is a pause at home, ignoring the bedroom.
BIN_S = 1800
NIGHT_LEVEL = 0.6  # Night is the interval around the peak of rest in which rest exceeds this share of it.
PRIOR_PEAK_S = 4 * HOUR_S  # Without a sensor at the exit, working hours resemble a night.
MAX_EARLY_BEDTIME_S = 2.0 * HOUR_S
RISING_MARGIN_S = 1.0 * HOUR_S
MIN_LATE_REST_S = 3.0 * HOUR_S
DAYS_PER_OUTLIER = 14  # One rising in this many days is discarded, so that an incident sets no precedent.
EXIT_TOLERANCE_S = 1.5 * HOUR_S
MIN_HABIT_COUNT = 2  # This many earlier departures within EXIT_TOLERANCE_S of a time of day make it usual.
MIN_WANDERING_S = 1.0 * HOUR_S
WANDERING_MARGIN = 1.25
EARLY_RISING_S = 2.0 * HOUR_S  # Activity this close to the night's end is an early start to the day.
_BIN_CENTRES_S = np.arange(BIN_S / 2, DAY_S, BIN_S)
_PEAK_PRIOR = 2 + np.cos(2 * np.pi * (_BIN_CENTRES_S - PRIOR_PEAK_S) / DAY_S)


class Night(NamedTuple):
    start_s: float  # A time of day.
    duration_s: float
    latest_rising_s: float  # Counted from `start_s`.

    def get_offset(self, wall_s: float) -> float:
        """Return the seconds since the night's start. Shortly before the start, they are negative."""
        return (wall_s - self.start_s + MAX_EARLY_BEDTIME_S) % DAY_S - MAX_EARLY_BEDTIME_S


@dataclass
class NightRule(PauseRule):
    rests: History = field(default_factory=History)
    departures: History = field(default_factory=History)
    awakenings: History = field(default_factory=History)  # Periods of activity between a night's rests.
    night: Night | None = None
    night_day: int = 0  # The day on which `night` was fitted.
    awakening: Moment | None = None  # The start of the current one.
    wandering: Alert | None = None  # Scheduled for the current awakening, until it is raised.

    def process_events(self, events: AnnotatedEvents, context: RuleContext) -> None:
        is_selected = ~context.sensors.is_bedroom[events.words >> 1]
        is_selected |= events.transition_times == events.times
        self._process_pauses(events, np.flatnonzero(is_selected), MIN_ABSENCE_S, context)

    def advance_time(self, time: float, context: RuleContext) -> None:
        super().advance_time(time, context)
        if not (self.awakening and self.start):
            return
        end = self.start.time + MIN_ABSENCE_S
        if self.wandering and self.wandering.time < min(time, end):
            context.output.append(self.wandering)
            self.wandering = None
        if end <= time:
            context.output.append(Alert(end, "night_wandering", is_cleared=True))
            awakening, duration_s = self.awakening, end - self.awakening.time
            if self.night and self.night.get_offset(awakening.wall_s) + duration_s < self.night.duration_s:
                self.awakenings.append(awakening.day, awakening.wall_s, duration_s)
            self.awakening = self.wandering = None

    def skip_outage(self, start: float, end: float, context: RuleContext) -> None:
        super().skip_outage(start, end, context)
        self.wandering = None
        if (
            end - start > MAX_SHORT_OUTAGE_S and not self.is_raised
        ):  # The resident may have risen or returned.
            self.scheduled = None

    def _schedule_alert(self, start: Moment, context: RuleContext) -> Alert | None:
        if not (night := self.night) or start.day < LEARNING_DAYS:
            return None
        offset_s = night.get_offset(start.wall_s)
        if offset_s >= night.duration_s - RISING_MARGIN_S:
            return None
        if not start.is_out:
            delay_s = max(MIN_LATE_REST_S, night.latest_rising_s + RISING_MARGIN_S - offset_s)
            wall_s = start.wall_s + delay_s
            time = start.time + delay_s
            time += wall_s - float(context.clock.to_wall(time))  # Non-zero if daylight saving changes.
            latest = format_time_of_day(night.start_s + night.latest_rising_s)
            message = f"Not up by {format_time_of_day(wall_s + 1)}; the usual time is {latest} at the latest"
            return Alert(time, "late_rising", message)
        if not (0 <= offset_s < night.duration_s - EARLY_RISING_S and _is_departure(start)):
            return None
        distances_s = self.departures.compute_time_distances(start.wall_s)
        if np.count_nonzero(distances_s < EXIT_TOLERANCE_S) >= MIN_HABIT_COUNT:
            return None
        message = f"Left home at {format_time_of_day(start.wall_s)} and not back; {_describe_night(night)}"
        return Alert(start.time + MIN_ABSENCE_S, "night_exit", message)

    def _learn_pause(self, start: Moment, duration_s: float, context: RuleContext) -> None:
        if start.is_out:
            if _is_departure(start):
                self.departures.append(start.day, start.wall_s, duration_s)
        elif MIN_REST_S <= duration_s < MAX_REST_S:
            self.rests.append(start.day, start.wall_s, duration_s)
            if start.day != self.night_day:
                self.night, self.night_day = _fit_night(self.rests), start.day
            end = start._replace(time=start.time + duration_s, wall_s=start.wall_s + duration_s)
            self._start_awakening(end)

    def _start_awakening(self, moment: Moment) -> None:
        if not (night := self.night):
            return
        offset_s = night.get_offset(moment.wall_s)
        if not MIN_REST_S <= offset_s < night.duration_s - EARLY_RISING_S:
            return
        self.awakening = moment
        limit_s = max(MIN_WANDERING_S, round(WANDERING_MARGIN * self.awakenings.get_longest_s()))
        if moment.day >= LEARNING_DAYS and offset_s + limit_s < night.duration_s - EARLY_RISING_S:
            message = f"Moving about for {format_minutes(limit_s)} since {format_time_of_day(moment.wall_s)}"
            self.wandering = Alert(
                moment.time + limit_s, "night_wandering", f"{message}; {_describe_night(night)}"
            )


def _is_departure(moment: Moment) -> bool:
    """A use of the exit long after the resident left is a return."""
    return moment.time - moment.transition_time < MIN_ABSENCE_S


def _describe_night(night: Night) -> str:
    start, end = map(format_time_of_day, (night.start_s, night.start_s + night.duration_s))
    return f"the home is usually at rest from {start} to {end}"


def _fit_night(rests: History) -> Night | None:
    """Rests are weighted by their duration, so that sleep outweighs evenings on a sofa."""
    starts_s, durations_s = rests.rows[:, START], rests.rows[:, DURATION]
    bin_count = len(_BIN_CENTRES_S)
    firsts, stops = (
        np.rint(edges_s / BIN_S).astype(np.intp) for edges_s in (starts_s, starts_s + durations_s)
    )
    steps = np.bincount(firsts, durations_s, 2 * bin_count) - np.bincount(stops, durations_s, 2 * bin_count)
    levels = steps.cumsum().reshape(2, bin_count).sum(axis=0)
    peak = int((levels * _PEAK_PRIOR).argmax())
    day_bins = np.flatnonzero(np.roll(levels, -peak) < NIGHT_LEVEL * levels[peak])
    if not len(day_bins):
        return None
    start_s = float((peak + day_bins[-1] + 1) * BIN_S % DAY_S)
    duration_s = float((day_bins[0] + bin_count - day_bins[-1] - 1) * BIN_S)
    offsets_s = (starts_s - start_s + MAX_EARLY_BEDTIME_S) % DAY_S - MAX_EARLY_BEDTIME_S
    risings_s = np.sort((offsets_s + durations_s)[offsets_s < duration_s - RISING_MARGIN_S])[::-1]
    outlier_count = int(rests.rows[-1, DAY] - rests.rows[0, DAY]) // DAYS_PER_OUTLIER
    return Night(start_s, duration_s, float(risings_s[outlier_count:].max(initial=duration_s)))
