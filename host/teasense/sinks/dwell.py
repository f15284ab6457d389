"""Withholds a change of context from a sink until the new context has lasted a minimum time."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from time import monotonic

from teasense.core.labels import UNKNOWN
from teasense.sinks.base import DISCONNECT_TIMEOUT_S, Sink, StatusCallback, StatusSnapshot


@contextmanager
def apply_min_dwell(sink: Sink, min_dwell_s: float) -> Iterator[StatusCallback]:
    with sink as notify:
        dwell_filter = DwellFilter(min_dwell_s)
        yield (lambda status: notify(dwell_filter.filter_status(status))) if min_dwell_s else notify


class DwellFilter:
    """The first decision passes at once, as does the first after an outage or a rename."""

    def __init__(self, min_dwell_s: float) -> None:
        self._min_dwell_s = min_dwell_s
        self._accepted: StatusSnapshot | None = None  # The latest whose decision was passed on.
        self._candidate: str | None = None
        self._candidate_time = self._candidate_monotonic = self._connected_monotonic = -math.inf

    def filter_status(self, status: StatusSnapshot) -> StatusSnapshot:
        now, decision = monotonic(), status.decision
        if not (status.is_connected or status.is_backlog):
            self._candidate = None
            if now - self._connected_monotonic >= DISCONNECT_TIMEOUT_S:
                self._accepted = None
            return self._restore_accepted(status)
        self._connected_monotonic = now
        if decision is None:
            self._accepted = self._candidate = None
            return status
        if decision.context != self._candidate:
            self._candidate, self._candidate_time = decision.context, decision.time
            self._candidate_monotonic = now
        # A home decides only once a minute while it is silent, so the host's time counts too.
        dwell_s = max(decision.time - self._candidate_time, now - self._candidate_monotonic)
        previous = self._accepted and self._accepted.decision
        is_change = previous and previous.context != decision.context
        if previous and is_change and previous.context in (UNKNOWN, *status.contexts):
            if dwell_s < self._min_dwell_s:
                return self._restore_accepted(status)
        elif not previous and not (status.is_new_decision or status.alerts):
            return status  # It is from before the outage.
        self._accepted = status
        return status

    def _restore_accepted(self, status: StatusSnapshot) -> StatusSnapshot:
        if not (accepted := self._accepted):
            return status
        return replace(status, decision=accepted.decision, novelty=accepted.novelty)
