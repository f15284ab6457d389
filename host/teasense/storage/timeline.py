"""The timeline: decisions, run-length encoded by context. Only `purge` erases it."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from typing import NamedTuple

import numpy as np

from teasense.core.decisions import Decisions
from teasense.core.labels import PRESENCE_CONTEXTS, UNKNOWN
from teasense.cues.cue import Windows
from teasense.storage.database import Database

RUN_DTYPE = np.dtype([("start", "f8"), ("end", "f8"), ("context", "i4"), ("confidence", "f8")])


class Run(NamedTuple):
    """A context was in force from `start` until `end`, with this mean confidence."""

    recording: int
    start: float
    end: float
    context: str
    confidence: float


@dataclass
class _BufferedRun:
    recording: int
    start: float
    end: float
    context: int
    confidence_sum: float = 0.0
    count: int = 0


class RunBuffer:
    """Run-length encodes decisions in memory."""

    def __init__(self) -> None:
        self.runs: list[_BufferedRun] = []

    def append(
        self, recording: int, windows: Windows, decisions: Decisions, context_ids: Sequence[int]
    ) -> None:
        """Append decisions. `context_ids` parallels their names. Before a gap, one lasts a single step."""
        times, choices, gaps = decisions.times, decisions.context_indices, np.isinf(windows.elapsed_s)
        run_starts = [0, *(np.flatnonzero((choices[1:] != choices[:-1]) | gaps[1:]) + 1).tolist()]
        sums = np.add.reduceat(decisions.confidences, run_starts, dtype=np.float64).tolist()
        for first, stop, confidence_sum in zip(run_starts, [*run_starts[1:], len(times)], sums, strict=True):
            start, context = float(times[first]), context_ids[choices[first]]
            run = self.runs[-1] if self.runs and self.runs[-1].recording == recording else None
            if run is None or gaps[first] or run.context != context:
                if run is not None:
                    run.end = min(run.end, start) if gaps[first] else start
                self.runs.append(run := _BufferedRun(recording, start, start, context))
            run.end = float(times[stop - 1]) + windows.layout.step_s
            run.confidence_sum += confidence_sum
            run.count += stop - first

    def to_array(self) -> np.ndarray:
        """Return the runs of positive duration as RUN_DTYPE."""
        rows = [(r.start, r.end, r.context, r.confidence_sum / r.count) for r in self.runs if r.end > r.start]
        return np.array(rows, RUN_DTYPE)


class Timeline:
    def __init__(self, database: Database) -> None:
        self._database = database
        buffer = RunBuffer()
        self.append = buffer.append
        self._unsaved = buffer.runs  # The last stays after a save, since it may be extended.

    def replace_runs(self, recording: int, runs: np.ndarray) -> None:
        """Replace all runs of a finished recording by `runs`, of RUN_DTYPE."""
        with self._database.transaction():
            self._database.execute("DELETE FROM timeline WHERE recording = ?", recording)
            rows = [(recording, *row) for row in runs.tolist()]
            self._database.execute_many("REPLACE INTO timeline VALUES (?, ?, ?, ?, ?)", rows)
        self._unsaved[:] = [run for run in self._unsaved if run.recording != recording]

    def iterate_runs(self, recording: int, start: float = -math.inf, end: float = math.inf) -> Iterator[Run]:
        """Yield the runs that overlap the span, oldest first, under their contexts' current names."""
        names = self.get_context_names()
        for first, last, context, confidence in self._select_overlapping(recording, start, end):
            yield Run(recording, first, last, names[context], confidence)

    def load_run_array(
        self, recording: int, start: float, end: float, max_count: int | None = None
    ) -> np.ndarray:
        """Return up to `max_count` overlapping runs as an array of RUN_DTYPE, with context ids."""
        return np.fromiter(islice(self._select_overlapping(recording, start, end), max_count), RUN_DTYPE)

    def get_context_names(self) -> dict[int, str]:
        """Return the name of each context id. That of a forgotten context is `unknown`."""
        sql = "SELECT id, CASE WHEN retired IS NULL THEN name ELSE ? END FROM contexts"
        return {0: UNKNOWN} | PRESENCE_CONTEXTS | dict(self._database.fetch_rows(sql, UNKNOWN))

    def has_unsaved(self, recording: int) -> bool:
        return any(run.recording == recording for run in self._unsaved)

    def _select_overlapping(
        self, recording: int, start: float, end: float
    ) -> Iterator[tuple[float, float, int, float]]:
        unsaved = [row[1:] for row in self._get_unsaved_rows() if row[0] == recording]
        sql = (
            "SELECT start, end, context, confidence FROM timeline WHERE recording = ?1 AND start < ?3 AND "
            "end > ?2 AND end > start AND "
            "start >= coalesce((SELECT max(start) FROM timeline WHERE recording = ?1 AND start <= ?2), ?2) "
            "ORDER BY start"
        )
        stored = self._database.iterate_rows(
            sql, recording, start, min([end, *(row[0] for row in unsaved[:1])])
        )
        return chain(stored, (row for row in unsaved if row[1] > max(start, row[0]) and row[0] < end))

    def write(self) -> None:
        self._database.execute_many("REPLACE INTO timeline VALUES (?, ?, ?, ?, ?)", self._get_unsaved_rows())

    def clear_buffer(self) -> None:
        del self._unsaved[:-1]

    def discard_unsaved(self) -> None:
        self._unsaved.clear()

    def _get_unsaved_rows(self) -> list[tuple[int, float, float, int, float]]:
        return [(r.recording, r.start, r.end, r.context, r.confidence_sum / r.count) for r in self._unsaved]
