"""The steps of the presence model: each minute that has an event, with the silence after it."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from teasense.core.readings import Float64Array
from teasense.homes.event_log import BoolArray, EventLog
from teasense.homes.sequences import count_cumulatively, mark_run_starts

STEP_S = 60.0
REPEAT_STEP_COUNT = 10  # A sensor that fired within this many minutes is repeating.
SUSTAINED_STEP_COUNT = 3  # A sensor that also fired in each of this many previous minutes is sustained.

type IndexArray = NDArray[np.intp]


@dataclass(frozen=True, eq=False)
class Steps:
    """`first_events` and `last_events` index `log`. A firing is one sensor in one step."""

    log: EventLog
    first_events: IndexArray
    last_events: IndexArray
    firing_steps: IndexArray
    firing_sensors: IndexArray
    is_repeat: BoolArray  # For each firing.
    is_sustained: BoolArray

    @classmethod
    def of(cls, log: EventLog) -> Steps:
        minutes = np.floor(log.times / STEP_S)
        is_first = mark_run_starts(minutes)
        first_events = np.flatnonzero(is_first)
        step_bits = len(first_events).bit_length()
        firings = np.sort(log.sensors.astype(np.intp) << step_bits | count_cumulatively(is_first) - 1)
        firings = firings.compress(mark_run_starts(firings))
        sensors, steps = firings >> step_bits, firings & (1 << step_bits) - 1
        keys = minutes[first_events][steps] + sensors * (minutes[-1] - minutes[0] + 2 * REPEAT_STEP_COUNT)
        is_repeat = np.append(False, np.diff(keys) <= REPEAT_STEP_COUNT)
        lag, is_sustained = SUSTAINED_STEP_COUNT, np.zeros(len(keys), bool)
        is_sustained[lag:] = keys[lag:] - keys[:-lag] == lag
        last_events = np.append(first_events[1:], len(log)) - 1
        return cls(log, first_events, last_events, steps, sensors, is_repeat, is_sustained)

    def get_silence_ends(self) -> Float64Array:
        """Return the time of the next step's last event, or the start of an outage before it."""
        ends = np.append(self.log.times[self.last_events[1:]], self.log.times[-1])
        np.minimum.at(ends, self.find_outage_steps(), self.log.outages.starts)
        return np.maximum(ends, self.log.times[self.last_events])

    def find_outage_steps(self) -> IndexArray:
        """Return the step in whose silence each of `log.outages` starts."""
        return np.maximum(self.last_events.searchsorted(self.log.outages.events, "right") - 1, 0)

    def sum_firings(self, values: np.ndarray) -> np.ndarray:
        """Return each step's sum of `values`, which has one entry per firing."""
        return np.bincount(self.firing_steps, values, len(self))

    def match_sensors(self, sensor_mask: BoolArray) -> BoolArray:
        """Return the mask of the steps in which a sensor of `sensor_mask` fires."""
        has_fired = np.zeros(len(self), bool)
        has_fired[self.firing_steps.compress(sensor_mask[self.firing_sensors])] = True
        return has_fired

    def __len__(self) -> int:
        return len(self.first_events)
