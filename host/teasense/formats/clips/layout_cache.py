"""Reads a small CSV file of numbers with the layout of an earlier file that has the same header.

Detecting a file's format takes twenty times as long as parsing a clip. A file that could be read in any other
way than its predecessor, or that has any defect, is left to `open_recording`.
"""

from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from stat import S_ISREG
from typing import NamedTuple

import numpy as np

from teasense.core.errors import TeasenseError
from teasense.core.readings import MAX_RATE_HZ, Channel, Float64Array, Readings, estimate_period
from teasense.core.source import Source
from teasense.formats.csv_recording import CsvRecording, to_rounded_rate
from teasense.formats.sensor_files import assign_units
from teasense.formats.tables.header import Column
from teasense.formats.tables.layout import SAMPLE_ROW_COUNT
from teasense.formats.tables.roles import detect_column_role, has_label_like_name, may_be_label
from teasense.formats.tables.table import HEAD_ROW_COUNT
from teasense.formats.tables.time_columns import TimeScale, detect_time_scale, is_time_column
from teasense.formats.tables.timeline import find_timestamp_outliers, is_valid_time

MAX_FILE_BYTES = 1 << 18  # Under one chunk of text. A longer file amortises the detection.
MAX_LAYOUT_COUNT = 64
_NUMBER_BYTES = b"0123456789.+-eE,\n"
_MAX_FLOAT32 = float(np.finfo(np.float32).max)
_MIN_DECREASE_FRACTION = 0.25  # Of a column's steps. No clock or counter decreases this often.

type _Key = tuple[bytes, str | None]  # the header line and the time unit


class CachedRead(NamedTuple):
    source: CsvRecording  # of the earlier file
    readings: Readings


class LayoutCache:
    """Serves files that are read with the same options and column roles, except for `time_unit`."""

    def __init__(self) -> None:
        self._sources: dict[_Key, CsvRecording | None] = {}  # None marks a header that is not supported.

    def read_file(self, path: Path, time_unit: str | None) -> CachedRead | None:
        """Return what `open_recording` would read from `path`, or None."""
        header, body = _read_small_file(path)
        source = self._sources.get((header, time_unit))
        readings = None if source is None else _parse_rows(source, path, body, time_unit)
        return None if source is None or readings is None else CachedRead(source, readings)

    def add_source(self, path: Path, time_unit: str | None, source: Source, readings: Readings) -> None:
        """Store the layout of `source`, if the cache reproduces its `readings`."""
        if type(source) is not CsvRecording or len(self._sources) >= MAX_LAYOUT_COUNT:
            return
        header, body = _read_small_file(path)
        layout = source.layout
        if (header, time_unit) in self._sources or source.skipped.counts or layout.ignored_columns:
            return
        has_times = source.rate_hz or (layout.scale and layout.scale.unit != "days")
        has_plain_names = all(c.name and not has_label_like_name(c) for c in layout.channels)
        if not (has_times and has_plain_names and layout.selection.first_line == 2):
            return
        if (parsed := _parse_rows(source, path, body, time_unit)) is not None:
            is_equal = (
                parsed.channels == readings.channels
                and np.array_equal(parsed.times, readings.times)
                and np.array_equal(parsed.values, readings.values)
            )
            self._sources[header, time_unit] = source if is_equal else None


def _read_small_file(path: Path) -> tuple[bytes, bytes]:
    """Return the first line and the rest, which are empty unless `path` is a small regular file."""
    with suppress(OSError):  # `open_recording` reports it.
        if S_ISREG((status := path.stat()).st_mode) and status.st_size <= MAX_FILE_BYTES:
            header, _, body = path.read_bytes().replace(b"\r\n", b"\n").partition(b"\n")
            return header, body
    return b"", b""


def _parse_rows(source: CsvRecording, path: Path, body: bytes, time_unit: str | None) -> Readings | None:
    layout, lines = source.layout, body.decode("latin-1").splitlines()
    if len(lines) < 3 or not all(lines) or body.translate(None, _NUMBER_BYTES):
        return None
    try:
        table = np.loadtxt(lines, delimiter=",", comments=None)
    except ValueError:
        return None
    if table.shape != (len(lines), len(layout.columns)) or not np.abs(table).max() < _MAX_FLOAT32:
        return None
    if source.rate_hz:
        times = np.arange(len(lines)) / source.rate_hz
        rate_hz = to_rounded_rate(max(estimate_period(times[:SAMPLE_ROW_COUNT]), 1 / source.rate_hz))
    else:
        column = layout.time_columns[0]
        ticks = table[:, column.index]
        head_lines = lines[: HEAD_ROW_COUNT - 1]
        has_fractions = "." in "".join(
            [line.split(",", column.index + 1)[column.index] for line in head_lines]
        )
        timing = _detect_timing(column, ticks.tobytes(), has_fractions, time_unit, tuple(layout.columns))
        if timing is None or timing[0] != layout.scale:
            return None
        times, rate_hz = timing[0].to_seconds(ticks), timing[1]
    columns = [layout.columns[column.index] for column in layout.channels]
    numbers = table[:, [column.index for column in columns]]
    is_integral = (numbers == np.rint(numbers)).all(axis=0)
    head = numbers[:SAMPLE_ROW_COUNT]
    may_be_monotonic = (head[1:] < head[:-1]).sum(axis=0) < _MIN_DECREASE_FRACTION * len(head)
    names, undeclared = {column.name for column in layout.columns if column.name}, set()
    for index in np.flatnonzero(is_integral | may_be_monotonic).tolist():
        column, values = columns[index], numbers[:, index]
        if detect_column_role(column, values, times, names) or is_time_column(column, head[:, index]):
            return None
        if column.title not in layout.declared_columns and may_be_label(values):
            undeclared.add(column.title)
    channels = _create_channels(
        assign_units(columns, layout.columns, path.name), rate_hz, frozenset(undeclared)
    )
    return Readings(channels, times, numbers.astype(np.float32, order="C"), times[-1] + 1 / rate_hz)


@lru_cache(maxsize=64)  # Most data sets repeat one column of times.
def _detect_timing(
    column: Column, tick_bytes: bytes, has_fractions: bool, unit: str | None, columns: tuple[Column, ...]
) -> tuple[TimeScale, float] | None:
    """Return the scale and rate of the float64 `tick_bytes`, or None unless all of them are in order."""
    ticks: Float64Array = np.frombuffer(tick_bytes)
    if not (ticks[1:] > ticks[:-1]).all() or not is_time_column(column, ticks[:SAMPLE_ROW_COUNT]):
        return None
    try:
        scale = detect_time_scale(column, ticks[:SAMPLE_ROW_COUNT], ticks, has_fractions, unit, columns)
    except TeasenseError:
        return None
    times = scale.to_seconds(ticks)
    period_s = estimate_period(times[:SAMPLE_ROW_COUNT])
    if not is_valid_time(times).all() or find_timestamp_outliers(times, period_s, True, True).any():
        return None
    return (scale, rate_hz) if (rate_hz := to_rounded_rate(period_s)) <= MAX_RATE_HZ else None


@lru_cache(maxsize=64)
def _create_channels(
    columns: tuple[Column, ...], rate_hz: float, undeclared: frozenset[str]
) -> tuple[Channel, ...]:
    return tuple(Channel(c.title, rate_hz, c.unit, undeclared=c.title in undeclared) for c in columns)
