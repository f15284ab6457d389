"""A client for a board's text commands, without streaming."""

import time

from teasense.core.errors import TeasenseError
from teasense.protocol.hello import Hello, parse_hello
from teasense.protocol.link import STOP_COMMAND
from teasense.transport.serial_port import READ_TIMEOUT_S, Port, PortError

REPLY_TIMEOUT_S = 10.0  # Covers a flash chip's slowest erases, and a kilobyte at 2400 baud.
RETRY_INTERVAL_S = 1.0  # A board that resets when its port opens misses the first command.
MAX_LINE_BYTES = 1 << 14  # Twice the largest hello.


class BoardCommandClient:
    """Every exchange has a deadline. `url` names the port in messages."""

    def __init__(self, port: Port, url: str) -> None:
        self._port, self._url = port, url
        self._buffer = b""

    def perform_handshake(self) -> Hello:
        """Stop any stream, and return the board's hello."""
        deadline, detail = time.monotonic() + READ_TIMEOUT_S, "is the teasense firmware running there?"
        while time.monotonic() < deadline:
            self._port.write(STOP_COMMAND)
            sent_time = time.monotonic()
            while (line := self._read_line(sent_time + RETRY_INTERVAL_S)) is not None:
                if line.endswith(b"ok stop"):  # It may follow the last bytes of a frame.
                    return self._request_hello()
                if line.startswith(b"error: "):
                    detail = f"it says {line.decode(errors='replace')!r}"
        raise PortError(f"the board does not answer: {detail}", self._url)

    def send_command(self, command: str) -> str:
        """Send `command` and return the reply, which may be an error."""
        return self._exchange_lines(command)[-1].decode(errors="replace")

    def execute_command(self, command: str) -> None:
        if (reply := self.send_command(command)).startswith("error"):
            reason = reply.removeprefix("error").lstrip(": ")
            raise TeasenseError(f"the board refused `{command.split()[0]}`: {reason!r}", self._url)

    def _request_hello(self) -> Hello:
        lines = [line for line in self._exchange_lines("hello") if line.startswith(b"{")]
        try:
            return parse_hello(lines[-1] if lines else b"")
        except TeasenseError as error:
            raise TeasenseError(error.cause, self._url) from None

    def _exchange_lines(self, command: str) -> list[bytes]:
        """Send `command` and return the last few lines, ending with the reply."""
        command_name = command.partition(" ")[0]
        self._port.write(f"{command}\n".encode())
        deadline = time.monotonic() + REPLY_TIMEOUT_S
        lines: list[bytes] = []
        while (line := self._read_line(deadline)) is not None:
            lines = [*lines[-3:], line]
            if line.startswith((f"ok {command_name}".encode(), b"error")):
                return lines
        raise PortError(f"the board did not answer `{command_name}` within {REPLY_TIMEOUT_S:g} s", self._url)

    def _read_line(self, deadline: float) -> bytes | None:
        while time.monotonic() < deadline:
            line, separator, remainder = self._buffer.partition(b"\r\n")
            if separator:
                self._buffer = remainder
                return line
            self._buffer = self._buffer[-MAX_LINE_BYTES:] + self._port.read()
        return None
