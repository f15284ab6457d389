"""Ticks: the whole minutes at which an event source is evaluated without an event."""

import numpy as np
from numpy.typing import NDArray

from teasense import kernel
from teasense._kernel import ffi, lib
from teasense.core.clock import DAY_S
from teasense.core.readings import Float32Array, Float64Array

TICK_S = 60.0
# After a day nothing is left to decay, and a year mistyped in a log must not cost half a million ticks.
MAX_SILENCE_S = DAY_S


def compute_tick_times(times: Float64Array, previous_time: float, start: float, end: float) -> Float64Array:
    """Return the ticks in (`start`, `end`] within `MAX_SILENCE_S` after `previous_time` or one of `times`."""
    times_pointer = kernel.to_float64_pointer(np.ascontiguousarray(times, np.float64))
    arguments = times_pointer, len(times), previous_time, start, end, TICK_S, MAX_SILENCE_S
    ticks = np.empty(lib.teasense_list_ticks(*arguments, ffi.NULL))
    lib.teasense_list_ticks(*arguments, kernel.to_float64_pointer(ticks))
    return ticks


def insert_ticks(
    times: Float64Array, values: Float32Array, ticks: Float64Array
) -> tuple[Float64Array, Float32Array, NDArray[np.bool_]]:
    """Return `times` and `values` with a row of NaN at each tick, and the mask of those rows."""
    row_count, column_count = len(times) + len(ticks), values.shape[1]
    merged_times, is_tick = np.empty(row_count), np.empty(row_count, bool)
    merged_values = np.empty((row_count, column_count), np.float32)
    lib.teasense_insert_ticks(
        kernel.to_float64_pointer(np.ascontiguousarray(times, np.float64)),
        kernel.to_float32_pointer(np.ascontiguousarray(values, np.float32)),
        len(times),
        column_count,
        kernel.to_float64_pointer(ticks),
        len(ticks),
        kernel.to_float64_pointer(merged_times),
        kernel.to_float32_pointer(merged_values),
        ffi.from_buffer("uint8_t[]", is_tick),
    )
    return merged_times, merged_values, is_tick
