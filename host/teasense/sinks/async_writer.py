"""Writes lines on a thread, so that a paused terminal or an unread pipe cannot block recognition."""

import errno
import threading
import time
from collections import deque
from contextlib import suppress
from itertools import islice
from typing import TextIO

MAX_QUEUED_LINES = 10_000  # Further lines are dropped. The timeline still has every change.
BLOCKING_LINES = 1000  # Blocking writes wait at this length, which leaves room for non-blocking ones.
BATCH_LINES = 32  # About one page of a pipe, so that a slow reader's progress is visible.
STALL_TIMEOUT_S = 5.0  # Writes stop blocking if the reader makes no progress for this long.
CLOSE_STALL_TIMEOUT_S = 1.0  # The same timeout, during `close`.
CLOSE_TIMEOUT_S = 10.0  # The total time that `close` waits for a reader that makes progress.
_CLOSED_PIPE_ERRNOS = (errno.EPIPE, errno.EINVAL)  # Windows reports EINVAL.


class AsyncWriter:
    def __init__(self, stream: TextIO) -> None:
        self.dropped_count = 0
        self.is_pipe_closed = False
        # Not `stream` itself: Python flushes that at exit, which fails after a blocked or broken write.
        self._stream = open(  # noqa: SIM115
            stream.fileno(), "w", encoding=stream.encoding, errors=stream.errors, closefd=False
        )
        self._lines: deque[str] = deque()  # Each stays until it has been written.
        self._changed = threading.Condition()
        self._is_closing = self._is_stalled = False
        threading.Thread(target=self._write_batches, name="writer", daemon=True).start()

    def write(self, text: str, wait: bool = False) -> None:
        """Queue `text`. With `wait`, block while the reader makes progress, so that no line is dropped."""
        with self._changed:
            if wait and not self._is_stalled:
                has_room = self._changed.wait_for(lambda: len(self._lines) < BLOCKING_LINES, STALL_TIMEOUT_S)
                self._is_stalled = not has_room
            if len(self._lines) < MAX_QUEUED_LINES:
                self._lines.append(text)
                self._changed.notify_all()
            else:
                self.dropped_count += 1

    def close(self) -> None:
        deadline = time.monotonic() + CLOSE_TIMEOUT_S
        with self._changed:
            self._is_closing = True
            self._changed.notify_all()
            while self._lines and time.monotonic() < deadline and self._changed.wait(CLOSE_STALL_TIMEOUT_S):
                pass
            self.dropped_count += len(self._lines)

    def _write_batches(self) -> None:
        while batch := self._wait_for_batch():
            try:
                self._stream.write("".join(batch))
                self._stream.flush()
            except OSError as error:
                self.is_pipe_closed = error.errno in _CLOSED_PIPE_ERRNOS
            with self._changed:
                for _ in batch:
                    self._lines.popleft()
                self._is_stalled = False
                self._changed.notify_all()
        with suppress(OSError):
            self._stream.close()

    def _wait_for_batch(self) -> list[str]:
        with self._changed:
            self._changed.wait_for(lambda: self._lines or self._is_closing)
            return list(islice(self._lines, BATCH_LINES))
