# mypy: disable-error-code="import-not-found"
"""Reading and validating a CSV recording of noise, against libraries that only parse it."""

import gzip
from collections import deque
from collections.abc import Callable, Iterator
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pyarrow as pa
from pyarrow import csv

from teasense.formats.registry import open_recording

from .harness import RateComparison, measure_rate

RATE_HZ, ROW_COUNT, CHANNEL_COUNT = 100, 60_000, 8  # Ten minutes.
REPEAT_COUNT = 3
CASES = {
    "3 s": (3 * RATE_HZ, CHANNEL_COUNT, False, ".csv"),
    "10 min": (ROW_COUNT, CHANNEL_COUNT, False, ".csv"),
    "10 x rows": (10 * ROW_COUNT, CHANNEL_COUNT, False, ".csv"),
    "10 x channels": (ROW_COUNT, 10 * CHANNEL_COUNT, False, ".csv"),
    "10 x rows, gzipped": (10 * ROW_COUNT, CHANNEL_COUNT, False, ".csv.gz"),
    "10 x rows, ISO dates": (10 * ROW_COUNT, CHANNEL_COUNT, True, ".csv"),
}


def run_benchmarks() -> Iterator[RateComparison]:
    with TemporaryDirectory() as directory:
        for name, (row_count, channel_count, is_dated, suffix) in CASES.items():
            path = Path(directory, f"recording{suffix}")
            _write_recording(path, row_count, channel_count, is_dated)
            peer_rates = {
                peer: measure_rate(read, row_count, REPEAT_COUNT)
                for peer, read in _create_peer_readers(path, is_dated).items()
            }
            teasense_rate = measure_rate(partial(_read_recording, path), row_count, REPEAT_COUNT)
            note = ", ".join(f"{peer} {peer_rate / 1e6:.2f} M" for peer, peer_rate in peer_rates.items())
            yield RateComparison(f"read and validate CSV, {name}", "rows", teasense_rate, peer_rates, note)


def _read_recording(path: Path) -> object:
    source = open_recording(path)
    return source.clock, deque(source, maxlen=0)


def _create_peer_readers(path: Path, is_dated: bool) -> dict[str, Callable[[], object]]:
    """Return the peers' read functions by name. Each loads the whole file into memory."""
    readers: dict[str, Callable[[], object]] = {
        "pyarrow": partial(csv.read_csv, path, csv.ReadOptions(use_threads=False))
    }
    if find_spec("polars"):
        import polars as pl

        readers["polars"] = partial(
            pl.read_csv, path, schema_overrides={"time": pl.Datetime} if is_dated else None
        )
    return readers


def _write_recording(path: Path, row_count: int, channel_count: int, is_dated: bool) -> None:
    rng, ticks = np.random.default_rng(0), np.arange(row_count)
    times = np.datetime64("2024-03-13", "ms") + ticks * (1000 // RATE_HZ) if is_dated else ticks / RATE_HZ
    table = pa.table(
        {"time": times} | {f"ch{i}": rng.normal(size=row_count).round(3) for i in range(channel_count)}
    )
    with gzip.open(path, "wb", compresslevel=1) if path.suffix == ".gz" else path.open("wb") as file:
        csv.write_csv(table, file)
