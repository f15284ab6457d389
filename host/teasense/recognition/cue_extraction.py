"""Turns one source's readings into windows of cues."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np

from teasense.core.clock import Clock
from teasense.core.errors import TeasenseError
from teasense.core.readings import MAX_JITTER_S, Channel, Readings
from teasense.core.settings import Settings, matches_patterns
from teasense.core.source import Source
from teasense.cues import Extractor, Windows, create_extractor
from teasense.recognition.channel_matching import ChannelMatcher

# The ratio of two rate estimates beyond which the rate has changed. Jitter dominates a short block's.
MAX_RATE_RATIO, MAX_SHORT_BLOCK_RATE_RATIO = 1.5, 10.0
SHORT_BLOCK_ROW_COUNT = 50


class CueExtractionStage:
    """The short-term state of one source within one recording."""

    def __init__(self, clock: Clock) -> None:
        self.clock = clock
        self.latest_time = -math.inf
        self.channels: tuple[Channel, ...] = ()
        self.extractor: Extractor | None = None

    def is_backward_step(self, readings: Readings) -> bool:
        return bool(len(readings) and readings.times[0] < self.latest_time - MAX_JITTER_S)

    def split_at_backward_steps(self, readings: Readings) -> Iterator[Readings]:
        """Yield the parts of a block between backward steps in time that exceed `MAX_JITTER_S`."""
        times, first_row = readings.times, 0
        decreases = times[1:] < times[:-1]
        if decreases.any() or self.is_backward_step(readings):
            latest_time = self.latest_time
            for start, stop in pairwise([0, *(np.flatnonzero(decreases) + 1).tolist(), len(times)]):
                if times[start] < latest_time - MAX_JITTER_S:
                    if start:
                        yield readings[first_row:start]
                    first_row, latest_time = start, -math.inf
                latest_time = max(latest_time, times[stop - 1])
        yield replace(readings[first_row:], until=readings.until) if first_row else readings

    def extract_windows(
        self, readings: Readings, transform: Callable[[Readings, float], Readings] | None = None
    ) -> tuple[Readings, Windows]:
        """Return `readings`, which have no backward step, without jitter, and the windows they complete.

        `transform` receives those readings and `latest_time`, and returns the extractor's input.
        """
        times = readings.times
        if len(times) and (times[0] < self.latest_time or (times[1:] < times[:-1]).any()):
            times = np.maximum.accumulate(np.maximum(times, self.latest_time))
            readings = replace(readings, times=times)
        self.latest_time = max(self.latest_time, readings.until, *times[-1:].tolist())
        if self.extractor is None or readings.channels != self.channels:
            previous, self.extractor = self.extractor, create_extractor(readings.channels, self.clock)
            if previous and previous.layout.is_event_driven and self.extractor.layout.is_event_driven:
                self.extractor.set_state(previous.get_state())  # A new event sensor is not a gap.
            self.channels = readings.channels
        return readings, self.extractor.feed(transform(readings, self.latest_time) if transform else readings)

    def stabilise_rates(self, readings: Readings, settings: Settings) -> Readings:
        """Replace each estimated rate by the current one if consistent, since a new rate resets the cues."""
        if not readings.estimated_rates or self.is_backward_step(readings):
            return readings
        current_rates_hz = {channel.name.casefold(): channel.rate_hz for channel in self.channels}
        counts = np.isfinite(readings.values).sum(axis=0).tolist()
        channels = list(readings.channels)
        for index, channel in enumerate(settings.apply_to_channels(readings.channels)):
            rate_hz = current_rates_hz.get(channel.name.casefold())
            if rate_hz and channels[index].name in readings.estimated_rates:
                limit = (
                    MAX_SHORT_BLOCK_RATE_RATIO if counts[index] < SHORT_BLOCK_ROW_COUNT else MAX_RATE_RATIO
                )
                if counts[index] < 2 or 1 / limit < channel.rate_hz / rate_hz < limit:
                    channels[index] = replace(channels[index], rate_hz=rate_hz)
        return replace(readings, channels=tuple(channels))

    def get_state(self) -> dict[str, Any]:
        channels = [channel.to_json() for channel in self.channels]
        return {
            "now": self.latest_time,
            "channels": channels,
            "cues": self.extractor and self.extractor.get_state(),
        }

    def set_state(self, state: dict[str, Any]) -> None:
        self.latest_time = state["now"]
        self.channels = tuple(map(Channel.from_json, state["channels"]))
        if self.channels:
            self.extractor = create_extractor(self.channels, self.clock)
            self.extractor.set_state(state["cues"])


def extract_cues(source: Source, settings: Settings | None = None) -> Iterator[Windows]:
    """Yield all windows of `source`: with `settings`, only the channels and cues that those select."""
    stage, matcher = CueExtractionStage(source.clock), settings and ChannelMatcher([], settings)
    for block in (item for item in source if isinstance(item, Readings)):
        for part in stage.split_at_backward_steps(matcher.match_channels(block) if matcher else block):
            if stage.is_backward_step(part):
                stage = CueExtractionStage(source.clock)
            _, windows = stage.extract_windows(part)
            if settings:
                windows = windows.select_cues(lambda cue: matches_patterns(cue.name, settings.cues))
                if not windows.layout.cues:
                    patterns = ", ".join(settings.cues)
                    raise TeasenseError(f"no cue matches {patterns}: leave out --config to see them")
            yield windows
