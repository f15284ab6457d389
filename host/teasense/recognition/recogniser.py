"""The public entry point: a `Pipeline` composed with a `Profile`.

>>> import numpy as np
>>> from teasense import Channel, Readings
>>> times = np.arange(0, 30, 0.02)
>>> shaking = (times // 10 == 1) * np.sin(30 * times)
>>> readings = Readings.of([Channel("shake", rate_hz=50)], times, shaking[:, None])
>>> with Recogniser() as recogniser:
...     _ = recogniser.feed(readings[:1000])
...     _ = recogniser.label("still", 0, 10), recogniser.label("shaking", 10, 19)
...     recogniser.feed(readings[1000:]).contexts[-1]
'still'
"""

__lazy_modules__ = [
    "teasense.recognition.board_labels",
    "teasense.recognition.commands",
    "teasense.recognition.presence_stage",
]

import logging
import math
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from os import PathLike
from typing import Self

import teasense.recognition.commands as commands
from teasense.core.clock import Clock
from teasense.core.decisions import Decision, Decisions
from teasense.core.errors import TeasenseError
from teasense.core.labels import PRESENCE_CONTEXTS, ProfileCommand, Span
from teasense.core.readings import Readings
from teasense.core.settings import Settings
from teasense.core.timestamps import Timestamp
from teasense.cues.cue import WINDOW_S, Windows
from teasense.learning.clusters import cluster_windows
from teasense.learning.learner import DEFAULT_STAGES, Learner, Stages
from teasense.learning.parameters import DEFAULT_PARAMETERS, ModelParameters
from teasense.recognition import clusters, questions
from teasense.recognition.board_labels import store_board_label
from teasense.recognition.channel_matching import ChannelMatcher
from teasense.recognition.clusters import Cluster
from teasense.recognition.columns import ColumnGuard
from teasense.recognition.deferred_labels import DeferredLabels
from teasense.recognition.duplicates import replace_fed_duplicate
from teasense.recognition.history_writer import HistoryWriter
from teasense.recognition.label_batch import TeachingResult, store_label_batch
from teasense.recognition.label_data import TIME_EPSILON_S, get_recording
from teasense.recognition.label_editor import LabelEditor
from teasense.recognition.label_fitter import SCAN_INTERVAL_S, LabelFitter
from teasense.recognition.label_windows import LabelWindowCache
from teasense.recognition.pipeline import CueBatch, Pipeline
from teasense.recognition.presence_stage import CONTEXT_IDS, PresenceStage
from teasense.recognition.questions import Question
from teasense.recognition.refit import RefitStage
from teasense.recognition.stored_model import build_model, restore_calibration, restore_learner
from teasense.recognition.transition_counts import preserve_transitions
from teasense.storage import Profile, StorageError

DEFAULT_LABEL_S = 5.0  # The length of a label on "the present", or one step of a slower source.
MIN_DURATION_KEY = "min_context_s"
SAVE_RETRY_BLOCK_COUNT = 100  # Between writes to a full disk, since each attempt encodes megabytes.

log = logging.getLogger("teasense")


class Recogniser(LabelEditor):
    """Recognises contexts in readings, and keeps labels and model in a profile. It is not thread-safe.

    Args:
        profile: The profile's directory. With None, nothing is kept.
        settings: Replace the profile's settings.
        frozen: Learn nothing from unlabelled readings while this recogniser is open.
        history_for: The only spans that will be labelled. This makes a long replay faster.
        channel_map: The profile's name for each of the source's channels that has another.
        without_channels: Taught channels that the source may lack.
        parameters, stages: The learner's constants and replaceable stages. The profile stores neither.
    """

    def __init__(
        self,
        profile: str | PathLike[str] | Profile | None = None,
        *,
        settings: Settings | None = None,
        frozen: bool = False,
        history_for: Sequence[Span] | None = None,
        channel_map: Mapping[str, str] | None = None,
        without_channels: Collection[str] = (),
        parameters: ModelParameters = DEFAULT_PARAMETERS,
        stages: Stages = DEFAULT_STAGES,
    ) -> None:
        self._create_learner = partial(Learner, parameters=parameters, stages=stages)
        self.profile = profile if isinstance(profile, Profile) else Profile(profile)
        self.latest: Decision | None = None
        self._is_frozen_by_caller = frozen
        self._channel_map = tuple((channel_map or {}).items())
        self._optional_channels = (
            [without_channels] if isinstance(without_channels, str) else without_channels
        )
        self._blocks_until_retry = 0
        self._presence: PresenceStage | None = None
        self._history = HistoryWriter(self.profile, history_for)
        self._label_windows = LabelWindowCache(self.profile)
        try:
            self._load_model(settings)
        except BaseException:
            self.profile.close()
            raise

    @property
    def learner(self) -> Learner:
        return self.pipeline.learner

    @property
    def contexts(self) -> list[str]:
        return [context.name for context in self.learner.contexts]

    @property
    def decision_contexts(self) -> list[str]:
        """The contexts that decisions can name: `contexts`, or `asleep` and `out` in a home without any."""
        return self.contexts or list(PRESENCE_CONTEXTS.values() if self._presence else ())

    @property
    def clock(self) -> Clock:
        """The latest recording's clock, to which the times of labels refer."""
        return self.profile.recordings.latest.clock if self.profile.recordings.latest else Clock()

    @property
    def latest_time(self) -> float:
        """The end of the latest recording so far, in seconds on its clock."""
        return get_recording(self.profile, None).end

    @property
    def next_decision_time(self) -> float:
        """The time that readings must reach before the next decision, in seconds."""
        return self.pipeline.get_window_end()

    @property
    def is_disposable(self) -> bool:
        """Whether this recogniser serves one replay, of which nothing is kept."""
        return self.profile.database.directory is None and self._history.is_selective

    def get_channel_status(self) -> dict[str, list[str]]:
        return self.pipeline.get_channel_status()

    def check_channels(self, readings: Readings) -> None:
        """Raise RefusedSourceError if `feed` would refuse the block's channels."""
        self.pipeline.match_channels(readings)

    def begin(self, clock: Clock | None = None) -> None:
        """Start a new recording. Without this call, readings continue the latest one."""
        replace_fed_duplicate(self, self._history.recording)
        self.end_recording()
        self.pipeline.reset(clock or Clock())

    def feed(self, readings: Readings) -> Decisions:
        """Learn from a block, and return the decisions that it completes."""
        return self._process_batches(self.pipeline.extract_batches(readings, self.end_recording))

    def flush(self) -> Decisions:
        """Close a recording's last window, and return its decision if it covers half a second or more."""
        return self._process_batches(self.pipeline.close_windows())

    def end_recording(self) -> None:
        self.scan_for_novelty()
        self._history.recording = self._presence = None

    def scan_for_novelty(self) -> None:
        """Run the scan that follows the latest label now, instead of at its scheduled time."""
        self._fitter.run_scan(self.learner, math.inf)

    @contextmanager
    def defer_refits(self) -> Iterator[None]:
        """Within the body, the refit for a label that confirms the recent decisions may wait."""
        self._fitter.deferred_labels = DeferredLabels(SCAN_INTERVAL_S)
        try:
            yield
        finally:
            self._fitter.deferred_labels = None
        self._fitter.fit_contexts(self.learner)

    def label(self, name: str, start: Timestamp, end: Timestamp) -> str:
        """Label a span of the latest recording. It is on disk when this returns."""
        return self.teach([Span(start, end, name)])

    def latest_span(self, name: str, seconds: float | None = None) -> Span:
        """Return the span to `teach` for the latest `seconds`, or by default for the present."""
        layout = self.pipeline.layout
        step_s = layout.step_s if layout else WINDOW_S
        end = self.latest_time + TIME_EPSILON_S * (layout is not None and not layout.window_s)
        return Span(end - (seconds or max(DEFAULT_LABEL_S, step_s + TIME_EPSILON_S)), end, name)

    def teach(self, spans: Sequence[Span]) -> str:
        """Label all of `spans` or none, as one undoable command. Return a summary."""
        result = self.store_labels(spans)
        for warning in result.format_warnings():
            log.warning("%s", warning)
        return result.summary

    def store_labels(self, spans: Sequence[Span]) -> TeachingResult:
        """Like `teach`, but return the warnings instead of logging them."""
        if not spans:
            return TeachingResult()
        resolved = (span.resolve_times(self.clock.from_wall) for span in spans)
        with self._begin_transaction():
            result = store_label_batch(self.profile, resolved, self.column_guard, self._refit.rotate_excerpt)
        if not self.learner.contexts:
            self.set_min_context_duration(0.0)
        now = self.latest_time if result.recordings[-1] is self._history.recording else math.inf
        with preserve_transitions(self.learner, self.profile.label_store):
            self._fitter.fit_new_labels(self.learner, result, now)
        return result

    def declare_columns(self, label_columns: Sequence[str] = (), sensor_columns: Sequence[str] = ()) -> None:
        """State which columns of a replayed file hold labels, and which are sensors."""
        self.save()
        self.store_column_roles(self.column_guard.parse_answers(label_columns, sensor_columns))

    def store_column_roles(self, is_label: Mapping[str, bool]) -> None:
        """Store each column's role, and rebuild the model if stored readings are affected."""
        if not is_label.items() <= self.profile.blocks.roles.is_label.items():
            self.save()
            if self.column_guard.store_answers(is_label):
                self._label_windows.clear()
                self._reload_model(None)

    def import_board_label(self, label: bytes) -> str:
        """Store a label in the board's format, unless the profile already has it."""
        with self.edit_labels():
            return store_board_label(self.profile, self.pipeline.matcher, label)

    def clusters(self) -> list[Cluster]:
        """Return the clusters in the history, labelled or not, by decreasing duration."""
        return clusters.find_clusters(self.learner, self.profile)

    def cluster_spans(self, number: int, name: str) -> list[Span]:
        """Return the spans to `teach` for a cluster, in the recording for which it was listed."""
        if clusters.needs_listing(self.profile, number):
            self.clusters()
        return clusters.get_cluster_spans(self.profile, number, name)

    def questions(self, count: int) -> list[Question]:
        """Return up to `count` spans of the history whose labels would help most, best first."""
        blocks = clusters.load_recent_windows(self.profile)
        selected = (
            questions.create_questions(self.learner, cluster_windows(self.learner, blocks), count)
            if blocks
            else []
        )
        questions.store_questions(selected, self.profile)
        return selected

    def with_clusters(self, spans: Sequence[Span]) -> list[Span]:
        """Return the spans to `teach` so that each answer to a question labels its whole cluster."""
        return questions.add_cluster_visits(questions.assign_recording(spans, self.profile), self.profile)

    def freeze(self, frozen: bool = True) -> str:
        """Stop or resume learning from unlabelled readings. The profile stores the choice."""
        self.profile.database.set_metadata("frozen", frozen)
        self.learner.frozen = frozen or self._is_frozen_by_caller
        return "frozen: only labels change the model" if frozen else "learning again"

    def set_min_context_duration(self, duration_s: float) -> None:
        """Hold each decided context of a home for `duration_s`, until the profile is taught anew."""
        if duration_s != self.learner.event_classifier.min_duration_s:
            self.profile.database.set_metadata(MIN_DURATION_KEY, duration_s)
            self.learner.event_classifier.min_duration_s = duration_s

    def purge(self, timeline: bool = False) -> str:
        """Erase the history and all former context names, and with `timeline` the timeline too."""
        former_names, settings = self.profile.label_store.get_former_names(), self.learner.settings
        transitions = tuple(
            transition
            for transition in settings.transitions
            if former_names.isdisjoint((transition.origin.casefold(), transition.destination.casefold()))
        )
        with self.profile.database.transaction():
            self.profile.purge(timeline)
            self._refit.clear_evidence()
            self._fitter.extensions.clear()
            self._presence = None
            self.learner.settings = replace(settings, transitions=transitions)
            self.save()  # The stored model and settings contain names too.
        self.profile.database.vacuum()
        summary = "erased the history" + " and the timeline" * timeline
        if transitions != settings.transitions:
            summary += "; your settings file may still list transitions of the erased names"
        return summary

    def configure(self, settings: Settings) -> str:
        """Replace the profile's settings. Maps that change are rebuilt from the labels."""
        self.save()
        self._reload_model(settings)
        self.save()
        return "the settings have changed"

    def execute_command(self, command: ProfileCommand) -> str:
        """Execute a profile command in the JSON form that a capture holds, and return its summary."""
        match commands.parse_command(command):
            case commands.Label() as label:
                return self.teach(label.to_spans())
            case commands.BoardLabel(label):
                return self.import_board_label(label)
            case commands.Configure(settings):
                return self.configure(Settings.from_json(settings))
            case commands.Rename(old, new):
                return self.rename(old, new)
            case commands.Merge(source, target):
                return self.merge(source, target)
            case commands.Forget(name):
                return self.forget(name)
            case commands.Undo():
                return self.undo()
            case commands.Redo():
                return self.redo()
            case commands.DeleteLabel(row):
                return self.delete_label(self.find_label(row.to_span()).id)
            case commands.EditLabel(row, new):
                return self.edit_label(self.find_label(row.to_span()).id, new.context, new.start, new.end)
            case commands.Freeze(frozen):
                return self.freeze(frozen)
            case commands.Purge(timeline):
                return self.purge(timeline)

    def save(self) -> None:
        """Write the model, history and timeline to disk."""
        rooms = self._label_windows.rooms
        model = build_model(self.pipeline, self._refit, rooms, self._fitter, self._history.recording)
        metadata = {"settings": self.learner.settings.to_json(), "channels": self.pipeline.matcher.to_json()}
        self.profile.save(model, metadata)
        self._blocks_until_retry = 0

    def close(self) -> None:
        """Save, and release the profile."""
        with self.profile:
            if self.profile.database.directory is not None:
                replace_fed_duplicate(self, self._history.recording)
                self.save()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        # After an exception the stages may be inconsistent, so nothing more is saved.
        if error_type is None:
            self.close()
        else:
            self.profile.close()

    def _process_batches(self, batches: Iterable[CueBatch]) -> Decisions:
        blocks = [self._process_batch(batch) for batch in batches]
        if self.profile.needs_save:
            self._autosave()
        return Decisions.concatenate(blocks) if blocks else Decisions.create_empty(self.learner.names)

    def _process_batch(self, batch: CueBatch) -> Decisions:
        is_home = batch.windows.layout.is_event_driven
        if is_home and self._label_windows.rooms.update_rooms(
            batch.readings.channels, bool(self.learner.contexts)
        ):
            self._label_windows.clear()
            self.learner.invalidate_prototypes()
            self._fitter.fit_contexts(self.learner)
        if self.learner.contexts or not (is_home or self.pipeline.is_mixed):
            self._presence = None
        elif is_home:
            self._presence = self._presence or PresenceStage(
                self.profile, self.pipeline.clock, self._history.recording
            )
            self._presence.append_batch(batch)
        self._history.append_readings(batch, self.pipeline.clock)
        windows, blocks = batch.windows, []
        while len(windows) and windows.times[-1] > (scan_time := self._fitter.next_scan_time):
            blocks.append(self._decide(windows[windows.times <= scan_time]))
            windows = windows[windows.times > scan_time]
            self._fitter.run_scan(self.learner, scan_time)
        decisions = Decisions.concatenate([*blocks, self._decide(windows)]).insert_unknown(
            batch.dropout_times
        )
        if len(decisions):
            self.latest = decisions[-1]
        return decisions

    def _decide(self, windows: Windows) -> Decisions:
        decisions = self.learner.decide(windows)
        context_ids: Sequence[int] = self.learner.supervisor.context_ids
        if self._presence:
            decisions, context_ids = self._presence.replace_decisions(decisions), CONTEXT_IDS
        self._history.append_decisions(windows, decisions, context_ids)
        if self._fitter.deferred_labels is not None:
            self._fitter.deferred_labels.append_decisions(decisions)
        return decisions

    def _autosave(self) -> None:
        """Save, but continue on a full disk: the next explicit `save` reports the error."""
        if self._blocks_until_retry:
            self._blocks_until_retry -= 1
            return
        try:
            self.save()
        except StorageError:
            if self.profile.database.in_transaction:
                raise
            self._blocks_until_retry = SAVE_RETRY_BLOCK_COUNT

    def _reset_model(self, settings: Settings) -> None:
        matching = replace(settings, renames=(*settings.renames, *self._channel_map))
        matcher = ChannelMatcher(self.profile.load_channels(), matching)
        get_runs = self._label_windows.get_constant_runs
        self._refit = refit = RefitStage(self.profile.label_store, self._history.get_recording_id)
        learner = self._create_learner(settings)

        # A bound method would be a reference cycle, and keep the model in memory until a collection.
        def rotate_readings(readings: Readings, now: float) -> Readings:
            return refit.rotate_readings(readings, now, learner.frozen)

        self.pipeline = Pipeline(learner, matcher, self._optional_channels, get_runs, rotate_readings)
        self.pipeline.reset(self.clock)
        self.column_guard = ColumnGuard(self.profile, matching)
        self._fitter = LabelFitter(self.profile, self._label_windows)

    def _load_model(self, settings: Settings | None) -> None:
        stored_settings = Settings.from_json(
            self.profile.database.get_metadata("settings", Settings().to_json())
        )
        settings = settings or stored_settings
        has_same_maps = settings == replace(
            stored_settings, transitions=settings.transitions, novelty_threshold=settings.novelty_threshold
        )
        self._reset_model(settings)
        try:
            if (model := self.profile.load_model()) is not None:
                restore_calibration(model, self.pipeline, self._refit, self._label_windows.rooms)
                if has_same_maps:
                    latest = self.profile.recordings.latest
                    self._history.recording = restore_learner(model, self.pipeline, self._fitter, latest)
        except (TeasenseError, LookupError, TypeError, ValueError) as error:
            log.warning("The stored model is damaged (%s), so it is being made again from the labels.", error)
            self._reset_model(settings)
        self.learner.frozen = self._is_frozen_by_caller or self.profile.database.get_metadata("frozen", False)
        if isinstance(duration_s := self.profile.database.get_metadata(MIN_DURATION_KEY), int | float):
            self.learner.event_classifier.min_duration_s = duration_s
        self._fitter.fit_contexts(self.learner)

    def _reload_model(self, settings: Settings | None) -> None:
        pipeline, recording = self.pipeline, self._history.recording
        self._load_model(settings)
        self.pipeline.adopt_recording(pipeline)
        self._history.recording = recording
