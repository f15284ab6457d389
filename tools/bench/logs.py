# mypy: disable-error-code="import-not-found"
"""Reading and validating a simulated home's log, against polars, which only parses it."""

from collections.abc import Callable, Iterator
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from teasense import Channel, Clock, EventLog, Readings, open_recording

from .harness import RateComparison, measure_rate
from .simulated_home import write_event_log

LINE_COUNT, SENSOR_COUNT, SENSORS_PER_ROOM = 1_000_000, 30, 5
MAX_GAP_US = 30_000_000
START_TIME = 1_704_067_200  # 1 January 2024.


def run_benchmarks() -> Iterator[RateComparison]:
    with TemporaryDirectory() as directory:
        rates = []
        for line_count in (LINE_COUNT // 10, LINE_COUNT):
            log_path, rooms_path = write_event_log(_generate_random_log(line_count), Path(directory))
            rates.append(measure_rate(partial(_read_log, log_path, rooms_path), line_count))
        small_log_rate, large_log_rate = rates
        compare_with = partial(RateComparison, "read and validate a log, 1 M lines", "lines", large_log_rate)
        yield compare_with({"teasense at 1/10 size": small_log_rate})
        for note, read in _create_polars_readers(log_path).items() if find_spec("polars") else ():
            yield compare_with({"polars": measure_rate(read, LINE_COUNT)}, note)


def _read_log(log_path: Path, rooms_path: Path) -> int:
    source = open_recording(log_path, rooms=rooms_path)
    return sum(len(block) for block in source if isinstance(block, Readings))


def _create_polars_readers(log_path: Path) -> dict[str, Callable[[], object]]:
    import polars as pl

    read = partial(
        pl.read_csv, log_path, separator="\t", has_header=False, new_columns=["time", "sensor", "state"]
    )
    return {
        "timestamps not parsed": read,
        "timestamps parsed with a given format": lambda: read().with_columns(
            pl.col("time").str.to_datetime("%Y-%m-%d %H:%M:%S%.6f", cache=False)
        ),
        "timestamps parsed with an inferred format": partial(read, try_parse_dates=True),
    }


def _generate_random_log(event_count: int) -> EventLog:
    """Return events whose sensors and states are independent and uniformly distributed."""
    rng = np.random.default_rng(0)
    times = START_TIME + np.cumsum(rng.integers(1, MAX_GAP_US, event_count)) / 1e6
    sensors = rng.integers(SENSOR_COUNT, size=event_count).astype(np.int32)
    channels = tuple(
        Channel(f"M{index:03}", binary=True, room=str(index // SENSORS_PER_ROOM))
        for index in range(SENSOR_COUNT)
    )
    return EventLog(Clock(dated=True), channels, times, sensors, rng.choice([True, False], event_count))
