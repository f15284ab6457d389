"""Stores prototypes as small integers. The labeller and the novelty score decode the same table."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from teasense.core.readings import Float32Array, Float64Array

# Codes have 16 bits if the table then fits this size, and otherwise 8. With the program and the other
# constants, six contexts of six channels stay under 64 KB of flash either way.
TABLE_BYTES_PER_CONTEXT, MIN_CONTEXT_COUNT = 6000, 6


@dataclass(frozen=True)
class PrototypeCodes:
    """A value is offsets[group, input] + steps[group, input] * code. An offset is its group's mean."""

    bit_count: int
    codes: NDArray[np.int16]  # (prototypes of all groups, inputs)
    offsets: Float64Array
    steps: Float64Array

    @property
    def missing_code(self) -> int:
        return -(1 << self.bit_count - 1)


def quantise_prototypes(groups: Sequence[Float32Array], context_count: int) -> PrototypeCodes:
    """Each cue of each group has its own step, so the error is a fixed fraction of that group's spread."""
    budget_bytes = TABLE_BYTES_PER_CONTEXT * max(context_count, MIN_CONTEXT_COUNT)
    bit_count = 16 if 2 * sum(group.size for group in groups) <= budget_bytes else 8
    max_code = (1 << bit_count - 1) - 1
    codes, offsets, steps = [], [], []
    for group in groups:
        is_present = np.isfinite(group)
        offset = np.nansum(group, axis=0, dtype=np.float64) / np.maximum(is_present.sum(axis=0), 1)
        deviations = np.where(is_present, group - offset, 0)
        step = np.abs(deviations).max(axis=0) / max_code
        codes.append(np.where(is_present, np.rint(deviations / np.where(step, step, 1)), -max_code - 1))
        offsets.append(offset)
        steps.append(step)
    return PrototypeCodes(bit_count, np.vstack(codes).astype(np.int16), np.array(offsets), np.array(steps))
