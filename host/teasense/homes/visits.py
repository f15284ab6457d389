"""The default documents: visits to a room. Unlike those of Algorithm 1, they also end on inactivity."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from teasense.core.clock import DAY_S
from teasense.core.readings import Float64Array, Int32Array
from teasense.homes.event_log import BoolArray, EventLog
from teasense.homes.locations import LocatedLog
from teasense.homes.sensor_roles import match_role
from teasense.homes.sequences import count_cumulatively, mark_run_starts

MAX_ABSENCE_S = 60.0  # A return to the room within this time continues the visit.
IDLE_TIMEOUT_S = 900.0  # A visit ends when all of the room's sensors have been off for this long.
SENSOR_CHANGE_TIMEOUT_S = 60.0  # Replaces `IDLE_TIMEOUT_S` if the next event is from a different sensor.
MEAL_TIMEOUT_S = 1800.0  # Replaces all three in a kitchen, since food cooks unattended.


@dataclass(frozen=True, eq=False)
class VisitFeatures:
    """The features that determine a visit's habit, with one entry per visit."""

    rooms: Int32Array
    sensors: Int32Array  # The sensor with the most events.
    hours: Float64Array  # Hour of the day at the start.
    durations_s: Float64Array

    def __len__(self) -> int:
        return len(self.rooms)


@dataclass(frozen=True, eq=False)
class Visits(VisitFeatures):
    starts: Float64Array
    event_counts: Float64Array
    sensor_fractions: Float64Array  # Fraction of the events that are from `sensors`.
    index_by_event: Int32Array  # Each event's visit.


def match_kitchens(log: EventLog) -> BoolArray:
    """Return the mask of `log.room_names` in which most sensors have the role `kitchen`."""
    votes = Counter[str]()
    for channel in log.channels:
        votes[channel.room or channel.name] += 1 if match_role(channel) == "kitchen" else -1
    return np.array([votes[room] > 0 for room in log.room_names])


def find_visits(log: EventLog) -> Visits:
    rooms = log.rooms
    order = np.argsort(rooms.astype(np.uint16), kind="stable")
    events_by_room = np.split(order, np.cumsum(np.bincount(rooms))[:-1])
    is_kitchen = match_kitchens(log) & isinstance(log, LocatedLog)
    is_start = np.concatenate(
        [
            np.diff(log.times[events], prepend=-np.inf) > MEAL_TIMEOUT_S
            if is_kitchen[room]
            else _find_visit_starts(log, events)
            for room, events in enumerate(events_by_room)
            if len(events)
        ]
    )
    if len(gap_ends := log.find_gap_ends()):  # A sensor left on does not extend a visit across a gap.
        is_start[1:] |= np.diff(np.searchsorted(gap_ends, order, side="right")) != 0
    sensors, first_rows, visit_indices = (
        log.sensors[order],
        np.flatnonzero(is_start),
        count_cumulatively(is_start) - 1,
    )
    event_counts = np.diff(first_rows, append=len(log))
    first_events, last_events = order[first_rows], order[first_rows + event_counts - 1]
    starts = log.times[first_events]

    pairs, pair_counts = np.unique(visit_indices * np.intp(len(log.channels)) + sensors, return_counts=True)
    pair_visits = pairs // len(log.channels)
    # A tie goes to the sensor that is rarer overall, since it is more informative.
    sensors_by_rank = np.argsort(-np.bincount(sensors), kind="stable")
    ranks = np.argsort(sensors_by_rank)[pairs - pair_visits * len(log.channels)]
    top_keys = np.maximum.reduceat(
        pair_counts * len(log.channels) + ranks, np.flatnonzero(mark_run_starts(pair_visits))
    )
    top_counts, top_ranks = np.divmod(top_keys, len(log.channels))
    index_by_event = np.empty(len(log), np.int32)
    index_by_event[order] = visit_indices
    return Visits(
        rooms=rooms[first_events],
        sensors=sensors_by_rank[top_ranks].astype(np.int32),
        hours=log.clock.to_wall(starts) % DAY_S / 3600,
        durations_s=log.times[last_events] - starts,
        starts=starts,
        event_counts=event_counts.astype(np.float64),
        sensor_fractions=top_counts / event_counts,
        index_by_event=index_by_event,
    )


def _find_visit_starts(log: EventLog, events: np.ndarray) -> BoolArray:
    """Return the mask of the `events` (indices into `log`, all in one room) that start a visit."""
    sensors = log.sensors[events]
    order = np.argsort(sensors.astype(np.uint16), kind="stable")
    states = log.on[events][order].astype(np.int32)
    deltas = np.empty(len(events), np.int32)  # Change in the number of the room's sensors that are on.
    deltas[order] = states - np.insert(states[:-1] * (np.diff(sensors[order]) == 0), 0, 0)

    pauses_s, is_same_sensor = np.diff(log.times[events]), np.diff(sensors) == 0
    was_absent = (np.diff(events) > 1) & (pauses_s > MAX_ABSENCE_S) & ~((deltas[1:] < 0) & is_same_sensor)
    timeouts_s = np.where(is_same_sensor, IDLE_TIMEOUT_S, SENSOR_CHANGE_TIMEOUT_S)
    return np.append(
        True, was_absent | ((np.cumsum(deltas, dtype=np.int32)[:-1] == 0) & (pauses_s > timeouts_s))
    )
