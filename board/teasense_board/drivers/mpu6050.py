"""InvenSense MPU-6050 accelerometer and gyroscope. Register map RM-MPU-6000A, revision 4.2.

Many modules sold as MPU-6050 carry a successor, with the register map RM-MPU-6500A.
"""

import sys

from teasense_board.drivers.chip import Chip

if sys.implementation.name != "micropython":
    from array import array

    from teasense_board.cpython import const, micropython, ptr8, ptr16

_SMPLRT_DIV = const(0x19)
_CONFIG = const(0x1A)
_GYRO_CONFIG = const(0x1B)
_ACCEL_CONFIG = const(0x1C)
_ACCEL_CONFIG_2 = const(0x1D)  # Only in the successors.
_PWR_MGMT_1 = const(0x6B)

_AWAKE_ON_GYRO_CLOCK = const(0x01)
_BANDWIDTHS_HZ = (184, 94, 44, 21, 10, 5)  # Of the low-pass filter, for DLPF_CFG from 1 to 6.
# Ranges that a running person does not exceed: ±8 g and ±1000 °/s.
_RANGE = const(2 << 3)


class Mpu6050(Chip):
    MODEL = "mpu6050"
    ID_REGISTER = 0x75
    IDS = (0x68, 0x70, 0x71, 0x73, 0x98)  # MPU-6050, MPU-6500, MPU-9250, MPU-9255, ICM-20689.
    DATA_REGISTER = 0x3B
    DATA_SIZE = 14  # Acceleration, temperature and rotation: seven signed words, high byte first.
    STEP_SIZES = (1 / 4096, 1 / 32.8)

    create_channels = Chip.create_imu_channels

    def configure(self) -> None:
        aliasing_count = sum(2 * bandwidth_hz > self.rate_hz for bandwidth_hz in _BANDWIDTHS_HZ)
        filter_code = min(1 + aliasing_count, len(_BANDWIDTHS_HZ))
        self.write_register(_PWR_MGMT_1, _AWAKE_ON_GYRO_CLOCK)
        self.write_register(_SMPLRT_DIV, 0)  # 1 kHz, so that a reading is never more than 1 ms old.
        self.write_register(_CONFIG, filter_code)
        self.write_register(_GYRO_CONFIG, _RANGE)
        self.write_register(_ACCEL_CONFIG, _RANGE)
        if self._id[0] != self.IDS[0]:
            self.write_register(_ACCEL_CONFIG_2, filter_code)  # Its accelerometer has a separate filter.
            self._transfer = self._transfer[:3] + (self._decode_checked,)  # noqa: RUF005

    def _decode_checked(self, data: bytearray, samples: "array[int]", offset: int) -> bool:
        """A successor may power up awake, so only its range shows that it has lost its configuration."""
        self.decode(data, samples, offset)
        self.read_registers(_ACCEL_CONFIG, self._id)
        return self._id[0] != _RANGE

    @micropython.viper
    def decode(self, data: ptr8, samples: ptr16, offset: int) -> bool:
        """After a loss of power the chip sleeps, and all its data are zero."""
        bits = data[6] | data[7]
        byte = 0
        while byte < 6:
            acceleration = data[byte] << 8 | data[byte + 1]
            rotation = data[byte + 8] << 8 | data[byte + 9]
            bits |= acceleration | rotation
            samples[offset] = acceleration ^ 0x8000
            samples[offset + 3] = rotation ^ 0x8000
            offset += 1
            byte += 2
        return bits == 0
