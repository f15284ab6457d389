"""Active learning: select the episodes most worth labelling, each with the cluster that its label would name.

Candidates are stationary episodes of the stored windows. Selection is greedy facility location: each question
most increases the candidates' similarity to a labelled or selected episode, so any prefix is a good set.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from teasense.core.readings import Float32Array, Float64Array, Int32Array
from teasense.learning.clusters import EPISODE_LENGTH, ClusteringResult, compute_squared_distances, find_runs
from teasense.learning.neighbours import Codebook

MAX_CANDIDATES = 1200  # Selection compares every pair.
# In units of `noise_distance`:
KERNEL_WIDTH = 1.0  # Similarity falls to 1/e at this distance.
LABEL_RADIUS = 0.7  # A label applies to the episodes within this distance.
VARIANCE_RATIO = 1.5  # ratio of episode variance to first-difference variance at which stationarity is 1/e
DENSITY_EXPONENT = 0.5  # An hour of one context gets more questions than a minute, but not 60 times more.


@dataclass(frozen=True, eq=False)
class QuestionRanges:
    """Window index ranges in a `ClusteringResult`: of the question, and of each visit to its cluster."""

    start: int
    stop: int
    visits: list[tuple[int, int]]


def select_questions(
    clustering: ClusteringResult, prototypes: Sequence[Float32Array], count: int
) -> list[QuestionRanges]:
    """Return up to `count` questions, best first. `prototypes` has one array per labelled context."""
    length = min(EPISODE_LENGTH, len(clustering.scaled))
    scale = clustering.gains / np.float32(np.sqrt(clustering.noise_distance))
    start_indices, means, stationarity = _find_candidates(clustering, scale, length)
    if not len(start_indices):
        return []
    similarity = np.exp(-compute_squared_distances(means, means) / KERNEL_WIDTH)
    weights = stationarity / (similarity @ stationarity) ** DENSITY_EXPONENT
    labelled_means = [_average_prototypes(rows, clustering, length) for rows in prototypes]
    coverage = (
        np.exp(-compute_squared_distances(means, np.vstack(labelled_means)).min(axis=1) / KERNEL_WIDTH)
        if labelled_means
        else np.zeros(len(means))
    )

    selected: list[int] = []
    is_available = np.ones(len(start_indices), bool)
    while len(selected) < count and is_available.any():
        gains = stationarity * (weights @ np.maximum(similarity - coverage[:, None], 0))
        selected.append(best := int(np.where(is_available, gains, -1).argmax()))
        coverage = np.maximum(coverage, similarity[best])
        is_available &= np.abs(start_indices - start_indices[best]) >= length

    nearest, nearest_distances = Codebook(np.vstack([means[selected], *labelled_means])).find_nearest(
        clustering.episodes * scale, 1
    )
    assignments = np.where(nearest_distances < LABEL_RADIUS, nearest, np.int32(-1))[
        clustering.episode_indices, 0
    ]
    for index, candidate in enumerate(selected):
        assignments[start_indices[candidate] : start_indices[candidate] + length] = index
    starts, stops = find_runs(assignments, clustering.is_contiguous)
    is_long = stops - starts >= length
    return [
        QuestionRanges(
            start, start + length, list(zip(starts[is_visit].tolist(), stops[is_visit].tolist(), strict=True))
        )
        for index, start in enumerate(start_indices[selected].tolist())
        for is_visit in [is_long & (assignments[starts] == index)]
    ]


def _find_candidates(
    clustering: ClusteringResult, scale: Float32Array, length: int
) -> tuple[Int32Array, Float64Array, Float64Array]:
    """Return the start index, mean and stationarity (0 to 1) of gap-free episodes of `length` windows."""
    windows = clustering.scaled
    starts = np.arange(len(windows) - length + 1, dtype=np.int32)
    gap_counts = np.cumsum(~clustering.is_contiguous)
    starts = starts[gap_counts[starts] == gap_counts[starts + length - 1]]
    starts = starts[:: max(1, -(-len(starts) // MAX_CANDIDATES))]
    rows = np.clip(starts[:, None] + np.arange(-1, length + 1), 0, len(windows) - 1)
    padded = windows[rows] * scale
    variance = padded.var(axis=1, ddof=1).sum(axis=1, dtype=np.float64)
    noise = (np.diff(padded, axis=1) ** 2).mean(axis=1).sum(axis=1) / 2
    excess = np.maximum(variance / (noise + 0.01) - 1, 0) / (VARIANCE_RATIO - 1)
    stationarity = np.exp(-excess) / np.maximum(variance, 1) ** 2
    return starts, padded[:, 1:-1].mean(axis=1, dtype=np.float64), np.maximum(stationarity, 1e-9)


def _average_prototypes(prototypes: Float32Array, clustering: ClusteringResult, length: int) -> Float64Array:
    """Average a context's prototypes in groups of `length`, in the space of the candidates' means."""
    imputed = np.where(np.isfinite(prototypes), prototypes, clustering.means)
    parts = np.array_split(imputed, max(1, len(imputed) // length))
    centres: Float64Array = (
        np.array([part.mean(axis=0) for part in parts])
        * clustering.gains
        / np.sqrt(clustering.noise_distance)
    )
    return centres
