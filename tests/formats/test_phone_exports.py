import json
import shutil
import zipfile

import numpy as np
import pytest

from phone_examples import GRAVITY, START_S, create_annotations, simulate_sensors, write_export
from simulation import run_teasense
from teasense import Span, TeasenseError, open_recording
from teasense.cues.sensors import find_bodies
from teasense.formats.phone import recording


def read_export(path, **options):
    blocks = list(open_recording(path, **options))
    times, values = np.concatenate([b.times for b in blocks]), np.concatenate([b.values for b in blocks])
    return blocks[0].channels, times, values


def assert_same_recording(first, second):
    first, second = read_export(first), read_export(second)
    assert first[0] == second[0]
    np.testing.assert_array_equal(first[1], second[1])
    np.testing.assert_allclose(first[2], second[2], atol=1e-5)


def get_names(path):
    return [channel.name for channel in open_recording(path).metadata.channels]


def write_phyphox_table(path, titles, rows, separator=",", decimal_mark="."):
    path.parent.mkdir(exist_ok=True)
    lines = [[f'"{title}"' for title in titles]]
    lines += [[f"{v:.9E}".replace(".", decimal_mark).replace("NAN", "NaN") for v in row] for row in rows]
    path.write_text("".join(separator.join(line) + "\n" for line in lines), encoding="utf-8")


@pytest.fixture
def export(tmp_path):
    return write_export(tmp_path / "export", simulate_sensors())


def test_each_sensor_appears_once_at_its_own_rate(export):
    channels, times, values = read_export(export)
    assert [(c.name, c.rate_hz, c.unit) for c in channels[::3]] == [
        ("acc_x", 50, "m/s²"),
        ("gyro_x", 50, "rad/s"),
        ("sound", 10, "dBFS"),
    ]
    assert np.isfinite(values).sum(axis=0).tolist() == [200] * 6 + [40]
    np.testing.assert_allclose(np.nanmean(values[:, :3], axis=0), GRAVITY, atol=0.01)
    assert [body.axes for body in find_bodies(channels)] == [(0, 1, 2, 3, 4, 5)]
    assert open_recording(export).clock.format(times[:1]) == ["2023-11-15T07:13:20+09:00"]


@pytest.mark.parametrize("has_metadata", [True, False])
def test_android_and_ios_have_the_same_signs(export, tmp_path, has_metadata):
    android = write_export(tmp_path / "android", simulate_sensors(platform="android"), "android")
    for directory in [] if has_metadata else [export, android]:
        (directory / "Metadata.csv").unlink()
    assert_same_recording(export, android)


def test_standardised_ios_export_is_not_inverted(export, tmp_path):
    sensors = simulate_sensors(platform="android")
    del sensors["TotalAcceleration"]
    assert_same_recording(export, write_export(tmp_path / "standard", sensors, "ios", "true"))


@pytest.mark.parametrize("prefix", ["", "2023-11-14_22-13-20/", "a/b/"])
def test_zip_reads_as_its_directory(export, tmp_path, prefix):
    with zipfile.ZipFile(tmp_path / "export.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        for path in export.iterdir():
            archive.write(path, prefix + path.name)
            archive.writestr(f"__MACOSX/{prefix}._{path.name}", b"\0\5\26\7")
    assert_same_recording(export, tmp_path / "export.zip")


def test_json_reads_as_the_csv_export(export, tmp_path):
    sensors = {"Metadata": [{"platform": "ios", "appVersion": "1"}]} | simulate_sensors()
    rows = [{"sensor": n} | {k: str(v) for k, v in row.items()} for n in sensors for row in sensors[n]]
    (tmp_path / "export.json").write_text(json.dumps(rows))
    assert_same_recording(export, tmp_path / "export.json")


def test_block_size_does_not_change_the_readings(export, monkeypatch):
    expected = read_export(export)[2]
    monkeypatch.setattr(recording, "BLOCK_ROW_COUNT", 7)
    np.testing.assert_array_equal(read_export(export)[2], expected)


def test_empty_tables_are_listed_and_the_rest_is_read(export):
    (export / "Gravity.csv").write_text("")
    (export / "Gyroscope.csv").write_text("time,seconds_elapsed,z,y,x\n")
    assert get_names(export) == ["linear_acc_x", "linear_acc_y", "linear_acc_z", "sound"]
    assert open_recording(export).metadata.ignored_columns["Gravity.csv"] == "has no readings"


def test_export_without_readings_is_refused(tmp_path):
    with pytest.raises(TeasenseError, match="export has no readings"):
        open_recording(write_export(tmp_path / "empty", {"Gravity": []}))


def test_truncated_row_is_reported_with_its_table_and_line(export):
    with (export / "Gyroscope.csv").open("a") as file:
        file.write("17000000")
    assert open_recording(export).skipped.lines == {"too few or too many cells in Gyroscope.csv": [202]}


def test_light_that_pauses_holds_its_value(tmp_path):
    rows = [{"time": (START_S * 100 + i) * 10**7, "lux": i} for i in range(9)]
    export = write_export(tmp_path / "export", simulate_sensors() | {"Light": rows})
    assert {channel.name: channel.rate_hz for channel in read_export(export)[0]}["light"] == 0


def test_annotations_last_until_the_next_and_at_most_a_minute(tmp_path):
    annotations = create_annotations({1: '"sitting, still"', 5: "End", 6: "walking", -(10**9): "uptime"})
    export = write_export(tmp_path / "export", simulate_sensors(0, 70) | {"Annotation": annotations})
    source = open_recording(export, time_column="seconds_elapsed")
    assert source.metadata.read_annotations() == [Span(1, 5, "sitting, still"), Span(6, 66, "walking")]
    assert source.skipped.counts == {"annotation outside the recording": 1}


def test_export_teaches_and_scores_its_own_annotations(tmp_path):
    annotations = create_annotations({0: "still", 12: "shaken"})
    write_export(tmp_path / "day", simulate_sensors(0, 24) | {"Annotation": annotations})
    run_teasense("replay", "day", "--teach", "day", "--profile", "me", cwd=tmp_path)
    (tmp_path / "out.csv").write_text(run_teasense("replay", "day", "--profile", "me", cwd=tmp_path).stdout)
    scores = json.loads(run_teasense("evaluate", "out.csv", "day", "--json", cwd=tmp_path).stdout)
    assert scores["mean_recall"] > 0.8


@pytest.mark.parametrize(
    ("separator", "mark"), [(",", "."), ("\t", "."), (";", "."), ("\t", ","), (";", ",")]
)
@pytest.mark.parametrize(
    "titles",
    [
        ["Time (s)", *(f"Acceleration {axis} (m/s^2)" for axis in "xyz"), "Absolute acceleration (m/s^2)"],
        ["Time (s)", *(f"{axis} (m/s^2)" for axis in "XYZ"), "Absolute (m/s^2)"],
        ["Zeit (s)", *(f"Beschleunigung {axis} (m/s²)" for axis in "xyz"), "Betrag (m/s²)"],
    ],
)
def test_phyphox_reads_the_same_in_every_locale(tmp_path, titles, separator, mark):
    rows = [[i / 20, 0.5, -1.25, 9.5, 9.6] for i in range(40)] + [[np.nan] * 5]
    write_phyphox_table(tmp_path / "export" / "Raw Data.csv", titles, rows, separator, mark)
    channels, times, values = read_export(tmp_path / "export")
    assert [(c.name, c.rate_hz) for c in channels] == [("acc_x", 20), ("acc_y", 20), ("acc_z", 20)]
    assert (times[-1], values.tolist()) == (1.95, [[0.5, -1.25, 9.5]] * 40)


def test_title_row_and_text_column_are_skipped(tmp_path):
    (tmp_path / "Raw Data.csv").write_text("My run\nTime (s),Note,Pressure (hPa)\n0,a,990.5\n1,b,991.5\n")
    assert get_names(tmp_path) == ["pressure"]
    assert read_export(tmp_path)[2].tolist() == [[990.5], [991.5]]


def test_slow_phyphox_sensors_share_a_row(tmp_path):
    titles = ["Time (s)", *(f"{axis} (m/s^2)" for axis in "XYZ")]
    for offset_s, name in enumerate(["Accelerometer", "Linear Accelerometer", "Gravity"]):
        write_phyphox_table(
            tmp_path / f"{name}.csv", titles, [[i + offset_s / 50, 0, 0, 9] for i in range(9)]
        )
    write_phyphox_table(tmp_path / "Location.csv", ["Time (s)", "Latitude (°)"], [[0, 50], [1, 51]])
    assert get_names(tmp_path)[::3] == ["acc_x", "linear_acc_x", "gravity_x"]
    assert np.isfinite(read_export(tmp_path)[2]).sum(axis=1).tolist() == [9] * 9


@pytest.mark.parametrize(
    ("limit", "value", "message"),
    [
        ("detection.MAX_MEMBER_COUNT", 3, "members, not"),
        ("detection._MAX_INDEX_BYTES", 100, "members, listed in"),
        ("tables.MAX_EXPORT_BYTES", 3, "GB"),
    ],
)
def test_zip_over_a_limit_is_refused(export, monkeypatch, limit, value, message):
    monkeypatch.setattr(f"teasense.formats.phone.{limit}", value)
    with pytest.raises(TeasenseError, match=f"at most .*{message}"):
        open_recording(shutil.make_archive(export, "zip", export))


def test_highly_compressed_zip_is_refused(tmp_path):
    with zipfile.ZipFile(tmp_path / "export.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("Gravity.csv", b"\n" * (17 << 20))
    with pytest.raises(TeasenseError, match="200 times its size"):
        open_recording(tmp_path / "export.zip")


def test_truncated_zip_is_reported(export, tmp_path):
    with open(shutil.make_archive(export, "zip", export), "r+b") as file:
        file.truncate(2000)
    with pytest.raises(TeasenseError, match=r"export\.zip: the zip is damaged"):
        open_recording(tmp_path / "export.zip")


def test_zip_of_two_exports_is_refused(export, tmp_path):
    for name in ("monday", "tuesday"):
        shutil.copytree(export, tmp_path / "both" / name)
    with pytest.raises(TeasenseError, match="expected 1 phone export, found 2"):
        open_recording(shutil.make_archive(tmp_path / "both", "zip", tmp_path / "both"))
