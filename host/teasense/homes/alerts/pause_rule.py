"""The base of the rules that schedule an alert at an event, and cancel or clear it at the next."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import NDArray

from teasense.core.clock import Clock
from teasense.homes.alerts.alert import Alert
from teasense.homes.alerts.parameters import AlertParameters
from teasense.homes.alerts.presence import AnnotatedEvents, Moment
from teasense.homes.alerts.sensors import SensorTable


@dataclass
class RuleContext:
    """What the rules share. They append their alerts to `output`, in any order."""

    clock: Clock
    sensors: SensorTable
    parameters: AlertParameters
    output: list[Alert] = field(default_factory=list)


@dataclass
class PauseRule(ABC):
    """A pause runs from the event `start` to the next one that the rule selects."""

    start: Moment | None = None
    scheduled: Alert | None = None
    is_raised: bool = False
    outage_s: float = 0.0  # The part of the pause without data. A pause with an outage is not learned.

    def advance_time(self, time: float, context: RuleContext) -> None:
        if self.scheduled and not self.is_raised and self.scheduled.time < time:
            context.output.append(self.scheduled)
            self.is_raised = True

    def skip_outage(self, start: float, end: float, context: RuleContext) -> None:
        self.outage_s += end - start
        if self.scheduled and not self.is_raised:
            self.scheduled = replace(self.scheduled, time=self.scheduled.time + end - start)

    def _process_pauses(
        self, events: AnnotatedEvents, rows: NDArray[np.intp], min_pause_s: float, context: RuleContext
    ) -> None:
        """Visit the pauses between the events `rows`. One under `min_pause_s` must have no effect."""
        if not len(rows):
            return
        times = events.times[rows]
        indices = np.append(np.flatnonzero(np.diff(times) >= min_pause_s), len(rows) - 1)
        ends = np.append(times[0], times[indices[:-1] + 1]).tolist()
        for end, moment in zip(ends, events.get_moments(rows[indices]), strict=True):
            if self.start:
                self.advance_time(end, context)
                if self.scheduled and self.is_raised:
                    context.output.append(Alert(end, self.scheduled.kind, is_cleared=True))
                if not self.outage_s and end - self.start.time >= min_pause_s:
                    self._learn_pause(self.start, end - self.start.time, context)
            self.start, self.is_raised, self.outage_s = moment, False, 0.0
            self.scheduled = self._schedule_alert(moment, context)

    @abstractmethod
    def _schedule_alert(self, start: Moment, context: RuleContext) -> Alert | None: ...

    @abstractmethod
    def _learn_pause(self, start: Moment, duration_s: float, context: RuleContext) -> None: ...
