"""The records of a capture that hold decoded readings, from any kind of source (docs/protocol.md)."""

import json
import math
import struct
import zlib
from collections.abc import Iterator

import numpy as np

from teasense.core.clock import MAX_TIME_S
from teasense.core.readings import MAX_CHANNELS, Channel, Readings

CHANNELS, BLOCK = b"NB"
MAX_BLOCK_CELLS = 1 << 18  # Rows times columns of one record: 1 MB of values.
MAX_CHANNEL_LISTS = 8  # The latest that a block may refer to.

_BLOCK_HEADER = struct.Struct("<IId")  # CRC-32 of the channel list's record, row count, `until`


class BlockEncoder:
    def __init__(self) -> None:
        self._lists: list[tuple[tuple[Channel, ...], int]] = []  # the latest two, with their checksums

    def encode_readings(self, readings: Readings) -> Iterator[tuple[int, bytes]]:
        """Yield the kind and description of each record."""
        checksum = next((crc for channels, crc in self._lists if channels == readings.channels), None)
        if checksum is None:
            description = json.dumps([channel.to_json() for channel in readings.channels]).encode()
            self._lists = [*self._lists[-1:], (readings.channels, checksum := zlib.crc32(description))]
            yield CHANNELS, description
        step = MAX_BLOCK_CELLS // len(readings.channels)
        for first in range(0, max(1, len(readings)), step):
            part = readings[first : first + step]
            until = readings.until if first + step >= len(readings) else -math.inf
            is_present = ~np.isnan(part.values)
            arrays = part.times.astype("<f8"), np.packbits(is_present), part.values[is_present].astype("<f4")
            yield BLOCK, b"".join([_BLOCK_HEADER.pack(checksum, len(part), until), *map(bytes, arrays)])


class BlockDecoder:
    """Its methods raise ValueError, TypeError, LookupError or struct.error for a malformed record."""

    def __init__(self) -> None:
        self._lists: dict[int, tuple[Channel, ...]] = {}

    def add_channels(self, description: memoryview) -> None:
        channels = tuple(map(Channel.from_json, json.loads(bytes(description))))
        if not 1 <= len(channels) <= 8 * MAX_CHANNELS:  # A board's cues are channels too.
            raise ValueError("invalid channel count")
        self._lists.pop(checksum := zlib.crc32(description), None)
        self._lists = dict([*self._lists.items(), (checksum, channels)][-MAX_CHANNEL_LISTS:])

    def decode_readings(self, description: memoryview) -> Readings | None:
        """Return None if the record of the block's channels was lost."""
        checksum, row_count, until = _BLOCK_HEADER.unpack_from(description)
        if (channels := self._lists.get(checksum)) is None:
            return None
        if (cell_count := row_count * len(channels)) > MAX_BLOCK_CELLS:
            raise ValueError("too many rows")
        times = np.frombuffer(description, "<f8", row_count, _BLOCK_HEADER.size).astype(np.float64)
        if not ((np.abs(times) < MAX_TIME_S).all() and (abs(until) < MAX_TIME_S or until == -math.inf)):
            raise ValueError("invalid times")
        offset = _BLOCK_HEADER.size + times.nbytes
        mask = np.frombuffer(description, np.uint8, math.ceil(cell_count / 8), offset)
        is_present = np.unpackbits(mask, count=cell_count).view(np.bool_)
        present_values = np.frombuffer(description[offset + len(mask) :], "<f4")
        if len(present_values) != np.count_nonzero(is_present):
            raise ValueError("the values do not match the mask")
        values = np.full(cell_count, np.nan, np.float32)
        values[is_present] = present_values
        return Readings(channels, times, values.reshape(row_count, len(channels)), until)
