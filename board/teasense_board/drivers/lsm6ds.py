"""ST's LSM6DS accelerometers and gyroscopes, which share these registers: see the LSM6DSOX datasheet.

This is the worked example of docs/drivers.md. A copy of it also works as a user's driver.
"""

import sys

from teasense_board.drivers.chip import Chip

if sys.implementation.name != "micropython":
    from teasense_board.cpython import const, micropython, ptr8, ptr16

_CTRL1_XL = const(0x10)
_CTRL2_G = const(0x11)
_CTRL3_C = const(0x12)

_BDU_AND_IF_INC = const(0x44)  # Both bytes of a word are of one sample, and a burst advances the register.
_DATA_RATES_HZ = (52, 104, 208)  # For the codes 3 to 5 of ODR_XL and ODR_G. Code 6 is 416 Hz.
_FS_8_G = const(3 << 2)
_FS_1000_DPS = const(2 << 2)


class Driver(Chip):
    MODEL = "lsm6ds"
    ID_REGISTER = 0x0F
    IDS = (0x69, 0x6A, 0x6B, 0x6C)  # LSM6DS3 and DS33; DS3TR-C, DSL and DSM; DSR; DSO and DSOX.
    DATA_REGISTER = 0x22
    DATA_SIZE = 12  # Rotation, then acceleration: six signed words, low byte first.
    STEP_SIZES = (0.000244, 0.035)

    create_channels = Chip.create_imu_channels

    def configure(self) -> None:
        """The chip has its own clock. At twice our rate, a reading is at most half a period old."""
        rate_code = 3 + sum(rate_hz < 2 * self.rate_hz for rate_hz in _DATA_RATES_HZ)
        self.write_register(_CTRL3_C, _BDU_AND_IF_INC)
        self.write_register(_CTRL1_XL, rate_code << 4 | _FS_8_G)
        self.write_register(_CTRL2_G, rate_code << 4 | _FS_1000_DPS)

    @micropython.viper
    def decode(self, data: ptr8, samples: ptr16, offset: int) -> bool:
        """After a loss of power the chip is powered down, and all its data are zero."""
        bits = 0
        byte = 0
        while byte < 6:
            rotation = data[byte + 1] << 8 | data[byte]
            acceleration = data[byte + 7] << 8 | data[byte + 6]
            bits |= acceleration | rotation
            samples[offset] = acceleration ^ 0x8000
            samples[offset + 3] = rotation ^ 0x8000
            offset += 1
            byte += 2
        return bits == 0
