"""Bosch BMP280 barometer and thermometer. Datasheet BST-BMP280-DS001; compensation from section 8.2."""

import struct
import sys

from teasense_board.drivers.chip import Chip
from teasense_board.sensors import Channel

if sys.implementation.name != "micropython":
    from teasense_board.cpython import const, micropython, ptr8, ptr16

_TRIMMING = const(0x88)
_TRIMMING_FORMAT = "<HhhHhhhhhhhh"  # dig_T1 to dig_T3, then dig_P1 to dig_P9.
_CTRL_MEAS = const(0xF4)
_CONFIG = const(0xF5)

_SLEEP = const(0x00)
_MEASURE = const(0b010_101_11)  # Temperature oversampled twice and pressure 16 times, in normal mode.
_STANDBY = const(0b001_000_00)  # 62.5 ms between measurements, which makes 10 a second, and no filter.


class Bmp280(Chip):
    MODEL = "bmp280"
    ID_REGISTER = 0xD0
    IDS = (0x58, 0x60)  # The second is the BME280, which is often sold as a BMP280 and is compatible.
    DATA_REGISTER = 0xF7
    DATA_SIZE = 6

    def create_channels(self, prefix: str) -> list[Channel]:
        """The steps fit the chip's range, 300 to 1100 hPa and -40 to 85 °C, into 16 bits."""
        return [
            Channel(prefix + "pressure", "hPa", 0.0125, 300),
            Channel(prefix + "temperature", "°C", 0.01, -40),
        ]

    def configure(self) -> None:
        trimming = bytearray(struct.calcsize(_TRIMMING_FORMAT))
        self.read_registers(_TRIMMING, trimming)
        self._trimming = struct.unpack(_TRIMMING_FORMAT, trimming)
        self.write_register(_CTRL_MEAS, _SLEEP)  # In normal mode, the chip may ignore a write to its config.
        self.write_register(_CONFIG, _STANDBY)
        self.write_register(_CTRL_MEAS, _MEASURE)

    @micropython.viper
    def decode(self, data: ptr8, samples: ptr16, offset: int) -> bool:
        """After a loss of power the chip sleeps, and both its raw values are 0x80000."""
        raw_pressure = data[0] << 12 | data[1] << 4 | data[2] >> 4
        raw_temperature = data[3] << 12 | data[4] << 4 | data[5] >> 4
        if raw_pressure == 0x80000 and raw_temperature == 0x80000:
            return True
        trimming = self._trimming
        temperature_delta = (raw_temperature >> 3) - (int(trimming[0]) << 1)
        square = (temperature_delta >> 1) * (temperature_delta >> 1) >> 12
        # The datasheet's t_fine, in 1/5120 °C.
        fine = (temperature_delta * int(trimming[1]) >> 11) + (square * int(trimming[2]) >> 14)
        temperature = ((fine * 5 + 128) >> 8) + 4000
        if temperature < 0 or temperature > 12500:  # Beyond the chip's range, the sums below overflow.
            return True

        temperature_delta = (fine >> 1) - 64000
        square = (temperature_delta >> 2) * (temperature_delta >> 2) >> 11
        bias = ((square * int(trimming[8]) + (temperature_delta * int(trimming[7]) << 1)) >> 14) + (
            int(trimming[6]) << 4
        )
        # The gain keeps three bits more than the datasheet's, whose rounding makes steps of 3 Pa.
        drift = (((square >> 2) * int(trimming[5]) >> 3) + (temperature_delta >> 1) * int(trimming[4])) >> 15
        gain = (int(trimming[3]) << 3) + (drift * int(trimming[3]) >> 15)
        if gain <= 0:
            return True
        # pascals = raw * 50000 / gain, by long division.
        scaled = (0x100000 - raw_pressure - bias) * 250
        pascals = scaled // gain * 200 + scaled % gain * 200 // gain
        square = (pascals >> 3) * (pascals >> 3) >> 13
        pascals += (
            (square * int(trimming[11]) >> 12) + ((pascals >> 2) * int(trimming[10]) >> 13) + int(trimming[9])
        ) >> 4
        pressure = ((pascals - 30000) * 4 + 2) // 5
        if pressure < 0 or pressure > 0xFFFF:
            return True
        samples[offset] = pressure
        samples[offset + 1] = temperature
        return False
