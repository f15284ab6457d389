"""The default model: the visits to each location, split by time of day where the log supports it.

It is deterministic, and has neither a topic count nor a threshold.
"""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from teasense.core.clock import DAY_S, HOUR_S
from teasense.core.errors import TeasenseError
from teasense.core.readings import Int32Array
from teasense.homes import split_tests
from teasense.homes.event_log import BoolArray, Discovery, EventLog
from teasense.homes.locations import HomeModel, LocatedLog
from teasense.homes.presence_model import STATE_NAMES
from teasense.homes.sensor_roles import match_role
from teasense.homes.split_tests import is_in_hour_range
from teasense.homes.visits import VisitFeatures, Visits, find_visits, match_kitchens

MIN_MEAL_S = 60.0  # A shorter visit to the kitchen is a drink or a transit.
MIN_PERIOD_COUNT = 3  # Two daily peaks also arise from one activity, before and after sleep or work.
_PERIOD_STARTS_H = {
    "night": 0,
    "morning": 5,
    "midday": 11.5,
    "afternoon": 14.5,
    "evening": 17,
    "late evening": 22,
}


@dataclass(frozen=True)
class Habit:
    """A predicate on the visits to a room."""

    room: str
    sensor: str | None = None  # The visit's most frequent sensor.
    excluded_sensors: tuple[str, ...] = ()  # These have separate habits.
    hours: tuple[float, float] = (0.0, 0.0)  # [start, end); the whole day if equal.
    durations_s: tuple[float, float | None] = (-1.0, None)  # (minimum, maximum]
    qualifiers: tuple[str, ...] = ()
    label: str = ""  # A name from the user's labels or from an earlier fit.

    @property
    def name(self) -> str:
        return self.label or ", ".join([_format_room(self.room), *self.qualifiers])

    def match_visits(self, log: EventLog, visits: VisitFeatures) -> BoolArray:
        """Return the mask of the visits that satisfy every condition."""
        names = [channel.name for channel in log.channels]
        excluded = self.excluded_sensors
        sensors = np.array([self.sensor in (None, name) and name not in excluded for name in names])
        rooms = np.array([name == self.room for name in log.room_names])
        min_s, max_s = self.durations_s
        mask: BoolArray = rooms[visits.rooms] & sensors[visits.sensors]
        mask &= (visits.durations_s > min_s) & (visits.durations_s <= (np.inf if max_s is None else max_s))
        return mask & is_in_hour_range(visits.hours, *self.hours)


@dataclass(frozen=True, eq=False, kw_only=True)
class HabitDiscovery(Discovery):
    """Retains the model and its result of `locate_events`, which the routine report also needs."""

    home: HomeModel
    located: LocatedLog


def find_habits(log: EventLog, visits: Visits, home: HomeModel) -> list[Habit]:
    """Return habits that partition `visits`."""
    habits, is_kitchen = [], match_kitchens(log)
    named_rooms = {channel.room or channel.name for channel in log.channels if match_role(channel)}
    for room in np.unique(visits.rooms):
        habit = Habit(log.room_names[room])
        if log.clock.dated and is_kitchen[room]:
            habits += _split_by_meal(habit, log, visits, home.presence.midsleep_hour)
        elif log.clock.dated and not is_kitchen.any() and habit.room not in {*named_rooms, *STATE_NAMES}:
            habits += _split_by_time(habit, log, visits)  # It may be a kitchen under another name.
        else:
            habits.append(habit)
    return _deduplicate_names(habits)


def assign_habits(habits: Sequence[Habit], log: EventLog, visits: VisitFeatures) -> Int32Array:
    """Return each visit's index in `habits`, or -1 if its room has no habit."""
    habit_indices = np.full(len(visits), -1, np.int32)
    for index, habit in enumerate(habits):
        habit_indices[habit.match_visits(log, visits)] = index
    return habit_indices


def assign_activities(habits: Sequence[Habit], log: EventLog, visits: Visits) -> Discovery:
    """Assign an activity to every event and silence. Habits with the same name form one activity."""
    known_rooms = {habit.room for habit in habits}
    habits = [*habits, *(Habit(room) for room in log.room_names if room not in known_rooms)]
    silences = (
        log.silence_locations.copy() if isinstance(log, LocatedLog) else np.full(len(log), -1, np.int32)
    )
    events = np.flatnonzero(silences >= 0)
    hours = log.clock.to_wall(log.times[events]) % DAY_S / HOUR_S
    silence_features = VisitFeatures(silences[events], log.sensors[events], hours, log.intervals_s[events])
    habit_indices = np.append(
        *(assign_habits(habits, log, features) for features in (visits, silence_features))
    )
    if habit_indices.min() < 0:
        raise TeasenseError("the model is damaged: its habits do not cover every visit")
    used_habits, inverse = np.unique(habit_indices, return_inverse=True)
    names = list(dict.fromkeys(habits[index].name for index in used_habits))
    activities = np.array([names.index(habits[index].name) for index in used_habits], np.int32)[inverse]
    silences[events] = activities[len(visits) :]
    sensor_log = EventLog(
        log.clock, log.channels, log.times, log.sensors, log.on, availability_changes=log.availability_changes
    )
    return Discovery(sensor_log, tuple(names), activities.take(visits.index_by_event), silences)


def discover_habits(log: EventLog, home: HomeModel | None = None) -> HabitDiscovery:
    home = home or HomeModel.fit(log)
    visits = find_visits(located := home.locate_events(log))
    result = assign_activities(find_habits(located, visits, home), located, visits)
    return HabitDiscovery(**vars(result), home=home, located=located)


def _split_by_meal(habit: Habit, log: EventLog, visits: Visits, midsleep_hour: float) -> list[Habit]:
    long_visits = replace(habit, durations_s=(MIN_MEAL_S, None))
    mask = long_visits.match_visits(log, visits)
    meals = split_tests.find_meal_hours(visits.hours[mask], visits.event_counts[mask], midsleep_hour)
    if not meals:
        return [habit]
    parts = [replace(long_visits, hours=hours, label=meal) for meal, hours in meals]
    return [*parts, replace(habit, durations_s=(-1.0, MIN_MEAL_S))]


def _split_by_time(habit: Habit, log: EventLog, visits: Visits) -> list[Habit]:
    mask = habit.match_visits(log, visits)
    hours = visits.hours[mask]
    cuts = split_tests.find_hour_cuts(hours, visits.event_counts[mask])
    if len(cuts) < MIN_PERIOD_COUNT:
        return [habit]
    parts = []
    for start, end in pairwise(cuts + cuts[:1]):
        median_hour = (start + np.median((hours[is_in_hour_range(hours, start, end)] - start) % 24)) % 24
        period = [name for name, start_hour in _PERIOD_STARTS_H.items() if start_hour <= median_hour][-1]
        parts.append(replace(habit, hours=(start, end), qualifiers=(period,)))
    return parts


def _format_room(room: str) -> str:
    """Turn the entity id of a sensor without a room into words: `binary_sensor.hall_motion` is `hall`."""
    match = re.fullmatch(r"binary_sensor\.(\w+?)(_(motion|occupancy|presence|contact|sensor))*", room)
    return match[1].replace("_", " ") if match else room


def _deduplicate_names(habits: list[Habit]) -> list[Habit]:
    """Append the start time to qualified names that occur more than once."""
    name_counts = Counter(habit.name for habit in habits)
    suffixes = ("from {:02}:{:02}".format(*divmod(round(habit.hours[0] * 60), 60)) for habit in habits)
    return [
        replace(habit, qualifiers=(*habit.qualifiers, suffix))
        if habit.qualifiers and name_counts[habit.name] > 1
        else habit
        for habit, suffix in zip(habits, suffixes, strict=True)
    ]
