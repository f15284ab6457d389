"""Runs the alert detector on the daemon's home sources, and stores its state in the profile."""

__lazy_modules__ = ["teasense.homes.alerts.detector", "teasense.homes.alerts.state"]

import logging
import math
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

from teasense.core.clock import DAY_S, Clock
from teasense.core.errors import TeasenseError
from teasense.core.readings import Channel, Readings
from teasense.core.settings import Settings, matches_patterns
from teasense.cues.quantities import USAGE_SUFFIX
from teasense.homes.alerts.alert import Alert
from teasense.homes.alerts.detector import AlertDetector
from teasense.homes.alerts.parameters import HISTORY_DAYS
from teasense.homes.alerts.state import DetectorState, NewerStateError
from teasense.recognition.event_history import read_event_blocks
from teasense.sinks.base import AlertStatus, Movement
from teasense.storage import Profile

STATE_KEY = "alerts"

log = logging.getLogger("teasense")


class AlertMonitor:
    """Idle until a source has dated, binary events. Call every method under the daemon's lock."""

    def __init__(self, profile: Profile) -> None:
        self.has_unsaved_alerts = False
        self._profile, self._database = profile, profile.database
        self._detector: AlertDetector | None = None
        self._is_disabled = self._is_in_backlog = self._has_initial_gap = False
        self._changes: list[Alert] = []
        self._announced: tuple[Alert, ...] = ()  # The active alerts, as the sinks' actions last saw them.
        self._advance_wall_time: float | None = None  # The host's time when the detector's last advanced.
        self._is_resuming = False  # From a restart to the first block that has an event or a time.
        self._idle_offset_s = 0.0
        self._channel_key: tuple[tuple[Channel, ...], Settings] | None = None
        self._selected_channels: tuple[Channel, ...] = ()

    def feed(self, readings: Readings, clock: Clock, settings: Settings) -> bool:
        """Return whether an alert was raised or cleared."""
        channels = self._select_channels(readings.channels, settings)
        if not (channels and clock.dated and (detector := self._get_detector(clock, readings, settings))):
            return False
        previous_time, until = detector.state.time, readings.until
        if len(readings):
            self._is_resuming, self._idle_offset_s = False, 0.0
        elif self._is_resuming and math.isfinite(until):
            self._resume_idle_time(detector, until, clock)
        self._add_changes(
            detector.feed(replace(readings, channels=channels, until=until + self._idle_offset_s))
        )
        if detector.state.time != previous_time:
            self._advance_wall_time = time.time()
        return bool(self._changes)

    def set_connections(self, is_connected_by_prefix: Mapping[str, bool]) -> None:
        """Take the state of every home source. Silence is counted while any of them can report movement."""
        disconnected = {prefix for prefix, is_connected in is_connected_by_prefix.items() if not is_connected}
        if len(disconnected) == len(is_connected_by_prefix):
            self.start_outage()
        if self._detector:
            self._detector.disconnected_prefixes = disconnected if len(is_connected_by_prefix) > 1 else ()

    def start_outage(self) -> None:
        """No source is connected, or one reports a gap. The time until the next block is not silence."""
        if self._detector:
            self._detector.start_outage()
        else:
            self._has_initial_gap = True

    def set_sensor_status(
        self, sensor: str, *, is_available: bool | None = None, is_battery_low: bool | None = None
    ) -> None:
        """Take the explicit status of the channel `sensor`. It is ignored before the source's first block."""
        if detector := self._detector:
            now = max(detector.state.time, 0) or time.time()
            self._add_changes(
                detector.set_sensor_status(
                    now, sensor, is_available=is_available, is_battery_low=is_battery_low
                )
            )

    def take_status(self, is_backlog: bool, is_connected: bool = True) -> AlertStatus | None:
        """Return what has changed since the previous call. None unless the source is a home."""
        if not self._detector:
            return None
        active, changes, self._changes = self._detector.get_active_alerts(), tuple(self._changes), []
        actions = () if is_backlog else changes
        if self._is_in_backlog and not is_backlog:  # Only the backlog's net effect is acted on.
            now = self._detector.state.time
            cleared = (replace(a, time=now, is_cleared=True) for a in self._announced if a not in active)
            actions = (*cleared, *(alert for alert in active if alert not in self._announced))
        self._is_in_backlog = is_backlog
        if not is_backlog:
            self._announced = active
        presence, sensors, movement = self._detector.state.presence, self._detector.context.sensors, None
        if presence.activation_time > 0:
            room = sensors.rooms[sensors.names[presence.latest.location]]
            movement = Movement(presence.activation_time, room)
        return AlertStatus(active, changes, actions, movement, is_connected)

    def list_active_alerts(self) -> list[dict[str, str]]:
        if not (detector := self._detector):
            return []
        return [alert.to_json(detector.context.clock) for alert in detector.get_active_alerts()]

    def save(self) -> None:
        self.has_unsaved_alerts = False  # After a failure, the daemon retries at its usual interval.
        if self._detector:
            stored = self._detector.state.to_json() | {"host_time": self._advance_wall_time}
            self._database.set_metadata(STATE_KEY, stored)

    def _add_changes(self, changes: list[Alert]) -> None:
        self._changes += changes
        self.has_unsaved_alerts |= bool(changes)

    def _resume_idle_time(self, detector: AlertDetector, until: float, clock: Clock) -> None:
        """A followed log estimates `until` from its last event and the uptime, so a restart sets it back."""
        self._is_resuming = False
        detector.start_outage()
        if clock.zone != "host" and self._advance_wall_time is not None:
            downtime_s = max(0.0, time.time() - self._advance_wall_time)
            self._idle_offset_s = max(0.0, detector.state.time + downtime_s - until)

    def _select_channels(self, channels: tuple[Channel, ...], settings: Settings) -> tuple[Channel, ...]:
        """Return `channels` renamed, with the deselected ones not binary; or none if no sensor remains."""
        if self._channel_key != (channels, settings):
            selected = tuple(_mask_channel(c, settings) for c in settings.apply_to_channels(channels))
            self._selected_channels = selected if any(channel.binary for channel in selected) else ()
            self._channel_key = channels, settings
        return self._selected_channels

    def _get_detector(self, clock: Clock, readings: Readings, settings: Settings) -> AlertDetector | None:
        if not (self._detector or self._is_disabled):
            state = self._load_state()
            if not self._is_disabled:
                self._detector, self._is_resuming = AlertDetector(clock, state), state is not None
                self._announced = self._detector.get_active_alerts()
                if state is None:
                    self._learn_history(
                        self._detector, readings.times[0] if len(readings) else math.inf, settings
                    )
                    self._is_in_backlog = True
                if self._has_initial_gap:
                    self._detector.start_outage()
        return self._detector

    def _learn_history(self, detector: AlertDetector, end: float, settings: Settings) -> None:
        """Feed the profile's latest readings before `end`, so that a replayed log counts as learned."""
        latest = self._profile.recordings.latest
        if not (latest and latest.clock.dated):
            return
        start = min(end, latest.end) - HISTORY_DAYS * DAY_S
        recordings = self._profile.recordings.find_overlapping(start, end)
        with suppress(TeasenseError):  # The history is damaged from there on.
            for recording in sorted(recordings, key=lambda recording: recording.start):
                detector.start_outage()
                first = max(start, detector.state.time)
                for block in read_event_blocks(self._profile, recording.id, first, end):
                    channels = tuple(_mask_channel(channel, settings) for channel in block.channels)
                    detector.feed(Readings(channels, block.times, block.values))

    def _load_state(self) -> DetectorState | None:
        try:
            stored: Any = self._database.get_metadata(STATE_KEY)
            state = None if stored is None else DetectorState.from_json(stored)
        except NewerStateError as error:  # It must not be overwritten.
            log.warning("There will be no alerts: %s.", error)
            self._is_disabled = True
            return None
        except (TeasenseError, ValueError) as error:
            log.warning("The alerts' stored state is damaged (%s), so the routine is learned anew.", error)
            return None
        if state and isinstance(host_time := stored.get("host_time"), float):
            self._advance_wall_time = host_time
        return state


def _mask_channel(channel: Channel, settings: Settings) -> Channel:
    """The detector ignores a channel that is not binary."""
    name = channel.name.removesuffix(USAGE_SUFFIX)
    is_sensor = channel.binary and not channel.rate_hz and matches_patterns(name, settings.channels)
    return replace(channel, binary=is_sensor)
