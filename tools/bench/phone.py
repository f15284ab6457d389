"""Reading a simulated Sensor Logger export and push, against libraries that only parse them."""

import json
from collections import Counter, deque
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pyarrow as pa
from pyarrow import csv

from teasense.formats.phone.push import PushSession, decode_message
from teasense.formats.registry import open_recording

from .harness import RateComparison, measure_rate

SENSORS = ("Accelerometer", "Gravity", "Gyroscope", "Magnetometer")
RATE_HZ, EXPORT_S, PUSH_S, REPEAT_COUNT = 100, 1800, 60, 3


def run_benchmarks() -> Iterator[RateComparison]:
    ticks, random = np.arange(RATE_HZ * EXPORT_S), np.random.default_rng(0)
    times = 1_700_000_000 * 10**9 + ticks * (10**9 // RATE_HZ)
    axes = {axis: random.normal(size=len(ticks)) for axis in "zyx"}
    table = pa.table({"time": times, "seconds_elapsed": ticks / RATE_HZ} | axes)
    with TemporaryDirectory() as directory:
        paths = [Path(directory, f"{name}.csv") for name in SENSORS]
        for path in paths:
            csv.write_csv(table, path)
        row_count, options = len(ticks) * len(SENSORS), csv.ReadOptions(use_threads=False)
        rate = measure_rate(lambda: deque(open_recording(directory), maxlen=0), row_count, REPEAT_COUNT)
        peer_rate = measure_rate(lambda: [csv.read_csv(p, options) for p in paths], row_count, REPEAT_COUNT)
    yield RateComparison("read and merge a phone's export", "rows", rate, {"pyarrow": peer_rate}, "")

    bodies = [_encode_message(i, table.slice(i * RATE_HZ, RATE_HZ).to_pylist()) for i in range(PUSH_S)]
    row_count = PUSH_S * RATE_HZ * len(SENSORS)
    rate = measure_rate(lambda: _run_session(bodies), row_count, REPEAT_COUNT)
    peer_rate = measure_rate(lambda: deque(map(json.loads, bodies), maxlen=0), row_count, REPEAT_COUNT)
    yield RateComparison("decode and merge a phone's push", "rows", rate, {"json": peer_rate}, "")


def _encode_message(index: int, rows: list[dict[str, float]]) -> bytes:
    payload = [
        {"name": name.lower(), "time": row["time"], "values": {axis: row[axis] for axis in "xyz"}}
        for name in SENSORS
        for row in rows
    ]
    return json.dumps({"messageId": index, "payload": payload}).encode()


def _run_session(bodies: list[bytes]) -> None:
    session = PushSession("", Counter())
    for second, body in enumerate(bodies):
        session.add_message(decode_message(body), second)
        session.take_output(second)
