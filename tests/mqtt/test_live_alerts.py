"""Alerts in a real daemon, on a real broker, with a host clock that the test advances through a file."""

import json
import subprocess
import sys
import time

import pytest
from tests.support.daemon_rig import DaemonProcess, wait_until

from alert_simulation import HOUR_S, ROOMS, SOFA, format_lines, get_time, simulate_activations, write_home
from teasense.console.status_text import format_status_rows

BATHROOM_TIME = get_time(12, 10)
ROOM = "Bath $(touch injected) {{ 1 }}"
# `time.time` approaches the file's value in steps that are too short to be outages, unless `jump` exists.
CLOCK_PRELUDE = """
import pathlib, types
from teasense.sources.mqtt import event_queue, home
home.POLL_TIMEOUT_S = 0.001
path = pathlib.Path({path!r})
now = float(path.read_text())
def get_time():
    global now
    target = float(path.read_text() or now)
    now = target if path.with_name("jump").exists() else min(target, now + 59)
    return now
event_queue.time = types.SimpleNamespace(time=get_time)
"""


class Home:
    def __init__(self, directory):
        self.directory, self.profile = directory, directory / "profile"
        rooms = ROOMS | {"binary_sensor.bath": ROOM}
        self.log_path, self.rooms_path = write_home(directory, simulate_activations(12, 10), rooms)
        self.hook_path = directory / "hook"
        self.hook_path.touch()

    def set_time(self, offset_s):
        (self.directory / "time").write_text(str(BATHROOM_TIME + offset_s))

    def start_daemon(self, source, *options, prelude=""):
        hook = f'cd {self.directory}; echo "$TEASENSE_ALERT_STATE $TEASENSE_ALERT_MESSAGE" >> hook'
        return DaemonProcess(
            self.profile, source, "--rooms", self.rooms_path, "--on-alert", hook, *options, prelude=prelude
        )

    def start_mqtt_daemon(self, url):
        prelude = CLOCK_PRELUDE.format(path=str(self.directory / "time"))
        return self.start_daemon(url, "--publish", url, "--json", prelude=prelude)

    def wait_for_hook_states(self, expected_states):
        wait_until(
            lambda: [line.split()[0] for line in self.hook_path.read_text().splitlines()] == expected_states
        )


@pytest.fixture
def home(tmp_path):
    return Home(tmp_path)


def wait_for_alert_kind(listener, kind):
    wait_until(lambda: [json.loads(text)["kind"] for text in listener.get_payloads("/alert")[-1:]] == [kind])
    listener.wait_for_payload("/alert_availability", "online")


def test_silence_survives_outage_and_restart(home, mosquitto):
    replay = ["replay", home.log_path, "--rooms", home.rooms_path, "--profile", home.profile]
    subprocess.run([sys.executable, "-m", "teasense", *replay], check=True, capture_output=True)
    home.set_time(100)
    with home.start_mqtt_daemon(mosquitto.url) as daemon:
        wait_for_alert_kind(mosquitto.listen(), "ok")
        mosquitto.stop()
        daemon.wait_for_status(lambda status: not status["connected"])
        (home.directory / "jump").touch()
        home.set_time(1300)
        mosquitto.start()
        daemon.wait_for_status(lambda status: status["connected"])
        wait_for_alert_kind(listener := mosquitto.listen(), "ok")
        (home.directory / "jump").unlink()
        home.set_time(2 * HOUR_S)
        wait_for_alert_kind(listener, "silence")
        home.wait_for_hook_states(["raised"])
        lines = [json.loads(line) for line in daemon.stop()[0].splitlines()]
    [line] = [line for line in lines if "alert" in line]
    # The limit of 90 minutes, counted from the outage's end.
    assert line["time"] == "2024-01-13T11:51:40+00:00"
    assert (line["alert"]["state"], line["changed"], line["backlog"]) == ("raised", False, False)
    listener.wait_for_payload("/alert_availability", "offline")

    with home.start_mqtt_daemon(mosquitto.url) as daemon:
        status = daemon.wait_for_status(lambda status: status["connected"] and status["alerts"])
        assert format_status_rows(status)[0] == ("Alert:", line["alert"]["message"])
        wait_for_alert_kind(listener, "silence")
        listener.publish("homeassistant/binary_sensor/sofa/state", "on")
        wait_for_alert_kind(listener, "ok")
        home.wait_for_hook_states(["raised", "cleared"])
    assert ROOM in home.hook_path.read_text()
    assert not (home.directory / "injected").exists()


def test_followed_log_keeps_its_silence_across_restart(home):
    def create_prelude(uptime_s):
        """The log's idle time is `uptime_s` once the marker file exists."""
        return (
            "import os, types\nfrom teasense.sources import growing_log\n"
            f"is_idle = lambda: os.path.exists({str(home.directory / 'idle')!r})\n"
            f"growing_log.time = types.SimpleNamespace(monotonic=lambda: {uptime_s} * is_idle())"
        )

    for run_index in range(2):
        with home.start_daemon(home.log_path, prelude=create_prelude(HOUR_S)) as daemon:
            daemon.wait_for_status(lambda status: status["connected"] and status["time"])
            time.sleep(0.5)
            assert daemon.call("status")["alerts"] == []
            (home.directory / "idle").touch()
            if run_index:
                home.wait_for_hook_states(["raised"])
                with home.log_path.open("a") as file:
                    file.write(format_lines([(BATHROOM_TIME + 3 * HOUR_S, SOFA)]))
                home.wait_for_hook_states(["raised", "cleared"])
            else:
                daemon.wait_for_status(lambda status: status["time"] > "2024-01-13T10:50")
            output = daemon.stop()[0]
        (home.directory / "idle").unlink()
    assert [line.split()[1] for line in output.splitlines() if "silence:" in line] == ["ALERT", "CLEARED"]


def test_backlog_runs_the_command_only_for_active_alerts(home):
    with home.log_path.open("a") as file:
        file.write(format_lines([(BATHROOM_TIME + 3 * HOUR_S, SOFA)]))
    with home.start_daemon(home.log_path) as daemon:
        daemon.wait_for_status(lambda status: (status["time"] or "") > "2024-01-13T13")
        assert "ALERT silence" in daemon.stop()[0]
    assert home.hook_path.read_text() == ""
