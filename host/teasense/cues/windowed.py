"""Cues of a fast source: one row for each whole second that has readings."""

from typing import Any

import numpy as np

from teasense import kernel
from teasense._kernel import ffi, lib
from teasense.core.errors import TeasenseError
from teasense.core.readings import MAX_RATE_HZ, Channel, Readings
from teasense.cues.cue import WINDOW_S, Layout, Windows, intern_cues
from teasense.cues.families import MIN_VARIANCE_RATE_HZ, create_families
from teasense.cues.sample_hold import TIMEOUT_PERIODS, SampleHold

ROUNDING_S = 1e-6  # 0.1 added ten times is still the next second.
MIN_COVERED_S = 0.5 * WINDOW_S - ROUNDING_S  # A shorter partial window beside a gap gives unreliable cues.
MAX_WINDOW_ROWS = int(2 * MAX_RATE_HZ * WINDOW_S)


class WindowedCueExtractor:
    def __init__(self, channels: tuple[Channel, ...], *, path: str | None = None) -> None:
        families = create_families(channels)
        cues = intern_cues(tuple(cue for family in families for cue in family.cues))
        rates_hz = [channel.rate_hz for channel in channels]
        slow_columns = [column for column, rate_hz in enumerate(rates_hz) if rate_hz < MIN_VARIANCE_RATE_HZ]
        with np.errstate(divide="ignore", over="ignore"):  # A channel without a rate never times out.
            self._hold = SampleHold(TIMEOUT_PERIODS / np.array(rates_hz)[slow_columns])
        slow_periods_s = [1 / rates_hz[column] for column in slow_columns if rates_hz[column]]
        self.layout = Layout(cues, WINDOW_S, WINDOW_S, max(slow_periods_s, default=0.0))
        # The structs do not keep their buffers alive.
        self._family_fields = [
            (
                family.operation,
                len(family.cues),
                family.arguments.size,
                kernel.to_int32_pointer(family.arguments),
            )
            for family in families
        ]
        tile_shape = len(channels), kernel.TILE_SIZE
        self._fields = self._hold.get_stream_fields() | {
            "path": kernel.select_path(path),
            "channels": len(channels),
            "family_count": len(families),
            "cue_count": len(cues),
            "families": ffi.new("teasense_cues_family[]", self._family_fields),
            "rounding_s": ROUNDING_S,
            "min_span_s": MIN_COVERED_S - 1 / max(rates_hz),
            "last_end": -np.inf,
            "slow_count": len(slow_columns),
            "slow_columns": ffi.new("int32_t[]", slow_columns),
            "moments": kernel.to_float32_pointer(
                kernel.allocate_aligned(lib.TEASENSE_MOMENT_COUNT, *tile_shape)
            ),
            "shapes": kernel.to_float32_pointer(
                kernel.allocate_aligned(lib.TEASENSE_SHAPE_BINS, *tile_shape)
            ),
        }
        self._stream = ffi.new("teasense_cues_stream *", self._fields)
        self._open_times, self._open_values = np.empty(0), np.empty((0, len(channels)), np.float32)

    def feed(self, readings: Readings) -> Windows:
        stream, now = self._stream, float(readings.until)
        times = np.ascontiguousarray(readings.times, np.float64)
        values = np.ascontiguousarray(readings.values, np.float32)
        if values.shape != (expected_shape := (count := len(times), stream.channels)):
            raise ValueError(f"readings.values must have shape {expected_shape}, not {values.shape}")
        now = (max(now, times.item(-1)) if count else now) + ROUNDING_S
        start = stream.open_times[0] if stream.open_count else times.item(0) if count else now
        capacity = int(
            max(0, min(stream.open_count + count, now // WINDOW_S - (start + ROUNDING_S) // WINDOW_S))
        )
        ends, cues = np.empty(2 * capacity), np.empty((capacity, stream.cue_count), np.float32)
        inputs = kernel.to_float64_pointer(times), kernel.to_float32_pointer(values), count
        outputs = capacity, kernel.to_float64_pointer(ends), kernel.to_float32_pointer(cues)
        stream.row_count = stream.window_count = 0
        while row_count := lib.teasense_extract_cues(stream, *inputs, now, *outputs):
            self._reserve_rows(row_count)
        count = stream.window_count
        return Windows(self.layout, ends[:count], ends[capacity : capacity + count], cues[:count])

    def _reserve_rows(self, row_count: int) -> None:
        """Make room for a second of `row_count` rows, keeping the open ones."""
        if row_count > MAX_WINDOW_ROWS:
            raise TeasenseError(f"one second has over {MAX_WINDOW_ROWS:,} readings: has the clock stopped?")
        stream, capacity = self._stream, min(2 * row_count, MAX_WINDOW_ROWS)
        times, values = np.empty(capacity), np.empty((capacity, stream.channels), np.float32)
        rows = slice(stream.open_count)
        times[rows], values[rows] = self._open_times[rows], self._open_values[rows]
        self._open_times, self._open_values = times, values
        self._scratch = np.empty((stream.channels + 1) * capacity + kernel.TILE_SIZE, np.float32)
        stream.open_times, stream.open_values = (
            kernel.to_float64_pointer(times),
            kernel.to_float32_pointer(values),
        )
        stream.scratch, stream.row_capacity = kernel.to_float32_pointer(self._scratch), capacity

    def get_state(self) -> dict[str, Any]:
        rows = slice(self._stream.open_count)
        return {
            "times": self._open_times[rows].copy(),
            "values": self._open_values[rows].copy(),
            "last_end": self._stream.last_end,
            "hold": self._hold.get_state(),
        }

    def set_state(self, state: dict[str, Any]) -> None:
        stream, count = self._stream, len(state["times"])
        stream.open_count = 0
        self._reserve_rows(count)
        self._open_times[:count] = state["times"]
        self._open_values[:count] = state["values"].reshape(count, stream.channels)
        stream.open_count, stream.last_end = count, state["last_end"]
        self._hold.set_state(state["hold"])
