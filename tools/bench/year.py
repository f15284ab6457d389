"""CPU time and peak memory of commands on a year of simulated board and home data. Linux only.

Each command is a separate process with no daemon, so results include startup and opening the profile.
"""

import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from tests.support.daemon_rig import DaemonProcess, PtyBoard, create_firmware, get_cpu_s, get_resident_mb

from teasense import Readings, Recogniser
from teasense.core.clock import DAY_S
from teasense.homes.event_log import EventLog

from .daemon.aged_profile import create_aged_profile
from .harness import Measurement
from .home_commands import measure_usage
from .simulated_home import MEAN_GAP_S, simulate_event_log, write_event_log

DAY_COUNT, LABEL_COUNT = 365, 300
LABEL_S = 300
SCALED_PROFILE_OPTIONS = {
    "10 × contexts and labels": {"context_count": 40, "label_count": 10 * LABEL_COUNT},
    "10 × channels": {"channel_multiplier": 10},
}
CONSOLE_INPUTS = (
    *("status", "contexts", "clusters all", "ask\nstop", "why", "map", "history 1000", "transitions"),
    *("label new last 10 min", "rename new to newer", "merge newer into context 0", "undo", "forget newer"),
    *("freeze", "unfreeze"),
)


def run_benchmarks() -> Iterator[Measurement]:
    with tempfile.TemporaryDirectory() as directory_name:
        directory = Path(directory_name)
        create_aged_profile(profile := directory / "board", DAY_COUNT, label_count=LABEL_COUNT)
        yield from _measure_profile_commands(profile)
        with PtyBoard(directory / "port").plug(create_firmware(flash_directory=directory_name)) as board:
            yield _measure_command("board, push", "push", board.path, "--profile", profile)
        with PtyBoard(directory / "port").plug() as board:
            yield from _measure_daemon(profile, board.path)
        yield _measure_command(
            "board, console purge", "console", "--profile", profile, input_text="purge\nyes"
        )
        for name, options in SCALED_PROFILE_OPTIONS.items():
            create_aged_profile(directory / name, DAY_COUNT, **{"label_count": LABEL_COUNT, **options})
            yield from _measure_profile_commands(directory / name)

        home = simulate_event_log(int(DAY_COUNT * DAY_S / MEAN_GAP_S))
        log_path, rooms_path = write_event_log(home, directory)
        arguments = "discover", log_path, "--rooms", rooms_path, "--model", "adl-tm"
        yield _measure_command(f"home, discover --model adl-tm, {len(home):,} events", *arguments)
        _create_home_profile(home, profile := directory / "home")
        yield from _measure_profile_commands(profile)


def _measure_profile_commands(profile: Path) -> Iterator[Measurement]:
    for command in ("report", "export timeline", "export labels"):
        yield _measure_command(f"{profile.name}, {command}", *command.split(), "--profile", profile)
    for line in CONSOLE_INPUTS:
        name = f"{profile.name}, console {line.split()[0]}"
        yield _measure_command(name, "console", "--profile", profile, input_text=line)


def _measure_command(name: str, *arguments: str | Path, input_text: str = "") -> Measurement:
    return Measurement(name, str(measure_usage(*arguments, input_text=input_text)))


def _measure_daemon(profile: Path, port: Path) -> Iterator[Measurement]:
    """Measure the daemon's startup and page operations. Memory is the peak since the process started."""
    with DaemonProcess(profile, port) as daemon:

        def measure_since(start_cpu_s: float, name: str) -> Measurement:
            note = f"{get_cpu_s(pid) - start_cpu_s:.3f} s, {get_resident_mb(pid, 'VmHWM'):.0f} MB"
            return Measurement(f"{profile.name}, daemon, {name}", note)

        pid = daemon.process.pid
        daemon.wait_for_status(lambda status: status["connected"])
        yield measure_since(0, "start")
        daemon.wait_for_readings(2)
        timeline_calls = [
            ("timeline", {"span_s": days * DAY_S}, f"timeline of {days} d") for days in (1, 30, DAY_COUNT)
        ]
        for operation, arguments, name in [("live", {}, "live"), ("terrain", {}, "terrain"), *timeline_calls]:
            start_cpu_s = get_cpu_s(pid)
            daemon.call(operation, **arguments)
            yield measure_since(start_cpu_s, name)
        daemon.stop()


def _create_home_profile(home: EventLog, profile: Path) -> None:
    """Feed `home` in `LABEL_COUNT` blocks, and label each block's end with its most active room."""
    with Recogniser(profile) as recogniser:
        recogniser.begin(home.clock)
        for rows in np.array_split(np.arange(len(home)), LABEL_COUNT):
            times = home.times[rows]
            values = np.full((len(rows), len(home.channels)), np.nan, np.float32)
            values[np.arange(len(rows)), home.sensors[rows]] = home.on[rows]
            recogniser.feed(Readings.of(home.channels, times, values))
            room = np.bincount(home.rooms[rows[times >= times[-1] - LABEL_S]]).argmax()
            recogniser.label(f"context {room}", times[-1] - LABEL_S, times[-1] + 1)
