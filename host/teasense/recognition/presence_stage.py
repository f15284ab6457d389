"""Decides `asleep` and `out` for a home whose profile has no label yet."""

import math
from dataclasses import replace

import numpy as np

from teasense.core.clock import Clock
from teasense.core.decisions import Decisions
from teasense.core.labels import PRESENCE_CONTEXTS, UNKNOWN
from teasense.core.readings import Float64Array, Readings
from teasense.cues.joined import HOLD_TIMEOUT_S
from teasense.cues.outages import MAX_SHORT_OUTAGE_S
from teasense.homes.event_log import EventLog
from teasense.homes.presence import HISTORY_S, PresenceTracker
from teasense.homes.presence_steps import STEP_S
from teasense.recognition.event_history import read_event_blocks
from teasense.recognition.pipeline import CueBatch
from teasense.storage import Profile
from teasense.storage.recordings import Recording

NAMES = (UNKNOWN, *PRESENCE_CONTEXTS.values())  # In the order of the presence model's states.
CONTEXT_IDS = (0, *PRESENCE_CONTEXTS)


class PresenceStage:
    """A `PresenceTracker` that starts from the profile's history, so it stores no state of its own.

    Time without data is not silence: decisions stay `unknown` during an outage, and from a long one to the
    next activation of a sensor.
    """

    def __init__(self, profile: Profile, clock: Clock, recording: Recording | None) -> None:
        self._profile, self._clock, self._recording = profile, clock, recording
        self._tracker = PresenceTracker(clock)
        self._home_time = -math.inf  # The home's readings have reached it.
        self._stored_until = -math.inf  # The time of the last event that was loaded from the history.
        self._outage_end = self._valid_from = -math.inf  # The latter is the first time with an estimate.
        self._cached: tuple[float, Float64Array] | None = None  # A minute and its probabilities.

    def append_batch(self, batch: CueBatch) -> None:
        """Call this for each of the home's batches, before it enters the history."""
        readings = batch.readings
        if math.isinf(self._home_time):
            start = float(readings.times.min(initial=batch.latest_time))
            if math.isinf(start):  # The source has yet to connect.
                return
            self._load_history(start if batch.resume_time is None else max(start, batch.resume_time))
        if batch.resume_time is not None:  # A mixed recording begins by repeating the previous one's events.
            repeated_until = min(self._stored_until, batch.resume_time)
            readings = readings[int(readings.times.searchsorted(repeated_until, "right")) :]
        self._append_events(readings)
        self._home_time = batch.latest_time

    def replace_decisions(self, decisions: Decisions) -> Decisions:
        """Return `decisions`, which are all `unknown`, with `asleep` or `out` where that is most probable."""
        times = decisions.times
        if len(times) and times[-1] > self._home_time + MAX_SHORT_OUTAGE_S:  # A board decides without it.
            self._end_outage(float(times[-1]))
        probabilities = self._estimate_probabilities(times)
        is_valid = (times >= self._valid_from) & (times <= self._home_time + HOLD_TIMEOUT_S)
        states = np.where(is_valid, probabilities.argmax(axis=0), 0).astype(np.int32)
        confidences = np.where(states > 0, probabilities.max(axis=0), decisions.confidences)
        return replace(
            decisions, names=NAMES, context_indices=states, confidences=confidences.astype(np.float32)
        )

    def _load_history(self, start: float) -> None:
        """Load the events of the current recording and, if dated, those of earlier ones up to `start`."""
        current_id, covered_until = self._recording and self._recording.id, math.inf
        for other in sorted(self._profile.recordings.list_recordings(), key=lambda other: other.start):
            is_earlier = self._clock.dated and other.clock.dated and other.start < start
            if not (is_earlier or other.id == current_id):
                continue
            if other.start > covered_until + MAX_SHORT_OUTAGE_S:
                self._end_outage(other.start)
            first = max(start - HISTORY_S, math.nextafter(self._stored_until, math.inf))
            end = math.inf if other.id == current_id else math.nextafter(start, math.inf)
            for block in read_event_blocks(self._profile, other.id, first, end):
                self._append_events(block)
                self._stored_until, covered_until = float(block.times[-1]), other.end
            if other.id == current_id:
                covered_until = math.inf
        if start > covered_until + MAX_SHORT_OUTAGE_S:
            self._end_outage(start)

    def _end_outage(self, time: float) -> None:
        self._outage_end, self._valid_from = time, math.inf

    def _append_events(self, readings: Readings) -> None:
        if not EventLog.has_events(readings):
            return
        self._tracker.append_events(events := EventLog.of([readings], self._clock))
        if self._cached and events.times[0] < self._cached[0] * STEP_S:
            self._cached = None
        if self._valid_from == math.inf:
            activation_times = events.times[events.on & (events.times > self._outage_end)]
            if len(activation_times):  # An event takes effect at the next minute.
                self._valid_from = float(activation_times[0] // STEP_S + 1) * STEP_S

    def _estimate_probabilities(self, times: Float64Array) -> Float64Array:
        """They are constant within a minute, in which a board has 60 decisions."""
        minutes = times // STEP_S
        if self._cached and (minutes == self._cached[0]).all():
            return self._cached[1].repeat(len(times), axis=1)
        probabilities = self._tracker.estimate_probabilities(times)
        if len(times):
            self._cached = float(minutes[-1]), probabilities[:, -1:]
        return probabilities
