"""Reads label files, and the decisions that `replay` and `discover` print."""

__lazy_modules__ = ["teasense.formats.phone.recording"]

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from os import PathLike

import numpy as np
from numpy.typing import NDArray

from teasense.core.clock import Clock
from teasense.core.errors import TeasenseError
from teasense.core.labels import MAX_CONTEXTS, UNKNOWN, Span, normalise_context_name
from teasense.core.readings import Float64Array, Int32Array
from teasense.formats.annotations import flatten_spans
from teasense.formats.phone.detection import is_phone_export
from teasense.formats.phone.recording import read_annotations
from teasense.formats.tables import datetimes
from teasense.formats.tables.datetimes import Timestamps, find_date_order, needs_date_order
from teasense.formats.tables.daylight_saving import detect_clock, may_contain_offset_change
from teasense.formats.tables.header import Column, classify_column, is_units_row, split_name_and_unit
from teasense.formats.tables.table import ColumnSelection, Row, RowBlock, Table
from teasense.formats.tables.text import add_error_path
from teasense.formats.tables.time_columns import get_stated_unit, infer_scale, is_spreadsheet_date_column
from teasense.formats.tables.timeline import Timeline, is_valid_time

MAX_SPANS = 1_000_000  # A label every five minutes for ten years.
MAX_DECISION_CONTEXTS = 2000  # Discovery names more. The confusion matrix is quadratic in this.
_COLUMN_ALIASES = {
    "start": ("start", "begin", "from"),
    "end": ("end", "stop", "to"),
    "time": ("time",),
    "context": ("context", "label", "activity"),
}
_LABEL_COLUMNS = ("start", "end", "context")
_REPLAY_COLUMNS = ("time", "context")


@dataclass(frozen=True, eq=False)
class ContextChanges:
    """`names[contexts[i]]` applies from `times[i]` until the next time. `times` is non-decreasing."""

    clock: Clock
    times: Float64Array
    contexts: Int32Array
    names: tuple[str, ...]
    end: float  # The last time that the file covers.


def read_spans(
    path: str | PathLike[str],
    clock: Clock | None,
    date_order: str | None = None,
    time_zone: str | None = None,
) -> list[Span]:
    """Return the labels in file order, on the recording's `clock`, or on the file's own if that is None.

    Where contexts overlap, the later start holds, and the outer span resumes afterwards.
    A date with no UTC offset is in `time_zone`, else in the zone that the recording was read in.
    """
    if is_phone_export(path):
        return read_annotations(path, clock)
    if clock or time_zone:
        clock = (clock or Clock.from_host()).get_input_clock(time_zone)
    with add_error_path(path):
        file = _ContextFile(Table(path), [_LABEL_COLUMNS], date_order, time_zone)
        parts, span_count = [], 0
        for block in file.iter_blocks():
            span_count += len(block.lines)
            if span_count > MAX_SPANS:
                line = int(block.lines[MAX_SPANS - span_count])
                raise TeasenseError(f"a file holds at most {MAX_SPANS:,} labels", line=line)
            start_times, end_times = (file.parse_times(block, column, clock) for column in file.time_columns)
            contexts = file.parse_contexts(block, MAX_CONTEXTS, allow_unknown=False)
            parts.append((start_times, end_times, contexts, block.lines))
        if not parts:
            return []
        start_times, end_times, contexts, lines = map(np.concatenate, zip(*parts, strict=True))
        if not file.has_offsets:
            start_times, end_times = _resolve_repeated_hours(start_times, end_times, clock or file.clock)
        # A diary in whole minutes gives a short activity no duration. Such a row is skipped.
        is_empty = end_times <= start_times
        is_invalid = is_empty if is_empty.all() or not file.clock.dated else end_times < start_times
        if is_invalid.any():
            raise TeasenseError("the end must come after the start", line=int(lines[is_invalid.argmax()]))
        names = [file.names[i] for i in contexts.tolist()]
        spans = list(map(Span, start_times.tolist(), end_times.tolist(), names, lines.tolist(), strict=True))
    return _resolve_overlaps([span for span in spans if span.start < span.end])


def _resolve_repeated_hours(
    start_times: Float64Array, end_times: Float64Array, clock: Clock
) -> tuple[Float64Array, Float64Array]:
    """Move times from the first pass of a repeated hour to the second, where their order requires it."""
    if not clock.dated:
        return start_times, end_times
    wall_times = clock.to_wall(np.column_stack([start_times, end_times]).ravel()).round(6)
    second_pass_times = clock.from_wall(wall_times, second_pass=True)
    is_repeated = (second_pass_times > clock.from_wall(wall_times)).reshape(-1, 2)
    in_order = clock.from_wall_in_order(wall_times, late_s=0).reshape(-1, 2)
    if (np.diff(in_order.ravel()) >= 0).all():
        start_times, end_times = np.where(is_repeated.T, in_order.T, [start_times, end_times])
    return start_times, np.where(
        is_repeated[:, 1] & (end_times <= start_times), second_pass_times[1::2], end_times
    )


def read_decisions(
    path: str | PathLike[str],
    date_order: str | None = None,
    clock: Clock | None = None,
    time_zone: str | None = None,
) -> ContextChanges:
    """Read `time,context` or `start,end,context`, on the recording's `clock` if that is known.

    `time_zone` resolves zone abbreviations. Only changes are stored, so a year takes little memory.
    """
    times, contexts = [np.empty(0)], [np.empty(0, np.int32)]
    latest = end = -np.inf
    with add_error_path(path):
        file = _ContextFile(Table(path), [_LABEL_COLUMNS, _REPLAY_COLUMNS], date_order, time_zone)
        file.set_clock(clock)
        for block in file.iter_blocks():
            start_times = file.parse_times(block, file.time_columns[0], clock, in_order=True)
            is_backward = np.diff(start_times, prepend=latest) < 0
            _reject_rows(is_backward, block, "time steps back, so two decisions would overlap")
            block_contexts = file.parse_contexts(block, MAX_DECISION_CONTEXTS, allow_unknown=True)
            is_change = np.diff(block_contexts, prepend=-1) != 0
            times.append(start_times[is_change])
            contexts.append(block_contexts[is_change])
            latest = end = float(start_times[-1])
            if len(file.time_columns) > 1:
                end = float(file.parse_times(block, file.time_columns[1], file.clock.get_input_clock()).max())
    return ContextChanges(file.clock, np.concatenate(times), np.concatenate(contexts), tuple(file.names), end)


class _ContextFile:
    """A table of one or two times and a context, in which any bad row is an error."""

    def __init__(
        self, table: Table, schemas: Sequence[Sequence[str]], date_order: str | None, time_zone: str | None
    ) -> None:
        self._table = table
        header, (*times, self._context_column) = _find_columns(table.head, schemas)
        body = [row for row in table.head if row.line > header.line]
        first_line = header.line + 1
        if body and is_units_row(body[0]) and not body[0].get_cell(self._context_column.index).strip("()[]-"):
            units = body.pop(0)
            times = [replace(c, unit=c.unit or units.get_cell(c.index).strip("()[]")) for c in times]
            first_line = units.line + 1
        self.time_columns = [replace(column, kind=classify_column(body, column.index)) for column in times]
        text_indices = [
            column.index for column in self.time_columns if column.kind in ("date", "time of day")
        ]
        styles = table.detect_number_styles(
            body, [column.index for column in times if column.index not in text_indices]
        )
        self._selection = ColumnSelection(
            first_line,
            len(header.cells),
            styles,
            [*text_indices, self._context_column.index],
            is_dictionary_encoded=True,
        )
        self.has_offsets = False
        self.clock = Clock.from_local_timestamps() if self.time_columns[0].kind == "date" else Clock()
        self._timeline = Timeline(0.0, self.clock)
        self.names: list[str] = []
        self._codes: dict[str, int] = {}
        self._date_order, self._time_zone = date_order, time_zone
        if not date_order and any(needs_date_order(row.get_cell(i)) for row in body for i in text_indices):
            self._date_order = find_date_order(
                (b.texts[i], b.lines) for b in self.iter_blocks() for i in text_indices
            )

    def set_clock(self, clock: Clock | None) -> None:
        """Set the clock of rows that are in order of time. With None, it is detected from their dates."""
        column = self.time_columns[0]
        if clock is None and column.kind == "date":

            def parse_block(block: RowBlock) -> Timestamps:
                return datetimes.parse_timestamps(
                    block.texts[column.index], self._date_order, self._time_zone, block.lines
                )

            blocks = self._table.sample_blocks(
                self._selection, lambda end_rows: may_contain_offset_change(parse_block(end_rows))
            )
            clock = detect_clock(parse_block(block) for block in blocks if len(block.lines))
        self.clock = clock or self.clock
        self._timeline = Timeline(0.0, self.clock.get_input_clock())

    def iter_blocks(self) -> Iterator[RowBlock]:
        for block in self._table.iter_blocks(self._selection):
            if len(block.ragged_lines):
                message = f"the row does not have the header's {self._selection.width} cells"
                raise TeasenseError(message, line=int(block.ragged_lines[0]))
            if len(block.lines):
                yield block

    def parse_times(
        self, block: RowBlock, column: Column, clock: Clock | None, in_order: bool = False
    ) -> Float64Array:
        """Return a column in seconds. If the rows are `in_order`, a backward step begins a repeated hour."""
        if column.kind == "date":
            timestamps = datetimes.parse_timestamps(
                block.texts[column.index], self._date_order, self._time_zone, block.lines
            )
            _reject_rows(
                np.isnan(timestamps.wall_times), block, f"the {column.name} is not a real date and time"
            )
            self.has_offsets |= bool(np.isfinite(timestamps.offsets).any())
            _check_offsets(timestamps, clock, block)
            times = (
                self._timeline.convert_timestamps(timestamps)
                if in_order
                else _to_epoch_seconds(timestamps, clock or self.clock)
            )
            is_dated = True
        elif column.kind == "time of day":
            times, is_dated = datetimes.parse_elapsed(block.texts[column.index]), False
            _reject_rows(
                np.isnan(times), block, f"the {column.name} must be seconds or hours:minutes:seconds"
            )
        else:
            times, is_dated = self._parse_numeric_times(block, column, clock)
        _reject_rows(
            ~is_valid_time(times), block, f"the {column.name} is not a time like those in the other rows"
        )
        if is_dated != (clock.dated if clock else self.clock.dated):
            kinds = ("seconds", "a date and time") if not is_dated else ("a date", "seconds")
            reference = "the recording" if clock else "the start"
            message = f"the {column.name} is given as {kinds[0]}, but {reference} needs {kinds[1]}"
            raise TeasenseError(message, line=int(block.lines[0]))
        return times

    def parse_contexts(self, block: RowBlock, max_count: int, allow_unknown: bool) -> Int32Array:
        """Return each row's index in `names`. Names that differ only in case take the first spelling."""
        encoded = block.texts[self._context_column.index].combine_chunks()
        text_codes, codes = np.asarray(encoded.indices), []
        for i, text in enumerate(encoded.dictionary.to_pylist()):
            try:
                if not text.strip():
                    raise TeasenseError("a context needs a name: fill it in, or delete the row")
                name = (
                    UNKNOWN
                    if allow_unknown and text.strip().casefold() == UNKNOWN
                    else normalise_context_name(text)
                )
                if len(self.names) == max_count and name.casefold() not in self._codes:
                    raise TeasenseError(f"this file may name at most {max_count:,} contexts")
            except TeasenseError as error:
                raise TeasenseError(error.cause, line=int(block.lines[np.argmax(text_codes == i)])) from None
            codes.append(self._codes.setdefault(name.casefold(), len(self.names)))
            if codes[-1] == len(self.names):
                self.names.append(name)
        return np.array(codes, np.int32).take(text_codes)

    def _parse_numeric_times(
        self, block: RowBlock, column: Column, clock: Clock | None
    ) -> tuple[Float64Array, bool]:
        numbers = block.numbers[column.index]
        _reject_rows(~np.isfinite(numbers), block, f"the {column.name} is not a number of seconds")
        unit = get_stated_unit(
            replace(column, unit=column.unit or self._selection.number_styles[column.index].unit)
        )
        median = float(np.median(numbers))
        scale = infer_scale(median, unit)
        if scale is None and (
            clock.dated if clock else self.clock.dated or is_spreadsheet_date_column(numbers)
        ):
            days = infer_scale(median, "days")
            scale = days if days and days.is_dated and (numbers % 1).any() else None
        if scale is None:
            return numbers, False
        if scale.is_dated:
            self.has_offsets |= scale.unit != "days"
            if not self.clock.dated and column is self.time_columns[0]:
                self.clock = Clock.from_local_timestamps() if scale.unit == "days" else Clock.from_zone(None)
            offsets = np.full(len(numbers), np.nan if scale.unit == "days" else 0.0)
            if clock is None or clock.dated:
                timestamps = Timestamps(scale.to_seconds(numbers), offsets)
                _check_offsets(timestamps, clock, block)
                return _to_epoch_seconds(timestamps, clock or self.clock), True
        return scale.to_seconds(numbers), False


def _check_offsets(timestamps: Timestamps, clock: Clock | None, block: RowBlock) -> None:
    if clock and clock.dated and clock.zone == "none":
        message = "this time has a time zone, but the recording has none: give its local time"
        _reject_rows(np.isfinite(timestamps.offsets), block, message)


def _to_epoch_seconds(timestamps: Timestamps, clock: Clock) -> Float64Array:
    return np.where(
        np.isfinite(timestamps.offsets),
        timestamps.wall_times - timestamps.offsets,
        clock.from_wall(timestamps.wall_times),
    )


def _find_columns(head: Sequence[Row], schemas: Sequence[Sequence[str]]) -> tuple[Row, list[Column]]:
    for row in head:
        columns = [Column(i, *split_name_and_unit(cell), "text") for i, cell in enumerate(row.cells)]
        for schema in schemas:
            matches = [_find_column(role, columns) for role in schema]
            if all(matches):
                return row, [column for column in matches if column]
    expected = " or ".join(",".join(schema) for schema in schemas)
    raise TeasenseError(f"the header must name the columns {expected}", line=head[0].line)


def _find_column(role: str, columns: Sequence[Column]) -> Column | None:
    """Return the column named `role`, or else a variant such as `Start time` or `label`."""
    for name in _COLUMN_ALIASES[role]:
        for column in columns:
            if column.name == name:
                return column
    for name in _COLUMN_ALIASES[role]:
        compound_names = (f"{name}time", f"{name}date", f"{name}name")
        candidates = [
            c for c in columns if (len(c.words) == 2 and c.words[0] == name) or c.name in compound_names
        ]
        if role != "context" and {"date", "time"} <= {column.name[-4:] for column in candidates}:
            raise TeasenseError(f"the {role} has its date and its time in two columns: join them in one")
        if candidates:
            return min(candidates, key=lambda column: column.words[-1] == "id")
    return None


def _reject_rows(is_invalid: NDArray[np.bool_], block: RowBlock, message: str) -> None:
    if is_invalid.any():
        raise TeasenseError(message, line=int(block.lines[is_invalid.argmax()]))


def _resolve_overlaps(spans: list[Span]) -> list[Span]:
    """Return `spans` unchanged, or flattened if two of different contexts overlap."""
    earlier = Span(-np.inf, -np.inf, "")  # The span with the latest end so far.
    for span in sorted(spans, key=lambda span: span.start):
        if span.start < earlier.end and span.context != earlier.context:
            return sorted(flatten_spans(spans), key=lambda part: part.line or 0)
        earlier = span if span.end > earlier.end else earlier
    return spans
