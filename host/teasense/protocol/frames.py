"""Splits a byte stream into frames with a valid CRC, in batches."""

from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from teasense._kernel import ffi, lib
from teasense.core.source import SkippedInput
from teasense_board.framing import CRC_SIZE, HEADER_SIZE

type Int64Array = NDArray[np.int64]

DAMAGED_FRAMES = "damaged frames"
STRAY_BYTES = "bytes outside any good frame"

_CRC_POLYNOMIAL = 0xEDB88320
_HEADER_FIELD_COUNT: int = lib.TEASENSE_FRAME_HEADER_FIELDS


@cache
def get_crc_table() -> NDArray[np.uint32]:
    """Return the slicing table: row k holds the CRC-32 of each byte followed by k zero bytes."""
    crc = np.arange(256, dtype=np.uint32)
    table = np.empty((lib.TEASENSE_CRC_SLICES, 256), np.uint32)
    for row in table:
        for _ in range(8):
            crc = (crc >> 1) ^ ((crc & 1) * np.uint32(_CRC_POLYNOMIAL))
        row[:] = crc
    return table


def read_words(data: bytes, starts: Int64Array, word_count: int) -> NDArray[np.uint16]:
    """Return shape (len(starts), word_count): the 16-bit words at each byte offset, aligned or not."""
    byte_count = 2 * word_count
    sliding_view: NDArray[Any] = np.ndarray(len(data) - byte_count + 1, f"V{byte_count}", data, strides=(1,))
    words: NDArray[np.uint16] = sliding_view[starts].view("<u2")
    return words.reshape(-1, word_count)


@dataclass(frozen=True, eq=False)
class Frames:
    """A batch of frames, one array element per frame. Payloads are offsets into `data`, not copies."""

    data: bytes
    payload_starts: Int64Array
    payload_sizes: Int64Array
    kinds: Int64Array
    sequences: Int64Array
    ticks: Int64Array
    ends: Int64Array  # The exclusive end of each frame, as an offset into the latest received bytes.
    prefixes: Int64Array  # Shape (3, frames): the first 16-bit words of each payload; -1 beyond its end.

    def get_payloads(self, indices: Int64Array) -> list[bytes]:
        starts, sizes = self.payload_starts[indices].tolist(), self.payload_sizes[indices].tolist()
        return [self.data[start : start + size] for start, size in zip(starts, sizes, strict=True)]


class FrameScanner:
    """Buffers at most one incomplete frame, and returns each frame as soon as its last byte arrives."""

    def __init__(self, skipped: SkippedInput) -> None:
        self._skipped = skipped
        self._buffer = b""
        self._crc_table = ffi.from_buffer("uint32_t[]", get_crc_table())
        self._counts = ffi.new("size_t[2]")

    def scan(self, received: bytes) -> Frames | None:
        data = self._buffer + received
        data_pointer = ffi.from_buffer("uint8_t[]", data)
        starts = ffi.from_buffer("int64_t[]", np.empty(len(data) // (HEADER_SIZE + CRC_SIZE) + 1, np.int64))
        frame_count = lib.teasense_scan_frames(
            data_pointer,
            len(data),
            self._crc_table,
            starts,
            len(starts),
            self._counts,
            self._counts + 1,
        )
        consumed_bytes, damaged_count = self._counts
        self._buffer = data[consumed_bytes:]
        self._skipped.add(DAMAGED_FRAMES, damaged_count)
        if not frame_count:
            self._skipped.add(STRAY_BYTES, consumed_bytes)
            return None
        fields = np.empty((_HEADER_FIELD_COUNT + lib.TEASENSE_FRAME_PREFIX_WORDS, frame_count), np.int64)
        lib.teasense_read_frame_fields(
            data_pointer, starts, frame_count, ffi.from_buffer("int64_t[]", fields)
        )
        payload_starts, sizes, ends, kinds, sequences, ticks = fields[:_HEADER_FIELD_COUNT]
        framed_bytes = int(sizes.sum()) + frame_count * (HEADER_SIZE + CRC_SIZE)
        self._skipped.add(STRAY_BYTES, consumed_bytes - framed_bytes)
        if buffered_size := len(data) - len(received):
            ends -= buffered_size
        return Frames(
            data, payload_starts, sizes, kinds, sequences, ticks, ends, fields[_HEADER_FIELD_COUNT:]
        )

    def finish(self) -> None:
        """End the stream, and count an incomplete frame as damaged."""
        self._skipped.add(DAMAGED_FRAMES, int(bool(self._buffer)))
        self._skipped.add(STRAY_BYTES, len(self._buffer))
        self._buffer = b""
