"""Writes the frames of docs/protocol.md, without allocating."""

import binascii
import sys
from array import array

from teasense_board.framing import (
    CRC_SIZE,
    CUES,
    HEADER_SIZE,
    SAMPLES,
    SAMPLES_PREFIX_SIZE,
    SEQUENCE_MASK,
    SYNC,
)
from teasense_board.sampling import MAX_FRAME_SAMPLES, Sampler

if sys.implementation.name != "micropython":
    from collections.abc import Callable

    from teasense_board.cpython import micropython, ptr8, ptr16


def _build_crc_table() -> "array[int]":
    """CRC-32 in 16-bit halves, low ones first. `binascii.crc32` would allocate for most frames."""
    table = array("H", range(512))
    for byte in range(256):
        crc = binascii.crc32(bytes((byte,)), 0xFFFFFFFF) ^ 0xFFFFFFFF
        table[byte] = crc & 0xFFFF
        table[256 + byte] = crc >> 16
    return table


@micropython.viper
def _write_header(frame: ptr8, size: int, frame_type: int, sequence: int, tick: int) -> int:
    frame[2] = size & 0xFF
    frame[3] = size >> 8
    frame[4] = frame_type
    frame[5] = frame[2] ^ frame[3] ^ frame_type ^ 0xFF
    frame[6] = sequence & 0xFF
    frame[7] = sequence >> 8
    for offset in range(8, 12):
        frame[offset] = tick & 0xFF
        tick >>= 8
    return size


@micropython.viper
def _append_crc(frame: ptr8, end: int, table: ptr16) -> int:
    """Return the frame's length. Viper functions return a value because `-> None` does not compile."""
    low = 0xFFFF
    high = 0xFFFF
    for offset in range(end):
        entry = (low ^ frame[offset]) & 0xFF
        low = ((low >> 8) | ((high & 0xFF) << 8)) ^ table[entry]
        high = (high >> 8) ^ table[256 + entry]
    frame[end] = (low & 0xFF) ^ 0xFF
    frame[end + 1] = (low >> 8) ^ 0xFF
    frame[end + 2] = (high & 0xFF) ^ 0xFF
    frame[end + 3] = (high >> 8) ^ 0xFF
    return end + 4


@micropython.viper
def _copy_bytes(frame: ptr8, offset: int, data: ptr8, size: int) -> int:
    for index in range(size):
        frame[offset + index] = data[index]
    return offset + size


@micropython.viper
def _copy_words(frame: ptr8, offset: int, words: ptr16, count: int) -> int:
    for index in range(count):
        frame[offset] = words[index] & 0xFF
        frame[offset + 1] = words[index] >> 8
        offset += 2
    return offset


class Framer:
    """Builds and writes the frames, with sequence number and CRC, of the channels that `hello` describes."""

    def __init__(self, write: "Callable[[memoryview], object]", hello: bytearray) -> None:
        self.hello = hello
        self.sequence = 0
        # A frame of cues or a reply is smaller than one of samples.
        payload_capacity = max(len(hello), SAMPLES_PREFIX_SIZE + 2 * MAX_FRAME_SAMPLES)
        self._frame = bytearray(SYNC) + bytearray(HEADER_SIZE - len(SYNC) + payload_capacity + CRC_SIZE)
        # The hello's checksum, then two words.
        self._prefix = array("H", (binascii.crc32(hello) & 0xFFFF, 0, 0))
        self._write = write
        self._crc_table = _build_crc_table()
        self._views: dict[int, memoryview] = {}  # By length, because slicing allocates.

    def send_text(self, frame_type: int, tick: int, text: bytearray) -> None:
        if HEADER_SIZE + len(text) + CRC_SIZE > len(self._frame):  # Viper checks no bounds.
            raise ValueError("the text does not fit in a frame")
        self._send(frame_type, tick, _copy_bytes(self._frame, HEADER_SIZE, text, len(text)))

    def send_samples(self, sampler: Sampler, size: int) -> None:
        end = self._write_prefix(sampler.phase, sampler.buffered_ticks)
        end = _copy_bytes(self._frame, end, sampler.packed, size)
        self._send(SAMPLES, sampler.tick, end)

    def send_cues(self, cues: "array[int]", tick: int, checksum_words: "array[int]") -> None:
        """`checksum_words` is the cue layout's checksum, low word first."""
        self._send(
            CUES,
            tick,
            _copy_words(
                self._frame, self._write_prefix(checksum_words[0], checksum_words[1]), cues, len(cues)
            ),
        )

    def _write_prefix(self, first: int, second: int) -> int:
        prefix = self._prefix
        prefix[1] = first
        prefix[2] = second
        return _copy_words(self._frame, HEADER_SIZE, prefix, 3)

    def _send(self, frame_type: int, tick: int, end: int) -> None:
        _write_header(self._frame, end - HEADER_SIZE, frame_type, self.sequence, tick)
        self.sequence = (self.sequence + 1) & SEQUENCE_MASK
        end = _append_crc(self._frame, end, self._crc_table)
        if end not in self._views:
            self._views[end] = memoryview(self._frame)[:end]
        self._write(self._views[end])
