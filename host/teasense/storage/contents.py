"""Identifies a source by its readings, so that a profile counts it once however often it is replayed."""

import json
import math
from collections.abc import Iterable, Sequence
from hashlib import sha256

import numpy as np

from teasense.core.readings import Channel, Readings
from teasense.storage.database import Database, translate_decode_errors

DIGEST_LENGTH = 32  # hexadecimal digits: 128 bits
_SLICE_CELL_COUNT = 1 << 16  # The temporary arrays of a slice stay in the CPU cache.


class ContentDigest:
    """A hash of channel names, times and values that is independent of block sizes and column order."""

    def __init__(self, blocks: Iterable[Readings] = ()) -> None:
        self.head: str | None = None
        """The digest of the first row, which rules out most stored sources without a full pass."""
        self.start = math.nan  # the time of the first row
        self._hashes = sha256(), sha256(), sha256(), sha256()
        self._channels: tuple[Channel, ...] = ()
        self._names: list[str] = []
        self._columns: list[int] = []
        for readings in blocks:
            self.update(readings)

    def update(self, readings: Readings) -> None:
        if self.head is None and len(readings):
            self.start = float(readings.times[0])
            self._hash_rows(readings[:1])
            self.head, readings = self._compute_hexdigest(), readings[1:]
        row_count = max(1, _SLICE_CELL_COUNT // max(1, len(readings.channels)))
        for first in range(0, len(readings), row_count):
            self._hash_rows(readings[first : first + row_count])

    def get_key(self) -> str:
        return f"content:{self.head}:{self._compute_hexdigest()}"

    def _compute_hexdigest(self) -> str:
        return sha256(b"".join(part.digest() for part in self._hashes)).hexdigest()[:DIGEST_LENGTH]

    def _hash_rows(self, readings: Readings) -> None:
        name_hash, time_hash, mask_hash, value_hash = self._hashes
        if readings.channels != self._channels:
            self._channels = readings.channels
            names = [channel.name.casefold() for channel in readings.channels]
            self._columns = sorted(range(len(names)), key=names.__getitem__)
            if sorted(names) != self._names:
                self._names = sorted(names)
                name_hash.update(repr(self._names).encode())
        values = readings.values
        if self._columns != sorted(self._columns):
            values = values.take(self._columns, axis=1)
        present = np.isfinite(values)
        # Adding zero turns -0.0 into 0.0. Times are compared to the microsecond.
        time_hash.update((np.rint(readings.times * 1e6) + 0.0).data)
        mask_hash.update(present.data)
        value_hash.update(((values if present.all() else values[present]) + np.float32(0)).data)


class ContentIndex:
    """Maps a source's digest to the ids of its recordings: one, unless its time steps back."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def has_head(self, digest: ContentDigest) -> bool:
        sql = "SELECT 1 FROM facts WHERE key > ?1 || ':' AND key < ?1 || ';' LIMIT 1"
        return bool(self._database.fetch_rows(sql, f"content:{digest.head}"))

    def find_recordings(self, digest: ContentDigest) -> list[int]:
        return list(self._database.get_metadata(digest.get_key(), []))

    @translate_decode_errors()
    def get_indexed_ids(self) -> set[int]:
        rows = self._database.fetch_rows("SELECT value FROM facts WHERE key GLOB 'content:*'")
        return {recording_id for (value,) in rows for recording_id in json.loads(value)}

    def store_recordings(self, digest: ContentDigest, recording_ids: Sequence[int]) -> None:
        self._database.set_metadata(digest.get_key(), list(recording_ids))
