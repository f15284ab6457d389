"""The recordings of a profile. A recording is a sequence of readings with non-decreasing times."""

import json
import math
from dataclasses import dataclass
from functools import lru_cache

from teasense.core.clock import Clock
from teasense.storage.database import Database, translate_decode_errors

DATED_TIME_BASE = 0  # the time base of every dated recording
_REPLACED_KEY = "replaced_recordings"


@dataclass
class Recording:
    id: int
    clock: Clock
    start: float
    end: float
    samples: int = 0

    @property
    def time_base(self) -> int:
        """An id shared by the recordings whose times are comparable."""
        return DATED_TIME_BASE if self.clock.dated else self.id


class RecordingStore:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._unsaved: list[Recording] = []
        stored = self._select("ORDER BY id DESC LIMIT 1")
        self.latest = stored[0] if stored else None

    def begin_recording(self, clock: Clock, start: float) -> Recording:
        if self.latest is not None:
            self._unsaved.append(self.latest)
        self.latest = Recording(self.latest.id + 1 if self.latest else 1, clock, start, start)
        return self.latest

    def add_external_recording(self, duration_s: float) -> Recording:
        """Store a recording made elsewhere. Its id is negative: it is never the latest."""
        recording_id = min(0, self._database.fetch_value("SELECT min(id) FROM recordings") or 0) - 1
        self._store([recording := Recording(recording_id, Clock(), 0.0, duration_s)])
        return recording

    def find_overlapping(
        self, start: float = -math.inf, end: float = math.inf, newest: Recording | None = None
    ) -> list[Recording]:
        """Return those up to `newest` (default: the latest) on its time base that overlap, newest first."""
        if (newest := newest or self.latest) is None:
            return []
        time_base = newest.time_base
        candidates = self._select_with_buffered(
            "WHERE time_base = ? AND start < ? AND end >= ?", time_base, end, start
        )
        candidates = [r for r in candidates if r.id <= newest.id]
        return [r for r in candidates if r.time_base == time_base and r.start < end and r.end >= start]

    def list_recordings(self) -> list[Recording]:
        """Newest first."""
        return self._select_with_buffered("")

    def count_samples(self) -> int:
        buffered = self._list_buffered()
        sql = "SELECT coalesce(sum(samples), 0) FROM recordings WHERE id < ?"
        return int(self._database.fetch_value(sql, buffered[0].id if buffered else 0)) + sum(
            r.samples for r in buffered
        )

    def get_recording(self, recording_id: int) -> Recording:
        return next(
            r for r in self._select_with_buffered("WHERE id = ?", recording_id) if r.id == recording_id
        )

    def find_recording(self, recording_id: int) -> Recording | None:
        """The recording with this id, or the one that has replaced it."""
        recording_id = self._database.get_metadata(_REPLACED_KEY, {}).get(str(recording_id), recording_id)
        candidates = self._select_with_buffered("WHERE id = ?", recording_id)
        return next((recording for recording in candidates if recording.id == recording_id), None)

    def replace_recording(self, old_id: int, new_id: int) -> None:
        """Deletes the saved recording `old_id`, whose id then refers to `new_id`."""
        self._database.execute("DELETE FROM recordings WHERE id = ?", old_id)
        replaced = self._database.get_metadata(_REPLACED_KEY, {}) | {str(old_id): old_id}
        updated = {key: new_id if target == old_id else target for key, target in replaced.items()}
        self._database.set_metadata(_REPLACED_KEY, updated)

    def write(self) -> None:
        self._store(self._list_buffered())

    def _store(self, recordings: list[Recording]) -> None:
        rows = [
            (r.id, json.dumps(r.clock.to_json()), r.time_base, r.start, r.end, r.samples) for r in recordings
        ]
        self._database.execute_many("REPLACE INTO recordings VALUES (?, ?, ?, ?, ?, ?)", rows)

    def clear_buffer(self) -> None:
        self._unsaved.clear()

    def _list_buffered(self) -> list[Recording]:
        return [*self._unsaved, self.latest] if self.latest else []

    def _select_with_buffered(self, clause: str, *parameters: float) -> list[Recording]:
        candidates = {r.id: r for r in (*self._select(clause, *parameters), *self._list_buffered())}
        return [candidates[recording_id] for recording_id in sorted(candidates, reverse=True)]

    def _select(self, clause: str, *parameters: float) -> list[Recording]:
        sql = f"SELECT id, clock, start, end, samples FROM recordings {clause}"
        rows = self._database.fetch_rows(sql, *parameters)
        return [Recording(recording_id, _parse_clock(clock), *rest) for recording_id, clock, *rest in rows]


@lru_cache
@translate_decode_errors()
def _parse_clock(stored: str) -> Clock:
    """Cached, because most recordings of a profile share one clock."""
    return Clock.from_json(json.loads(stored))
