"""Puts several sources on the host's clock, as one stream of sampled readings and one of events.

The two streams stay apart, since a row of a 100 Hz board would otherwise have a column for each sensor of a
home. Neither waits for the other, except for a home's backlog at start-up. Times are Unix times in seconds.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from teasense.core.clock import MAX_DELAY_S
from teasense.core.readings import MAX_JITTER_S, Readings
from teasense.cues import MIN_FAST_RATE_HZ
from teasense.daemon.stream_merger import StreamMerger
from teasense.recognition.event_warmup import find_last_event_rows

# How far a sampled source may lag before the others continue without it. A late source raises its own.
MIN_TIMEOUT_S, MAX_TIMEOUT_S = 3.0, 15.0
# At start-up, readings are buffered this long for a home's first block, and this long for its backlog.
CONNECT_TIMEOUT_S, BACKLOG_TIMEOUT_S = 3.0, 60.0
MAX_CLOCK_ERROR_S = 5.0  # A source's own clock is corrected beyond this. Less is transmission delay.
HOME_LAG_S = 5.0  # An idle home's time advances in steps of this, and at most this far behind the host's.
MAX_EVENT_CELL_COUNT = 1 << 14  # Rows times sensors in one block, whose cues then take half a megabyte.
MAX_BUFFERED_EVENT_COUNT = 4096


@dataclass
class MixedSource:
    """The mixer's state for one source."""

    has_own_clock: bool = False
    is_home: bool = False
    clock_offset_s: float = 0.0  # added to its timestamps
    late_row_count: int = 0  # dropped
    timeout_s: float = MIN_TIMEOUT_S
    is_fast: bool = False
    is_aligned: bool = False
    has_backlog: bool = False
    receive_time: float = -math.inf  # of its latest block, or of the start of its backlog

    def set_backlog(self, has_backlog: bool, now: float) -> None:
        if has_backlog and not self.has_backlog:
            self.receive_time = now
        self.has_backlog = has_backlog


class Mixer:
    def __init__(self, sources: list[MixedSource], now: float) -> None:
        self.sources = sources
        self.is_starting = any(source.is_home for source in sources)
        self._start_time = now
        self._sampled, self._events = StreamMerger(len(sources)), StreamMerger(len(sources))
        self._has_one_sampled = sum(not source.is_home for source in sources) == 1
        self._released_channels = self._events.channels
        self._output: list[Readings] = []  # sampled blocks that need no merging

    @property
    def home_end_time(self) -> float:
        """The time up to which events have been released."""
        return self._events.released_until

    def resume_home(self, end_time: float) -> None:
        """Continue an earlier recording's events, which end at `end_time`."""
        self._events.released_until = math.nextafter(end_time, math.inf)

    def is_full(self, index: int) -> bool:
        """Return whether the source's events wait for another home's backlog, so it need not be polled."""
        return self._events.count_rows(index) > MAX_BUFFERED_EVENT_COUNT

    def add_sampled(self, index: int, readings: Readings, now: float) -> None:
        source, merger = self.sources[index], self._sampled
        if source.has_own_clock and len(readings):
            readings = self._correct_clock(index, readings, now)
        if self._has_one_sampled:
            self._output.append(readings)
            merger.inputs[index].until = float(readings.times.max(initial=merger.inputs[index].until))
            return
        source.is_fast = max(channel.rate_hz for channel in readings.channels) >= MIN_FAST_RATE_HZ
        if len(readings) and readings.times[0] < merger.inputs[index].until - MAX_JITTER_S:
            # The host's clock has stepped back. The recogniser starts a new recording there.
            self._output.append(merger.release_readings(merger.latest_time))
            merger.restart()
        if source.is_fast and len(readings) and readings.times[0] < merger.released_until:
            lag_s = merger.latest_time - float(readings.times[0])
            source.timeout_s = min(max(source.timeout_s, 1.5 * lag_s), MAX_TIMEOUT_S)
            readings = _select_rows(source, readings, readings.times >= merger.released_until)
        merger.add_readings(index, readings)

    def add_events(
        self, index: int, readings: Readings, now: float, has_backlog: bool, is_live: bool
    ) -> None:
        """`is_live` means connected and without a backlog: a late event then gets the time of its arrival."""
        source, merger = self.sources[index], self._events
        source.has_backlog, source.receive_time = has_backlog, now
        if now < merger.released_until - MAX_DELAY_S:  # The host's clock has stepped back.
            merger.restart()
        if not is_live:
            # Of a backlog that another home has overtaken, only each sensor's state can be used.
            is_kept = readings.times >= merger.released_until - MAX_DELAY_S
            is_kept[find_last_event_rows(readings)] = True
            readings = _select_rows(source, readings, is_kept)
        until = min(readings.until, now)
        if is_live and math.isfinite(until):  # A log estimates its time from its last event, however old.
            until = max(until, now - HOME_LAG_S)
        merger.add_readings(index, replace(readings, times=np.minimum(readings.times, now), until=until))

    def release_blocks(self, now: float, is_final: bool = False) -> Iterator[Readings]:
        """Yield the blocks that no source can precede any more, or with `is_final` all."""
        elapsed_s = abs(now - self._start_time)
        homes = [source for source in self.sources if source.is_home]
        if self.is_starting and not is_final:
            if elapsed_s < CONNECT_TIMEOUT_S and any(math.isinf(home.receive_time) for home in homes):
                return
            self.is_starting = elapsed_s < BACKLOG_TIMEOUT_S and any(_is_loading(h, now) for h in homes)
        yield from self.release_events(now, is_final)
        if is_final or not self.is_starting:
            output, self._output = self._output, []
            yield from output
            yield from self._release_sampled(is_final)

    def release_events(self, now: float, is_final: bool) -> Iterator[Readings]:
        """Like `release_blocks`, for the stream of events alone."""
        merger = self._events
        pairs = zip(self.sources, merger.inputs, strict=True)
        loading = [item.until for source, item in pairs if _is_loading(source, now) and not is_final]
        until = min(loading, default=merger.latest_time)
        has_rows = any(item.blocks and item.blocks[0].times[0] <= until for item in merger.inputs)
        has_new_channels = merger.channels is not self._released_channels and math.isfinite(until)
        if has_rows or has_new_channels or until > merger.released_until + HOME_LAG_S:
            self._released_channels = merger.channels
            yield from split_events(merger.release_readings(until))

    def _release_sampled(self, is_final: bool) -> Iterator[Readings]:
        merger = self._sampled
        if not merger.channels:
            return
        latest_time = merger.latest_time
        awaited = [
            item.until
            for source, item in zip(self.sources, merger.inputs, strict=True)
            if source.is_fast and not is_final and latest_time - item.until <= source.timeout_s
        ]
        until = min(awaited, default=latest_time)
        has_rows = any(item.blocks and item.blocks[0].times[0] <= until for item in merger.inputs)
        if has_rows or until > merger.released_until:
            yield merger.release_readings(until)

    def _correct_clock(self, index: int, readings: Readings, now: float) -> Readings:
        """Estimate the offset from the block that arrived with the least delay."""
        source, delay_s = self.sources[index], now - float(readings.times[-1])
        if not source.is_aligned or delay_s - source.clock_offset_s < -MAX_JITTER_S:
            source.clock_offset_s = 0.0 if -MAX_JITTER_S <= delay_s <= MAX_CLOCK_ERROR_S else delay_s
            source.is_aligned = True
        offset_s = source.clock_offset_s
        readings = replace(readings, times=readings.times + offset_s, until=readings.until + offset_s)
        return _select_rows(source, readings, readings.times >= self._sampled.inputs[index].until)


def split_events(readings: Readings) -> Iterator[Readings]:
    """Yield `readings` in blocks of at most `MAX_EVENT_CELL_COUNT` values."""
    row_count = MAX_EVENT_CELL_COUNT // max(1, len(readings.channels))
    while len(readings) > row_count:
        yield readings[:row_count]
        readings = replace(readings[row_count:], until=readings.until)
    yield readings


def _is_loading(source: MixedSource, now: float) -> bool:
    return source.has_backlog and abs(now - source.receive_time) < MAX_TIMEOUT_S


def _select_rows(source: MixedSource, readings: Readings, is_kept: NDArray[np.bool_]) -> Readings:
    """Count the other rows as late."""
    if is_kept.all():
        return readings
    source.late_row_count += len(readings) - int(is_kept.sum())
    return replace(readings, times=readings.times[is_kept], values=readings.values[is_kept])
