"""The interface between a driver and the firmware."""

import sys

if sys.implementation.name != "micropython":
    from array import array
    from collections.abc import Callable

FIRMWARE_VERSION = "0.1.0"
MAX_CHANNELS = 64  # More than a small board has pins and bus time for.
MAX_CYCLE = 0xFFFF  # A frame gives its phase in the cycle in 16 bits.


class Channel:
    """A reading is `sample * scale + offset`, in `unit`, where a sample runs from 0 to 65535."""

    def __init__(
        self, name: str, unit: str = "", scale: float = 1, offset: float = 0, binary: bool = False
    ) -> None:
        self.name = name
        self.unit = unit
        self.scale = scale
        self.offset = offset
        self.binary = binary


class Sensor:
    """Channels that are read together, as a chip's registers are in one transfer.

    `read(samples, offset)` stores one sample per channel in `samples[offset:]`, without allocating. If the
    sensor does not answer, it raises OSError or, which allocates nothing, returns True. While that lasts,
    a driver may give the reason in `last_error`.
    """

    def __init__(
        self, channels: list[Channel], rate_hz: float, read: "Callable[[array[int], int], bool | None]"
    ) -> None:
        self.channels = channels
        self.rate_hz = rate_hz
        self.read = read
        self.last_error = ""
