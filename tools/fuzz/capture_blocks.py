"""The fuzz target for a capture's blocks of decoded readings, below the records' checksums."""

import struct
from contextlib import suppress

import numpy as np

from teasense import Channel, Readings
from teasense.formats.capture_blocks import BlockDecoder, BlockEncoder
from tools.fuzz.target import Target

_READINGS = Readings.of(
    [Channel("a", 2), Channel("b", 1)], [0, 0.5, 1], np.array([[1, 2], [3, np.nan], [4, 5]]), 1.5
)
_CHANNELS, _BLOCK = (description for _, description in BlockEncoder().encode_readings(_READINGS))


def _check_block(data: bytes) -> None:
    decoder = BlockDecoder()
    decoder.add_channels(memoryview(_CHANNELS))
    with suppress(ValueError, struct.error):  # `CaptureFile` reports these.
        if (readings := decoder.decode_readings(memoryview(data))) is not None:
            assert readings.channels == _READINGS.channels
            assert np.isfinite(readings.times).all(), "a time is not finite"


TARGETS = {"capture_blocks": Target(lambda: [_BLOCK], _check_block)}
