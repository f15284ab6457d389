"""The reader for a home's log: CASAS, a history, states or intervals (docs/files.md)."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import cache, partial
from itertools import pairwise
from os import PathLike
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from teasense.core import discontinuities
from teasense.core.clock import DAY_S, Clock
from teasense.core.discontinuities import JUMP_S, Discontinuity, find_gap_ends
from teasense.core.errors import TeasenseError
from teasense.core.labels import Span
from teasense.core.readings import Channel, Float64Array, Readings
from teasense.core.source import MAX_REPORTED_LINES, TIME_OUTLIER, SourceMetadata
from teasense.cues.outages import MAX_SHORT_OUTAGE_S, find_outages
from teasense.formats.annotations import build_spans_from_labels, build_spans_from_marks
from teasense.formats.casas import NON_EVENT, EventParser, LogEvents, is_casas
from teasense.formats.event_tables import (
    is_interval_table,
    is_state_table,
    read_interval_table,
    read_state_table,
)
from teasense.formats.home_assistant_history import (
    REPEATED_STATES,
    find_availability_changes,
    is_history,
    read_history,
)
from teasense.formats.rooms import assign_rooms, get_sensor_key, normalise_room_names, read_rooms
from teasense.formats.tables.datetimes import Timestamps, find_date_order, needs_date_order
from teasense.formats.tables.daylight_saving import detect_clock
from teasense.formats.tables.text import add_error_path, read_chunks
from teasense.formats.tables.timeline import find_mistyped_times
from teasense.formats.tables.timestamped_lines import TIMESTAMPED_LINE, extract_timestamp_texts

DUPLICATE_EVENT = "written twice"
REPEATED_TIME = "time repeated after the clock jumped back; to use these events, split the file there"
INVALID_MARK = "label with neither begin nor end (the event is kept)"

MAX_EVENTS = 20_000_000  # Ten years of a busy home. The whole log is loaded, to be sorted.
BLOCK_CELLS = 1 << 18  # A megabyte of readings, however many sensors there are.
_HEAD_CHARACTERS = 1 << 18  # Over 2,000 lines of a log.
_CLOCK_BLOCK_SIZE = 1 << 15
_NEAR_EVENT_S = (-DAY_S, DAY_S)
_ARRAY_FIELDS = ("lines", "times", "offsets", "sensors", "is_on", "labels", "values")


def is_home_log(path: str | PathLike[str]) -> bool:
    return _select_reader(Path(path)) is not None


def is_event_table(path: Path) -> bool:
    """Return whether the file is a home's log that, unlike CASAS, cannot be parsed line by line."""
    return _select_reader(path) not in (None, _read_casas)


class HomeLog:
    """A `Source` with one row per event, sorted by time. No block of readings crosses a jump or an outage."""

    def __init__(
        self,
        path: str | PathLike[str],
        rooms: str | PathLike[str] | None = None,
        date_order: str | None = None,
        time_zone: str | None = None,
    ) -> None:
        room_map = {} if rooms is None else read_rooms(rooms)
        zone_clock = Clock.from_zone(time_zone) if time_zone else None
        self.progress = 0.0
        self._backward_step_lines: list[int] = []
        parser = EventParser(date_order, time_zone)
        self.skipped = parser.skipped
        read_events = _select_reader(Path(path)) or _read_casas
        with add_error_path(path):
            events = _concatenate_events(read_events(Path(path), parser), parser)
        is_interval_log = read_events is read_interval_table
        if 2 * np.isfinite(events.offsets).sum() > len(events.times):
            self.clock = zone_clock or _detect_stated_clock(events)
        else:
            wall_times = np.sort(events.times) if is_interval_log else events.times
            self.clock = zone_clock or detect_clock(_split_wall_times(wall_times))
        events = _convert_wall_times(events, self.clock.get_input_clock())
        self.availability_changes = find_availability_changes(events, parser)
        is_event, others = events.labels != NON_EVENT, None
        if not is_event.all():  # Numeric readings have no effect on which events are outliers or labelled.
            is_numeric = ~is_event & np.isin(events.sensors, [*parser.numeric_sensors])
            events, others = _select_events(events, is_event), _select_events(events, is_numeric)
        if is_interval_log:
            events = _select_events(events, np.argsort(events.times, kind="stable"))
        events = (
            _select_state_changes(events, parser)
            if read_events is read_history
            else self._sort_events(events)
        )
        self._readings = events if others is None else _merge_readings(events, others)
        labelled_lines = events.lines[events.labels >= 0]
        if len(events.marks) >= len(labelled_lines):
            self.skipped.add_lines(INVALID_MARK, labelled_lines)
            read_annotations = partial(build_spans_from_marks, events.times, events.marks)
        else:
            read_annotations = partial(
                build_spans_from_labels, events.times, events.labels, list(parser.labels), events.lines
            )
        names = list(parser.sensors)
        known_rooms = [room_map.get(get_sensor_key(name)) or parser.rooms.get(name, "") for name in names]
        known_rooms = normalise_room_names(known_rooms, room_map.values())
        numeric = parser.numeric_sensors
        binary = _select_events(events, ~np.isin(events.sensors, [*numeric])) if numeric else events
        assigned_rooms = assign_rooms(names, known_rooms, binary.times, binary.sensors, binary.is_on)
        self.channels = tuple(
            Channel(name, binary=i not in numeric, room=assigned_rooms[i]) for i, name in enumerate(names)
        )
        self.metadata = SourceMetadata(
            is_file=True,
            channels=self.channels,
            date_order=parser.date_order,
            ignored_columns=parser.other_readings.excluded,
            non_event_counts=parser.non_event_counts,
            backward_step_lines=self._backward_step_lines,
            discontinuities=self._find_discontinuities(events),
            inferred_room_sensors=[name for name, room in zip(names, known_rooms, strict=True) if not room],
            read_annotations=cache(read_annotations),  # A bound method would be a reference cycle.
        )

    @property
    def annotations(self) -> list[Span]:
        """The log's own labels, sorted and disjoint."""
        return self.metadata.read_annotations()

    def __iter__(self) -> Iterator[Readings]:
        events, channel_count = self._readings, len(self.channels)
        event_count, block_size = len(events.times), BLOCK_CELLS // channel_count
        outages = (found for found in self.metadata.discontinuities if found.is_outage)
        untils = {int(events.times.searchsorted(outage.end)): outage.start for outage in outages}
        edges = sorted({0, *untils, *find_gap_ends(events.times, JUMP_S).tolist(), event_count})
        block_starts = [start for first, stop in pairwise(edges) for start in range(first, stop, block_size)]
        for start, stop in pairwise([*block_starts, event_count]):
            rows = slice(start, stop)
            times = events.times[rows]
            values = np.full((len(times), channel_count), np.nan, np.float32)
            values.reshape(-1)[np.arange(0, values.size, channel_count) + events.sensors[rows]] = (
                events.values[rows]
            )
            self.progress = (start + len(times)) / event_count
            yield Readings(self.channels, times, values, untils.get(stop, -np.inf))

    def _find_discontinuities(self, events: LogEvents) -> list[Discontinuity]:
        times, lines = events.times, events.lines
        found = {
            i: Discontinuity(float(times[i - 1]), float(times[i]), int(lines[i]))
            for i in find_gap_ends(times).tolist()
        }
        outages = find_outages(self.channels, times, events.sensors, self.availability_changes)
        for i, start in zip((outages.events + 1).tolist(), outages.starts.tolist(), strict=True):
            if times[i] - start > MAX_SHORT_OUTAGE_S:
                found[i] = Discontinuity(start, float(times[i]), int(lines[i]), is_outage=True)
        return [found[i] for i in sorted(found)]

    def _sort_events(self, events: LogEvents) -> LogEvents:
        if not (events.times[1:] < events.times[:-1]).any():
            return events
        # A line that was only written late is sorted instead.
        is_outlier = find_mistyped_times(events.times, include_ends=True)
        self.skipped.add_lines(TIME_OUTLIER, events.lines[is_outlier])
        events = _drop_events(events, is_outlier)
        is_backward = np.diff(events.times, prepend=-np.inf) < 0
        self._backward_step_lines = events.lines[is_backward].tolist()
        order = np.argsort(events.times, kind="stable")
        events, passes = _select_events(events, order), np.cumsum(is_backward, dtype=np.intp)[order]
        is_duplicate = _find_duplicates(events, passes)
        self.skipped.add_lines(DUPLICATE_EVENT, np.sort(events.lines[is_duplicate]))
        events = _select_events(events, ~is_duplicate) if is_duplicate.any() else events
        file_order = np.argsort(events.lines, kind="stable")
        repeated = np.empty(len(file_order), bool)
        times, sensors = events.times[file_order], events.sensors[file_order]
        repeated[file_order] = discontinuities.find_repeated_time(times, sensors)
        self.skipped.add_lines(REPEATED_TIME, np.sort(events.lines[repeated]))
        return _drop_events(events, repeated)


def _select_reader(path: Path) -> Callable[[Path, EventParser], Iterator[LogEvents]] | None:
    # Each detector splits off the first lines, which copies the rest.
    head = next((chunk.text for chunk in read_chunks(path)), "")[:_HEAD_CHARACTERS]
    layouts = (
        (is_history, read_history),
        (is_interval_table, read_interval_table),
        (is_casas, _read_casas),
        (is_state_table, read_state_table),
    )
    return next((read_events for detect, read_events in layouts if detect(head)), None)


def _read_casas(path: Path, parser: EventParser) -> Iterator[LogEvents]:
    for chunk in read_chunks(path):
        text, line = chunk.text, chunk.first_line
        if line == 1:
            *lines, _ = text.split("\n", MAX_REPORTED_LINES)
            dates = [match["date"] for match in map(TIMESTAMPED_LINE.match, lines) if match]
            if not parser.date_order and 2 * sum(map(needs_date_order, dates)) > len(dates):
                parser.date_order = find_date_order(
                    (extract_timestamp_texts(other.text), other.first_line + np.arange(other.line_count))
                    for other in read_chunks(path)
                )
            # Titles and headers are not errors. A truncated first line contains a time of day.
            title_count = next(
                (i for i, row in enumerate(lines) if TIMESTAMPED_LINE.match(row) or row.count(":") > 1), 0
            )
            text, line = text.split("\n", title_count)[-1], line + title_count
        yield parser.parse(text, line)


def _concatenate_events(chunks: Iterable[LogEvents], parser: EventParser) -> LogEvents:
    parts, event_count = [], 0
    for part in chunks:
        parts.append(part)
        event_count += len(part.times)
        if event_count > MAX_EVENTS:
            raise TeasenseError(f"a log has at most {MAX_EVENTS:,} events: split it")
    if not any((part.labels != NON_EVENT).any() for part in parts):
        for reason, lines in parser.skipped.lines.items():
            raise TeasenseError(f"no line gives an event, and this one is skipped: {reason}", line=lines[0])
        raise TeasenseError("there are no events of binary sensors, such as motion or doors")
    return _concatenate_arrays(parts)


def _concatenate_arrays(parts: list[LogEvents]) -> LogEvents:
    arrays = {name: np.concatenate([getattr(part, name) for part in parts]) for name in _ARRAY_FIELDS}
    return LogEvents(**arrays, marks=[mark for part in parts for mark in part.marks])


def _select_events(events: LogEvents, rows: NDArray[np.intp] | NDArray[np.bool_]) -> LogEvents:
    return LogEvents(**{name: getattr(events, name)[rows] for name in _ARRAY_FIELDS}, marks=events.marks)


def _merge_readings(events: LogEvents, others: LogEvents) -> LogEvents:
    """Return the sorted `events` with those of `others` that are near one, and so have a plausible time."""
    firsts, stops = (events.times.searchsorted(others.times + offset_s) for offset_s in _NEAR_EVENT_S)
    merged = _concatenate_arrays([events, _select_events(others, stops > firsts)])
    return _select_events(merged, np.lexsort((merged.lines, merged.times)))


def _drop_events(events: LogEvents, mask: NDArray[np.bool_]) -> LogEvents:
    """Remove the masked events, and the marks on their lines."""
    if not mask.any():
        return events
    lines = set(events.lines[mask].tolist())
    return replace(
        _select_events(events, ~mask), marks=[mark for mark in events.marks if mark.line not in lines]
    )


def _convert_wall_times(events: LogEvents, clock: Clock) -> LogEvents:
    """Convert wall-clock times to elapsed seconds. A mark may be on a line that has no event."""
    is_local = np.isnan(events.offsets)
    if not is_local.any():
        return events
    if is_local.all() and not events.marks and (events.lines[1:] >= events.lines[:-1]).all():
        return replace(events, times=clock.from_wall_in_order(events.times))
    times = np.append(events.times, [mark.time for mark in events.marks])
    file_order = np.argsort(np.append(events.lines, [mark.line for mark in events.marks]), kind="stable")
    marked_events = np.searchsorted(events.lines, [mark.line for mark in events.marks])
    file_order = file_order[np.append(is_local, is_local.take(marked_events, mode="clip"))[file_order]]
    times[file_order] = clock.from_wall_in_order(times[file_order])
    times, mark_times = np.split(times, [len(events.times)])
    marks = [mark._replace(time=time) for mark, time in zip(events.marks, mark_times.tolist(), strict=True)]
    return replace(events, times=times, marks=marks)


def _split_wall_times(times: Float64Array) -> Iterator[Timestamps]:
    """Yield blocks that fit the CPU cache. None ends in a backward step, which the next time explains."""
    stops = np.arange(_CLOCK_BLOCK_SIZE, len(times), _CLOCK_BLOCK_SIZE)
    for block in np.split(times, stops[times[stops - 1] >= times[stops - 2]]):
        yield Timestamps(block, np.full(len(block), np.nan))


def _detect_stated_clock(events: LogEvents) -> Clock:
    stated_indices = np.flatnonzero(np.isfinite(events.offsets))
    if np.nanmin(events.offsets) == np.nanmax(events.offsets):  # The earliest event states the only offset.
        stated_indices = stated_indices[[events.times[stated_indices].argmin()]]
    stated_indices = stated_indices[np.argsort(events.times[stated_indices], kind="stable")]
    times, offsets = events.times[stated_indices], events.offsets[stated_indices]
    return detect_clock([Timestamps(times + offsets, offsets)])


def _find_duplicates(events: LogEvents, passes: NDArray[np.intp]) -> NDArray[np.bool_]:
    """Return a mask of the sorted events that also occur in an earlier pass over the same time."""
    is_tied = np.diff(events.times) == 0
    rows = np.flatnonzero(np.append(is_tied, False) | np.append(False, is_tied))
    keys = np.column_stack([events.times[rows], events.sensors[rows], events.is_on[rows]])
    _, first_indices, key_indices = np.unique(keys, axis=0, return_index=True, return_inverse=True)
    is_duplicate = np.zeros(len(passes), bool)
    is_duplicate[rows] = passes[rows] != passes[rows[first_indices[key_indices.ravel()]]]
    return is_duplicate


def _select_state_changes(events: LogEvents, parser: EventParser) -> LogEvents:
    """Return a history's changes of state, sorted by time."""
    by_sensor = np.argsort(events.sensors, kind="stable")
    times, sensors = events.times[by_sensor], events.sensors[by_sensor]
    if ((times[1:] < times[:-1]) & (sensors[1:] == sensors[:-1])).any():  # An export is usually in order.
        by_sensor = np.lexsort((events.times, events.sensors))
    values = events.values[by_sensor]
    is_change = np.append(True, (sensors[1:] != sensors[:-1]) | (values[1:] != values[:-1]))
    if not is_change.all():
        parser.non_event_counts[REPEATED_STATES] = int((~is_change).sum())
    order = by_sensor[is_change]
    return _select_events(events, order[np.argsort(events.times[order], kind="stable")])
