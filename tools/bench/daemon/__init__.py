"""The daemon on a simulated board with 8 channels at 100 Hz. Linux only; it takes 25 minutes."""

import subprocess
import sys
from collections.abc import Iterator

from ..harness import Measurement
from .live import CLIENTS, measure_backlog, measure_daemon, measure_mix

MEASUREMENT_S = 120
# (simulated days, block duration in seconds, sources)
SOAK_CASES = ((30, 120, "board"), (0.5, 1, "board"), (30, 600, "board and home"))


def run_benchmarks() -> Iterator[Measurement]:
    for name, client in CLIENTS.items():
        yield Measurement(f"daemon, {name}", measure_daemon(client, MEASUREMENT_S))
    yield Measurement("daemon, board and 300 sensors", measure_mix(MEASUREMENT_S))
    yield Measurement("daemon, board and a day's backlog of 300 sensors", measure_backlog(1))
    for day_count, block_s, sources in SOAK_CASES:
        command = [sys.executable, "-m", f"{__name__}.soak", str(day_count), str(block_s), *sources.split()]
        stages = [line.split() for line in subprocess.check_output(command, text=True).splitlines()]
        resident_mb = ", ".join(stages[index][0] for index in (4, 14, -1))
        note = f"{resident_mb} MB resident at 1/6, 1/2 and the end; {stages[-1][1]} MB on disk"
        yield Measurement(f"daemon, {sources}, {day_count} simulated days in blocks of {block_s} s", note)
