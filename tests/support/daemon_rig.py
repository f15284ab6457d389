"""A simulated board on a real pty, and a real daemon process, for benchmarks and tests."""

import os
import pty
import select
import subprocess
import sys
import termios
import threading
import time
import tty
from array import array
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

import numpy as np

from teasense.daemon.client import connect
from teasense.protocol.link import STREAM_COMMAND
from teasense.protocol.timing import SECOND_US
from teasense.sources.timing import DaemonTiming
from teasense.sources.virtual_board import FirmwareSimulator
from teasense.storage import NoProfileError
from teasense_board.framing import SAMPLES
from teasense_board.sensors import Channel, Sensor

CHANNEL_NAMES = ("acc_x", "acc_y", "acc_z", "gyro_x", "gyro_y", "gyro_z", "light", "temperature")
RATE_HZ = 100
FRAME_ROW_COUNT = 10
SCENE_S = 7
TIMEOUT_S = 60.0  # Reached only by a failing test.
POLL_INTERVAL_S = 0.01
DEFAULT_TIMING = DaemonTiming()
ACCELERATED_TIMING = DaemonTiming(  # For a board at ten times real time.
    profile_lock_timeout_s=0.2,
    priority_before_s=0.006,
    priority_after_s=0.015,
    reconnect_interval_s=0.025,
    max_buffer_s=0.15,
    keep_alive_s=0.1,
    port_wait_s=0.02,
)


def generate_scenes(row_count: int, channel_count: int) -> np.ndarray:
    """Return raw samples that cycle through four noisy scenes."""
    random = np.random.default_rng(0)
    scene = np.arange(row_count) // (SCENE_S * RATE_HZ) % 4
    levels, deviations = (
        random.uniform(1000, 3000, (4, channel_count)),
        random.uniform(2, 150, (4, channel_count)),
    )
    return random.normal(levels[scene], deviations[scene]).astype(np.uint16)


def create_firmware(
    names: Sequence[str] = CHANNEL_NAMES, unit: str = "V", flash_directory: str | None = None
) -> FirmwareSimulator:
    """Create the simulated firmware. It can store a model only in a `flash_directory`."""
    rows, tick = generate_scenes(4 * SCENE_S * RATE_HZ, len(names)).tolist(), 0

    def read_samples(samples: array[int], offset: int) -> None:
        nonlocal tick
        samples[offset : offset + len(names)] = array("H", rows[tick % len(rows)])
        tick += 1

    return FirmwareSimulator(
        [Sensor([Channel(name, unit, 3.3 / 4096) for name in names], RATE_HZ, read_samples)],
        None,
        flash_directory,
    )


class PtyBoard:
    """Simulated firmware on a pty. `path` is a symlink that exists while plugged, as in /dev/serial/by-id."""

    def __init__(self, path: Path, speed: float = 1.0) -> None:
        self.path = path
        self.frame_send_times: list[float] = []  # Monotonic time of each sample frame.
        self.pending_noise = b""  # Prepended to the next write.
        self._speed = speed
        self._unplugged = threading.Event()
        self._thread: threading.Thread | None = None

    def plug(self, board: FirmwareSimulator | None = None) -> Self:
        self.board = board or create_firmware()
        master, slave = pty.openpty()
        tty.setraw(slave)
        os.set_blocking(master, False)
        self.path.symlink_to(os.ttyname(slave))
        self._unplugged.clear()
        self._thread = threading.Thread(target=self._relay_data, args=(master, slave))
        self._thread.start()
        return self

    def unplug(self) -> None:
        if self._thread:
            self.path.unlink()
            self._unplugged.set()
            self._thread.join()
            self._thread = None

    def _relay_data(self, master: int, slave: int) -> None:
        # Start at the host's first byte, like a board that resets when its port opens.
        while not self._unplugged.is_set() and not select.select([master], [], [], POLL_INTERVAL_S)[0]:
            pass
        board, start_time = self.board, time.monotonic()
        while not self._unplugged.is_set():
            if board is not self.board:  # Assigning `self.board` simulates a reset.
                board, start_time = self.board, time.monotonic()
            if select.select([master], [], [], POLL_INTERVAL_S)[0]:
                board.send_input(os.read(master, 4096))
            if self._speed > 1 and board.board.streaming:  # Prevent a keep-alive timeout.
                board.send_input(STREAM_COMMAND)
            for data, _ in board.run_until(round((time.monotonic() - start_time) * self._speed * SECOND_US)):
                if data[4:5] == bytes([SAMPLES]):
                    self.frame_send_times.append(time.monotonic())
                garbage, self.pending_noise = self.pending_noise, b""
                with suppress(BlockingIOError):  # The pty buffer is full.
                    os.write(master, garbage + data)
        os.close(master)
        os.close(slave)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.unplug()


class PtySketch(PtyBoard):
    """A simulated sketch that prints three values per line. At a wrong baud rate, its output is corrupt."""

    def __init__(self, path: Path, baud_constant: int = termios.B115200) -> None:
        super().__init__(path)
        self.is_hung = False
        self._baud_constant = baud_constant

    def _relay_data(self, master: int, slave: int) -> None:
        lines = [b"%d,%d,%d\r\n" % tuple(row) for row in generate_scenes(4 * SCENE_S * RATE_HZ, 3).tolist()]
        start_time, sent_count = time.monotonic(), 0
        while not self._unplugged.wait(POLL_INTERVAL_S):
            due_count = int((time.monotonic() - start_time) * RATE_HZ)
            text = b"".join(lines[row % len(lines)] for row in range(sent_count, due_count))
            sent_count = due_count
            if termios.tcgetattr(slave)[4] != self._baud_constant:
                text = bytes(byte | 0x80 for byte in text)
            with suppress(BlockingIOError):
                os.write(master, b"" if self.is_hung else text)
        os.close(master)
        os.close(slave)


def wait_until[T](get_value: Callable[[], T]) -> T:
    """Poll `get_value` and return its first truthy result."""
    deadline = time.monotonic() + TIMEOUT_S
    while not (value := get_value()):
        assert time.monotonic() < deadline, "the condition was not met before the timeout"
        time.sleep(POLL_INTERVAL_S)
    return value


class DaemonProcess:
    """A `teasense run` process. `prelude` is Python source that runs first, for instrumentation.

    `timing_changes` replace fields of `timing`.
    """

    timing = DEFAULT_TIMING

    def __init__(
        self, profile: Path, *arguments: str | Path, prelude: str = "", **timing_changes: float
    ) -> None:
        self.profile = profile
        program = (
            f"{prelude}\nfrom teasense.cli import main, teasense\n"
            "from teasense.sources.timing import DaemonTiming\n"
            f"teasense.context_settings['obj'] = {replace(self.timing, **timing_changes)!r}\nmain()"
        )
        self.process = subprocess.Popen(
            [sys.executable, "-c", program, "run", "--profile", profile, *arguments],
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            encoding="utf-8",
            env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},
        )

    def call(self, operation: str, /, **arguments: Any) -> Any:
        with connect(self.profile) as call:
            return call(operation, arguments)

    def wait_for_status(
        self, predicate: Callable[[dict[str, Any]], object], timeout_s: float = TIMEOUT_S
    ) -> dict[str, Any]:
        """Return the daemon's first status that satisfies `predicate`."""
        deadline, status = time.monotonic() + timeout_s, None
        while time.monotonic() < deadline and self.process.poll() is None:
            with suppress(NoProfileError):  # The daemon has not created it yet.
                if (status := self.call("status"))["url"] and predicate(status):
                    return dict(status)
            time.sleep(2 * POLL_INTERVAL_S)
        self.process.kill()
        raise AssertionError(f"no status satisfied the predicate: {status}\n{self.process.communicate()[1]}")

    def wait_for_readings(self, seconds: float) -> dict[str, Any]:
        """Wait for `seconds` more of the default board's readings."""
        initial_count = self.wait_for_status(lambda status: status["connected"])["samples"]
        expected_count = initial_count + seconds * RATE_HZ * len(CHANNEL_NAMES)
        return self.wait_for_status(lambda status: status["samples"] >= expected_count, TIMEOUT_S + seconds)

    def stop(self) -> tuple[str, str]:
        """Terminate the process, and return its stdout and stderr."""
        self.process.terminate()
        return self.process.communicate(timeout=TIMEOUT_S)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with self.process:
            self.process.kill()


class AcceleratedDaemonProcess(DaemonProcess):
    timing = ACCELERATED_TIMING


def get_resident_mb(pid: int, field: str = "VmRSS") -> float:
    """Return a memory field of /proc/`pid`/status in megabytes. Linux only."""
    return int(Path(f"/proc/{pid}/status").read_text().split(f"{field}:")[1].split()[0]) * 1024 / 1e6


def get_cpu_s(pid: int) -> float:
    """Return the CPU time of all threads, including exited ones, from Linux's CPU clock ID for `pid`."""
    return time.clock_gettime(~pid << 3 | 2)
