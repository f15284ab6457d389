"""A pin that is high or low: a passive infrared module, a switch or a button."""

import os
import sys

from machine import Pin, mem32

from teasense_board.sensors import Channel, Sensor

if sys.implementation.name != "micropython":
    from array import array

    from teasense_board.cpython import micropython, ptr16


class _Input:
    def __init__(self, pin: Pin) -> None:
        self._read_pin = pin.value

    @micropython.viper
    def read(self, samples: ptr16, offset: int) -> bool:
        samples[offset] = int(self._read_pin())
        return False


class GatedInput:
    """The workaround of erratum RP2350-E9: the pad's input buffer is enabled only during a read.

    While enabled, it leaks more current than the pull-down sinks, and holds a released pin at about 2.2 V.
    """

    def __init__(self, pin: Pin, pad_address: int) -> None:
        self._read_pin = pin.value
        self._set_address, self._clear_address = pad_address + 0x2000, pad_address + 0x3000  # Atomic aliases.
        mem32[self._clear_address] = 0x40  # IE

    def read(self, samples: "array[int]", offset: int) -> bool:
        mem32[self._set_address] = 0x40
        samples[offset] = self._read_pin()
        mem32[self._clear_address] = 0x40
        return False


def create_switch_sensor(name: str, rate_hz: float, pin: int, pull: str) -> Sensor:
    input_pin = Pin(pin, Pin.IN, {"up": Pin.PULL_UP, "down": Pin.PULL_DOWN}.get(pull))
    channels = [Channel(name, binary=True)]
    if pull != "up" and "RP2350" in os.uname().machine:
        return Sensor(channels, rate_hz, GatedInput(input_pin, 0x40038004 + 4 * pin).read)  # In PADS_BANK0.
    return Sensor(channels, rate_hz, _Input(input_pin).read)
