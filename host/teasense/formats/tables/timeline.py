"""Converts a file's timestamps to elapsed seconds, and detects outliers among them."""

__lazy_modules__ = ["pyarrow"]

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from teasense.core.clock import DAY_S, HOUR_S, MAX_TIME_S, Clock
from teasense.core.errors import TeasenseError
from teasense.core.readings import Float64Array
from teasense.formats.tables.datetimes import Timestamps, find_date_order, needs_date_order, parse_timestamps
from teasense.formats.tables.daylight_saving import detect_clock, get_lateness_s, has_offsets

_TICK_MODULUS = 2.0**32
_OUTLIER_PERIODS = 1000  # A first or last row this far from its only neighbour is an outlier.


def is_valid_time(times: Float64Array) -> NDArray[np.bool_]:
    return np.abs(times) < MAX_TIME_S


def find_timestamp_outliers(
    times: Float64Array, period_s: float, is_start: bool, is_end: bool
) -> NDArray[np.bool_]:
    """Return a mask of the times that are out of order between two ordered neighbours.

    The first and last have one neighbour, and are tested only if `is_start` or `is_end` of the recording.
    """
    is_outlier = np.zeros(len(times), bool)
    if len(times) < 3:
        return is_outlier
    before, middle, after = times[:-2], times[1:-1], times[2:]
    is_outlier[1:-1] = (before <= after) & ((middle < before) | (middle > after))
    is_outlier[1:] &= ~is_outlier[:-1]  # Of two swapped rows, dropping one restores the order.
    max_step_s = _OUTLIER_PERIODS * period_s
    is_outlier[0] = (
        is_start and not is_outlier[1] and times[1] <= times[2] and not 0 <= times[1] - times[0] <= max_step_s
    )
    is_outlier[-1] = (
        is_end
        and not is_outlier[-2]
        and times[-3] <= times[-2]
        and not 0 <= times[-1] - times[-2] <= max_step_s
    )
    return is_outlier


def find_mistyped_times(times: Float64Array, include_ends: bool) -> NDArray[np.bool_]:
    """Mask the times that are out of order and a day from both neighbours; the ends if `include_ends`."""
    is_large_step = np.abs(np.diff(times, prepend=np.inf, append=np.inf)) > DAY_S
    return np.asarray(
        find_timestamp_outliers(times, np.inf, include_ends, include_ends)
        & is_large_step[:-1]
        & is_large_step[1:]
    )


def parse_start(text: str, date_order: str | None, time_zone: str | None) -> tuple[float, Clock]:
    """Return the start that a file states above its rows, in seconds since 1970, and its clock."""
    cells = pa.array([text])
    if not date_order and needs_date_order(text):
        date_order = find_date_order([(cells, np.ones(1, np.int64))])
    timestamps = parse_timestamps(cells, date_order, time_zone)
    clock = Clock.from_zone(time_zone) if time_zone else detect_clock([timestamps])
    start_s = float(Timeline(1.0, clock).convert_timestamps(timestamps)[0])
    if np.isnan(start_s):
        raise TeasenseError(f"the start {text!r} is not a valid date: correct it, or give --date-order")
    return start_s, clock


class Timeline:
    """Converts one file's timestamps, in order. `clock` applies to those that have no UTC offset."""

    def __init__(self, period_s: float, clock: Clock) -> None:
        self._clock = clock
        self._period_s = period_s
        self._has_offsets: bool | None = None
        self._last_time_of_day = self._last_time = np.nan
        self._day_count = 0
        self._last_tick, self._elapsed_ticks = np.nan, 0.0

    def convert_timestamps(self, timestamps: Timestamps) -> Float64Array:
        """Return seconds since 1970. In a file with UTC offsets, a timestamp without one gives NaN."""
        readable = np.isfinite(timestamps.wall_times)
        if self._has_offsets is None and readable.any():
            self._has_offsets = has_offsets(timestamps)
        times = timestamps.wall_times - timestamps.offsets
        is_local = readable & np.isnan(timestamps.offsets)
        if not self._has_offsets and is_local.any():
            late_s = get_lateness_s(self._period_s)
            rows = slice(None) if is_local.all() else is_local
            times[rows] = self._clock.from_wall_in_order(timestamps.wall_times[rows], self._last_time, late_s)
            self._last_time = times[rows][-1]
        return times

    def convert_times_of_day(self, times_of_day: Float64Array) -> Float64Array:
        """Return seconds since the first midnight."""
        times, readable = times_of_day.copy(), np.isfinite(times_of_day)
        steps = self._advance_steps(times_of_day[readable])
        days = self._day_count + np.cumsum(
            np.rint(np.nan_to_num(-steps) / DAY_S) * self._is_midnight_rollover(steps)
        )
        times[readable] += days * DAY_S
        self._day_count = int(days[-1]) if len(days) else self._day_count
        return times

    def convert_ticks(self, ticks: Float64Array) -> Float64Array:
        """Return the ticks since the first reading of a 32-bit counter, which wraps around."""
        elapsed, readable = ticks.copy(), np.isfinite(ticks)
        if readable.any():
            steps = np.nan_to_num(np.diff(ticks[readable], prepend=self._last_tick))
            steps -= np.rint(steps / _TICK_MODULUS) * _TICK_MODULUS
            elapsed[readable] = self._elapsed_ticks + np.cumsum(steps)
            self._last_tick, self._elapsed_ticks = ticks[readable][-1], elapsed[readable][-1]
        return elapsed

    def _is_midnight_rollover(self, steps: Float64Array) -> NDArray[np.bool_]:
        return np.asarray(np.abs(np.abs(steps) - DAY_S) <= max(HOUR_S, 2 * self._period_s))

    def _advance_steps(self, times_of_day: Float64Array) -> Float64Array:
        steps = np.diff(times_of_day, prepend=self._last_time_of_day)
        self._last_time_of_day = times_of_day[-1] if len(times_of_day) else self._last_time_of_day
        return steps
