"""Home Assistant's WebSocket API (developers.home-assistant.io/docs/api/websocket), with reconnection."""

import logging
import socket
import ssl
import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Any

import msgspec
from websockets.exceptions import ConnectionClosed, InvalidStatus, WebSocketException
from websockets.frames import Close, CloseCode
from websockets.sync.client import ClientConnection, connect

from teasense.core.errors import TeasenseError
from teasense.transport.home_assistant_server import TOKEN_VARIABLE, Server

CONNECT_TIMEOUT_S = 10.0
COMMAND_TIMEOUT_S = 120.0  # A history query on a busy Raspberry Pi.
CLOSE_TIMEOUT_S = 0.5
MIN_RETRY_DELAY_S, MAX_RETRY_DELAY_S = 0.25, 4.0
MAX_MESSAGE_BYTES = 64 << 20  # The entity registry of a large installation has a few megabytes.
MAX_BUFFERED_EVENTS = 50_000  # While commands run. Past it, reconnecting and reading history is cheaper.
MAX_BUFFERED_BYTES = 2 * MAX_MESSAGE_BYTES
MIN_CLOCK_OFFSET_S = 3.0  # The Date header resolves 1 s.
_NULL = msgspec.Raw(b"null")

log = logging.getLogger("teasense")
_DISABLED_LOG = logging.Logger("websockets", logging.CRITICAL + 1)  # The library's log quotes the token.


class ProtocolError(Exception):
    """Ends a connection. Its text continues the sentence "Home Assistant at URL ..."."""


class TokenRefusedError(ProtocolError):
    pass


class CommandError(ProtocolError):
    def __init__(self, command: str, code: str) -> None:
        super().__init__(f"refuses the command {command}: {code!r:.40}")
        self.code = code


class _Error(msgspec.Struct):
    code: str = ""


class Message(msgspec.Struct):
    type: str
    id: int | None = None
    result: msgspec.Raw = _NULL
    event: msgspec.Raw = _NULL
    error: _Error | None = None


def decode_json[T](data: bytes | msgspec.Raw, expected_type: type[T]) -> T:
    try:
        return msgspec.json.decode(data, type=expected_type)
    except msgspec.DecodeError, RecursionError, UnicodeError:
        raise ProtocolError("sent a malformed message") from None


class Client:
    """An authenticated connection, for one thread. Adding `clock_offset_s` converts to the host's clock."""

    def __init__(self, websocket: ClientConnection, token: str) -> None:
        self._websocket, self._last_id = websocket, 0
        self._buffered: deque[tuple[Message, int]] = deque()  # Each with its size in bytes.
        self._buffered_bytes = self._latest_size = 0
        self.clock_offset_s = 0.0
        with suppress(LookupError, ValueError):
            assert websocket.response
            offset_s = time.time() - parsedate_to_datetime(websocket.response.headers["Date"]).timestamp()
            self.clock_offset_s = offset_s - 0.5 if abs(offset_s) > MIN_CLOCK_OFFSET_S else 0.0
        if self._read_message(CONNECT_TIMEOUT_S).type != "auth_required":
            raise ProtocolError("does not answer as Home Assistant")
        websocket.send(msgspec.json.encode({"type": "auth", "access_token": token}), text=True)
        if (reply_type := self._read_message(CONNECT_TIMEOUT_S).type) == "auth_invalid":
            raise TokenRefusedError(
                f"refuses the token: give a long-lived access token in ${TOKEN_VARIABLE} or --token-file"
            )
        if reply_type != "auth_ok":
            raise ProtocolError("does not answer as Home Assistant")

    def send_command(self, command: str, **fields: Any) -> int:
        """Return the command's id, which its reply and its events carry."""
        self._last_id += 1
        self._websocket.send(msgspec.json.encode({"id": self._last_id, "type": command} | fields), text=True)
        return self._last_id

    def call_command[T](self, command: str, result_type: type[T], **fields: Any) -> T:
        """Return the result. Other messages are buffered for `receive_message`."""
        command_id, deadline = self.send_command(command, **fields), time.monotonic() + COMMAND_TIMEOUT_S
        while (message := self._read_message(deadline - time.monotonic())).id != command_id:
            if len(self._buffered) >= MAX_BUFFERED_EVENTS:
                raise ProtocolError(f"sent over {MAX_BUFFERED_EVENTS:,} events at once")
            self._buffered.append((message, self._latest_size))
            self._buffered_bytes += self._latest_size
            if self._buffered_bytes > MAX_BUFFERED_BYTES:
                raise ProtocolError(f"sent over {MAX_BUFFERED_BYTES >> 20} MB of events at once")
        if message.error:
            raise CommandError(command, message.error.code)
        return decode_json(message.result, result_type)

    def receive_message(self, timeout_s: float) -> Message | None:
        if self._buffered:
            message, size = self._buffered.popleft()
            self._buffered_bytes -= size
            return message
        try:
            return self._read_message(timeout_s)
        except TimeoutError:
            return None

    def _read_message(self, timeout_s: float) -> Message:
        data = self._websocket.recv(max(timeout_s, 0), decode=False)
        self._latest_size = len(data)
        return decode_json(data, Message)


class Connection:
    """Runs `run_session` on a background thread at each connection, until `close`.

    A session calls `mark_connected` once it works. A refused token is not retried, since Home Assistant bans
    an address after failed logins.
    """

    def __init__(self, server: Server, run_session: Callable[[Client], None], logs_errors: bool) -> None:
        self.is_connected = False
        self.connection_count = 0
        self.error: str | None = None
        self.fatal_error: TeasenseError | None = None  # The token was refused at the first login.
        self.closing = threading.Event()
        self._server, self._run_session, self._logs_errors = server, run_session, logs_errors
        self._socket: socket.socket | None = None
        self._retry_delay_s = MIN_RETRY_DELAY_S
        self._thread = threading.Thread(target=self._reconnect_until_closed, name="hass", daemon=True)

    def start(self) -> None:
        self._thread.start()

    def mark_connected(self) -> None:
        if self.error and self._logs_errors:
            log.info("Home Assistant at %s is connected.", self._server)
        self.is_connected, self.error, self._retry_delay_s = True, None, MIN_RETRY_DELAY_S
        self.connection_count += 1

    def close(self) -> None:
        self.closing.set()
        if self._socket:
            with suppress(OSError):
                self._socket.shutdown(socket.SHUT_RDWR)
            self._thread.join(CLOSE_TIMEOUT_S)

    def _reconnect_until_closed(self) -> None:
        while not self.closing.is_set():
            try:
                self._connect()
            except TokenRefusedError as error:
                self.is_connected, self.error = False, f"Home Assistant at {self._server} {error}"
                if not self.connection_count:
                    self.fatal_error = TeasenseError(self.error)
                elif self._logs_errors:
                    log.warning("%s, and restart teasense.", self.error)
                return
            except (ProtocolError, WebSocketException, OSError, ValueError) as error:
                is_new_outage, self.is_connected = self.error is None, False
                self.error = f"Home Assistant at {self._server} {describe_error(error)}"
                if is_new_outage and self._logs_errors and not self.closing.is_set():
                    log.warning("%s. Retrying.", self.error)
            self.closing.wait(self._retry_delay_s)
            self._retry_delay_s = min(2 * self._retry_delay_s, MAX_RETRY_DELAY_S)

    def _connect(self) -> None:
        server = self._server
        # With a given socket the library uses no proxy and follows no redirect, so the token stays here.
        with (
            socket.create_connection((server.host, server.port), CONNECT_TIMEOUT_S) as tcp_socket,
            connect(
                f"ws{str(server).removeprefix('http')}/api/websocket",
                sock=tcp_socket,
                ssl=server.tls,
                compression=None,
                open_timeout=CONNECT_TIMEOUT_S,
                close_timeout=CLOSE_TIMEOUT_S,
                max_size=MAX_MESSAGE_BYTES,
                logger=_DISABLED_LOG,
            ) as websocket,
        ):
            self._socket = websocket.socket
            self._run_session(Client(websocket, server.token))


def describe_error(error: Exception) -> str:
    """Continue the sentence "Home Assistant at URL ...", quoting nothing that the peer sent."""
    match error:
        case ProtocolError():
            return str(error)
        case ConnectionClosed(sent=Close(code=CloseCode.MESSAGE_TOO_BIG)):
            return f"sent a message of over {MAX_MESSAGE_BYTES >> 20} MB"
        case ConnectionClosed():
            return "has disconnected"
        case InvalidStatus():
            return f"answers with HTTP status {error.response.status_code}: check the address"
        case ssl.SSLCertVerificationError():
            return f"has an untrusted certificate ({error.verify_message}): see --ca-file"
        case ssl.SSLError():
            return "does not answer with TLS: check the port, or write homeassistant+http://"
        case socket.gaierror():
            return "has an unknown host name: check the address"
        case TimeoutError():
            return "does not answer"
        case ConnectionRefusedError():
            return "is not listening: check the address and the port (usually 8123)"
        case OSError():
            return f"cannot be reached: {error.strerror}"
    return "does not answer as Home Assistant: check the address, and whether it needs homeassistant+https://"
