"""Whole lines from a file that grows, and that may be rotated or truncated."""

import os
import zlib
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

CHUNK_BYTES = 1 << 17  # about 3,000 events, so that reading a backlog does not block a console
FINGERPRINT_BYTES = 256  # Several timestamped lines. If they are unchanged, it is the same file.


class FileTail:
    """`start_count` is how often the file has been read from its beginning."""

    def __init__(self, path: Path) -> None:
        self.start_count = 0
        self.is_at_end = False
        self._path = path
        self._file: BinaryIO | None = None
        self._offset = 0
        self._fingerprint = self._partial_line = b""
        self._resume_offset = 0
        self.is_repeated = False  # Whether the latest lines precede the checkpoint given to `set_checkpoint`.

    def get_checkpoint(self) -> tuple[int, int, int]:
        """Return the read offset, the CRC-32 of the bytes before it, and a partial line's size."""
        return self._offset, zlib.crc32(self._fingerprint), len(self._partial_line)

    def set_checkpoint(self, offset: int, checksum: int, partial_size: int) -> None:
        """Mark the lines before a checkpoint as `is_repeated`, if the file still matches it."""
        with suppress(OSError), self._path.open("rb") as file:
            start = file.seek(max(0, offset - FINGERPRINT_BYTES))
            if zlib.crc32(file.read(offset - start)) == checksum:
                self._resume_offset = offset - partial_size

    def read_lines(self) -> bytes:
        """Return the next complete lines, all from one file. Raise OSError if the file is unreadable."""
        if self._file is None:
            self._file = self._path.open("rb", buffering=0)
        self._file.seek(self._offset - len(self._fingerprint))
        if self._file.read(len(self._fingerprint)) != self._fingerprint:
            self._offset, self._fingerprint, self._partial_line = self._file.seek(0), b"", b""
            self._resume_offset = 0
        self.is_repeated = self._offset < self._resume_offset
        size = min(CHUNK_BYTES, self._resume_offset - self._offset) if self.is_repeated else CHUNK_BYTES
        data = self._file.read(size)
        self.start_count += bool(data) and not self._offset
        self._offset += len(data)
        self._fingerprint = (self._fingerprint + data)[-FINGERPRINT_BYTES:]
        self.is_at_end = len(data) < size
        text = self._partial_line + data
        if not data and self._is_replaced(self._file):
            self.close()
            self._partial_line = b""
            return text + b"\n" if text else b""  # The last line is final.
        if os.name == "nt":  # Windows cannot rename a file that is open.
            self.close()
        # A final CR may be half of a CRLF. A whole chunk without a line end is not an event.
        complete_size = max(text.rfind(b"\n"), text.rfind(b"\r", 0, -1)) + 1
        if self._offset == self._resume_offset:  # A checkpoint is at a line end, which may be a CR.
            complete_size = len(text)
        self._partial_line = text[complete_size:][:CHUNK_BYTES]
        return text[:complete_size]

    def close(self) -> None:
        if self._file:
            self._file.close()
        self._file = None

    def _is_replaced(self, file: BinaryIO) -> bool:
        """While the new file is empty, the writer may still append to the old one."""
        path_stat = self._path.stat()
        return path_stat.st_size > 0 and not os.path.samestat(path_stat, os.fstat(file.fileno()))
