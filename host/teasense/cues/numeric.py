"""Cues of a home's numeric sensors and their usage channels. Their readings are not events."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from teasense.core.readings import Channel, Float32Array, Float64Array
from teasense.cues.cue import Cue
from teasense.cues.sample_hold import SampleHold
from teasense.kernel.smoothing import apply_exponential_smoothing, compute_decay_factors

TREND_MEMORY_S = 300.0  # Humidity rises for as long as a shower runs, and stays high for far longer.
# A cue is 0 only while its sensor has no reading, so the labeller can tell which labels predate the sensor.
NONZERO_OFFSET = np.float32(1e-12)


def create_numeric_cues(channels: Sequence[Channel], group: str) -> list[Cue]:
    """Each has a range of its own, which the labeller takes from the labels."""
    states = [Cue(c.name, "state", c.name, group, power=1, weight=0.5) for c in channels]
    trends = [Cue(c.name, "trend", c.name, group, power=1, weight=2.0) for c in channels if not c.binary]
    return states + trends


class NumericCues:
    """`state` is the latest value. `trend` is its difference from its exponential moving average."""

    def __init__(self, channels: Sequence[Channel]) -> None:
        self._names = [channel.name for channel in channels]
        self._has_trend = np.array([not channel.binary for channel in channels], bool)
        self._hold = SampleHold(np.full(len(channels), np.inf))
        self._averages = np.full(len(channels), np.nan, np.float32)

    def compute_cues(
        self, times: Float64Array, values: Float32Array, is_output: NDArray[np.bool_], elapsed_s: Float64Array
    ) -> Float32Array:
        """Return the cues at the rows of `is_output`, which are `elapsed_s` apart."""
        held = self._hold.get_latest(times, values)[0][is_output]
        decay = compute_decay_factors(elapsed_s, TREND_MEMORY_S)
        trends = held - apply_exponential_smoothing(held, decay, 1 - decay, self._averages)
        held[np.isnan(held) & ~self._has_trend] = 0  # A usage channel is off until its first event.
        cues = np.concatenate([held, trends[:, self._has_trend]], axis=1)
        return np.asarray(np.nan_to_num(cues + NONZERO_OFFSET))

    def get_state(self) -> dict[str, Any]:
        return {"names": self._names, "averages": self._averages.copy()} | self._hold.get_state()

    def set_state(self, state: dict[str, Any]) -> None:
        own_indices, stored_indices = find_shared_indices(self._names, state["names"])
        arrays = self._hold.get_state() | {"averages": self._averages}
        for key, array in arrays.items():
            array[own_indices] = state[key][stored_indices]
        self._hold.set_state(arrays)


def find_shared_indices(names: list[str], others: list[str]) -> tuple[list[int], list[int]]:
    indices = {name: index for index, name in enumerate(others)}
    own_indices = [index for index, name in enumerate(names) if name in indices]
    return own_indices, [indices[names[index]] for index in own_indices]
