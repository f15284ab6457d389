"""`teasense run phone` and `--listen`. Every server is on loopback."""

import io
import json
import logging
import ssl
import subprocess
from contextlib import closing
from http.client import HTTPConnection, HTTPSConnection
from urllib.parse import urlsplit

import pytest
from tests.support.daemon_rig import TIMEOUT_S, DaemonProcess

from phone_examples import create_annotations, encode_message
from teasense import TeasenseError
from teasense.daemon.address import HOST, MAX_REQUEST_BYTES, read_address
from teasense.daemon.http_server import Urls, serve_http
from teasense.daemon.listen_address import ListenAddress
from teasense.daemon.startup_message import log_startup
from teasense.sources import phone
from teasense.sources.base import Checkpoint, Gap, SourceServices
from teasense.sources.phone_receiver import PushDeferredError

SAMPLES_PER_MESSAGE = 6 * 50 + 10


def send_request(url, body=None, path=None, context=None, **headers):
    parts = urlsplit(url)
    address = parts.hostname, parts.port
    connection = (
        HTTPSConnection(*address, context=context) if context else HTTPConnection(*address, TIMEOUT_S)
    )
    with closing(connection):
        target = path or url.split(parts.netloc, 1)[1]
        connection.request("GET" if body is None else "POST", target, body, headers)
        with connection.getresponse() as response:
            return response.status, response.read()


def push_messages(url, indices):
    annotations = {0: {0: "still"}, 12: {12: "shaken"}}
    for index in indices:
        body = encode_message(index, annotation=create_annotations(annotations.get(index, {})))
        assert send_request(url, body)[0] == 200


def test_phone_teaches_recognises_and_resumes_after_a_restart(profile):
    with DaemonProcess(profile, "phone", "--listen", HOST) as daemon:
        url = daemon.wait_for_status(lambda status: status["push_url"])["push_url"]
        assert send_request(url, b"{")[0] == 400
        assert send_request(url + "x", encode_message(0, 30))[0] == 401
        push_messages(url, [1, 0, 0, *range(2, 30)])
        status = daemon.wait_for_status(lambda status: status["context"] == "shaken")
        assert sorted(status["contexts"]) == ["shaken", "still"]
        assert status["skipped"] == {"malformed messages": 1, "repeated messages": 1}
        output = "".join(daemon.stop())
    assert url.rpartition("/")[2] not in output
    assert status["url"].rpartition("=")[2] not in output
    assert (output.count("wrong token"), output.count("Traceback")) == (1, 0)
    assert (profile / "push.json").stat().st_mode & 0o077 == 0
    assert [row["seconds"] for row in daemon.call("contexts")] == pytest.approx([12, 18], abs=1)
    with DaemonProcess(profile, "phone", "--listen", HOST) as daemon:
        assert daemon.wait_for_status(lambda status: status["push_url"])["push_url"] == url
        push_messages(url, range(28, 33))
        daemon.stop()
    assert daemon.call("status")["samples"] == 33 * SAMPLES_PER_MESSAGE


@pytest.fixture
def source():
    source = phone.PhoneSource(SourceServices())
    source.open(Checkpoint())
    return source


def test_new_session_starts_a_recording_and_the_old_one_is_late(source):
    for session in ("first", "second", "first"):
        source.receive_push(encode_message(0, 3, session=session))
    assert sum(isinstance(event, Gap) for event in source.close()) == 1
    assert source.get_status().skipped_counts == {"late readings": 480}


def test_second_phone_is_refused_but_its_test_push_is_not(source):
    source.receive_push(encode_message(0))
    source.receive_push(b'{"messageId": 0, "sessionId": "test", "payload": [{"name": "test", "values": []}]}')
    with pytest.raises(TeasenseError, match="another phone"):
        source.receive_push(encode_message(0, session="second", device="other"))


def test_full_buffer_defers_a_message(source, monkeypatch):
    monkeypatch.setattr(phone, "MAX_BUFFERED_ROW_COUNT", 100)
    source.receive_push(encode_message(0))
    with pytest.raises(PushDeferredError):
        source.receive_push(encode_message(1))


@pytest.fixture
def pushes():
    return []


@pytest.fixture
def urls(tmp_path, pushes):
    with serve_http(
        lambda name, _: name, tmp_path, listen=ListenAddress(HOST), receive_push=pushes.append
    ) as urls:
        yield urls


@pytest.mark.parametrize("path", ["/", "/run", "/proof/a", "/other", "/?token=", "/push/", "/api/status"])
@pytest.mark.parametrize("body", [None, b"{}"])
def test_every_request_to_the_listen_address_needs_a_token(urls, path, body):
    assert send_request(urls.page, body, path)[0] == 401


def test_push_token_can_only_push(urls, pushes):
    token = urls.push.rpartition("/")[2]
    assert send_request(urls.push, b"{}", "/api/status", Authorization=f"Bearer {token}")[0] == 401
    assert send_request(urls.push, path=f"/?token={token}")[0] == 401
    assert send_request(urls.push + "/../../api/status", b"{}")[0] == 401
    assert send_request(urls.push, b"x" * (MAX_REQUEST_BYTES + 1))[0] == 413
    assert (send_request(urls.push, b"body")[0], pushes) == (200, [b"body"])


def test_page_token_opens_the_page_and_the_api(urls):
    assert send_request(urls.page)[1].startswith(b"<!doctype html>")
    headers = {"Authorization": f"Bearer {urls.page.rpartition('=')[2]}", "Host": "pi.local"}
    assert json.loads(send_request(urls.page, b"{}", "/api/status", **headers)[1]) == {"result": "status"}
    assert send_request(urls.page, b"{}", "/api/status", Origin="http://other.local", **headers)[0] == 403


def test_occupied_port_is_reported_and_leaves_no_address(urls, tmp_path):
    (other := tmp_path / "other").mkdir()
    listen = ListenAddress(HOST, urlsplit(urls.page).port)
    with (
        pytest.raises(TeasenseError, match=r"cannot listen on 127\.0\.0\.1, port"),
        serve_http(max, other, listen=listen),
    ):
        pass
    assert read_address(other) is None


def test_tls_serves_the_push_after_a_plain_request_fails(tmp_path, pushes):
    certificate, key = tmp_path / "cert.pem", tmp_path / "key.pem"
    command = (
        "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=teasense -addext"
    )
    arguments = [f"subjectAltName=IP:{HOST}", "-out", certificate, "-keyout", key]
    subprocess.run([*command.split(), *arguments], check=True, capture_output=True)
    with pytest.raises(TeasenseError, match="--tls-key"):
        ListenAddress.parse(HOST, certificate)
    listen = ListenAddress.parse(HOST, certificate, key)
    with serve_http(max, tmp_path, listen=listen, receive_push=pushes.append) as urls:
        assert urls.push.startswith("https://")
        with pytest.raises(ConnectionError):
            send_request(urls.push, b"plain")
        send_request(urls.push, b"encrypted", context=ssl.create_default_context(cafile=certificate))
    assert pushes == [b"encrypted"]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("0.0.0.0", ("0.0.0.0", None)),
        ("pi.local:80", ("pi.local", 80)),
        ("::", ("::", None)),
        ("[::1]:9", ("::1", 9)),
    ],
)
def test_listen_address_is_parsed(text, expected):
    assert ListenAddress.parse(text) == ListenAddress(*expected)


@pytest.mark.parametrize("text", ["", "8080", ":8080", "pi:99999", "pi:x", "http://pi", "pi/a", "me@pi"])
def test_malformed_listen_address_is_refused(text):
    with pytest.raises(TeasenseError, match="--listen must be"):
        ListenAddress.parse(text)


@pytest.mark.parametrize("is_terminal", [True, False])
def test_only_a_terminal_gets_tokens_and_the_qr_code(tmp_path, monkeypatch, caplog, is_terminal):
    monkeypatch.setattr("sys.stderr", stderr := io.StringIO())
    stderr.isatty = lambda: is_terminal
    caplog.set_level(logging.INFO, "teasense")
    log_startup(tmp_path, Urls("http://pi:1/?token=SECRET", "http://pi:1/push/SECRET"), is_listening=True)
    assert "pi:1" in caplog.text
    assert ("SECRET" in caplog.text, "█" in caplog.text) == (is_terminal, is_terminal)
