"""The alert `sensor_quiet`: a sensor in daily use has no event, on days when the others show activity."""

from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np

from teasense.core.text_format import escape_controls
from teasense.homes.alerts.alert import Alert
from teasense.homes.alerts.parameters import HISTORY_DAYS, LEARNING_DAYS
from teasense.homes.alerts.pause_rule import RuleContext
from teasense.homes.alerts.presence import AnnotatedEvents
from teasense.homes.sequences import mark_run_starts

MIN_USAGE_SHARE = 0.85  # A sensor that is used on fewer of the active days is never reported.
MIN_QUIET_DAYS = 3
SIGNIFICANCE = 1e-3  # The highest probability that a working sensor is unused for as many active days.
MIN_ACTIVE_SHARE = 0.5  # An active day uses this share of the usual number of sensors, and at least two.


@dataclass
class QuietSensorRule:
    # For each sensor, one bit per active day since its first use, which is set if it was used. Bit 0 is the
    # latest day. The bits end at the sensor's last use: `quiet_days` counts the active days since.
    usage: dict[int, int] = field(default_factory=dict)
    quiet_days: dict[int, int] = field(default_factory=dict)
    raised: set[int] = field(default_factory=set)
    day: int = 0
    used_today: set[int] = field(default_factory=set)
    usual_sensor_count: float = 0.0

    def process_events(self, events: AnnotatedEvents, context: RuleContext) -> None:
        sensors = events.words >> 1
        firsts = np.flatnonzero(mark_run_starts(events.days)).tolist()
        for first, stop in pairwise([*firsts, len(sensors)]):
            if (day := int(events.days[first])) != self.day:
                self._end_day(float(events.times[first]), int(sensors[first]), context)
                self.day, self.used_today = day, set()
            used = np.flatnonzero(np.bincount(sensors[first:stop])).tolist()
            self.used_today.update(used)
            for sensor in self.raised.intersection(used):
                time = float(events.times[first + (sensors[first:stop] == sensor).argmax()])
                context.output.append(Alert(time, "sensor_quiet", "", context.sensors.names[sensor], True))
                self.raised.remove(sensor)

    def _end_day(self, time: float, next_sensor: int, context: RuleContext) -> None:
        used_count = len(self.used_today)
        is_active = used_count >= max(2, MIN_ACTIVE_SHARE * self.usual_sensor_count)
        if used_count >= 2:
            self.usual_sensor_count += (used_count - self.usual_sensor_count) / min(self.day, HISTORY_DAYS)
        for sensor in self.used_today:
            shift = min(self.quiet_days.get(sensor, 0) + 1, HISTORY_DAYS)
            self.usage[sensor] = (self.usage.get(sensor, 0) << shift | 1) % (1 << HISTORY_DAYS)
            self.quiet_days[sensor] = 0
        for sensor in sorted(self.usage.keys() - self.used_today) if is_active else ():
            self.quiet_days[sensor] = quiet_count = self.quiet_days.get(sensor, 0) + 1
            use_count, day_count = self.usage[sensor].bit_count(), self.usage[sensor].bit_length()
            unused_probability = (day_count - use_count + 1) / (day_count + 2)  # Laplace's estimate.
            if (
                sensor not in self.raised
                and sensor != next_sensor
                and use_count >= max(LEARNING_DAYS, MIN_USAGE_SHARE * day_count)
                and quiet_count >= MIN_QUIET_DAYS
                and unused_probability**quiet_count < SIGNIFICANCE
            ):
                name = context.sensors.names[sensor]
                message = (
                    f"Nothing from {escape_controls(name)} on {quiet_count} days when other sensors were "
                    f"active; before, it was used on {use_count} of {day_count} days"
                )
                context.output.append(Alert(time, "sensor_quiet", message, name))
                self.raised.add(sensor)
