"""The causal alert detector. Its output does not depend on how the readings are cut into blocks."""

from collections.abc import Collection
from dataclasses import replace
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from teasense.core.clock import Clock
from teasense.core.discontinuities import BACKWARD_JUMP_S
from teasense.core.readings import Channel, Float64Array, Readings
from teasense.core.text_format import escape_controls
from teasense.cues.outages import group_essential_sensors
from teasense.homes.alerts.alert import KINDS, Alert, Kind
from teasense.homes.alerts.parameters import NEVER, AlertParameters
from teasense.homes.alerts.pause_rule import RuleContext
from teasense.homes.alerts.sensors import MAX_SENSORS, SensorTable
from teasense.homes.alerts.state import DetectorState

# An alert of the first kind is omitted while one of the second, which has the same cause, is active.
_SUPPRESSING_KINDS: dict[Kind, Kind] = {"late_rising": "silence", "sensor_quiet": "sensor_offline"}
_BATCH_EVENT_COUNT = 1 << 15  # Their annotations stay in the CPU cache.


class AlertDetector:
    """Each method that takes input returns the alerts that it raised or cleared, in order of time."""

    def __init__(
        self, clock: Clock, state: DetectorState | None = None, parameters: AlertParameters | None = None
    ) -> None:
        self.state = state or DetectorState()
        self.context = RuleContext(clock, SensorTable(self.state.rooms), parameters or AlertParameters())
        self.disconnected_prefixes: Collection[str] = ()  # Of sources. All their sensors count as offline.
        self._channels: tuple[Channel, ...] = ()
        self._sensor_indices = np.empty(0, np.int16)

    def get_active_alerts(self) -> tuple[Alert, ...]:
        """Return the raised alerts, in descending order of priority."""
        return tuple(sorted(self.state.active, key=lambda alert: KINDS.index(alert.kind)))

    def feed(self, readings: Readings) -> list[Alert]:
        """Process the binary events of `readings`, and the time up to `readings.until`."""
        rows, columns = np.divmod(np.flatnonzero(np.isfinite(readings.values)), len(readings.channels) or 1)
        is_on = readings.values[rows, columns] > 0
        changes = self.feed_events(readings.channels, readings.times[rows], columns, is_on)
        return changes + self.advance_time(readings.until)

    def feed_events(
        self,
        channels: tuple[Channel, ...],
        times: Float64Array,
        columns: NDArray[np.integer],
        on: NDArray[np.bool_],
    ) -> list[Alert]:
        """Process events, each with a time, an index in `channels` and a state."""
        if channels != self._channels:
            self._channels, self._sensor_indices = channels, self.context.sensors.register_channels(channels)
        sensors = self._sensor_indices.take(columns)
        if not (is_sensor := sensors >= 0).all():
            times, sensors, on = times[is_sensor], sensors[is_sensor], on[is_sensor]
        if not len(times):
            return []
        steps_s = np.diff(times, prepend=self.state.presence.latest.time)
        changes = []
        for first, stop in pairwise([0, *np.flatnonzero(steps_s < -BACKWARD_JUMP_S).tolist(), len(times)]):
            if first < stop:
                if steps_s[first] < -BACKWARD_JUMP_S:
                    self._rewind_time(float(times[first]))
                for start in range(first, stop, _BATCH_EVENT_COUNT):
                    rows = slice(start, min(start + _BATCH_EVENT_COUNT, stop))
                    self._process_events(times[rows], sensors[rows], on[rows])
                changes += self._apply_output()
        return changes

    def advance_time(self, time: float) -> list[Alert]:
        """Declare that there is no further event before `time`."""
        if self._are_all_sensors_offline():
            self.start_outage()
        else:
            self._evaluate_until(time)
        return self._apply_output()

    def start_outage(self) -> None:
        """Declare that events may be missing from now until the time next advances."""
        self.state.is_in_outage = True

    def set_sensor_status(
        self,
        time: float,
        sensor: str,
        *,
        is_available: bool | None = None,
        is_battery_low: bool | None = None,
    ) -> list[Alert]:
        """Take a sensor's explicit status. None leaves a value unchanged. It is never movement.

        While all sensors are unavailable, the home is in an outage.
        """
        time = float(time)
        changes, name = self.advance_time(time), escape_controls(sensor)
        output, has_capacity = self.context.output, len(self.state.active) < 2 * MAX_SENSORS
        if is_available is not None and (has_capacity or is_available):
            output.append(Alert(time, "sensor_offline", f"Sensor {name} is offline", sensor, is_available))
        if is_battery_low is not None and (has_capacity or not is_battery_low):
            message = f"The battery of {name} is low"
            output.append(Alert(time, "low_battery", message, sensor, not is_battery_low))
        return changes + self._apply_output()

    def _are_all_sensors_offline(self) -> bool:
        offline = {alert.sensor for alert in self.state.active if alert.kind == "sensor_offline"}
        return bool(offline or self.disconnected_prefixes) and all(
            prefix in self.disconnected_prefixes or offline >= sensors
            for prefix, sensors in group_essential_sensors(self._channels).items()
        )

    def _process_events(self, times: Float64Array, sensors: NDArray[np.int16], on: NDArray[np.bool_]) -> None:
        state, context = self.state, self.context
        times = np.maximum.accumulate(np.maximum(times, state.presence.latest.time))  # For late events.
        self._evaluate_until(float(times[0]))
        if (is_change := state.presence.find_changes(sensors, on)).any():
            changed = times[is_change]
            events = state.presence.annotate_events(
                changed, context.clock.to_wall(changed), sensors[is_change], on[is_change], context.sensors
            )
            for rule in (state.silence, state.night, state.stays, state.quiet_sensors):
                rule.process_events(events, context)
        state.is_in_outage = False
        self._evaluate_until(float(times[-1]))

    def _evaluate_until(self, time: float) -> None:
        state, context, time = self.state, self.context, float(time)
        if time <= state.time:
            return
        if state.is_in_outage and state.time != NEVER:
            state.silence.skip_outage(state.time, time, context)
            state.night.skip_outage(state.time, time, context)
            state.stays.skip_outage(state.time, time)
        state.silence.advance_time(time, context)
        state.night.advance_time(time, context)
        state.time, state.is_in_outage = time, False

    def _rewind_time(self, time: float) -> None:
        """After a backward clock step, discard the open intervals, and keep what was learned."""
        state = self.state
        self.context.output += [Alert(time, a.kind, is_cleared=True) for a in state.active if not a.sensor]
        state.silence.start = state.silence.scheduled = state.night.start = state.night.scheduled = None
        state.night.awakening = state.night.wandering = None
        state.stays = type(state.stays)(state.stays.stays)
        state.presence.latest = state.presence.latest._replace(time=time)
        state.time, state.presence.exit_time = time, NEVER

    def _apply_output(self) -> list[Alert]:
        """Apply the rules' output to the active alerts, and return the part that changed them."""
        if not self.context.output:
            return []
        output, self.context.output = self.context.output, []
        active, changes = {alert.key: alert for alert in self.state.active}, []
        for alert in sorted(output, key=lambda alert: (alert.time, KINDS.index(alert.kind), alert.sensor)):
            if alert.is_cleared:
                if raised := active.pop(alert.key, None):
                    changes.append(replace(raised, time=alert.time, is_cleared=True))
            elif alert.key not in active and (_SUPPRESSING_KINDS.get(alert.kind), alert.sensor) not in active:
                active[alert.key] = alert
                changes.append(alert)
        self.state.active = list(active.values())
        return changes
