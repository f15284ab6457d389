"""Estimates rates and timestamps for lines that have no timestamp and arrive in bursts."""

import math
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from teasense.core.readings import MAX_RATE_HZ, Float64Array

SEGMENT_COUNT = 8  # Per measurement: enough that a pause or a backlog affects only a minority.
GAP_S = 0.25  # A shorter delay is jitter, even over Bluetooth.
GAP_PERIODS = 1.5  # One lost line is not a gap.
BACKLOG_S = 0.5  # After the host stalls, the buffered lines are read within this time.
MIN_PAUSE_S = 1.0  # A shorter interval is too small a part of a measurement to move its median.
PAUSE_RATIO = 3.5  # A pause is this many times longer than every regular interval.
MAX_PAUSE_COUNT = 3  # More long intervals in one measurement are the sketch's own period.


def remove_pauses(arrivals: Float64Array, min_pause_s: float = 0.0) -> Float64Array:
    """Shorten outlier intervals to the longest regular one, so that they do not bias `estimate_rate`.

    A pause is a stalled sketch or host, or a forward clock step that the capture has no record of.
    """
    intervals_s = np.diff(arrivals)
    longest_s = np.sort(intervals_s)[::-1][: min(MAX_PAUSE_COUNT, len(intervals_s) // 2) + 1]
    is_outlier = longest_s[:-1] > np.maximum(PAUSE_RATIO * longest_s[1:], max(MIN_PAUSE_S, min_pause_s))
    if not is_outlier.any():
        return arrivals
    regular_s = longest_s[is_outlier.nonzero()[0][-1] + 1]
    return np.append(0.0, np.minimum(intervals_s, regular_s).cumsum())


def estimate_rate(arrivals: Float64Array) -> float | None:
    """Return lines per second: the median slope between burst-ending lines, which have the least latency."""
    span_s = float(arrivals[-1] - arrivals[0]) if len(arrivals) else 0.0
    if span_s <= 0:
        return None
    intervals_s = np.diff(arrivals)
    edges = arrivals[:-1].searchsorted(arrivals[0] + span_s * np.linspace(0, 1, SEGMENT_COUNT + 1)).tolist()
    segments = [(start, stop) for start, stop in pairwise(edges) if start < stop]
    burst_ends = [start + int(intervals_s[start:stop].argmax()) for start, stop in segments]
    if len(burst_ends) < 2:
        burst_ends.append(len(arrivals) - 1)
    step = 2 if len(burst_ends) > SEGMENT_COUNT // 2 else 1
    early, late = np.array(burst_ends[:-step]), np.array(burst_ends[step:])
    rate_hz = np.median((late - early) / (arrivals[late] - arrivals[early]))
    return min(MAX_RATE_HZ, float(f"{rate_hz:.3g}"))


class RowTimestamper[Value: np.floating]:
    """Spaces each batch's rows evenly, from the end of the previous batch to its own last arrival."""

    def __init__(self) -> None:
        self._end_time = -math.inf
        self._batches: list[tuple[Float64Array, NDArray[Value]]] = []

    def add_rows(self, arrivals: Float64Array, values: NDArray[Value]) -> None:
        if len(arrivals):
            self._batches.append((arrivals, values))

    def pop_rows(self, period_s: float, can_defer: bool) -> tuple[Float64Array, NDArray[Value]] | None:
        """Return and clear the buffered (times, values), or return None.

        Too few rows for the elapsed time mean a gap or a backlog. With `can_defer`, wait to see which.
        """
        if not self._batches:
            return None
        arrivals = np.concatenate([arrivals for arrivals, _ in self._batches])
        gap_s = max(GAP_S, GAP_PERIODS * period_s)
        is_behind = gap_s < arrivals[-1] - self._end_time - len(arrivals) * period_s < math.inf
        if can_defer and is_behind and arrivals[-1] - self._batches[0][0][-1] < BACKLOG_S:
            return None
        values = np.concatenate([values for _, values in self._batches])
        self._batches = []
        # Each later row's arrival is an upper bound on a row's sampling time.
        offsets_s = np.arange(len(arrivals)) * period_s
        upper_bounds = np.minimum.accumulate((arrivals - offsets_s)[::-1])[::-1] + offsets_s
        gap_indices = (np.diff(upper_bounds, prepend=self._end_time) > period_s + gap_s).nonzero()[0].tolist()
        times = np.empty(len(arrivals))
        for first, stop in pairwise(sorted({0, *gap_indices, len(times)})):
            start = upper_bounds[first] - period_s if first in gap_indices else self._end_time
            times[first:stop] = np.linspace(start, upper_bounds[stop - 1], stop - first + 1)[1:]
            self._end_time = float(times[stop - 1])
        return times, values
