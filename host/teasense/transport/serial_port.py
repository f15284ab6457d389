"""A serial port, or any pyserial URL."""

__lazy_modules__ = ["serial"]

import errno
import os
import re
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Protocol
from urllib.parse import urlsplit

import serial

from teasense.core.errors import TeasenseError

# pyserial raises ValueError for settings that a port rejects, and does not wrap termios errors.
_SERIAL_ERRORS: tuple[type[Exception], ...] = (OSError, ValueError)
if sys.platform != "win32":
    import termios

    _SERIAL_ERRORS += (termios.error,)

BAUD_RATE = 115_200  # USB boards ignore it, and it is the console rate of the others.
PORT_WAIT_S = 0.2  # The longest that one read of an idle port blocks.
WRITE_TIMEOUT_S = 1.0  # A command is a few bytes, so a board that takes longer is not reading.
MAX_READ_BYTES = 1 << 16
# A wake-up costs more than decoding many lines, so many small reads are batched.
MAX_BATCH_DELAY_S = 0.025
UNDELAYED_READ_COUNT = 36  # Each second's first reads close a window: 0.1 s of 32-byte USB packets.
MAX_BATCH_BYTES = 2048  # Half of Linux's port buffer. A faster stream gets a shorter delay.
READ_TIMEOUT_S = 15.0  # Covers a reboot when the port opens, and one lost hello after that.
# On Windows, pyserial gives only the error's repr: ERROR_ACCESS_DENIED or ERROR_SHARING_VIOLATION.
_WINDOWS_BUSY_PATTERN = re.compile(r"could not open port .*: PermissionError\(13, .*, (?:5|32)\)")


class PortError(TeasenseError):
    """The port cannot be opened, or is disconnected. A retry may succeed."""


class PortBusyError(PortError):
    """Another program has the port."""


class PortSettingError(PortError):
    """The URL or the baud rate is invalid."""


class Port(Protocol):
    def read(self) -> bytes:
        """Return all available bytes as soon as there are any, or none after a short timeout."""

    def write(self, data: bytes) -> None: ...

    def close(self) -> None: ...


class SerialPort:
    """A pyserial port that reads in bulk and raises only PortError."""

    def __init__(
        self,
        url: str,
        baud_rate: int = BAUD_RATE,
        max_batch_delay_s: float = MAX_BATCH_DELAY_S,
        wait_s: float = PORT_WAIT_S,
    ) -> None:
        self.url, self._timeout_s = url, wait_s
        self._max_batch_delay_s = max_batch_delay_s
        self._read_time = self._batch_delay_s = 0.0
        self._read_count = 0  # within the current second
        with self._convert_errors("cannot open the port"):
            # pyserial would report this as an unreachable host.
            if url.lower().startswith(("socket://", "rfc2217://")) and urlsplit(url).port is None:
                raise ValueError("the URL needs a port number, as in socket://host:7777")
            self._serial = serial.serial_for_url(url, baud_rate, timeout=wait_s, do_not_open=True)
        self._serial.exclusive = True
        if not url.lower().startswith("rfc2217://"):  # RFC 2217 rejects a write timeout.
            self._serial.write_timeout = WRITE_TIMEOUT_S
        self._has_waiting_count = not url.lower().startswith("socket://")  # There, `in_waiting` is 0 or 1.
        with self._convert_errors("cannot open the port"):
            self._serial.open()

    def read(self) -> bytes:
        remaining_s = self._read_time // 1 + 1 - time.time()
        if self._read_count >= UNDELAYED_READ_COUNT and remaining_s > 0 and self._batch_delay_s > 0:
            time.sleep(min(self._batch_delay_s, remaining_s))
        with self._convert_errors("the port is disconnected"):
            data = self._serial.read(1)
        if data:
            with suppress(*_SERIAL_ERRORS):  # The next read reports the error, and no byte is lost.
                data += self._read_available()
        now = time.time()
        self._read_count = self._read_count + 1 if now // 1 == self._read_time // 1 else 0
        self._batch_delay_s = min(
            self._max_batch_delay_s, (now - self._read_time) * MAX_BATCH_BYTES / max(1, len(data))
        )
        self._read_time = now
        return data

    def write(self, data: bytes) -> None:
        with self._convert_errors("cannot write to the port"):
            self._serial.write(data)

    def close(self) -> None:
        with suppress(PortError), self._convert_errors(""):
            self._serial.close()

    def _read_available(self) -> bytes:
        if self._has_waiting_count:
            return self._serial.read(min(self._serial.in_waiting, MAX_READ_BYTES))
        self._serial.timeout = 0
        try:
            return self._serial.read(MAX_READ_BYTES)
        finally:
            self._serial.timeout = self._timeout_s

    @contextmanager
    def _convert_errors(self, action: str) -> Iterator[None]:
        try:
            yield
        except OverflowError:
            raise PortSettingError(f"{action}: the baud rate is too high", self.url) from None
        except ValueError as error:
            raise PortSettingError(f"{action}: {error}", self.url) from None
        except _SERIAL_ERRORS as error:
            error_number = error.args[0] if error.args else None
            if error_number in (errno.EAGAIN, errno.EBUSY) or _WINDOWS_BUSY_PATTERN.fullmatch(str(error)):
                raise PortBusyError(f"{action}: another program is using it", self.url) from None
            reason = os.strerror(error_number) if isinstance(error_number, int) else str(error)
            raise PortError(f"{action}: {reason}", self.url) from None
