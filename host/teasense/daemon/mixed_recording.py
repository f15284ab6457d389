"""What a daemon with several sources takes over from the profile's earlier recordings of a home."""

import math
from typing import NamedTuple

from teasense.core.readings import Readings
from teasense.cues import create_extractor
from teasense.recognition.event_warmup import read_last_events
from teasense.storage import Profile
from teasense.storage.history import History, merge_blocks
from teasense.storage.recordings import Recording

HOME_END_KEY = "home_end"  # A mixed recording's id, and the time up to which it has its home's events.


class HomeRecording(NamedTuple):
    recording: Recording
    history: History[Readings]
    end_time: float

    def read_warmup(self) -> list[Readings]:
        """Return the events that restore the state of the home's cues at `end_time`."""
        recording, end = self.recording, math.nextafter(self.end_time, math.inf)
        last = next(self.history.read_backwards(recording.id))
        start = end - create_extractor(last.channels, recording.clock).layout.warmup_s
        blocks = read_last_events(self.history, recording.id, start)
        return list(merge_blocks([*blocks, *self.history.read_range(recording.id, start, end)]))


def find_home_recording(profile: Profile) -> HomeRecording | None:
    """Return the latest dated recording whose history has events."""
    for recording in profile.recordings.list_recordings():
        if not recording.clock.dated:
            continue
        if last := next(profile.events.read_backwards(recording.id), None):
            recording_id, end_time = profile.database.get_metadata(HOME_END_KEY, [None, None])
            is_stored = recording_id == recording.id and end_time >= last.times[-1]
            return HomeRecording(recording, profile.events, end_time if is_stored else float(last.times[-1]))
        last = next(profile.readings.read_backwards(recording.id), None)
        if last and last.is_event_driven:
            return HomeRecording(recording, profile.readings, recording.end)
    return None
