"""Frames and capture records built from docs/protocol.md, sharing no code with the firmware or the host."""

import json
import struct
import zlib

import numpy as np

from teasense.core.readings import Readings

CAPTURE_V1_HEADER = b"\x89teasense capture\r\n\x1a\n\x01\x00"


def build_frame(kind, sequence, tick, payload):
    size = len(payload)
    header_checksum = size & 0xFF ^ size >> 8 ^ kind ^ 0xFF
    body = (
        b"\xf5\xc1"
        + struct.pack("<HBBHI", size, kind, header_checksum, sequence % 2**16, tick % 2**30)
        + payload
    )
    return body + struct.pack("<I", zlib.crc32(body))


def build_record(kind, description, data=b""):
    checked_bytes = kind + struct.pack("<II", len(description), len(data)) + description
    return b"\xf5REC" + struct.pack("<I", zlib.crc32(checked_bytes)) + checked_bytes + data


def write_capture_records(path, *records):
    clock = build_record(b"C", b'{"version": 1, "dated": false, "zone": "none", "offsets": []}')
    path.write_bytes(CAPTURE_V1_HEADER + clock + b"".join(records))
    return path


class SpecBoard:
    """Channel c reads (tick + 1000 c) mod 50000, so each value identifies its tick and channel."""

    def __init__(self, dividers=(1, 1), tick_hz=100, tick=0, sequence=0, **overrides):
        channels = [{"name": f"c{c}", "divider": divider} for c, divider in enumerate(dividers)]
        fields = {"protocol": 1, "tick_hz": tick_hz, "channels": channels} | overrides
        self.description = json.dumps(fields).encode()
        self.layout_id = zlib.crc32(self.description) & 0xFFFF
        self.dividers, self.tick, self.sequence = dividers, tick, sequence

    def build_frame(self, kind, payload):
        self.sequence += 1
        return build_frame(kind, self.sequence - 1, self.tick, payload)

    def build_hello(self):
        return self.build_frame(1, self.description)

    def build_samples(self, tick_count=10, words=None):
        if words is None:
            ticks = range(self.tick, self.tick + tick_count)
            words = [(t + 1000 * c) % 50000 for t in ticks for c, d in enumerate(self.dividers) if t % d == 0]
        phase = self.tick % np.lcm.reduce(self.dividers)
        data = self.build_frame(
            2, struct.pack(f"<{3 + len(words)}H", self.layout_id, phase, tick_count, *words)
        )
        self.tick += tick_count
        return data


def concatenate_readings(blocks):
    """Return the concatenated (times, values) of the `Readings` in `blocks`."""
    blocks = [block for block in blocks if isinstance(block, Readings)]
    if not blocks:
        return np.empty(0), np.empty((0, 1), np.float32)
    return np.concatenate([b.times for b in blocks]), np.concatenate([b.values for b in blocks])


def assert_same_readings(blocks, expected_blocks):
    for actual, expected in zip(
        concatenate_readings(blocks), concatenate_readings(expected_blocks), strict=True
    ):
        np.testing.assert_array_equal(actual, expected)


def receive_individually(link, reads):
    return [block for data, arrival in reads for block in link.receive(data, arrival)]
