"""Estimates where the resident is at each event and in each silence, from a whole log."""

from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np
from numpy.typing import NDArray

from teasense.core.clock import HOUR_S
from teasense.core.discontinuities import GAP_S
from teasense.core.readings import Float64Array, Int32Array
from teasense.cues.quantities import is_usage
from teasense.homes.bathroom_silences import match_refuted_sleep
from teasense.homes.event_log import SILENCE_DELAY_S, BoolArray, Discovery, EventLog, Segments
from teasense.homes.presence_fitting import MAX_FIT_EVENTS, MIN_EVIDENCE_COUNT, fit_presence_model
from teasense.homes.presence_model import (
    ASLEEP,
    AWAKE,
    DEFAULT_PARAMETERS,
    OUT,
    STATE_NAMES,
    PresenceModel,
    PresenceParameters,
    find_last_activations,
)
from teasense.homes.presence_steps import Steps
from teasense.homes.sensor_roles import match_fixture
from teasense.homes.sequences import mark_run_starts

AT_HOME, SHOWER = "at home", "shower"
SMOOTHING_S = 4.0  # The minimum stay, for each change of room per waking hour.
MAX_MIN_STAY_S = 180.0  # A visit to the toilet can be this short.
MIN_SILENCE_S = 300.0  # A shorter silence belongs to the location of the event before it.
MIN_UNOBSERVED_S = 900.0  # Longer than most visits to a bathroom.
MIN_UNOBSERVED_FRACTION = 0.05  # Of a room's visits end in such a silence, if it can be left unobserved.
MAX_TRANSIT_S = 60.0  # Between two parts of one bathroom.
MIN_SHARED_FRACTION = 0.4  # Of a room's visits adjoin the other room, for the two to be merged.


@dataclass(frozen=True, eq=False)
class LocatedLog(EventLog):
    """A log whose `rooms` are the resident's estimated locations, which include `asleep` and `out`.

    `silence_locations` has the location during the silence after each event, or -1 if it is the event's own.
    """

    location_names: tuple[str, ...]
    locations: Int32Array
    silence_locations: Int32Array

    @property
    def room_names(self) -> list[str]:
        return list(self.location_names)

    @property
    def rooms(self) -> Int32Array:
        return self.locations

    def find_stays(self) -> Segments:
        """Return the runs of one location. Their `activities` index `location_names`."""
        return Discovery(self, self.location_names, self.locations, self.silence_locations).segments()

    def slice_events(self, start: int, stop: int | None = None) -> LocatedLog:
        rows = slice(start, stop)
        fields = "times", "sensors", "on", "locations", "silence_locations"
        return replace(self, **{name: getattr(self, name)[rows] for name in fields})


@dataclass(frozen=True)
class HomeModel:
    """`merged_rooms` has (room, target) pairs. `unobserved_rooms` can be left with no event elsewhere."""

    presence: PresenceModel
    merged_rooms: tuple[tuple[str, str], ...] = ()
    unobserved_rooms: tuple[str, ...] = ()
    min_stay_s: float = 0.0

    @classmethod
    def fit(
        cls,
        log: EventLog,
        parameters: PresenceParameters = DEFAULT_PARAMETERS,
        smoothing_s: float = SMOOTHING_S,
    ) -> HomeModel:
        log = log.slice_events(-MAX_FIT_EVENTS)
        presence = fit_presence_model(log, parameters)
        model = cls(presence, _find_merged_rooms(log, presence.match_role(log, "bathroom")))
        names, channel_rooms = model._map_channels(log)
        rooms, intervals_s = channel_rooms[log.sensors], log.intervals_s
        is_awake = (_decode_event_states(presence, log)[1][:-1] == AWAKE) & (intervals_s <= GAP_S)
        is_change = is_awake & (np.diff(rooms) != 0)
        changes_per_hour = is_change.sum() / (intervals_s @ is_awake / HOUR_S + 1)
        visit_counts, silence_counts = (
            np.bincount(rooms[:-1][mask], minlength=len(names))
            for mask in (is_change, is_awake & (intervals_s > MIN_UNOBSERVED_S))
        )
        is_unobserved = silence_counts >= np.maximum(
            MIN_EVIDENCE_COUNT, MIN_UNOBSERVED_FRACTION * visit_counts
        )
        is_short_stay_room = presence.match_role(log, "bathroom") | presence.match_role(log, "kitchen")
        unobserved = np.unique(channel_rooms[is_short_stay_room & is_unobserved[channel_rooms]])
        return replace(
            model,
            unobserved_rooms=tuple(names[room] for room in unobserved),
            min_stay_s=min(float(smoothing_s * changes_per_hour), MAX_MIN_STAY_S),
        )

    def locate_events(self, log: EventLog) -> LocatedLog:
        names, channel_rooms = self._map_channels(log)
        rooms = channel_rooms.take(log.sensors)
        asleep, out, at_home = map(names.index, (STATE_NAMES[ASLEEP], STATE_NAMES[OUT], AT_HOME))
        before, after = _decode_event_states(self.presence, log)
        is_bedroom, is_bathroom, is_exit = (
            self.presence.match_role(log, role).take(log.sensors) for role in ("bedroom", "bathroom", "exit")
        )
        locations = rooms.copy()
        for state, location, is_boundary in ((ASLEEP, asleep, is_bedroom), (OUT, out, is_exit)):
            was, remains = before == state, after == state
            is_inside = was & remains & ~(is_bathroom & (state == ASLEEP))
            locations[is_inside | ((was | remains) & is_boundary)] = location

        silences_s = np.append(log.intervals_s, 0)
        events = np.flatnonzero((silences_s > MIN_SILENCE_S) & (silences_s <= GAP_S))
        is_fixture = np.array(
            [
                match_fixture(channel) in ("shower", "seat", "bed") or is_usage(channel)
                for channel in log.channels
            ]
        )
        has_left = np.isin(names, self.unobserved_rooms)[rooms[events]] & (
            silences_s[events] > MIN_UNOBSERVED_S
        )
        has_left &= ~(log.on[events] & is_fixture[log.sensors[events]])
        silences = np.full(len(log), -1, np.int32)
        silences[events] = np.select(
            [after[events] == ASLEEP, after[events] == OUT, has_left | is_exit[events]],
            [asleep, out, at_home],
            rooms[events],
        )
        dwells_s = silences_s
        dwells_s[events[silences[events] != locations[events]]] = SILENCE_DELAY_S
        dwells_s[np.append(log.outages.events, -1)] = np.inf  # No stay is absorbed across an outage.
        locations = _absorb_short_stays(locations, dwells_s, self.min_stay_s)
        silences[silences == locations] = -1
        return LocatedLog(
            log.clock,
            log.channels,
            log.times,
            log.sensors,
            log.on,
            names,
            locations,
            silences,
            availability_changes=log.availability_changes,
        )

    def _map_channels(self, log: EventLog) -> tuple[tuple[str, ...], Int32Array]:
        """Return the names of all locations, and each channel's index in them."""
        targets = dict(self.merged_rooms)
        rooms = [
            SHOWER if match_fixture(c) == "shower" else targets.get(c.room or c.name, c.room or c.name)
            for c in log.channels
        ]
        names = tuple(dict.fromkeys([*rooms, STATE_NAMES[ASLEEP], STATE_NAMES[OUT], AT_HOME]))
        return names, np.array([names.index(room) for room in rooms], np.int32)


def _decode_event_states(model: PresenceModel, log: EventLog) -> tuple[NDArray[np.int8], NDArray[np.int8]]:
    """Return the state before and after each event's step."""
    steps = Steps.of(log)
    states, event_counts = model.decode_states(steps), steps.last_events - steps.first_events + 1
    # A return through the exit implies a missed departure. After a bathroom, it may be a carer arriving.
    is_exit, is_bathroom = (model.match_role(log, role) for role in ("exit", "bathroom"))
    has_returned = np.append(is_exit[log.sensors[steps.first_events[1:]]], False)
    has_returned &= ~is_bathroom[log.sensors[find_last_activations(log, steps.last_events)]]
    is_indoor = model.match_indoor_silences(steps, np.append(AWAKE, states[:-1]))
    states[(states == OUT) & is_indoor & ~has_returned] = AWAKE
    sleeps = np.flatnonzero(
        (states[:-1] == ASLEEP) & (log.intervals_s[steps.last_events[:-1]] > MIN_SILENCE_S)
    )
    states[sleeps[match_refuted_sleep(model, log, steps.last_events[sleeps])]] = AWAKE
    padded = np.append(AWAKE, states).astype(np.int8)
    return np.repeat(padded[:-1], event_counts), np.repeat(padded[1:], event_counts)


def _find_merged_rooms(log: EventLog, is_bathroom: BoolArray) -> tuple[tuple[str, str], ...]:
    """Merge bathrooms that are mostly used together, such as a toilet and its anteroom."""
    names, rooms = log.room_names, log.rooms
    changes = np.flatnonzero(np.diff(rooms))
    transits = changes[np.diff(log.times)[changes] <= MAX_TRANSIT_S]
    counts = np.zeros((len(names), len(names)))
    np.add.at(counts, (rooms[transits], rooms[transits + 1]), 1)
    visit_counts = np.bincount(rooms[changes], minlength=len(names))
    event_counts, targets = np.bincount(rooms, minlength=len(names)), dict[str, str]()
    bathrooms = sorted(set(log.channel_rooms[is_bathroom].tolist()), key=lambda room: -event_counts[room])
    for major, minor in combinations(bathrooms, 2):
        min_count = max(MIN_EVIDENCE_COUNT, MIN_SHARED_FRACTION * visit_counts[[major, minor]].min())
        if max(counts[major, minor], counts[minor, major]) >= min_count:
            targets.setdefault(names[minor], targets.get(names[major], names[major]))
    return tuple(targets.items())


def _absorb_short_stays(locations: Int32Array, dwells_s: Float64Array, min_stay_s: float) -> Int32Array:
    """Merge each short stay into its longer neighbour, shortest first. `dwells_s` has one entry per event.

    The threshold is `min_stay_s` for an excursion that returns, and half of it for a transit.
    """
    values, first_events = locations, np.arange(len(locations))
    for threshold_s in min_stay_s * np.array([0.125, 0.25, 0.5, 1, 1]):
        firsts = np.flatnonzero(mark_run_starts(values))
        values, first_events, dwells_s = (
            values[firsts],
            first_events[firsts],
            np.add.reduceat(dwells_s, firsts),
        )
        capped_s = np.minimum(dwells_s, 2 * min_stay_s)  # Bounds the dependence on later events.
        previous_s, next_s = np.append(0, capped_s[:-1]), np.append(capped_s[1:], 0)
        previous, following = np.roll(values, 1), np.roll(values, -1)
        is_short = dwells_s < np.where(previous == following, threshold_s, threshold_s / 2)
        is_short &= (dwells_s <= previous_s) & (dwells_s < next_s)
        values = np.where(is_short, np.where(previous_s > next_s, previous, following), values)
    return np.repeat(values, np.diff(first_events, append=len(locations)))
