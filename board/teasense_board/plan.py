"""The sensors' sampling rates, and the hello that describes them to a host. Needed only for setup."""

import json

from teasense_board.framing import PROTOCOL_VERSION
from teasense_board.sensors import FIRMWARE_VERSION, MAX_CHANNELS, MAX_CYCLE, Sensor

MAX_HELLO_SIZE = 8192  # The largest payload. It holds 64 channels, unless their names are very long.


def compute_cycle(dividers: list[int]) -> int:
    """Return the period, in ticks, of the pattern of due channels: the least common multiple."""
    cycle = 1
    for divider in dividers:
        gcd, remainder = cycle, divider
        while remainder:
            gcd, remainder = remainder, gcd % remainder
        cycle *= divider // gcd
    return cycle


class Plan:
    """The fastest sensor sets the tick, and every other is read on each `divider`th tick."""

    def __init__(self, sensors: list[Sensor]) -> None:
        self.sensors = sensors
        self.channels = [channel for sensor in sensors for channel in sensor.channels]
        if not 1 <= len(self.channels) <= MAX_CHANNELS:
            raise ValueError(f"a board has from 1 to {MAX_CHANNELS} channels")
        self.tick_hz = max(1, round(max(sensor.rate_hz for sensor in sensors)))
        self.dividers = [self._compute_divider(sensor) for sensor in sensors]
        self.channel_dividers = [self._compute_divider(sensor) for sensor in sensors for _ in sensor.channels]
        self.cycle = compute_cycle(self.dividers)
        if min(self.dividers) > 1:
            raise ValueError("the fastest sensor needs a rate of at least 1 Hz")
        if self.cycle > MAX_CYCLE:
            raise ValueError(f"the sensors' rates must line up again within {MAX_CYCLE} ticks")

    def _compute_divider(self, sensor: Sensor) -> int:
        divider = round(self.tick_hz / sensor.rate_hz) if sensor.rate_hz > 0 else 0
        # The tolerance lets 33.3 stand for a third of 100.
        if abs(divider * sensor.rate_hz - self.tick_hz) > self.tick_hz / 500:
            raise ValueError(f"the rate of {sensor.channels[0].name} must divide {self.tick_hz} Hz")
        return divider

    def encode_hello(self) -> bytearray:
        channels = [
            {
                "name": channel.name,
                "unit": channel.unit,
                "scale": channel.scale,
                "offset": channel.offset,
                "divider": self.channel_dividers[column],
                "binary": channel.binary,
            }
            for column, channel in enumerate(self.channels)
        ]
        hello = {
            "protocol": PROTOCOL_VERSION,
            "firmware": FIRMWARE_VERSION,
            "tick_hz": self.tick_hz,
            "channels": channels,
        }
        text = bytearray(json.dumps(hello, separators=(",", ":")).encode())
        if len(text) > MAX_HELLO_SIZE:
            raise ValueError("the channels' description does not fit in a frame")
        return text
