"""Extends short labels over the unlabelled windows that continue them.

An extension is inferred, so it is no label: only its span is stored, in the model, and its windows are read
from the history. Once they have left the history, the context's next fit uses the label alone.
"""

from collections import Counter
from collections.abc import Collection, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from teasense.core.labels import Context
from teasense.core.schema import expect_list, validate_schema
from teasense.cues import Windows
from teasense.cues.cue import WINDOW_S
from teasense.learning.continuation import count_continuing_windows
from teasense.learning.learner import Learner
from teasense.storage import Profile
from teasense.storage.history import merge_blocks
from teasense.storage.label_store import Label
from teasense.storage.model_schema import ID_SCHEMA, TIME_SCHEMA

MIN_LABEL_WINDOW_COUNT = 4  # Fewer have no non-adjacent neighbours, and may be a gesture.


class Extension(NamedTuple):
    """A label's span, inside the extended one. Times are the ends of the first and last windows."""

    start: float
    label_start: float
    label_end: float
    end: float

    def find_rows(self, windows: Windows) -> list[NDArray[np.bool_]]:
        """Return masks of the unlabelled windows before and after the label, omitting an empty one."""
        times = windows.times
        before = (times >= self.start) & (times <= self.label_start)
        after = (times - windows.layout.window_s >= self.label_end) & (times <= self.end)
        return [mask for mask in (before, after) if mask.any()]


class LabelExtensions:
    def __init__(self, profile: Profile) -> None:
        self._profile = profile
        self._extensions: dict[int, Extension] = {}  # by label id
        self._cached_windows: dict[tuple[int, Extension], list[Windows]] = {}  # by recording id and extension
        self._cached_version = profile.cues.version

    def load_windows(self, context: Context) -> list[Windows]:
        """Return the windows of the extensions of `context`."""
        if not self._extensions:
            return []
        store = self._profile.label_store
        if self._cached_version != self._profile.cues.version:
            self._cached_windows, self._cached_version = {}, self._profile.cues.version
        label_ids = [label_id for label_id in store.list_label_ids(context) if label_id in self._extensions]
        return [part for label in store.get_labels(label_ids) for part in self._load_extension(label)]

    def _load_extension(self, label: Label) -> list[Windows]:
        extension = self._extensions[label.id]
        if (key := (label.recording, extension)) not in self._cached_windows:
            blocks = list(self._profile.cues.read_range(label.recording, extension.start, extension.end + 1))
            self._cached_windows[key] = [
                block[rows] for block in merge_blocks(blocks) for rows in extension.find_rows(block)
            ]
        return self._cached_windows[key]

    def has_extension_in(self, start: float, end: float) -> bool:
        """Return whether an extension, of any recording, overlaps the times from `start` to `end`."""
        return any(other.start - WINDOW_S < end and other.end > start for other in self._extensions.values())

    def _remove_unused(self) -> None:
        """Remove the extensions of labels that no undo or redo can restore."""
        if self._extensions:
            label_ids = self._profile.label_store.find_existing_ids(list(self._extensions))
            self._extensions = {label_id: self._extensions[label_id] for label_id in label_ids}

    def clear(self) -> None:
        self._extensions.clear()
        self._cached_windows.clear()

    def update(
        self,
        learner: Learner,
        recording_id: int,
        windows: Windows,
        scan_start: float,
        new_ids: Collection[int],
    ) -> NDArray[np.bool_]:
        """Extend the labels within `windows`, and invalidate the prototypes that change.

        The windows before the time `scan_start` were not read. `new_ids` are the labels just stored, and
        empty in a scheduled scan. Return a mask of the windows that are in a label or an extension.
        """
        self._remove_unused()
        store, parameters = self._profile.label_store, learner.parameters.continuation
        labels = store.find_labels(recording_id, float(windows.times[0]) - 1, float(windows.times[-1]))
        owners, durations_s = _assign_owners(windows, labels), store.get_labelled_durations()
        indices_by_name = {context.name: index for index, context in enumerate(learner.contexts)}
        context_indices = [indices_by_name.get(label.span.context, -1) for label in labels]
        window_counts = Counter(owners.tolist())
        candidates = [
            index
            for index, label in (_select_unsettled(labels, new_ids) if new_ids else enumerate(labels))
            if context_indices[index] >= 0
            and durations_s[label.span.context] < parameters.sufficient_duration_s
            and window_counts[index] >= MIN_LABEL_WINDOW_COUNT
            and (
                label.span.start - parameters.max_duration_s >= scan_start or label.id not in self._extensions
            )
        ]
        found = {}
        if candidates and not learner.frozen:
            found = _find_extensions(learner, windows, owners, context_indices, candidates)
        for index, rows in found.items():
            label, (start, end) = labels[index], windows.times[list(rows)].tolist()
            extension = Extension(start, label.span.start, label.span.end, end)
            self._set_extension(learner, label, extension if extension.find_rows(windows) else None)
        is_taught = owners >= 0
        for index, label in enumerate(labels):
            if stored := self._extensions.get(label.id):
                is_extended = (windows.times >= stored.start) & (windows.times <= stored.end)
                if index not in found and (is_extended & (owners >= 0) & (owners != index)).any():
                    self._set_extension(learner, label, None)  # A later label contradicts or repeats it.
                else:
                    is_taught |= is_extended
        return is_taught

    def _set_extension(self, learner: Learner, label: Label, extension: Extension | None) -> None:
        if self._extensions.pop(label.id, None) != extension:
            learner.invalidate_prototypes([label.span.context])
        if extension:
            self._extensions[label.id] = extension

    def get_state(self) -> list[list[float]]:
        return [[label_id, *extension] for label_id, extension in self._extensions.items()]

    def set_state(self, state: Any) -> None:
        validate_schema(state, expect_list((ID_SCHEMA, *[TIME_SCHEMA] * 4)), "model.extensions")
        self._extensions = {label_id: Extension(*times) for label_id, *times in state}


def _select_unsettled(labels: Sequence[Label], new_ids: Collection[int]) -> list[tuple[int, Label]]:
    """Return the new labels, their neighbours in time and each context's last label, with their indices.

    The others keep their extensions until a scheduled scan, so that dense labels cost no more each.
    """
    order = sorted(range(len(labels)), key=lambda index: labels[index].span.end)
    selected = set({labels[index].span.context: index for index in order}.values())
    for rank, index in enumerate(order):
        if labels[index].id in new_ids:
            selected.update(order[max(rank - 1, 0) : rank + 2])
    return [(index, labels[index]) for index in sorted(selected)]


def _assign_owners(windows: Windows, labels: Sequence[Label]) -> NDArray[np.intp]:
    """Return for each window the index of the latest label that contains its midpoint, or -1."""
    owners, midpoints = np.full(len(windows), -1), windows.times - windows.layout.window_s / 2
    for index, label in enumerate(labels):
        owners[slice(*midpoints.searchsorted([label.span.start, label.span.end]))] = index
    return owners


def _find_extensions(
    learner: Learner,
    windows: Windows,
    owners: NDArray[np.intp],
    context_indices: Sequence[int],
    candidates: Sequence[int],
) -> dict[int, tuple[int, int]]:
    """Return the first and last row of each candidate label with its extension."""
    parameters = learner.parameters.continuation
    points, metric = learner.project_windows(windows)
    points[np.isnan(points)] = 0
    is_complete = np.isfinite(windows.values).all(axis=1)
    runs = np.cumsum(np.isinf(windows.elapsed_s) | ~is_complete | ~np.roll(is_complete, 1))
    max_count = round(parameters.max_duration_s / windows.layout.step_s)
    variance = float(metric.reference_variances.mean())
    labelled_rows = np.flatnonzero(owners >= 0)
    lookahead_count = parameters.min_count + 2 * parameters.horizon_count
    bounds = {}
    for index in candidates:
        own = np.flatnonzero(owners == index)
        first, last = int(own[0]), int(own[-1])
        bounds[index] = first, last
        if last - first >= len(own) or runs[first] != runs[last]:
            continue  # A later label or a gap interrupts it.
        low = max(first - max_count, int(runs.searchsorted(runs[first])))
        high = min(last + 1 + max_count, int(runs.searchsorted(runs[first], "right")))
        # An extension ends at the next label, so a change point far beyond that label has no effect.
        if len(earlier := labelled_rows[labelled_rows < first]):
            low = max(low, int(earlier[-1]) - lookahead_count)
        if len(later := labelled_rows[labelled_rows > last]):
            high = min(high, int(later[0]) + 1 + lookahead_count)
        is_novel = learner.score_novelty(windows[low:high], context_indices[index]) > 1
        counts = []
        for side in (slice(last - low, None, -1), slice(first - low, None)):
            count = count_continuing_windows(
                points[low:high][side], len(own), is_novel[side], variance, parameters
            )
            count = count - parameters.margin_count if count >= parameters.min_count else 0
            passed = owners[low:high][side][len(own) :][:count]
            if (is_labelled := passed >= 0).any():
                count = int(is_labelled.argmax())
                if context_indices[passed[count]] != context_indices[index]:
                    count = 0  # The change point before that label was missed.
            counts.append(count)
        bounds[index] = first - counts[0], last + counts[1]
    return _remove_overlaps(bounds)


def _remove_overlaps(bounds: dict[int, tuple[int, int]]) -> dict[int, tuple[int, int]]:
    """Remove from both extensions the rows that two claim."""
    result, order = dict(bounds), sorted(bounds, key=bounds.__getitem__)
    for left, right in pairwise(order):
        if bounds[right][0] <= bounds[left][1]:
            result[left] = result[left][0], max(bounds[right][0] - 1, result[left][0])
            result[right] = min(bounds[left][1] + 1, result[right][1]), result[right][1]
    return result
