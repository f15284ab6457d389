"""Annotates each event with the resident's most probable location, from earlier events alone."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from teasense.core.clock import DAY_S
from teasense.core.readings import Float64Array
from teasense.homes.alerts.parameters import NEVER
from teasense.homes.alerts.sensors import SensorTable
from teasense.homes.sequences import count_cumulatively, fill_forward, mark_run_starts

MIN_ABSENCE_S = 600.0  # An activation sooner after the exit's last use shows that the resident is inside.
DAY_START_S = DAY_S / 2  # Days are counted from noon, so that a night belongs to one day.


class Moment(NamedTuple):
    """One row of `AnnotatedEvents`."""

    time: float = NEVER
    wall_s: float = NEVER
    day: int = 0  # The number of days with events so far.
    word: int = 0  # 2 * sensor + state, of the event itself.
    location: int = 0  # The sensor of the latest activation.
    is_out: bool = False
    transition_time: float = NEVER  # When `is_out` last changed.


@dataclass(frozen=True, eq=False)
class AnnotatedEvents:
    times: Float64Array
    wall_s: Float64Array
    days: NDArray[np.int32]
    words: NDArray[np.int16]
    locations: NDArray[np.int16]
    is_out: NDArray[np.bool_]
    transition_times: Float64Array

    def get_moments(self, indices: NDArray[np.intp]) -> list[Moment]:
        columns = (column[indices].tolist() for column in vars(self).values())
        return list(map(Moment._make, zip(*columns, strict=True)))


@dataclass
class PresenceTracker:
    """The fields are the state after the latest event."""

    latest: Moment = field(default_factory=Moment)
    exit_time: float = NEVER
    activation_time: float = NEVER
    off_sensors: set[int] = field(default_factory=set)

    def find_changes(self, sensors: NDArray[np.int16], on: NDArray[np.bool_]) -> NDArray[np.bool_]:
        """Return a mask without the repeated off states, which are periodic reports and not movement."""
        order = np.argsort(sensors, kind="stable")
        sorted_sensors, is_off = sensors[order], ~on[order]
        firsts = np.flatnonzero(mark_run_starts(sorted_sensors))
        present = sorted_sensors[firsts]
        was_off = np.roll(is_off, 1)
        was_off[firsts] = [sensor in self.off_sensors for sensor in present.tolist()]
        self.off_sensors -= set(present.tolist())
        self.off_sensors |= set(present[is_off[np.append(firsts[1:], len(order)) - 1]].tolist())
        mask = np.empty(len(order), np.bool_)
        mask[order] = ~(is_off & was_off)
        return mask

    def annotate_events(
        self,
        times: Float64Array,
        wall_s: Float64Array,
        sensors: NDArray[np.int16],
        on: NDArray[np.bool_],
        table: SensorTable,
    ) -> AnnotatedEvents:
        """The resident is out from a use of the exit until there is evidence of presence.

        An off state is no evidence, as motion sensors report it after a delay. Nor is a late, isolated
        activation, which sunlight or a pet can cause, unless it is in a bathroom or bedroom.
        """
        latest, is_at_exit = self.latest, table.is_exit.take(sensors)
        is_exit_use = table.is_exit_door.take(sensors) | (is_at_exit & on)
        exit_times = fill_forward(is_exit_use, times, self.exit_time)
        locations = fill_forward(on, sensors, latest.location)
        previous = np.concatenate(([latest.location], locations[:-1]))
        activation_times = fill_forward(on, times, self.activation_time)
        is_prompt = times - np.append(self.activation_time, activation_times[:-1]) < MIN_ABSENCE_S
        is_confirmed = (
            (times - exit_times < MIN_ABSENCE_S)
            | (is_prompt & (sensors != previous) & ~table.is_exit.take(previous))
            | (table.is_bathroom | table.is_bedroom).take(sensors)
        )
        is_out = fill_forward(is_exit_use | (on & is_confirmed), is_exit_use, latest.is_out)
        has_changed = is_out != np.append(latest.is_out, is_out[:-1])
        dates = np.floor((np.append(latest.wall_s, wall_s) - DAY_START_S) / DAY_S)
        events = AnnotatedEvents(
            times,
            wall_s,
            latest.day + count_cumulatively(dates[1:] > dates[:-1]),
            (2 * sensors + on).astype(np.int16),
            locations,
            is_out,
            fill_forward(has_changed, times, latest.transition_time),
        )
        [self.latest], self.exit_time = events.get_moments(np.array([-1])), float(exit_times[-1])
        self.activation_time = float(activation_times[-1])
        return events
