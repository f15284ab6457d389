"""Reading a long-format table, against a library that parses and pivots it."""

from collections import deque
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pyarrow as pa
from pyarrow import csv

from teasense.formats.registry import open_recording

from .harness import RateComparison, measure_rate

ROW_COUNT, SENSOR_COUNT, REPEAT_COUNT = 400_000, 8, 3


def run_benchmarks() -> Iterator[RateComparison]:
    rows = np.arange(ROW_COUNT)
    columns = {
        "time (s)": rows // SENSOR_COUNT,
        "sensor": np.strings.add("s", (rows % SENSOR_COUNT).astype(str)),
        "value": np.random.default_rng(0).normal(size=ROW_COUNT).round(3),
    }
    with TemporaryDirectory() as directory:
        csv.write_csv(pa.table(columns), path := Path(directory, "long.csv"))
        peer_rates = {}
        if find_spec("pandas"):
            import pandas as pd

            peer_rates["pandas"] = measure_rate(
                lambda: pd.read_csv(path).pivot(index="time (s)", columns="sensor", values="value"),
                ROW_COUNT,
                REPEAT_COUNT,
            )
        rate = measure_rate(lambda: deque(open_recording(path), maxlen=0), ROW_COUNT, REPEAT_COUNT)
        yield RateComparison("read and pivot a long-format CSV", "rows", rate, peer_rates)
