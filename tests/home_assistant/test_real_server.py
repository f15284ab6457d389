"""A real daemon, Home Assistant and Mosquitto on loopback. The tests share one Home Assistant."""

import json
import subprocess
import sys
import time
from contextlib import contextmanager
from itertools import groupby

import numpy as np
import psutil
import pytest
from tests.support import home_assistant
from tests.support.daemon_rig import DaemonProcess, wait_until
from tests.support.mosquitto import Mosquitto

from teasense.console.status_text import format_status_rows
from teasense.formats import home_assistant_entities as reasons
from teasense.storage import Profile
from teasense.transport.home_assistant_server import TOKEN_VARIABLE

pytestmark = [pytest.mark.xdist_group("home_assistant"), pytest.mark.timeout(240)]

DAY_S = 86_400
KITCHEN, SOFA, KETTLE = "binary_sensor.pir_1", "binary_sensor.pir_2", "sensor.plug_1"
MOTION = {"device_class": "motion"}
PULSE_AGES_S = range(2 * DAY_S, 3600, -7200)
ENTITIES = {
    KITCHEN: {
        "area": "Kitchen",
        "attributes": MOTION,
        "states": [(age_s - delay_s, s) for age_s in PULSE_AGES_S for delay_s, s in ((0, "on"), (30, "off"))],
    },
    SOFA: {"area": "Lounge", "attributes": MOTION, "states": [(2 * DAY_S, "off")]},
    KETTLE: {
        "area": "Kitchen",
        "attributes": {"device_class": "power", "unit_of_measurement": "W"},
        "states": [(2 * DAY_S, "0"), (DAY_S, "1800.5"), (DAY_S - 60, "unavailable"), (DAY_S - 90, "0")],
    },
    "media_player.tv": {"area": "Lounge", "states": [(DAY_S, "playing"), (DAY_S - 600, "idle")]},
    "sensor.pir_2_level": {
        "device": "pir_2",
        "category": "diagnostic",
        "attributes": {"device_class": "battery", "unit_of_measurement": "%"},
        "states": [(DAY_S, "80")],
    },
    "binary_sensor.arbeitstag": {"platform": "workday", "states": [(DAY_S, "on")]},
    "binary_sensor.pixel_plug": {"platform": "mobile_app", "states": [(DAY_S, "on")]},
    "binary_sensor.hub_link": {"category": "diagnostic", "states": [(DAY_S, "on")]},
}
CHANNELS = [KITCHEN, SOFA, "media_player.tv", KETTLE]
PRELUDE = """
from teasense.sources.home_assistant import session
session.RECORDER_COMMIT_S, session.PING_INTERVAL_S = 2.0, 0.3  # The server commits every second.
"""


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    if not home_assistant.is_installed():
        pytest.skip("Home Assistant is not installed: run tools/home_assistant/install.sh")
    server = home_assistant.HomeAssistant(tmp_path_factory.mktemp("server"), ENTITIES).start()
    try:
        sockets = psutil.Process(server.process.pid).net_connections()
        assert {connection.laddr.ip for connection in sockets} == {home_assistant.HOST}
        yield server
    finally:
        server.stop()


@pytest.fixture
def start_daemon(server, tmp_path, monkeypatch):
    monkeypatch.setenv(TOKEN_VARIABLE, server.token)

    @contextmanager
    def start_process(*options, context_id="sensor.teasense_context"):
        with DaemonProcess(tmp_path / "profile", server.url, *options, prelude=PRELUDE) as daemon:
            daemon.wait_for_status(lambda status: status["connected"])
            wait_until(lambda: server.get_state(context_id) not in (None, "unavailable") or time.sleep(0.1))
            yield daemon
            if daemon.process.poll() is None:
                daemon.stop()

    return start_process


def read_events(profile_directory, channel_name):
    """Return the number of recordings, and the stored (time, value) rows of a channel."""
    with Profile(profile_directory) as profile:
        recordings = list(profile.recordings.find_overlapping(0, np.inf))
        blocks = [block for r in recordings for block in profile.readings.read_range(r.id, 0, np.inf)]
    rows = [
        (time, value)
        for block in blocks
        for channel, column in zip(block.channels, block.values.T, strict=True)
        for time, value in zip(block.times.tolist(), column.tolist(), strict=True)
        if channel.name == channel_name and np.isfinite(value)
    ]
    return len(recordings), rows


def send_pulse(server, entity_id):
    server.set_state(entity_id, "on")
    server.set_state(entity_id, "off")


def teach_until_recognised(server, daemon, sensor_id, context_entity_id):
    def repeat_activity():
        daemon.call("label", name=daemon.call("status")["contexts"][0])
        send_pulse(server, sensor_id)
        time.sleep(0.3)
        return server.get_state(context_entity_id) == "on"

    wait_until(repeat_activity)


def wait_for_present_context(server, daemon, entity_id):
    wait_until(lambda: server.get_state(entity_id) == daemon.call("status")["context"] or time.sleep(0.1))


def test_first_run_starts_from_the_history(server, start_daemon):
    with start_daemon("--json") as daemon:
        status = daemon.call("status")
        assert server.get_state("sensor.teasense_room") in ("Kitchen", "Lounge")
        output, stderr = daemon.process.terminate() or daemon.process.communicate()
    assert status["channels"] == CHANNELS
    assert status["excluded"][reasons.NOT_ACTIVITY] == ["binary_sensor.arbeitstag"]
    assert status["excluded"][reasons.PHONE] == ["binary_sensor.pixel_plug"]
    assert ("Left out:", f"{reasons.DIAGNOSTIC}: binary_sensor.hub_link") in format_status_rows(status)
    assert stderr.count("binary_sensor.hub_link") == 1
    assert json.loads(output.splitlines()[0])["backlog"]
    recording_count, rows = read_events(daemon.profile, KITCHEN)
    ages_s = [server.creation_time - time for time, value in rows if value]
    assert (recording_count, ages_s[: len(PULSE_AGES_S)]) == (1, pytest.approx(PULSE_AGES_S, abs=0.01))
    kettle_values = (value for _, value in read_events(daemon.profile, KETTLE)[1])
    assert [value for value, _ in groupby(kettle_values)][:3] == [0, 1800.5, 0]
    assert [value for _, value in read_events(daemon.profile, "media_player.tv")[1]] == [1, 0]
    assert server.get_state("sensor.teasense_context") == "unavailable"
    files = [file.read_bytes() for file in daemon.profile.rglob("*") if file.is_file()]
    assert server.token not in repr((status, output, stderr, files))


def test_teaching_and_restarts_without_a_broker(server, start_daemon):
    start_time = time.time()
    with start_daemon() as daemon:
        send_pulse(server, SOFA)
        server.wait_for_state("sensor.teasense_room", "Lounge")
        server.wait_for_state("input_text.teasense_teach", "")
        server.call_service("input_text.teasense_teach", "set_value", value="Thé {{ 1 }}")
        daemon.wait_for_status(lambda status: status["contexts"] == ["Thé {{ 1 }}"])
        server.wait_for_state("input_text.teasense_teach", "")
        teach_until_recognised(server, daemon, KITCHEN, "binary_sensor.teasense_context_the_1")
    send_pulse(server, SOFA)  # Only the history has this pulse.
    with start_daemon() as daemon:
        wait_for_present_context(server, daemon, "sensor.teasense_context")
        server.set_state("sensor.pir_2_level", "4")
        server.wait_for_state("sensor.teasense_alert", "low_battery")
        server.stop()
        daemon.wait_for_status(lambda status: not status["connected"] and status["source_fault"])
        server.start().restore_states()
        send_pulse(server, SOFA)
        server.set_state("sensor.pir_2_level", "90")
        server.wait_for_state("sensor.teasense_alert", "ok")
        server.wait_for_state("sensor.teasense_room", "Lounge")
        wait_until(
            lambda: server.send_request("states/input_select.teasense_teach")["attributes"]["options"][1:]
        )
        labels = daemon.call("export", what="labels")
        server.call_service("input_select.teasense_teach", "select_option", option="Thé {{ 1 }}")
        wait_until(lambda: daemon.call("export", what="labels") != labels)
        server.wait_for_state("input_select.teasense_teach", "-")
        daemon.call("rename", old="Thé {{ 1 }}", new="tea")
        server.wait_for_state("binary_sensor.teasense_context_the_1", None)
        status = daemon.wait_for_status(lambda status: reasons.OWN in status["excluded"])
        _, stderr = daemon.stop()
    assert (status["channels"], status["reconnections"], stderr.count("Retrying")) == (CHANNELS, 1, 1)
    rows = read_events(daemon.profile, SOFA)[1]
    assert [value for time, value in rows if time > start_time] == [1, 0] * 3


def test_mqtt_entities_survive_restarts_of_the_broker_and_the_server(server, start_daemon, tmp_path):
    mosquitto = Mosquitto(tmp_path / "mosquitto").start()
    try:
        server.connect_broker(mosquitto.port)
        options = "--publish", mosquitto.url, "--name", "Flat"
        with start_daemon(*options, context_id="sensor.flat_context") as daemon:
            send_pulse(server, KITCHEN)
            server.wait_for_state("sensor.flat_room", "Kitchen")
            server.wait_for_state("text.flat_teach", "")
            server.call_service("text.flat_teach", "set_value", value="{{ cook }}")
            daemon.wait_for_status(lambda status: status["contexts"] == ["{{ cook }}"])
            teach_until_recognised(server, daemon, KITCHEN, "binary_sensor.flat_context_cook")
            labels = daemon.call("export", what="labels")
            assert server.get_state("sensor.flat_last_movement").endswith(":00+00:00")
            server.wait_for_state("select.flat_teach", "-")
            server.call_service("select.flat_teach", "select_option", option="{{ cook }}")
            wait_until(lambda: daemon.call("export", what="labels") != labels)
            server.stop()
            mosquitto.restart()
            server.start().restore_states()
            wait_for_present_context(server, daemon, "sensor.flat_context")
            server.wait_for_state("sensor.flat_room", "Kitchen")
            daemon.call("rename", old="{{ cook }}", new="cooking")
            wait_until(lambda: server.get_state("binary_sensor.flat_context_cooking") in ("on", "off"))
            server.wait_for_state("binary_sensor.flat_context_cook", None)
            status = daemon.wait_for_status(
                lambda status: "binary_sensor.flat_context_cooking" in status["excluded"].get(reasons.OWN, ())
            )
        assert status["channels"] == CHANNELS
        server.wait_for_state("sensor.flat_context", "unavailable")
    finally:
        mosquitto.stop()


def test_refused_token_gives_one_message(server, tmp_path):
    (token_file := tmp_path / "token").write_text("hush-wrong\n")
    options = "--profile", tmp_path / "profile", "--token-file", token_file
    result = subprocess.run(
        [sys.executable, "-m", "teasense", "run", server.url, *options], capture_output=True, text=True
    )
    assert (result.returncode, result.stderr.count("refuses the token")) == (1, 1)
    assert "hush" not in result.stderr
    assert "Traceback" not in result.stderr


def test_token_of_an_ordinary_user_reads_but_cannot_publish(server, tmp_path, monkeypatch):
    monkeypatch.setenv(TOKEN_VARIABLE, server.user_token)
    with DaemonProcess(tmp_path, server.url, prelude=PRELUDE) as daemon:
        daemon.wait_for_status(lambda s: s["connected"] and "administrator" in (s["publish_fault"] or ""))


def test_board_publishes_without_a_broker(server, tmp_path, monkeypatch):
    monkeypatch.setenv(TOKEN_VARIABLE, server.token)
    with DaemonProcess(tmp_path, "virtual", "--publish", server.url, "--name", "Desk"):
        server.wait_for_state("sensor.teasense_desk_context", "unknown")
    assert server.get_state("sensor.teasense_desk_room") is None
