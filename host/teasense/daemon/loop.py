"""The daemon's loop: it feeds readings to the recogniser, sends decisions to the sinks, and saves."""

import logging
import math
import threading
import time
from base64 import b64encode
from collections import deque
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from typing import Any

from teasense.api import Operations
from teasense.core.clock import Clock
from teasense.core.decisions import Decision
from teasense.core.errors import TeasenseError
from teasense.core.labels import UNKNOWN, ProfileCommand
from teasense.core.readings import MAX_CHANNELS, Channel, Readings
from teasense.core.source import BEGIN_ACTION
from teasense.cues.precomputed import extract_means
from teasense.daemon.alert_monitor import AlertMonitor
from teasense.daemon.mixed_recording import HOME_END_KEY, find_home_recording
from teasense.daemon.mixer import Mixer, split_events
from teasense.daemon.priority_lock import PriorityLock
from teasense.daemon.source_state import SourceState, combine_statuses
from teasense.recognition.channel_matching import RefusedSourceError
from teasense.recognition.recogniser import Recogniser
from teasense.sinks.base import StatusCallback, StatusSnapshot
from teasense.sources.base import Gap, SensorStatus, SourceEvent, SourceServices
from teasense.sources.recorder import BufferedCaptureWriter
from teasense.storage import StorageError

# Sinks do not act on a decision this far from the last one of its block. Longer than a board's backlog
# (10 s), and shorter than the interval between a home's decisions (60 s).
SUPERSEDED_S = 30.0

log = logging.getLogger("teasense")


def select_clock(states: Sequence[SourceState]) -> Clock:
    """A mix counts Unix time. It takes a home's time zone, on which the cues of the time of day depend."""
    if len(states) == 1:
        return states[0].source.clock
    clocks = (state.source.clock for state in states if state.mixing.is_home)
    return next((clock for clock in clocks if clock.zone in ("stated", "local")), Clock.from_host())


class Daemon:
    """The re-entrant `services.lock` guards the recogniser, the sources and the recorder."""

    def __init__(
        self,
        recogniser: Recogniser,
        states: Sequence[SourceState],
        services: SourceServices,
        sinks: Sequence[StatusCallback] = (),
        recorder: BufferedCaptureWriter | None = None,
    ) -> None:
        self.url: str | None = None
        self.push_url: str | None = None
        self._recogniser, self._states, self._services = recogniser, states, services
        self._sinks, self._recorder = sinks, recorder
        self._latest_decision: Decision | None = None
        stored = recogniser.profile.get_status()
        if stored["confidence"] is not None:  # It holds if the recording continues.
            self._latest_decision = Decision(recogniser.latest_time, stored["context"], stored["confidence"])
        self._latest_novelty: float | None = None
        self._contexts = tuple(recogniser.contexts)
        self._save_time = -math.inf
        self._has_unsaved_changes = self._is_labeller_stale = False
        self._storage_error: str | None = None
        self._sink_errors: list[str] = []
        # Whether the latest decision is from a home's events, not from a window of sampled readings.
        self._is_home_deciding = (
            any(s.mixing.is_home for s in states) and recogniser.learner.has_only_event_labels
        )
        self._sensor_statuses: deque[SensorStatus] = deque()
        self.alerts = AlertMonitor(recogniser.profile)
        self.client_lock = PriorityLock(services.lock, services.timing)
        self.operations = Operations(
            recogniser,
            lock=self.client_lock,
            get_health=self._get_status,
            on_command=self._record_command,
            before_command=self._drain_sources,
        )
        self.call = self.operations.call
        self._clock = select_clock(states)
        self._mixer = Mixer([state.mixing for state in states], time.time()) if len(states) > 1 else None
        # A capture has either one board's bytes, or what the recogniser is fed.
        self._feed_recorder = recorder if recorder and recorder.is_decoded else None
        services.capture = None if self._feed_recorder else recorder
        services.store_label = self._store_board_label
        if self._mixer:
            self._begin_mix(self._mixer)
        elif self._feed_recorder:  # A replay cannot continue an earlier recording.
            self._begin_recording()
        for state in states:
            self._process_events(state, state.initial_events)

    def run(self, stop: threading.Event) -> None:
        """Poll each source on its own thread until `stop` is set. An error on one thread ends all."""
        finished = threading.Event()

        def poll_until_stopped(state: SourceState) -> None:
            try:
                while not (stop.is_set() or finished.is_set()):
                    self.poll_source(state)
            finally:
                finished.set()

        with ThreadPoolExecutor(len(self._states), "source") as executor:
            results = executor.map(poll_until_stopped, self._states[1:])
            poll_until_stopped(self._states[0])
            list(results)
        with self._services.lock:
            self._release_mix(is_final=True)
            self._save_checkpoints()

    def poll_source(self, state: SourceState) -> None:
        """Run one iteration of the loop. Raise if the profile rejects a lone source's first readings."""
        with self._services.lock:
            had_backlog = state.source.has_backlog  # The poll that ends a backlog returns its last part.
            has_decided = self._process_events(state, self._poll_events(state), had_backlog)
            if state.rejection and state.channels is None and not self._mixer:
                raise state.rejection
            if state.is_home:
                self.alerts.set_connections({s.prefix: s.is_connected for s in self._states if s.is_home})
            if has_decided or self._is_labeller_stale:
                self._build_labeller()
            self._notify_sinks(has_decided=False)
            timing = self._services.timing
            interval_s = timing.save_interval_s + (0 if has_decided else timing.save_delay_s)
            is_due = time.monotonic() - self._save_time >= interval_s
            # An alert is saved at once, so that it is not raised again after a crash.
            if (self._has_unsaved_changes and is_due) or (self.alerts.has_unsaved_alerts and not had_backlog):
                self._save_profile()

    def close(self) -> None:
        """Close the sources, and process their last readings."""
        with self._services.lock:
            for state in self._states:
                self._process_events(state, state.source.close())
            self._release_mix(is_final=True)
            if self.alerts.has_unsaved_alerts:
                self._notify_sinks(has_decided=False)
            try:
                self.alerts.save()
            except StorageError as error:
                log.warning("The alerts' state was not saved: %s.", error)

    def _poll_events(self, state: SourceState) -> list[SourceEvent]:
        """In a mix, an error ends only its own source."""
        if self._mixer is None:
            return state.source.poll(self._recogniser.next_decision_time)
        if state.fatal_error or self._mixer.is_full(self._states.index(state)):
            with self._services.release_lock():
                time.sleep(self._services.timing.reconnect_interval_s)
            return []
        try:
            events = state.source.poll(self._recogniser.next_decision_time)
        except TeasenseError as error:
            if all(other.fatal_error for other in self._states if other is not state):
                raise
            log.warning("%s has stopped: %s. The other sources continue.", state.source.name, error)
            state.fatal_error, events = error, []
        state.mixing.set_backlog(state.source.has_backlog and not state.fatal_error, time.time())
        return events

    def _process_events(
        self, state: SourceState, events: Iterable[SourceEvent], is_backlog: bool = False
    ) -> bool:
        """Pass the events of `state.source` to the recogniser, and return whether it made a decision."""
        has_decided = False
        for event in events:
            if isinstance(event, Gap):
                self._process_gap(state)
                continue
            if isinstance(event, SensorStatus):
                channel = Channel(state.qualify_name(event.sensor))
                [renamed] = self._recogniser.learner.settings.apply_to_channels((channel,))
                self._sensor_statuses.append(replace(event, sensor=renamed.name))
                continue
            readings = state.add_prefix(event)
            if not self._accept_readings(state, readings):
                continue
            if self._mixer is None:
                *parts, last_part = split_events(readings) if readings.is_event_driven else [readings]
                for part in parts:
                    has_decided |= self._feed_readings(part, is_backlog, float(readings.times[-1]))
                has_decided |= self._feed_readings(last_part, is_backlog)
            elif state.mixing.is_home:
                has_backlog = state.source.has_backlog
                is_live = not (is_backlog or has_backlog) and state.is_connected
                self._mixer.add_events(self._states.index(state), readings, time.time(), has_backlog, is_live)
            else:
                self._mixer.add_sampled(self._states.index(state), readings, time.time())
        has_decided |= self._release_mix(is_home_backlog=is_backlog)
        # The alerts know a sensor only from its first block, which a mix buffers at start-up.
        while self._sensor_statuses and not (self._mixer and self._mixer.is_starting):
            status = self._sensor_statuses.popleft()
            self.alerts.set_sensor_status(
                status.sensor, is_available=status.is_available, is_battery_low=status.is_battery_low
            )
        return has_decided

    def _process_gap(self, state: SourceState) -> None:
        state.mixing.is_aligned = False
        if self._mixer is None:
            if state.is_home or state.channels is None:
                self.alerts.start_outage()
                self._latest_decision = self._latest_novelty = None
            state.checked_channels = None  # A new recording must have the required channels.
            self._begin_recording()
        elif state.mixing.is_home:
            others = [other for other in self._list_deciding_states() if other is not state]
            if state.is_home and not any(other.is_connected for other in others):
                for readings in self._mixer.release_events(time.time(), is_final=True):
                    self._feed_readings(readings, is_backlog=True)
                self._latest_decision = self._latest_novelty = None
                self._begin_recording({})  # Otherwise the outage would be decided as inactivity.
            self.alerts.set_connections(
                {s.prefix: s.is_connected and s is not state for s in self._states if s.is_home}
            )

    def _list_deciding_states(self) -> list[SourceState]:
        """Return the sources on which the latest decision depends."""
        homes = [state for state in self._states if state.mixing.is_home and self._is_home_deciding]
        return homes or list(self._states)

    def _begin_recording(self, mix_arguments: dict[str, float] | None = None) -> None:
        self._recogniser.begin(self._clock)
        if mix_arguments is not None:
            self._recogniser.pipeline.start_mix(**mix_arguments)
        if self._feed_recorder:
            arguments = {} if mix_arguments is None else {"mix": mix_arguments}
            self._feed_recorder.write_command(ProfileCommand(BEGIN_ACTION, arguments))

    def _begin_mix(self, mixer: Mixer) -> None:
        """Start a mixed recording. If a home resumes without a gap, its cues keep their state."""
        is_resuming = any(
            state.mixing.is_home and Gap() not in state.initial_events for state in self._states
        )
        previous = find_home_recording(self._recogniser.profile) if is_resuming else None
        if previous is None or previous.end_time > time.time():
            self._latest_decision = None
            self._begin_recording({})
            return
        self._begin_recording({"resume_time": previous.end_time})
        mixer.resume_home(previous.end_time)
        for block in previous.read_warmup():
            with suppress(RefusedSourceError):  # The settings no longer select these channels.
                for readings in split_events(block):
                    self._recogniser.feed(readings)
                    if self._feed_recorder:
                        self._feed_recorder.write_readings(readings)

    def _accept_readings(self, state: SourceState, readings: Readings) -> bool:
        if readings.channels != state.checked_channels:
            state.checked_channels = readings.channels
            try:
                self._check_channel_total(state, readings)
                self._recogniser.check_channels(readings)
            except RefusedSourceError as error:
                if (state.channels is not None or self._mixer) and str(error) != str(state.rejection):
                    log.warning("The readings%s are being skipped: %s.", self._describe_source(state), error)
                state.rejection = error
                return False
            if readings.channels != state.channels:  # Save at once, so that `status` lists the new channels.
                self._save_time, self._has_unsaved_changes = -math.inf, True
            state.channels, state.rejection = readings.channels, None
        if not state.rejection:
            state.health.add_readings(extract_means(readings))
        return not state.rejection

    def _check_channel_total(self, state: SourceState, readings: Readings) -> None:
        """The homes of a mix form one stream, and so do its sampled sources."""
        others = [s for s in self._states if s is not state and s.mixing.is_home == state.mixing.is_home]
        other_count = sum(len(other.channels or ()) for other in others)
        if other_count and (total := other_count + len(readings.channels)) > MAX_CHANNELS:
            raise RefusedSourceError(f"the sources together may have {MAX_CHANNELS} channels, not {total}")

    def _describe_source(self, state: SourceState) -> str:
        return f" of {state.source.name}" if self._mixer else ""

    def _release_mix(self, is_final: bool = False, is_home_backlog: bool = False) -> bool:
        has_decided, now = False, time.time()
        for readings in self._mixer.release_blocks(now, is_final) if self._mixer else ():
            is_old = readings.times.max(initial=readings.until) < now - SUPERSEDED_S
            is_backlog = bool(is_old) or (is_home_backlog and readings.is_event_driven)
            has_decided |= self._feed_readings(readings, is_backlog)
        return has_decided

    def _feed_readings(self, readings: Readings, is_backlog: bool, block_end: float | None = None) -> bool:
        """`block_end` is the last time of the block that `readings` were split from."""
        decisions = self._recogniser.feed(readings)
        if self._feed_recorder:
            self._feed_recorder.write_readings(readings)
        self._has_unsaved_changes |= bool(len(readings) or len(decisions))
        if len(decisions):
            self._is_home_deciding = readings.is_event_driven
        for decision, novelty in zip(decisions, decisions.novelties.tolist(), strict=True):
            self._latest_novelty = round(novelty, 3) if math.isfinite(novelty) else None
            self._latest_decision = decision
            last_time = float(decisions.times[-1]) if block_end is None else block_end
            is_superseded = abs(last_time - decision.time) > SUPERSEDED_S
            self._notify_sinks(True, is_backlog, is_superseded)
        is_watched = self._mixer is None or readings.is_event_driven
        converted = self._recogniser.pipeline.numeric_stage.latest_output  # It has the usage events.
        events = readings if converted is None else converted
        if is_watched and self.alerts.feed(events, self._clock, self._recogniser.learner.settings):
            self._notify_sinks(has_decided=False, is_backlog=is_backlog)
        if len(decisions):
            self.client_lock.notify_decision()
        return bool(len(decisions))

    def _notify_sinks(self, has_decided: bool, is_backlog: bool = False, is_superseded: bool = False) -> None:
        has_backlog = is_backlog or any(s.source.has_backlog and not s.fatal_error for s in self._states)
        if self._mixer is None or self._is_home_deciding:  # A board's decisions are current even then.
            is_backlog = has_backlog
        is_backlog |= bool(self._mixer and self._mixer.is_starting)
        connections = [state.is_connected for state in self._states if state.mixing.is_home]
        snapshot = StatusSnapshot(
            self._latest_decision,
            has_decided,
            self._contexts or tuple(self._recogniser.decision_contexts),
            any(state.is_connected for state in self._list_deciding_states()),
            is_backlog,
            self._clock,
            is_superseded,
            self._latest_novelty,
            self.alerts.take_status(has_backlog, any(connections) or not connections),
        )
        self._sink_errors = [error for notify in self._sinks if (error := notify(snapshot))]

    def _build_labeller(self) -> None:
        """A new scale or a profile command invalidates it. Rebuilding now shortens the next decision."""
        learner, self._is_labeller_stale = self._recogniser.learner, False
        if learner.contexts:
            learner.get_labeller()

    def _save_profile(self) -> None:
        self._save_time = time.monotonic()
        try:
            self.alerts.save()
            self._recogniser.save()
            self._save_checkpoints()  # At every save, in case of power loss.
        except StorageError as error:
            if self._storage_error is None:
                log.warning("%s. Recognition continues, and saving will be retried.", error)
            self._storage_error = str(error)
            return
        if self._storage_error:
            log.info("The profile is being saved again.")
        self._storage_error, self._has_unsaved_changes = None, False

    def _save_checkpoints(self) -> None:
        profile, home_end_time = self._recogniser.profile, None
        if self._mixer and math.isfinite(self._mixer.home_end_time) and profile.recordings.latest:
            home_end_time = self._mixer.home_end_time
        with profile.database.transaction():
            if home_end_time and profile.recordings.latest:
                profile.database.set_metadata(HOME_END_KEY, [profile.recordings.latest.id, home_end_time])
            for state in self._states:
                state.save_checkpoint(home_end_time)

    def _drain_sources(self) -> None:
        for state in self._states:
            self._process_events(state, state.source.drain())

    def _store_board_label(self, source_name: str, label: bytes) -> bool:
        self._drain_sources()
        state = next(state for state in self._states if state.source.name == source_name)
        if not state.is_accepted or state.prefix:  # A board's label has its own channel names.
            return False
        command = ProfileCommand("board_label", {"label": b64encode(label).decode()})
        try:
            summary = self._recogniser.execute_command(command)
        except TeasenseError as error:
            log.warning("A label stays on the board: %s.", error)
            return False
        self._record_command(command)
        log.info("Collected a label: %s. The next `teasense push` puts it in the board's model.", summary)
        return True

    def _record_command(self, command: ProfileCommand) -> None:
        self._is_labeller_stale = True
        self._contexts = tuple(self._recogniser.contexts)
        decision = self._latest_decision
        if decision and decision.context not in self._contexts:  # renamed, merged or forgotten
            context = self._recogniser.profile.get_status()["context"]
            self._latest_decision = decision._replace(
                context=context if context in self._contexts else UNKNOWN
            )
        if self._recorder:
            self._recorder.write_command(command)

    def _get_status(self) -> dict[str, Any]:
        with self._services.lock:
            statuses = {state.source.name: state.get_status() for state in self._states}
            status = combine_statuses(statuses) if self._mixer else next(iter(statuses.values()))
            status |= self._recogniser.get_channel_status() | {"alerts": self.alerts.list_active_alerts()}
        recorder = self._recorder
        return status | {
            "novelty": self._latest_novelty,
            "url": self.url,
            "push_url": self.push_url,
            "storage_fault": self._storage_error or (recorder.error if recorder else None),
            "publish_fault": "; ".join(self._sink_errors) or None,
            "capture": str(recorder.path) if recorder else None,
            "capture_lost_bytes": recorder.lost_bytes if recorder else 0,
        }
