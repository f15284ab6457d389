"""The contract that every registered reader satisfies."""

import json

import numpy as np
import pytest

from teasense import Readings, TeasenseError, open_recording
from teasense.formats.read_options import ReadOptions
from teasense.formats.registry import READERS

OPTION_VALUES = {
    "rate_hz": 10,
    "time_column": "time",
    "time_unit": "s",
    "date_order": "dmy",
    "rooms": "rooms.csv",
    "time_zone": "UTC",
    "label_columns": ["b"],
    "sensor_columns": ["b"],
}
TIMESTAMPS = [f"2024-01-09 14:30:{second:02}" for second in range(60)]
SAMPLE_TEXTS = {
    "phone export": json.dumps(
        [{"sensor": "Light", "time": f"17000000{i:02}e9", "seconds_elapsed": i, "lux": i} for i in range(60)]
    ),
    "JSON sample": '{"payload": {"interval_ms": 10, "sensors": [{"name": "a"}], "values": [1, 2, 3]}}',
    "log of sensor events": "".join(
        f"{time} M00{i % 3} {('ON', 'OFF')[i % 2]}\n" for i, time in enumerate(TIMESTAMPS)
    ),
    "CSV recording": "time,a,b\n"
    + "".join(f"{time},{i % 7}.5,{i % 5}.5\n" for i, time in enumerate(TIMESTAMPS)),
}

pytestmark = pytest.mark.parametrize("reader", READERS, ids=lambda reader: reader.name)


@pytest.fixture
def sample_path(reader, tmp_path, monkeypatch, request):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "rooms.csv").write_text("sensor,room\nM001,Hall\n")
    path = tmp_path / "sample"
    if reader.name == "capture":
        path.write_bytes(min((request.config.rootpath / "tests" / "stored").rglob("*.capture")).read_bytes())
    else:
        path.write_text(SAMPLE_TEXTS[reader.name])
    return path


def read_blocks(source):
    return [block for block in source if isinstance(block, Readings) and len(block)]


def test_sample_is_first_detected_by_its_reader(reader, sample_path):
    assert next(other for other in READERS if other.detect(sample_path)) is reader


def test_progress_runs_from_zero_to_one(reader, sample_path):
    source = reader.open(sample_path, ReadOptions())
    assert source.progress == 0
    assert read_blocks(source)
    assert source.progress == 1


def test_second_iteration_yields_the_same_readings(reader, sample_path):
    source = reader.open(sample_path, ReadOptions())
    assert source.metadata.is_file
    for first, second in zip(read_blocks(source), read_blocks(source), strict=True):
        assert first.channels == second.channels
        np.testing.assert_array_equal(first.times, second.times)
        np.testing.assert_array_equal(first.values, second.values)


def test_metadata_lists_the_yielded_commands(reader, sample_path):
    source = reader.open(sample_path, ReadOptions())
    assert source.metadata.read_commands() == [item for item in source if not isinstance(item, Readings)]


@pytest.mark.parametrize("name", OPTION_VALUES)
def test_option_is_rejected_unless_the_reader_accepts_it(reader, sample_path, name):
    options = {name: OPTION_VALUES[name]}
    [flag] = ReadOptions(**options).get_flags()
    if flag in reader.accepted_flags:
        assert read_blocks(open_recording(sample_path, **options))
    else:
        with pytest.raises(TeasenseError, match=f"not a {reader.name}: leave out {flag}"):
            open_recording(sample_path, **options)


def test_missing_file_raises_an_error_with_its_path(reader, tmp_path):
    with pytest.raises(TeasenseError, match="absent"):
        reader.open(tmp_path / "absent", ReadOptions())
