"""Runs of windows in which a channel repeats one value, and the rule that declares it stuck."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from teasense import kernel
from teasense._kernel import ffi, lib
from teasense.core.readings import Float32Array, Int32Array

STUCK_RULE_DTYPE = kernel.get_struct_dtype("teasense_stuck_rule")
NEVER_STUCK = 2**62  # a `min_run_length` that no run reaches


def count_constant_runs(
    cues: Float32Array, columns: Int32Array, last_means: Float32Array, last_run_lengths: NDArray[np.int64]
) -> tuple[Float32Array, NDArray[np.int64]]:
    """Return means and run lengths of shape (windows, channels), and update both `last_` arrays in place.

    `columns`, of shape (channels, 2), has each channel's mean and variance column in `cues`, or -1.
    """
    shape = len(cues), len(columns)
    means, run_lengths = np.empty(shape, np.float32), np.empty(shape, np.int64)
    lib.teasense_count_constant_runs(
        *kernel.RowBlock(cues, cues.shape[1]).arguments,
        kernel.to_int32_pointer(columns),
        len(columns),
        kernel.to_float32_pointer(last_means),
        ffi.from_buffer("int64_t[]", last_run_lengths),
        kernel.to_float32_pointer(means),
        ffi.from_buffer("int64_t[]", run_lengths),
    )
    return means, run_lengths


def apply_stuck_rules(
    rules: NDArray[Any], means: Float32Array, run_lengths: NDArray[np.int64]
) -> NDArray[np.bool_]:
    """Return whether each channel is stuck in each window. `rules` has a STUCK_RULE_DTYPE for each."""
    is_stuck = np.empty(means.shape, np.bool_)
    lib.teasense_find_stuck_channels(
        ffi.from_buffer("teasense_stuck_rule[]", rules),
        len(rules),
        kernel.to_float32_pointer(means),
        kernel.to_int64_pointer(run_lengths),
        len(means),
        ffi.from_buffer("uint8_t[]", is_stuck),
    )
    return is_stuck
