"""A reader for a home's log, which starts at the beginning and follows appended lines."""

import logging
import math
import time
from collections.abc import Iterator
from dataclasses import replace
from os import PathLike
from pathlib import Path

import numpy as np

from teasense.core.clock import DAY_S, MAX_DELAY_S, Clock
from teasense.core.discontinuities import BACKWARD_JUMP_S, GAP_S, Discontinuity
from teasense.core.errors import TeasenseError
from teasense.core.readings import Channel, Float64Array, Readings
from teasense.core.room_names import INFERRED_PREFIX
from teasense.core.source import TIME_OUTLIER, SourceMetadata
from teasense.formats.casas import NON_EVENT, EventParser
from teasense.formats.home_log import HomeLog, is_event_table, is_home_log
from teasense.formats.other_readings import group_by_reason
from teasense.formats.rooms import get_sensor_key, normalise_room_names, read_rooms
from teasense.formats.tables.timeline import find_mistyped_times
from teasense.sources.tail import FileTail

POLL_INTERVAL_S = 0.1  # Small beside a motion sensor's own delay, and a poll takes microseconds.
INITIAL_LAG_S = 5.0  # Initial estimate of the writer's delay. It grows when a line arrives later.
_EVENT_DTYPE = np.dtype([("time", "f8"), ("sensor", "i4"), ("value", "f4"), ("line", "i8")])
_UNSUPPORTED_PREFIXES = (b"\x1f\x8b", b"\xff\xfe", b"\xfe\xff")  # gzip and UTF-16

log = logging.getLogger("teasense")


class GrowingLog:
    """`resume_position` is the latest event's time and the number of events with that time.

    Whenever the file is read from its start, the events up to that position are skipped. Set it to resume.
    """

    def __init__(
        self,
        path: str | PathLike[str],
        rooms: str | PathLike[str] | None = None,
        date_order: str | None = None,
        time_zone: str | None = None,
    ) -> None:
        self.path = Path(path)
        self.clock = Clock.from_zone(time_zone) if time_zone else Clock.from_local_timestamps()
        self.resume_position: tuple[float, float] = (-math.inf, 0)
        self.progress = 0.0
        self.error: str | None = None
        self.channels: tuple[Channel, ...] = ()
        self.metadata = SourceMetadata()
        self._rooms = {} if rooms is None else read_rooms(rooms)
        self._parser, self._tail = EventParser(date_order, time_zone), FileTail(self.path)
        self.skipped = self._parser.skipped
        self._start_count, self._line_number, self._last_parsed_time = 0, 1, -math.inf
        self._skip_position: tuple[float, float] | None = None  # None once it is passed
        self._unconfirmed_events = np.empty(0, _EVENT_DTYPE)
        self._receive_time, self._until, self._lag_s = time.monotonic(), -math.inf, INITIAL_LAG_S
        if self.path.exists() and self.path.stat().st_size:
            self._scan_existing_lines(rooms, time_zone)

    def _scan_existing_lines(self, rooms: str | PathLike[str] | None, time_zone: str | None) -> None:
        """Infer the clock, the date order and the rooms from the lines that the log already has."""
        with self.path.open("rb") as file:
            is_plain = not file.read(2).startswith(_UNSUPPORTED_PREFIXES)
        if not is_plain or is_event_table(self.path):
            raise TeasenseError("only a plain UTF-8 log in order of time can be followed", self.path)
        if is_home_log(self.path):
            existing_log = HomeLog(self.path, rooms, self._parser.date_order, time_zone)
            self.clock, self.channels = existing_log.clock, existing_log.channels
            inferred = existing_log.metadata.inferred_room_sensors
            self.metadata = SourceMetadata(channels=self.channels, inferred_room_sensors=inferred)
            self._parser.date_order = existing_log.metadata.date_order
        elif rooms is None:
            raise TeasenseError(
                "is not a serial port or a home's log: `teasense replay` reads recordings", self.path
            )

    @property
    def is_caught_up(self) -> bool:
        return self._tail.is_at_end or self.error is not None

    def get_excluded_sensors(self) -> dict[str, list[str]]:
        """Return the names of the sensors that have no channel, by reason."""
        return group_by_reason(self._parser.other_readings.excluded)

    def get_checkpoint(self) -> tuple[int, int, int] | None:
        """Return the file position that corresponds to `resume_position`, or None if there is none."""
        is_exact = (
            self._skip_position is None and not len(self._unconfirmed_events) and not self._tail.is_repeated
        )
        return self._tail.get_checkpoint() if is_exact and self._start_count else None

    def set_checkpoint(self, checkpoint: tuple[int, int, int]) -> None:
        self._tail.set_checkpoint(*checkpoint)

    def poll(self) -> list[Readings]:
        """Return the appended events without blocking. If there are none, an empty block advances time."""
        try:
            data = self._tail.read_lines()
        except OSError as error:
            if self.error is None:
                log.warning("%s: %s. Waiting for it.", self.path, error.strerror)
            self.error = f"{self.path}: {error.strerror}"
            return []
        self.error = None
        if self._tail.start_count != self._start_count:
            self._start_count, self._line_number, self._skip_position = (
                self._tail.start_count,
                1,
                self.resume_position,
            )
            self._last_parsed_time = -math.inf
        if self._tail.is_repeated:  # Selecting by time would repeat the events before a backward clock step.
            self._parse_events(data)
            data, self._skip_position = b"", None
        events = (
            self._drop_timestamp_outliers(self._skip_seen_events(self._parse_events(data)))
            if data
            else self._unconfirmed_events[:0]
        )
        if not self.channels:
            return []
        values = np.full((len(events), len(self.channels)), np.nan, np.float32)
        values[np.arange(len(events)), events["sensor"]] = events["value"]
        if len(events):
            self._log_discontinuities(events)
            return [Readings(self.channels, self._advance_position(events["time"]), values)]
        if self._tail.is_at_end:  # Assume that the log's clock has advanced since its latest event was read.
            self._until = max(
                self._until, self.resume_position[0] + time.monotonic() - self._receive_time - self._lag_s
            )
        return [Readings(self.channels, np.empty(0), values, self._until)]

    def __iter__(self) -> Iterator[Readings]:
        """Yield blocks indefinitely."""
        while True:
            time.sleep(POLL_INTERVAL_S * self.is_caught_up)
            yield from self.poll()

    def close(self) -> None:
        self._tail.close()

    def _parse_events(self, data: bytes) -> np.ndarray:
        text = data.decode("utf-8-sig", "replace").replace("\r\n", "\n").replace("\r", "\n")
        previous_counts = self.skipped.counts.copy()
        try:
            parsed = self._parser.parse(text, self._line_number)
        except TeasenseError as error:
            raise error.with_file(self.path) from None
        self._line_number += text.count("\n")
        for reason in self.skipped.counts.keys() - previous_counts.keys():
            log.warning("%s, line %s: skipped: %s", self.path, self.skipped.lines[reason][0], reason)
        columns = {get_sensor_key(channel.name): column for column, channel in enumerate(self.channels)}
        for name, index in self._parser.sensors.items():
            is_binary = index not in self._parser.numeric_sensors
            if get_sensor_key(name) not in columns:
                room = self._rooms.get(get_sensor_key(name)) or self._parser.rooms.get(name, "")
                [room] = normalise_room_names([room], (channel.room for channel in self.channels))
                log.info("A new sensor: %s, in %s.", name, room or "a room of its own")
                columns[get_sensor_key(name)] = len(self.channels)
                room = room or ("" if is_binary else f"{INFERRED_PREFIX}{name}")
                self.channels += (Channel(name, binary=is_binary, room=room),)
            elif is_binary and not self.channels[column := columns[get_sensor_key(name)]].binary:
                channel = replace(self.channels[column], binary=True)  # Its first line had a number.
                self.channels = (*self.channels[:column], channel, *self.channels[column + 1 :])
        events = np.empty(len(parsed.times), _EVENT_DTYPE)
        events["time"] = parsed.times
        is_local = np.isnan(parsed.offsets) | (self.clock.zone == "none")
        if is_local.any():
            wall_times = (parsed.times + np.nan_to_num(parsed.offsets))[is_local]
            events["time"][is_local] = self.clock.get_input_clock().from_wall_in_order(
                wall_times, self._last_parsed_time
            )
            self._last_parsed_time = float(events["time"][-1])
        events["sensor"] = np.array([columns[get_sensor_key(name)] for name in self._parser.sensors], int)[
            parsed.sensors
        ]
        events["value"], events["line"] = parsed.values, parsed.lines
        is_binary_channel = np.array([channel.binary for channel in self.channels], bool)
        valid_events: np.ndarray = events[is_binary_channel[events["sensor"]] == (parsed.labels != NON_EVENT)]
        return valid_events

    def _skip_seen_events(self, events: np.ndarray) -> np.ndarray:
        if self._skip_position is None:
            return events
        (last_time, tie_count), times = self._skip_position, events["time"]
        tie_numbers = np.cumsum(times == last_time)
        is_new = (times > last_time) | ((times == last_time) & (tie_numbers > tie_count))
        is_new &= ~find_mistyped_times(times, include_ends=False)
        self._skip_position = (
            None if is_new.any() else (last_time, tie_count - np.count_nonzero(times == last_time))
        )
        return events[is_new.argmax() if is_new.any() else len(is_new) :]

    def _drop_timestamp_outliers(self, events: np.ndarray) -> np.ndarray:
        """Defer an event that is over a day from the previous one, until the next confirms its time."""
        events = np.append(self._unconfirmed_events, events)
        times = np.append(self.resume_position[0], events["time"])
        is_outlier = find_mistyped_times(times, include_ends=False)[1:]
        self.skipped.add(TIME_OUTLIER, int(is_outlier.sum()), events["line"][is_outlier].tolist())
        events, times = events[~is_outlier], times[np.append(True, ~is_outlier)]
        confirmed_count = len(events) - bool(len(events) and DAY_S < abs(times[-1] - times[-2]) < math.inf)
        self._unconfirmed_events = events[confirmed_count:]
        confirmed_events: np.ndarray = events[:confirmed_count]
        return confirmed_events

    def _log_discontinuities(self, events: np.ndarray) -> None:
        times = np.append(self.resume_position[0], events["time"])
        steps_s = np.diff(times)
        for index in np.flatnonzero(
            np.isfinite(steps_s) & ((steps_s > GAP_S) | (steps_s < -BACKWARD_JUMP_S))
        ):
            discontinuity = Discontinuity(times[index], times[index + 1], int(events["line"][index]))
            log.warning(
                "%s, line %s: %s", self.path, discontinuity.line, discontinuity.format_warning(self.clock)
            )

    def _advance_position(self, times: Float64Array) -> Float64Array:
        running_maximum = np.maximum.accumulate(np.maximum(times, self.resume_position[0]))
        times = np.where(running_maximum - times <= MAX_DELAY_S, running_maximum, times)
        if (
            self.resume_position[0] <= times[0] < self._until
        ):  # The writer buffers lines, so allow a longer delay.
            self._lag_s = 2 * (self._lag_s + self._until - times[0])
        last_time = float(times[-1])
        self.resume_position = (
            last_time,
            int(np.count_nonzero(times == last_time))
            + (self.resume_position[1] if last_time == self.resume_position[0] else 0),
        )
        self._receive_time, self._until = time.monotonic(), -math.inf
        return times
