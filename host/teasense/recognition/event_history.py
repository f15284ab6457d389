"""Reads a home's events from a profile, where a mixed recording stores them apart from sampled readings."""

from collections.abc import Iterator
from itertools import takewhile

from teasense.core.readings import Readings
from teasense.storage import Profile


def read_event_blocks(profile: Profile, recording_id: int, start: float, end: float) -> Iterator[Readings]:
    """Yield the rows with `start <= time < end`. A recording of boards and phones alone has none."""
    is_mixed = any(profile.events.read_backwards(recording_id))
    blocks = (profile.events if is_mixed else profile.readings).read_range(recording_id, start, end)
    return takewhile(lambda block: block.is_event_driven, blocks)
