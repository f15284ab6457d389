"""A voltage on an ADC pin, and the chip's own thermometer. RP2040 datasheet, section 4.9."""

import sys

from machine import ADC, Pin

from teasense_board.sensors import Channel, Sensor

if sys.implementation.name != "micropython":
    from teasense_board.cpython import micropython, ptr16

VOLTS_PER_STEP = 3.3 / 65535
# The thermometer is a diode: 0.706 V at 27 °C, falling by 1.721 mV a degree.
_DEGREES_PER_VOLT = -1 / 0.001721
_DEGREES_AT_0_V = 27 - 0.706 * _DEGREES_PER_VOLT


class _Input:
    def __init__(self, adc: ADC) -> None:
        self._read_adc = adc.read_u16

    @micropython.viper
    def read(self, samples: ptr16, offset: int) -> bool:
        samples[offset] = int(self._read_adc())
        return False


def create_voltage_sensor(name: str, rate_hz: float, pin: int) -> Sensor:
    return Sensor([Channel(name, "V", VOLTS_PER_STEP)], rate_hz, _Input(ADC(Pin(pin))).read)


def create_temperature_sensor(name: str, rate_hz: float) -> Sensor:
    channel = Channel(name, "°C", VOLTS_PER_STEP * _DEGREES_PER_VOLT, _DEGREES_AT_0_V)
    return Sensor([channel], rate_hz, _Input(ADC(ADC.CORE_TEMP)).read)
