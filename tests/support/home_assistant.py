"""A real Home Assistant on loopback, from tools/home_assistant/install.sh."""

import http.client
import json
import os
import socket
import subprocess
import time
from contextlib import closing
from pathlib import Path
from typing import Any, Self

from tests.support.daemon_rig import TIMEOUT_S, wait_until

HOST = "127.0.0.1"
PREFIX = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "teasense" / "home-assistant"
SERVER_SCRIPT = Path(__file__).parents[2] / "tools" / "home_assistant" / "server.py"


def is_installed() -> bool:
    return (PREFIX / "installed").exists()


class HomeAssistant:
    """`entities` are as server.py's `register_home` takes them. Their ages count from `creation_time`."""

    def __init__(self, directory: Path, entities: dict[str, dict[str, Any]]) -> None:
        with socket.create_server((HOST, 0)) as probe:
            self.port = probe.getsockname()[1]
        self.url, self.creation_time = f"homeassistant+http://{HOST}:{self.port}", time.time()
        self._directory, self._entities = directory, entities
        home = {key: {"now": self.creation_time, "attributes": {}} | entities[key] for key in entities}
        (directory / "home.json").write_text(json.dumps(home))

    def start(self) -> Self:
        with (self._directory / "log").open("a") as log:
            self.process = subprocess.Popen(
                [PREFIX / "bin" / "python", "-I", SERVER_SCRIPT, self._directory, str(self.port)],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
            )
        assert self.process.stdout
        assert self.process.stdout.readline() == b"ready\n", self.log
        tokens = json.loads((self._directory / "tokens.json").read_text())
        self.token, self.user_token = tokens["system-admin"], tokens["system-users"]
        return self

    def restore_states(self) -> None:
        """Set each entity's last initial state, as its integration would after a restart."""
        for entity_id, entity in self._entities.items():
            self.set_state(entity_id, entity["states"][-1][1])

    def stop(self) -> None:
        with self.process:
            try:
                self.process.communicate(timeout=TIMEOUT_S)
            finally:
                self.process.kill()

    @property
    def log(self) -> str:
        return (self._directory / "log").read_text()

    def send_request(self, path: str, body: dict[str, Any] | None = None) -> Any:
        """Return the JSON reply, or None for a missing resource."""
        with closing(http.client.HTTPConnection(HOST, self.port, timeout=TIMEOUT_S)) as connection:
            method, data = ("GET", None) if body is None else ("POST", json.dumps(body))
            connection.request(method, f"/api/{path}", data, {"Authorization": f"Bearer {self.token}"})
            response = connection.getresponse()
            text = response.read()
        assert response.status in (200, 201, 404), text
        return None if response.status == 404 else json.loads(text)

    def set_state(self, entity_id: str, state: str) -> None:
        attributes = self._entities.get(entity_id, {}).get("attributes", {})
        self.send_request(f"states/{entity_id}", {"state": state, "attributes": attributes})

    def get_state(self, entity_id: str) -> str | None:
        return (self.send_request(f"states/{entity_id}") or {}).get("state")

    def wait_for_state(self, entity_id: str, expected_state: str | None) -> None:
        wait_until(lambda: self.get_state(entity_id) == expected_state or time.sleep(0.1))

    def call_service(self, entity_id: str, service: str, **data: str) -> None:
        self.send_request(
            f"services/{entity_id.partition('.')[0]}/{service}", {"entity_id": entity_id} | data
        )

    def connect_broker(self, port: int) -> None:
        flow = self.send_request("config/config_entries/flow", {"handler": "mqtt"})
        other_settings = {"set_client_cert": False, "set_ca_cert": "off", "transport": "tcp"}
        settings = {"broker": HOST, "port": port, "protocol": "5", "other_settings": other_settings}
        result = self.send_request(f"config/config_entries/flow/{flow['flow_id']}", settings)
        assert result["type"] == "create_entry", result
