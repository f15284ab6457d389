"""Column statistics of several groups of rows, such as the contexts' prototypes, in one pass over all."""

from collections.abc import Sequence

import numpy as np

from teasense import kernel
from teasense._kernel import ffi, lib
from teasense.core.readings import Float32Array, Float64Array


class RowGroups:
    """`rows` concatenates the non-empty `groups`, each of shape (rows, columns)."""

    def __init__(self, groups: Sequence[Float32Array | Float64Array]) -> None:
        self.rows: Float64Array = np.concatenate(groups, dtype=np.float64)
        self.sizes = np.array(list(map(len, groups)), np.int32)

    def compute_moments(self, rows: Float64Array | None = None) -> tuple[Float64Array, Float64Array]:
        """Return the means and variances of the finite values, or NaN, each of shape (groups, columns).

        `rows`, which parallel `self.rows`, replace them.
        """
        rows = np.ascontiguousarray(self.rows if rows is None else rows, np.float64)
        if len(rows) != len(self.rows):
            raise ValueError(f"rows must have length {len(self.rows)}, not {len(rows)}")
        shape = len(self.sizes), rows.shape[1]
        means, variances = np.empty(shape), np.empty(shape)
        lib.teasense_compute_group_moments(
            *(kernel.to_float64_pointer(rows), kernel.to_int32_pointer(self.sizes), *shape),
            ffi.new("double[]", shape[1]),
            *map(kernel.to_float64_pointer, (means, variances)),
        )
        return means, variances
