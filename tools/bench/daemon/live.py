"""The CPU load, memory and decision latency of a daemon that reads a pty in real time."""

import json
import socket
import tempfile
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from datetime import datetime
from pathlib import Path

import numpy as np
from tests.support.daemon_rig import (
    FRAME_ROW_COUNT,
    SCENE_S,
    DaemonProcess,
    PtyBoard,
    get_cpu_s,
    get_resident_mb,
)
from tests.support.mosquitto import Mosquitto

from teasense.core.clock import DAY_S
from teasense.core.errors import TeasenseError
from teasense.daemon.address import HOST, read_address

SENSOR_COUNT, ROOM_COUNT, EVENT_RATE_HZ = 300, 15, 0.5  # 43,000 events a day
CLIENT_COUNT = 8
BACKLOG_TIMEOUT_S = 300.0
# Records each decision's preceding row count and monotonic time, and prints the records at exit.
# It imports the recogniser only when `run` does, because the order of imports affects the memory.
_INSTRUMENTATION_SCRIPT = """
import atexit, json, time
from teasense.cli import run
row_count, decision_log = 0, []
def run_instrumented(*arguments, **options):
    from teasense.daemon.lifecycle import Recogniser, run_daemon
    feed = Recogniser.feed
    def feed_and_log(self, readings):
        global row_count
        decisions = feed(self, readings)
        now = time.monotonic()
        offsets = readings.times.searchsorted(decisions.times - 1e-6).tolist()
        decision_log.extend((row_count + offset, now) for offset in offsets)
        row_count += len(readings)
        return decisions
    Recogniser.feed = feed_and_log
    run_daemon(*arguments, **options)
run.run_daemon = run_instrumented
atexit.register(lambda: print(json.dumps(decision_log)))
"""

Client = Callable[[DaemonProcess, threading.Event], None]


def send_nothing(daemon: DaemonProcess, stop_event: threading.Event) -> None:
    """The baseline: no requests."""


def request_status_repeatedly(daemon: DaemonProcess, stop_event: threading.Event) -> None:
    while not stop_event.is_set():
        with suppress(TeasenseError):
            daemon.call("status")


def send_incomplete_requests(daemon: DaemonProcess, stop_event: threading.Event) -> None:
    address = read_address(daemon.profile)
    assert address
    while not stop_event.is_set():
        with ExitStack() as stack, suppress(OSError):
            for _ in range(8):
                stack.enter_context(socket.create_connection((HOST, address.port))).send(b"POST /api/sta")
            stop_event.wait(3)


def request_clusters_repeatedly(daemon: DaemonProcess, stop_event: threading.Event) -> None:
    while not stop_event.is_set():
        with suppress(TeasenseError):
            daemon.call("clusters")


CLIENTS: dict[str, Client] = {
    "no requests": send_nothing,
    "incomplete requests": send_incomplete_requests,
    "continuous status requests": request_status_repeatedly,
    "continuous cluster requests": request_clusters_repeatedly,
}


def measure_mix(duration_s: float) -> str:
    """Return the CPU load and memory of a daemon with a board, and a home's sensors on Mosquitto."""
    random, states = np.random.default_rng(0), [False] * SENSOR_COUNT
    with ExitStack() as stack:
        directory = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        board = stack.enter_context(PtyBoard(directory / "board").plug())
        stack.callback((mosquitto := Mosquitto(directory / "mosquitto").start()).stop)
        publisher = mosquitto.listen("none")

        def toggle_sensor(index: int) -> None:
            states[index] = not states[index]
            publisher.publish(f"zigbee2mqtt/sensor_{index}", json.dumps({"occupancy": states[index]}))

        daemon = stack.enter_context(DaemonProcess(directory / "profile", board.path, mosquitto.url))
        daemon.wait_for_readings(1)
        for index in range(SENSOR_COUNT):
            toggle_sensor(index)
        daemon.wait_for_status(lambda status: len(status["channels"]) > SENSOR_COUNT)
        for index in range(2):
            daemon.wait_for_readings(SCENE_S)
            daemon.call("label", name=f"scene {index}")
        pid = daemon.process.pid
        start_time, start_cpu_s = time.monotonic(), get_cpu_s(pid)
        while (elapsed_s := time.monotonic() - start_time) < duration_s:
            time.sleep(random.exponential(1 / EVENT_RATE_HZ))
            toggle_sensor(int(random.integers(SENSOR_COUNT)))
        cpu_fraction = (get_cpu_s(pid) - start_cpu_s) / elapsed_s
        resident_mb, peak_mb = get_resident_mb(pid), get_resident_mb(pid, "VmHWM")
    return f"{cpu_fraction:.2%} of a core, {resident_mb:.0f} MB resident, {peak_mb:.0f} MB peak"


def measure_backlog(day_count: float, sensor_count: int = SENSOR_COUNT, has_board: bool = True) -> str:
    """Return the CPU time and memory in which a daemon reads the existing events of a home's log."""
    random, event_count = np.random.default_rng(0), round(day_count * DAY_S * EVENT_RATE_HZ)
    times = np.sort(time.time() - random.uniform(0, day_count * DAY_S, event_count))
    events = zip(times.tolist(), random.integers(2 * sensor_count, size=event_count).tolist(), strict=True)
    lines = (
        f"{datetime.fromtimestamp(event_time)} M{code // 2:03} {'ON' if code % 2 else 'OFF'}\n"
        for event_time, code in events
    )
    with tempfile.TemporaryDirectory() as directory, PtyBoard(Path(directory, "board")).plug() as board:
        (log_path := Path(directory, "home.txt")).write_text("".join(lines))
        with DaemonProcess(Path(directory, "profile"), *[board.path] * has_board, log_path) as daemon:
            # The board's samples are buffered until the backlog ends.
            daemon.wait_for_status(lambda status: status["samples"] >= event_count, BACKLOG_TIMEOUT_S)
            pid = daemon.process.pid
            resident_mb, peak_mb = get_resident_mb(pid), get_resident_mb(pid, "VmHWM")
            return f"{get_cpu_s(pid):.1f} s of CPU, {resident_mb:.0f} MB resident, {peak_mb:.0f} MB peak"


def measure_daemon(client: Client, duration_s: float) -> str:
    """Return a summary. Latency is from the board's write of a window's last frame to its decision."""
    with (
        tempfile.TemporaryDirectory() as directory,
        PtyBoard(Path(directory, "board")).plug() as board,
        DaemonProcess(Path(directory, "profile"), board.path, prelude=_INSTRUMENTATION_SCRIPT) as daemon,
    ):
        for index in range(2):
            daemon.wait_for_readings(SCENE_S)
            daemon.call("label", name=f"scene {index}")
        stop_event, pid = threading.Event(), daemon.process.pid
        threads = [threading.Thread(target=client, args=(daemon, stop_event)) for _ in range(CLIENT_COUNT)]
        for thread in threads:
            thread.start()
        start_time, start_cpu_s = time.monotonic(), get_cpu_s(pid)
        time.sleep(duration_s)
        cpu_fraction, peak_mb = (get_cpu_s(pid) - start_cpu_s) / duration_s, get_resident_mb(pid, "VmHWM")
        stop_event.set()
        for thread in threads:
            thread.join()
        assert not daemon.call("status")["damaged_frames"]
        decision_log = json.loads(daemon.stop()[0].splitlines()[-1])
    latencies_ms = [
        1e3 * (decision_time - board.frame_send_times[(row_count - 1) // FRAME_ROW_COUNT])
        for row_count, decision_time in decision_log
        if start_time < decision_time < start_time + duration_s
    ]
    median, p99 = np.percentile(latencies_ms, [50, 99])
    return (
        f"{cpu_fraction:.2%} of a core, {peak_mb:.0f} MB peak; latency of {len(latencies_ms)} decisions: "
        f"median {median:.1f} ms, p99 {p99:.1f} ms"
    )
