"""The console on a serial line, for picocom, PuTTY or a Bluetooth terminal."""

import logging
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager

from teasense.console.base import Call
from teasense.console.interpreter import Console
from teasense.console.line_editor import LineEditor
from teasense.core.errors import TeasenseError
from teasense.transport.serial_port import Port, PortError, SerialPort

RETRY_INTERVAL_S = 0.5
JOIN_TIMEOUT_S = 2.0
CHUNK_BYTES = 256  # Well within the port's write timeout, even on a Bluetooth module's 9600 baud.
GREETING = "teasense console. Type help."

log = logging.getLogger("teasense")


@contextmanager
def serve_console_in_background(url: str, call: Call) -> Iterator[None]:
    """Serve the console on the port `url` from a background thread, until the context exits."""
    stop_event = threading.Event()

    def run_thread() -> None:
        try:
            serve_console(url, call, stop_event)
        except TeasenseError as error:
            log.warning("The serial console has stopped: %s", error)

    thread = threading.Thread(target=run_thread, name="console", daemon=True)
    thread.start()
    try:
        yield
    finally:
        stop_event.set()
        thread.join(JOIN_TIMEOUT_S)


def serve_console(port_url: str, call: Call, stop_event: threading.Event) -> None:
    """Serve until `stop_event` is set. A missing or disconnected port is reopened when it returns."""
    last_error = None
    while not stop_event.is_set():
        try:
            with closing(SerialPort(port_url)) as port:
                _PortSession(port, call, stop_event).serve_lines()
        except PortError as error:
            if str(error) != last_error:
                log.warning("Serial console: %s. Trying again.", last_error := str(error))
            stop_event.wait(RETRY_INTERVAL_S)


class _PortSession:
    """The console session for one opening of the port."""

    def __init__(self, port: Port, call: Call, stop_event: threading.Event) -> None:
        self._port = port
        self._stop_event = stop_event
        self._console = Console(call)
        self._editor = LineEditor()
        self._is_writable = True  # False from a failed write until the terminal's next input.

    def serve_lines(self) -> None:
        self._send_text(f"\r\n{GREETING}\r\n{self._editor.render_echo(self._console.prompt)}")
        while not self._stop_event.is_set():
            if not (data := self._port.read()):
                self._editor.reset_escape_sequence()
                continue
            self._is_writable = True
            for line in self._editor.feed_bytes(data):
                if self._stop_event.is_set():
                    return
                self._send_text(self._editor.render_echo(self._console.prompt) + "\r\n")
                self._run_line(line)
            self._send_text(self._editor.render_echo(self._console.prompt))

    def _run_line(self, line: str | None) -> None:
        console = self._console
        if line is None:
            console.pending_prompt = None
            return
        try:
            for row in console.run_line(line):
                self._send_text(row + "\r\n")
                if not self._is_writable or self._stop_event.is_set():
                    break
        except TeasenseError as error:
            self._send_text("".join(row + "\r\n" for row in console.format_error(error)))
        except Exception:  # Nothing would restart this thread.
            log.exception("The serial console could not run a command.")
            self._send_text("error: that failed unexpectedly; the daemon's log has the cause\r\n")
        if console.finished:
            console.finished = False
            self._send_text("This console stays open: close your terminal program to leave.\r\n")

    def _send_text(self, text: str) -> None:
        """Write `text`, dropping the rest on a timeout. The next read detects a disconnected port."""
        data = text.encode()
        for offset in range(0, len(data) if self._is_writable else 0, CHUNK_BYTES):
            try:
                self._port.write(data[offset : offset + CHUNK_BYTES])
            except PortError:
                self._is_writable = False
                return
