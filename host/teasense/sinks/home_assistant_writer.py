"""Writes entity states through Home Assistant's REST API."""

import http.client
import json
import logging
import threading
from contextlib import closing
from typing import Any, NamedTuple

from teasense.sinks.base import UNAVAILABLE
from teasense.transport.home_assistant_client import (
    CONNECT_TIMEOUT_S,
    MAX_RETRY_DELAY_S,
    ProtocolError,
    describe_error,
)
from teasense.transport.home_assistant_server import Server

CLOSE_TIMEOUT_S = 2.0  # For marking the entities unavailable.
MAX_RESPONSE_BYTES = 1 << 20

log = logging.getLogger("teasense")


class EntityState(NamedTuple):
    state: str
    attributes: dict[str, Any]


class StateWriter:
    """Makes Home Assistant's states equal to the latest given, on a background thread."""

    def __init__(self, server: Server) -> None:
        self.error: str | None = None
        self._server = server
        self._states: dict[str, EntityState] = {}
        self._written: dict[str, EntityState | None] = {}
        self._is_stale = self._is_started = False
        self._has_work, self._closing = threading.Event(), threading.Event()
        self._thread = threading.Thread(target=self._write_until_closed, name="hass-states", daemon=True)

    def set_states(self, states: dict[str, EntityState]) -> None:
        if states != self._states:
            self._states = states
            self._has_work.set()

    def rewrite_states(self) -> None:
        """Call this after each login. Nothing is sent before the first."""
        self._is_stale = True
        self._has_work.set()
        if not self._is_started:
            self._is_started = True
            self._thread.start()

    def close(self) -> None:
        self._states = {key: state._replace(state=UNAVAILABLE) for key, state in self._states.items()}
        self._closing.set()
        self._has_work.set()
        if self._thread.is_alive():
            self._thread.join(CLOSE_TIMEOUT_S)

    def _write_until_closed(self) -> None:
        is_last = False
        while not is_last:
            self._has_work.wait(MAX_RETRY_DELAY_S if self.error else None)
            self._has_work.clear()
            is_last = self._closing.is_set()
            try:
                self._write_changes()
                self.error = None
            except PermissionError:  # Retries would count as failed logins.
                self.error = "Home Assistant lets only an administrator's token publish states"
                log.warning("%s.", self.error)
                return
            except (OSError, http.client.HTTPException, ProtocolError) as error:
                self.error = f"cannot publish: Home Assistant at {self._server} {describe_error(error)}"

    def _write_changes(self) -> None:
        if self._is_stale:
            self._is_stale, self._written = False, dict.fromkeys(self._written)
        server, states = self._server, self._states
        connection = (
            http.client.HTTPSConnection(
                server.host, server.port, timeout=CONNECT_TIMEOUT_S, context=server.tls
            )
            if server.tls
            else http.client.HTTPConnection(server.host, server.port, timeout=CONNECT_TIMEOUT_S)
        )
        with closing(connection):
            for entity_id, state in states.items():
                if self._written.get(entity_id) != state:
                    self._send_request(connection, "POST", entity_id, json.dumps(state._asdict()).encode())
                    self._written[entity_id] = state
            for entity_id in self._written.keys() - states.keys():
                self._send_request(connection, "DELETE", entity_id, None)
                del self._written[entity_id]

    def _send_request(
        self, connection: http.client.HTTPConnection, method: str, entity_id: str, body: bytes | None
    ) -> None:
        headers = {"Authorization": f"Bearer {self._server.token}", "Content-Type": "application/json"}
        connection.request(method, f"{self._server.path}/api/states/{entity_id}", body, headers)
        response = connection.getresponse()
        response.read(MAX_RESPONSE_BYTES)
        if response.status == http.client.UNAUTHORIZED:
            raise PermissionError
        if response.status >= 300 and (method, response.status) != ("DELETE", http.client.NOT_FOUND):
            raise ProtocolError(f"answers with HTTP status {response.status}")
