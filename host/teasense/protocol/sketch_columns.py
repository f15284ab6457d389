"""Infers a sketch's channels and their rates from its first seconds of output."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from teasense.core.readings import Channel, Float64Array
from teasense.kernel import MAX_VALUE
from teasense.protocol.sketch_lines import MIN_LINES, LineFormat, find_header
from teasense.protocol.sketch_nodes import may_be_interleaved
from teasense.protocol.sketch_timing import MIN_PAUSE_S, SEGMENT_COUNT, estimate_rate, remove_pauses

MEASURE_S = 4.0  # One second of lines gives the rate of a USB buffer, not of the sketch.
HEADER_SEARCH_LINES = 4  # A header may be followed by a separator line or a banner.
MIN_COUNTER_LINES = 6  # A real sensor may increase by one a few times in a row.
CLOCK_TOLERANCE = 0.1
_CLOCK_RATES_HZ = (1e3, 1e6)  # millis() and micros().
_CLOCK_NAME = re.compile(r"(?i)t|[mu]s|millis|micros|time(?:stamp)?(?:_\w+)?")


@dataclass(frozen=True)
class FieldMapping:
    """Maps the `fields` of one line format to `columns` of an output row."""

    line_format: LineFormat
    fields: list[int]
    columns: list[int]


@dataclass(frozen=True)
class Columns:
    mappings: tuple[FieldMapping, ...]
    channels: tuple[Channel, ...]
    line_rate_hz: float
    header: LineFormat | None  # The names assigned to unnamed values.

    def parse(self, lines: Sequence[str]) -> tuple[NDArray[np.bool_], Float64Array]:
        """Return a mask of the lines that are readings, and one row of values for each of those."""
        is_valid = np.zeros(len(lines), bool)
        rows = np.full((len(lines), len(self.channels)), np.nan)
        for part in self.mappings:
            is_match, values = part.line_format.parse(lines)
            values = values[:, part.fields]
            values[~(np.abs(values) <= MAX_VALUE)] = np.nan
            rows[np.ix_(is_match, np.array(part.columns, int))] = values
            is_valid |= is_match
        return is_valid, rows[is_valid]

    def rescale_rates(self, line_rate_hz: float) -> Columns:
        factor = line_rate_hz / self.line_rate_hz
        channels = tuple(replace(c, rate_hz=float(f"{c.rate_hz * factor:.3g}")) for c in self.channels)
        return replace(self, channels=channels, line_rate_hz=line_rate_hz)


def infer_columns(
    formats: Sequence[LineFormat],
    lines: Sequence[str],
    arrivals: Float64Array,
    previous_header: LineFormat | None,
    is_final: bool,
) -> Columns | None:
    """Infer the columns, or return None if more lines are needed.

    Unnamed values keep the names in `previous_header` if it has as many. `is_final` means that no more lines
    follow.
    """
    channels: dict[str, Channel] = {}
    parts: list[FieldMapping] = []
    line_rate_hz, header = 0.0, None
    for line_format in formats:
        is_match, values = line_format.parse(lines)
        times = remove_pauses(arrivals[is_match])
        if is_final and len(times) and times[-1] - times[0] < MIN_PAUSE_S:  # The pauses separate bursts.
            times = arrivals[is_match]
        rate_hz = estimate_rate(times)
        if not parts and (
            len(times) < MIN_LINES or not rate_hz or (times[-1] - times[0] < MEASURE_S and not is_final)
        ):
            return None
        if not rate_hz:
            continue
        named_format = line_format
        if not any(line_format.names):
            first = int(is_match.argmax())
            preceding_lines = lines[max(0, first - HEADER_SEARCH_LINES) : first]
            printed_header = find_header(preceding_lines, lines[first], len(line_format.names))
            named_format = header = _choose_header(printed_header, previous_header, line_format)
        names = _make_unique(named_format.names)
        is_counter = [_is_counter(column) for column in values.T]
        if any(is_counter) and len(times) < MIN_COUNTER_LINES:
            if not is_final:
                return None
            is_counter = [False] * len(is_counter)
        fields = [
            field
            for field, name in enumerate(names)
            if not is_counter[field] and not _is_clock(name, values[:, field], rate_hz)
        ]
        if len(formats) == 1:  # If every column is a counter or a clock, they are the intended signal.
            fields = fields or list(range(len(names)))
        if fields and not is_final and not parts and may_be_interleaved(values[:, fields]):
            return None
        keys = [names[field].casefold() for field in fields]
        for key, field in zip(keys, fields, strict=True):
            unit = named_format.units[field].replace("*", "°")
            existing = channels.get(key, Channel(names[field], 0.0, unit))
            channels[key] = replace(existing, rate_hz=existing.rate_hz + rate_hz)
        parts.append(FieldMapping(line_format, fields, [list(channels).index(key) for key in keys]))
        line_rate_hz += rate_hz
    return Columns(tuple(parts), tuple(channels.values()), line_rate_hz, header) if channels else None


def map_named_fields(formats: Sequence[LineFormat]) -> Columns:
    """Return a column for every field, clocks included, of lines that have no arrival times."""
    channels: dict[str, Channel] = {}
    mappings = []
    for line_format in formats:
        names = _make_unique(line_format.names)
        for name, unit in zip(names, line_format.units, strict=True):
            channels.setdefault(name.casefold(), Channel(name, unit=unit.replace("*", "°")))
        columns = [list(channels).index(name.casefold()) for name in names]
        mappings.append(FieldMapping(line_format, list(range(len(names))), columns))
    return Columns(tuple(mappings), tuple(channels.values()), 0.0, None)


def _choose_header(
    printed: LineFormat | None, previous: LineFormat | None, unnamed: LineFormat
) -> LineFormat:
    """Prefer `previous`: whether a header is received depends on when the port opens, and names must not."""
    if previous and len(previous.names) == len(unnamed.names) and not (printed and any(previous.names)):
        return previous
    return printed or LineFormat(unnamed.names, unnamed.units)


def _make_unique(names: Sequence[str]) -> list[str]:
    """Return unique names: an empty or duplicate name gets its 1-based position as a suffix."""
    folded = [name.casefold() for name in names]
    return [
        name if name and folded.count(name.casefold()) == 1 else f"{name or 'ch'}{position}"
        for position, name in enumerate(names, 1)
    ]


def _is_counter(column: NDArray[np.float64]) -> bool:
    """Return whether `column` increments by one, allowing for lost lines and 8-bit wraparound."""
    return bool(np.mean(column[1:] == column[:-1] + 1) >= 0.8 and np.mean(column[1:] <= column[:-1]) <= 0.02)


def _is_clock(name: str, column: NDArray[np.float64], rate_hz: float) -> bool:
    if np.mean(column[1:] >= column[:-1]) < 0.9 or not np.isfinite(column).all():
        return False
    stride = max(1, len(column) // SEGMENT_COUNT)
    slope = float(np.median(column[stride:] - column[:-stride])) * rate_hz / stride
    clock_rates_hz = _CLOCK_RATES_HZ + (1.0,) * (len(column) >= MIN_COUNTER_LINES)
    has_clock_rate = any(abs(slope / tick_hz - 1) < CLOCK_TOLERANCE for tick_hz in clock_rates_hz)
    return has_clock_rate or (slope > 0 and _CLOCK_NAME.fullmatch(name) is not None)
