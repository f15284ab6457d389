"""Density-peak clustering of windows, which gives the user candidates to label.

Windows with the same winner in every map form a cell, and a cell's density is a kernel-weighted window count.
Each cell joins the nearest denser cell; a cell with none nearby is the peak of a cluster.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from teasense.core.readings import Float32Array, Float64Array, Int32Array
from teasense.cues import Windows
from teasense.learning.learner import Learner
from teasense.learning.neighbours import Codebook

EPISODE_LENGTH = 5  # windows that are averaged to reduce noise
MAX_CELLS = 1500  # The peak search compares every pair.
# In units of `noise_distance`:
KERNEL_WIDTH, MAX_LINK_DISTANCE = 0.15, 0.35
VOTE_SAMPLE_SIZE = 48  # per cluster or unit: recognising a window costs far more than finding its winner
SUMMARY_SAMPLE_SIZE = 2000  # windows that estimate a mean or range well enough for a description
CHUNK_VALUES = 1 << 17  # Values per chunk: they fit the CPU cache, and a day's cues are never copied.


@dataclass(frozen=True, eq=False)
class ClusteringResult:
    """Stored windows in chronological order, at the current scale, with their clusters."""

    starts: Float64Array
    ends: Float64Array
    is_contiguous: NDArray[np.bool_]  # whether a window follows the one before with no gap
    scaled: Float32Array  # (window, input)
    means: Float32Array  # (input,)
    episodes: Float32Array  # (episode, input): the means that represent at least one window
    episode_indices: Int32Array  # each window's episode
    gains: Float32Array  # (input,)
    noise_distance: float  # the median squared distance between adjacent windows, after the gains
    winners: Int32Array  # (window, map)
    cluster_ids: Int32Array  # each window's cluster; -1 in runs shorter than an episode
    learner: Learner

    @cached_property
    def ranges(self) -> Float64Array:
        """The 2% and 98% quantiles of each input, shape (2, inputs)."""
        return np.quantile(
            self.scaled[:: max(1, len(self.scaled) // SUMMARY_SAMPLE_SIZE)], [0.02, 0.98], axis=0
        )

    def classify_groups(self, groups: Int32Array, group_count: int) -> Int32Array:
        """Return each group's majority decision as an index into the learner's `names`; 0 if it is empty.

        `groups` has each window's group, below `group_count`, or -1.
        """
        sizes = np.bincount(groups + 1, minlength=group_count + 1)
        members = np.split(np.argsort(groups, kind="stable"), np.cumsum(sizes)[:-1])[1:]
        rows = np.concatenate(
            [
                np.empty(0, np.intp),
                *(subsample_evenly(indices, VOTE_SAMPLE_SIZE) for indices in members if len(indices)),
            ]
        )
        votes = np.zeros((group_count, len(self.learner.names)), np.int32)
        for chunk in _iter_chunks(len(rows), self.scaled.shape[1]):
            np.add.at(votes, (groups[rows[chunk]], self.learner.classify_rows(self.scaled[rows[chunk]])), 1)
        majority: Int32Array = votes.argmax(axis=1).astype(np.int32)
        return majority


def cluster_windows(learner: Learner, blocks: list[Windows]) -> ClusteringResult:
    """Cluster the windows of `blocks`, emptying that list so that a day's cues are not held twice."""
    ends = np.concatenate(
        [block.times + (0 if block.layout.window_s else block.layout.step_s) for block in blocks]
    )
    starts = np.concatenate([block.times - block.layout.window_s for block in blocks])
    is_contiguous = np.isfinite(np.concatenate([block.elapsed_s for block in blocks]))
    scaled, means = _scale_and_impute(learner, blocks)
    gains = _fit_gains(learner, scaled)
    episodes, episode_indices = _smooth_by_episode(scaled)
    winners = find_weighted_winners(learner, episodes, gains)
    noise_distance = _estimate_noise(
        scaled, gains, episodes[subsample_evenly(episode_indices, SUMMARY_SAMPLE_SIZE)]
    )
    cluster_ids = _cluster_episodes(
        winners, episodes, np.bincount(episode_indices), gains / np.float32(np.sqrt(noise_distance))
    )
    cluster_ids = _drop_short_runs(cluster_ids[episode_indices], is_contiguous)
    return ClusteringResult(
        starts,
        ends,
        is_contiguous,
        scaled,
        means,
        episodes,
        episode_indices,
        gains,
        noise_distance,
        winners[episode_indices],
        cluster_ids,
        learner,
    )


def subsample_evenly(rows: np.ndarray, max_count: int) -> np.ndarray:
    """Return at most `max_count` evenly spaced entries of `rows`."""
    return rows if len(rows) <= max_count else rows[np.linspace(0, len(rows) - 1, max_count).astype(np.intp)]


def find_weighted_winners(learner: Learner, scaled: Float32Array, gains: Float32Array) -> Int32Array:
    """Return the nearest units under `gains`, shape (rows, maps)."""
    codebooks = [
        (Codebook(cue_map.codebook, gains[cue_map.columns]), cue_map.columns)
        for cue_map in learner.hierarchy.maps
    ]
    return np.hstack([codebook.find_nearest(scaled[:, columns], 1)[0] for codebook, columns in codebooks])


def find_runs(values: Int32Array, is_contiguous: NDArray[np.bool_]) -> tuple[Int32Array, Int32Array]:
    """Return the start and stop indices of each gap-free run of equal values."""
    starts = np.flatnonzero(np.append(True, (values[1:] != values[:-1]) | ~is_contiguous[1:])).astype(
        np.int32
    )
    return starts, np.concatenate((starts[1:], [len(values)]), dtype=np.int32)


def _iter_chunks(row_count: int, width: int) -> Iterator[slice]:
    chunk_size = max(1, CHUNK_VALUES // width)
    return (slice(start, min(start + chunk_size, row_count)) for start in range(0, row_count, chunk_size))


def _scale_and_impute(learner: Learner, blocks: list[Windows]) -> tuple[Float32Array, Float32Array]:
    """Return the scaled windows with missing values imputed by the column means, and those means."""
    for block in blocks:
        learner.register_cues(block.layout.cues)
    scaled = np.empty((sum(map(len, blocks)), len(learner.inputs)), np.float32)
    sums, counts, start = np.zeros(scaled.shape[1]), np.zeros(scaled.shape[1]), 0
    while blocks:
        values = learner.scale_windows(blocks.pop(0))
        is_finite = np.isfinite(values)
        sums += values.sum(axis=0, where=is_finite)
        counts += is_finite.sum(axis=0)
        scaled[start : start + len(values)] = values
        start += len(values)
    means = (sums / np.maximum(counts, 1)).astype(np.float32)
    for rows in _iter_chunks(*scaled.shape):
        np.copyto(scaled[rows], means, where=~np.isfinite(scaled[rows]))
    return scaled, means


def _fit_gains(learner: Learner, scaled: Float32Array) -> Float32Array:
    """Fit the labeller's metric with short episodes as classes, and return its gains."""
    starts = np.unique(np.linspace(0, max(0, len(scaled) - EPISODE_LENGTH), 200).astype(np.intp))
    return learner.fit_metric([scaled[start : start + EPISODE_LENGTH] for start in starts]).gains.astype(
        np.float32
    )


def _smooth_by_episode(scaled: Float32Array) -> tuple[Float32Array, Int32Array]:
    """Represent each window by the mean of its lowest-variance episode, which preserves transitions.

    Adjacent windows mostly share one, so return the distinct means and each window's index into them.
    """
    if len(scaled) < EPISODE_LENGTH:
        return scaled, np.arange(len(scaled), dtype=np.int32)
    count, width = len(scaled) - EPISODE_LENGTH + 1, scaled.shape[1]
    shifted = [scaled[shift : shift + count] for shift in range(EPISODE_LENGTH)]

    def compute_means(rows: slice | np.ndarray) -> Float32Array:
        return sum((view[rows] for view in shifted[1:]), shifted[0][rows]) / np.float32(EPISODE_LENGTH)

    variances = np.empty(count, np.float32)
    for rows in _iter_chunks(count, width):
        means = compute_means(rows)
        variances[rows] = sum(_sum_squares(view[rows] - means) for view in shifted)
    candidates = np.clip(np.arange(len(scaled))[:, None] - np.arange(EPISODE_LENGTH), 0, count - 1)
    best = candidates[np.arange(len(scaled)), variances[candidates].argmin(axis=1)]
    starts, indices = np.unique(best, return_inverse=True)
    episodes = np.empty((len(starts), width), np.float32)
    for rows in _iter_chunks(len(starts), width):
        episodes[rows] = compute_means(starts[rows])
    return episodes, indices.astype(np.int32)


def _sum_squares(rows: np.ndarray) -> np.ndarray:
    squares: np.ndarray = np.einsum("ij,ij->i", rows, rows)
    return squares


def _estimate_noise(scaled: Float32Array, gains: Float32Array, episodes: Float32Array) -> float:
    steps = [_sum_squares(scaled[:1] * gains)]
    for rows in _iter_chunks(len(scaled) - 1, len(gains)):
        steps.append(_sum_squares((scaled[1:][rows] - scaled[rows]) * gains))
    floor = 1e-3 * float((episodes * gains).var(axis=0).sum())
    return max(float(np.median(np.concatenate(steps))), floor, 1e-12)


def _cluster_episodes(
    winners: Int32Array, episodes: Float32Array, window_counts: NDArray[np.intp], gains: Float32Array
) -> Int32Array:
    """Return each episode's cluster. `window_counts` is the number of windows that each represents."""
    cells = np.zeros(len(winners), np.intp)
    for units in winners.T:
        cells = np.unique(cells * (int(units.max()) + 1) + units, return_inverse=True)[1]
    cell_counts = np.bincount(cells, window_counts)
    largest = np.argsort(-cell_counts, kind="stable")[:MAX_CELLS]
    # Use the mean of a cell's windows: a unit's weights are biased towards its neighbours.
    sums = np.column_stack([np.bincount(cells, window_counts * values)[largest] for values in episodes.T])
    centres = sums / cell_counts[largest, None]
    nearest = Codebook(centres, gains).find_nearest(episodes, 1)[0][:, 0]
    return _find_density_peaks(centres * gains, np.bincount(nearest, window_counts, len(largest)))[nearest]


def _find_density_peaks(centres: Float64Array, counts: np.ndarray) -> Int32Array:
    densities = np.concatenate(
        [
            np.exp(-compute_squared_distances(centres[rows], centres) / KERNEL_WIDTH) @ counts
            for rows in _iter_chunks(len(counts), len(counts))
        ]
    )
    order = np.argsort(-densities, kind="stable")
    ranked, peaks = centres[order], np.arange(len(centres), dtype=np.int32)
    for ranks in _iter_chunks(len(order), len(order)):
        for rank, row in enumerate(
            compute_squared_distances(ranked[ranks], ranked[: ranks.stop]), ranks.start
        ):
            if rank and row[parent := row[:rank].argmin()] < MAX_LINK_DISTANCE:
                peaks[order[rank]] = peaks[order[parent]]
    return peaks


def compute_squared_distances(a: np.ndarray, b: np.ndarray) -> Float64Array:
    """Return the squared distances between rows, shape (len(a), len(b))."""
    a, b = a - b[0].astype(np.float64), b - b[0].astype(np.float64)
    squares: Float64Array = -2 * a @ b.T
    squares += _sum_squares(a)[:, None]
    squares += _sum_squares(b)
    return np.maximum(squares, 0, out=squares)


def _drop_short_runs(clusters: Int32Array, is_contiguous: NDArray[np.bool_]) -> Int32Array:
    starts, stops = find_runs(clusters, is_contiguous)
    return np.where(np.repeat(stops - starts, stops - starts) >= EPISODE_LENGTH, clusters, np.int32(-1))
