"""`teasense run` on a simulated home through a real Mosquitto: message rate, idle CPU and memory.

Requires `mosquitto_pub` (Debian package mosquitto-clients).
"""

import json
import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from tests.support.daemon_rig import DaemonProcess, get_cpu_s, get_resident_mb
from tests.support.mosquitto import HOST, Mosquitto

from .harness import Measurement, RateComparison

IDLE_S = 10
CHANGE_COUNT, REPEAT_COUNT = 10_000, 50_000


def run_benchmarks() -> Iterator[Measurement | RateComparison]:
    for sensor_count in (25, 256):
        with tempfile.TemporaryDirectory() as directory:
            server = Mosquitto(Path(directory, "broker")).start()
            try:
                yield from _measure_daemon(server, Path(directory, "profile"), sensor_count)
            finally:
                server.stop()


def _measure_daemon(
    server: Mosquitto, profile: Path, sensor_count: int
) -> Iterator[Measurement | RateComparison]:
    name, client = f"MQTT, {sensor_count} sensors", server.listen("none")
    for index in range(sensor_count):
        client.publish(f"zigbee2mqtt/s{index}", _encode_payload(False), retain=True)
    with DaemonProcess(profile, server.url) as daemon:
        daemon.wait_for_status(lambda status: status["connected"])
        _measure_publish_cpu_s(server, daemon, [True], 1)
        start_cpu_s = get_cpu_s(pid := daemon.process.pid)
        time.sleep(IDLE_S)
        idle_cpu_fraction = (get_cpu_s(pid) - start_cpu_s) / IDLE_S
        changes = [index % 2 == 1 for index in range(CHANGE_COUNT)]
        cpu_s = _measure_publish_cpu_s(server, daemon, changes, 1 + CHANGE_COUNT)
        yield RateComparison(name, "changes", CHANGE_COUNT / cpu_s, {})
        repeats = [True] * REPEAT_COUNT + [False]
        cpu_s = _measure_publish_cpu_s(server, daemon, repeats, 2 + CHANGE_COUNT)
        yield RateComparison(name, "repeats", REPEAT_COUNT / cpu_s, {})
        peak_mb = get_resident_mb(pid, "VmHWM")
        yield Measurement(name, f"{idle_cpu_fraction:.1%} of a core when idle, {peak_mb:.0f} MB peak")


def _measure_publish_cpu_s(
    server: Mosquitto, daemon: DaemonProcess, states: list[bool], expected_sample_count: int
) -> float:
    """Publish `states` for one sensor, and return the daemon's CPU time until `expected_sample_count`."""
    command = ["mosquitto_pub", "-h", HOST, "-p", str(server.port), "-t", "zigbee2mqtt/s0", "-l"]
    start_cpu_s = get_cpu_s(daemon.process.pid)
    payloads = "".join(f"{_encode_payload(is_occupied)}\n" for is_occupied in states)
    subprocess.run(command, input=payloads, text=True, check=True)
    daemon.wait_for_status(lambda status: status["samples"] == expected_sample_count)
    return get_cpu_s(daemon.process.pid) - start_cpu_s


def _encode_payload(is_occupied: bool) -> str:
    return json.dumps({"occupancy": is_occupied, "battery": 90, "battery_low": False, "linkquality": 120})
