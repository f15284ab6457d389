import struct
from array import array

import numpy as np
import pytest

from teasense_board.drivers import lsm6ds
from teasense_board.drivers.bmp280 import Bmp280
from teasense_board.drivers.mpu6050 import Mpu6050

# The worked example in section 3.12 of the BMP280's datasheet.
CALIBRATION = (27504, 26435, -1000, 36477, -10685, 3024, 2855, 140, -7, 15500, -14600, 6000)


class FakeI2cBus:
    """An I2C bus with one chip, whose registers are plain memory."""

    pin_names = "GP4 and GP5"

    def __init__(self, address):
        self.address, self.memory, self.transfer_count = address, bytearray(256), 0

    def read_into(self, address, register, data):
        self.transfer_count += 1
        if address != self.address:
            raise OSError(5)
        data[:] = self.memory[register : register + len(data)]

    def write(self, address, register, data):
        assert address == self.address
        self.memory[register] = data[0]

    def clear(self):
        pass


def read_sensor(sensor):
    samples = array("H", [0] * len(sensor.channels))
    if sensor.read(samples, 0):
        return None
    return [
        sample * channel.scale + channel.offset
        for sample, channel in zip(samples, sensor.channels, strict=True)
    ]


def read_barometer(raw_pressure, raw_temperature, calibration=CALIBRATION):
    bus = FakeI2cBus(0x77)
    bus.memory[0xD0] = 0x58
    bus.memory[0x88:0xA0] = struct.pack("<HhhHhhhhhhhh", *calibration)
    bus.memory[0xF7:0xFD] = (raw_pressure << 28 | raw_temperature << 4).to_bytes(6)
    return read_sensor(Bmp280(bus, (0x76, 0x77), 2).create_sensor("", pytest.fail))


def compensate_in_floats(raw_pressure, raw_temperature):
    t1, t2, t3, p1, p2, p3, p4, p5, p6, p7, p8, p9 = CALIBRATION
    fine = (raw_temperature / 16384 - t1 / 1024) * t2 + (raw_temperature / 131072 - t1 / 8192) ** 2 * t3
    temperature_delta = fine / 2 - 64000
    offset = (temperature_delta**2 * p6 / 32768 + temperature_delta * p5 * 2) / 4 + p4 * 65536
    gain = (1 + (p3 * temperature_delta**2 / 524288 + p2 * temperature_delta) / 524288 / 32768) * p1
    uncorrected = (1048576 - raw_pressure - offset / 4096) * 6250 / gain
    return (
        uncorrected + (p9 * uncorrected**2 / 2**31 + uncorrected * p8 / 32768 + p7) / 16
    ) / 100, fine / 5120


def create_mpu6050(rate_hz=100, chip_id=0x68):
    bus, messages = FakeI2cBus(0x68), []
    bus.memory[0x75] = chip_id
    bus.memory[0x3B:0x49] = struct.pack(">7h", 4096, -2048, -32768, 99, 328, -1, 32767)
    return bus, Mpu6050(bus, (0x68, 0x69), rate_hz).create_sensor("", messages.append), messages


def test_bmp280_matches_datasheet_example():
    hectopascals, celsius = read_barometer(415148, 519888)
    assert celsius == pytest.approx(25.08)
    assert hectopascals == pytest.approx(1006.5327, abs=0.0125)


def test_bmp280_is_within_3_pa_of_float_formula():
    raw_pairs = np.random.default_rng(0).integers((250_000, 315_000), (850_000, 710_000), (2000, 2)).tolist()
    in_range = [raw for raw in raw_pairs if 301 < compensate_in_floats(*raw)[0] < 1100]
    assert len(in_range) > 1000
    errors = np.abs([np.subtract(read_barometer(*raw), compensate_in_floats(*raw)) for raw in in_range]).max(
        axis=0
    )
    assert (errors < (0.03, 0.01)).all()


@pytest.mark.parametrize(
    "case", [(0x80000, 0x80000), (0, 519888), (415148, 0xFFFFF), (415148, 519888, (0,) * 12)]
)
def test_bmp280_invalid_data_gives_no_reading(case):
    assert read_barometer(*case) is None


def test_mpu6050_scales_signed_readings():
    _, sensor, messages = create_mpu6050()
    assert [channel.name for channel in sensor.channels] == [
        "acc_x",
        "acc_y",
        "acc_z",
        "gyro_x",
        "gyro_y",
        "gyro_z",
    ]
    assert read_sensor(sensor) == pytest.approx([1, -0.5, -8, 10, -1 / 32.8, 32767 / 32.8])
    assert not messages


@pytest.mark.parametrize(("rate_hz", "setting"), [(200, 2), (100, 3), (50, 4), (25, 5), (10, 6), (1, 6)])
def test_mpu6050_low_pass_filter_follows_rate(rate_hz, setting):
    assert create_mpu6050(rate_hz)[0].memory[0x1A] == setting


def test_chip_with_wrong_id_is_never_written():
    bus, sensor, messages = create_mpu6050(chip_id=0x12)
    before = bytes(bus.memory)
    assert not any(read_sensor(sensor) for _ in range(300))
    assert messages == [sensor.last_error] == ["mpu6050 on GP4 and GP5 is another chip, with the ID 0x12"]
    assert bus.memory == before


@pytest.mark.parametrize("chip_id", [0x70, 0x98])
def test_mpu6050_clone_is_read_with_accelerometer_filter(chip_id):
    bus, sensor, messages = create_mpu6050(chip_id=chip_id)
    assert read_sensor(sensor)[:4] == pytest.approx([1, -0.5, -8, 10])
    assert bus.memory[0x1D] == bus.memory[0x1A] == 3
    assert not messages


def test_mpu6050_clone_with_reset_range_is_reconfigured():
    bus, sensor, _ = create_mpu6050(chip_id=0x70)
    bus.memory[0x1C] = 0
    assert read_sensor(sensor) is None
    assert [read_sensor(sensor) for _ in range(20)][-1]
    assert bus.memory[0x1C] == 0x10


@pytest.mark.parametrize(
    ("chip_id", "rate_hz", "rate_code"), [(0x69, 1, 3), (0x6A, 50, 4), (0x6B, 100, 5), (0x6C, 200, 6)]
)
def test_lsm6ds_scales_signed_readings(chip_id, rate_hz, rate_code):
    bus = FakeI2cBus(0x6B)
    bus.memory[0x0F] = chip_id
    bus.memory[0x22:0x2E] = struct.pack("<6h", 1000, -1, 0, 4098, -2049, -32768)
    sensor = lsm6ds.Driver(bus, (0x6A, 0x6B), rate_hz).create_sensor("", pytest.fail)
    assert read_sensor(sensor) == pytest.approx([1, -0.5, -7.995, 35, -0.035, 0], abs=0.001)
    assert list(bus.memory[0x10:0x13]) == [rate_code << 4 | 0x0C, rate_code << 4 | 0x08, 0x44]


def test_transient_bus_error_loses_one_reading():
    bus, sensor, messages = create_mpu6050()
    assert read_sensor(sensor)
    bus.address = None
    assert not read_sensor(sensor)
    bus.address = 0x68
    assert read_sensor(sensor)
    assert not messages


def test_disconnected_chip_is_probed_each_second():
    bus, sensor, messages = create_mpu6050()
    assert read_sensor(sensor)
    bus.address, bus.transfer_count = None, 0
    assert not any(read_sensor(sensor) for _ in range(1000))
    assert bus.transfer_count == 2 + 10 * 2
    bus.address = 0x69
    assert [read_sensor(sensor) for _ in range(112)][-1]
    assert messages == ["mpu6050 on GP4 and GP5 does not answer", "mpu6050 on GP4 and GP5 answers again"]
    assert not sensor.last_error
