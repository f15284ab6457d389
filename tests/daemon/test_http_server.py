import json
import socket
import threading
from contextlib import ExitStack, closing
from http.client import HTTPConnection

import pytest
from tests.support.daemon_rig import TIMEOUT_S, wait_until

from teasense.core.errors import TeasenseError
from teasense.daemon import http_handler, http_server
from teasense.daemon.address import HOST, MAX_REQUEST_BYTES, Address, read_address
from teasense.daemon.client import connect
from teasense.recognition.recogniser import Recogniser


@pytest.fixture
def calls():
    return []


@pytest.fixture
def address(tmp_path, calls):
    def call(name, arguments):
        calls.append(name)
        if name == "wrong":
            raise TeasenseError("no such thing", "labels.csv", 3)
        return arguments

    with http_server.serve_http(call, tmp_path):
        yield read_address(tmp_path)


def post_request(address, body=b"{}", **headers):
    with closing(HTTPConnection(HOST, address.port, TIMEOUT_S)) as connection:
        all_headers = {"Authorization": f"Bearer {address.token}"} | {
            name.replace("_", "-"): value for name, value in headers.items()
        }
        connection.request(
            "POST",
            "/api/echo",
            body,
            {name: value for name, value in all_headers.items() if value is not None},
        )
        with connection.getresponse() as response:
            return response.status, json.load(response)


def test_results_and_errors_round_trip(address, tmp_path):
    with connect(tmp_path) as call:
        assert call("echo", {"name": "居間", "long": "x" * 1_000_000})["name"] == "居間"
        with pytest.raises(TeasenseError, match=r"^labels\.csv, line 3: no such thing$"):
            call("wrong", {})
        with pytest.raises(TeasenseError, match="at most"):
            call("echo", {"long": "x" * MAX_REQUEST_BYTES})


def test_same_origin_request_is_accepted(address):
    assert post_request(address, Origin=address.origin) == (200, {"result": {}})


@pytest.mark.parametrize(
    ("overrides", "expected_status"),
    [
        ({"Authorization": None}, 401),
        ({"Authorization": "Bearer é"}, 401),
        ({"Host": "example.com"}, 403),
        ({"Host": "127.0.0.1"}, 403),
        ({"Origin": "http://example.com"}, 403),
        ({"Origin": "http://127.0.0.1:1"}, 403),
        ({"Origin": "null"}, 403),
        ({"Content_Length": str(MAX_REQUEST_BYTES + 1)}, 413),
        ({"Content_Length": "9" * 5000}, 413),
        ({"Content_Length": "-1"}, 411),
        ({"body": b"[]"}, 400),
        ({"body": b"\xff{"}, 400),
        ({"body": b"[" * 100_000}, 400),
    ],
)
def test_invalid_request_is_rejected_before_dispatch(address, calls, overrides, expected_status):
    assert post_request(address, **overrides)[0] == expected_status
    assert calls == []


def test_oversized_header_closes_the_connection(address, calls):
    with pytest.raises(ConnectionError):
        post_request(address, Cookie="x" * http_handler.MAX_HEADER_BYTES)
    assert calls == []


def test_stalled_connections_are_evicted(address, monkeypatch):
    monkeypatch.setattr(http_handler.RequestHandler, "timeout", None)  # Only MAX_CONNECTIONS may close them.
    thread_count = threading.active_count()
    with ExitStack() as stack:
        for _ in range(3 * http_server.MAX_CONNECTIONS):
            stack.enter_context(socket.create_connection((HOST, address.port))).send(b"POST /api/ec")
        assert post_request(address)[0] == 200
        wait_until(lambda: threading.active_count() <= thread_count + http_server.MAX_CONNECTIONS + 1)


@pytest.mark.parametrize("response_body", [b'{"proof": "00"}', b'{"proof": 1}', b"[]", b"<html>"])
def test_token_is_not_sent_to_an_unverified_server(tmp_path, response_body):
    Recogniser(tmp_path).close()
    received = bytearray()

    def serve_invalid_proof():
        with server.accept()[0] as connection:
            while data := connection.recv(4096):
                received.extend(data)
                connection.send(
                    b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%s" % (len(response_body), response_body)
                )

    with socket.create_server((HOST, 0)) as server, connect(tmp_path) as call:
        Address(server.getsockname()[1], "secret").write(tmp_path)
        (thread := threading.Thread(target=serve_invalid_proof)).start()
        assert call("freeze", {})["summary"].startswith("frozen")
        thread.join()
    assert received.startswith(b"GET /proof/")
    assert b"secret" not in received
    assert b"freeze" not in received


def test_calls_do_not_create_a_missing_profile(profile):
    with connect(profile) as call:
        for operation in ("status", "freeze"):
            with pytest.raises(TeasenseError, match="no profile here yet"):
                call(operation, {})
        assert not profile.exists()


def test_query_without_a_daemon_needs_no_lock(profile):
    with connect(profile) as call, Recogniser(profile):
        assert call("contexts", {}) == []
