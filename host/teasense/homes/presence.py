"""Whether the resident is awake at home, asleep or out, and where, with no labels.

`find_stays` sees a whole log. `PresenceTracker` is causal.
"""

import numpy as np

from teasense.core.clock import DAY_S, Clock
from teasense.core.labels import Span
from teasense.core.readings import Float64Array
from teasense.homes.bathroom_silences import match_implausible_sleep
from teasense.homes.event_log import EventLog
from teasense.homes.locations import HomeModel
from teasense.homes.presence_fitting import (
    MAX_FIT_EVENTS,
    fit_presence_model,
)
from teasense.homes.presence_model import (
    ASLEEP,
    AWAKE,
    DEFAULT_PARAMETERS,
    OUT,
    STATE_NAMES,
    PresenceModel,
    PresenceParameters,
)
from teasense.homes.presence_steps import STEP_S, Steps
from teasense.homes.viterbi import scan_forward

FIT_DAYS, REFIT_DAYS = 28, 7  # The model is refitted daily at first, then weekly.
HISTORY_S = (FIT_DAYS + REFIT_DAYS + 1) * DAY_S
LOOKBACK_EVENT_COUNT = 2000  # Before midnight: enough for the filter to forget its initial state.


def find_stays(log: EventLog, model: HomeModel | None = None) -> list[Span]:
    """Return consecutive stays, each named after a room, `shower`, `asleep`, `out` or `at home`.

    `at home` means awake in a room without a sensor. `model` defaults to one fitted to `log`.
    """
    located = (model or HomeModel.fit(log)).locate_events(log)
    segments = located.find_stays()
    names = [located.location_names[index] for index in segments.activities]
    return list(map(Span, segments.starts.tolist(), segments.ends.tolist(), names, strict=True))


class PresenceTracker:
    """Estimates the state at a time from the events before that minute. Block boundaries have no effect."""

    def __init__(self, clock: Clock, parameters: PresenceParameters = DEFAULT_PARAMETERS) -> None:
        self._history = EventLog.create_empty(clock)
        self._parameters = parameters
        self._fitted: tuple[float, PresenceModel] | None = None  # From the day when it took effect.

    def append_events(self, block: EventLog) -> None:
        """Add later events. Times before the previous block's last event can no longer be estimated."""
        times = self._history.times
        if len(times):
            first = max(int(np.searchsorted(times, times[-1] - HISTORY_S)), len(times) - 2 * MAX_FIT_EVENTS)
            self._history = self._history.slice_events(first)
        self._history = self._history.append_events(block)

    def estimate_probabilities(self, times: Float64Array) -> Float64Array:
        """Return the probability of each of `STATE_NAMES` at the sorted `times`, as (states, times)."""
        minutes, inverse = np.unique(np.floor(times / STEP_S) * STEP_S, return_inverse=True)
        scores = np.full((len(STATE_NAMES), len(minutes)), -np.inf)
        scores[AWAKE] = 0
        days, firsts = np.unique(minutes // DAY_S, return_index=True)
        for day, columns in zip(days.tolist(), np.split(np.arange(len(minutes)), firsts[1:]), strict=False):
            columns = columns[minutes[columns] > self._history.times[:1].min(initial=np.inf)]
            if len(columns):
                scores[:, columns] = self._filter_day(day, minutes[columns])
        weights = np.exp(scores - scores.max(axis=0))
        return np.asarray((weights / weights.sum(axis=0))[:, inverse])

    def _filter_day(self, day: float, minutes: Float64Array) -> Float64Array:
        model = self._get_model(day)
        first, stop = np.searchsorted(self._history.times, [day * DAY_S, minutes[-1]]).tolist()
        steps = Steps.of(log := self._history.slice_events(max(0, first - LOOKBACK_EVENT_COUNT), stop))
        previous_scores = scan_forward(model.initial_scores, model.score_steps(steps))[:, :-1]
        entry_scores = (previous_scores[:, None] + model.score_firings(steps)).max(axis=0)
        latest = np.searchsorted(log.times[steps.last_events], minutes) - 1
        events = steps.last_events[latest]
        scores = entry_scores[:, latest] + model.score_silences(log, events, minutes)
        is_indoor = model.match_indoor_silences(steps, previous_scores.argmax(axis=0))
        states = scores.argmax(axis=0)
        is_contradicted = (states == OUT) & is_indoor[latest]
        is_contradicted |= (states == ASLEEP) & match_implausible_sleep(model, log, events, minutes)
        return np.where(is_contradicted, model.initial_scores[:, None], scores)

    def _get_model(self, day: float) -> PresenceModel:
        """Return the model in effect on `day`."""
        times = self._history.times
        first, stop = np.searchsorted(times, np.array([day - FIT_DAYS, day]) * DAY_S).tolist()
        if first < stop and times[first] < (day - 2 * REFIT_DAYS) * DAY_S:
            day -= day % REFIT_DAYS
        if self._fitted is None or self._fitted[0] != day:
            first, stop = np.searchsorted(times, np.array([day - FIT_DAYS, day]) * DAY_S).tolist()
            log = self._history.slice_events(*((first, stop) if first < stop else (0, 1)))
            self._fitted = day, fit_presence_model(log, self._parameters)
        return self._fitted[1]
