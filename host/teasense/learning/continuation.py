"""Finds how far a labelled context continues beyond its label.

The context ends at the first change point. At a change point, the following windows are much further from
every earlier window than from each other. A context with recurring phases, such as stairs with landings, has
none, because each phase has an earlier occurrence. All thresholds are ratios of squared nearest-neighbour
distances.
"""

import numpy as np
from numpy.typing import NDArray

from teasense import kernel
from teasense._kernel import ffi, lib
from teasense.core.readings import Float64Array
from teasense.learning.parameters import ContinuationParameters


def count_continuing_windows(
    points: Float64Array,
    label_count: int,
    is_novel: NDArray[np.bool_],
    reference_variance: float,
    parameters: ContinuationParameters,
) -> int:
    """Return how many of the finite `points` after the first `label_count` precede a change point.

    `is_novel` marks the windows whose novelty score for the label's context is above its threshold.
    """
    count, dim = points.shape
    if not 0 < label_count < count:
        return 0
    # Deviations keep float32 precise.
    columns = np.ascontiguousarray((points - points[0]).T, np.float32)
    fields = {name: getattr(parameters, name) for name, _ in ffi.typeof("teasense_continuation").fields}
    change_point: int = lib.teasense_find_change_point(
        ffi.new("teasense_continuation *", fields),
        *(kernel.to_float32_pointer(columns), count, dim, label_count),
        ffi.from_buffer("uint8_t[]", np.ascontiguousarray(is_novel, np.bool_).reshape(count)),
        parameters.distance_floor * reference_variance,
        kernel.to_float32_pointer(np.empty(count * (count + 2), np.float32)),
    )
    return change_point - label_count
