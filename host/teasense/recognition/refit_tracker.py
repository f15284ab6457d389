"""Schedules the sampling of one body's windows, and the tests and searches of its rotation.

Every step is due at a whole second that follows from earlier readings alone, so the result is causal and
independent of block boundaries. Steps become rarer with the age: the time since the start of the recording,
the end of a gap, or the latest refit.
"""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from teasense.core.readings import Float64Array, Readings
from teasense.cues.cue import WINDOW_S
from teasense.recognition.refit_evidence import MAX_WINDOW_COUNT, Comparison, Estimate, Evidence
from teasense.recognition.refit_reference import (
    MAX_DELAY_S,
    ROW_COUNT,
    ROW_OFFSETS_S,
    ReferenceCache,
    find_valid_windows,
    sample_rows,
)
from teasense.recognition.rotations import IDENTITY, is_identity

# A batch is the windows that are sampled between two tests. Its duration is a fraction of the age, within the
# range: a test takes about 0.5 ms, and a day has fewer than 200. A wrong rotation must be dropped sooner.
BATCH_FRACTION, ROTATED_BATCH_FRACTION, BATCH_RANGE_S = 0.08, 0.02, (4, 960)
BATCH_SIZE_RANGE, PREFERRED_STRIDE_S = (4, 16), 20
# A search takes about 30 ms. The interval is a fraction of the age, and after `SETTLING_S` half of it.
SEARCH_INTERVAL_FRACTION, SETTLING_S, SEARCH_INTERVAL_RANGE_S = 1 / 6, 600, (8, 6 * 3600)
POTENTIAL_GAIN_FACTOR = 1.5  # Such an increase since the latest search makes the next one due.
MIN_NEW_WINDOW_COUNT = 4  # between searches, of windows that replaced no similar one
MIN_GAP_S = 60.0  # long enough to reattach a sensor


class RotationTracker:
    """`rotation` maps the body's readings to the frame of the labels."""

    def __init__(self, references: ReferenceCache, axis_count: int) -> None:
        self._references, self._axis_count = references, axis_count
        self.rotation = IDENTITY
        self.clear_evidence()

    def clear_evidence(self) -> None:
        self._evidence = Evidence(self._axis_count)
        self._onset = self._batch_start = self._batch_end = self._search_time = -math.inf
        self._batch = self._evidence.windows  # NaN where not yet sampled; empty between batches
        self._new_window_count, self._searched_gain = 0, 0.0

    def feed(self, readings: Readings, axes: Sequence[int], now: float) -> Iterator[tuple[float, Estimate]]:
        """Yield each change of `rotation` up to time `now`, with the time at which it takes effect."""
        while len(self._batch) or self._open_batch(readings):
            if now < self._batch_end:
                self._sample_batch(readings, axes)
                return
            if (reference := self._references.get_reference()) is None:
                self._batch = self._batch[:0]
                continue
            starts = self._sample_batch(readings, axes)
            windows, self._batch = self._batch, self._batch[:0]
            if (is_valid := find_valid_windows(windows)).any():
                comparison, new_count = self._evidence.add_windows(
                    windows[is_valid], starts[is_valid], reference, self.rotation
                )
                self._new_window_count += new_count
                if estimate := self._estimate_rotation(comparison):
                    yield self._batch_end, self._accept_estimate(estimate)

    def _sample_batch(self, readings: Readings, axes: Sequence[int]) -> Float64Array:
        """Fill in the rows of the batch that `readings` has. Return the start times of its windows."""
        stride_s = (self._batch_end - self._batch_start) / len(self._batch)
        starts: Float64Array = self._batch_start + stride_s * np.arange(len(self._batch), dtype=np.float64)
        if len(readings):
            limits = readings.times[0] - WINDOW_S - MAX_DELAY_S, readings.times[-1]
            first, stop = starts.searchsorted(limits, "right")
            if len(windows := self._batch[first:stop]):
                times = (starts[first:stop, None] + ROW_OFFSETS_S).ravel()
                rows = sample_rows(readings, axes, times, self._batch_end)
                np.copyto(windows, rows.reshape(windows.shape), where=np.isnan(windows))
        return starts

    def _open_batch(self, readings: Readings) -> bool:
        """Start a batch at the first reading after the previous batch, if `readings` has one."""
        if (row := readings.times.searchsorted(self._batch_end)) == len(readings):
            return False
        self._batch_start = float(math.floor(readings.times[row]))
        if self._batch_start - self._batch_end >= MIN_GAP_S:
            self._onset = self._batch_start
        fraction = BATCH_FRACTION if is_identity(self.rotation) else ROTATED_BATCH_FRACTION
        duration_s = _clip(fraction * (self._batch_start - self._onset), BATCH_RANGE_S)
        size = int(_clip(duration_s / PREFERRED_STRIDE_S, BATCH_SIZE_RANGE))
        self._batch_end = self._batch_start + size * math.ceil(duration_s / size / WINDOW_S) * WINDOW_S
        self._batch = np.full((size, ROW_COUNT, self._axis_count), np.nan, np.float32)
        return True

    def _estimate_rotation(self, comparison: Comparison) -> Estimate | None:
        is_rotated = not is_identity(self.rotation)
        if is_rotated and (estimate := comparison.estimate_identity()):
            return estimate
        if self._new_window_count < MIN_NEW_WINDOW_COUNT:
            return None
        potential_gain, age_s = comparison.estimate_potential_gain(), self._batch_end - self._onset
        fraction = SEARCH_INTERVAL_FRACTION if age_s < SETTLING_S else 0.5
        is_due = self._batch_end >= self._search_time + _clip(fraction * age_s, SEARCH_INTERVAL_RANGE_S)
        if potential_gain > POTENTIAL_GAIN_FACTOR * self._searched_gain or (
            is_due and (potential_gain or is_rotated)
        ):
            self._new_window_count, self._search_time = 0, self._batch_end
            self._searched_gain = max(potential_gain, self._searched_gain)
            return comparison.search_rotation()
        return None

    def _accept_estimate(self, estimate: Estimate) -> Estimate:
        """Return `estimate`, backdated to the onset if no evidence contradicts it or has been discarded."""
        times = self._evidence.times
        if estimate.start == times[0] and len(times) < MAX_WINDOW_COUNT:
            estimate = estimate._replace(start=min(estimate.start, self._onset))
        self.rotation = estimate.rotation
        self._evidence.keep_windows(times >= estimate.start)
        if not estimate.is_adjustment:
            self._onset, self._searched_gain = max(self._onset, estimate.start), 0.0
        return estimate

    def get_state(self) -> dict[str, Any]:
        return {
            "rotation": self.rotation,
            "windows": self._evidence.windows,
            "times": self._evidence.times,
            "batch": self._batch,
            "schedule": [self._onset, self._batch_start, self._batch_end],
            "search": [self._search_time, self._searched_gain, self._new_window_count],
        }

    def set_state(self, state: dict[str, Any]) -> None:
        self.rotation, self._batch = state["rotation"], state["batch"]
        self._evidence.windows, self._evidence.times = state["windows"], state["times"]
        self._onset, self._batch_start, self._batch_end = state["schedule"]
        self._search_time, self._searched_gain, self._new_window_count = state["search"]


def _clip(value: float, limits: tuple[float, float]) -> float:
    return min(max(value, limits[0]), limits[1])
