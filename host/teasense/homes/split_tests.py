"""Statistical tests of whether a set of visits contains several activities, and where to split it."""

from itertools import pairwise

import numpy as np

from teasense.core.readings import Float64Array
from teasense.homes.event_log import BoolArray
from teasense.homes.sequences import compute_remainders

BINS_PER_HOUR = 4
BIN_COUNT = 24 * BINS_PER_HOUR
BANDWIDTH_H = 0.5  # Resolves meals, which are at least two hours apart.
MIN_VISIT_COUNT = 5  # Per habit.
MIN_EVENT_FRACTION = 0.08  # Per habit.
MAX_MINIMUM_RATIO = 0.3  # Density at a cut, relative to the lower adjacent peak.
MIN_Z_SCORE = 2.0  # Of the difference between those two densities.
# Each meal's earliest and latest peak, in hours after the middle of the night's sleep.
MEAL_HOURS = {"breakfast": (2.5, 7.0), "lunch": (8.0, 11.5), "dinner": (13.0, 18.0)}
MAX_MEAL_MINIMUM_RATIO = 0.75  # Replaces `MAX_MINIMUM_RATIO` in a kitchen, where meals are expected.
MEAL_MARGIN_H = 2.0  # Around `MEAL_HOURS`. A visit outside it is no meal.
MIN_MEAL_COUNT = 3  # Fewer visits may be chance.


def is_large_enough(mask: BoolArray, event_counts: Float64Array) -> bool:
    """Return whether the visits in `mask` have enough visits and events to be an activity."""
    has_enough_events = event_counts @ mask >= MIN_EVENT_FRACTION * event_counts.sum()
    return bool(np.count_nonzero(mask) >= MIN_VISIT_COUNT and has_enough_events)


def is_in_hour_range(hours: Float64Array, start: float, end: float) -> BoolArray:
    """Return the mask of `hours` in [start, end), modulo 24. Equal bounds mean the whole day."""
    if not (width_h := (end - start) % 24):
        return np.ones(len(hours), bool)
    return compute_remainders(hours - start, 24) < width_h


def _estimate_daily_density(hours: Float64Array, weights: Float64Array) -> Float64Array:
    """Return the circular Gaussian kernel density of `hours`, with shape (BIN_COUNT,)."""
    counts = np.bincount((hours * BINS_PER_HOUR).astype(np.intp) % BIN_COUNT, weights, BIN_COUNT)
    bins = np.arange(BIN_COUNT)
    distances_h = np.abs((bins[:, None] - bins + BIN_COUNT / 2) % BIN_COUNT - BIN_COUNT / 2) / BINS_PER_HOUR
    density: Float64Array = np.exp(-0.5 * (distances_h / BANDWIDTH_H) ** 2) @ counts
    return density


def find_hour_cuts(hours: Float64Array, event_counts: Float64Array) -> list[float]:
    """Return the hours of the significant minima of the daily density: none, or at least two."""
    weights = event_counts * event_counts.sum() / (event_counts**2).sum()  # Sum: the effective sample size.
    density = _estimate_daily_density(hours, weights)
    cuts = np.flatnonzero((density <= np.roll(density, 1)) & (density < np.roll(density, -1))).tolist()
    while len(cuts) > 1:
        intervals = list(zip(cuts, [*cuts[1:], cuts[0] + BIN_COUNT], strict=True))
        peaks = [density[np.arange(start, stop) % BIN_COUNT].max() for start, stop in intervals]
        lower_peaks, minima = np.minimum(peaks, np.roll(peaks, 1)), density[cuts]
        # The variance of a smoothed count is about 0.7 times its mean.
        z_scores = (lower_peaks - minima) / np.sqrt(0.7 * (lower_peaks + minima) + 1e-9)
        strength = np.minimum(z_scores / MIN_Z_SCORE, (1 - minima / lower_peaks) / (1 - MAX_MINIMUM_RATIO))
        for index, (start, stop) in enumerate(intervals):
            in_range = is_in_hour_range(hours, start / BINS_PER_HOUR, stop / BINS_PER_HOUR)
            if not is_large_enough(in_range, event_counts):
                weaker_cut = max(index, (index + 1) % len(cuts), key=minima.__getitem__)
                strength[weaker_cut] = min(strength[weaker_cut], 0)
        if strength.min() >= 1:
            return [cut / BINS_PER_HOUR for cut in cuts]
        del cuts[max(np.flatnonzero(strength < 1), key=minima.__getitem__)]
    return []


def find_meal_hours(
    hours: Float64Array, event_counts: Float64Array, midsleep_hour: float
) -> list[tuple[str, tuple[float, float]]]:
    """Return the start and end hour of each meal that has its own peak among a kitchen's visits.

    The ranges partition the day, with an empty name between meals. There are none if fewer than two
    meals are distinct.
    """
    origin = round(midsleep_hour * BINS_PER_HOUR) / BINS_PER_HOUR
    offsets = (hours - origin) % 24
    density, peaks = _estimate_daily_density(offsets, np.sqrt(event_counts)), dict[str, int]()
    for meal, (start, end) in MEAL_HOURS.items():
        first, stop = round(start * BINS_PER_HOUR), round(end * BINS_PER_HOUR)
        if np.count_nonzero(is_in_hour_range(offsets, start, end)) < MIN_MEAL_COUNT:
            continue
        peak = first + int(density[first:stop].argmax())
        if peaks:
            previous_meal, previous = list(peaks.items())[-1]
            if density[previous:peak].min() >= MAX_MEAL_MINIMUM_RATIO * density[[previous, peak]].min():
                if density[previous] >= density[peak]:
                    continue
                del peaks[previous_meal]
        peaks[meal] = peak
    if len(peaks) < 2:
        return []
    cuts = [
        0,
        *(left + int(density[left:right].argmin()) for left, right in pairwise(peaks.values())),
        BIN_COUNT,
    ]
    names, edges_h = [], []
    for meal, (first, stop) in zip(peaks, pairwise(cuts), strict=True):
        start, end = MEAL_HOURS[meal]
        names += [meal, ""]
        edges_h += [
            max(first / BINS_PER_HOUR, start - MEAL_MARGIN_H),
            min(stop / BINS_PER_HOUR, end + MEAL_MARGIN_H),
        ]
    ranges = pairwise((origin + edge_h) % 24 for edge_h in (*edges_h, edges_h[0]))
    return [(name, (start, end)) for name, (start, end) in zip(names, ranges, strict=True) if start != end]
