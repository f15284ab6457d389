"""Exact k nearest neighbours in a small codebook.

>>> indices, distances = Codebook([[0.0], [4.0]]).find_nearest([[3.0]], k=2)
>>> indices.tolist(), distances.tolist()
([[1, 0]], [[1.0, 9.0]])
"""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from teasense import kernel
from teasense._kernel import ffi, lib
from teasense.core.errors import TeasenseError
from teasense.core.readings import Float32Array

MAX_VECTORS = 2**20  # The search is exhaustive; a larger codebook would need an index.


class Codebook:
    """A copy of finite `vectors` (m, dim), searched by the squared distance sum((gain * (x - w))^2).

    A value of x that is NaN, infinite or (times its gain) beyond 1e15 is left out of that row's distances.
    A row's result does not depend on the rows around it. A 1-D x is a block of one row.
    """

    def __init__(
        self, vectors: ArrayLike, gains: ArrayLike | None = None, *, path: str | None = None
    ) -> None:
        array = kernel.to_float32_array(vectors, "vectors")
        if array.ndim != 2 or len(array) > MAX_VECTORS or not 1 <= array.shape[1] <= kernel.MAX_DIM:
            raise TeasenseError(
                f"a codebook holds up to {MAX_VECTORS:,} vectors of 1 to {kernel.MAX_DIM} dimensions, "
                f"not an array of shape {array.shape}"
            )
        self.size: int = array.shape[0]
        self.dim: int = array.shape[1]
        scale = kernel.validate_array(
            np.ones(self.dim) if gains is None else gains, (self.dim,), "gains"
        ).copy()
        scaled = kernel.validate_array(array, array.shape, "vectors") * scale
        self._buffers = {  # The struct does not keep its buffers alive.
            "vectors": kernel.to_float32_pointer(
                kernel.to_tiles(kernel.validate_array(scaled, array.shape, "vectors * gains"))
            ),
            "gains": kernel.to_float32_pointer(scale),
            "padding_penalty": kernel.to_float32_pointer(kernel.create_padding_penalty(self.size)),
        }
        sizes = {"path": kernel.select_path(path), "size": self.size, "dim": self.dim}
        self._codebook = ffi.new("teasense_knn_codebook *", sizes | self._buffers)

    def find_nearest(self, x: ArrayLike, k: int) -> tuple[NDArray[np.int32], Float32Array]:
        """Return indices and squared distances, shape (n, min(k, m)): sorted by distance, then index."""
        block = kernel.RowBlock(x, self.dim)
        if k < 1:
            raise TeasenseError(f"k must be at least 1, not {k}")
        k = min(k, self.size)
        indices = np.empty((block.count, k), np.int32)
        distances = np.empty((block.count, k), np.float32)
        if k:
            padded_size = kernel.round_up_to_tiles(self.size)
            scratch = kernel.to_float32_pointer(kernel.allocate_aligned(2 * (padded_size + self.dim)))
            keys = ffi.new("uint64_t[]", padded_size + k + 1)
            results = kernel.to_int32_pointer(indices), kernel.to_float32_pointer(distances)
            lib.teasense_find_nearest(self._codebook, *block.arguments, k, scratch, keys, *results)
        return indices, distances
