"""Appends the current recording's readings, cues and decisions to a profile."""

import math
from collections.abc import Sequence

import numpy as np

from teasense.core.clock import Clock
from teasense.core.decisions import Decisions
from teasense.core.labels import Span
from teasense.core.readings import Float64Array
from teasense.cues import Layout, Windows
from teasense.recognition.label_fitter import SCAN_RADIUS_S
from teasense.recognition.pipeline import CueBatch
from teasense.storage import Profile
from teasense.storage.recordings import Recording


class HistoryWriter:
    """If `spans` is not None, only the blocks needed to label those spans enter the history."""

    def __init__(self, profile: Profile, spans: Sequence[Span] | None) -> None:
        self.recording: Recording | None = None  # None until the recording's first reading
        self.is_selective = spans is not None
        self._profile = profile
        self._starts, self._ends = np.array([(span.start, span.end) for span in spans or ()]).reshape(-1, 2).T

    def get_recording_id(self) -> int:
        """Return the id of the current recording, or the id that it will get with its first reading."""
        latest = self._profile.recordings.latest
        return self.recording.id if self.recording else 1 + (latest.id if latest else 0)

    def append_readings(self, batch: CueBatch, clock: Clock) -> None:
        readings, resume_time = batch.readings, batch.resume_time
        is_warmup = resume_time is not None and batch.latest_time <= resume_time
        if len(readings):
            start = max(float(readings.times[0]), -math.inf if resume_time is None else resume_time)
            self.recording = self.recording or self._profile.recordings.begin_recording(clock, start)
            self.recording.start = min(self.recording.start, start)  # A home's backlog may arrive late.
        if self.recording is not None:
            self.recording.end = max(self.recording.end, batch.latest_time)
            self.recording.samples += 0 if is_warmup else batch.sample_count
            if self._is_needed(readings.times, batch.windows.layout):
                history = self._profile.readings if resume_time is None else self._profile.events
                history.append(self.recording.id, readings)

    def append_decisions(self, windows: Windows, decisions: Decisions, context_ids: Sequence[int]) -> None:
        if self.recording is not None and len(windows):
            is_unused = self.is_selective and windows.layout.is_event_driven  # No scan reads such rows.
            if not is_unused and self._is_needed(windows.times, windows.layout):
                self._profile.cues.append(self.recording.id, windows.drop_empty_rows())
            self._profile.timeline.append(self.recording.id, windows, decisions, context_ids)

    def _is_needed(self, times: Float64Array, layout: Layout) -> bool:
        if not self.is_selective or not len(times):
            return True
        margin_s = max(SCAN_RADIUS_S, layout.dependency_s)
        return bool(((self._starts <= times[-1] + margin_s) & (self._ends >= times[0] - margin_s)).any())
