"""The event channels of a mixed recording, which arrive in blocks of their own."""

import math

from teasense.core.clock import Clock
from teasense.core.readings import Readings
from teasense.cues import Windows
from teasense.cues.joined import WindowJoiner
from teasense.cues.sample_hold import TIMEOUT_PERIODS
from teasense.recognition.cue_extraction import CueExtractionStage

SAMPLED_TIMEOUT_S = 10.0  # Longer than the delay of a board's or a phone's readings.


class HomeStage:
    """While sampled readings arrive, the home's latest row joins their windows. Otherwise its rows decide.

    They also decide if `is_home_only`, which means that no label has a sampled channel.
    Events up to `resume_time` are those of an earlier recording: they only restore the cues' state.
    """

    def __init__(self, clock: Clock, resume_time: float = -math.inf) -> None:
        self.extraction, self.resume_time = CueExtractionStage(clock), resume_time
        self._joiner = WindowJoiner()
        self._latest_row: Windows | None = None
        self._decided_until = self._joined_until = resume_time  # by the home's rows, and by windows

    def extract_windows(
        self, readings: Readings, sampled: CueExtractionStage, is_home_only: bool
    ) -> tuple[Readings, Windows]:
        """Return `readings` without jitter, and those of their rows that are decided."""
        readings, rows = self.extraction.extract_windows(readings)
        if not len(rows):
            return readings, rows
        self._latest_row = rows[-1:]
        step_s = sampled.extractor.layout.step_s if sampled.extractor else 0.0
        timeout_time = sampled.latest_time + SAMPLED_TIMEOUT_S + TIMEOUT_PERIODS * step_s
        start = max(self._joined_until if is_home_only else timeout_time, self.resume_time)
        rows = rows[int(rows.times.searchsorted(start, "right")) :]
        if len(rows):
            self._decided_until = float(rows.times[-1])
        return readings, rows

    def join_windows(self, windows: Windows, is_home_only: bool) -> Windows:
        """Return the sampled `windows` that follow the home's last decision, with the home's cues."""
        if len(windows) and (is_home_only or windows.times[0] <= self._decided_until):
            windows = windows[windows.times > (math.inf if is_home_only else self._decided_until)]
        if not len(windows):
            return windows
        self._joined_until = float(windows.times[-1])
        if self._latest_row is None:
            return windows
        return self._joiner.join_windows(windows, self._latest_row)
