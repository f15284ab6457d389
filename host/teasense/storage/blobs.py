"""Serialises arrays. A blob is a line of JSON, then the arrays that it references, little-endian."""

import json
import math
import zlib
from functools import lru_cache
from typing import Any

import numpy as np

from teasense.core.readings import Channel, Readings
from teasense.cues.cue import Layout, Windows
from teasense.storage.database import Database, translate_decode_errors

_ARRAY_KEY = "$array"
_DTYPES = frozenset({"<f4", "<f8", "<i4", "<i8", "|u1", "|b1"})
CHECKSUM_SIZE = 4


def pack_blob(value: Any) -> bytes:
    """Serialise nested dicts, lists, numbers, strings and arrays."""
    return b"".join(_pack_parts(value))


def _pack_parts(value: Any) -> list[memoryview]:
    arrays: list[Any] = []

    def encode_array(array: Any) -> Any:
        if not isinstance(array, np.ndarray):
            return array.item()
        arrays.append(np.ascontiguousarray(array, array.dtype.newbyteorder("<")).reshape(-1))
        return {_ARRAY_KEY: [arrays[-1].dtype.str, array.shape]}

    return [memoryview(part) for part in (json.dumps(value, default=encode_array).encode() + b"\n", *arrays)]


def append_checksum(blob: bytes) -> bytes:
    """Append the CRC-32 of `blob`, since a corrupted weight is otherwise undetectable."""
    return blob + zlib.crc32(blob).to_bytes(CHECKSUM_SIZE, "little")


@translate_decode_errors()
def verify_checksum(stored: bytes) -> bytes:
    if append_checksum(blob := stored[:-CHECKSUM_SIZE]) != stored:
        raise ValueError("the checksum does not match")
    return blob


@translate_decode_errors()
def unpack_blob(blob: bytes) -> Any:
    offset = blob.find(b"\n") + 1

    def decode_array(fields: dict[str, Any]) -> Any:
        nonlocal offset
        if _ARRAY_KEY not in fields:
            return fields
        dtype, shape = fields[_ARRAY_KEY]
        if dtype not in _DTYPES or min(shape, default=0) < 0:
            raise ValueError(f"invalid array dtype {dtype} or shape {shape}")
        array = np.frombuffer(blob, dtype, math.prod(shape), offset).reshape(shape).copy()
        offset += array.nbytes
        return array

    value = json.loads(blob[:offset], object_hook=decode_array)
    if offset != len(blob):
        raise ValueError("a blob is longer than its arrays")
    return value


@lru_cache(maxsize=4)
def _encode_channels(channels: tuple[Channel, ...]) -> str:
    return json.dumps({"channels": [channel.to_json() for channel in channels]})


class BlockCodec:
    """Encodes a block of readings or cues as the id of a shared layout and a blob."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._layout_cache: dict[str, Any] = {}

    def encode(self, block: Readings | Windows) -> tuple[int, bytes]:
        layout, parts = self.encode_parts(block)
        return layout, b"".join(parts)

    def encode_parts(self, block: Readings | Windows) -> tuple[int, list[memoryview]]:
        """Like `encode`, but the blob is in parts that share the block's memory."""
        arrays: dict[str, Any] = {"times": block.times, "values": block.values}
        if isinstance(block, Windows):
            return self._get_layout_id(json.dumps(block.layout.to_json())), _pack_parts(
                arrays | {"elapsed_s": block.elapsed_s}
            )
        if np.isnan(block.values.min(initial=0)):
            present = ~np.isnan(block.values)
            arrays |= {"present": np.packbits(present), "values": block.values[present]}
        return self._get_layout_id(_encode_channels(block.channels)), _pack_parts(arrays)

    @translate_decode_errors()
    def decode_readings(self, layout: int, blob: bytes) -> Readings:
        channels, stored = self._load_layout(layout), unpack_blob(blob)
        values = stored["values"]
        if "present" in stored:
            values = np.full((len(stored["times"]), len(channels)), np.nan, np.float32)
            present = np.unpackbits(stored["present"], count=values.size).view(bool)
            values[present.reshape(values.shape)] = stored["values"]
        return Readings(channels, stored["times"], values)

    @translate_decode_errors()
    def decode_windows(self, layout: int, blob: bytes) -> Windows:
        stored = unpack_blob(blob)
        return Windows(self._load_layout(layout), stored["times"], stored["elapsed_s"], stored["values"])

    def _get_layout_id(self, description: str) -> int:
        layout_id = self._database.fetch_value("SELECT id FROM layouts WHERE description = ?", description)
        return int(
            layout_id or self._database.execute("INSERT INTO layouts (description) VALUES (?)", description)
        )

    def _load_layout(self, layout: int) -> Any:
        """Return the same object for equal layouts, so that callers can compare by identity."""
        description = self._database.fetch_value("SELECT description FROM layouts WHERE id = ?", layout)
        if description not in self._layout_cache:
            fields = json.loads(description)
            if "channels" in fields:
                self._layout_cache[description] = tuple(map(Channel.from_json, fields["channels"]))
            else:
                self._layout_cache[description] = Layout.from_json(fields)
        return self._layout_cache[description]
