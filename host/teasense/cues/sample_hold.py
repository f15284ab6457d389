"""Sample and hold: repeats a channel's last reading until a timeout."""

from typing import Any

import numpy as np

from teasense import kernel
from teasense._kernel import ffi, lib
from teasense.core.readings import Float32Array, Float64Array

TIMEOUT_PERIODS = 3.5  # A channel times out only after two consecutive readings are lost or late.


class SampleHold:
    def __init__(self, timeouts_s: Float64Array) -> None:
        self._timeouts_s = kernel.to_float64_pointer(np.ascontiguousarray(timeouts_s, np.float64))
        self._times = np.full(len(timeouts_s), -np.inf)
        self._values = np.full(len(timeouts_s), np.nan, np.float32)

    def fill_missing(self, times: Float64Array, values: Float32Array) -> Float32Array:
        """Return `values` with each NaN replaced by the previous reading, unless that has timed out."""
        return self._hold_samples(times, values, self._timeouts_s)[0]

    def get_latest(self, times: Float64Array, values: Float32Array) -> tuple[Float32Array, Float64Array]:
        """Return each channel's latest reading at each row and its age in seconds, or NaN and infinity."""
        return self._hold_samples(times, values, ffi.NULL)

    def get_stream_fields(self) -> dict[str, Any]:
        """Return pointers to the state, for a `teasense_cues_stream` that updates it."""
        return {
            "timeouts_s": self._timeouts_s,
            "held_values": kernel.to_float32_pointer(self._values),
            "held_times": kernel.to_float64_pointer(self._times),
        }

    def _hold_samples(
        self, times: Float64Array, values: Float32Array, timeouts_s: Any
    ) -> tuple[Float32Array, Float64Array]:
        shape = len(times), len(self._values)
        rows = np.ascontiguousarray(values, np.float32).reshape(shape)
        held, ages_s = np.empty(shape, np.float32), np.empty(shape)
        block = (
            kernel.to_float32_pointer(rows),
            kernel.to_float64_pointer(np.ascontiguousarray(times, np.float64)),
            *shape,
        )
        state = kernel.to_float32_pointer(self._values), kernel.to_float64_pointer(self._times)
        lib.teasense_hold_samples(
            *block, timeouts_s, *state, kernel.to_float32_pointer(held), kernel.to_float64_pointer(ages_s)
        )
        return held, ages_s

    def get_state(self) -> dict[str, Any]:
        return {"times": self._times.copy(), "values": self._values.copy()}

    def set_state(self, state: dict[str, Any]) -> None:
        self._times[:], self._values[:] = state["times"], state["values"]
