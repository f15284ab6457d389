"""Scores clips by their cues: the one model behind `ContextClassifier` and `teasense classify`.

A context's score is a kernel ridge regression on all cues, less the weighted logarithm of the kNN labeller's
distance on the window cues. The constants were chosen on clips cut from the sets of docs/measurements.md.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from teasense.core.readings import Float32Array, Float64Array
from teasense.cues import Cue
from teasense.learning.labellers import PrototypeSet
from teasense.learning.labellers.knn import KnnLabeller
from teasense.learning.metric import fit_metric
from teasense.learning.parameters import DEFAULT_PARAMETERS
from teasense.learning.scaling import CLIP_RANGE, MIN_RELATIVE_SPAN, Scale

# With more clips than the first, the kernel is spanned by the second (Nyström), so cost grows linearly.
MAX_EXACT_COUNT, LANDMARK_COUNT = 1024, 512
KERNEL_DECAY = 0.5  # per standard deviation of the weighted cues
RIDGE = 0.003
MAX_Z_SCORE = 4.0
MIN_BETWEEN_VARIANCE, WITHIN_VARIANCE_FLOOR = 0.01, 0.25  # of a standardised cue: they bound its weight
LABELLER_WEIGHT = 0.1
SHARPNESS = 7.5  # from scores to log odds
BATCH_ROW_COUNT = 512


class ClipModel:
    """Fitted to `cues` (clips, cues), whose first columns are `window_cues`. NaN marks a missing cue.

    `context_indices` has each of 0 to its maximum at least once.
    """

    def __init__(
        self, window_cues: Sequence[Cue], cues: Float32Array, context_indices: NDArray[np.intp]
    ) -> None:
        self._context_count = int(context_indices.max()) + 1
        members = [np.flatnonzero(context_indices == index) for index in range(self._context_count)]
        self._fit_labeller(window_cues, cues[:, : len(window_cues)], members)
        targets = (context_indices[:, None] == np.arange(self._context_count)).astype(np.float32)
        points = self._fit_weights(cues, targets)
        self._priors = targets.mean(axis=0)
        self._fit_regression(points, targets - self._priors, members)

    def compute_scores(self, cues: Float32Array) -> Float64Array:
        """Return log odds, shape (clips, contexts). A clip's row is independent of the other clips."""
        scores = np.empty((len(cues), self._context_count))
        labeller = KnnLabeller(self._prototypes)  # It holds C pointers, so it cannot be pickled.
        for start in range(0, len(cues), BATCH_ROW_COUNT):
            batch = cues[start : start + BATCH_ROW_COUNT]
            similarities = self._compute_similarities(self._standardise(batch) * self._weights)
            distances = labeller.compute_distances(self._scale(batch[:, : len(self._low)]))[:, 1:]
            scores[start : start + BATCH_ROW_COUNT] = (
                similarities @ self._coefficients
                + self._priors
                - LABELLER_WEIGHT * np.log(np.clip(distances, 1e-6, 1e30))
            )
        return SHARPNESS * scores

    def _fit_labeller(
        self, cues: Sequence[Cue], values: Float32Array, members: list[NDArray[np.intp]]
    ) -> None:
        low, high = np.nan_to_num(np.fmin.reduce(values)), np.nan_to_num(np.fmax.reduce(values))
        self._low = low
        self._span = np.maximum(
            high - low, MIN_RELATIVE_SPAN * np.abs(low) + np.float32(MIN_RELATIVE_SPAN**4)
        )
        count = DEFAULT_PARAMETERS.sampled.prototype_count
        groups = [self._scale(values[_sample_evenly(rows, count)]) for rows in members]
        span = self._span.astype(np.float64)
        metric = fit_metric(cues, groups, Scale(low.astype(np.float64), span, span, np.ones(len(span))))
        self._prototypes = PrototypeSet(groups, None, metric)

    def _scale(self, values: Float32Array) -> Float32Array:
        with np.errstate(over="ignore"):
            return np.asarray(np.clip((values - self._low) / self._span, *CLIP_RANGE))

    def _fit_weights(self, cues: Float32Array, targets: Float32Array) -> Float32Array:
        """Weight each cue by its ratio of between- to within-context deviation. Return the weighted cues."""
        is_missing = np.isnan(cues)
        counts = np.maximum(len(cues) - np.count_nonzero(is_missing, axis=0), 1)
        centred = cues.copy()
        centred[is_missing] = 0
        self._means = (centred.sum(axis=0, dtype=np.float64) / counts).astype(np.float32)
        centred -= self._means
        centred[is_missing] = 0
        deviations = np.sqrt(np.einsum("ij,ij->j", centred, centred, dtype=np.float64) / counts)
        is_varying = deviations > MIN_RELATIVE_SPAN * np.abs(self._means) + 1e-20
        self._gains = (is_varying / np.maximum(deviations, 1e-20)).astype(np.float32)
        points, sizes = self._standardise(cues), targets.sum(axis=0)
        total = np.einsum("ij,ij->j", points, points) / len(points)
        explained = (np.square(targets.T @ points) / sizes[:, None]).sum(axis=0) / len(points)
        within = np.maximum(total - explained, 0) * len(points) / max(len(points) - len(sizes), 1)
        ratios = np.maximum(total - within, MIN_BETWEEN_VARIANCE) / (within + WITHIN_VARIANCE_FLOOR)
        self._weights = np.sqrt(ratios / max(ratios @ total, 1e-12)).astype(np.float32)
        points *= self._weights
        return points

    def _standardise(self, cues: Float32Array) -> Float32Array:
        with np.errstate(over="ignore"):
            scores: Float32Array = cues - self._means
            scores *= self._gains
        scores[np.isnan(scores)] = 0
        return np.clip(scores, -MAX_Z_SCORE, MAX_Z_SCORE, out=scores)

    def _fit_regression(
        self, points: Float32Array, targets: Float32Array, members: list[NDArray[np.intp]]
    ) -> None:
        is_exact = len(points) <= MAX_EXACT_COUNT
        quota = max(1, LANDMARK_COUNT // len(members))
        rows = slice(None) if is_exact else np.concatenate([_sample_evenly(m, quota) for m in members])
        # Single precision would make a distance near zero depend on the order of a matrix product's sums.
        landmarks: NDArray[np.floating] = points[rows].astype(np.float64 if is_exact else np.float32)
        # A point, its squared norm and 1, times these columns, give its scaled squared distances.
        norms = np.einsum("ij,ij->i", landmarks, landmarks)
        self._landmark_terms = KERNEL_DECAY**2 * np.vstack([-2 * landmarks.T, np.ones_like(norms), norms])
        gram = self._compute_similarities(points[rows]).astype(np.float64)
        identity = np.eye(len(gram))
        if is_exact:
            self._coefficients = np.linalg.solve(gram + RIDGE * identity, targets)
            return
        # Centred similarities keep the normal equations well conditioned in single precision.
        offsets = gram.mean(axis=0).astype(np.float32)
        normal, moments = RIDGE * (gram + identity), np.zeros((len(gram), targets.shape[1]))
        sums = np.zeros(len(gram))
        for start in range(0, len(points), 4 * BATCH_ROW_COUNT):
            batch = slice(start, start + 4 * BATCH_ROW_COUNT)
            similarities = self._compute_similarities(points[batch]) - offsets
            normal += similarities.T @ similarities
            moments += similarities.T @ targets[batch]
            sums += similarities.sum(axis=0)
        means = sums / len(points)
        self._coefficients = np.linalg.solve(normal - np.outer(sums, means), moments)
        self._priors = self._priors - (offsets + means) @ self._coefficients

    def _compute_similarities(self, points: np.ndarray) -> np.ndarray:
        """Return exp(-KERNEL_DECAY * distance) to each landmark."""
        terms = np.empty((len(points), len(self._landmark_terms)), self._landmark_terms.dtype)
        terms[:, :-2], terms[:, -1] = points, 1
        terms[:, -2] = np.einsum("ij,ij->i", terms[:, :-2], terms[:, :-2])
        result: np.ndarray = terms @ self._landmark_terms
        np.sqrt(np.abs(result, out=result), out=result)  # Rounding can make a zero distance negative.
        return np.exp(np.negative(result, out=result), out=result)


def convert_to_probabilities(scores: Float64Array) -> Float64Array:
    """Return the softmax of each row of `scores`."""
    odds: Float64Array = np.exp(scores - scores.max(axis=1, keepdims=True))
    return odds / odds.sum(axis=1, keepdims=True)


def _sample_evenly(rows: NDArray[np.intp], max_count: int) -> NDArray[np.intp]:
    return rows if len(rows) <= max_count else rows[np.arange(max_count) * len(rows) // max_count]
