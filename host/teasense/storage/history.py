"""A size-limited store of recent readings or cues, for retrospective labels. The oldest are evicted."""

from bisect import bisect_left
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import groupby, islice

import numpy as np

from teasense.core.readings import Readings
from teasense.cues.cue import Windows
from teasense.storage.blobs import BlockCodec
from teasense.storage.database import Database

MAX_READINGS_BYTES = 256 << 20  # 18 hours of 8 channels at 100 Hz
MAX_EVENTS_BYTES = 64 << 20  # a million events of 300 sensors
MAX_CUES_BYTES = 64 << 20  # two days of an accelerometer and a gyroscope
# Triggers a write. At twice this size writes have failed, and the oldest is evicted.
MAX_UNSAVED_BYTES = 8 << 20
CHUNK_BYTES = 1 << 20
OVERHEAD_BYTES = 400  # Per block in memory or row on disk, which bounds the number of small blocks.

_FROM_RECORDING_SQL = "FROM history WHERE kind = ? AND recording = ?"


class History[Block: (Readings, Windows)]:
    def __init__(
        self,
        database: Database,
        kind: str,
        limit_bytes: int,
        blocks: BlockCodec,
        decode: Callable[[int, bytes], Block],
    ) -> None:
        self._database = database
        self._kind = kind
        self.limit_bytes = limit_bytes
        self._blocks = blocks
        self._decode: Callable[[int, bytes], Block] = decode
        self._unsaved: deque[tuple[int, Block]] = deque()  # in order of recording, then of time
        self.unsaved_bytes = 0
        self.version = 0
        """Increases whenever rows may have been removed."""
        self._cached: tuple[int, Block] | None = None  # Consecutive labels mostly read the same row.

    def append(self, recording: int, block: Block) -> None:
        while self.unsaved_bytes > 2 * MAX_UNSAVED_BYTES:
            self.unsaved_bytes -= _get_size_bytes(self._unsaved.popleft()[1])
            self.version += 1
        if len(block):
            self._unsaved.append((recording, block))
            self.unsaved_bytes += _get_size_bytes(block)

    def read_range(self, recording: int, start: float, end: float) -> Iterator[Block]:
        """Yield the rows with `start <= time < end` in order, as non-empty blocks."""
        sql = f"SELECT start, rowid {_FROM_RECORDING_SQL} AND end >= ? ORDER BY end, rowid"
        for first, row in self._database.iterate_rows(sql, self._kind, recording, start):
            if first >= end:
                break
            if len(part := _slice_by_time(self._load_block(row), start, end)):
                yield part
        first_index = bisect_left(
            self._unsaved, (recording, start), key=lambda entry: (entry[0], entry[1].times[-1])
        )
        for recording_id, block in islice(self._unsaved, first_index, None):
            if recording_id != recording or block.times[0] >= end:
                break
            if len(part := _slice_by_time(block, start, end)):
                yield part

    def read_backwards(self, recording: int, time: float = np.inf) -> Iterator[Block]:
        """Yield the blocks that start before `time`, newest first."""
        for recording_id, block in reversed(self._unsaved):
            if recording_id == recording and block.times[0] < time:
                yield block
        sql = f"SELECT rowid {_FROM_RECORDING_SQL} AND start < ? ORDER BY end DESC, rowid DESC"
        for (row,) in self._database.iterate_rows(sql, self._kind, recording, time):
            yield self._load_block(row)

    def write(self) -> None:
        database, kind = self._database, self._kind
        self._cached = None  # SQLite reuses the ids of deleted rows.
        position = database.fetch_value("SELECT max(position) FROM history WHERE kind = ?", kind) or 0
        for recording, run in groupby(self._unsaved, lambda entry: entry[0]):
            for chunk in _create_chunks(block for _, block in run):
                layout, parts = self._blocks.encode_parts(chunk)
                size = sum(part.nbytes for part in parts)
                position += size + OVERHEAD_BYTES
                # Evict first, so that SQLite reuses free pages and the file stays within its limit.
                eviction_position = position - self.limit_bytes + CHUNK_BYTES
                database.execute(
                    "DELETE FROM history WHERE kind = ? AND position <= ?", kind, eviction_position
                )
                row = kind, position, recording, chunk.times[0], chunk.times[-1], layout, size
                row_id = database.execute("INSERT INTO history VALUES (?, ?, ?, ?, ?, ?, zeroblob(?))", *row)
                database.write_blob("history", "data", row_id, parts)

    def clear_buffer(self) -> None:
        self._unsaved.clear()
        self.version += 1
        self._cached = None
        self.unsaved_bytes = 0

    def _load_block(self, row: int) -> Block:
        if self._cached is None or self._cached[0] != row:
            stored = self._database.fetch_rows("SELECT layout, data FROM history WHERE rowid = ?", row)[0]
            self._cached = row, self._decode(*stored)
        return self._cached[1]


def merge_blocks[Block: (Readings, Windows)](blocks: Sequence[Block]) -> Iterator[Block]:
    """Yield the same rows in as few blocks as their layouts allow."""
    for _, run in groupby(
        blocks, lambda block: block.layout if isinstance(block, Windows) else block.channels
    ):
        if len(merged := _concatenate_blocks(list(run))):
            yield merged[:]


def _create_chunks[Block: (Readings, Windows)](blocks: Iterable[Block]) -> Iterator[Block]:
    """Yield the same rows in chunks of at most `CHUNK_BYTES`. Only smaller blocks are copied."""
    for is_large, run in groupby(blocks, lambda block: _get_size_bytes(block) >= CHUNK_BYTES):
        for block in run if is_large else merge_blocks(list(run)):
            row_count = max(1, len(block) * CHUNK_BYTES // _get_size_bytes(block))
            yield from (block[first : first + row_count] for first in range(0, len(block), row_count))


def _concatenate_blocks[Block: (Readings, Windows)](blocks: list[Block]) -> Block:
    first = blocks[0]
    if len(blocks) == 1:
        return first
    times, values = np.concatenate([b.times for b in blocks]), np.concatenate([b.values for b in blocks])
    if isinstance(first, Readings):
        return Readings(first.channels, times, values)
    return Windows(first.layout, times, np.concatenate([b.elapsed_s for b in blocks]), values)


def _slice_by_time[Block: (Readings, Windows)](block: Block, start: float, end: float) -> Block:
    if start <= block.times[0] and block.times[-1] < end:
        return block
    first, last = np.searchsorted(block.times, [start, end])
    return block[first:last]


def _get_size_bytes(block: Readings | Windows) -> int:
    return block.times.nbytes + block.values.nbytes + OVERHEAD_BYTES
