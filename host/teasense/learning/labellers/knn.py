"""The default labeller: distance-weighted kNN over the prototypes.

Each context is represented by its own k nearest prototypes, so one with many labels cannot outvote one with
few. The distance of `unknown` is that of the novelty prototypes or the nearest context's rejection threshold,
whichever is smaller. A vote is (minimum distance / distance) ** VOTE_EXPONENT.
"""

from itertools import accumulate

import numpy as np

from teasense import kernel
from teasense._kernel import ffi, lib
from teasense.core.readings import Float32Array
from teasense.learning.labellers.base import PrototypeSet

VOTE_EXPONENT: int = lib.TEASENSE_VOTE_EXPONENT


class KnnLabeller:
    """`k` overrides the prototype set's `neighbour_count`. Not thread-safe."""

    def __init__(self, prototype_set: PrototypeSet, k: int | None = None, *, path: str | None = None) -> None:
        k = k or prototype_set.neighbour_count
        metric, parameters, groups = prototype_set.metric, prototype_set.parameters, prototype_set.prototypes
        self._context_count, self._dim = shape = len(groups), len(metric.gains)
        if prototype_set.novelty_prototypes is not None:
            groups = [*groups, prototype_set.novelty_prototypes]
        vectors = np.concatenate(groups, dtype=np.float32)
        has_valid_shapes = metric.variances.shape == shape and vectors.shape[1:] == (self._dim,)
        if not (has_valid_shapes and k > 0 and self._context_count and all(map(len, groups))):
            raise ValueError(
                "a labeller needs k > 0 and prototypes for each context of its metric "
                f"{metric.variances.shape}"
                f"; got k = {k} and shapes {[group.shape for group in groups]}"
            )
        vectors *= metric.gains.astype(np.float32)
        arrays = {
            "vectors": vectors,
            "gains": metric.gains,
            "missing_costs": parameters.missing_cue_cost * metric.variances.mean(axis=0),
            "variance_fractions": metric.variances.sum(axis=0) / metric.variances.sum(),
            "rejection_thresholds": prototype_set.rejection_threshold * metric.reference_variances,
        }
        self._fields = {  # The struct does not keep its buffers alive.
            "path": kernel.select_path(path),
            "dim": self._dim,
            "k": k,
            "context_count": self._context_count,
            "group_count": len(groups),
            "has_missing": bool(np.isnan(vectors).any()),
            "starts": ffi.new("int32_t[]", [0, *accumulate(map(len, groups))]),
            "novelty_distance_factor": parameters.novelty_distance_factor,
        } | {
            name: kernel.to_float32_pointer(np.ascontiguousarray(array, np.float32))
            for name, array in arrays.items()
        }
        self.kernel_prototypes = ffi.new("teasense_knn_prototypes *", self._fields)
        self._scratch = kernel.to_float32_pointer(
            kernel.allocate_aligned(kernel.TILE_SIZE * (2 * self._dim + k + 1 + len(groups)))
        )

    def compute_votes(self, x: Float32Array) -> Float32Array:
        return self._score_rows(x, as_votes=True)

    def compute_distances(self, x: Float32Array) -> Float32Array:
        """Return mean squared distances to the k nearest prototypes, shape (rows, 1 + contexts)."""
        return self._score_rows(x, as_votes=False)

    def _score_rows(self, x: Float32Array, as_votes: bool) -> Float32Array:
        rows = kernel.RowBlock(x, self._dim)
        scores = np.empty((rows.count, 1 + self._context_count), np.float32)
        lib.teasense_score_contexts(
            self.kernel_prototypes,
            *rows.arguments,
            as_votes,
            self._scratch,
            kernel.to_float32_pointer(scores),
        )
        return scores
