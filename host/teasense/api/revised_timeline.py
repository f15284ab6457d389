"""The timeline as it is known now: decided again where the history has cues, and overridden by labels."""

import math
from collections.abc import Iterator

import numpy as np

from teasense.api.access import ProfileAccess
from teasense.cues import Windows
from teasense.recognition.retrospection import recompute_runs
from teasense.storage.history import CHUNK_BYTES, merge_blocks
from teasense.storage.timeline import RUN_DTYPE

BLOCKS_PER_BATCH = 32  # A daemon stores 30 windows at a time, and each batch has a fixed cost.


class RevisedTimeline:
    """A snapshot. The stored timeline is not changed."""

    def __init__(self, access: ProfileAccess) -> None:
        self._access = access
        self._recomputed: dict[int, np.ndarray] = {}  # runs by recording id
        learner = access.copy_learner()
        with access.lock:
            recordings = access.profile.recordings.list_recordings() if learner.contexts else []
        for recording in recordings:
            if len(runs := recompute_runs(learner, read_windows(access, recording.id))):
                self._recomputed[recording.id] = runs

    def replace_decisions(self, recording_id: int, runs: np.ndarray, start: float, end: float) -> np.ndarray:
        """Return the stored `runs` of a span, with recomputed ones from the first time that has any."""
        if (recomputed := self._recomputed.get(recording_id)) is None:
            return runs
        first = float(recomputed["start"][0])
        is_older = runs["start"] < first
        older = runs[is_older]
        ends = older["end"]
        np.minimum(ends, first, out=ends)
        is_overlapping = (recomputed["end"] > start) & (recomputed["start"] < end)
        return np.append(older, recomputed[is_overlapping])

    def apply_labels(self, time_base: int, runs: np.ndarray) -> np.ndarray:
        """Return the sorted, disjoint `runs` with each labelled part given its label's context."""
        if not len(runs):
            return runs
        with self._access.open_reader() as profile:
            spans = profile.label_store.find_spans(time_base, runs["start"][0], runs["end"][-1])
            ids = {context.name: context.id for context in profile.label_store.list_contexts()}
        if not spans:
            return runs
        labels = np.array(sorted((span.start, span.end, ids[span.context], 1.0) for span in spans), RUN_DTYPE)
        bounds = [part[key] for part in (runs, labels) for key in ("start", "end")]
        edges = np.unique(np.concatenate(bounds))
        run_rows, label_rows = _find_covering_rows(runs, edges[:-1]), _find_covering_rows(labels, edges[:-1])
        parts = np.where(label_rows < 0, runs[run_rows], labels[label_rows])
        parts["start"], parts["end"] = edges[:-1], edges[1:]
        return np.asarray(parts[run_rows >= 0])  # A gap has no duration to count, even inside a label.


def read_windows(access: ProfileAccess, recording_id: int) -> Iterator[Windows]:
    """Yield a recording's windows in order, holding the lock for one stored block at a time."""
    since, batch = -math.inf, list[Windows]()
    while (block := _read_next_block(access, recording_id, since)) is not None:
        since = math.nextafter(block.times[-1], math.inf)
        batch.append(block)
        if len(batch) == BLOCKS_PER_BATCH or block.values.nbytes > CHUNK_BYTES // BLOCKS_PER_BATCH:
            yield from merge_blocks(batch)
            batch = []
    yield from merge_blocks(batch)


def _read_next_block(access: ProfileAccess, recording_id: int, since: float) -> Windows | None:
    with access.lock:
        return next(access.profile.cues.read_range(recording_id, since, math.inf), None)


def _find_covering_rows(runs: np.ndarray, times: np.ndarray) -> np.ndarray:
    """Return the index of the run that contains each time, or -1."""
    rows = np.searchsorted(runs["start"], times, "right") - 1
    is_covered = times < runs["end"][rows]
    return np.where(is_covered, rows, -1)
