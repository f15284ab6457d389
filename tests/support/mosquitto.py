"""A real Mosquitto broker on loopback and a subscribing client, for benchmarks and tests."""

import getpass
import os
import shutil
import signal
import socket
import subprocess
import threading
from pathlib import Path
from typing import Self

from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion
from tests.support.daemon_rig import TIMEOUT_S, wait_until

from teasense.transport.mqtt.connection import Message

HOST = "127.0.0.1"
USER = "tea"


def _find_executable(name: str) -> str:
    path = shutil.which(name, path=os.pathsep.join([os.environ["PATH"], "/usr/sbin", "/usr/local/sbin"]))
    assert path, f"{name} is not installed"
    return path


def create_certificate(directory: Path, name: str, host: str = HOST) -> Path:
    """Create a CA and a server certificate for the IP address `host`. Return the CA certificate's path."""
    ca_stem, server_stem = directory / f"{name}-ca", directory / name
    command = [_find_executable("openssl"), "req", "-x509", "-nodes", "-days", "2", "-newkey", "ec"]
    command += ["-pkeyopt", "ec_paramgen_curve:prime256v1"]
    signing_options = [
        "-CA",
        f"{ca_stem}.crt",
        "-CAkey",
        f"{ca_stem}.key",
        "-addext",
        f"subjectAltName=IP:{host}",
    ]
    for stem, extra_options in ((ca_stem, []), (server_stem, signing_options)):
        file_options = ["-subj", f"/CN={stem.name}", "-keyout", f"{stem}.key", "-out", f"{stem}.crt"]
        subprocess.run([*command, *file_options, *extra_options], check=True, capture_output=True)
    return directory / f"{name}-ca.crt"


class Mosquitto:
    """A broker without persistence. With a `password`, it accepts only `USER`, which `url` includes."""

    def __init__(
        self, directory: Path, password: str | None = None, tls: bool = False, certified_host: str = HOST
    ) -> None:
        directory.mkdir()
        with socket.create_server((HOST, 0)) as probe:
            self.port = probe.getsockname()[1]
        self.password, self.ca_file = password, None
        self.url = f"mqtt{'s' * tls}://{f'{USER}@' if password else ''}{HOST}:{self.port}"
        self._config_path, self._log_path = directory / "mosquitto.conf", directory / "log"
        self._process: subprocess.Popen[bytes] | None = None
        self._listeners: list[Listener] = []
        # Without `user`, a broker started by root switches to a user that cannot read `directory`.
        lines = [f"user {getpass.getuser()}", f"listener {self.port} {HOST}", "set_tcp_nodelay true"]
        lines.append(f"allow_anonymous {'false' if password else 'true'}")
        lines.append("max_queued_messages 0")  # Unlimited, so that a slow subscriber loses no messages.
        if password:
            (password_path := directory / "users").write_text(f"{USER}:{password}\n", encoding="utf-8")
            subprocess.run(
                [_find_executable("mosquitto_passwd"), "-U", password_path], check=True, capture_output=True
            )
            lines.append(f"password_file {password_path}")
        if tls:
            self.ca_file = create_certificate(directory, "server", certified_host)
            lines += [f"certfile {directory / 'server.crt'}", f"keyfile {directory / 'server.key'}"]
        self._config_path.write_text("\n".join(lines) + "\n")

    @property
    def log(self) -> str:
        """The broker's log since its last start."""
        return self._log_path.read_text()

    def start(self) -> Self:
        with self._log_path.open("w") as log:
            self._process = process = subprocess.Popen(
                [_find_executable("mosquitto"), "-c", self._config_path], stderr=log
            )
        wait_until(lambda: " running" in self.log or process.poll() is not None)
        assert process.poll() is None, self.log
        return self

    def stop(self) -> None:
        """Close the listeners and kill the broker, so that no will messages are sent."""
        while self._listeners:
            self._listeners.pop().close()
        if self._process:
            self._process.kill()
            self._process.wait()

    def restart(self) -> None:
        self.stop()
        self.start()

    def pause(self) -> None:
        assert self._process
        self._process.send_signal(signal.SIGSTOP)

    def resume(self) -> None:
        assert self._process
        self._process.send_signal(signal.SIGCONT)

    def listen(self, topic: str = "#") -> Listener:
        """Return a client whose subscription to `topic` has been acknowledged."""
        self._listeners.append(listener := Listener(self, topic))
        return listener


class Listener:
    def __init__(self, server: Mosquitto, topic: str) -> None:
        self.messages: list[Message] = []
        messages, subscribed = self.messages, threading.Event()
        self._client = client = Client(CallbackAPIVersion.VERSION2, reconnect_on_failure=False)
        if server.password:
            client.username_pw_set(USER, server.password)
        if server.ca_file:
            client.tls_set(str(server.ca_file))
        client.on_message = lambda _, __, message: messages.append(
            Message(message.topic, bytes(message.payload), bool(message.retain))
        )
        client.on_subscribe = lambda *_: subscribed.set()
        client.connect(HOST, server.port)
        client.subscribe(topic)
        client.loop_start()
        assert subscribed.wait(TIMEOUT_S)

    def publish(self, topic: str, payload: str | bytes, retain: bool = False) -> None:
        """Publish with QoS 1, and wait for the broker's acknowledgement."""
        self._client.publish(topic, payload, 1, retain).wait_for_publish(TIMEOUT_S)

    def get_payloads(self, topic_suffix: str) -> list[str]:
        """Return the decoded payloads received on topics that end with `topic_suffix`."""
        return [
            message.payload.decode() for message in self.messages[:] if message.topic.endswith(topic_suffix)
        ]

    def wait_for_payload(self, topic_suffix: str, expected_payload: str) -> None:
        """Wait until the latest payload on topics that end with `topic_suffix` is `expected_payload`."""
        wait_until(lambda: self.get_payloads(topic_suffix)[-1:] == [expected_payload])

    def close(self) -> None:
        self._client.disconnect()
        self._client.loop_stop()
