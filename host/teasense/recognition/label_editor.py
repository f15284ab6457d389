"""The profile commands that change stored labels and contexts."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace

from teasense.core.errors import TeasenseError
from teasense.core.labels import Span, normalise_context_name
from teasense.learning.learner import Learner
from teasense.recognition.columns import ColumnGuard
from teasense.recognition.label_data import NoReadingsError, collect_label_data, get_recording
from teasense.recognition.label_fitter import LabelFitter
from teasense.recognition.label_windows import compute_excerpt_windows
from teasense.recognition.refit import RefitStage
from teasense.recognition.transition_counts import preserve_transitions
from teasense.storage import Profile
from teasense.storage.label_store import Excerpt, Label
from teasense.storage.recordings import Recording


class LabelEditor(ABC):
    """The label-editing methods of `Recogniser`. Each is one undoable command, and returns its summary."""

    profile: Profile
    column_guard: ColumnGuard
    _fitter: LabelFitter
    _refit: RefitStage

    @property
    @abstractmethod
    def learner(self) -> Learner: ...

    def rename(self, old: str, new: str) -> str:
        with self.edit_labels():
            return self.profile.label_store.rename(old, new)

    def merge(self, source: str, target: str) -> str:
        with self.edit_labels():
            return self.profile.label_store.merge(source, target)

    def forget(self, name: str) -> str:
        with self.edit_labels():
            return self.profile.label_store.forget(name)

    def find_label(self, span: Span) -> Label:
        """Return the newest label with the times and context of `span`, on the latest time base."""
        labels = self.profile.label_store.find_labels(
            get_recording(self.profile, None).id, span.start, span.end
        )
        if label := next((label for label in reversed(labels) if label.span == span), None):
            return label
        raise TeasenseError(f"there is no label {span.context!r} with those times")

    def delete_label(self, label_id: int) -> str:
        """Delete one label. Those that it overrode apply again."""
        store = self.profile.label_store
        with self.edit_labels():
            return store.move_label(store.get_label(label_id), None)

    def edit_label(
        self, label_id: int, name: str | None = None, start: float | None = None, end: float | None = None
    ) -> str:
        """Change one label's context or times. With new times it becomes the newest label, with a new id."""
        store = self.profile.label_store
        old = (label := store.get_label(label_id)).span
        span = Span(
            old.start if start is None else start,
            old.end if end is None else end,
            old.context if name is None else normalise_context_name(name),
        )
        with self.edit_labels():
            if (span.start, span.end) == (old.start, old.end):
                return store.move_label(label, span.context)
            return store.replace_label(label, *self._collect_excerpts(label, span))

    def undo(self) -> str:
        """Revert the latest command that changed labels or contexts."""
        with self.edit_labels():
            return self.profile.label_store.journal.undo()

    def redo(self) -> str:
        """Repeat the latest undone command. Any new command ends this possibility."""
        with self.edit_labels():
            return self.profile.label_store.journal.redo()

    @contextmanager
    def edit_labels(self) -> Iterator[None]:
        """Run the body in a transaction, then fit the model to the stored labels."""
        with preserve_transitions(self.learner, self.profile.label_store):
            with self._begin_transaction():
                yield
            self._fitter.fit_contexts(self.learner)
        if not self.learner.contexts:
            self._refit.clear_rotations()

    @contextmanager
    def _begin_transaction(self) -> Iterator[None]:
        with self.profile.database.transaction():
            self.profile.recordings.write()
            yield

    def _collect_excerpts(self, label: Label, span: Span) -> tuple[Span, Recording, list[Excerpt]]:
        """Read the new span of `label` from the history or, if that has lost it, from the label itself."""
        recordings = self.profile.recordings
        own = recordings.get_recording(label.recording)
        if label.recording > 0:  # Otherwise it was recorded elsewhere, and has no history.
            is_latest = label.time_base == get_recording(self.profile, None).time_base
            request = replace(span, recording=None if is_latest else label.recording)
            with suppress(NoReadingsError):
                data = collect_label_data(self.profile, request, self._refit.rotate_excerpt)
                self.column_guard.check_summaries(self.column_guard.summarise_label(span, data.excerpts))
                return data.span, data.recording, data.excerpts
        clipped = (
            replace(item, start=max(item.start, span.start), end=min(item.end, span.end))
            for item in self.profile.label_store.load_excerpts(label)
        )
        excerpts = [
            item for item in clipped if item.start < item.end and compute_excerpt_windows(item, own.clock)
        ]
        if not (excerpts and label.span.start <= span.start and span.end <= label.span.end):
            raise TeasenseError(
                "the history has no readings for the new times: keep them within the old ones"
            )
        return span, own, excerpts
