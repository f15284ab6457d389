"""Summarises the latest seven days, and the earlier ones for comparison."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean, median

import numpy as np

from teasense.core.clock import DAY_S, Clock
from teasense.core.readings import Float64Array
from teasense.homes.report.nights import Night
from teasense.homes.report.timeline import GAP, JUMP, OUT, Periods

WEEK_DAYS = 7
MIN_RECORDED_DAYS = 1.0  # A daily rate from part of a day depends on which part it is.

type Summary = dict[str, float | None]


@dataclass(frozen=True, eq=False)
class WeekSummariser:
    """`meal_times` is None without a kitchen sensor."""

    clock: Clock
    timeline: Periods
    nights: Sequence[Night]
    meal_times: Float64Array | None
    alert_times: Float64Array

    @cached_property
    def _recorded(self) -> Periods:
        return self.timeline.select_rows(~np.isin(self.timeline.values, (GAP, JUMP)))

    @cached_property
    def _outings(self) -> Periods:
        return self.timeline.select_values(OUT)

    def summarise_weeks(self, days: Sequence[int]) -> list[Summary]:
        """Return a summary of each seven of the sorted `days`, counted back from the last."""
        offsets = sorted({(days[-1] - day) // WEEK_DAYS * WEEK_DAYS for day in days})
        last_days = [days[-1] - offset for offset in offsets]
        return [self.summarise_days(max(days[0], last - WEEK_DAYS + 1), last) for last in last_days]

    def summarise_days(self, first_day: int, last_day: int) -> Summary:
        """Rates are per recorded day. A night counts on the day of its morning, unless it is partial."""
        start, end = self.clock.from_wall(np.array([first_day, last_day + 1]) * DAY_S).tolist()
        day_count, outings = self._recorded.sum_overlaps_s(start, end) / DAY_S, self._outings
        nights = [n for n in self.nights if first_day <= n.day + 1 <= last_day and not n.is_partial]
        visit_counts = [n.bathroom_visit_count for n in nights if n.bathroom_visit_count is not None]

        def count_times(times: Float64Array) -> int:
            return int(np.count_nonzero((times >= start) & (times < end)))

        def compute_daily_rate(total: float) -> float | None:
            return total / day_count if day_count >= MIN_RECORDED_DAYS else None

        def compute_median_time_s(times: list[float]) -> float | None:
            offsets_s = self.clock.to_wall(times) - [night.day * DAY_S for night in nights]
            return median(offsets_s.tolist()) % DAY_S if nights else None

        summary: Summary = {
            "first_day": first_day,
            "last_day": last_day,
            "recorded_days": day_count,
            "nights": len(nights),
            "sleep_s": fmean(night.sleep_s for night in nights) if nights else None,
            "bedtime_s": compute_median_time_s([night.start for night in nights]),
            "rising_s": compute_median_time_s([night.end for night in nights]),
            "times_up": fmean(night.interruption_count for night in nights) if nights else None,
            "bathroom_visits": fmean(visit_counts) if visit_counts else None,
            "outings": compute_daily_rate(count_times(outings.starts)),
            "out_s": compute_daily_rate(outings.sum_overlaps_s(start, end)),
            "meals": None if self.meal_times is None else compute_daily_rate(count_times(self.meal_times)),
            "alerts": count_times(self.alert_times),
        }
        return {key: value and round(value, 2) for key, value in summary.items()}
