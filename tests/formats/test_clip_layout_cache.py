"""A file must be read alike with and without an earlier file's layout."""

import numpy as np
import pytest

from teasense import TeasenseError
from teasense.formats.clips import ClipPath, LayoutCache, read_clip_file

TIME_COLUMNS = [
    lambda rows: rows * 10,
    lambda rows: rows * 20 + 5000,
    lambda rows: rows / 50,
    lambda rows: rows * 10 + rows % 3,
    lambda rows: rows * 10 + 1.7e12,
    lambda rows: rows // 2 * 20,
    lambda rows: rows * 10 + 1e7 * (rows == rows[-1]),
    lambda rows: rows * 3600,
]
CHANNELS = [
    lambda rng, count: rng.integers(1000, size=count),
    lambda rng, count: np.arange(count),
    lambda rng, count: np.arange(count) * 10 + 0.5,
    lambda rng, count: np.arange(count) // 20,
    lambda rng, count: np.full(count, 1.7e9),
    lambda rng, count: rng.normal(size=count) * 1e39,
]
DEFECTS = ["\n", "\r", ",", "x", "-", "e", " ", '"', "\n\n", ""]


def write_file(path, header, rng, time_index, is_regular):
    rows = np.arange(rng.choice([1, 2, 3, 30, 120, 260]) if not is_regular else 50)
    columns = [TIME_COLUMNS[time_index](rows), *rng.normal(size=(3, len(rows))).round(3)]
    if not is_regular and rng.random() < 0.4:
        columns[rng.integers(1, 4)] = CHANNELS[rng.integers(len(CHANNELS))](rng, len(rows))
    text = "".join(",".join(f"{value:.15g}" for value in row) + "\n" for row in zip(*columns, strict=True))
    if not is_regular and rng.random() < 0.3:
        index = rng.choice([rng.integers(len(text)), len(text) - 1])
        text = text[:index] + rng.choice(DEFECTS) + text[index + 1 :]
    path.write_text(f"{header}\n{text}", newline=rng.choice(["\n", "\r\n"]))
    return ClipPath(path, "context")


def describe_file(clip, layouts, options):
    try:
        file = read_clip_file(clip, None, {}, layouts, **options)
    except TeasenseError as error:
        return str(error)
    readings, source = file.readings, file.source
    rows = readings.times.tobytes(), readings.values.tobytes(), readings.until
    notes = source.skipped.counts, source.metadata.uncertain_columns, source.metadata.declared_columns
    return readings.channels, rows, file.spans, source.clock, notes


@pytest.mark.parametrize(
    ("header", "time_index", "options"),
    [
        ("timestamp,accX,accY,accZ", 0, {}),
        ("time (s),x,y,z", 2, {}),
        ("timestamp,count,start,t", 4, {}),
        ("millis,a,b,c", 1, {"sensor_columns": ["a"]}),
    ],
)
def test_cached_layout_gives_the_same_result(tmp_path, header, time_index, options):
    rng, layouts, cached_count = np.random.default_rng(time_index), LayoutCache(), 0
    for index in range(100):
        path = tmp_path / rng.choice(["clip.csv", "Gyroscope.csv"])
        times = time_index if index == 0 or rng.random() < 0.6 else rng.integers(len(TIME_COLUMNS))
        clip = write_file(path, header, rng, times, is_regular=index == 0)
        cached_count += layouts.read_file(path, None) is not None
        assert describe_file(clip, layouts, options) == describe_file(clip, None, options), path.read_text()
    assert cached_count > 15


def test_rows_without_times_use_the_cached_layout(tmp_path):
    rng, layouts, options = np.random.default_rng(0), LayoutCache(), {"rate_hz": 30}
    for row_count in (40, 25):
        np.savetxt(
            path := tmp_path / "clip.csv", rng.random((row_count, 2)), "%g", ",", header="a,b", comments=""
        )
        clip = ClipPath(path, "context")
        assert describe_file(clip, layouts, options) == describe_file(clip, None, options)
        assert layouts.read_file(path, None)
