"""The loudness at an amplified microphone, from a short burst of conversions for each reading."""

import sys
import time

from machine import ADC, Pin

from teasense_board.drivers.adc import VOLTS_PER_STEP
from teasense_board.sensors import Channel, Sensor

if sys.implementation.name != "micropython":
    from array import array

    from teasense_board.cpython import const

_BURST_SIZE = const(16)
_SPACING_US = const(95)  # With the conversion, about 8 kHz: the band of speech, in a burst of 2 ms.
# The amplifier's bias is averaged over many bursts. A single burst's mean would remove all below 500 Hz.
_BIAS_BURSTS = const(16)


class _Microphone:
    def __init__(self, adc: ADC) -> None:
        self._read_adc = adc.read_u16
        self._bias = sum(self._sample_burst(0) for _ in range(_BIAS_BURSTS)) // _BIAS_BURSTS

    def read(self, samples: "array[int]", offset: int) -> None:
        """Store the mean absolute deviation from the amplifier's bias."""
        mean = self._sample_burst(self._bias)
        self._bias += (mean - self._bias) // _BIAS_BURSTS
        samples[offset] = self._mean_deviation

    def _sample_burst(self, bias: int) -> int:
        """Return the mean level, and store the mean absolute deviation from `bias`."""
        total = deviation_sum = 0
        for _ in range(_BURST_SIZE):
            level = self._read_adc()
            total += level
            deviation_sum += abs(level - bias)
            time.sleep_us(_SPACING_US)
        self._mean_deviation = deviation_sum // _BURST_SIZE
        return total // _BURST_SIZE


def create_loudness_sensor(name: str, rate_hz: float, pin: int) -> Sensor:
    return Sensor([Channel(name, "V", VOLTS_PER_STEP)], rate_hz, _Microphone(ADC(Pin(pin))).read)
