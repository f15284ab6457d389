"""Groups the periods of sleep into nights."""

from dataclasses import dataclass

import numpy as np

from teasense.core.clock import DAY_S, HOUR_S
from teasense.homes.event_log import EventLog
from teasense.homes.locations import HomeModel
from teasense.homes.report.timeline import ASLEEP, GAP, JUMP, Periods

MAX_AWAKE_S = 3.0 * HOUR_S  # The longest interruption within one night.
MIN_NIGHT_S = 1.0 * HOUR_S  # A shorter sleep is a nap.
MIN_MARGIN_S = 1800.0  # Nearer to a gap or an end of the log, part of a night may be unrecorded.
MIN_VISIT_INTERVAL_S = 900.0  # Bathroom events that are closer together belong to one visit.


@dataclass(frozen=True)
class Night:
    day: int  # Of the evening, counted from 1970.
    start: float
    end: float
    sleep_s: float
    interruption_count: int
    bathroom_visit_count: int | None  # None without a bathroom sensor.
    is_partial: bool


def get_night_boundary_s(home: HomeModel) -> float:
    """Return the time of day that separates two nights: opposite the middle of the hours of sleep."""
    return (home.presence.midsleep_hour + 12) % 24 * HOUR_S


def find_nights(log: EventLog, home: HomeModel, timeline: Periods) -> list[Night]:
    """Return each day's longest sequence of periods of sleep."""
    sleeps, gaps = timeline.select_values(ASLEEP), timeline.select_values(GAP, JUMP)
    is_bathroom, boundary_s = home.presence.match_role(log, "bathroom"), get_night_boundary_s(home)
    bathroom_times = log.times[is_bathroom[log.sensors] & log.on]
    firsts = np.flatnonzero(sleeps.starts - np.append(-np.inf, sleeps.ends[:-1]) > MAX_AWAKE_S)
    nights: dict[int, Night] = {}
    for rows in np.split(np.arange(len(sleeps.starts)), firsts)[1:]:
        starts, ends = sleeps.starts[rows], sleeps.ends[rows]
        start, end, sleep_s = float(starts[0]), float(ends[-1]), float((ends - starts).sum())
        day = int((log.clock.to_wall((start + end) / 2) - boundary_s) // DAY_S)
        if sleep_s < (nights[day].sleep_s if day in nights else MIN_NIGHT_S):
            continue
        # Visits on going to bed and on rising do not count. A brief one need not be a stay of its own.
        inner = np.searchsorted(bathroom_times, [start + MIN_VISIT_INTERVAL_S, end - MIN_VISIT_INTERVAL_S])
        visit_times = bathroom_times[slice(*inner)]
        rising_times = np.sort(np.concatenate([visit_times, ends[:-1], starts[1:]]))
        is_new = np.diff(rising_times, prepend=-np.inf) > MIN_VISIT_INTERVAL_S
        rising_starts = rising_times[is_new & ~np.isin(rising_times, starts[1:])]
        visit_count = len(np.unique(np.searchsorted(rising_starts, visit_times, side="right")))
        first, last = start - MIN_MARGIN_S, end + MIN_MARGIN_S
        is_partial = first < log.times[0] or last > log.times[-1] or gaps.sum_overlaps_s(first, last) > 0
        counts = len(rising_starts), visit_count if is_bathroom.any() else None
        nights[day] = Night(day, start, end, sleep_s, *counts, bool(is_partial))
    return list(nights.values())
