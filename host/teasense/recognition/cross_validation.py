"""Estimates each context's recall by cross-validation over the profile's own labels.

A context with several labels holds out whole labels, and one with a single label holds out blocks of time.
Training windows that overlap a held-out window are excluded.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from teasense.core.labels import Context, Span
from teasense.cues import Windows
from teasense.learning.learner import Learner
from teasense.recognition.label_data import TIME_EPSILON_S, compute_label_windows
from teasense.storage import Profile
from teasense.storage.history import merge_blocks
from teasense.storage.label_store import Label

FOLD_COUNT = 3  # Each fold refits every context.
MAX_LABEL_COUNT = 64  # Per context, evenly sampled: the limit that also applies to its prototypes.


class LabelWindows(NamedTuple):
    """One label's windows. Times are comparable only within one `time_base`."""

    time_base: int
    blocks: list[Windows]
    label: Label


class Fold(NamedTuple):
    training: list[Windows]
    held_out: list[Windows]


class ContextScore(NamedTuple):
    recall: float | None = None  # None if the labels are too short to validate
    confused_with: str | None = None  # the most frequent wrong decision, which may be `unknown`


def load_label_windows(
    profile: Profile, names: Collection[str] | None = None
) -> dict[Context, list[LabelWindows]]:
    """Return the labels of all or the named contexts, oldest first, without their overridden windows."""
    store = profile.label_store
    effective_spans: defaultdict[int, list[Span]] = defaultdict(list)
    for label in store.get_effective_labels():
        effective_spans[label.id].append(label.span)
    result = {}
    for context in store.list_contexts():
        if names is not None and context.name not in names:
            continue
        labels = [label for label in store.list_labels(context) if label.id in effective_spans]
        sample = labels[:: math.ceil(len(labels) / MAX_LABEL_COUNT) or 1]
        loaded = (_load_windows(profile, label, effective_spans[label.id]) for label in sample)
        result[context] = [item for item in loaded if item.blocks]
    return result


def cross_validate(learner: Learner, labels: Mapping[Context, list[LabelWindows]]) -> dict[str, ContextScore]:
    """Return the scores by context name. `learner` is refitted, so it must be a copy."""
    folds = {context: split_folds(items) for context, items in labels.items()}
    counts: dict[str, Counter[str]] = {context.name: Counter() for context in labels}
    learner.frozen = True
    for index in range(FOLD_COUNT):
        training = {context: items[index].training for context, items in folds.items()}
        learner.invalidate_prototypes()
        learner.fit_contexts(list(training), training.__getitem__)
        learner.update_novelty_prototypes()
        for context, items in folds.items():
            for windows in merge_blocks(items[index].held_out):
                counts[context.name].update(learner.decide(windows).contexts)
    return {name: _compute_score(name, decisions) for name, decisions in counts.items()}


def split_folds(labels: Sequence[LabelWindows]) -> list[Fold]:
    """Return `FOLD_COUNT` folds of one context. If its labels are too short, none holds anything out."""
    blocks = [(label.time_base, block) for label in labels for block in label.blocks]
    assignments = list(_assign_folds(labels))
    folds = []
    for index in range(FOLD_COUNT):
        held_out = [
            (time_base, _select_rows(block, is_held_out))
            for (time_base, block), fold_indices in zip(blocks, assignments, strict=True)
            if (is_held_out := fold_indices == index).any()
        ]
        training = (
            _exclude_overlaps(block, [other for base, other in held_out if base == time_base])
            for time_base, block in blocks
        )
        folds.append(Fold(list(filter(len, training)), [block for _, block in held_out]))
    if all(fold.training and (fold.held_out or len(labels) > 1) for fold in folds):
        return folds
    return [Fold([block for _, block in blocks], [])] * FOLD_COUNT


def _load_windows(profile: Profile, label: Label, spans: Sequence[Span]) -> LabelWindows:
    clock = profile.recordings.get_recording(label.recording).clock
    excerpts = profile.label_store.load_excerpts(label)
    blocks = []
    for block in merge_blocks(list(filter(len, compute_label_windows(excerpts, clock)))):
        midpoints = block.times - block.layout.window_s / 2
        is_effective = np.any([(midpoints >= span.start) & (midpoints < span.end) for span in spans], axis=0)
        if is_effective.any():
            blocks.append(_select_rows(block, is_effective))
    return LabelWindows(label.time_base, blocks, label)


def _assign_folds(labels: Sequence[LabelWindows]) -> Iterator[NDArray[np.intp]]:
    """Yield, for each block of `labels`, the index of the fold that holds out each of its rows."""
    if len(labels) == 1:
        times = np.sort(np.concatenate([block.times for block in labels[0].blocks]))
        boundaries = times[np.arange(1, FOLD_COUNT) * len(times) // FOLD_COUNT]
        yield from (boundaries.searchsorted(block.times, "right") for block in labels[0].blocks)
        return
    for index, label in enumerate(labels):
        yield from (np.full(len(block), index * FOLD_COUNT // len(labels)) for block in label.blocks)


def _exclude_overlaps(block: Windows, held_out: Sequence[Windows]) -> Windows:
    ends = np.sort(np.concatenate([np.empty(0), *(other.times for other in held_out)]))
    radius_s = max(block.layout.window_s - TIME_EPSILON_S, 0)
    first, last = (
        ends.searchsorted(block.times - radius_s),
        ends.searchsorted(block.times + radius_s, "right"),
    )
    return _select_rows(block, first == last)


def _select_rows(block: Windows, mask: NDArray[np.bool_]) -> Windows:
    """Return the masked rows. The first, and each one after a removed row, follows a gap."""
    elapsed_s = np.where(np.append(False, mask[:-1]), block.elapsed_s, np.inf)
    return Windows(block.layout, block.times[mask], elapsed_s[mask], block.values[mask])


def _compute_score(name: str, decisions: Counter[str]) -> ContextScore:
    if not decisions:
        return ContextScore()
    errors = (other for other, _ in decisions.most_common() if other != name)
    return ContextScore(decisions[name] / decisions.total(), next(errors, None))
