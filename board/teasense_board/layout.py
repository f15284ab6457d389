"""Assigns the channels' cues to slots. Needed only while `Cues` is constructed."""

import binascii
import math
import sys

from teasense_board.bodies import BIN_COUNT, SCRATCH_SIZE, Body
from teasense_board.descriptors import AXIS_CUES, CHANNEL_CUE_COUNT, count_body_cues
from teasense_board.fixed_point import OCTAVE
from teasense_board.framing import TICK_MASK

if sys.implementation.name != "micropython":
    from teasense_board.cpython import const
    from teasense_board.sensors import Channel

_CUES_VERSION = const(1)  # Part of the checksum: increment it when a slot changes its meaning.
_MAX_RATE_HZ = const(2048)  # More would overflow a window's sums.
_MAX_SAMPLES = const(8192)  # Per second. One window of samples is buffered, in 16 KB.
_MIN_SHAPE_RATE_HZ = const(8)
_MAX_ZERO = const(1 << 19)  # In samples. A larger zero offset would overflow a level.


def compute_zero_offset(channel: "Channel") -> "int | None":
    """Return the offset, in 1024ths of a sample, that makes a mean relative to the reading 0."""
    if not channel.scale:
        return None
    zero = channel.offset / abs(channel.scale) - (0xFFFF if channel.scale < 0 else 0)
    return round(zero * 1024) if abs(zero) < _MAX_ZERO else None


def find_bodies(names: list[str]) -> list[list[int]]:
    """Return the columns of each x, y, z triad. An `acc` triad is merged with its `gyro` triad."""
    triads = {}
    for name in names:
        siblings = [name[:-1] + axis for axis in "xyz"]
        if name == siblings[0] and siblings[1] in names and siblings[2] in names:
            triads[name[:-1].strip(" _-.:/")] = [names.index(sibling) for sibling in siblings]
    for stem in sorted(triads):
        partner = "g" if stem == "a" else stem.replace("accel", "acc").replace("acc", "gyro")
        if partner != stem and partner in triads and stem in triads:
            triads[stem] += triads.pop(partner)
    return sorted(triads.values())


class Layout:
    """`starts` indexes each channel's sample buffer. `shape_offset` locates the shapes in `scratch`.

    The base vector is the first `base_size` slots, without AXIS_CUES. Stored models, labels and captures may
    have that layout, which `base_checksum` identifies.
    """

    def __init__(self, channels: "list[Channel]", dividers: list[int], tick_hz: int) -> None:
        self.starts = [0]
        self.checksum = 0
        names = []
        self.zero_offsets = [compute_zero_offset(channel) for channel in channels]
        for column, channel in enumerate(channels):
            divider = dividers[column]
            self.starts.append(self.starts[-1] + (tick_hz + divider - 1) // divider)
            text = f"{_CUES_VERSION},{channel.name},{channel.unit},{tick_hz},{divider};"
            self.checksum = binascii.crc32(text.encode(), self.checksum)
            has_shape = tick_hz >= _MIN_SHAPE_RATE_HZ * divider and self.zero_offsets[column] is not None
            names.append(channel.name.lower() if has_shape else "")
        self.checksum &= TICK_MASK
        if tick_hz > _MAX_RATE_HZ or self.starts[-1] > _MAX_SAMPLES:
            raise ValueError(f"cues take at most {_MAX_RATE_HZ} Hz, and {_MAX_SAMPLES} samples a second")
        self.shape_offset = max(SCRATCH_SIZE, tick_hz)
        self.bodies: list[Body] = []
        self.size = CHANNEL_CUE_COUNT * len(channels)
        for columns in find_bodies(names):
            log_scales = [round(math.log(abs(channels[c].scale)) / math.log(2) * OCTAVE) for c in columns]
            log_gains = [log - max(log_scales[axis // 3 * 3 :][:3]) for axis, log in enumerate(log_scales)]
            self.bodies.append(
                Body(columns, [self.shape_offset + BIN_COUNT * c for c in columns], log_gains, self.size)
            )
            self.size += count_body_cues(len(columns))
        self.base_checksum, self.base_size = self.checksum, self.size
        for body in self.bodies:
            if len(body.columns) == 3:
                body.axis_slot = self.size
                self.size += 3 * len(AXIS_CUES)
                self.checksum = binascii.crc32(b"axis cues;", self.checksum) & TICK_MASK
