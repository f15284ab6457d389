"""Novelty detection: stationary episodes near the time of a label that match no taught context.

Days later, a changed sensor position can put a known context as far from its prototypes as a new one. Within
minutes of a label the sensor has not moved, so a much smaller distance is significant. Novel episodes become
prototypes of `unknown`, which then competes like any context.
"""

from collections.abc import Callable, Iterator, Sequence
from itertools import groupby
from operator import attrgetter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from teasense import kernel
from teasense._kernel import lib
from teasense.core.readings import Float32Array, Float64Array
from teasense.cues.cue import Layout, Windows
from teasense.learning.metric import Metric
from teasense.learning.parameters import ModelParameters

# In windows: enough for a stable mean, and longer than a transition. Part of the profile format.
NOVELTY_EPISODE_LENGTH = 8
BATCH_VALUE_COUNT = 1 << 16  # Bounds the memory for a home's thousands of cues.

Scaler = Callable[[Windows], Float32Array]


class NoveltyDetector:
    def __init__(self, parameters: ModelParameters) -> None:
        self._parameters = parameters
        self._episodes: list[Windows] = []

    def __len__(self) -> int:
        return len(self._episodes)

    def add_windows(
        self, windows: Windows, is_taught: NDArray[np.bool_], scaler: Scaler, metric: Metric
    ) -> None:
        """Store the novel episodes in `windows`, and remove those that `is_taught` marks."""
        parameters = self._parameters
        self._episodes = [
            episode for episode in self._episodes if not _shares_window(episode, windows, is_taught)
        ]
        rows = np.arange(len(windows) - len(windows) % NOVELTY_EPISODE_LENGTH).reshape(
            -1, NOVELTY_EPISODE_LENGTH
        )
        means, variance, noise = _measure_episodes(windows[: rows.size], scaler, metric)
        is_stationary = variance <= parameters.max_stationary_ratio * noise + metric.variance_floor
        is_stationary &= variance < 2 * metric.variances.sum(axis=1).max()
        is_stationary &= np.isfinite(windows.elapsed_s[rows[:, 1:]]).all(axis=1)
        scores, reference_variances = _score_novelty(means, metric)
        # Variation within one visit to a known context, such as a shift of posture, is not novel.
        steps = _compute_squared_norms(np.diff(means, axis=0)) / reference_variances[1:]
        visits = np.cumsum(np.append(True, steps >= parameters.visit_threshold))[: len(means)]
        is_known = np.isin(visits, visits[is_stationary & (scores < parameters.known_visit_threshold)])
        is_known |= is_taught[rows].any(axis=1)
        stored_means = self._compute_means(scaler, metric)
        for index in np.flatnonzero(is_stationary & ~is_known & (scores > parameters.episode_threshold)):
            distances = _compute_squared_norms(stored_means - means[index])
            if (distances > parameters.duplicate_threshold * reference_variances[index]).all():
                stored_means = np.vstack([stored_means, means[index]])
                self._episodes.append(windows[rows[index]])
        del self._episodes[: max(0, len(self) - parameters.max_novel_episodes)]

    def get_novel_episodes(self, scaler: Scaler, metric: Metric) -> list[Windows]:
        """Return the stored episodes that are still novel: a later label may have named some."""
        if not self._episodes:
            return []
        scores, _ = _score_novelty(self._compute_means(scaler, metric), metric)
        return [self._episodes[i] for i in np.flatnonzero(scores > self._parameters.episode_threshold)]

    def has_episode_in(self, start: float, end: float) -> bool:
        """Return whether a stored episode, of any recording, overlaps the times from `start` to `end`."""
        return any(e.times[0] - e.layout.window_s < end and e.times[-1] > start for e in self._episodes)

    def _compute_means(self, scaler: Scaler, metric: Metric) -> Float64Array:
        means = [_measure_episodes(windows, scaler, metric)[0] for windows in merge_episodes(self._episodes)]
        return np.concatenate([np.empty((0, len(metric.gains))), *means])

    def get_state(self) -> dict[str, Any]:
        layouts = list(dict.fromkeys(episode.layout for episode in self._episodes))
        episodes = [
            [layouts.index(episode.layout), episode.times, episode.elapsed_s, episode.values]
            for episode in self._episodes
        ]
        return {"layouts": [layout.to_json() for layout in layouts], "episodes": episodes}

    def set_state(self, state: dict[str, Any]) -> None:
        layouts = [Layout.from_json(fields) for fields in state["layouts"]]
        self._episodes = [Windows(layouts[index], *arrays) for index, *arrays in state["episodes"]]


def merge_episodes(episodes: Sequence[Windows]) -> Iterator[Windows]:
    """Yield one block for each run of `episodes` that have the same layout."""
    for layout, run in groupby(episodes, attrgetter("layout")):
        columns = zip(*((episode.times, episode.elapsed_s, episode.values) for episode in run), strict=True)
        yield Windows(layout, *map(np.concatenate, columns))


def _measure_episodes(
    windows: Windows, scaler: Scaler, metric: Metric
) -> tuple[Float64Array, Float64Array, Float64Array]:
    """Return each whole episode's mean row, total variance, and total variance estimated from its steps."""
    count, dim = len(windows) // NOVELTY_EPISODE_LENGTH, len(metric.gains)
    means, variances, noises = np.empty((count, dim)), np.empty(count), np.empty(count)
    batch_count = max(1, BATCH_VALUE_COUNT // (NOVELTY_EPISODE_LENGTH * dim))
    for first in range(0, count, batch_count):
        stop = min(first + batch_count, count)
        scaled = scaler(windows[first * NOVELTY_EPISODE_LENGTH : stop * NOVELTY_EPISODE_LENGTH])
        lib.teasense_measure_episodes(
            kernel.to_float32_pointer(scaled),
            *scaled.reshape(stop - first, NOVELTY_EPISODE_LENGTH, dim).shape,
            *map(kernel.to_float64_pointer, (metric.gains, means[first:], variances[first:], noises[first:])),
        )
    return means, variances, noises


def _shares_window(episode: Windows, windows: Windows, mask: NDArray[np.bool_]) -> bool:
    """Return whether `episode` has one of the masked `windows`. Recordings may share times, not values."""
    if episode.times[-1] < windows.times[0]:
        return False
    rows = np.minimum(windows.times.searchsorted(episode.times), len(windows) - 1)
    return bool(mask[rows].any()) and np.array_equal(windows.values[rows], episode.values, equal_nan=True)


def _score_novelty(means: Float64Array, metric: Metric) -> tuple[Float64Array, Float64Array]:
    """Return each row's minimum squared centroid distance in reference variances, and that variance."""
    variances = metric.reference_variances
    ratios = np.array([_compute_squared_norms(means - row) for row in metric.centroids]).T / variances
    return ratios.min(axis=1), variances[ratios.argmin(axis=1)]


def _compute_squared_norms(rows: Float64Array) -> Float64Array:
    """Return each row's sum of squares, omitting NaN. This overwrites `rows`."""
    rows[np.isnan(rows)] = 0
    return np.asarray(np.vecdot(rows, rows))
