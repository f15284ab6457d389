"""Converts board ticks to host time, using only the frames' arrival times.

A frame cannot arrive before its last sample was taken, so the offset between the clocks is the lower envelope
of lag = arrival - board time. With s the time streamed so far:

    envelope[i] = min(lag[i], envelope[i-1] + (s[i] - s[i-1]) / DRIFT_DIVISOR)
    offset[i]   = max(envelope[i], offset[i-1] - (s[i] - s[i-1]) / SLEW_DIVISOR)

The loop and its constants are in csrc/timing.c.
"""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from teasense import kernel
from teasense._kernel import ffi, lib
from teasense.core.readings import Float64Array
from teasense.protocol.frames import Int64Array

SECOND_US = 1_000_000
_MIN_TIME_US = -(10**18)
_FRAME_DTYPE = kernel.get_struct_dtype("teasense_timing_frame")


class Reads(NamedTuple):
    """Concatenated reads of a port: each read's end offset, and its arrival time in seconds."""

    ends: Int64Array
    arrivals: Float64Array


@dataclass(frozen=True, eq=False)
class FrameTimes:
    """The host times of a batch of frames. Methods return seconds."""

    _frames: NDArray[Any]
    _counts: Int64Array

    def get_start_times(self) -> Float64Array:
        starts: Float64Array = self._frames["start_us"] / SECOND_US
        return starts

    def get_tick_times(self) -> Float64Array:
        times = np.empty(self._counts.sum())
        frames = ffi.from_buffer("teasense_timing_frame[]", self._frames)
        lib.teasense_timestamp_ticks(
            frames, len(frames), kernel.to_int64_pointer(self._counts), kernel.to_float64_pointer(times)
        )
        return times

    def split_monotonic_runs(self) -> list[tuple[slice, float]]:
        """Return a (frame slice, end time) pair for each run in which time does not step back."""
        edges = sorted({0, *self._frames["steps_back"].nonzero()[0].tolist(), len(self._frames)})
        ends_us = self._frames["end_us"]
        return [(slice(first, stop), float(ends_us[stop - 1]) / SECOND_US) for first, stop in pairwise(edges)]


class Timebase:
    def __init__(self) -> None:
        self._state = ffi.new("teasense_timing_base *", {"arrival_us": _MIN_TIME_US, "end_us": _MIN_TIME_US})

    def reset(self) -> None:
        """Treat the next frame's ticks as unrelated to earlier ones."""
        self._state.is_streaming = False

    def timestamp_frames(
        self, tick_hz: float, ticks: Int64Array, counts: Int64Array, ends: Int64Array, reads: Reads
    ) -> FrameTimes:
        """Timestamp frames: frame i covers `counts[i]` ticks from `ticks[i]`, and ends at byte `ends[i]`."""
        frames = np.empty(len(ticks), _FRAME_DTYPE)
        lib.teasense_timestamp_frames(
            self._state,
            tick_hz,
            len(frames),
            *map(kernel.to_int64_pointer, (ticks, counts, ends)),
            len(reads.ends),
            kernel.to_int64_pointer(reads.ends),
            kernel.to_float64_pointer(np.ascontiguousarray(reads.arrivals, np.float64)),
            ffi.from_buffer("teasense_timing_frame[]", frames),
        )
        return FrameTimes(frames, counts)
