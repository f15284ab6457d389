"""CPU time and peak memory of `alerts` and `discover` on a simulated home's year, and their scaling."""

import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from teasense.core.clock import DAY_S

from .harness import Measurement
from .simulated_home import MEAN_GAP_S, simulate_event_log, write_event_log

YEAR_DAYS, SHORT_DAYS, SCALE = 365, 73, 10
RUN_COUNT = 3
# The child reads VmHWM, since its rusage would include the peak memory inherited from its parent.
_MEASUREMENT_SCRIPT = """
import atexit, sys, time
def print_usage():
    peak_kb = open("/proc/self/status").read().split("VmHWM:")[1].split()[0]
    print(time.process_time(), peak_kb, file=sys.stderr)
atexit.register(print_usage)
from teasense.cli import main
main()
"""


class Usage(NamedTuple):
    cpu_s: float
    peak_mb: float

    def __str__(self) -> str:
        return f"{self.cpu_s:.2f} s, {self.peak_mb:.0f} MB"


def run_benchmarks() -> Iterator[Measurement]:
    if sys.platform != "linux":
        return
    year, short, long = map(_measure_commands, (YEAR_DAYS, SHORT_DAYS, SCALE * SHORT_DAYS))
    for name, usage in year.items():
        yield Measurement(f"{name}, a year of {_count_events(YEAR_DAYS):,} events", str(usage))
        time_ratio, memory_ratio = (
            large / small for large, small in zip(long[name], short[name], strict=True)
        )
        note = f"{time_ratio:.1f} × the time, {memory_ratio:.1f} × the memory"
        yield Measurement(f"{name}, {SCALE * SHORT_DAYS} days against {SHORT_DAYS}", note)


def measure_usage(*arguments: str | Path, input_text: str = "") -> Usage:
    """Run `teasense` with `arguments` in a new process. Linux only."""
    result = subprocess.run(
        [sys.executable, "-c", _MEASUREMENT_SCRIPT, *arguments],
        input=f"{input_text}\n",
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        text=True,
    )
    assert not result.returncode, f"{arguments}: {result.stderr}"
    cpu_s, peak_kb = map(float, result.stderr.split()[-2:])
    return Usage(cpu_s, peak_kb * 1024 / 1e6)


def _count_events(day_count: int) -> int:
    return int(day_count * DAY_S / MEAN_GAP_S)


def _measure_commands(day_count: int) -> dict[str, Usage]:
    with tempfile.TemporaryDirectory() as directory:
        log_path, rooms_path = write_event_log(simulate_event_log(_count_events(day_count)), Path(directory))
        commands = {
            "alerts": ["alerts"],
            "discover": ["discover"],
            "discover --report": ["discover", "--report", f"{directory}/routine.html"],
        }
        return {
            name: min(measure_usage(*arguments, log_path, "--rooms", rooms_path) for _ in range(RUN_COUNT))
            for name, arguments in commands.items()
        }
