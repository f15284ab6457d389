"""Gaps and clock jumps in the timestamps of a home's events."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from teasense.core.clock import DAY_S, HOUR_S, Clock
from teasense.core.readings import Float64Array, Int32Array

GAP_S = 2.0 * DAY_S  # No activity lasts this long without an event.
JUMP_S = 180.0 * DAY_S  # Longer than a holiday, and shorter than an error in the year.
BACKWARD_JUMP_S = 0.5 * HOUR_S  # A smaller step back is taken for lines that were written late.
MAX_BACKWARD_JUMPS = 100  # With more, the file is ordered by something other than time.
MAX_COVERED_INTERVAL_S = 16.0 * HOUR_S  # Longer than any sleep: the log has no data for such an interval.
MIN_INTERLEAVED_INTERVALS = 3  # With fewer, the later lines fill a gap in the earlier ones.


@dataclass(frozen=True)
class Discontinuity:
    """An interval over `GAP_S` with no event, or an outage. `line` is that of the event at `end`."""

    start: float
    end: float
    line: int
    is_outage: bool = False  # All sensors went offline at `start`.

    @property
    def is_jump(self) -> bool:
        return abs(self.end - self.start) > JUMP_S or self.end < self.start

    def format_warning(self, clock: Clock) -> str:
        start, end = clock.format([self.start, self.end])
        if self.is_jump:
            return f"the clock jumps between {start} and {end}, so the log is split there"
        if self.is_outage:
            return f"all sensors went offline at {start}, so nothing is decided until the event at {end}"
        days = (self.end - self.start) / DAY_S
        return f"no event for {days:.1f} days, from {start} to {end}, so no segment covers that interval"


def find_gap_ends(times: Float64Array, threshold_s: float = GAP_S) -> NDArray[np.intp]:
    """Return the index of each event that is more than `threshold_s` after the previous one."""
    return np.flatnonzero(np.diff(times) > threshold_s) + 1


def split_at_gaps(times: Float64Array, threshold_s: float = GAP_S) -> list[slice]:
    """Return the runs of events that contain no interval over `threshold_s`."""
    return [slice(*run) for run in pairwise([0, *find_gap_ends(times, threshold_s).tolist(), len(times)])]


def sum_covered_s(times: Float64Array) -> float:
    """Return the duration of sorted `times`, excluding gaps."""
    intervals_s = np.diff(times)
    return float(times[-1] - times[0] - intervals_s[intervals_s > GAP_S].sum())


def find_repeated_time(times: Float64Array, sensors: Int32Array) -> NDArray[np.bool_]:
    """Return a mask of the events, in file order, that a backward clock jump put in time already covered.

    Sorting would interleave them with unrelated events. Files concatenated out of order do not interleave,
    and files concatenated by sensor share no sensor, so neither is masked.
    """
    repeated = np.zeros(len(times), bool)
    jumps = (np.flatnonzero(np.diff(times) < -BACKWARD_JUMP_S) + 1).tolist()
    if len(jumps) > MAX_BACKWARD_JUMPS:
        return repeated
    for start_index, stop in pairwise([*jumps, len(times)]):
        earlier = np.flatnonzero(~repeated[:start_index])
        earlier = earlier[np.argsort(times[earlier], kind="stable")]
        intervals_s = np.diff(times[earlier], prepend=-np.inf, append=np.inf)
        positions = np.searchsorted(times[earlier], times[start_index:stop])
        # An interval as long as the jump is the forward jump that this one corrects.
        is_covered = intervals_s[positions] < min(
            0.9 * (times[start_index - 1] - times[start_index]), MAX_COVERED_INTERVAL_S
        )
        interval_indices = np.unique(positions[is_covered])
        if len(interval_indices) >= MIN_INTERLEAVED_INTERVALS:
            is_shared_sensor = np.isin(
                sensors[start_index:stop][is_covered],
                sensors[earlier[interval_indices[0] : interval_indices[-1]]],
            )
            repeated[start_index:stop] = is_covered & (is_shared_sensor.mean() > 0.5)
    return repeated
