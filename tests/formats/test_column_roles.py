"""Label, row counter and extra time columns are excluded; sensor columns that resemble them are not."""

import json

import numpy as np
import pytest

from simulation import run_teasense
from teasense.core.errors import TeasenseError
from teasense.formats.registry import open_recording

ROW_INDICES = np.arange(600)
NOISE = np.random.default_rng(0).normal(size=len(ROW_INDICES)).round(3)
CODES, SWITCH = ROW_INDICES // 150, ROW_INDICES // 40 % 2


@pytest.fixture
def write_recording(tmp_path):
    def write_recording(name, values):
        rows = (f"{i / 50:.2f},{a},{b}\n" for i, a, b in zip(ROW_INDICES, NOISE, values, strict=True))
        (tmp_path / "r.csv").write_text(f"time,a,{name}\n{''.join(rows)}")
        return tmp_path / "r.csv"

    return write_recording


LABEL_COLUMN_NAMES = (
    "Room_Occupancy_Count activity_id activityID ActivityCode class TARGET y ground_truth num_people label2"
)
NON_SENSOR_COLUMNS = dict.fromkeys(LABEL_COLUMN_NAMES.split(), CODES) | {
    "sampleIndex": ROW_INDICES * 4,
    "pkt": ROW_INDICES % 16,
    "#": ROW_INDICES + 1,
    "anything": ROW_INDICES + 70,
    "sensorTime": 5000 + ROW_INDICES * 20,
    "board": 5000 + ROW_INDICES * 20 + ROW_INDICES % 3,
    "ticks": ROW_INDICES * 655,
    "dt": 20 + ROW_INDICES % 2,
    "Day of week": CODES,
    "label": 1 + CODES / 10,
    "record_id": ROW_INDICES * 7919 % 1000,
    "gesture": ROW_INDICES % 4,
}
SENSOR_COLUMNS = {
    "occupancy": SWITCH,
    "pir_occupancy_count": CODES,
    "door_state": SWITCH,
    "activity": np.abs(NOISE * 300).round(),
    "target_distance": CODES,
    "user_acceleration_x": NOISE,
    "step_count": ROW_INDICES // 25,
    "pulse_count": np.cumsum(np.where(ROW_INDICES % 9, 5, 6)),
    "humid": 40 + CODES,
    "time_of_flight": 300 + NOISE,
    "energy": ROW_INDICES * 0.37,
    "target": 20 + NOISE,
    "person": np.abs(NOISE),
    "class": np.abs(NOISE * 300).round(),
    "motor_id": NOISE,
}


@pytest.mark.parametrize("name", NON_SENSOR_COLUMNS)
def test_non_sensor_column_is_excluded_by_default(write_recording, name):
    path = write_recording(name, NON_SENSOR_COLUMNS[name])
    assert [channel.name for channel in open_recording(path).channels] == ["a"]
    assert len(open_recording(path, sensor_columns=["3"]).channels) == 2


@pytest.mark.parametrize("name", SENSOR_COLUMNS)
def test_sensor_column_is_included_by_default(write_recording, name):
    path = write_recording(name, SENSOR_COLUMNS[name])
    assert [channel.name for channel in open_recording(path).channels] == ["a", name]
    assert open_recording(path, label_columns=[name.upper()]).metadata.ignored_columns == {name: "label"}


def test_uncertain_exclusion_is_reported_with_its_option(write_recording):
    path = write_recording("people", SWITCH)
    assert "--sensor-column people" in run_teasense("inspect", path).stderr
    result = run_teasense("inspect", path, "--json", "--sensor-column", "people")
    assert (len(json.loads(result.stdout)["channels"]), result.stderr) == (2, "")


def test_switch_column_causes_no_warning(write_recording):
    assert run_teasense("inspect", write_recording("occupancy", SWITCH)).stderr == ""


def test_unknown_label_column_is_rejected(write_recording):
    with pytest.raises(TeasenseError, match="--label-column 'c' is none of the columns: time, a, b"):
        open_recording(write_recording("b", CODES), label_columns=["c"])
