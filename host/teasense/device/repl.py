"""A Pico's files, through mpremote and MicroPython's raw REPL."""

import ast
import base64
import io
import struct
import time
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout, suppress
from typing import Any

from mpremote.transport import TransportError, TransportExecError
from mpremote.transport_serial import SerialTransport

from teasense.core.errors import TeasenseError
from teasense.transport.serial_port import SerialPort

REPLY_TIMEOUT_S = 30.0  # Covers erasing and checking a directory of files on the slowest flash chip.
ENTER_TIMEOUT_S = 4.0
ENTER_ATTEMPTS = 3  # A board that is just starting misses the first Ctrl-C, and some programs catch one.
INTERRUPT_COUNT = 10  # After a failed attempt, for a program that catches several.
INTERRUPT_INTERVAL_S = 0.1  # MicroPython merges those that arrive together.
CHUNK_SIZE = 3072  # Few exchanges, and little of the board's heap.

_HELPER_CODE = """
import binascii, hashlib, machine, os
def checksum(path):
    digest = hashlib.sha256()
    with open(path, 'rb') as file:
        while data := file.read(1024):
            digest.update(data)
    return digest.digest()
def is_directory(path):
    return os.stat(path)[0] & 0x4000
def checksums(path):
    if not is_directory(path):
        return {path: checksum(path)}
    digests = {}
    for name in os.listdir(path):
        digests.update(checksums(path + '/' + name))
    return digests
def remove(path):
    if is_directory(path):
        for name in os.listdir(path):
            remove(path + '/' + name)
        os.rmdir(path)
    else:
        os.remove(path)
os.chdir('/')
# An earlier program's watchdog would reset the board halfway. This clears ENABLE in its CTRL register.
machine.mem32[0x400DB000 if 'RP2350' in os.uname().machine else 0x4005B000] = 1 << 30
"""


class Repl:
    def __init__(self, transport: SerialTransport, port: str) -> None:
        self._transport, self.port = transport, port

    def execute(self, code: str) -> str:
        output, error = self._transport.exec_raw(code, timeout=REPLY_TIMEOUT_S)
        if error:
            error_line = error.decode(errors="replace").strip().splitlines()[-1]
            is_full = error_line.endswith((" 28", "ENOSPC"))
            message = (
                "the board's flash is full: remove some files"
                if is_full
                else f"the board says {error_line!r}"
            )
            raise TeasenseError(message, self.port)
        return str(output.decode(errors="replace"))

    def evaluate(self, expression: str) -> Any:
        return ast.literal_eval(self.execute(f"print(repr({expression}))").strip())

    def list_files(self) -> list[str]:
        return list(self.evaluate("os.listdir()"))

    def read_checksums(self, path: str) -> dict[str, bytes]:
        """Return the SHA-256 of the file at `path`, or of each file below it, as read from the flash."""
        return dict(self.evaluate(f"checksums({path!r})"))

    def write(self, path: str, data: bytes) -> None:
        statements = [
            f"file.write(binascii.a2b_base64({base64.b64encode(data[start : start + CHUNK_SIZE])!r}))"
            for start in range(0, len(data), CHUNK_SIZE)
        ] or [""]
        statements[0] = f"file = open({path!r}, 'wb')\n{statements[0]}"
        statements[-1] += "\nfile.close()"
        for statement in statements:
            self.execute(statement)

    def reset(self) -> None:
        """Hard-reset: a soft reset in the raw REPL skips main.py. The delay lets the host close the port."""
        self._transport.exec_raw_no_follow("import machine, time; time.sleep_ms(200); machine.reset()")


@contextmanager
def open_repl(port: str) -> Iterator[Repl]:
    """Interrupt the board's program. If the block fails, reset the board so that the program restarts."""
    SerialPort(port).close()  # It reports why a port cannot be opened, which mpremote does not.
    try:
        transport = SerialTransport(port, timeout=ENTER_TIMEOUT_S)
        try:
            transport.serial.write_timeout = ENTER_TIMEOUT_S
            _enter_raw_repl(transport, port)
            transport.serial.timeout = transport.serial.write_timeout = REPLY_TIMEOUT_S
            repl = Repl(transport, port)
            try:
                _prepare_board(repl)
                yield repl
            except TeasenseError:
                repl.reset()
                raise
        finally:
            with suppress(OSError):
                transport.serial.close()
    except TransportError, TransportExecError, OSError, struct.error:
        raise TeasenseError("the board stopped answering: check its cable, and flash again", port) from None


def _enter_raw_repl(transport: SerialTransport, port: str) -> None:
    for _ in range(ENTER_ATTEMPTS):
        with suppress(TransportError, OSError), redirect_stdout(io.StringIO()):  # It prints its input.
            with _limit_reads(transport, 3 * ENTER_TIMEOUT_S):  # It waits for three replies.
                transport.enter_raw_repl(timeout_overall=ENTER_TIMEOUT_S)
            return
        with suppress(OSError):
            _send_interrupts(transport)
    raise TeasenseError("MicroPython does not answer there: `teasense flash --uf2 FILE` installs it", port)


@contextmanager
def _limit_reads(transport: SerialTransport, duration_s: float) -> Iterator[None]:
    """Fail reads after `duration_s`. mpremote checks its timeouts only while no byte arrives."""
    read, deadline = transport.serial.read, time.monotonic() + duration_s

    def read_until_deadline(size: int) -> bytes:
        if time.monotonic() > deadline:
            raise TimeoutError
        return bytes(read(size))

    transport.serial.read = read_until_deadline
    try:
        yield
    finally:
        del transport.serial.read


def _send_interrupts(transport: SerialTransport) -> None:
    """Discard the program's output meanwhile: a board whose output is not read stalls in each write."""
    for _ in range(INTERRUPT_COUNT):
        transport.serial.write(b"\x03")
        time.sleep(INTERRUPT_INTERVAL_S)
        transport.serial.read(transport.serial.in_waiting)


def _prepare_board(repl: Repl) -> None:
    repl.execute("import sys")
    name, platform = repl.evaluate("(sys.implementation.name, sys.platform)")
    if (name, platform) != ("micropython", "rp2"):
        raise TeasenseError(
            f"the firmware needs MicroPython on a Pico, not {name!r} on {platform!r}", repl.port
        )
    repl.execute(_HELPER_CODE)
