"""Encodes serial protocol frames with arbitrary header fields, for benchmarks and fuzzers."""

import struct
import zlib

from teasense_board.framing import SYNC


def encode_frame(kind: int, sequence: int, tick: int, payload: bytes) -> bytes:
    """Return a frame with a valid header check and CRC, as docs/protocol.md specifies."""
    header_check = len(payload) & 0xFF ^ len(payload) >> 8 ^ kind ^ 0xFF
    body = SYNC + struct.pack("<HBBHI", len(payload), kind, header_check, sequence, tick) + payload
    return body + struct.pack("<I", zlib.crc32(body))
