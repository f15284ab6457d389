"""Preserves the supervisor's transition counts when a command merges, removes or restores contexts."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

import numpy as np

from teasense.core.readings import Float64Array
from teasense.learning.learner import Learner
from teasense.storage.database import translate_decode_errors
from teasense.storage.label_store import LabelStore

_NOTE_KIND = "transitions"


@contextmanager
def preserve_transitions(learner: Learner, store: LabelStore) -> Iterator[None]:
    """Wrap one profile command, undo or redo, and the refit that follows it.

    Merged contexts add their counts. If a context disappears, the counts are stored with the command, and
    its undo or redo restores them.
    """
    old_ids, old_counts = learner.supervisor.context_ids, learner.supervisor.counts
    old_owners = store.get_context_owners()
    yield
    new_ids = learner.supervisor.context_ids
    if new_ids == old_ids:
        return
    merging = _build_membership(old_ids, store.get_context_owners(), new_ids)
    counts = merging.T @ old_counts @ merging
    if set(new_ids) - set(old_ids):
        stored = _decode_counts(store.journal.get_note(_NOTE_KIND, []), new_ids)
        splitting = _build_membership(new_ids, old_owners, old_ids)
        # The parts of a merged context share its present counts in their former proportions.
        same_owner = splitting @ splitting.T
        totals = same_owner @ stored @ same_owner
        np.divide(splitting @ old_counts @ splitting.T * stored, totals, out=counts, where=totals > 0)
        was_absent = ~splitting.any(axis=1)
        counts = np.where(was_absent | was_absent[:, None], stored, counts)
    learner.supervisor.counts[:] = counts
    if set(old_ids) - set(new_ids):
        pairs = np.argwhere(old_counts).tolist()
        store.journal.set_note(_NOTE_KIND, [[old_ids[i], old_ids[j], old_counts[i, j]] for i, j in pairs])


def _build_membership(
    ids: Sequence[int], owners: Mapping[int, int], owner_ids: Sequence[int]
) -> Float64Array:
    """Return a matrix of shape (ids, owner_ids) that is 1 where a context belongs to an owner."""
    return np.equal.outer([owners.get(key, key) for key in ids], owner_ids).astype(np.float64)


@translate_decode_errors()
def _decode_counts(entries: Sequence[tuple[int, int, float]], context_ids: Sequence[int]) -> Float64Array:
    indices = {context_id: index for index, context_id in enumerate(context_ids)}
    counts = np.zeros((len(indices), len(indices)))
    for origin, destination, count in entries:
        if origin in indices and destination in indices:
            counts[indices[origin], indices[destination]] = count
    return counts
