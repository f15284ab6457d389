"""Pivots a long-format table, which has a row for each sensor or node, to a channel for each."""

__lazy_modules__ = ["pyarrow.compute"]

import re
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pyarrow.compute as pc
from numpy.typing import NDArray

from teasense.core.errors import TeasenseError
from teasense.core.node_ids import is_alternating
from teasense.core.readings import (
    MAX_CHANNELS,
    MAX_RATE_HZ,
    Channel,
    Float32Array,
    Float64Array,
    Readings,
    estimate_period,
)
from teasense.core.source import SkippedInput, Source
from teasense.formats.csv_recording import CsvRecording, to_rounded_rate
from teasense.formats.tables.header import Column, split_name_and_unit
from teasense.formats.tables.layout import SAMPLE_ROW_COUNT
from teasense.formats.tables.roles import COUNTER, PROBABLE_COUNTER, PROBABLE_TIME, detect_column_role
from teasense.formats.tables.sensor_keys import SENSOR_KEY, VALUE_NAME, has_sensor_name
from teasense.formats.tables.text import add_error_path

MAX_READINGS = 20_000_000  # The whole table is loaded, to be sorted.
MISSING_KEY = "no sensor name"
_BLOCK_CELLS = 1 << 18
_FIELD_COLUMN = "_field"  # InfluxDB's name of the quantity.
_MAX_KEY_COUNT = 16 * MAX_CHANNELS  # Allows for sensors that report only text.
_MIN_CLOCK_ROWS = 20  # A sensor with fewer rows is no evidence either way.
_CLOCK_ROLES = (COUNTER, PROBABLE_COUNTER, PROBABLE_TIME)

type _Indices = NDArray[np.intp]


def pivot_recording(recording: CsvRecording) -> Source:
    """Return `recording` with channels for each sensor, or itself if its key columns identify none."""
    keys = recording.layout.key_columns
    if not keys:
        return recording
    with add_error_path(recording.path):
        if not any(key.name == _FIELD_COLUMN for key in keys) and not _has_varying_key(recording):
            return recording
        return LongRecording(recording)


def _has_constant_keys(recording: CsvRecording) -> bool:
    distinct_cells: set[tuple[int, str]] = set()
    for cells in recording.iter_key_cells():
        distinct_cells |= {
            (i, cell) for i, column in enumerate(cells) for cell in pc.unique(column).to_pylist()
        }
        if len(distinct_cells) > len(cells):
            return False
    return True


def _has_varying_key(recording: CsvRecording) -> bool:
    """Return whether a key varies as a sensor's name does: an ambiguous one must alternate or rewind time."""
    keys = recording.layout.key_columns
    if _has_constant_keys(recording):
        return False
    first_values: dict[Column, str] = {}
    for rows, cells in recording.iter_keyed_rows(SkippedInput()):
        for key, column in zip(keys, cells, strict=True):
            encoded = column.combine_chunks().dictionary_encode()
            values = [value for value in encoded.dictionary.to_pylist() if value.strip()]
            if not values or all(value == first_values.setdefault(key, values[0]) for value in values):
                continue
            is_change = np.diff(codes := encoded.indices.to_numpy()) != 0
            is_rewind = recording.layout.is_dated and (np.diff(rows.times)[is_change] < 0).any()
            if has_sensor_name(key) or is_rewind or is_alternating(codes):
                return True
    return False


class LongRecording:
    """A `Source` with a row for each distinct time, sorted, and a channel for each sensor and quantity."""

    def __init__(self, recording: CsvRecording) -> None:
        self.clock, self.skipped, self.progress = recording.clock, SkippedInput(), 0.0
        self.recording, key_columns = recording, recording.layout.key_columns
        lines, times, values, sensors, keys = _load_rows(recording, self.skipped)
        if recording.rate_hz:  # The nth row of every sensor is simultaneous.
            times = times[0] + _rank_duplicates(np.zeros(len(times)), sensors) / recording.rate_hz
        order = np.argsort(times, kind="stable")
        times, self._values, self._sensors = times[order], values[order], sensors[order]
        self._rows, self._times = _assign_rows(times, self._sensors)
        self.row_lines = np.empty(len(self._times), np.int64)  # One of the lines that each row is made of.
        self.row_lines[self._rows] = lines[order]
        channels, clocks = {}, _find_sensor_clocks(recording, times, self._values, self._sensors)
        for sensor, name in enumerate(_name_sensors(key_columns, keys)):
            sensor_rows = np.flatnonzero(self._sensors == sensor)
            for i, channel in enumerate(recording.channels):
                if channel.name not in clocks and len(
                    rows := sensor_rows[np.isfinite(self._values[sensor_rows, i])]
                ):
                    period_s = estimate_period(times[rows[:SAMPLE_ROW_COUNT]])
                    period_s = max(np.ptp(times), 1.0) if np.isnan(period_s) else period_s
                    rate_hz = min(to_rounded_rate(period_s), MAX_RATE_HZ)
                    channels[sensor, i] = _create_channel(name, channel, len(recording.channels), rate_hz)
            if len(channels) > MAX_CHANNELS:
                raise _build_sensor_count_error(key_columns)
        self._cells = sorted(channels, key=lambda cell: (channels[cell].name, cell))
        self.channels = tuple(channels[cell] for cell in self._cells)
        for first, second in pairwise(self.channels):
            if first.name == second.name:
                raise TeasenseError(f"two sensors are called {first.name!r}: give each its own name")
        ignored = {**recording.metadata.ignored_columns, **{key.title: SENSOR_KEY for key in key_columns}}
        self.metadata = replace(
            recording.metadata,
            channels=self.channels,
            ignored_columns=ignored | clocks,
            uncertain_columns={**recording.metadata.uncertain_columns, **clocks},
            apply_column_roles=None,
        )

    def __iter__(self) -> Iterator[Readings]:
        channel_count, row_count = len(self.channels), len(self._times)
        # Cells of no channel go to an extra column.
        columns = np.full((self._sensors.max() + 1, self._values.shape[1]), channel_count)
        columns[*zip(*self._cells, strict=True)] = np.arange(channel_count)
        order = np.argsort(self._rows, kind="stable")
        bounds = [*range(0, row_count, _BLOCK_CELLS // channel_count), row_count]
        offsets = np.searchsorted(self._rows[order], bounds)
        for (start, stop), (first, last) in zip(pairwise(bounds), pairwise(offsets), strict=True):
            selected = order[first:last]
            values = np.full((stop - start, channel_count + 1), np.nan, np.float32)
            values[self._rows[selected, None] - start, columns[self._sensors[selected]]] = self._values[
                selected
            ]
            period_s = 1 / max(channel.rate_hz for channel in self.channels)
            until = round(float(self._times[-1]) + period_s, 6) if stop == row_count else -np.inf
            self.progress = stop / row_count
            yield Readings(self.channels, self._times[start:stop], values[:, :-1].copy(), until)


def _load_rows(
    recording: CsvRecording, skipped: SkippedInput
) -> tuple[NDArray[np.int64], Float64Array, Float32Array, _Indices, list[tuple[str, ...]]]:
    """Return the lines, times, values and sensor indices of the rows with readings, and each sensor's key."""
    sensors: dict[tuple[str, ...], int] = {}
    parts, reading_count = [], 0
    for rows, cells in recording.iter_keyed_rows(skipped):
        if (reading_count := reading_count + rows.values.size) > MAX_READINGS:
            raise TeasenseError(f"a table with a row for each sensor has at most {MAX_READINGS:,} readings")
        encoded = pc.binary_join_element_wise(*cells, "\n").combine_chunks().dictionary_encode()
        if len(encoded.dictionary) + len(sensors) > _MAX_KEY_COUNT:
            raise _build_sensor_count_error(recording.layout.key_columns)
        keys = [tuple(map(_normalise_key, text.split("\n"))) for text in encoded.dictionary.to_pylist()]
        indices = np.array(
            [sensors.setdefault(key, len(sensors)) if any(key) else -1 for key in keys], np.intp
        )
        indices = indices[encoded.indices.to_numpy()]
        skipped.add_lines(MISSING_KEY, rows.lines[indices < 0])
        is_kept = (indices >= 0) & np.isfinite(rows.values).any(axis=1)
        parts.append((rows.lines[is_kept], rows.times[is_kept], rows.values[is_kept], indices[is_kept]))
    lines, times, values, indices = map(np.concatenate, zip(*parts, strict=True))
    if not len(times):
        raise TeasenseError("no row has a time, a sensor name and a reading")
    return lines, times, values, indices, list(sensors)


def _find_sensor_clocks(
    recording: CsvRecording, times: Float64Array, values: Float32Array, sensors: _Indices
) -> dict[str, str]:
    """Return the role, by title, of each column that holds every sensor's own clock or sequence number."""
    layout = recording.layout
    roles: dict[int, str] = {}
    columns = {i: c for i, c in enumerate(layout.channels) if c.title not in layout.declared_columns}
    for sensor in np.flatnonzero(np.bincount(sensors) >= _MIN_CLOCK_ROWS):
        rows = np.flatnonzero(sensors == sensor)[:SAMPLE_ROW_COUNT]
        roles = {
            i: detect_column_role(column, values[rows, i].astype(np.float64), times[rows], set())
            for i, column in columns.items()
        }
        if not (columns := {i: c for i, c in columns.items() if roles[i] in _CLOCK_ROLES}):
            break
    has_other_channels = len(columns) < len(layout.channels)
    return {c.title: roles[i] for i, c in columns.items()} if roles and has_other_channels else {}


def _normalise_key(cell: str) -> str:
    text = "".join(filter(str.isprintable, unicodedata.normalize("NFKC", cell))).casefold()
    return re.sub(r"^(\d+)\.0*$", r"\1", " ".join(text.split()))


def _rank_duplicates(times: Float64Array, sensors: _Indices) -> _Indices:
    """Return how many earlier rows have each row's time and sensor."""
    order, indices = np.lexsort((sensors, times)), np.arange(len(times))
    is_first = np.append(True, (np.diff(times[order]) != 0) | (np.diff(sensors[order]) != 0))
    ranks = np.empty(len(times), np.intp)
    ranks[order] = indices - np.maximum.accumulate(np.where(is_first, indices, 0))
    return ranks


def _assign_rows(times: Float64Array, sensors: _Indices) -> tuple[_Indices, Float64Array]:
    """Return each input row's output row, and the output times. A sensor's repeated time adds a row."""
    is_first = np.diff(times, prepend=-np.inf) > 0
    ranks = _rank_duplicates(times, sensors)
    row_counts = np.maximum.reduceat(ranks, np.flatnonzero(is_first)) + 1
    rows = (np.cumsum(row_counts) - row_counts)[np.cumsum(is_first) - 1] + ranks
    return rows, np.repeat(times[is_first], row_counts)


def _name_sensors(columns: Sequence[Column], keys: Sequence[tuple[str, ...]]) -> list[str]:
    """Name each key by the fewest columns that distinguish it. A number follows its column's name."""
    field_indices = [i for i, column in enumerate(columns) if column.name == _FIELD_COLUMN]
    used, others = list(field_indices), [i for i in range(len(columns)) if i not in field_indices]

    def count_names(indices: Sequence[int]) -> int:
        return len({tuple(key[i] for i in indices) for key in keys})

    for i in sorted(others, key=lambda i: (not has_sensor_name(columns[i]), -count_names([i]))):
        if count_names([*used, i]) > count_names(used):
            used.append(i)
    used.sort(key=lambda i: (i in field_indices, i))
    return [
        " ".join(f"{columns[i].title} {key[i]}" if key[i].isdecimal() else key[i] for i in used)
        for key in keys
    ]


def _create_channel(sensor_name: str, quantity: Channel, quantity_count: int, rate_hz: float) -> Channel:
    name, unit = split_name_and_unit(sensor_name)
    if quantity_count > 1 or not (
        VALUE_NAME.fullmatch(quantity.name.strip("_")) or "column_" in quantity.name
    ):
        name = f"{name} {quantity.name}"
    return Channel("_".join(name.split()) or quantity.name, rate_hz, quantity.unit or unit)


def _build_sensor_count_error(keys: Sequence[Column]) -> TeasenseError:
    titles = ", ".join(repr(key.title) for key in keys)
    return TeasenseError(
        f"the sensors in {titles} give over {MAX_CHANNELS} channels: export fewer, "
        "or give --label-column for a column that identifies no sensor"
    )
