"""Consecutive periods that cover a log: where the resident was, or that the log does not say."""

from dataclasses import dataclass

import numpy as np

from teasense.core.discontinuities import JUMP_S, MAX_COVERED_INTERVAL_S
from teasense.core.readings import Float64Array
from teasense.homes.event_log import BoolArray, EventLog
from teasense.homes.locations import SHOWER, HomeModel, LocatedLog
from teasense.homes.presence_model import MAX_EXIT_DWELL_S
from teasense.homes.presence_steps import IndexArray

KINDS = ("home", "asleep", "out", "bathroom", "gap", "jump")
HOME, ASLEEP, OUT, BATHROOM, GAP, JUMP = range(len(KINDS))
MIN_OUTING_S = 300.0  # A shorter use of the exit is a delivery or a conversation at the door.


@dataclass(frozen=True, eq=False)
class Periods:
    """Sorted, disjoint intervals, each with an integer value."""

    starts: Float64Array
    ends: Float64Array
    values: IndexArray

    @property
    def durations_s(self) -> Float64Array:
        return self.ends - self.starts

    def select_rows(self, mask: BoolArray) -> Periods:
        return Periods(self.starts[mask], self.ends[mask], self.values[mask])

    def select_values(self, *values: int) -> Periods:
        return self.select_rows(np.isin(self.values, values))

    def get_values(self, times: Float64Array, default: IndexArray | int = -1) -> IndexArray:
        """Return the value at each of `times`, or `default` outside every interval."""
        rows = np.searchsorted(self.starts, times, side="right") - 1
        return np.where(times < np.append(self.ends, -np.inf)[rows], np.append(self.values, 0)[rows], default)

    def overlay_periods(self, other: Periods) -> Periods:
        """Return a copy in which `other` takes precedence. Adjacent equal values merge, and -1 is removed."""
        edges = np.unique(np.concatenate([self.starts, self.ends, other.starts, other.ends]))
        values = other.get_values(edges[:-1], self.get_values(edges[:-1]))
        firsts = np.flatnonzero(np.diff(values, prepend=-2))
        merged = Periods(edges[firsts], np.append(edges[firsts[1:]], edges[-1]), values[firsts])
        return merged.select_rows(merged.values >= 0)

    def sum_overlaps_s(self, start: float, end: float) -> float:
        rows = slice(self.ends.searchsorted(start), self.starts.searchsorted(end))
        return float((self.ends[rows].clip(start, end) - self.starts[rows].clip(start, end)).sum())


def build_timeline(log: EventLog, home: HomeModel, located: LocatedLog) -> Periods:
    """Return periods whose values index `KINDS`.

    A silence longer than any sleep is an outing if it both starts and ends at an exit, and else a gap.
    So is an outage, up to the next event.
    """
    bathrooms = np.array(log.room_names)[log.channel_rooms[home.presence.match_role(log, "bathroom")]]
    kinds = dict.fromkeys([*bathrooms.tolist(), SHOWER], BATHROOM) | {KINDS[k]: k for k in (ASLEEP, OUT)}
    location_kinds = np.array([kinds.get(name, HOME) for name in located.location_names])
    segments = located.find_stays()
    stays = Periods(segments.starts, segments.ends, location_kinds[segments.activities])
    events = np.flatnonzero(log.intervals_s >= MAX_COVERED_INTERVAL_S)
    starts, ends = log.times[events], log.times[events + 1]
    # A false trigger in an empty home divides an absence into silences that are not next to an exit event.
    has_left = match_exit_times(log, home, starts) | (stays.get_values(starts - MIN_OUTING_S) == OUT)
    has_returned = match_exit_times(log, home, ends) | (stays.get_values(ends + MIN_OUTING_S) == OUT)
    values = np.select([ends - starts > JUMP_S, has_left & has_returned], [JUMP, OUT], GAP)
    timeline = stays.overlay_periods(Periods(starts, ends, values))
    events, starts = log.outages
    timeline = timeline.overlay_periods(Periods(starts, log.times[events + 1], np.full(len(events), GAP)))
    brief = timeline.select_rows((timeline.values == OUT) & (timeline.durations_s < MIN_OUTING_S))
    return timeline.overlay_periods(Periods(brief.starts, brief.ends, np.full(len(brief.starts), HOME)))


def match_exit_times(log: EventLog, home: HomeModel, times: Float64Array) -> BoolArray:
    """Return the mask of the `times` within `MAX_EXIT_DWELL_S` of an event at an exit."""
    exit_times = log.times[home.presence.match_role(log, "exit").take(log.sensors)]
    firsts, stops = np.searchsorted(exit_times, [times - MAX_EXIT_DWELL_S, times + MAX_EXIT_DWELL_S])
    return np.asarray(stops > firsts)
