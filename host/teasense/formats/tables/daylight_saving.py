"""Selects the clock of a dated file for which no `--time-zone` is given."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from teasense.core.clock import DAY_S, HOUR_S, MAX_DELAY_S, Clock
from teasense.core.readings import Float64Array
from teasense.formats.tables.datetimes import Timestamps

MAX_OFFSET_CHANGES = 1000  # Five centuries of daylight saving. Later changes only show in an older offset.
_MAX_CONTINUOUS_STEP_S = 600  # A longer step between timestamps may be a gap.
_MIN_REPEAT_INTERVAL_S = 300 * DAY_S  # Clocks are set back once a year.
_CHANGE_MONTHS = (3, 4, 9, 10, 11)  # Both hemispheres.
_FIRST_SATURDAY_23H_S = 2 * DAY_S + 23 * HOUR_S  # Clocks change from then until 4 on Sunday morning.
_CHANGE_NIGHT_S = 5 * HOUR_S


def detect_clock(blocks: Iterable[Timestamps], period_s: float | None = None) -> Clock:
    """Return the clock for a file's timestamps, in file order. `period_s` is None for irregular events."""
    detector: _StatedOffsets | _LocalOffsets | None = None
    for timestamps in blocks:
        if detector is None and np.isfinite(timestamps.wall_times).any():
            detector = _StatedOffsets() if has_offsets(timestamps) else _LocalOffsets(period_s)
        if detector is not None:
            detector.add_timestamps(timestamps)
    return detector.get_clock() if detector else Clock.from_local_timestamps()


def has_offsets(timestamps: Timestamps) -> bool:
    """Return whether most of the readable timestamps have a UTC offset."""
    return bool(np.isfinite(timestamps.offsets[np.isfinite(timestamps.wall_times)]).mean() > 0.5)


def may_contain_offset_change(end_rows: Timestamps) -> bool:
    """Return whether the UTC offset may change between the first and the last row of a block."""
    if len(end_rows.wall_times) != 2 or not 0 <= end_rows.wall_times[1] - end_rows.wall_times[0] <= HOUR_S:
        return True
    if np.isnan(end_rows.offsets).all():
        bounds = end_rows.wall_times + np.array([-DAY_S, DAY_S])
        return bool(
            _is_change_night(end_rows.wall_times).any()
            or np.ptp(Clock.from_host().to_wall(bounds) - bounds) > 1
        )
    return bool(end_rows.offsets[0] != end_rows.offsets[1])


class _StatedOffsets:
    """Collects the UTC offsets that timestamps state."""

    def __init__(self) -> None:
        self._offsets: list[tuple[float, int]] = []

    def add_timestamps(self, timestamps: Timestamps) -> None:
        times = timestamps.wall_times - timestamps.offsets
        times, offsets = times[np.isfinite(times)], timestamps.offsets[np.isfinite(times)]
        previous = self._offsets[-1][1] if self._offsets else np.nan
        for i in np.flatnonzero(np.diff(offsets, prepend=previous))[:MAX_OFFSET_CHANGES]:
            in_order = not self._offsets or times[i] > self._offsets[-1][0]
            if in_order and len(self._offsets) < MAX_OFFSET_CHANGES:
                self._offsets.append((float(times[i]), int(offsets[i])))

    def get_clock(self) -> Clock:
        if any(offset for _, offset in self._offsets):
            return Clock(True, "file", tuple(self._offsets))
        return Clock.from_zone(None)  # UTC does not give the local time of day.


class _LocalOffsets:
    """Applies the host zone's rules to timestamps with no offset, unless they are impossible in that zone.

    A logger that ignores daylight saving, or is in another zone, writes such timestamps. Its offset is then
    constant, except where it repeats an hour. A gap is never taken for a change of offset.
    """

    def __init__(self, period_s: float | None) -> None:
        self._host_clock = Clock.from_local_timestamps()
        self._period_s = period_s
        self._max_step_s = max(_MAX_CONTINUOUS_STEP_S, min(1.5 * (period_s or 0), HOUR_S))
        self._first_wall = self._last_wall = self._last_time = np.nan
        self._contradicts_host = False
        self._repeat_ends: list[float] = []  # Wall-clock times at which the clock was set back an hour.

    def add_timestamps(self, timestamps: Timestamps) -> None:
        wall_times = timestamps.wall_times[np.isfinite(timestamps.wall_times) & np.isnan(timestamps.offsets)]
        if not len(wall_times):
            return
        if np.isnan(self._first_wall):
            self._first_wall = float(wall_times[0])
        steps = np.diff(wall_times, prepend=self._last_wall)
        times = self._host_clock.from_wall_in_order(
            wall_times, self._last_time, get_lateness_s(self._period_s)
        )
        in_skipped_hour = np.abs(self._host_clock.to_wall(times) - wall_times) > MAX_DELAY_S
        is_continuous = (steps > 0) & (steps <= self._max_step_s)
        not_set_back = is_continuous & (np.diff(times, prepend=self._last_time) - steps > MAX_DELAY_S)
        self._contradicts_host |= bool(in_skipped_hour.any() or not_set_back.any())
        self._add_repeated_hours(wall_times, steps)
        self._last_wall, self._last_time = wall_times[-1], times[-1]

    def get_clock(self) -> Clock:
        last_seconds = np.array(self._repeat_ends) - 1
        repeated_in_host = self._host_clock.from_wall(last_seconds, True) > self._host_clock.from_wall(
            last_seconds
        )
        if not self._contradicts_host and repeated_in_host.all():
            return self._host_clock
        offset_s = round(self._first_wall - float(self._host_clock.from_wall(self._first_wall)))
        offsets = [(0.0, offset_s)]
        for end in self._repeat_ends:
            offsets.append((end - offsets[-1][1], offsets[-1][1] - HOUR_S))
        return replace(self._host_clock, offsets=tuple(offsets))

    def _add_repeated_hours(self, wall_times: Float64Array, steps: Float64Array) -> None:
        is_irregular = self._period_s is None
        indices = np.flatnonzero(steps <= (-MAX_DELAY_S if is_irregular else self._max_step_s - HOUR_S))
        previous_times = wall_times[indices] - steps[indices]
        is_repeat = (previous_times // HOUR_S == wall_times[indices] // HOUR_S) & _is_change_night(
            previous_times
        )
        if is_irregular:  # After a line that was written late, the log resumes where it was.
            resumed_s = wall_times[np.minimum(indices + 1, len(wall_times) - 1)] - previous_times
            is_repeat &= (resumed_s < 0) | (resumed_s >= _MAX_CONTINUOUS_STEP_S)
        for end in np.unique((previous_times[is_repeat] // HOUR_S + 1) * HOUR_S).tolist():
            if not self._repeat_ends or end > self._repeat_ends[-1] + _MIN_REPEAT_INTERVAL_S:
                self._repeat_ends.append(end)


def get_lateness_s(period_s: float | None) -> float:
    """Return the largest backward step that does not begin a repeated hour. Slow rows repeat a timestamp."""
    return MAX_DELAY_S if period_s is None or period_s < MAX_DELAY_S else -1.0


def _is_change_night(wall_times: Float64Array) -> NDArray[np.bool_]:
    seconds = np.nan_to_num(wall_times).astype(np.int64)
    is_night = (seconds - _FIRST_SATURDAY_23H_S) % (7 * DAY_S) < _CHANGE_NIGHT_S
    months = seconds[is_night].astype("datetime64[s]").astype("datetime64[M]").astype(np.int64) % 12 + 1
    is_night[is_night] = np.isin(months, _CHANGE_MONTHS)
    return is_night
