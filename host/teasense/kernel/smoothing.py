"""Exponential smoothing that decays by elapsed time, not by row."""

import numpy as np

from teasense import kernel
from teasense._kernel import lib
from teasense.core.readings import Float32Array, Float64Array


def compute_decay_factors(elapsed_s: Float64Array, memory_s: float) -> Float32Array:
    """Return the decay factor exp(-elapsed_s / memory_s) of each interval; 0 for a gap (infinity)."""
    if memory_s == 0:
        return np.zeros(len(elapsed_s), np.float32)
    return np.exp(-elapsed_s / memory_s).astype(np.float32)


def apply_exponential_smoothing(
    x: Float32Array, decay: Float32Array, gain: Float32Array, memory: Float32Array
) -> Float32Array:
    """Return memory = decay * memory + gain * x after each row, updating `memory` in place.

    NaN in `x` stays NaN, and a NaN in `memory` restarts from `x`.
    """
    rows = np.array(x, np.float32, order="C")
    lib.teasense_smooth_exponentially(
        kernel.to_float32_pointer(rows), *rows.shape, *map(kernel.to_float32_pointer, (decay, gain, memory))
    )
    return rows
