"""The interface of any Pico, emulated or physical: serial I/O, and delays in board time."""

import time

import serial

POLL_INTERVAL_S = 0.02


class Pico:
    """A physical board. The port opens on first use; `close_port` frees it for other programs."""

    def __init__(self, port: str) -> None:
        self.port = port
        self._serial: serial.Serial | None = None
        self._buffer = b""

    @property
    def time_s(self) -> float:
        return time.monotonic()

    def sleep(self, duration_s: float) -> None:
        """Wait for `duration_s` of board time without reading."""
        time.sleep(duration_s)

    def write(self, data: bytes) -> None:
        self._get_serial().write(data)

    def read(self, duration_s: float) -> bytes:
        """Return all bytes received during `duration_s` of board time."""
        data, self._buffer = self._buffer, b""
        return data + self._receive(duration_s)

    def read_until(self, terminator: bytes, timeout_s: float = 10) -> bytes:
        deadline_s = self.time_s + timeout_s
        while terminator not in self._buffer:
            if self.time_s > deadline_s:
                raise TimeoutError(f"no {terminator!r} in {timeout_s} s, only {self._buffer[-1000:]!r}")
            self._buffer += self._receive(POLL_INTERVAL_S)
        data, _, self._buffer = self._buffer.partition(terminator)
        return data + terminator

    def execute(self, code: str, timeout_s: float = 30) -> str:
        """Interrupt the running program, run `code` in the raw REPL, and return its output."""
        self.write(b"\r\x03")
        self.read(0.1)
        self.write(b"\r\x01")
        self.read_until(b"raw REPL; CTRL-B to exit\r\n>")
        self.write(code.encode() + b"\x04")
        self.read_until(b"OK")
        output, error = (self.read_until(b"\x04", timeout_s)[:-1].decode() for _ in range(2))
        if error:
            raise RuntimeError(output + error)
        return output.replace("\r\n", "\n")

    def close_port(self) -> None:
        if self._serial:
            self._serial.close()
        self._serial = None
        self._buffer = b""

    def _get_serial(self) -> serial.Serial:
        if not self._serial:
            self._serial = serial.Serial(self.port, 115200, timeout=0)
        return self._serial

    def _receive(self, duration_s: float) -> bytes:
        connection = self._get_serial()
        connection.timeout = duration_s
        return connection.read(1 << 24)
