"""Converts a DataFrame to readings, classifying its columns as those of a CSV recording."""

import logging
import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from teasense.core.clock import DAY_S
from teasense.core.errors import TeasenseError
from teasense.core.node_ids import find_node_column
from teasense.core.readings import MAX_RATE_HZ, Channel, Float64Array, Readings
from teasense.core.timestamps import convert_to_seconds
from teasense.formats.csv_recording import CsvRecording
from teasense.formats.loggers.long_format import LongRecording, pivot_recording
from teasense.formats.read_options import ReadOptions
from teasense.formats.tables.header import CellKind, Column, classify_cell, split_name_and_unit
from teasense.formats.tables.layout import SAMPLE_ROW_COUNT
from teasense.formats.tables.roles import (
    COUNTER,
    LABEL,
    PROBABLE_LABEL,
    detect_column_role,
    has_label_like_name,
)
from teasense.formats.tables.sensor_keys import get_matching_name, has_sensor_name
from teasense.formats.tables.time_columns import (
    TIME_UNITS,
    detect_time_scale,
    is_time_column,
    select_time_columns,
)

HEAD_ROW_COUNT = 10_000  # The rows from which the columns' roles are detected.
_KINDS: dict[str, CellKind] = {
    "f": "number",
    "i": "number",
    "u": "number",
    "b": "number",
    "M": "date",
    "m": "date",
}

log = logging.getLogger("teasense")


def read_dataframe(
    frame: pd.DataFrame, time_column: str | None, time_unit: str | None, rate_hz: float | None
) -> Readings:
    """See `Readings.from_dataframe`."""
    frame = frame.to_frame() if isinstance(frame, pd.Series) else frame
    if not isinstance(frame, pd.DataFrame):
        if not hasattr(frame, "columns") or not hasattr(frame, "__arrow_c_stream__"):
            raise TeasenseError(f"frame must be a pandas or polars DataFrame, not {type(frame).__name__}")
        frame = pd.DataFrame.from_arrow(frame)
    frame = frame.reset_index() if isinstance(frame.index, pd.MultiIndex) else frame
    frame = frame.to_timestamp() if isinstance(frame.index, pd.PeriodIndex) else frame
    if time_unit is not None and time_unit not in TIME_UNITS:
        raise TeasenseError(f"time_unit is one of {', '.join(TIME_UNITS)}, not {time_unit!r}")
    if rate_hz is not None and not 0 <= rate_hz <= MAX_RATE_HZ:
        raise TeasenseError(f"rate_hz must be from 0 to {MAX_RATE_HZ:,.0f}, not {rate_hz!r}")
    series = [_infer_type(values) for _, values in frame.items()]
    columns = [_describe_column(index, values) for index, values in enumerate(series)]
    heads = {
        c.index: _to_numbers(series[c.index].iloc[:HEAD_ROW_COUNT]) for c in columns if c.kind == "number"
    }
    time_columns = [
        column
        for column in columns
        if column.name
        and is_time_column(column, heads.get(column.index, np.empty(0) if column.kind == "text" else None))
    ]
    if time_column is None and frame.index.dtype.kind not in "Mm":
        heads_or_text = {
            c.index: heads.get(c.index, np.zeros(1)) for c in time_columns if c.kind in ("number", "text")
        }
        selected = list(select_time_columns(time_columns, heads_or_text))
    else:
        selected = [c for c in columns if time_column is not None and series[c.index].name == time_column]
        if time_column is not None and not selected and time_column != frame.index.name:
            raise TeasenseError(f"time_column {time_column!r} is none of the columns: {list(frame.columns)}")
    has_time_index = frame.index.dtype.kind != "i" or time_unit or time_column
    if selected:
        times = _convert_times(series[selected[0].index], time_unit, columns)
        clocks = [c for c in time_columns if c.kind == "time of day"]
        if selected[0].kind == "time of day":  # Midnight is no step back.
            times = times + DAY_S * np.cumsum(np.diff(times, prepend=times[:1]) < -DAY_S / 2)
        elif clocks and selected[0].kind == "date" and not np.any(times % DAY_S > 0):
            times = times + _convert_times(series[clocks[0].index], None, columns)
    elif has_time_index or is_time_column(
        _describe_column(0, frame.index.to_series()), np.asarray(frame.index)
    ):
        times = _convert_times(frame.index.to_series(), time_unit, columns)
    elif rate_hz:
        times = np.asarray(frame.index, np.float64) / rate_hz
    else:
        raise TeasenseError("neither the index nor a column tells the time: give time_column or rate_hz")
    names = {column.name for column in columns}
    sensors = [
        column
        for column in columns
        if column.index in heads
        and column not in (*time_columns, *selected)
        and _is_sensor(column, heads[column.index], names)
    ]
    if not sensors:
        raise TeasenseError("no column holds a sensor's readings as numbers")
    title, count = Counter(column.title for column in sensors).most_common(1)[0]
    if count > 1:
        raise TeasenseError(f"{count} columns are called {title!r}: give each its own name")
    if (is_timed := np.isfinite(times)).any() and not is_timed.all():
        log.warning("rows without a time are left out: %d", np.count_nonzero(~is_timed))
        times, series = times[is_timed], [values[is_timed] for values in series]
    others = [column for column in columns if column not in (*time_columns, *selected)]
    if pivoted := _pivot_sensors(times, {column: series[column.index] for column in others}, rate_hz):
        return pivoted
    if np.count_nonzero(np.diff(times) < 0) > len(times) // 4 + 1:
        raise TeasenseError("the rows are not in order of time: sort them with the oldest first")
    try:
        readings = Readings.of(
            [c.title if rate_hz is None else Channel(c.title, rate_hz) for c in sensors],
            times,
            np.array([_to_numbers(series[column.index]) for column in sensors]).T,
        )
    except TeasenseError as error:
        raise TeasenseError(re.sub(r"Channel\(.*\), with", "rate_hz, or", error.cause)) from None
    pairs = zip(readings.channels, sensors, strict=True)
    return replace(readings, channels=tuple(replace(channel, unit=column.unit) for channel, column in pairs))


def _pivot_sensors(
    times: Float64Array, series: Mapping[Column, pd.Series], rate_hz: float | None
) -> Readings | None:
    """Return None unless the frame has a row for each sensor. The reader of files decides, and pivots."""
    has_repeated_times = bool((np.diff(times) <= 0).any())
    is_possible_key = (
        values.dtype.kind != "f"
        and (has_sensor_name(column) or has_repeated_times or column.kind == "text")
        and not has_label_like_name(column)
        and values.nunique() > 1
        for column, values in series.items()
    )
    if not np.isfinite(times).all() or not (any(is_possible_key) or _has_node_ids(series)):
        return None
    table = pd.DataFrame({"time (s)": times})
    for column, values in series.items():
        name = f"{column.name} ({column.unit})" if column.unit else column.name
        name = f"ch{name}" if name.isdecimal() else name  # Numbers would not be read as a header.
        table[name] = _to_numbers(values) if column.kind == "number" else values.astype(str).to_numpy()
    with TemporaryDirectory(prefix="teasense-") as directory:
        table.to_parquet(path := Path(directory, "frame"), index=False)
        try:
            recording = CsvRecording(path, ReadOptions(time_column="1"))
        except TeasenseError:
            return None  # The caller reports the fault in a frame's terms.
        try:
            source = pivot_recording(recording)
        except TeasenseError as error:
            raise TeasenseError(error.cause.partition(", or give")[0]) from None
    if not isinstance(source, LongRecording):
        return None
    blocks = list(source)
    return Readings.of(
        [channel if rate_hz is None else replace(channel, rate_hz=rate_hz) for channel in source.channels],
        np.concatenate([block.times for block in blocks]),
        np.concatenate([block.values for block in blocks]),
    )


def _has_node_ids(series: Mapping[Column, pd.Series]) -> bool:
    columns = [column for column in series if column.kind == "number" and not has_label_like_name(column)]
    heads = [_to_numbers(series[column].iloc[:SAMPLE_ROW_COUNT]) for column in columns]
    return find_node_column(list(map(get_matching_name, columns)), np.array(heads).T) is not None


def _infer_type(values: pd.Series) -> pd.Series:
    try:
        return _parse_numbers(values.infer_objects())
    except OverflowError:  # An integer beyond any float, as from a damaged cell.
        return _parse_numbers(values.astype(str))


def _parse_numbers(values: pd.Series) -> pd.Series:
    """Convert text that is mostly numbers: one damaged cell makes `read_csv` keep a column as text."""
    if not isinstance(values.dtype, pd.StringDtype) and values.dtype != object:
        return values
    head = values.dropna().iloc[:SAMPLE_ROW_COUNT].astype(str)
    is_numeric = 2 * pd.to_numeric(head, errors="coerce").count() > len(head)
    return pd.to_numeric(values, errors="coerce") if is_numeric else values


def _describe_column(index: int, values: pd.Series) -> Column:
    parts = values.name if isinstance(values.name, tuple) else [values.name]
    name = " ".join(str(part) for part in parts if part is not None)
    kind = _KINDS.get(values.dtype.kind, "text")
    if kind == "text" and len(cells := values.dropna()):
        first_kind = classify_cell(str(cells.iloc[0]))
        kind = first_kind if first_kind in ("date", "time of day") else kind
    return Column(index, *split_name_and_unit(name), kind)


def _to_numbers(values: pd.Series) -> Float64Array:
    return values.to_numpy(np.float64, na_value=np.nan)


def _is_sensor(column: Column, numbers: Float64Array, names: set[str]) -> bool:
    role = detect_column_role(column, numbers, None, names) if np.isfinite(numbers).any() else ""
    if role == PROBABLE_LABEL:
        log.warning("the column %r %s, so it is left out. To keep it, use Readings.of", column.title, role)
    return role not in (LABEL, PROBABLE_LABEL, COUNTER)


def _convert_times(values: pd.Series, unit: str | None, columns: list[Column]) -> Float64Array:
    column = _describe_column(0, values)
    if values.dtype.kind not in _KINDS:
        try:
            if column.kind == "time of day":
                values = pd.to_timedelta(values.astype(str))
            else:
                values = pd.to_datetime(values, format="ISO8601", utc=True)
        except TypeError, ValueError:
            message = f"the times in {column.name or 'the index'!r} are not ISO 8601: use pd.to_datetime"
            raise TeasenseError(message) from None
    if column.kind != "number":
        return convert_to_seconds(values, "times")
    numbers = _to_numbers(values)
    if not len(head := numbers[np.isfinite(numbers)][:HEAD_ROW_COUNT]):
        return numbers  # `Readings.of` reports a missing time.
    try:
        # An unnamed index of floats counts seconds.
        scale = detect_time_scale(
            replace(column, name=column.name or "time"), head, head, values.dtype.kind == "f", unit, columns
        )
    except TeasenseError as error:
        raise TeasenseError(
            error.cause.replace("--time-unit", "time_unit").replace("--rate HZ", "rate_hz")
        ) from None
    return scale.to_seconds(numbers)
