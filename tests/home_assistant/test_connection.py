"""Errors and missing parts, against a mock server on loopback."""

import json
import math
import socket
import threading
import time
from contextlib import closing, contextmanager, suppress
from types import SimpleNamespace

import pytest
from tests.support.daemon_rig import DaemonProcess, wait_until
from websockets.exceptions import ConnectionClosed
from websockets.sync.server import serve

from teasense import Readings, TeasenseError
from teasense.core.clock import Clock
from teasense.sources.base import Checkpoint, Gap, SourceServices
from teasense.sources.home_assistant.source import HomeAssistantSource
from teasense.transport import home_assistant_client
from teasense.transport.home_assistant_server import TOKEN_VARIABLE, Server

HOST, DOOR = "127.0.0.1", "binary_sensor.door"


@pytest.fixture(autouse=True)
def _token(monkeypatch):
    monkeypatch.setenv(TOKEN_VARIABLE, "hush")


@contextmanager
def serve_mock(damaged_messages=(), **options):
    """Yield the port of a server without a recorder. Each connection gets one of `damaged_messages`."""
    pending, change_time = list(damaged_messages), time.time() - 600

    def answer_commands(websocket):
        websocket.send('{"type": "auth_required"}')
        websocket.recv()
        websocket.send('{"type": "auth_ok"}')
        for command in map(json.loads, websocket):
            reply = {"id": command["id"], "type": "pong" if command["type"] == "ping" else "result"}
            reply["result"] = [] if command["type"].endswith("list") else {}
            if command["type"].startswith("history"):
                reply["error"] = {"code": "unknown_command"}
            websocket.send(pending.pop() if pending and command["type"] == "ping" else json.dumps(reply))
            if command["type"] == "subscribe_entities":
                states = {DOOR: {"s": "on", "a": {}, "lc": change_time}}
                websocket.send(json.dumps({"id": command["id"], "type": "event", "event": {"a": states}}))

    def handle_connection(websocket):
        with suppress(ConnectionClosed):
            answer_commands(websocket)

    with serve(handle_connection, HOST, 0, **options) as server:
        threading.Thread(target=server.serve_forever).start()
        yield server.socket.getsockname()[1]


@contextmanager
def open_source(port, checkpoint=None):
    services = SourceServices()
    source = HomeAssistantSource(Server.from_url(f"homeassistant+http://{HOST}:{port}"), None, services)
    with services.lock, closing(source):
        yield source, source.open(checkpoint or Checkpoint())


def poll_until_live(source, events):
    wait_until(
        lambda: (
            events.extend(source.poll(math.inf))
            or (source.get_status().is_connected and not source.has_backlog)
        )
    )
    return [
        event for event in events if isinstance(event, Gap) or (isinstance(event, Readings) and len(event))
    ]


def test_without_a_recorder_an_outage_is_a_gap_followed_by_the_current_states():
    checkpoint = Checkpoint(clock=Clock.from_host(), end_time=time.time() - 7200)
    with serve_mock() as port, open_source(port, checkpoint) as (source, events):
        gap, block = poll_until_live(source, events)
    assert (gap, block.values.tolist()) == (Gap(), [[1]])
    assert block.times[0] - checkpoint.end_time == pytest.approx(6600, abs=60)


@pytest.mark.parametrize(
    "message",
    ["hush", "[]", '{"type": "event", "event": {"c": 1}}', '{"type": "event", "x": ' + "[" * 10**6],
    ids=["text", "array", "schema", "nesting"],
)
def test_malformed_message_gives_one_warning_and_repeats_no_reading(message, caplog):
    with serve_mock([message]) as port, open_source(port) as (source, events):
        wait_until(lambda: events.extend(source.poll(math.inf)) or source.get_status().reconnection_count)
        assert [type(event) for event in poll_until_live(source, events)] == [Gap, Readings]
    assert (caplog.text.count("malformed message"), "hush" in caplog.text) == (1, False)


def test_message_beyond_the_limit_is_reported_as_such(monkeypatch, caplog):
    monkeypatch.setattr(home_assistant_client, "MAX_MESSAGE_BYTES", 1 << 20)
    with serve_mock([" " * (2 << 20)]) as port, open_source(port) as (source, events):
        wait_until(lambda: events.extend(source.poll(math.inf)) or source.get_status().reconnection_count)
    assert "sent a message of over 1 MB" in caplog.text


def test_events_during_a_command_are_limited_in_bytes(monkeypatch):
    monkeypatch.setattr(home_assistant_client, "MAX_BUFFERED_BYTES", 1 << 20)
    event = b'{"type": "event", "event": "%b"}' % (b"x" * 600_000)
    messages = iter([b'{"type": "auth_required"}', b'{"type": "auth_ok"}', event, event])
    websocket = SimpleNamespace(
        response=SimpleNamespace(headers={}), send=lambda *_, **__: None, recv=lambda *_, **__: next(messages)
    )
    with pytest.raises(home_assistant_client.ProtocolError, match="over 1 MB of events"):
        home_assistant_client.Client(websocket, "hush").call_command("get_config", dict)


def test_closed_port_is_reported():
    with socket.socket() as reserved:
        reserved.bind((HOST, 0))
        with open_source(reserved.getsockname()[1]) as (source, _):
            assert "is not listening" in wait_until(lambda: source.get_status().error)


def test_redirect_is_not_followed():
    def redirect_request(connection, request):
        if request.path != "/moved":
            response = connection.respond(302, "")
            response.headers["Location"] = f"ws://{HOST}:{other_port}/moved"
            return response
        return None

    with (
        serve_mock() as other_port,
        serve_mock(process_request=redirect_request) as port,
        open_source(port) as (source, _),
    ):
        assert "check the address" in wait_until(lambda: source.get_status().error)


@pytest.mark.parametrize("rest", ["+http://hush@host", "+http://host/?token=hush", "://host", "+http://h:0"])
def test_invalid_url_is_refused_without_being_quoted(rest):
    with pytest.raises(TeasenseError, match="Home Assistant's") as error:
        Server.from_url(f"homeassistant{rest}")
    assert "hush" not in str(error.value)


def test_missing_token_names_the_variable(monkeypatch):
    monkeypatch.delenv(TOKEN_VARIABLE)
    with pytest.raises(TeasenseError, match=TOKEN_VARIABLE):
        Server.from_url("homeassistant+http://host:8123")


def test_mix_with_a_board_has_both_sources_and_leaks_no_token(tmp_path):
    with serve_mock() as port:
        arguments = "virtual", f"homeassistant+http://{HOST}:{port}", "--record", tmp_path / "capture"
        with DaemonProcess(tmp_path / "profile", *arguments, "--json") as daemon:
            status = daemon.wait_for_status(
                lambda status: (
                    status["samples"] > 500 and all(s["connected"] for s in status["sources"].values())
                )
            )
            output = "".join(daemon.stop())
    assert DOOR in json.dumps(status["channels"])
    assert "hush" not in output + json.dumps(status)
    assert not [path for path in tmp_path.rglob("*") if path.is_file() and b"hush" in path.read_bytes()]
