"""The board's end of the USB serial line. It does not allocate, and does not block on a stalled host."""

import select
import sys

if sys.implementation.name != "micropython":
    from teasense_board.cpython import const

_WRITE_TIMEOUT_MS = const(5)  # A reading host empties MicroPython's 256-byte buffer in a few 1 ms frames.


class Usb:
    def __init__(self) -> None:
        readable, writable = select.poll(), select.poll()
        readable.register(sys.stdin, select.POLLIN)
        writable.register(sys.stdout, select.POLLOUT)
        self._readable = readable.ipoll
        self._writable = writable.ipoll
        self._read_into = sys.stdin.buffer.readinto
        self._write = sys.stdout.buffer.write
        self._byte = bytearray(1)
        self._timeout_ms = _WRITE_TIMEOUT_MS

    def read_byte(self) -> int:
        for _ in self._readable(0):
            self._read_into(self._byte)
            return self._byte[0]
        return -1

    def write(self, data: bytes | bytearray | memoryview) -> None:
        """Drop the data if the buffer stays full, since MicroPython would wait 500 ms for each write.

        POLLOUT promises room for one byte only, so the write that fills the buffer still waits.
        """
        for _ in self._writable(self._timeout_ms):
            self._timeout_ms = _WRITE_TIMEOUT_MS
            self._write(data)
            return
        self._timeout_ms = 0
