import json
import re
import shutil
import socket
from contextlib import ExitStack, contextmanager
from dataclasses import replace

import pytest
from tests.support.daemon_rig import AcceleratedDaemonProcess, PtyBoard, wait_until
from tests.support.mosquitto import HOST

from teasense.core.decisions import Decision
from teasense.core.errors import TeasenseError
from teasense.sinks import home_assistant
from teasense.sinks.base import StatusSnapshot
from teasense.sinks.entity_states import get_context_key
from teasense.sinks.home_assistant import open_home_assistant_sink
from teasense.transport.mqtt import identity
from teasense.transport.mqtt.broker import PASSWORD_VARIABLE, Broker
from teasense.transport.mqtt.identity import get_device_id

SPECIAL_NAMES = ("{{ 1 + 1 }}", '"; rm x', "a/#", "<script>alert(1)</script>", "thé ☕", "1e3", "offline")


class SinkDriver:
    """Sends snapshots to the sink, on a mock clock that only `send_snapshot` advances."""

    def __init__(self, notify, server):
        self._notify, self.listener, self.now = notify, server.listen(), 0.0
        self.snapshot = StatusSnapshot(None, False, ("tea", "work"), True, False, None)

    def send_snapshot(self, seconds=0.0, **changes):
        self.now += seconds
        self.snapshot = replace(self.snapshot, **{"is_new_decision": False} | changes)
        self._notify(self.snapshot)

    def send_decision(self, context, confidence=0.9, seconds=0.0, **changes):
        self.send_snapshot(
            seconds, decision=Decision(self.now, context, confidence), is_new_decision=True, **changes
        )

    def wait_for_payload(self, topic_suffix, text):
        wait_until(lambda: self.send_snapshot(0.1) or self.listener.get_payloads(topic_suffix)[-1:] == [text])

    def publish_context(self, context, **changes):
        self.send_decision(context, **changes)
        self.wait_for_payload("/context", context)
        self.wait_for_payload("/availability", "online")


@pytest.fixture
def sink(mosquitto, tmp_path, monkeypatch):
    labels = []

    def label_present(name):
        labels.append(name)
        return "labelled"

    with open_home_assistant_sink(
        Broker.from_url(mosquitto.url), tmp_path, "Desk {{ x }}/#", label_present
    ) as notify:
        driver = SinkDriver(notify, mosquitto)
        monkeypatch.setattr(home_assistant, "monotonic", lambda: driver.now)
        driver.labels, driver.profile = labels, tmp_path
        yield driver


def get_configs(listener):
    return [json.loads(text) for text in listener.get_payloads("/context/config")]


def assert_state_always_in_options(listener):
    options, state = [], "unknown"
    for topic, payload, _ in listener.messages[:]:
        if topic.endswith("/context/config"):
            options = json.loads(payload)["options"]
        elif topic.endswith("/context"):
            state = payload.decode()
        else:
            continue
        assert state in options


@contextmanager
def start_daemon(directory, url, *arguments):
    with PtyBoard(directory / "board", speed=10).plug() as board:
        prelude = "from teasense.sinks import home_assistant as h; h.CONFIG_DELAY_S /= 10"
        prelude += "; h.OPTION_RETENTION_S /= 100"
        with AcceleratedDaemonProcess(
            directory / "profile", board.path, "--publish", url, *arguments, prelude=prelude
        ) as daemon:
            yield daemon, board


def test_discovery_config_is_valid_without_contexts(sink):
    sink.publish_context("unknown", contexts=())
    config = get_configs(sink.listener)[-1]
    assert (config["device_class"], config["options"]) == ("enum", ["unknown"])
    assert not {"unit_of_measurement", "state_class", "value_template"} & set(config)
    assert {config["state_topic"], config["availability_topic"]} < {
        message.topic for message in sink.listener.messages
    }


def test_special_characters_appear_only_in_payloads(sink):
    for name in SPECIAL_NAMES:
        sink.publish_context(name, contexts=SPECIAL_NAMES)
    assert get_configs(sink.listener)[-1]["device"]["name"] == "Desk {{ x }}/#"
    assert_state_always_in_options(sink.listener)
    topics = {message.topic for message in sink.listener.messages}
    assert len(topics) == 10 + len(SPECIAL_NAMES)
    assert all(re.fullmatch(r"[a-z0-9_/]+", topic) for topic in topics)


def test_new_context_is_published_after_its_config(sink):
    sink.publish_context("tea")
    sink.send_decision("nap", contexts=("tea", "work", "nap"))
    sink.send_decision("work")
    sink.listener.wait_for_payload("/context", "work")
    assert "nap" not in sink.listener.get_payloads("/context")
    sink.send_decision("nap", seconds=home_assistant.CONFIG_DELAY_S + 0.1)
    sink.send_snapshot(home_assistant.REPUBLISH_DELAY_S)
    wait_until(lambda: sink.listener.get_payloads("/context").count("nap") == 2)


def test_removed_context_stays_an_option_during_retention(sink):
    sink.publish_context("tea")
    sink.publish_context("nap", contexts=("nap", "work"))
    sink.send_decision("work", seconds=15)
    sink.listener.wait_for_payload("/context", "work")
    assert "tea" in get_configs(sink.listener)[-1]["options"]
    sink.send_snapshot(home_assistant.OPTION_RETENTION_S)
    wait_until(lambda: get_configs(sink.listener)[-1]["options"] == ["unknown", "nap", "work"])


def test_stale_decisions_are_not_published(sink):
    sink.publish_context("tea")
    sink.send_decision("work", is_backlog=True)
    sink.wait_for_payload("/availability", "offline")
    sink.send_snapshot(is_connected=False, is_backlog=False)
    sink.send_snapshot(is_connected=True)
    sink.publish_context("unknown")
    assert "work" not in sink.listener.get_payloads("/context")
    assert sink.listener.get_payloads("/availability")[-3:] == ["online", "offline", "online"]


def test_confidence_updates_are_rate_limited(sink):
    sink.publish_context("tea")
    for second in range(630):
        sink.send_decision("tea", 0.5 + second % 7 / 14, seconds=1)
    sink.send_decision("work", 0.33)
    sink.listener.wait_for_payload("/context", "work")
    first, *intermediate, last = sink.listener.get_payloads("/confidence")
    assert (first, last) == ("90", "33")
    assert 5 <= len(intermediate) <= 11


def test_state_is_republished_after_restarts(sink, mosquitto):
    sink.publish_context("tea")
    sink.listener.messages.clear()
    sink.listener.publish("homeassistant/status", "online")
    sink.wait_for_payload("/availability", "online")
    assert sink.listener.get_payloads("/availability") == ["online"]
    assert get_configs(sink.listener)
    assert sink.listener.get_payloads("/context")[-1] == "tea"
    mosquitto.restart()
    sink.listener = mosquitto.listen()
    sink.wait_for_payload("/availability", "online")
    late_listener = mosquitto.listen()
    wait_until(lambda: len({message.topic for message in late_listener.messages if message.retained}) == 12)
    assert late_listener.get_payloads("/context")[0] == "tea"


def test_device_id_is_unique_per_profile_and_machine(tmp_path, monkeypatch):
    (profile := tmp_path / "profile").mkdir()
    monkeypatch.setattr(identity, "MACHINE_ID_FILES", [serial := tmp_path / "serial"])
    ids = [get_device_id(profile)]
    assert get_device_id(profile / ".." / "profile") == ids[0]
    ids.append(get_device_id(shutil.copytree(profile, tmp_path / "copy")))
    serial.write_text("another Pi")
    ids.append(get_device_id(profile))
    (profile / identity.FILE_NAME).unlink()
    assert len({*ids, get_device_id(profile)}) == 4


@pytest.mark.parametrize("path", ["a/#", "+/a", "$SYS", "a%00", "a" * 201])
def test_invalid_topic_prefix_is_rejected(mosquitto, tmp_path, path):
    sink = open_home_assistant_sink(Broker.from_url(f"{mosquitto.url}/{path}"), tmp_path, None, str)
    with pytest.raises(TeasenseError, match="topic"), sink:
        pass


def test_published_state_tracks_the_daemon_lifecycle(mosquitto, tmp_path):
    listener = mosquitto.listen()
    with start_daemon(tmp_path, f"{mosquitto.url}/home/desk") as (daemon, board):
        listener.wait_for_payload("/availability", "online")
        daemon.wait_for_readings(30)
        daemon.call("label", name="tea", last_s=28)
        wait_until(lambda: "tea" in listener.get_payloads("/context"))
        for operation, arguments, options in [
            ("rename", {"old": "tea", "new": "a/#"}, {"a/#"}),
            ("label", {"name": "work", "last_s": 3}, {"a/#", "work"}),
            ("merge", {"source": "a/#", "target": "work"}, {"work"}),
            ("undo", {}, {"a/#", "work"}),
        ]:
            daemon.call(operation, **arguments)
            wait_until(
                lambda options=options: set(get_configs(listener)[-1]["options"]) == {"unknown", *options}
            )
        for name in ("None", "unavailable"):  # Home Assistant reserves these states.
            with pytest.raises(TeasenseError, match="reserved"):
                daemon.call("rename", old="work", new=name)
        assert_state_always_in_options(listener)
        board.unplug()
        listener.wait_for_payload("/availability", "offline")
        board.plug()
        listener.wait_for_payload("/availability", "online")
        daemon.stop()
        listener.wait_for_payload("/availability", "offline")
    with start_daemon(tmp_path, f"{mosquitto.url}/home/desk"):
        listener.wait_for_payload("/availability", "online")
    listener.wait_for_payload("/availability", "offline")
    mosquitto.listen().wait_for_payload("/availability", "offline")
    (topic,) = {config["state_topic"] for config in get_configs(listener)}
    assert topic.startswith("home/desk/")


@pytest.mark.parametrize("failure_mode", ["dead", "silent", "silent TLS", "paused"])
def test_unresponsive_broker_does_not_block_the_daemon(mosquitto, tmp_path, failure_mode):
    with ExitStack() as stack:
        url = mosquitto.url
        if failure_mode == "dead":
            mosquitto.stop()
        elif failure_mode != "paused":
            silent_server = stack.enter_context(socket.create_server((HOST, 0)))
            url = f"mqtt{'s' * ('TLS' in failure_mode)}://{HOST}:{silent_server.getsockname()[1]}"
        daemon, _ = stack.enter_context(start_daemon(tmp_path, url))
        if failure_mode == "paused":
            mosquitto.listen().wait_for_payload("/availability", "online")
            mosquitto.pause()
        daemon.wait_for_readings(15)
        daemon.call("label", name="tea", last_s=14)
        daemon.wait_for_status(lambda status: status["context"] == "tea")
        _, stderr = daemon.stop()
    assert daemon.process.returncode == 0
    assert stderr.count("is not listening") == (failure_mode == "dead")


@pytest.mark.parametrize("password", ["hush-right", "hush-wrong"])
def test_password_is_never_exposed(start_mosquitto, tmp_path, monkeypatch, password):
    server = start_mosquitto(password="hush-right", tls=True)
    listener = server.listen()
    monkeypatch.setenv(PASSWORD_VARIABLE, password)
    with start_daemon(tmp_path, server.url, "--ca-file", server.ca_file, "--json") as (daemon, _):
        if password == server.password:
            listener.wait_for_payload("/availability", "online")
        else:
            wait_until(lambda: server.log.count("not authorised") >= 2)
        status = daemon.wait_for_readings(3)
        output, stderr = daemon.stop()
    assert stderr.count("refuses this user and password") == (password != server.password)
    files = [file.read_bytes() for file in daemon.profile.rglob("*") if file.is_file()]
    assert "hush" not in repr((status, output, stderr, listener.messages, files))


def test_status_reports_a_broker_outage(mosquitto, tmp_path):
    with AcceleratedDaemonProcess(tmp_path, "virtual", "--publish", mosquitto.url) as daemon:
        mosquitto.stop()
        daemon.wait_for_status(lambda status: "the broker" in (status["publish_fault"] or ""))
        mosquitto.start()
        daemon.wait_for_status(lambda status: status["publish_fault"] is None)


def test_superseded_decisions_are_not_published(sink):
    sink.publish_context("tea")
    for context in ("work", "unknown", "work"):
        sink.send_decision(context, is_superseded=True)
    sink.publish_context("unknown", is_superseded=False)
    assert "work" not in sink.listener.get_payloads("/context")


def test_retained_name_is_not_taught(sink, mosquitto):
    sink.publish_context("tea")
    topic = json.loads(sink.listener.get_payloads("/teach/config")[-1])["command_topic"]
    sink.listener.publish(topic, "nap", retain=True)
    wait_until(lambda: sink.labels)
    sink.listener.messages.clear()
    with open_home_assistant_sink(
        Broker.from_url(mosquitto.url), sink.profile, None, sink.labels.append
    ) as notify:
        notify(sink.snapshot)
        wait_until(lambda: notify(sink.snapshot) or sink.listener.get_payloads("/context/config"))
    assert sink.labels == ["nap"]


def test_entity_of_a_context_removed_between_runs_is_deleted(sink, mosquitto):
    sink.publish_context("tea")
    with open_home_assistant_sink(Broker.from_url(mosquitto.url), sink.profile, None, str) as notify:
        snapshot, suffix = replace(sink.snapshot, contexts=("tea",)), f"{get_context_key('work')}/config"
        wait_until(lambda: notify(snapshot) or sink.listener.get_payloads(suffix)[-1:] == [""])
    assert all(sink.listener.get_payloads(f"{get_context_key('tea')}/config"))
