"""Files that share the columns x, y and z are distinguished by the sensor in their names."""

from itertools import permutations

import numpy as np
import pytest

from teasense import Channel, Readings, Recogniser, TeasenseError, open_recording, replay

SENSORS = (
    "Accelerometer",
    "AccelerometerUncalibrated",
    "TotalAcceleration",
    "Gravity",
    "Gyroscope",
    "Magnetometer",
)


def replay_export(recogniser, path, has_elapsed_column=True):
    elapsed_s = np.arange(100) / 20
    times = [(1.7e9 + elapsed_s) * 1e9, *[elapsed_s] * has_elapsed_column]
    table = np.column_stack([*times, np.random.default_rng(0).normal(size=(100, 3))])
    header = f"time,{'seconds_elapsed,' * has_elapsed_column}z,y,x"
    np.savetxt(path, table, "%.3f", ",", header=header, comments="")
    return sum(map(len, replay(recogniser, open_recording(path))))


@pytest.mark.parametrize(
    ("first", "second"), [*permutations(SENSORS, 2), ("Magnetometer", "WatchMagnetometer")]
)
def test_other_sensor_is_rejected(tmp_path, first, second):
    with Recogniser() as recogniser:
        replay_export(recogniser, tmp_path / f"{first}.csv")
        with pytest.raises(TeasenseError, match=f"from {second}, but .* from {first}:"):
            replay_export(recogniser, tmp_path / f"{second}.csv")


def test_other_sensor_is_rejected_without_the_elapsed_column(tmp_path):
    with Recogniser() as recogniser:
        replay_export(recogniser, tmp_path / "Accelerometer.csv")
        assert replay_export(recogniser, tmp_path / "accelerometer-2.csv", has_elapsed_column=False)
        with pytest.raises(TeasenseError, match="from Gyroscope"):
            replay_export(recogniser, tmp_path / "monday_gyroscope.csv", has_elapsed_column=False)


@pytest.mark.parametrize("name", ["Accelerometer.csv", "Accelerometer (1).csv.gz", "tuesday.csv"])
def test_same_or_unidentified_sensor_is_accepted(tmp_path, name):
    with Recogniser() as recogniser:
        replay_export(recogniser, tmp_path / "Accelerometer.csv")
        assert replay_export(recogniser, tmp_path / name)


@pytest.mark.parametrize("unit", ["", "m/s^2"])
def test_profile_with_no_stored_sensor_keeps_accepting_its_file(tmp_path, unit):
    with Recogniser() as recogniser:
        recogniser.feed(Readings.of([Channel(axis, 20, unit) for axis in "xyz"], [0], [0, 0, 0]))
        replay_export(recogniser, tmp_path / "Gravity.csv")
        assert replay_export(recogniser, tmp_path / "Accelerometer.csv")
