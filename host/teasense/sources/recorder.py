"""A capture writer that tolerates a full disk."""

import logging
import os
from collections import deque

from teasense.core.clock import Clock
from teasense.formats.capture import CaptureWriter
from teasense.formats.capture_blocks import BlockEncoder

MAX_BACKLOG_BYTES = 8 << 20  # an hour of 8 channels at 100 Hz

log = logging.getLogger("teasense")


class BufferedCaptureWriter(CaptureWriter):
    """Queues in memory the records that cannot be written, and resumes at the exact byte."""

    def __init__(self, path: str | os.PathLike[str], clock: Clock, is_decoded: bool = False) -> None:
        self.error: str | None = None
        self.lost_bytes = 0
        self._backlog: deque[bytes] = deque()
        self._backlog_bytes = 0
        super().__init__(path, clock, is_decoded)

    def close(self) -> None:
        self.flush()
        self._write_backlog()
        super().close()
        if lost_bytes := self.lost_bytes + self._backlog_bytes:
            log.warning("%s: the capture lacks %s bytes that could not be written.", self.path, lost_bytes)

    def write_record(self, record: bytes) -> None:
        self._backlog.append(record)
        self._backlog_bytes += len(record)
        self._write_backlog()
        if self._backlog_bytes > MAX_BACKLOG_BYTES and len(self._backlog) > 1:
            if not self.lost_bytes:
                log.warning("%s: memory is full too, so the capture will have a gap.", self.path)
            self._backlog.pop()
            self._backlog_bytes -= len(record)
            self.lost_bytes += len(record)
            self._encoder = BlockEncoder()  # The lost record may have been a list of channels.

    def _write_backlog(self) -> None:
        try:
            while self._backlog:
                written_bytes = self.write_partial(self._backlog[0])
                self._backlog_bytes -= written_bytes
                if remainder := self._backlog.popleft()[written_bytes:]:
                    self._backlog.appendleft(remainder)
        except OSError as error:
            if self.error is None:
                self.error = f"{self.path}: cannot write the capture: {error.strerror}"
                log.warning("%s. Recognition continues, and the capture is queued in memory.", self.error)
            return
        if self.error:
            log.info("%s: the capture is being written again.", self.path)
        self.error = None
