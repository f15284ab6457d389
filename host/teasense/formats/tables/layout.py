"""Classifies a recording's columns as time, channel or ignored."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np

from teasense.core.errors import TeasenseError
from teasense.core.node_ids import MIN_CHANGE_RATE
from teasense.core.readings import MAX_CHANNELS, Float64Array
from teasense.formats.read_options import ReadOptions
from teasense.formats.sensor_files import assign_units
from teasense.formats.tables.datetimes import (
    has_time_of_day,
    join_timestamps,
    needs_date_order,
    parse_elapsed,
    parse_wall_times,
)
from teasense.formats.tables.header import Column, Header, build_header, find_header
from teasense.formats.tables.roles import LABEL, TIME, detect_column_role, has_label_like_name, may_be_label
from teasense.formats.tables.sensor_keys import find_interleaving_key, find_key_columns
from teasense.formats.tables.table import ColumnSelection, RowBlock, Table
from teasense.formats.tables.time_columns import (
    TimeScale,
    detect_time_scale,
    find_named_column,
    is_time_column,
    is_time_component,
    select_time_columns,
)
from teasense.formats.tables.time_parts import find_time_parts, join_time_parts

MAX_COLUMNS = 4 * MAX_CHANNELS  # Allows for text and empty columns beside the channels.
SAMPLE_ROW_COUNT = 200  # Small, so that truncating a recording rarely changes how it is read.
_SENSOR_WORDS = frozenset({"sensor", "entity", "topic", "channel"})


class MissingTimeError(TeasenseError):
    """No column is a time, and no rate is given."""


@dataclass(frozen=True)
class RecordingLayout:
    """`time_columns` is one column, a date and a time of day, or empty. `scale` is set if it is numeric."""

    selection: ColumnSelection
    time_columns: tuple[Column, ...]
    scale: TimeScale | None
    needs_date_order: bool
    channels: tuple[Column, ...]
    ignored_columns: Mapping[str, str]  # Title -> why the column is not a channel.
    undeclared_columns: frozenset[str]  # Channels that may be labels.
    declared_columns: Mapping[str, bool]  # Whether each column that the user named is a label.
    time_parts: Mapping[str, Column]  # `time_columns` by part, if the time is spread over them.
    key_columns: tuple[Column, ...]  # Those that may identify each row's sensor. They are not channels.
    columns: Sequence[Column]

    @property
    def is_dated(self) -> bool:
        if self.scale:
            return self.scale.is_dated
        return "year" in self.time_parts or any(column.kind == "date" for column in self.time_columns)

    def join_time_cells(self, block: RowBlock) -> Any:
        """Return each row's time as text, in an Arrow array. The time must not have a `scale`."""
        if self.time_parts:
            return join_time_parts(self.time_parts, block.texts)
        return join_timestamps([block.texts[column.index] for column in self.time_columns])

    def extend_options(self, options: ReadOptions, is_label: Mapping[str, bool]) -> ReadOptions:
        """Return `options` plus the roles in `is_label` that name a numeric column of this file."""
        channels = {column.title for column in self.channels}
        numeric = channels | {
            title for title, reason in self.ignored_columns.items() if reason not in ("text", "empty")
        }
        titles = [title for title in is_label if title in numeric]
        return replace(
            options,
            label_columns=(*options.label_columns, *(title for title in titles if is_label[title])),
            sensor_columns=(*options.sensor_columns, *(title for title in titles if not is_label[title])),
        )


def find_layout(table: Table, options: ReadOptions) -> tuple[RecordingLayout, RowBlock]:
    """Return the layout, and the first block of rows, from which it was inferred."""
    header = _read_header(table)
    columns, needs_time = header.columns, options.rate_hz is None
    stated = table.stated_header
    excluded = {columns[i]: reason for i, reason in stated.excluded.items()} if stated else {}
    candidates = [c.index for c in columns if c.kind == "number" or (c.kind == "empty" and c.name)]
    timestamp_indices = [c.index for c in columns if c.kind in ("date", "time of day")]
    styles = table.detect_number_styles(header.body, candidates)
    # A row may lack trailing cells that are usually absent.
    modal_width = Counter(len(row.cells) for row in header.body).most_common(1)[0][0]
    styles = {i: style for i, style in styles.items() if i < modal_width}
    if not styles:
        raise TeasenseError("this is not a recording: no column holds numbers", line=header.first_line)
    first_block = next(
        table.iter_blocks(ColumnSelection(header.first_line, len(columns), styles, timestamp_indices))
    )
    samples = {
        i: numbers[np.isfinite(numbers)][:SAMPLE_ROW_COUNT] for i, numbers in first_block.numbers.items()
    }

    declared_roles = _get_declared_roles(columns, options, samples)
    time_columns = [column for column in columns if is_time_column(column, samples.get(column.index))]
    time_candidates = _select_finest_times(
        [column for column in time_columns if column not in declared_roles | excluded], header
    )
    time: tuple[Column, ...] = ()
    if options.time_column is not None:
        time = _resolve_time_column(
            find_named_column(columns, options.time_column, "--time-column"), time_candidates, samples
        )
    elif needs_time:
        time = select_time_columns(time_candidates, samples)
    has_datetime = any(has_time_of_day(row.get_cell(c.index)) for c in time[:1] for row in header.body[-2:])
    time_parts = {} if options.time_column or has_datetime else find_time_parts(columns, time, samples)
    if time_parts:
        excluded |= dict.fromkeys(time_parts.values(), TIME)
        time_parts = time_parts if needs_time else {}
        time = tuple(time_parts.values())
        timestamp_indices = [column.index for column in time]
    if needs_time and not time:
        if [column.name.casefold() for column in columns[:3]] == ["start", "end", "context"]:
            raise TeasenseError("this is a label file, not a recording: give it to --teach", line=header.line)
        message = "no column tells the time: give the rows per second with --rate HZ, or name a --time-column"
        raise MissingTimeError(message, line=header.line)
    cells = [row.get_cell(time[0].index) for row in header.body] if time else []
    scale = None
    if time and not time_parts and time[0].index in samples:
        style = styles[time[0].index]
        has_fractions = any(style.decimal_mark in cell for cell in cells)
        unit_column = replace(time[0], unit=time[0].unit or style.unit)
        scale = detect_time_scale(
            unit_column,
            samples[unit_column.index],
            first_block.numbers[unit_column.index],
            has_fractions,
            options.time_unit,
            columns,
        )

    reasons = _find_exclusion_reasons(columns, first_block, _estimate_times(time, scale, first_block))
    keys = [columns[i] for i in stated.key_indices] if stated else []
    keys = keys or find_key_columns(header, time)
    if not any(len({row.get_cell(key.index) for row in header.body}) > 1 for key in keys):
        others = [c for c in columns if c not in (*time, *time_columns, *excluded)]
        keys += find_interleaving_key(header, [c for c in others if not has_label_like_name(c)], first_block)
    keys = [column for column in keys if column not in declared_roles]
    reasons |= {key: reasons[key] or LABEL for key in keys}
    reasons |= dict.fromkeys(time_columns, TIME) | excluded | declared_roles | dict.fromkeys(time, TIME)
    channels = tuple(column for column in columns if not reasons[column])
    _check_channels(channels, header)
    if not keys or (header.line is None and any(c.kind == "text" and c not in keys for c in columns)):
        _check_not_events(channels, header)
    used_indices = {column.index for column in (*time, *channels)}
    numbers = {i: style for i, style in styles.items() if i in used_indices and i not in timestamp_indices}
    selection = ColumnSelection(
        header.first_line, len(columns), numbers, [i for i in timestamp_indices if i in used_indices]
    )
    ignored = {
        c.title: reason
        for c, reason in reasons.items()
        if reason and c not in time and (c.name or reason != "empty")
    }
    unassigned = [column for column in channels if column not in declared_roles]
    undeclared = frozenset(c.title for c in unassigned if may_be_label(first_block.numbers[c.index]))
    declared = {column.title: role == LABEL for column, role in declared_roles.items()}
    channels = assign_units(channels, columns, table.path.name)
    is_ambiguous = not scale and any(map(needs_date_order, cells))
    if time_parts:
        first_block = next(table.iter_blocks(selection))
    return RecordingLayout(
        selection,
        time,
        scale,
        is_ambiguous,
        channels,
        ignored,
        undeclared,
        declared,
        time_parts,
        tuple(keys),
        columns,
    ), first_block


def _read_header(table: Table) -> Header:
    widest = max(table.head, key=lambda row: len(row.cells))
    if len(widest.cells) > MAX_COLUMNS:
        message = f"a recording has at most {MAX_CHANNELS} channels in {MAX_COLUMNS} columns"
        raise TeasenseError(message, line=widest.line)
    stated = table.stated_header
    header = build_header(stated.cells, table.head) if stated else find_header(table.head)
    if header is None:
        raise TeasenseError("this is not a recording: it has no rows of numbers", line=table.head[0].line)
    return header


def _select_finest_times(time_columns: Sequence[Column], header: Header) -> list[Column]:
    """Prefer dates with a time of day. A date alone is too coarse for rows within one day."""
    cells = {column: [row.get_cell(column.index) for row in header.body] for column in time_columns}
    # A constant, such as the start of a query, is not the time. A constant date may go with a time of day.
    if varying := [column for column in time_columns if len(set(cells[column][1:-1])) > 1]:
        clocks = [column for column in varying if column.kind == "time of day"]
        days = [c for c in time_columns if c.kind == "date" and not any(map(has_time_of_day, cells[c]))]
        if clocks and days and not any(column.kind == "date" for column in varying):
            varying.append(min(days, key=lambda day: abs(day.index - clocks[0].index)))
        if not all(map(is_time_component, varying)):
            time_columns = varying
    dates = [column for column in time_columns if column.kind == "date"]
    if datetime_columns := [column for column in dates if any(map(has_time_of_day, cells[column]))]:
        return datetime_columns
    numeric_columns = [c for c in time_columns if c.kind == "number" and not is_time_component(c)]
    has_repeats = any(2 * len(set(cells[column])) <= len(header.body) for column in dates)
    return (
        numeric_columns
        if has_repeats and numeric_columns and all(c.kind != "time of day" for c in time_columns)
        else list(time_columns)
    )


def _resolve_time_column(
    column: Column, time_columns: Sequence[Column], samples: Mapping[int, Float64Array]
) -> tuple[Column, ...]:
    if column.kind == "text" or (
        column.kind in ("number", "empty") and not len(samples.get(column.index, ()))
    ):
        raise TeasenseError(f"the column {column.title!r} holds no times")
    other_kind = {"date": "time of day", "time of day": "date"}.get(column.kind)
    return (
        select_time_columns([column, *(c for c in time_columns if c.kind == other_kind)], samples)
        if other_kind
        else (column,)
    )


def _get_declared_roles(
    columns: Sequence[Column], options: ReadOptions, samples: Mapping[int, Float64Array]
) -> dict[Column, str]:
    declared_roles = {
        find_named_column(columns, name, "--label-column"): LABEL for name in options.label_columns
    }
    for name in options.sensor_columns:
        column = find_named_column(columns, name, "--sensor-column")
        if column.index not in samples:
            raise TeasenseError(f"--sensor-column {name!r} holds no numbers")
        if declared_roles.setdefault(column, ""):
            raise TeasenseError(f"{name!r} is given both as --label-column and as --sensor-column")
    return declared_roles


def _estimate_times(
    time: Sequence[Column], scale: TimeScale | None, first_block: RowBlock
) -> Float64Array | None:
    """Return times that are accurate enough to detect a second clock column."""
    if scale:
        return scale.to_seconds(first_block.numbers[time[0].index])
    if not time or any(column.index not in first_block.texts for column in time):
        return None
    cells = join_timestamps([first_block.texts[column.index] for column in time])
    if time[0].kind != "date":
        return parse_elapsed(cells)
    times = parse_wall_times(cells, None)
    return times if np.isfinite(times[-1:]).all() else parse_wall_times(cells, "mdy")


def _find_exclusion_reasons(
    columns: Sequence[Column], first_block: RowBlock, times: Float64Array | None
) -> dict[Column, str]:
    """Return why each column is not a channel, or "" if it is one."""
    names = {column.name for column in columns if column.name}
    reasons = {}
    for column in columns:
        numbers = first_block.numbers.get(column.index)
        if numbers is None:
            reasons[column] = "empty" if column.kind == "empty" else "text"
        elif (
            first_block.progress == 1 and not np.isfinite(numbers).any()
        ):  # In a longer file, values may follow.
            reasons[column] = "empty"
        else:
            reasons[column] = detect_column_role(column, numbers, times, names)
    return reasons


def _check_not_events(channels: Sequence[Column], header: Header) -> None:
    """Reject a log with one sensor per row, which would be read as one channel that mixes all sensors."""
    is_dated = header.columns[0].kind == "date"  # True of every event log, which has no header.
    if len(channels) > 1 and (header.line is not None or not is_dated):
        return
    for column in header.columns[: channels[0].index]:
        cells = [row.get_cell(column.index) for row in header.body]
        change_count = sum(a != b for a, b in pairwise(cells))
        may_name_sensor = not column.name or not _SENSOR_WORDS.isdisjoint(column.words)
        if (
            column.kind == "text"
            and not has_label_like_name(column)
            and change_count > (0 if may_name_sensor else len(cells) * MIN_CHANGE_RATE)
        ):
            message = (
                f"{column.title!r} seems to name a sensor in each row, but a recording has a column for each"
            )
            raise TeasenseError(message, line=header.first_line)


def _check_channels(channels: Sequence[Column], header: Header) -> None:
    line = header.line or header.first_line
    if not channels:
        raise TeasenseError("this is not a recording: no column holds a sensor's readings", line=line)
    if len(channels) > MAX_CHANNELS:
        raise TeasenseError(
            f"a recording has at most {MAX_CHANNELS} channels, not {len(channels)}", line=line
        )
    title, count = Counter(column.title for column in channels).most_common(1)[0]
    if count > 1:
        raise TeasenseError(f"{count} columns are called {title!r}: give each its own name", line=line)
