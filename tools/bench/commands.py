"""The run time of common commands, against a Python process that only imports NumPy. Linux only."""

import os
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

from tests.support.daemon_rig import SCENE_S, DaemonProcess, PtyBoard, get_cpu_s

from .daemon.aged_profile import create_aged_profile
from .harness import TEASENSE_EXECUTABLE, RateComparison

RUN_COUNT = 21
PEER_COMMAND = (sys.executable, "-c", "import numpy")


def run_benchmarks() -> Iterator[RateComparison]:
    with tempfile.TemporaryDirectory() as directory_name:
        directory = Path(directory_name)
        yield compare_command("--help", ["--help"], directory)
        create_aged_profile(directory / "year-old", day_count=365, label_count=300)
        for age in ("new", "year-old"):
            profile = directory / age
            with PtyBoard(directory / "board").plug() as board, DaemonProcess(profile, board.path) as daemon:
                daemon.wait_for_readings(SCENE_S)
                yield from _compare_profile_commands(profile, "daemon", daemon.process.pid)
                daemon.stop()
            yield from _compare_profile_commands(profile, "no daemon")


def _compare_profile_commands(
    profile: Path, mode: str, daemon_pid: int | None = None
) -> Iterator[RateComparison]:
    for arguments in (["status"], ["label", "context 0"]):
        name = f"{arguments[0]}, {profile.name} profile, {mode}"
        yield compare_command(name, [*arguments, "--profile", str(profile)], profile.parent, daemon_pid)


def compare_command(
    name: str,
    arguments: list[str],
    directory: Path,
    daemon_pid: int | None = None,
    run_count: int = RUN_COUNT,
) -> RateComparison:
    """Compare the best run of each. Runs are interleaved, so that machine load affects both equally."""
    # The first run caches the bytecode, as installing a wheel does.
    environment = os.environ | {
        "PYTHONDONTWRITEBYTECODE": "",
        "PYTHONPYCACHEPREFIX": str(directory / "cache"),
    }
    runs = [
        (
            *_time_command([TEASENSE_EXECUTABLE, *arguments], environment, daemon_pid),
            *_time_command(PEER_COMMAND, environment, None),
        )
        for _ in range(run_count)
    ]
    teasense_cpu_s, teasense_wall_s, peer_cpu_s, peer_wall_s = map(min, zip(*runs, strict=True))
    note = f"{1e3 * teasense_wall_s:.0f} and {1e3 * peer_wall_s:.0f} ms by the wall clock"
    return RateComparison(name, "runs", 1 / teasense_cpu_s, {"import numpy": 1 / peer_cpu_s}, note)


def _time_command(
    command: Sequence[str | Path], environment: dict[str, str], daemon_pid: int | None
) -> tuple[float, float]:
    """Return the CPU time, including the daemon's during the command, and the wall-clock time, in seconds."""

    def get_total_cpu_s() -> float:
        child_usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return child_usage.ru_utime + child_usage.ru_stime + (get_cpu_s(daemon_pid) if daemon_pid else 0)

    start_cpu_s, start_time = get_total_cpu_s(), time.monotonic()
    subprocess.run(command, env=environment, capture_output=True, check=True)
    return get_total_cpu_s() - start_cpu_s, time.monotonic() - start_time
