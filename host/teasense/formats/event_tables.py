"""Homes' logs with a row for each state of a device, as pyadlml writes them, or for each interval."""

__lazy_modules__ = ["pyarrow", "pyarrow.compute"]

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from teasense.core.errors import TeasenseError
from teasense.core.readings import MAX_CHANNELS, Int32Array
from teasense.core.source import INVALID_TIME
from teasense.formats import casas
from teasense.formats.casas import MESSAGES, NUMERIC, EventParser, LogEvents
from teasense.formats.rooms import get_sensor_key
from teasense.formats.tables.datetimes import Timestamps, find_date_order, needs_date_order, parse_timestamps
from teasense.formats.tables.header import classify_cell, classify_column
from teasense.formats.tables.table import ColumnSelection, Table
from teasense.formats.tables.text import read_chunks
from teasense.formats.tables.timestamped_lines import DATE_PATTERN, TIME_PATTERN

INVERTED_INTERVAL = "end before start"
_STATES = casas.STATES | {"true": True, "false": False}
_DIGIT_STATES = {"1": True, "0": False, "1.0": True, "0.0": False}
_SENSOR = re.compile(r"(?:device|sensor|entity|item)(?:id|name)?|id")
_STATE = re.compile(r"val(?:ue)?|state|status")
_TIME = re.compile(r"(?:date)?time(?:stamp)?|date")
_START, _END = re.compile(r"(?:start|begin)(?:time|date)?|from"), re.compile(r"(?:end|stop)(?:time|date)?|to")
_LABEL = re.compile(r"context|label|activity.*")
_PYADLML_HEADER = "time,device,value"
_MAX_HEADER_LINE = 200  # The Kasteren files list their sensors above the header.
_MAX_COLUMNS = 8  # A wider table is a recording.
_SAMPLE_LINES = 2000
_TIMESTAMP = rf'(?:{DATE_PATTERN})[\s",;T]+(?:{TIME_PATTERN.replace("[.,]", "[.]")})'
_DECIMAL_COMMA = r'(:\d\d),(\d+"?[;\t])'  # Any other comma after the seconds separates cells.
_GAP = r'[\s",;|]'
_INTERVAL = (
    rf"^{_GAP}*(?:\d+{_GAP}+)??(?P<start>{_TIMESTAMP}){_GAP}+(?P<end>{_TIMESTAMP}){_GAP}+(?P<rest>\S.*)$"
)
_CODED_SENSOR = re.compile(r"(?:\d+|[A-Za-z]{1,5}-?\d+)(?: 1)?|.* 1")


def is_state_table(head: str) -> bool:
    """Return whether a header names a time, a device and a value, and most values are binary.

    Under pyadlml's own header one binary value suffices, since a power meter outnumbers all events.
    """
    lines = head.split("\n", _SAMPLE_LINES)[:-1]
    for index, line in enumerate(lines[:20]):
        if indices := _find_columns(_split_cells(line), (_TIME, _SENSOR, _STATE)):
            rows = [
                row for row in map(_split_cells, lines[index + 1 :]) if len(row) > max(indices) and any(row)
            ]
            if not any(classify_cell(row[indices[0]]) == "date" for row in rows[:20]):
                return False
            states = [row[indices[2]].lower() for row in rows]
            binary_count = sum(state in _STATES for state in states)
            if 2 * binary_count > len(states) or (binary_count and line.strip() == _PYADLML_HEADER):
                return True
            return set(states) <= set(_DIGIT_STATES) and len({row[indices[1]] for row in rows}) > 1
    return False


def read_state_table(path: Path, parser: EventParser) -> Iterator[LogEvents]:
    table = Table(path)
    for header in table.head:
        if indices := _find_columns(header.cells, (_TIME, _SENSOR, _STATE)):
            break
    else:
        raise TeasenseError("a device log needs the columns time, device and value")
    body = [row for row in table.head if row.line > header.line]
    clocks = [i for i in range(len(header.cells)) if classify_column(body, i) == "time of day"]
    time_indices, (sensor_index, state_index) = [indices[0], *clocks[:1]], indices[1:]
    selection = ColumnSelection(header.line + 1, len(header.cells), text_indices=[*indices, *clocks[:1]])
    has_words = any(row.get_cell(state_index).lower() in _STATES for row in body)
    has_words |= any(row.get_cell(state_index) not in (*_DIGIT_STATES, "") for row in body)
    states = _STATES if has_words else _DIGIT_STATES

    def iter_times() -> Iterator[tuple[Any, Any]]:
        for block in table.iter_blocks(selection):
            yield pc.binary_join_element_wise(*(block.texts[i] for i in time_indices), " "), block

    if not parser.date_order and any(needs_date_order(row.get_cell(indices[0])) for row in body):
        parser.date_order = find_date_order((cells, block.lines) for cells, block in iter_times())
    for cells, block in iter_times():
        parser.skipped.add_lines(casas.MISSING_VALUE, block.ragged_lines)
        timestamps = parse_timestamps(cells, parser.date_order, parser.time_zone, block.lines)
        (names, name_codes), (words, word_codes) = (
            encode_cells(block.texts[i].combine_chunks()) for i in (sensor_index, state_index)
        )
        is_valid = np.isfinite(timestamps.wall_times)
        parser.skipped.add_lines(INVALID_TIME, block.lines[~is_valid])
        is_complete = np.array(names, bool)[name_codes] & np.array(words, bool)[word_codes]
        parser.skipped.add_lines(casas.MISSING_VALUE, block.lines[is_valid & ~is_complete])
        is_valid &= is_complete
        for word, count in zip(words, np.bincount(word_codes[is_valid], minlength=len(words)), strict=True):
            if word.lower() not in states:
                reason = NUMERIC if casas.NUMBER_PATTERN.fullmatch(word) else MESSAGES
                parser.non_event_counts += Counter({reason: int(count)})
        is_event = is_valid & np.array([word.lower() in states for word in words], bool)[word_codes]
        is_on = np.array([states.get(word.lower(), False) for word in words], bool)[word_codes]
        sensors = _register_sensors(parser, names, name_codes[is_event])
        events = _create_events(block.lines, timestamps, is_event, sensors, is_on[is_event])
        is_other = is_valid & ~is_event
        pairs = name_codes[is_other].astype(np.int64) * len(words) + word_codes[is_other]
        used, codes = np.unique(pairs, return_inverse=True)
        other_cells = [(names[pair // len(words)], words[pair % len(words)]) for pair in used.tolist()]
        offsets = timestamps.offsets[is_other]
        columns = block.lines[is_other], timestamps.wall_times[is_other] - np.nan_to_num(offsets), offsets
        yield parser.append_other_readings(events, other_cells, codes, columns)


def is_interval_table(head: str) -> bool:
    """Return whether rows have a start, an end and a sensor. A label file names no sensor."""
    lines = head.split("\n", _MAX_HEADER_LINE)[:-1]
    if not any(line.count(":") > 1 for line in lines):
        return False
    rows = [line[:256] for line in lines if line.strip(' \t,;"')]
    matches = [
        match for row in rows[-10:] if (match := re.match(_INTERVAL, re.sub(_DECIMAL_COMMA, r"\1.\2", row)))
    ]
    if 2 * len(matches) <= len(rows[-10:]):
        return False
    if (names := _find_interval_header(rows)) is not None:
        is_sensor = (_SENSOR.fullmatch(name) or name == "location" for name in names)
        return any(is_sensor) and not any(map(_LABEL.fullmatch, names))
    return all(_CODED_SENSOR.fullmatch(" ".join(_split_suffix(match["rest"]))) for match in matches)


def read_interval_table(path: Path, parser: EventParser) -> Iterator[LogEvents]:
    """Yield an event at each interval's start and one at its end, in the order written."""
    names: list[str] | None = None
    for lines, starts, ends, suffixes in _iter_intervals(path, parser):
        if names is None:
            names = _find_interval_header(next(read_chunks(path)).text.split("\n", _MAX_HEADER_LINE)) or []
            if not parser.date_order and any(map(needs_date_order, starts[:20].to_pylist())):
                blocks = _iter_intervals(path, EventParser())
                parser.date_order = find_date_order((block[1], block[0]) for block in blocks)
        start, end = (parse_timestamps(c, parser.date_order, parser.time_zone, lines) for c in (starts, ends))
        durations_s = end.wall_times - start.wall_times - np.nan_to_num(end.offsets - start.offsets)
        parser.skipped.add_lines(INVALID_TIME, lines[np.isnan(durations_s)])
        parser.skipped.add_lines(INVERTED_INTERVAL, lines[durations_s < 0])
        texts, codes = encode_cells(suffixes)
        sensors = [_parse_interval_sensor(_split_suffix(text), names) for text in texts]
        is_named = np.array([bool(name) for name, _ in sensors], bool)[codes]
        parser.skipped.add_lines(casas.MISSING_VALUE, lines[(durations_s >= 0) & ~is_named])
        is_event = np.repeat((durations_s >= 0) & is_named, 2)
        indices = _register_sensors(parser, [name for name, _ in sensors], np.repeat(codes, 2)[is_event])
        rooms = {get_sensor_key(name): room for name, room in sensors if room}
        parser.rooms |= {
            name: rooms[key] for name in parser.sensors if (key := get_sensor_key(name)) in rooms
        }
        timestamps = Timestamps(
            np.column_stack([start.wall_times, end.wall_times]).ravel(),
            np.column_stack([start.offsets, end.offsets]).ravel(),
        )
        yield _create_events(
            np.repeat(lines, 2), timestamps, is_event, indices, np.arange(len(indices)) % 2 == 0
        )


def encode_cells(cells: Any) -> tuple[list[str], Int32Array]:
    """Return the distinct cells of an Arrow string array, stripped, and each cell's index among them."""
    encoded = cells.dictionary_encode()
    return [text.strip() for text in encoded.dictionary.to_pylist()], encoded.indices.to_numpy()


def _iter_intervals(path: Path, parser: EventParser) -> Iterator[tuple[NDArray[np.int64], Any, Any, Any]]:
    """Yield line numbers, starts, ends and suffixes. Lines above the first interval are not errors."""
    has_started = False
    for chunk in read_chunks(path):
        texts = pa.array(chunk.text.replace("\xa0", " ").split("\n")[:-1], pa.string())
        groups = pc.extract_regex(pc.replace_substring_regex(texts, _DECIMAL_COMMA, r"\1.\2"), _INTERVAL)
        is_match, lines = np.asarray(groups.is_valid()), chunk.first_line + np.arange(len(texts))
        is_damaged = ~is_match & ~np.asarray(pc.match_substring_regex(texts, f"^{_GAP}*$"))
        parser.skipped.add_lines(INVALID_TIME, lines[is_damaged & (has_started | (is_match.cumsum() > 0))])
        has_started |= bool(is_match.any())
        start, end, suffix = groups.filter(is_match).flatten()
        start, end = (pc.replace_substring_regex(c, r'[\s",;]+(\d\d?:)', r" \1") for c in (start, end))
        yield lines[is_match], start, end, suffix


def _find_interval_header(lines: Sequence[str]) -> list[str] | None:
    """Return the names of the columns after the start and the end, or None if there is no header."""
    for line in lines[:_MAX_HEADER_LINE]:
        cells = [cell for cell in _split_cells(line[:1024]) if cell]
        if indices := _find_columns(cells, (_START, _END)):
            return [_normalise_name(cell) for cell in cells[max(indices) + 1 :]]
    return None


def _parse_interval_sensor(cells: Sequence[str], names: Sequence[str]) -> tuple[str, str]:
    """Return the sensor and its room. The Ordóñez files name a sensor by its location within a place."""
    named = dict(zip(names, cells, strict=False))
    room = named.get("room") or named.get("place", "")
    if sensor := next((cell for name, cell in named.items() if _SENSOR.fullmatch(name)), ""):
        return sensor, room
    if "location" in named:
        return "_".join(filter(None, (room, named["location"]))), room
    return cells[0] if cells else "", ""


def _split_cells(line: str) -> list[str]:
    return [cell.strip(' "') for cell in re.split(r"[,;|\t]", line)]


def _split_suffix(text: str) -> list[str]:
    cells = [re.sub(r"^(\d+)\.0*$", r"\1", cell) for cell in _split_cells(text) if cell]
    return text.split() if len(cells) == 1 and re.fullmatch(r"\S+ +1", text) else cells


def _normalise_name(cell: str) -> str:
    return re.sub(r"[\W_]", "", cell.lower())


def _find_columns(cells: Sequence[str], patterns: Sequence[re.Pattern[str]]) -> list[int]:
    """Return the index of the first cell that matches each pattern, or [] unless all match."""
    if len(cells) > _MAX_COLUMNS:
        return []
    names = list(map(_normalise_name, cells))
    indices = [
        next((i for i, name in enumerate(names) if pattern.fullmatch(name)), -1) for pattern in patterns
    ]
    return indices if min(indices) >= 0 else []


def _register_sensors(parser: EventParser, names: Sequence[str], codes: Int32Array) -> Int32Array:
    indices = np.zeros(len(names), np.int32)
    for code in np.unique(codes).tolist():
        indices[code] = parser.register_sensor(names[code])
    if len(parser.sensors) > MAX_CHANNELS:
        raise TeasenseError(f"a log has at most {MAX_CHANNELS} binary sensors")
    return indices[codes]


def _create_events(
    lines: NDArray[np.int64],
    timestamps: Timestamps,
    is_event: NDArray[np.bool_],
    sensors: Int32Array,
    is_on: NDArray[np.bool_],
) -> LogEvents:
    offsets = timestamps.offsets[is_event]
    times = timestamps.wall_times[is_event] - np.nan_to_num(offsets)
    return LogEvents(lines[is_event], times, offsets, sensors, is_on, np.full(len(times), -1, np.int32))
