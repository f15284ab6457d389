"""Parses the lines of a CASAS log into events. Does no I/O, so it also serves a log that is followed."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from teasense.core.errors import TeasenseError
from teasense.core.readings import MAX_CHANNELS, Float32Array, Float64Array, Int32Array
from teasense.core.source import INVALID_TIME, SkippedInput
from teasense.core.text_format import escape_controls
from teasense.formats.other_readings import TOO_MANY_CHANNELS, OtherReadings
from teasense.formats.rooms import get_sensor_key
from teasense.formats.tables.timestamped_lines import TIMESTAMPED_LINE, split_timestamps, split_zones

STATES = dict.fromkeys(("on", "open", "present"), True)
STATES |= dict.fromkeys(("off", "close", "closed", "absent"), False)

MISSING_VALUE = "too few cells"
INVALID_STATE = "unreadable state"
NUMERIC = "numeric readings"
MESSAGES = "other messages"
NOT_A_STATE = "values of a binary sensor that are not on or off"
NON_EVENT = -2  # The label of a row that is a reading of a numeric channel.
MAX_NUMERIC_CHANNELS = MAX_CHANNELS // 2  # The rest are reserved for binary sensors.

NUMBER_PATTERN = re.compile(r"[-+]?(?:\d+[.,]?\d*|\.\d+)(?:[eE][-+]?\d+)?")
SENSOR_ID_PATTERN = re.compile(r"[A-Za-z]{1,5}-?\d+")
_MARK = re.compile(r"(.*\S)[ =](begin|end)", re.IGNORECASE)
# Colour codes, quotes and controls.
_IGNORED_CHARACTERS = re.compile(r'\x1b\[[\d;]*m|["\x00-\x08\x0a-\x1f\x7f-\x9f]')
_CORRUPT_STATE = re.compile(r"O|O[NF].*")
_STATE_INDICES = (1, 2, 3)  # After the sensor; after a room and a location; after all three.
_NO_ROOM = "ignore"
_UNLABELLED = ("other_activity", "other activity")
_DETECTION_LINE_COUNT = 2000  # A log may begin with a report from every battery and thermometer.
_BLANK, _EVENT = 0, 1  # A line's kind is one of these, or an index into _KIND_REASONS.
_KIND_REASONS = ("", "", INVALID_TIME, MISSING_VALUE, INVALID_STATE, NUMERIC, MESSAGES)


class ActivityMark(NamedTuple):
    """The begin or end of an annotated activity."""

    line: int
    time: float
    name: str
    is_begin: bool


@dataclass(frozen=True, eq=False)
class LogEvents:
    """Readings in the order written. `sensors` and `labels` index the parser's lists; -1 is no label.

    `times` are seconds since 1970: UTC where `offsets` states a zone, and otherwise wall-clock time.
    """

    lines: NDArray[np.int64]
    times: Float64Array
    offsets: Float64Array
    sensors: Int32Array
    is_on: NDArray[np.bool_]
    labels: Int32Array
    marks: list[ActivityMark] = field(default_factory=list)
    values: Float32Array = field(default_factory=lambda: np.empty(0, np.float32))  # By default, `is_on`.

    def __post_init__(self) -> None:
        if len(self.values) != len(self.is_on):
            object.__setattr__(self, "values", self.is_on.astype(np.float32))


class EventParser:
    """Parses one log incrementally. Sensors and labels are indexed in order of first appearance."""

    def __init__(self, date_order: str | None = None, time_zone: str | None = None) -> None:
        self.date_order, self.time_zone = date_order, time_zone
        self.sensors: dict[str, int] = {}
        self.numeric_sensors: set[int] = set()  # Indices of those that are not binary.
        self.rooms: dict[str, str] = {}  # By sensor name, where the log states the room.
        self.labels: dict[str, int] = {}
        self.skipped = SkippedInput()  # Damaged lines.
        self.non_event_counts: Counter[str] = Counter()  # Valid lines that are not binary events.
        self.unavailable_times: dict[str, list[Float64Array]] = {}  # In UTC, by a history's sensor key.
        self.other_readings = OtherReadings(self._register_numeric_channel)
        self._spellings: dict[str, str] = {}
        self._state_index: int | None = None

    def register_sensor(self, name: str) -> int:
        """Return the sensor's index, adding the sensor if it is new. Its first spelling is retained."""
        spelling = self._spellings.setdefault(get_sensor_key(name), escape_controls(name))
        index = self.sensors.setdefault(spelling, len(self.sensors))
        self.numeric_sensors.discard(index)
        return index

    def is_binary_sensor(self, name: str) -> bool:
        spelling = self._spellings.get(get_sensor_key(name))
        return spelling is not None and self.sensors[spelling] not in self.numeric_sensors

    def _register_numeric_channel(self, name: str) -> int | str:
        if self.is_binary_sensor(name) or self.is_binary_sensor(name.partition("=")[0]):
            return NOT_A_STATE
        is_full = len(self.numeric_sensors) >= MAX_NUMERIC_CHANNELS or len(self.sensors) >= MAX_CHANNELS
        if is_full and get_sensor_key(name) not in self._spellings:
            return TOO_MANY_CHANNELS
        self.numeric_sensors.add(index := self.register_sensor(name))
        return index

    def append_other_readings(
        self,
        events: LogEvents,
        cells: Sequence[tuple[str, str]],
        codes: NDArray[np.integer],
        columns: tuple[NDArray[np.int64], Float64Array, Float64Array],
    ) -> LogEvents:
        """Merge into `events` the lines with `cells[codes]`. `columns` are their lines, times and offsets."""
        rows, sensors, values = self.other_readings.convert_cells(cells, codes)
        if not len(rows):
            return events
        lines, times, offsets = (column[rows] for column in columns)
        others: dict[str, np.ndarray] = {
            "lines": lines,
            "times": times,
            "offsets": offsets,
            "sensors": sensors,
            "values": values,
        }
        others |= {"is_on": np.zeros(len(rows), bool), "labels": np.full(len(rows), NON_EVENT, np.int32)}
        order = np.argsort(np.append(events.lines, lines), kind="stable")
        merged = {name: np.append(getattr(events, name), array)[order] for name, array in others.items()}
        return LogEvents(**merged, marks=events.marks)

    def parse(self, text: str, first_line: int = 1) -> LogEvents:
        """Parse LF-terminated lines. Raise `TeasenseError` for too many sensors or an ambiguous zone."""
        split = split_timestamps(text, self.date_order, self.time_zone)
        wall_times, offsets, suffix_indices = (
            split.timestamps.wall_times,
            split.timestamps.offsets,
            split.suffix_indices,
        )
        lines = np.arange(first_line, first_line + len(suffix_indices))
        has_time = np.isfinite(wall_times)
        times = wall_times if np.isnan(offsets).all() else wall_times - np.nan_to_num(offsets)
        rows = [_split_cells(suffix) for suffix in split.suffixes]
        is_used = np.bincount(suffix_indices[has_time], minlength=len(rows)) > 0
        self._state_index = self._state_index or _find_state_index(rows[i] for i in np.flatnonzero(is_used))
        records = np.zeros((4, len(rows)), np.int32)
        marks_by_suffix: dict[int, tuple[str, bool]] = {}
        # States first: only a sensor known to be binary can have a damaged one.
        for i in sorted(np.flatnonzero(is_used).tolist(), key=lambda i: self._parse_state(rows[i]) is None):
            label = self._parse_label(rows[i])
            if mark := _MARK.fullmatch(label):
                marks_by_suffix[i], label = (mark[1].rstrip(" ="), mark[2].lower() == "begin"), ""
            records[:, i] = self._parse_record(rows[i], label)
        if len(self.sensors) > MAX_CHANNELS:
            line = int(lines[np.argmax(records[1].take(suffix_indices) >= MAX_CHANNELS)])
            raise TeasenseError(f"a log has at most {MAX_CHANNELS} binary sensors", line=line)
        kinds = records[0].take(suffix_indices)
        if not has_time.all():
            blank = np.array([not any(row) for row in rows]).take(suffix_indices)
            kinds[~has_time] = np.where(blank[~has_time], _BLANK, _KIND_REASONS.index(INVALID_TIME))
        mark_rows = (
            np.flatnonzero(np.isin(suffix_indices, list(marks_by_suffix)) & has_time).tolist()
            if marks_by_suffix
            else []
        )
        marks = [
            ActivityMark(int(lines[i]), float(times[i]), *marks_by_suffix[suffix_indices[i]])
            for i in mark_rows
        ]
        is_event = kinds == _EVENT
        if is_event.all():
            sensors, on, labels = records[1:].take(suffix_indices, axis=1)
            return LogEvents(lines, times, offsets, sensors, on > 0, labels, marks)
        self._count_non_events(kinds, lines)
        sensors, on, labels = records[1:].take(suffix_indices[is_event], axis=1)
        events = LogEvents(
            lines[is_event], times[is_event], offsets[is_event], sensors, on > 0, labels, marks
        )
        is_other = kinds >= _KIND_REASONS.index(NUMERIC)
        used, codes = np.unique(suffix_indices[is_other], return_inverse=True)
        state_index = self._state_index or 1
        named = [(*_parse_sensor(rows[i][:state_index]), rows[i][state_index]) for i in used.tolist()]
        columns = lines[is_other], times[is_other], offsets[is_other]
        events = self.append_other_readings(events, [(name, text) for name, _, text in named], codes, columns)
        for name, room in dict.fromkeys((name, room) for name, room, _ in named):
            if room and room.lower() != _NO_ROOM and get_sensor_key(name) in self._spellings:
                self.rooms.setdefault(self._spellings[get_sensor_key(name)], room)
        return events

    def _count_non_events(self, kinds: Int32Array, lines: NDArray[np.int64]) -> None:
        for kind, reason in enumerate(_KIND_REASONS):
            if reason and len(matching_lines := lines[kinds == kind]):
                if reason in (NUMERIC, MESSAGES):
                    self.non_event_counts[reason] += len(matching_lines)
                else:
                    self.skipped.add_lines(reason, matching_lines)

    def _parse_state(self, cells: list[str]) -> bool | None:
        state_index = self._state_index or 1
        return STATES.get(cells[state_index].lower()) if len(cells) > state_index and cells[0] else None

    def _parse_record(self, cells: list[str], label: str) -> tuple[int, int, bool, int]:
        """Return a line's kind, sensor index, state and label index."""
        state_index = self._state_index or 1
        if len(cells) <= state_index or not cells[0] or not cells[state_index]:
            return _KIND_REASONS.index(MISSING_VALUE), 0, False, -1
        (name, room), state = _parse_sensor(cells[:state_index]), self._parse_state(cells)
        if state is None:
            damaged = self.is_binary_sensor(name) or _CORRUPT_STATE.fullmatch(cells[state_index])
            reason = (
                NUMERIC
                if NUMBER_PATTERN.fullmatch(cells[state_index])
                else INVALID_STATE
                if damaged
                else MESSAGES
            )
            return _KIND_REASONS.index(reason), 0, False, -1
        sensor = self.register_sensor(name)
        if room and room.lower() != _NO_ROOM:
            self.rooms.setdefault(self._spellings[get_sensor_key(name)], room)
        labelled = label and label.lower() not in _UNLABELLED
        label_index = self.labels.setdefault(label, len(self.labels)) if labelled else -1
        return _EVENT, sensor, state, label_index

    def _parse_label(self, cells: list[str]) -> str:
        words = [cell for cell in cells[(self._state_index or 1) + 1 :] if cell]
        if self._state_index == _STATE_INDICES[-1] and words and "-" in words[0]:
            words = words[1:]  # The sensor's type, such as Control4-Motion.
        if words and len(words) % 2 == 0 and all(map(str.isdecimal, words)):  # Pairs of resident and task.
            return "Task " + " and ".join(sorted(set(words[1::2])))
        return " ".join(words)


def is_casas(head: str) -> bool:
    """Return whether the lines have a time, a sensor name and a state, and are not a numeric table."""
    lines = head.replace("\xa0", " ").split("\n", _DETECTION_LINE_COUNT)[:_DETECTION_LINE_COUNT]
    text = "\n".join(lines).lower()
    if not (any(state in text for state in STATES) and re.search(rf"\b(?:{'|'.join(STATES)})\b", text)):
        return False
    suffixes = {match["rest"] for match in map(TIMESTAMPED_LINE.match, lines) if match}
    rows = [_split_cells(suffix) for suffix in split_zones(sorted(suffixes))[1]]
    state_index = _find_state_index(rows)
    if state_index is None or 2 * sum(bool(row) and _is_name(row[0]) for row in rows) <= len(rows):
        return False
    events = [row for row in rows if _find_state_index([row]) == state_index]
    numeric_rows = [row for row in events if any(map(NUMBER_PATTERN.fullmatch, row[state_index + 1 :]))]
    # Whole numbers after a coded sensor's state are residents and tasks.
    task_rows = [
        row
        for row in numeric_rows
        if SENSOR_ID_PATTERN.fullmatch(row[0]) and "".join(row[state_index + 1 :]).isdecimal()
    ]
    return 2 * (len(numeric_rows) - len(task_rows)) < len(events)


def _split_cells(suffix: str) -> list[str]:
    suffix = _IGNORED_CHARACTERS.sub("", suffix).strip(" ")
    if suffix[:1] in (",", ";"):
        return [cell.strip() for cell in suffix[1:].split(suffix[0])]
    tabbed = [cell.strip() for cell in suffix.strip().split("\t")]
    if len(tabbed) > 1 and tabbed[1].lower() in STATES and not SENSOR_ID_PATTERN.match(tabbed[0]):
        return tabbed  # Between tabs, a name may have spaces.
    return suffix.split()


def _is_name(cell: str) -> bool:
    return any(map(str.isalpha, cell)) and cell.lower() not in STATES and not NUMBER_PATTERN.fullmatch(cell)


def _find_state_index(rows: Iterable[list[str]]) -> int | None:
    """Return the cell index at which most rows have a state that is preceded only by names."""
    index_counts = Counter(
        state_index
        for row in rows
        for state_index in _STATE_INDICES
        if len(row) > state_index
        and row[state_index].lower() in STATES
        and all(map(_is_name, row[:state_index]))
    )
    return index_counts.most_common(1)[0][0] if index_counts else None


def _parse_sensor(names: list[str]) -> tuple[str, str]:
    """Return the sensor name and its room, from the cells before the state."""
    if len(names) == 1:
        return names[0], ""
    if len(names) == 3 or SENSOR_ID_PATTERN.fullmatch(names[0]):
        return names[0], names[1]
    return "_".join(dict.fromkeys(names)), names[0]  # A room, and a location within it.
