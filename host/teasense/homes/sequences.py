"""Operations on arrays with one entry per event. Each is several times faster than its obvious NumPy form."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from teasense.core.readings import Float64Array, Int32Array


def mark_run_starts(values: NDArray[Any]) -> NDArray[np.bool_]:
    """Return the mask of the `values` that differ from their predecessor. It includes the first."""
    is_start = np.ones(len(values), bool)
    np.not_equal(values[1:], values[:-1], out=is_start[1:])
    return is_start


def count_cumulatively(mask: NDArray[np.bool_]) -> Int32Array:
    """Return the number of true entries up to and including each position."""
    return np.cumsum(mask, dtype=np.int32)


def fill_forward(mask: NDArray[np.bool_], values: NDArray[Any], initial: float) -> NDArray[Any]:
    """Return, for each position, the value at the latest true `mask` up to it, or else `initial`."""
    selected = np.concatenate((np.array([initial], values.dtype), values.compress(mask)))
    return selected.take(count_cumulatively(mask))


def compute_remainders(values: Float64Array, period: float) -> Float64Array:
    """Return `values % period`."""
    return values - np.floor(values / period) * period
