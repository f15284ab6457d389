import json
import math
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest
from tests.support.daemon_rig import DaemonProcess, wait_until

from home_simulation import ROOMS, simulate_home
from teasense import Channel, Clock, Readings, Recogniser
from teasense.core.readings import MAX_CHANNELS
from teasense.core.settings import Settings
from teasense.cues.events import EventCueExtractor
from teasense.daemon.loop import Daemon
from teasense.daemon.source_state import SourceState
from teasense.formats.home_log import HomeLog
from teasense.sources.base import Checkpoint, SourceServices
from teasense.sources.mqtt import event_queue
from teasense.sources.mqtt.channels import SensorChannels
from teasense.sources.mqtt.event_queue import EventQueue
from teasense.sources.mqtt.home import MqttSource
from teasense.sources.mqtt.message_decoder import TOO_LARGE, TOO_MANY_SENSORS, UNREADABLE, MessageDecoder
from teasense.transport.mqtt.broker import Broker
from teasense.transport.mqtt.topics import Topics

READINGS, _ = simulate_home(1)
EVENTS = [
    (event_time, list(ROOMS)[np.isfinite(row).argmax()], bool(np.nansum(row)))
    for event_time, row in zip(READINGS.times.tolist(), READINGS.values, strict=True)
]
MESSAGE_CLOCK_PRELUDE = """
import types
from teasense.sources.mqtt import event_queue
now, put_message = [1.8e9 + 1], event_queue.EventQueue.put_message
def put_message_20_s_later(*arguments):
    now[0] += 20
    put_message(*arguments)
event_queue.EventQueue.put_message = put_message_20_s_later
event_queue.time = types.SimpleNamespace(time=lambda: now[0])
"""


def create_motion_message(device, is_on):
    return f"zigbee2mqtt/{device}", json.dumps({"occupancy": is_on, "battery": 90}).encode()


@pytest.fixture
def profile(tmp_path):
    return tmp_path / "profile"


@pytest.fixture
def clock(monkeypatch):
    """The time at which messages arrive."""
    clock = SimpleNamespace(now=1.8e9)
    monkeypatch.setattr(event_queue, "time", SimpleNamespace(time=lambda: clock.now))
    monkeypatch.setattr("teasense.sources.mqtt.home.POLL_TIMEOUT_S", 0.01)
    return clock


@pytest.fixture
def history(tmp_path):
    """The paths of a Home Assistant history export and of its rooms file."""
    rows = sorted(EVENTS, key=lambda event: event[1])
    timestamps = Clock(dated=True).format([event_time for event_time, _, _ in rows])
    lines = (
        f"binary_sensor.{name}_occupancy,{'on' if is_on else 'off'},{timestamp}Z\n"
        for (_, name, is_on), timestamp in zip(rows, timestamps, strict=True)
    )
    (path := tmp_path / "history.csv").write_text("entity_id,state,last_changed\n" + "".join(lines))
    room_rows = "".join(f"binary_sensor.{name}_occupancy,{room}\n" for name, room in ROOMS.items())
    (rooms := tmp_path / "rooms.csv").write_text(room_rows)
    return path, rooms


class SourceDriver:
    """An MqttSource on a real broker. Each `poll_source` runs one iteration of the daemon's loop."""

    def __init__(self, url, recogniser, rooms=None):
        services, self.recogniser, self.times = SourceServices(), recogniser, []
        self.source = MqttSource(Broker.from_url(url), rooms, services)
        self.state = SourceState(self.source, recogniser)
        self.daemon = Daemon(recogniser, [self.state], services, [self.record_decision])

    def record_decision(self, snapshot):
        if snapshot.is_new_decision:
            self.times.append(snapshot.decision.time)

    def poll_source(self):
        self.daemon.poll_source(self.state)
        self.channels = self.state.channels or ()
        return self.source.get_status()

    def wait_for_connection_state(self, is_connected):
        wait_until(lambda: self.poll_source().is_connected == is_connected)
        self.poll_source()

    def deliver_message(self, server, *message):
        count_samples = self.recogniser.profile.recordings.count_samples
        sample_count = count_samples()
        server.listen("none").publish(*message)
        wait_until(lambda: self.poll_source() and count_samples() > sample_count)


def test_live_cues_equal_history_cues(history, clock):
    log = HomeLog(*history)
    expected = EventCueExtractor(log.channels, log.clock).feed(next(iter(log)))
    sensors = SensorChannels(Checkpoint(), ROOMS)
    queue, blocks = EventQueue(MessageDecoder(Topics()), EVENTS[0][0]), []
    for name in sorted(ROOMS):
        queue.put_message(*create_motion_message(name, False), True)
    for event_time, name, is_on in EVENTS:
        for poll_time in np.arange(min(clock.now, event_time), event_time, 50).tolist():
            clock.now = poll_time
            blocks += sensors.to_readings(queue.take_batch(is_connected=True))
        clock.now = event_time
        queue.put_message(*create_motion_message(name, is_on), False)
        queue.put_message(*create_motion_message(name, is_on), False)
    blocks += sensors.to_readings(queue.take_batch(is_connected=True))
    assert sensors.channels == log.channels
    extractor = EventCueExtractor(sensors.channels, log.clock)
    actual = np.vstack([extractor.feed(block).values for block in blocks])
    assert actual == pytest.approx(expected.values, abs=1e-4)


@pytest.mark.parametrize("failed_component", ["broker", "bridge"])
def test_time_advances_only_while_connected(mosquitto, clock, failed_component):
    with Recogniser() as recogniser:
        driver, start = SourceDriver(mosquitto.url, recogniser), clock.now
        driver.wait_for_connection_state(is_connected=True)
        driver.deliver_message(mosquitto, *create_motion_message("hall", True))
        for _ in range(4):
            clock.now += 30
            driver.poll_source()
        if failed_component == "broker":
            mosquitto.stop()
        else:
            mosquitto.listen("none").publish("zigbee2mqtt/bridge/state", "offline")
        driver.wait_for_connection_state(is_connected=False)
        for _ in range(20):
            clock.now += 30
            assert driver.poll_source().error
        if failed_component == "broker":
            mosquitto.start()
        else:
            mosquitto.listen("none").publish("zigbee2mqtt/bridge/state", "online")
        driver.wait_for_connection_state(is_connected=True)
        driver.deliver_message(mosquitto, *create_motion_message("hall", False))
        driver.source.close()
        assert [event_time - start for event_time in driver.times] == [0, 60, 120, 720, 720]
        assert [
            (recording.start - start, recording.end - start)
            for recording in recogniser.profile.recordings.list_recordings()
        ] == [
            (720, 720),
            (0, 120),
        ]


def test_event_queue_is_bounded(clock):
    queue = EventQueue(MessageDecoder(Topics()), clock.now)
    for index in range(event_queue.MAX_PENDING_EVENTS + 7):
        queue.put_message(*create_motion_message("hall", index % 2 == 0), False)
    batch = queue.take_batch(is_connected=True)
    assert (len(batch.events), batch.until, queue.get_skipped_counts()) == (
        event_queue.MAX_BATCH_SIZE,
        -math.inf,
        {event_queue.QUEUE_FULL: 7},
    )


def test_room_precedence_is_file_then_profile_then_name(mosquitto, history, profile, clock, tmp_path):
    replay = ["replay", history[0], "--rooms", history[1], "--profile", profile]
    subprocess.run([sys.executable, "-m", "teasense", *replay], check=True, capture_output=True)
    (rooms := tmp_path / "more.csv").write_text("sensor,room\nTea Kettle,Kitchen\nsofa_occupancy,Den\n")
    for device in ("Tea Kettle", "guest bedroom", "x"):
        mosquitto.listen("none").publish(*create_motion_message(device, False), retain=True)
    expected = ROOMS | {"sofa": "Den", "tea_kettle": "Kitchen", "guest_bedroom": "Guest bedroom"}
    expected = {f"binary_sensor.{name}_occupancy": room for name, room in expected.items()}
    expected["binary_sensor.x_occupancy"] = "near binary_sensor.x_occupancy"
    for rooms_file in (rooms, None):
        with Recogniser(profile) as recogniser:
            driver = SourceDriver(mosquitto.url, recogniser, rooms_file)
            wait_until(lambda driver=driver: driver.poll_source() and len(driver.channels) == len(expected))
            driver.source.close()
        assert {channel.name: channel.room for channel in driver.channels} == expected
        Recogniser(profile).close()


def teach_from_history(profile, history):
    log = HomeLog(*history)
    with Recogniser(profile) as recogniser:
        recogniser.begin(log.clock)
        recogniser.feed(next(iter(log)))
        for device in ("shower", "sofa"):
            event_times = [event_time for event_time, name, _ in EVENTS if name == device]
            recogniser.label(device, event_times[0], event_times[-1])


def test_profile_taught_from_history_recognises_live_events(mosquitto, history, profile, clock):
    teach_from_history(profile, history)
    with Recogniser(profile) as recogniser:
        driver = SourceDriver(mosquitto.url, recogniser)
        driver.wait_for_connection_state(is_connected=True)
        for device in ("sofa", "shower"):
            for state in ("on", "off") * 6:
                clock.now += 14
                driver.deliver_message(mosquitto, f"ha/binary_sensor/{device}_occupancy/state", state)
            assert recogniser.latest.context == device
        driver.source.close()
        assert driver.channels == HomeLog(*history).channels


def test_channel_settings_apply_across_restarts(mosquitto, profile, clock):
    settings = Settings(channels=("hall",), renames=(("binary_sensor.a_occupancy", "hall"),))
    mosquitto.listen("none").publish(*create_motion_message("other", True), retain=True)
    for is_on in (True, False):
        with Recogniser(profile, settings=settings) as recogniser:
            driver = SourceDriver(mosquitto.url, recogniser)
            driver.wait_for_connection_state(is_connected=True)
            driver.deliver_message(mosquitto, *create_motion_message("a", is_on))
            driver.state.save_checkpoint()
            driver.source.close()
            recogniser.save()
            assert recogniser.profile.get_status()["channels"] == ["hall"]


def test_teaching_survives_restarts(mosquitto, profile):
    def publish_activity(daemon, device):
        client, sample_count = (
            mosquitto.listen("none"),
            daemon.wait_for_status(lambda status: status["connected"])["samples"],
        )
        for index in range(40):
            client.publish(*create_motion_message(device, index % 2 == 0))
        daemon.wait_for_status(lambda status: status["samples"] == sample_count + 40)
        return daemon.call("status")

    for name in ("kitchen", "bedroom"):
        mosquitto.listen("none").publish(*create_motion_message(name, False), retain=True)
    window = "zigbee2mqtt/window", '{"contact": false}'
    mosquitto.listen("none").publish(*window, retain=True)
    with DaemonProcess(profile, mosquitto.url, prelude=MESSAGE_CLOCK_PRELUDE) as daemon:
        for name, device in (("cooking", "kitchen"), ("resting", "bedroom")):
            publish_activity(daemon, device)
            daemon.call("label", name=name, last_s=700)
        mosquitto.stop()
        daemon.wait_for_status(lambda status: not status["connected"] and status["source_fault"])
        mosquitto.start()
        status = publish_activity(daemon, "kitchen")
        assert (status["context"], status["reconnections"]) == ("cooking", 1)
        assert "cooking" in daemon.stop()[0]
    with DaemonProcess(profile, mosquitto.url, prelude=MESSAGE_CLOCK_PRELUDE) as daemon:
        daemon.wait_for_status(lambda status: status["connected"])
        client = mosquitto.listen("none")
        client.publish(*window)
        client.publish('zigbee2mqtt/<script>"; rm x', '{"presence": true}')
        daemon.wait_for_status(lambda status: "binary_sensor.script_rm_x_presence" in status["channels"])
        status = publish_activity(daemon, "bedroom")
        assert (status["context"], status["samples"]) == ("resting", 161)
        mosquitto.pause()
        assert "Traceback" not in daemon.stop()[1]
        assert daemon.process.returncode == 0


def test_daemon_counts_skipped_messages(mosquitto, profile):
    client = mosquitto.listen("none")
    for index in range(MAX_CHANNELS + 44):
        client.publish(f"ha/binary_sensor/s{index}/state", "off", retain=True)
    with DaemonProcess(profile, mosquitto.url) as daemon:
        daemon.wait_for_status(lambda status: status["connected"])
        for payload in (b"x" * 5_000_000, b'{"a":' * 10_000, b"\xff", b"{"):
            client.publish("zigbee2mqtt/a", payload)
        for index in range(MAX_CHANNELS + 44):
            client.publish(f"ha/binary_sensor/s{index}/state", "on")
        skipped = {TOO_MANY_SENSORS: 2 * 44, TOO_LARGE: 2, UNREADABLE: 2}
        daemon.wait_for_status(
            lambda status: (status["samples"], status["skipped"]) == (MAX_CHANNELS, skipped)
        )


def test_board_profile_rejects_home_sensors(mosquitto, profile):
    with Recogniser(profile) as recogniser:
        recogniser.feed(Readings.of([Channel("acc_x", 50)], [0, 0.02], [1, 2]))
    mosquitto.listen("none").publish(*create_motion_message("hall", True), retain=True)
    with DaemonProcess(profile, mosquitto.url) as daemon:
        assert "no channel in common" in daemon.process.communicate()[1]


@pytest.mark.parametrize(
    ("step_s", "expected_s", "recording_count"),
    [(5, 6, 1), (-5, 0, 1), (3600, 3601, 2), (-3600, -3599, 2), (1e9, 1e9 + 1, 2), (-1e9, 1 - 1e9, 2)],
)
def test_clock_step_adds_no_decisions(mosquitto, clock, step_s, expected_s, recording_count):
    with Recogniser() as recogniser:
        driver, start = SourceDriver(mosquitto.url, recogniser), clock.now
        driver.wait_for_connection_state(is_connected=True)
        driver.deliver_message(mosquitto, *create_motion_message("hall", True))
        clock.now += step_s + 1
        driver.deliver_message(mosquitto, *create_motion_message("hall", False))
        driver.source.close()
        assert [time - start for time in driver.times] == [0, *[expected_s] * recording_count]
        assert len(recogniser.profile.recordings.list_recordings()) == recording_count


def test_retained_states_give_a_decision_after_a_restart(mosquitto, history, profile, clock):
    teach_from_history(profile, history)
    mosquitto.listen("none").publish(*create_motion_message("sofa", True), retain=True)
    with Recogniser(profile) as recogniser:
        driver = SourceDriver(mosquitto.url, recogniser)
        wait_until(lambda: driver.poll_source() and len(driver.times) == 2)
        clock.now += 60
        driver.poll_source()
        driver.source.close()
        assert recogniser.latest.context == "sofa"


def test_kettle_is_movement_and_health_raises_alerts(mosquitto, clock, monkeypatch):
    monkeypatch.setattr("teasense.sources.mqtt.home.HEALTH_INTERVAL_S", 0)
    with Recogniser() as recogniser:
        driver, client = SourceDriver(mosquitto.url, recogniser), mosquitto.listen("none")
        driver.wait_for_connection_state(is_connected=True)
        client.publish("zigbee2mqtt/door/availability", '{"state": "offline"}')
        client.publish("zigbee2mqtt/door", '{"contact": true}')
        client.publish("zigbee2mqtt/kettle", '{"power": 0, "linkquality": 80}')
        driver.deliver_message(mosquitto, "zigbee2mqtt/hall", '{"occupancy": true, "battery": 4}')
        wait_until(lambda: driver.poll_source() and len(driver.channels) == 3)
        for _ in range(22):
            clock.now += 30
            status = driver.poll_source()
        driver.deliver_message(mosquitto, "zigbee2mqtt/kettle", '{"power": 2000}')
        driver.source.close()
        assert {alert["kind"] for alert in driver.daemon.alerts.list_active_alerts()} == {
            "sensor_offline",
            "low_battery",
        }
        assert driver.daemon.alerts.take_status(is_backlog=False).movement.time == clock.now
        assert status.excluded["diagnostics and settings"] == ["kettle_linkquality"]
