import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyarrow import csv

from teasense.formats.registry import open_recording

ROW_COUNT = 70_000  # Several chunks: only those after the first are read without text.
TICKS = np.arange(ROW_COUNT)


def read_recording(path):
    source = open_recording(path)
    blocks = list(source)
    times, values = (np.concatenate([getattr(b, name) for b in blocks]) for name in ("times", "values"))
    return times, values, source.channels, source.clock, source.skipped.lines


@pytest.mark.parametrize(
    "times",
    [
        TICKS / 10,
        np.float32(TICKS / 10),
        1_700_000_000_000 + 100 * TICKS,
        pa.array(1_700_000_000_000 + 100 * TICKS, pa.timestamp("ms")),
        pa.array(1_711_840_000_000 + 100 * TICKS, pa.timestamp("ms", "Europe/Berlin")),
        pa.array(TICKS / 10, mask=TICKS == 60_000),
    ],
    ids=["float64", "float32", "epoch", "local", "offset change", "blank row"],
)
def test_long_parquet_gives_the_readings_of_the_same_csv(tmp_path, times):
    noise = np.random.default_rng(0).normal(size=(3, ROW_COUNT))
    noise[:2, 50_000], noise[:2, 50_001] = np.nan, np.inf
    columns = noise[0], np.float32(noise[1]), np.int16(1000 * noise[2])
    arrays = [times, *(pa.array(column, mask=TICKS % 30_000 == 0) for column in columns)]
    table = pa.table(arrays, ["time", "a", "b", "c"])
    pq.write_table(table, tmp_path / "table.parquet")
    csv.write_csv(table, tmp_path / "table.csv")
    np.testing.assert_equal(
        read_recording(tmp_path / "table.parquet"), read_recording(tmp_path / "table.csv")
    )
