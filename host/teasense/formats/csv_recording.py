"""The reader for CSV recordings (docs/files.md)."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from os import PathLike
from typing import Any

import numpy as np
from numpy.typing import NDArray

from teasense.core.clock import Clock
from teasense.core.errors import TeasenseError
from teasense.core.readings import MAX_RATE_HZ, Channel, Float32Array, Float64Array, Readings, estimate_period
from teasense.core.source import INVALID_TIME, TIME_OUTLIER, SkippedInput, SourceMetadata
from teasense.formats.read_options import ReadOptions
from teasense.formats.tables import datetimes
from teasense.formats.tables.datetimes import DATE_ORDERS, Timestamps
from teasense.formats.tables.daylight_saving import detect_clock, may_contain_offset_change
from teasense.formats.tables.layout import SAMPLE_ROW_COUNT, MissingTimeError, find_layout
from teasense.formats.tables.roles import UNCERTAIN_ROLES
from teasense.formats.tables.stated_header import StatedTiming
from teasense.formats.tables.table import RowBlock, Table
from teasense.formats.tables.text import add_error_path
from teasense.formats.tables.time_columns import TIME_UNITS
from teasense.formats.tables.timeline import (
    Timeline,
    find_timestamp_outliers,
    is_valid_time,
    parse_start,
)

WRONG_CELL_COUNT = "too few or too many cells"
NOT_A_NUMBER = "text in place of a number"

MIN_RATE_HZ = 1e-6  # A reading every twelve days.
_RATE_DIGITS = 3  # Significant digits: a jittery 1 Hz or 50 Hz rounds to its nominal rate.
_BATCH_CELL_COUNT = 1 << 19  # Text chunks fit the cache, but later stages have a per-call overhead.
_ROW_OVERHEAD_CELLS = 4  # A row's time and line take as much memory as this many readings.
_LOOKAHEAD_ROWS = 3  # Outlier detection needs a row's neighbours, so a block's last rows are buffered.


@dataclass(frozen=True, eq=False)
class ParsedRows:
    lines: NDArray[np.int64]
    times: Float64Array
    values: Float32Array

    def __getitem__(self, selector: slice | NDArray[np.bool_]) -> ParsedRows:
        return ParsedRows(self.lines[selector], self.times[selector], self.values[selector])

    @classmethod
    def concatenate(cls, parts: Sequence[ParsedRows]) -> ParsedRows:
        columns = zip(*((part.lines, part.times, part.values) for part in parts), strict=True)
        return cls(*map(np.concatenate, columns))


class CsvRecording:
    """A `Source` over a CSV file, gzipped or not. Each iteration reads it from the start.

    With `rate_hz`, rows are evenly spaced from zero, and the file's times are ignored. A device's layout
    passes its own `table` of the file, and the `timing` that the file states.
    """

    _ragged_reason = WRONG_CELL_COUNT

    def __init__(
        self,
        path: str | PathLike[str],
        options: ReadOptions,
        table: Table | None = None,
        timing: StatedTiming | None = None,
    ) -> None:
        _check_options(options)
        self._timing = timing = StatedTiming() if options.rate_hz or not timing else timing
        self._start_s: float | None = None
        self.skipped = SkippedInput()
        self.path, self.progress = path, 0.0
        self.block_lines = np.empty(0, np.int64)  # The line of each row of the latest block.
        self._options, self._date_order = options, options.date_order or timing.date_order
        self._clock = Clock.from_zone(options.time_zone) if options.time_zone else None
        self._table = table or Table(path)
        with add_error_path(path):
            first_block = self._find_layout()
            if timing.start and not self._is_dated and (self._options.rate_hz or self.layout.scale):
                self._start_s, self._clock = parse_start(timing.start, self._date_order, options.time_zone)
            if options.time_zone and not self._is_dated:
                raise TeasenseError("--time-zone goes with dates, and this recording counts seconds")
            if self.layout.needs_date_order and not self._date_order:
                self._date_order = datetimes.find_date_order(
                    (self.layout.join_time_cells(b), b.lines) for b in self._iter_time_blocks()
                )
            rows = self._parse_head(first_block)
            rate_hz = self._options.rate_hz
            self._period_s = 1 / rate_hz if rate_hz else self._estimate_period(rows, first_block)
        self._declared_columns = self.layout.declared_columns
        self._update_metadata(rows)

    def _find_layout(self) -> RowBlock:
        if self._timing.tick_s:
            self._options = replace(self._options, time_unit="s")  # The timeline scales the ticks.
        try:
            self.layout, first_block = find_layout(self._table, self._options)
        except MissingTimeError:
            if not MIN_RATE_HZ <= (self._timing.rate_hz or 0) <= MAX_RATE_HZ:
                raise
            self._options = replace(self._options, rate_hz=self._timing.rate_hz)
            self.layout, first_block = find_layout(self._table, self._options)
        return first_block

    def _estimate_period(self, rows: ParsedRows, first_block: RowBlock) -> float:
        if self.layout.key_columns and (np.diff(rows.times[:SAMPLE_ROW_COUNT]) < 0).any():
            rows = replace(rows, times=np.sort(rows.times))  # A long-format table may be in any order.
        return _estimate_row_period(rows, first_block)

    def _apply_column_roles(self, is_label: Mapping[str, bool]) -> None:
        if is_label := {name: role for name, role in is_label.items() if name not in self._declared_columns}:
            with add_error_path(self._table.path):
                options = self.layout.extend_options(self._options, is_label)
                self.layout, first_block = find_layout(self._table, options)
                self._update_metadata(self._parse_head(first_block))

    def _parse_head(self, first_block: RowBlock) -> ParsedRows:
        return self._parse_rows(first_block, Timeline(0.0, self._clock or Clock(True)), 0, SkippedInput())

    def _update_metadata(self, rows: ParsedRows) -> None:
        layout = self.layout
        rates_hz = (
            self._estimate_channel_rate(rows.times[np.isfinite(values)], rows) for values in rows.values.T
        )
        self.channels = tuple(
            Channel(column.title, rate_hz, column.unit, undeclared=column.title in layout.undeclared_columns)
            for column, rate_hz in zip(layout.channels, rates_hz, strict=True)
        )
        self.metadata = SourceMetadata(
            is_file=True,
            channels=self.channels,
            date_order=self._date_order,
            ignored_columns=layout.ignored_columns,
            uncertain_columns={
                title: r for title, r in layout.ignored_columns.items() if r in UNCERTAIN_ROLES
            },
            declared_columns=self._declared_columns,
            apply_column_roles=self._apply_column_roles,
        )

    @property
    def clock(self) -> Clock:
        """Label files need the clock before iteration, so this scans the file for changes of UTC offset."""
        if not self._is_dated:
            return Clock()
        if self._clock is None:
            if self.layout.scale and self.layout.scale.unit != "days":
                self._clock = Clock.from_zone(None)
            else:
                self._clock = detect_clock(
                    map(self._parse_timestamps, self._iter_time_blocks()), self._period_s
                )
        return self._clock

    @property
    def _is_dated(self) -> bool:
        return self._start_s is not None or (self.layout.is_dated and not self._timing.tick_s)

    def __iter__(self) -> Iterator[Readings]:
        self.skipped = SkippedInput()
        with add_error_path(self._table.path):
            yield from self._iter_readings()

    @property
    def rate_hz(self) -> float | None:
        """The rate at which rows are spaced, or None if they have times."""
        return self._options.rate_hz

    @property
    def table(self) -> Table:
        return self._table

    def iter_key_cells(self) -> Iterator[list[Any]]:
        """Yield each block's key columns as Arrow string arrays, without parsing its other cells."""
        indices = [column.index for column in self.layout.key_columns]
        selection = replace(self.layout.selection, number_styles={}, text_indices=indices)
        return ([block.texts[i] for i in indices] for block in self._table.iter_blocks(selection))

    def iter_keyed_rows(self, skipped: SkippedInput) -> Iterator[tuple[ParsedRows, list[Any]]]:
        """Yield all rows in the order written, with an Arrow string array for each of the key columns."""
        selection, indices = self.layout.selection, [column.index for column in self.layout.key_columns]
        timeline = Timeline(self._period_s, self.clock)
        for block in self._table.iter_blocks(
            replace(selection, text_indices=[*selection.text_indices, *indices])
        ):
            rows = self._parse_rows(block, timeline, 0, skipped)
            yield rows, [block.texts[i].take(np.searchsorted(block.lines, rows.lines)) for i in indices]

    def _iter_readings(self) -> Iterator[Readings]:
        buffered: list[ParsedRows] = []
        yielded_count = 0  # Buffered rows that were already yielded, and remain as neighbours.
        for parts in self._iter_batches():
            rows = self._drop_time_outliers(
                ParsedRows.concatenate(buffered + parts), is_start=not yielded_count, is_end=False
            )
            if len(rows.times) > _LOOKAHEAD_ROWS + yielded_count:
                ready_rows = rows[yielded_count:-_LOOKAHEAD_ROWS]
                self.block_lines = ready_rows.lines
                yield Readings(self.channels, ready_rows.times, ready_rows.values)
                rows, yielded_count = rows[-_LOOKAHEAD_ROWS - 1 :], 1
            buffered = [rows]
        if buffered:
            last_rows = self._drop_time_outliers(buffered[0], is_start=not yielded_count, is_end=True)[
                yielded_count:
            ]
            self.progress, self.block_lines = 1.0, last_rows.lines
            until = round(float(last_rows.times[-1]) + self._period_s, 6) if len(last_rows.times) else -np.inf
            yield Readings(self.channels, last_rows.times, last_rows.values, until)

    def _iter_batches(self) -> Iterator[list[ParsedRows]]:
        timeline, parts = Timeline(self._period_s, self.clock), []
        row_count = batched_count = 0
        indices = [column.index for column in self.layout.channels]
        for block in self._table.iter_blocks(replace(self.layout.selection, float32_indices=indices)):
            parts.append(self._parse_rows(block, timeline, row_count, self.skipped))
            row_count += len(parts[-1].times)
            self.progress = block.progress
            if (row_count - batched_count) * (len(self.channels) + _ROW_OVERHEAD_CELLS) >= _BATCH_CELL_COUNT:
                yield parts
                parts, batched_count = [], row_count
        if parts:
            yield parts

    def _drop_time_outliers(self, rows: ParsedRows, is_start: bool, is_end: bool) -> ParsedRows:
        is_outlier = find_timestamp_outliers(rows.times, self._period_s, is_start, is_end)
        self.skipped.add_lines(TIME_OUTLIER, rows.lines[is_outlier])
        return rows[~is_outlier] if is_outlier.any() else rows

    def _parse_rows(
        self, block: RowBlock, timeline: Timeline, row_offset: int, skipped: SkippedInput
    ) -> ParsedRows:
        values = np.empty((len(block.lines), len(self.layout.channels)), np.float32)
        with np.errstate(over="ignore"):
            for i, column in enumerate(self.layout.channels):
                values[:, i] = block.numbers[column.index]
        finite = np.isfinite(values)
        has_readings = np.ones(len(values), bool)
        if not finite.all():
            values[~finite] = np.nan
            has_readings = np.logical_or.reduce(finite, axis=1)
        if self._options.rate_hz:
            is_valid = has_readings | ~block.unreadable  # A NaN row takes a period; a comment does not.
            times = (row_offset + np.cumsum(is_valid) - 1) / self._options.rate_hz
            skipped.add_lines(NOT_A_NUMBER, block.lines[block.unreadable])
        else:
            times = self._parse_times(block, timeline)
            is_valid = is_valid_time(times)
            skipped.add_lines(INVALID_TIME, block.lines[~is_valid])
            skipped.add_lines(NOT_A_NUMBER, block.lines[is_valid & block.unreadable])
        skipped.add_lines(self._ragged_reason, block.ragged_lines)
        rows = ParsedRows(block.lines, times + self._start_s if self._start_s else times, values)
        return rows if is_valid.all() else rows[is_valid]

    def _parse_times(self, block: RowBlock, timeline: Timeline) -> Float64Array:
        column, scale = self.layout.time_columns[0], self.layout.scale
        if self._timing.tick_s:
            return timeline.convert_ticks(block.numbers[column.index]) * self._timing.tick_s
        if scale and not (scale.is_dated and scale.unit == "days"):
            return scale.to_seconds(block.numbers[column.index])
        if self._is_dated:
            return timeline.convert_timestamps(self._parse_timestamps(block))
        return timeline.convert_times_of_day(datetimes.parse_elapsed(self.layout.join_time_cells(block)))

    def _parse_timestamps(self, block: RowBlock) -> Timestamps:
        if scale := self.layout.scale:
            wall_times = scale.to_seconds(block.numbers[self.layout.time_columns[0].index])
            return Timestamps(
                np.where(is_valid_time(wall_times), wall_times, np.nan), np.full(len(wall_times), np.nan)
            )
        with add_error_path(self._table.path):
            timestamps = datetimes.parse_timestamps(
                self.layout.join_time_cells(block), self._date_order, self._options.time_zone, block.lines
            )
        if self._timing.utc_offset_s is not None:
            timestamps.offsets[np.isnan(timestamps.offsets)] = self._timing.utc_offset_s
        return timestamps

    def _iter_time_blocks(self) -> Iterator[RowBlock]:
        """Yield the rows needed to determine the date order and every change of UTC offset."""
        selection, index = self.layout.selection, self.layout.time_columns[0].index
        selection = replace(
            selection, number_styles={i: s for i, s in selection.number_styles.items() if i == index}
        )
        return self._table.sample_blocks(
            selection, lambda end_rows: may_contain_offset_change(self._parse_timestamps(end_rows))
        )

    def _estimate_channel_rate(self, times: Float64Array, head: ParsedRows) -> float:
        period_s = estimate_period(times[:SAMPLE_ROW_COUNT])
        if np.isnan(period_s):  # At most one reading so far, which bounds the channel's rate.
            period_s = len(head.times) * self._period_s
        return to_rounded_rate(max(period_s, self._period_s))


def to_rounded_rate(period_s: float) -> float:
    return float(f"{1 / period_s:.{_RATE_DIGITS}g}")


def _estimate_row_period(rows: ParsedRows, block: RowBlock) -> float:
    times, line = rows.times[:SAMPLE_ROW_COUNT], int(block.lines[0]) if len(block.lines) else None
    if not len(times):
        raise TeasenseError("no row has a readable time: write it as seconds, 14:30:00 or a date", line=line)
    steps = np.diff(times)
    if np.count_nonzero(steps < 0) > max(1, int(np.count_nonzero(steps > 0))):
        raise TeasenseError("time runs backwards: sort the rows with the oldest first", line=line)
    if len(times) == 1:
        return 1.0
    period_s = estimate_period(times)
    if np.isnan(period_s):
        period_s = estimate_period(rows.times)
    if np.isnan(period_s):
        raise TeasenseError("the time never advances: give --rate HZ or another --time-column", line=line)
    if to_rounded_rate(period_s) > MAX_RATE_HZ:
        raise TeasenseError(f"rows come faster than {MAX_RATE_HZ:,.0f} Hz: check --time-unit", line=line)
    return period_s


def _check_options(options: ReadOptions) -> None:
    rate_hz, unit, order = options.rate_hz, options.time_unit, options.date_order
    if rate_hz is not None and not MIN_RATE_HZ <= rate_hz <= MAX_RATE_HZ:
        raise TeasenseError(f"--rate must be from {MIN_RATE_HZ:f} to {MAX_RATE_HZ:,.0f} Hz, not {rate_hz}")
    if rate_hz is not None and (options.time_column or unit):
        raise TeasenseError("--rate replaces the file's times: omit --time-column and --time-unit")
    if unit is not None and unit not in TIME_UNITS:
        raise TeasenseError(f"--time-unit is one of {', '.join(TIME_UNITS)}, not {unit!r}")
    if order is not None and order not in DATE_ORDERS:
        raise TeasenseError(f"--date-order is one of {', '.join(DATE_ORDERS)}, not {order!r}")
