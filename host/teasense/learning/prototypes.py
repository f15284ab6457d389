"""Reduces a context's labelled windows to prototypes."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from teasense import kernel
from teasense._kernel import lib
from teasense.core.readings import Float32Array, Float64Array
from teasense.cues import Windows

KMEANS_ITERATION_COUNT = 4


def sample_indices(
    windows: Windows, count: int, idle_row_weight: float, repeat_count: int
) -> NDArray[np.intp]:
    """Return up to `count` row indices, evenly spread in time, and each at most `repeat_count` times."""
    order = windows.times.argsort(kind="stable").repeat(repeat_count)
    cumulative = np.where(windows.times[order] % windows.layout.step_s == 0, idle_row_weight, 1.0).cumsum()
    indices = cumulative.searchsorted((np.arange(count) + 0.5) * cumulative[-1] / count, "right")
    return order[sorted(set(indices.tolist()))]


def compute_centroids(rows: Float32Array, gains: Float64Array, count: int) -> Float32Array:
    """Return `count` k-means centroids of the finite `rows` under `gains`, from evenly spaced seeds."""
    origin, float32_gains = rows[len(rows) // 2], gains.astype(np.float32)
    # Deviations keep float32 precise, and a constant cue exact.
    deviations = np.subtract(rows, origin, dtype=np.float32, order="C")
    points = deviations * float32_gains
    centroids = deviations[((np.arange(count) + 0.5) * len(rows) / count).astype(np.intp)]
    for _ in range(KMEANS_ITERATION_COUNT):
        centres = centroids * float32_gains
        distances = points @ (-2 * centres).T
        distances += np.vecdot(centres, centres)
        assignments, sums = distances.argmin(axis=1).astype(np.int32), np.zeros_like(centroids)
        pointers = kernel.to_int32_pointer(assignments), kernel.to_float32_pointer(sums)
        lib.teasense_sum_groups(kernel.to_float32_pointer(deviations), *deviations.shape, *pointers)
        sizes = np.bincount(assignments, minlength=count).astype(np.float32)[:, None]
        np.divide(sums, sizes, out=centroids, where=sizes > 0)
    return np.asarray(centroids + origin)


def impute_means(rows: Float64Array) -> Float64Array:
    """Replace each NaN by its column's mean. A column with no value stays NaN."""
    is_finite = np.isfinite(rows)
    if is_finite.all():
        return rows
    with np.errstate(invalid="ignore"):
        return np.where(is_finite, rows, np.nansum(rows, axis=0) / is_finite.sum(axis=0))


def allocate_quotas(sizes: Sequence[int], total: int) -> list[int]:
    """Split `total` equally among blocks of `sizes` rows; larger blocks get what smaller ones cannot use."""
    quotas = [0] * len(sizes)
    for rank, index in enumerate(sorted(range(len(sizes)), key=sizes.__getitem__)):
        quotas[index] = min(sizes[index], max(1, total // (len(sizes) - rank)))
        total -= quotas[index]
    return quotas
