"""Cue extraction. A source's fastest rate selects the extractor, and so when decisions occur."""

from teasense.core.clock import Clock
from teasense.core.readings import Channel
from teasense.cues.cue import Cue, Extractor, Layout, Windows
from teasense.cues.events import EventCueExtractor
from teasense.cues.precomputed import PrecomputedCueExtractor
from teasense.cues.slow import SlowCueExtractor
from teasense.cues.windowed import WindowedCueExtractor

__all__ = ["Cue", "Extractor", "Layout", "Windows", "create_extractor"]

# Near one reading a second, jitter would leave some windows empty, and each would count as a gap.
MIN_FAST_RATE_HZ = 1.25


def create_extractor(channels: tuple[Channel, ...], clock: Clock) -> Extractor:
    if channels[-1].cue:
        return PrecomputedCueExtractor(
            channels, create_extractor(tuple(c for c in channels if not c.cue), clock).layout
        )
    fastest_hz = max(channel.rate_hz for channel in channels)
    if fastest_hz >= MIN_FAST_RATE_HZ:
        return WindowedCueExtractor(channels)
    return SlowCueExtractor(channels) if fastest_hz > 0 else EventCueExtractor(channels, clock)
