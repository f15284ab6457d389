"""Which taught contexts remain separable when some cues are missing."""

import numpy as np
from numpy.typing import NDArray

from teasense.core.readings import Float64Array
from teasense.learning.labellers.base import PrototypeSet


class Separability:
    """Pairwise statistics of the contexts' centroids under the prototype set's metric."""

    def __init__(self, prototype_set: PrototypeSet) -> None:
        self._metric, self._parameters = prototype_set.metric, prototype_set.parameters
        counts = np.array([len(rows) for rows in prototype_set.prototypes]) / self._parameters.overlap_factor
        self._sampling_variances = self._metric.variances / np.maximum(counts - 1, 1)[:, None]

    def is_required(self, missing: NDArray[np.bool_]) -> bool:
        """Return whether any context depends on the cues in the mask `missing`, shape (cues,)."""
        return any(self._compare(index, missing)[0].any() for index in range(len(self._metric.centroids)))

    def find_ambiguous(self, missing: NDArray[np.bool_]) -> NDArray[np.bool_]:
        """Return a mask, shape (contexts,), of the contexts that only the `missing` cues distinguish."""
        comparisons = (self._compare(index, missing) for index in range(len(self._metric.centroids)))
        return np.array([(dependent & ~separable).any() for dependent, separable in comparisons])

    def _compare(self, index: int, missing: NDArray[np.bool_]) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
        """For context `index` against each context: whether the pair depends on the `missing` cues, and
        whether the other cues separate it."""
        centroids, variances, parameters = self._metric.centroids, self._metric.variances, self._parameters
        taught = np.isfinite(centroids[index])
        if len(centroids) == 1 or not (taught & ~missing).any():
            # Each cue of a single context distinguishes it from `unknown`.
            return np.array([(taught & missing).any()]), np.array([False])
        squared: Float64Array = np.nan_to_num((centroids - centroids[index]) ** 2)
        chance = parameters.chance_margin * (self._sampling_variances + self._sampling_variances[index])
        excess = np.where(squared > 0, squared - chance, 0)
        lost, remaining = (np.maximum(excess[:, mask].sum(axis=1), 0) for mask in (missing, ~missing))
        # The variance along the line between the centroids, times their squared distance.
        noise = (squared * (variances + variances[index]) / 2)[:, ~missing].sum(axis=1)
        separable = remaining**2 > parameters.min_separation**2 * noise
        return lost > parameters.min_dependence * (lost + remaining), separable
