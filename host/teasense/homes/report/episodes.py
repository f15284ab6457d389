"""Extracts the episodes of each activity, and the uses of the kitchen."""

import numpy as np

from teasense.core.readings import Float64Array
from teasense.homes.event_log import END_PADDING_S, BoolArray, Discovery, EventLog
from teasense.homes.locations import MIN_UNOBSERVED_S
from teasense.homes.report.timeline import ASLEEP, GAP, JUMP, OUT, Periods

MAX_MEAL_PAUSE_S = 1200.0  # Food can cook unattended for this long.
MIN_MEAL_S = 120.0  # A shorter use of the kitchen is a drink.


def find_episodes(discovery: Discovery, timeline: Periods) -> Periods:
    """Return the segments without the gaps. Their values index `discovery.names`."""
    segments, times = discovery.segments(), discovery.log.times
    gaps = timeline.select_values(GAP, JUMP)
    starts, ends = gaps.starts, gaps.ends
    if discovery.silence_activities is None:  # The published models do not say what happens in a silence.
        events = np.flatnonzero(np.diff(times) > MIN_UNOBSERVED_S)
        starts, ends = times[events], times[events + 1]
    episodes = Periods(segments.starts, segments.ends, segments.activities.astype(np.intp))
    return episodes.overlay_periods(Periods(starts + END_PADDING_S, ends, np.full(len(starts), -1)))


def find_meals(log: EventLog, is_kitchen: BoolArray, timeline: Periods) -> tuple[Float64Array, Float64Array]:
    """Return the start and the duration in seconds of each use of the channels in `is_kitchen`."""
    events = np.flatnonzero(is_kitchen[log.sensors])
    events = events[~np.isin(timeline.get_values(log.times[events]), (ASLEEP, OUT))]  # False triggers.
    times = log.times[events]
    first_events = np.flatnonzero(np.diff(times, prepend=-np.inf) > MAX_MEAL_PAUSE_S)
    if not len(first_events):
        return times, times
    # Only time between consecutive kitchen events counts, so walking through twice is not a meal.
    intervals_s = np.append(0, np.diff(times) * (np.diff(events) == 1))
    intervals_s[first_events] = 0
    durations_s = np.add.reduceat(intervals_s, first_events)
    return times[first_events][durations_s >= MIN_MEAL_S], durations_s[durations_s >= MIN_MEAL_S]
