"""Home Assistant's history export: CSV of entity_id, state and last_changed, grouped by entity."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from os import PathLike

import numpy as np

from teasense.core.errors import TeasenseError
from teasense.core.readings import MAX_CHANNELS, Float32Array, Int32Array
from teasense.core.sensor_health import OFFLINE_DELAY_S, AvailabilityChange
from teasense.core.source import INVALID_TIME
from teasense.formats import casas
from teasense.formats.casas import EventParser, LogEvents
from teasense.formats.event_tables import encode_cells
from teasense.formats.home_assistant_entities import (
    BINARY,
    OTHER_QUANTITY,
    UNAVAILABLE_STATES,
    Entity,
    EntityClass,
    classify_entity,
)
from teasense.formats.rooms import get_sensor_key
from teasense.formats.tables.datetimes import find_date_order, needs_date_order, parse_timestamps
from teasense.formats.tables.table import ColumnSelection, Table

UNAVAILABLE = "unavailable or unknown states"
REPEATED_STATES = "repeated states"
_COLUMNS = ("entity_id", "state", "last_changed")
_MAX_HEADER_LINE = 20


def is_history(head: str) -> bool:
    lines = head.split("\n", _MAX_HEADER_LINE)[:_MAX_HEADER_LINE]
    return any(set(_COLUMNS) <= set(_normalise_titles(re.split(r'[,;|\t"]', line))) for line in lines)


def read_history(path: str | PathLike[str], parser: EventParser) -> Iterator[LogEvents]:
    """Yield the channels' states, repeats included. `parser` accumulates the sensors and the counts."""
    table = Table(path)
    header = next((row for row in table.head if set(_COLUMNS) <= set(_normalise_titles(row.cells))), None)
    if header is None:
        raise TeasenseError(f"a history needs the columns {', '.join(_COLUMNS)}", path)
    entity_index, state_index, time_index = map(_normalise_titles(header.cells).index, _COLUMNS)
    selection = ColumnSelection(
        header.line + 1, len(header.cells), text_indices=(entity_index, state_index, time_index)
    )
    if not parser.date_order and needs_date_order(table.head[-1].get_cell(time_index)):
        parser.date_order = find_date_order(
            (b.texts[time_index], b.lines) for b in table.iter_blocks(selection)
        )
    for block in table.iter_blocks(selection):
        parser.skipped.add_lines(casas.MISSING_VALUE, block.ragged_lines)
        timestamps = parse_timestamps(
            block.texts[time_index], parser.date_order, parser.time_zone, block.lines
        )
        names, entities = encode_cells(block.texts[entity_index].combine_chunks())
        states, state_codes = encode_cells(block.texts[state_index].combine_chunks())
        classes = [_classify_name(name) for name in names]
        values = _parse_states(classes, entities, states, state_codes)
        is_valid = np.isfinite(timestamps.wall_times)
        parser.skipped.add_lines(INVALID_TIME, block.lines[~is_valid])
        is_unnamed = is_valid & np.array([not name for name in names], bool)[entities]
        parser.skipped.add_lines(casas.MISSING_VALUE, block.lines[is_unnamed])
        is_valid &= ~is_unnamed
        is_event = is_valid & np.isfinite(values)
        is_unavailable = np.array([text.lower() in UNAVAILABLE_STATES for text in states], bool)[state_codes]
        parser.non_event_counts += Counter({UNAVAILABLE: int((is_valid & ~is_event & is_unavailable).sum())})
        is_offline = np.array([text.lower() == "unavailable" for text in states], bool)[state_codes]
        offline_rows = np.flatnonzero(is_valid & ~is_event & is_offline)
        offline_times = timestamps.wall_times[offline_rows] - np.nan_to_num(timestamps.offsets[offline_rows])
        for i in np.unique(entities[offline_rows]).tolist():
            if classes[i].is_channel:
                parts = parser.unavailable_times.setdefault(get_sensor_key(names[i]), [])
                parts.append(offline_times[entities[offline_rows] == i])
        is_unused = is_valid & ~is_event & ~is_unavailable
        is_damaged = is_unused & np.array([not c.reason for c in classes], bool)[entities]
        parser.skipped.add_lines(casas.INVALID_STATE, block.lines[is_damaged])
        unused_counts = np.bincount(entities[is_unused & ~is_damaged])
        for i in np.flatnonzero(unused_counts).tolist():
            parser.non_event_counts[f"states left out ({classes[i].reason})"] += int(unused_counts[i])
        sensor_indices = np.zeros(len(names), np.int32)
        for i in np.flatnonzero(np.bincount(entities[is_event])).tolist():
            sensor_indices[i] = parser.register_sensor(names[i])
            if classes[i].role == "numeric":
                parser.numeric_sensors.add(int(sensor_indices[i]))
        if len(parser.sensors) > MAX_CHANNELS:
            raise TeasenseError(f"a log has at most {MAX_CHANNELS} sensors: export fewer", path)
        offsets = np.nan_to_num(timestamps.offsets[is_event])  # The export is in UTC, even with no offset.
        times, labels = timestamps.wall_times[is_event] - offsets, np.full(len(offsets), -1, np.int32)
        is_binary = np.array([c.role == "binary" for c in classes], bool)[entities]
        yield LogEvents(
            block.lines[is_event],
            times,
            offsets,
            sensor_indices[entities[is_event]],
            (is_binary & (values > 0))[is_event],
            labels,
            values=values[is_event],
        )


def find_availability_changes(events: LogEvents, parser: EventParser) -> list[AvailabilityChange]:
    """Return them in order of time. A sensor is offline from `OFFLINE_DELAY_S` after `unavailable`.

    `events` has repeated states too, since any reading shows that its sensor is available.
    """
    changes: list[AvailabilityChange] = []
    for name, sensor in parser.sensors.items():
        if parts := parser.unavailable_times.get(get_sensor_key(name)):
            starts = np.sort(np.concatenate(parts))
            reading_times = np.append(np.sort(events.times[events.sensors == sensor]), np.inf)
            ends, firsts = np.unique(reading_times[reading_times.searchsorted(starts)], return_index=True)
            for start, end in zip((starts[firsts] + OFFLINE_DELAY_S).tolist(), ends.tolist(), strict=True):
                if start < end:
                    changes += AvailabilityChange(start, name, False), AvailabilityChange(end, name, True)
    return sorted(change for change in changes if math.isfinite(change.time))


def _normalise_titles(cells: Iterable[str]) -> list[str]:
    return ["_".join(cell.lower().split()) for cell in cells]


def _classify_name(entity_id: str) -> EntityClass:
    """The user chose the export's entities, so a light counts, as does any sensor that is open or closed."""
    entity_class = classify_entity(Entity(entity_id, is_requested=True))
    return replace(BINARY, reason=OTHER_QUANTITY) if entity_class.reason == OTHER_QUANTITY else entity_class


def _parse_states(
    classes: list[EntityClass], entities: Int32Array, states: list[str], state_codes: Int32Array
) -> Float32Array:
    """Return each row's reading, or NaN. A state is parsed once for each class that has it."""
    values = np.full(len(entities), np.nan, np.float32)
    for entity_class in {c for c in classes if c.is_channel}:
        rows = np.flatnonzero(np.array([c == entity_class for c in classes], bool)[entities])
        codes = np.flatnonzero(np.bincount(state_codes[rows]))
        table = np.full(len(states), np.nan, np.float32)
        table[codes] = np.array(
            [entity_class.parse_state(states[code]) for code in codes.tolist()], np.float32
        )
        values[rows] = table[state_codes[rows]]
    return values
