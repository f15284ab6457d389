"""A home's log of binary events, and the assignment of an activity to each event."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from teasense.core.clock import Clock
from teasense.core.discontinuities import GAP_S
from teasense.core.errors import TeasenseError
from teasense.core.labels import ProfileCommand
from teasense.core.readings import Channel, Float64Array, Int32Array, Readings
from teasense.core.room_names import normalise_room_names
from teasense.core.sensor_health import AvailabilityChange
from teasense.cues.numeric_stage import NumericStage
from teasense.cues.outages import Outages, find_outages
from teasense.cues.quantities import is_usage
from teasense.homes.sequences import count_cumulatively, mark_run_starts

BoolArray = NDArray[np.bool_]

END_PADDING_S = 1.0  # A segment's end is exclusive, so the last segment ends this long after its last event.
SILENCE_DELAY_S = 60.0  # From an event to the start of a silence that has another activity.


@dataclass(frozen=True, eq=False)
class EventLog:
    """Each array has one entry per event. `times` is non-decreasing; `sensors` indexes `channels`."""

    clock: Clock
    channels: tuple[Channel, ...]
    times: Float64Array
    sensors: Int32Array
    on: BoolArray
    # In order of time, where the log states them.
    availability_changes: Sequence[AvailabilityChange] = field(default=(), kw_only=True)

    @classmethod
    def of(cls, items: Iterable[Readings | ProfileCommand], clock: Clock) -> EventLog:
        """Collect a source's binary events and the uses that its numeric sensors show, sorted by time."""
        channels: dict[str, Channel] = {}
        parts, numeric_stage = [], NumericStage()
        for item in items:
            if isinstance(item, Readings):
                block = numeric_stage.convert_readings(item)
                binary = [  # A numeric sensor that shows no use must not add a room or a role.
                    column
                    for column, c in enumerate(block.channels)
                    if c.binary and not c.rate_hz
                    if not is_usage(c) or np.isfinite(block.values[:, column]).any()
                ]
                channels |= {block.channels[column].name: block.channels[column] for column in binary}
                indices = {name: index for index, name in enumerate(channels)}
                sensors = np.array([indices[block.channels[column].name] for column in binary], np.int32)
                values = block.values if len(binary) == len(block.channels) else block.values[:, binary]
                cells = np.flatnonzero(np.isfinite(values))
                rows = cells // max(1, len(binary))
                parts.append((block.times[rows], sensors[cells - rows * len(binary)], values.take(cells) > 0))
        if not sum(len(times) for times, _, _ in parts):
            raise TeasenseError("there are no events of binary sensors, such as motion or doors")
        times, sensors, on = map(np.concatenate, zip(*parts, strict=True))
        order = slice(None) if (times[1:] >= times[:-1]).all() else np.argsort(times, kind="stable")
        arrays, changes = (
            (times[order], sensors[order], on[order]),
            getattr(items, "availability_changes", ()),
        )
        log = cls(clock, tuple(channels.values()), *arrays, availability_changes=changes)
        return log.rename_rooms(normalise_room_names(channel.room for channel in log.channels))

    @staticmethod
    def has_events(readings: Readings) -> bool:
        is_binary = [channel.binary and not channel.rate_hz for channel in readings.channels]
        return bool(np.isfinite(readings.values[:, is_binary]).any())

    @classmethod
    def create_empty(cls, clock: Clock) -> EventLog:
        return cls(clock, (), np.empty(0), np.empty(0, np.int32), np.empty(0, bool))

    def append_events(self, block: EventLog) -> EventLog:
        """Return this log followed by `block`, with channels matched by name and no backward step in time."""
        channels = {channel.name: channel for channel in (*self.channels, *block.channels)}
        indices = np.array([list(channels).index(channel.name) for channel in block.channels], np.int32)
        times = np.append(self.times, np.maximum(block.times, self.times[-1:].max(initial=-np.inf)))
        sensors = np.append(self.sensors, indices[block.sensors])
        return EventLog(self.clock, tuple(channels.values()), times, sensors, np.append(self.on, block.on))

    def rename_rooms(self, rooms: Iterable[str]) -> EventLog:
        """Return a copy with `rooms`, which has one name per channel."""
        pairs = zip(self.channels, rooms, strict=True)
        channels = (old if old.room == room else replace(old, room=room) for old, room in pairs)
        return replace(self, channels=tuple(channels))

    def slice_events(self, start: int, stop: int | None = None) -> EventLog:
        rows = slice(start, stop)
        return replace(self, times=self.times[rows], sensors=self.sensors[rows], on=self.on[rows])

    @property
    def room_names(self) -> list[str]:
        """The distinct rooms. A sensor without a room counts as a room."""
        return list(dict.fromkeys(channel.room or channel.name for channel in self.channels))

    @property
    def channel_rooms(self) -> Int32Array:
        """Each channel's index in `room_names`."""
        names = self.room_names
        return np.array([names.index(c.room or c.name) for c in self.channels], np.int32)

    @property
    def rooms(self) -> Int32Array:
        """Each event's index in `room_names`."""
        return self.channel_rooms.take(self.sensors)

    @cached_property
    def outages(self) -> Outages:
        return find_outages(self.channels, self.times, self.sensors, self.availability_changes)

    @cached_property
    def intervals_s(self) -> Float64Array:
        """The observed time after each event but the last: up to the next event, or to an outage."""
        intervals_s, (events, starts) = np.diff(self.times), self.outages
        intervals_s[events] = starts - self.times[events]
        return intervals_s

    def find_gap_ends(self) -> NDArray[np.intp]:
        """Return the index of each event that follows an outage, a gap or a clock jump."""
        return np.union1d(np.flatnonzero(self.intervals_s > GAP_S), self.outages.events) + 1

    def __len__(self) -> int:
        return len(self.times)


@dataclass(frozen=True, eq=False)
class Segments:
    """Runs of one activity, which cover the events `first_events[i]:stop_events[i]`: none, for a silence.

    A segment ends at the next start, at an outage or, before a gap or a clock jump, `END_PADDING_S` after
    `last_times`.
    """

    first_events: Int32Array
    stop_events: Int32Array
    starts: Float64Array
    last_times: Float64Array
    ends: Float64Array
    activities: Int32Array


@dataclass(frozen=True, eq=False)
class Discovery:
    """`activities` has each event's index in `names`.

    `silence_activities` has the activity in the silence after each event, or -1 if it is the event's own.
    """

    log: EventLog
    names: tuple[str, ...]
    activities: Int32Array
    silence_activities: Int32Array | None = None

    def slice_events(self, start: int, stop: int) -> Discovery:
        silences = None if self.silence_activities is None else self.silence_activities[start:stop]
        return Discovery(
            self.log.slice_events(start, stop), self.names, self.activities[start:stop], silences
        )

    def segments(self) -> Segments:
        return self._segments

    @cached_property
    def _segments(self) -> Segments:
        times, activities = self.log.times, self.activities
        # A time boundary cannot separate simultaneous events, so they all get the last one's activity.
        if not (is_new_time := mark_run_starts(times)).all():
            last_activities = activities.compress(np.append(is_new_time[1:], True))
            activities = last_activities.take(count_cumulatively(is_new_time) - 1)
        silences = activities[:0] if self.silence_activities is None else self.silence_activities
        silent_events, gap_ends = np.flatnonzero(silences >= 0), self.log.find_gap_ends()
        # The rows are the events that may start a segment, the events before them, and the silences.
        is_row = np.append(mark_run_starts(activities), True)
        is_row[np.append(gap_ends, silent_events + 1)] = True
        events = np.flatnonzero(is_row[:-1] | is_row[1:])
        positions = events.searchsorted(silent_events, "right")
        times = np.insert(times[events], positions, times[silent_events] + SILENCE_DELAY_S)
        activities = np.insert(activities[events], positions, silences[silent_events])
        follows_gap = np.insert(np.isin(events, gap_ends), positions, False)
        firsts = np.flatnonzero(mark_run_starts(activities) | follows_gap)
        first_events = np.insert(events, positions, silent_events + 1)[firsts].astype(np.int32)
        last_times = times[np.append(firsts[1:], len(times)) - 1]
        ends, gap_rows = (
            np.append(times[firsts[1:]], times[-1] + END_PADDING_S),
            np.flatnonzero(follows_gap[firsts[1:]]),
        )
        observed_s = self.log.intervals_s[gap_ends - 1]
        observed_s = np.maximum(observed_s * (observed_s <= GAP_S), END_PADDING_S)
        ends[gap_rows] = np.minimum(ends[gap_rows], self.log.times[gap_ends - 1] + observed_s)
        stop_events = np.append(first_events[1:], np.int32(len(self.log)))
        return Segments(first_events, stop_events, times[firsts], last_times, ends, activities[firsts])
