"""Decodes the text that a sketch prints (docs/sketches.md).

Lines are decoded in batches. A batch ends with the first read in each second that completes a line, which
is when a window can close. So the readings do not depend on how many reads are passed at once.

Arrivals are wall times, and timestamp the readings. Rates and timeouts use monotonic times: the arrivals
minus the sum of the clock's steps.
"""

import math

import numpy as np

from teasense.core.readings import Float64Array, Readings
from teasense.core.source import SkippedInput
from teasense.cues import MIN_FAST_RATE_HZ
from teasense.cues.sample_hold import TIMEOUT_PERIODS
from teasense.protocol.sketch_columns import Columns, infer_columns
from teasense.protocol.sketch_lines import (
    INVALID_LINES,
    MAX_LINE_SIZE,
    LineFormat,
    detect_line_format,
    detect_line_formats,
    select_common_formats,
)
from teasense.protocol.sketch_nodes import NodeSplitter
from teasense.protocol.sketch_timing import SEGMENT_COUNT, RowTimestamper, estimate_rate, remove_pauses

MAX_BUFFER_SIZE = 1 << 22  # Over four seconds of a full-speed USB link.
SAMPLE_LINES = 128  # How many of the latest lines are parsed to detect the line formats.
MAX_PERIOD_S = 300.0  # The timeout for a second line.
RATE_UPDATE_INTERVAL_S = 30.0
RATE_TOLERANCE = 1.25  # A new rate restarts the window, so it is adopted only beyond this ratio.

TRUNCATED_LINES = "lines that may be torn, as the port opened or closed"

_INVALID_LINE = b"?"  # Replaces a line that is too long, so that it is counted as invalid.


class SketchDecoder:
    """Decodes one connection's text. `header` names unnamed values, from the previous connection."""

    def __init__(self, skipped: SkippedInput, header: LineFormat | None = None) -> None:
        self.columns: Columns | None = None
        self.header = header
        self.has_candidate_lines = False  # Whether any recent line parses as readings.
        self._skipped = skipped
        self._timestamper = RowTimestamper[np.float64]()
        self._splitter = NodeSplitter(skipped)
        self._partial_line = b""
        self._is_first_line = True
        self._truncated_count = 0
        self._dropped_count = 0
        # The lines since the last valid one: the current batch, after any that may start a new format.
        self._lines: list[bytes] = []
        self._arrivals: list[float] = []
        self._monotonic_times: list[float] = []
        self._buffer_size = 0
        self._clock_offset_s = self._latest_interval_s = 0.0
        self._latest_arrival = self._batch_second = -math.inf
        self._latest_monotonic = self._last_valid_time = -math.inf
        self._recent_times: list[Float64Array] = []  # Monotonic times since the rate was last measured.
        self._is_slow = False

    @property
    def timeout_margin_s(self) -> float:
        """The longest normal interval between readings, in seconds."""
        if self.columns:
            return TIMEOUT_PERIODS / min(channel.rate_hz for channel in self.columns.channels)
        return TIMEOUT_PERIODS * MAX_PERIOD_S * self.has_candidate_lines

    def apply_clock_step(self, step_s: float) -> None:
        """Record that later arrivals are offset by `step_s`, which is not elapsed time."""
        self._clock_offset_s += step_s

    def receive(self, data: bytes, arrival: float) -> list[Readings]:
        data = self._partial_line + data
        end = max(data.rfind(b"\n"), data.rfind(b"\r")) + 1
        self._partial_line = data[end : end + MAX_LINE_SIZE + 1]
        if not end:
            return []
        lines = data[:end].splitlines()
        if self._is_first_line:
            self._is_first_line = False
            # A truncated unnamed number still parses, so it is dropped. A truncated name is detectable.
            line_format = detect_line_format(lines[0][:MAX_LINE_SIZE].decode(errors="replace"))
            if line_format and not line_format.names[0]:
                self.has_candidate_lines, self._truncated_count, lines = True, 1, lines[1:]
        lines = list(filter(bytes.strip, lines))
        if not lines:
            return []
        if end > MAX_LINE_SIZE and max(map(len, lines)) > MAX_LINE_SIZE:
            lines = [_INVALID_LINE if len(line) > MAX_LINE_SIZE else line for line in lines]
        blocks = self._advance_clock(arrival)
        self._lines += lines
        self._arrivals += [arrival] * len(lines)
        self._monotonic_times += [self._latest_monotonic] * len(lines)
        self._buffer_size += end
        # Decode a slow sketch's first line immediately, or the port may time out before the second.
        is_starting = not (self.columns or self.has_candidate_lines) and len(self._lines) < SAMPLE_LINES
        is_full = self._buffer_size > MAX_BUFFER_SIZE
        if self._is_slow or is_starting or is_full or arrival // 1 != self._batch_second:
            self._batch_second = arrival // 1
            blocks += self._decode_batch(is_final=is_full)
        return blocks

    def finish(self) -> list[Readings]:
        """End the stream, and return the buffered readings."""
        self._truncated_count += bool(self._partial_line.strip())
        return self._flush_and_reset()

    def _advance_clock(self, arrival: float) -> list[Readings]:
        """Update the clocks. After a backward step, flush, so that time never decreases in a block."""
        monotonic = arrival - self._clock_offset_s
        if monotonic < self._latest_monotonic:  # An unrecorded backward step: assume a regular interval.
            monotonic = self._latest_monotonic + self._latest_interval_s
            self._clock_offset_s = arrival - monotonic
        elif math.isfinite(self._latest_monotonic):
            self._latest_interval_s = monotonic - self._latest_monotonic
        blocks = []
        if arrival < self._latest_arrival:
            if self.columns:
                blocks = self._flush_and_reset()
            else:  # The first measurement continues, with timestamps from the corrected clock.
                self._arrivals = (arrival - (monotonic - np.array(self._monotonic_times))).tolist()
        self._latest_arrival, self._latest_monotonic = arrival, monotonic
        return blocks

    def _flush_and_reset(self) -> list[Readings]:
        blocks = self._decode_batch(is_final=True)
        self._timestamper, self._recent_times, self._last_valid_time = RowTimestamper(), [], -math.inf
        return blocks

    def _decode_batch(self, is_final: bool) -> list[Readings]:
        lines = b"\n".join(self._lines).decode(errors="replace").split("\n") if self._lines else []
        arrivals = np.array(self._arrivals, np.float64)
        blocks = self._parse_lines(lines, arrivals, is_final)
        # Measured from the last valid line, as a sketch may print other text while it calibrates.
        if len(self._lines) == len(lines) > 0 and (
            not self.columns or self._latest_monotonic - self._last_valid_time > self.timeout_margin_s
        ):
            blocks += self._detect_columns(lines, arrivals, is_final)
        if is_final:
            self._drop_lines(len(self._lines))
        if self.columns:  # Until the columns are known, the link counts these bytes as stray.
            self._skipped.add(INVALID_LINES, self._dropped_count)
            self._skipped.add(TRUNCATED_LINES, self._truncated_count)
            self._dropped_count = self._truncated_count = 0
        return blocks

    def _detect_columns(self, lines: list[str], arrivals: Float64Array, is_final: bool) -> list[Readings]:
        formats = detect_line_formats(lines[-SAMPLE_LINES:])
        self.has_candidate_lines = any(formats) or bool(self._truncated_count)
        common_formats = select_common_formats(formats)
        if not common_formats:
            self._drop_lines(max(0, len(lines) - SAMPLE_LINES))
            return []
        columns = infer_columns(common_formats, lines, np.array(self._monotonic_times), self.header, is_final)
        if columns is None:
            return []
        blocks = self._emit_readings(can_defer=False)
        self._set_columns(columns)
        return blocks + self._parse_lines(lines, arrivals, is_final)

    def _set_columns(self, columns: Columns) -> None:
        self.columns, self.header, self._recent_times = columns, columns.header or self.header, []
        self._is_slow = max(channel.rate_hz for channel in columns.channels) < MIN_FAST_RATE_HZ

    def _parse_lines(self, lines: list[str], arrivals: Float64Array, is_final: bool) -> list[Readings]:
        if self.columns is None:
            return []
        is_valid, rows = self.columns.parse(lines)
        if len(rows):
            monotonic_times = np.array(self._monotonic_times)[is_valid]
            self._drop_lines(int(is_valid.nonzero()[0][-1]) + 1, parsed_count=len(rows))
            self._last_valid_time = float(monotonic_times[-1])
            self._timestamper.add_rows(arrivals[is_valid], rows)
            self._recent_times.append(monotonic_times)
        blocks = self._emit_readings(can_defer=not (is_final or self._is_slow))
        elapsed_s = self._last_valid_time - self._recent_times[0][0] if self._recent_times else 0.0
        if len(self._recent_times) > SEGMENT_COUNT and elapsed_s >= RATE_UPDATE_INTERVAL_S:
            self._update_rate(self.columns)
        return blocks

    def _update_rate(self, columns: Columns) -> None:
        line_rate_hz = estimate_rate(remove_pauses(np.concatenate(self._recent_times), self.timeout_margin_s))
        self._recent_times = []
        if line_rate_hz and not 1 / RATE_TOLERANCE < line_rate_hz / columns.line_rate_hz < RATE_TOLERANCE:
            self._set_columns(columns.rescale_rates(line_rate_hz))

    def _emit_readings(self, can_defer: bool) -> list[Readings]:
        if self.columns and (
            timed_rows := self._timestamper.pop_rows(1 / self.columns.line_rate_hz, can_defer)
        ):
            times, values = timed_rows
            channels, node_values = self._splitter.split_rows(self.columns.channels, values)
            return [Readings(channels, times, node_values, float(times[-1]))]
        return []

    def _drop_lines(self, count: int, parsed_count: int = 0) -> None:
        del self._lines[:count], self._arrivals[:count], self._monotonic_times[:count]
        self._buffer_size = sum(map(len, self._lines))
        self._dropped_count += count - parsed_count
