"""Simulated incidents, each of which replaces the rest of a real log. Diaries select their starts."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from teasense.core.clock import DAY_S, HOUR_S
from teasense.core.readings import Float64Array
from teasense.homes.alerts.sensors import SensorTable
from teasense.homes.event_log import EventLog
from tools.quality.home_logs import load_event_log, read_diary

WEEK_S = 7 * DAY_S  # The first week is left for learning.
SILENCE_COUNT, STAY_COUNT = 60, 20
MOVEMENT_INTERVAL_S = 240
_SLEEP_NAMES = ("sleep", "go-to-bed")
_INACTIVE_NAMES = (*_SLEEP_NAMES, "nap", "out", "leav", "step_out", "going")


@dataclass(frozen=True)
class Home:
    name: str
    log: EventLog
    diary: list[tuple[float, float, str]]


@dataclass(frozen=True)
class Incident:
    """The log is cut at `cut_time`. Delays count from `start`, and an alert after `end` is a miss."""

    cut_time: float
    start: float
    end: float
    activations: tuple[tuple[float, int], ...] = ()  # (time, channel index). Each lasts one second.


def load_home(directory: Path) -> Home:
    log = load_event_log(directory)
    return Home(directory.name, log, read_diary(directory, log))


def plant_silences(home: Home) -> list[Incident]:
    """The log ends at a minute when the resident is up and at home."""
    times = home.log.times
    last_times = times[times.searchsorted(_sample_awake_minutes(home, SILENCE_COUNT), "right") - 1].tolist()
    return [Incident(time, time, time + 3 * HOUR_S) for time in last_times]


def plant_bathroom_stays(home: Home, is_moving: bool) -> Iterator[Incident]:
    if (sensor := _find_busiest_sensor(home, "is_bathroom")) is not None:
        offsets_s = range(1, 3 * HOUR_S if is_moving else 2, MOVEMENT_INTERVAL_S)
        for time in _sample_awake_minutes(home, STAY_COUNT).tolist():
            yield Incident(time, time, time + 3 * HOUR_S, tuple((time + s, sensor) for s in offsets_s))


def plant_late_risings(home: Home) -> Iterator[Incident]:
    """The resident stays in bed for 5 h after the median rising, and turns over every 40 minutes."""
    sleeps = _find_night_sleeps(home)
    sensor = _find_busiest_sensor(home, "is_bedroom")
    risings_s = {end // DAY_S: end % DAY_S for _, end in sleeps if end % DAY_S < 14 * HOUR_S}
    for time in _find_sleeping_times(home):
        usual = time - time % DAY_S + float(np.median(list(risings_s.values())))
        times = np.arange(time + 1, usual + 5 * HOUR_S, 2400).tolist()
        activations = () if sensor is None else tuple((t, sensor) for t in times)
        yield Incident(time, usual, usual + 5 * HOUR_S, activations)


def plant_night_exits(home: Home) -> Iterator[Incident]:
    """The resident leaves at 03:30, and stays out for an hour."""
    if (sensor := _find_busiest_sensor(home, "is_exit_door")) is not None:
        for time in _find_sleeping_times(home):
            yield Incident(time, time, time + HOUR_S, ((time + 1, sensor),))


def _find_busiest_sensor(home: Home, role_mask: str) -> int | None:
    table = SensorTable({channel.name: channel.room for channel in home.log.channels})
    counts = np.bincount(home.log.sensors, minlength=len(table.names)) * getattr(table, role_mask)
    return int(counts.argmax()) if counts.any() else None


def _find_night_sleeps(home: Home) -> list[tuple[float, float]]:
    """Where the diary has no sleep, pauses of 6 to 12 h stand in."""
    if sleeps := [(start, end) for start, end, name in home.diary if name.startswith(_SLEEP_NAMES)]:
        return sleeps
    times = home.log.times
    return [(times[i], times[i + 1]) for i in np.flatnonzero(np.abs(np.diff(times) / HOUR_S - 9) < 3)]


def _find_sleeping_times(home: Home) -> list[float]:
    """Return 03:30 of each night after the first week, if the resident is then asleep."""
    first, last = home.log.times[[0, -1]]
    times = np.arange(math.ceil((first + WEEK_S) / DAY_S) * DAY_S + 3.5 * HOUR_S, last, DAY_S).tolist()
    sleeps = _find_night_sleeps(home)
    return [time for time in times if any(start < time < end for start, end in sleeps)]


def _sample_awake_minutes(home: Home, count: int) -> Float64Array:
    minutes = np.arange(math.ceil((home.log.times[0] + WEEK_S) / 60) * 60, home.log.times[-1], 60.0)
    is_awake = np.zeros(len(minutes), np.bool_)
    for start, end, name in home.diary:
        is_awake[slice(*minutes.searchsorted([start, end], "right"))] = not name.startswith(_INACTIVE_NAMES)
    return np.sort(np.random.default_rng(1).choice(minutes[is_awake], count))
