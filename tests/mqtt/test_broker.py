import socket
import traceback

import pytest
from hypothesis import given
from hypothesis import strategies as st
from tests.support.daemon_rig import wait_until
from tests.support.mosquitto import HOST, create_certificate

from teasense.core.errors import TeasenseError
from teasense.transport.mqtt import connection
from teasense.transport.mqtt.broker import PASSWORD_VARIABLE, Broker
from teasense.transport.mqtt.connection import Connection, Message

SECRET = "s3cret thé"


@pytest.fixture(autouse=True)
def _short_retry_delays(monkeypatch):
    monkeypatch.setattr(connection, "MIN_RETRY_DELAY_S", 0.01)
    monkeypatch.setattr(connection, "MAX_RETRY_DELAY_S", 0.05)


def get_connection_error(broker):
    with Connection(broker) as client:
        error = wait_until(lambda: client.error)
        assert not client.is_connected
        return error


@pytest.mark.parametrize(
    ("url", "expected"),
    [
        ("mqtt://pi.local", ("pi.local", 1883, "", None)),
        (" MQTTS://me@example.org@pi/ ", ("pi", 8883, "", "me@example.org")),
        ("mqtt://[::1]:1884/home/+/hall%20door/#", ("::1", 1884, "home/+/hall door/#", None)),
        ("mqtt://a%2Fb@core_mosquitto/#", ("core_mosquitto", 1883, "#", "a/b")),
    ],
)
def test_url_is_parsed(url, expected):
    broker = Broker.from_url(url)
    assert (broker.host, broker.port, broker.path, broker.user) == expected


@pytest.mark.parametrize(
    "url",
    [
        *("mqtt://me:hush@pi", "mqtt://me:12/hush@pi", "mqtt://me:hush#@[pi", "me:hush@pi", "mqtt://me:hush"),
        *("mqtt:/me:hush@pi", "mqtt://pi/?password=hush", "http://hush", "mqtt://", "mqtt://pi:0"),
        *("mqtt://pi:99999", "mqtt://a..b"),
    ],
)
def test_invalid_url_error_omits_the_url(url):
    with pytest.raises(TeasenseError) as error_info:
        Broker.from_url(url)
    assert "hush" not in "".join(traceback.format_exception(error_info.value))


@given(st.text("12:/@#?[]% a"))
def test_password_in_url_is_rejected(password):
    with pytest.raises(TeasenseError, match="--password-file"):
        Broker.from_url(f"mqtt://me:{password}@pi")


@pytest.mark.parametrize("content", ["{}", "{}\n", "{}\r\n\r\n", "\ufeff{}\r\n", "{}\r", "{} \n  \n"])
def test_password_file_ignores_bom_and_trailing_whitespace(tmp_path, monkeypatch, content):
    monkeypatch.setenv(PASSWORD_VARIABLE, "overridden by the file")
    (file := tmp_path / "password").write_bytes(content.format(SECRET).encode())
    broker = Broker.from_url("mqtt://me@pi", file)
    assert broker.password == SECRET.encode()
    assert "s3cret" not in f"{broker} {broker!r}"


@pytest.mark.parametrize(
    "content",
    [b"", b"me\nhush\n", "hush".encode("utf-16"), "hush".encode("utf-16-le"), b"hush" * 20_000],
    ids=["empty", "two lines", "utf-16", "unmarked utf-16", "huge"],
)
def test_invalid_password_file_error_omits_its_content(tmp_path, content):
    (file := tmp_path / "password").write_bytes(content)
    with pytest.raises(TeasenseError) as error_info:
        Broker.from_url("mqtt://me@pi", file)
    assert error_info.value.file == file
    assert "hush" not in str(error_info.value)


def test_inapplicable_options_are_rejected(tmp_path):
    (file := tmp_path / "file").write_text("text")
    with pytest.raises(TeasenseError, match="not encrypted"):
        Broker.from_url("mqtt://pi", ca_file=file)
    with pytest.raises(TeasenseError, match="no certificate"):
        Broker.from_url("mqtts://pi", ca_file=file)
    with pytest.raises(TeasenseError, match="needs a user"):
        Broker.from_url("mqtt://pi", file)


def test_tls_connection_requires_the_correct_password(start_mosquitto, monkeypatch):
    server = start_mosquitto(password=SECRET, tls=True)
    listener = server.listen()
    assert "needs a password" in get_connection_error(Broker.from_url(server.url, ca_file=server.ca_file))
    monkeypatch.setenv(PASSWORD_VARIABLE, "wrong")
    assert "refuses this user and password" in get_connection_error(
        Broker.from_url(server.url, ca_file=server.ca_file)
    )
    monkeypatch.setenv(PASSWORD_VARIABLE, SECRET)
    with Connection(Broker.from_url(server.url, ca_file=server.ca_file), will=Message("a", b"bye")) as client:
        wait_until(lambda: client.publish(Message("a", b"hello")))
    listener.wait_for_payload("a", "bye")
    assert listener.get_payloads("a")[0] == "hello"


def test_untrusted_certificate_is_rejected(start_mosquitto, tmp_path):
    server = start_mosquitto(tls=True)
    assert "not trusted" in get_connection_error(Broker.from_url(server.url))
    assert "not trusted" in get_connection_error(
        Broker.from_url(server.url, ca_file=create_certificate(tmp_path, "other"))
    )
    wrong_host_server = start_mosquitto(tls=True, certified_host="127.0.0.2")
    assert "mismatch" in get_connection_error(
        Broker.from_url(wrong_host_server.url, ca_file=wrong_host_server.ca_file)
    )


def test_wrong_scheme_is_reported(start_mosquitto):
    assert "write mqtts://" in get_connection_error(
        Broker.from_url(start_mosquitto(tls=True).url.replace("mqtts", "mqtt"))
    )
    assert "for TLS" in get_connection_error(Broker.from_url(start_mosquitto().url.replace("mqtt", "mqtts")))


def test_connection_recovers_from_restart_with_failing_callbacks(mosquitto):
    received = []

    def raise_error(message=None):
        received.append(message)
        raise ValueError

    with Connection(
        Broker.from_url(mosquitto.url), ["a/#"], on_connect=raise_error, on_message=raise_error
    ) as client:
        wait_until(lambda: client.is_connected)
        mosquitto.stop()
        wait_until(lambda: client.error)
        assert not client.publish(Message("a/stale", b""))
        mosquitto.start()
        wait_until(lambda: client.is_connected and not client.error)
        for text in ("1", "2"):
            mosquitto.listen().publish("a/b", text)
        wait_until(lambda: len(received) == 4)
    assert received == [None, None, Message("a/b", b"1"), Message("a/b", b"2")]


def test_non_mqtt_server_is_logged_once(caplog):
    with socket.create_server((HOST, 0)) as server, Connection(Broker(*server.getsockname())):
        for _ in range(4):
            with server.accept()[0] as peer:
                peer.recv(1000)
                peer.sendall(b"HTTP/1.1 400 Bad Request\r\n\r\n" + b" " * 100)
    assert caplog.text.count("does not answer as MQTT") == 1


def test_pending_messages_are_bounded(mosquitto):
    with Connection(Broker.from_url(mosquitto.url)) as client:
        wait_until(lambda: client.is_connected)
        mosquitto.pause()
        assert sum(client.publish(Message("a", b"b")) for _ in range(1000)) == connection.MAX_PENDING_MESSAGES
        mosquitto.resume()
        wait_until(lambda: client.publish(Message("a", b"b")))


def test_credential_files_apply_only_to_matching_brokers(tmp_path):
    (password := tmp_path / "password").write_text(SECRET, encoding="utf-8")
    anonymous, authenticated = Broker.from_urls(["mqtt://home", "mqtts://me@away"], password, None)
    assert (anonymous.password, authenticated.password) == (None, SECRET.encode())
    with pytest.raises(TeasenseError, match="not encrypted"):
        Broker.from_urls(["mqtt://home", "mqtt://away"], None, tmp_path / "ca.pem")
