"""A home's habits as a persistent model, which can be labelled, refitted and applied to any log."""

import json
from collections.abc import Sequence
from dataclasses import astuple, dataclass, field, replace
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from teasense.core.atomic_file import has_content, write_atomically
from teasense.core.clock import DAY_S, MAX_TIME_S
from teasense.core.discontinuities import JUMP_S, split_at_gaps, sum_covered_s
from teasense.core.errors import TeasenseError
from teasense.core.labels import Span
from teasense.core.room_names import get_room_key, sanitise_room_name
from teasense.core.text_format import escape_controls, format_count
from teasense.homes.event_log import Discovery, EventLog
from teasense.homes.habits import Habit, assign_activities, assign_habits, find_habits
from teasense.homes.labelling import LabelledVisit, find_labelled_visits, label_habits
from teasense.homes.locations import HomeModel
from teasense.homes.presence_model import BIN_COUNT, PresenceModel, SensorModel
from teasense.homes.visits import Visits, find_visits

FORMAT, VERSION = "teasense routine", 2  # Version 1 has no `home`.
MAX_EXAMPLES = 20_000  # The latest are retained: several months of fully labelled visits.
MAX_FILE_BYTES = 16 << 20  # Five times the size of `MAX_EXAMPLES` examples.
MIN_JACCARD_INDEX = 0.5  # For a habit to inherit a name. Above 0.5, at most one habit can inherit it.
# The stored keys, in the order of the fields of `Habit` and `LabelledVisit`.
_HABIT_KEYS = "room", "sensor", "other_than", "hours", "durations_s", "words", "label"
_EXAMPLE_KEYS = "name", "room", "sensor", "hour", "duration_s", "events"


@dataclass(frozen=True)
class Routine:
    """`habits` were fitted on `days` days that end at time `until`; `examples` label them when applied.

    Without `home`, habits and examples refer to the sensors' rooms instead of the resident's locations.
    """

    habits: tuple[Habit, ...] = ()
    examples: tuple[LabelledVisit, ...] = ()
    dated: bool = True
    days: float = 0.0
    until: float = 0.0
    home: HomeModel | None = None
    # The examples that `taught` has replaced, which `save` may therefore overwrite. Not stored.
    superseded: frozenset[LabelledVisit] = field(default=frozenset(), compare=False, repr=False)

    @classmethod
    def of(cls, log: EventLog) -> Routine:
        """Fit a routine to `log`."""
        return cls(dated=log.clock.dated).refit_habits(log)

    def refit_habits(self, log: EventLog) -> Routine:
        """Return a copy fitted to `log`. Similar habits inherit names; unvisited rooms are unchanged."""
        log = self._align_rooms(log)
        home = HomeModel.fit(log)
        # Examples that were taught without a home model would not match its locations.
        stored_home = home if self.home or not self.examples else None
        log = stored_home.locate_events(log) if stored_home else log
        visits = find_visits(log)
        fitted = find_habits(log, visits, home)
        intersection = np.zeros((len(fitted), len(self.habits) + 1))  # The last column is for new rooms.
        cells = assign_habits(fitted, log, visits), assign_habits(self.habits, log, visits)
        np.add.at(intersection, cells, visits.event_counts)
        union = intersection.sum(axis=1, keepdims=True) + intersection.sum(axis=0) - intersection
        matches = np.argwhere(intersection > MIN_JACCARD_INDEX * union).tolist()
        inherited_names = {new: self.habits[old].name for new, old in matches if old < len(self.habits)}
        visited_rooms, used_names = {habit.room for habit in fitted}, set(inherited_names.values())
        habits = [habit for habit in self.habits if habit.room not in visited_rooms]
        for index, habit in enumerate(fitted):
            name, suffix = inherited_names.get(index, habit.name), 1
            while index not in inherited_names and name in used_names and name != habit.room:
                name = f"{habit.name} {(suffix := suffix + 1)}"
            used_names.add(name)
            habits.append(habit if name == habit.name else replace(habit, label=name))
        # Of the parts between clock jumps, the largest is assumed to have the correct dates.
        largest = max(split_at_gaps(log.times, JUMP_S), key=lambda part: part.stop - part.start)
        days, until = sum_covered_s(log.times) / DAY_S, float(log.times[largest.stop - 1])
        return replace(self, habits=tuple(habits), days=days, until=until, home=stored_home)

    def taught(self, log: EventLog, labels: Sequence[Span]) -> Routine:
        """Return a copy with `labels` added. They replace earlier labels of the same visits."""
        log = self.locate_events(log)
        added = find_labelled_visits(log, find_visits(log), labels)
        relabelled = {(e.room, e.hour, e.duration_s) for e in added}
        retained = [e for e in self.examples if (e.room, e.hour, e.duration_s) not in relabelled]
        examples = (*retained, *added)[-MAX_EXAMPLES:]
        superseded = self.superseded.union(self.examples).difference(examples)
        return replace(self._add_habits(log.room_names), examples=examples, superseded=superseded)

    def add_rooms(self, log: EventLog) -> Routine:
        """Return a routine with one habit for each new room of `log`, until the next fit."""
        return self._add_habits(self._align_rooms(log).room_names)

    def locate_events(self, log: EventLog) -> EventLog:
        """Return `log` with the rooms to which the habits refer."""
        if log.clock.dated != self.dated:
            raise TeasenseError("of the model and the log, one has dates and the other counts seconds")
        log = self._align_rooms(log)
        return self.home.locate_events(log) if self.home else log

    def assign(self, log: EventLog) -> Discovery:
        """Assign an activity to every event. Habits with the same name form one activity."""
        located = self.locate_events(log)
        return self.assign_visits(located, find_visits(located))

    def assign_visits(self, located: EventLog, visits: Visits) -> Discovery:
        """Like `assign`, for the result of `locate_events` and its visits."""
        return assign_activities(self._labelled_habits, located, visits)

    def _add_habits(self, rooms: Sequence[str]) -> Routine:
        known_rooms = {habit.room for habit in self.habits}
        added = [Habit(room) for room in rooms if room not in known_rooms]
        return replace(self, habits=(*self.habits, *added)) if added else self

    def _align_rooms(self, log: EventLog) -> EventLog:
        """Return `log` with this model's spelling of each room."""
        merged_rooms = dict(self.home.merged_rooms) if self.home else {}
        known_rooms = dict.fromkeys([*merged_rooms, *(habit.room for habit in self.habits)])
        spellings = {get_room_key(room): room for room in known_rooms}
        rooms = (channel.room for channel in log.channels)
        return log.rename_rooms(
            room if room in known_rooms or not room else spellings.get(get_room_key(room), room)
            for room in rooms
        )

    @cached_property
    def _labelled_habits(self) -> list[Habit]:
        return label_habits(self.habits, self.examples, self.dated)

    def save(self, path: str | PathLike[str], *, overwrite: bool = False) -> None:
        """Write the model atomically, readable only by its owner.

        Without `overwrite`, an existing file must be a model with no label that this routine would lose.
        """
        document = {
            "format": FORMAT,
            "version": VERSION,
            "habits": [dict(zip(_HABIT_KEYS, astuple(habit), strict=True)) for habit in self.habits],
            "examples": [dict(zip(_EXAMPLE_KEYS, astuple(visit), strict=True)) for visit in self.examples],
            "dated": self.dated,
            "days": self.days,
            "until": self.until,
            "home": self.home and _format_home(self.home),
        }
        try:
            if not overwrite and has_content(Path(path)):
                self._check_replaceable(path)
            write_atomically(Path(path), f"{json.dumps(document, ensure_ascii=False)}\n".encode())
        except OSError as error:
            raise TeasenseError(f"cannot write the model: {error.strerror}", path) from None

    def _check_replaceable(self, path: str | PathLike[str]) -> None:
        advice = "choose another name, or replace it with --overwrite (in Python, overwrite=True)"
        try:
            stored = Routine.load(path)
        except TeasenseError:
            raise TeasenseError(f"exists and is not a readable model: {advice}", path) from None
        if discarded := set(stored.examples).difference(self.examples, self.superseded):
            raise TeasenseError(
                f"saving would discard {format_count(len(discarded), 'labelled visit')} of this model. "
                f"To keep its labels, add --load with this file; otherwise {advice}",
                path,
            )

    @classmethod
    def load(cls, path: str | PathLike[str]) -> Routine:
        if (size := Path(path).stat().st_size) > MAX_FILE_BYTES:
            raise TeasenseError(f"a model has at most {MAX_FILE_BYTES >> 20} MB; got {size:,} bytes", path)
        try:
            stored = json.loads(Path(path).read_bytes())
            if stored["format"] != FORMAT:
                raise ValueError(stored["format"])
            if stored["version"] > VERSION:
                raise TeasenseError("this model was saved by a newer teasense: upgrade to read it", path)
            habits, examples = map(_parse_habit, stored["habits"]), map(_parse_example, stored["examples"])
            days, until = _parse_number(stored["days"]), _parse_number(stored["until"])
            has_home = stored["version"] > 1 and stored["home"] is not None
            home = _parse_home(stored["home"]) if has_home else None
            return cls(tuple(habits), tuple(examples), bool(stored["dated"]), days, until, home)
        except ValueError, LookupError, TypeError, OverflowError, RecursionError:
            raise TeasenseError("is not a whole model from `teasense discover --save`", path) from None


def _format_home(home: HomeModel) -> dict[str, Any]:
    return {
        "sensors": [astuple(sensor) for sensor in home.presence.sensors],
        "sleep_probabilities": home.presence.sleep_probabilities,
        "sleeps_after_bathroom": home.presence.sleeps_after_bathroom,
        "merged_rooms": home.merged_rooms,
        "unobserved_rooms": home.unobserved_rooms,
        "min_stay_s": home.min_stay_s,
    }


def _parse_home(stored: dict[str, Any]) -> HomeModel:
    sensors = tuple(
        SensorModel(_parse_text(name), _parse_text(role), _parse_number(sleep_cost), _parse_number(out_cost))
        for name, role, sleep_cost, out_cost in stored["sensors"]
    )
    probabilities = tuple(map(_parse_number, stored["sleep_probabilities"]))
    if len(probabilities) != BIN_COUNT or not 0 < min(probabilities) <= max(probabilities) < 1:
        raise ValueError(probabilities)
    return HomeModel(
        PresenceModel(
            sensors, probabilities, sleeps_after_bathroom=bool(stored.get("sleeps_after_bathroom", True))
        ),
        tuple(
            (_parse_text(room), sanitise_room_name(_parse_text(to))) for room, to in stored["merged_rooms"]
        ),
        tuple(map(_parse_text, stored["unobserved_rooms"])),
        abs(_parse_number(stored["min_stay_s"])),
    )


def _parse_habit(stored: dict[str, Any]) -> Habit:
    room, sensor, excluded, (start, end), (min_s, max_s), qualifiers, label = (stored[k] for k in _HABIT_KEYS)
    return Habit(
        room=sanitise_room_name(_parse_text(room)),
        sensor=None if sensor is None else _parse_text(sensor),
        excluded_sensors=tuple(map(_parse_text, excluded)),
        hours=(_parse_number(start), _parse_number(end)),
        durations_s=(_parse_number(min_s), None if max_s is None else _parse_number(max_s)),
        qualifiers=tuple(map(_parse_text, qualifiers)),
        label=_parse_text(label),
    )


def _parse_example(stored: dict[str, Any]) -> LabelledVisit:
    name, room, sensor = (_parse_text(stored[key]) for key in _EXAMPLE_KEYS[:3])
    numbers = (abs(_parse_number(stored[key])) for key in _EXAMPLE_KEYS[3:])
    return LabelledVisit(name, sanitise_room_name(room), sensor, *numbers)


def _parse_number(stored: Any) -> float:
    if not abs(number := float(stored)) < MAX_TIME_S:  # This also bounds every valid duration and count.
        raise ValueError(stored)
    return number


def _parse_text(stored: Any) -> str:
    """Reject a lone surrogate: JSON can encode one, but it could be neither printed nor saved."""
    return escape_controls(str.encode(stored).decode())
