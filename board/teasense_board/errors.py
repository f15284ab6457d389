"""Formats errors. Imported only when one occurs."""

import io
import sys
import time

if sys.implementation.name != "micropython":
    from teasense_board.cpython import Stream, const

_REPEAT_MS = const(2000)  # A user who opens the port of a board that cannot start soon sees the error.
_POLL_INTERVAL_MS = const(20)


def format_exception(error: BaseException, file_name: str = "app.py") -> str:
    """Return one line with the last stack frame (of `file_name`, if it has one) and the exception."""
    trace = io.StringIO()
    sys.print_exception(error, trace)
    frames = [line for line in trace.getvalue().split("\n") if line.startswith("  File ")]
    user_frames = [line for line in frames if f'"{file_name}"' in line]
    # Compiled firmware has no lines.
    frames = user_frames or [line.replace(", line 1,", ",") for line in frames]
    return " ".join(f"{''.join(frames[-1:])}: {type(error).__name__}: {error}".split())


def repeat_error(stream: "Stream", error: Exception) -> None:
    """Write the error periodically, and in reply to any line, until Ctrl-C."""
    message = f"error: {error if isinstance(error, ValueError) else format_exception(error)}\r\n".encode()
    while True:
        stream.write(message)
        for _ in range(_REPEAT_MS // _POLL_INTERVAL_MS):
            time.sleep_ms(_POLL_INTERVAL_MS)
            line_received = False
            while (byte := stream.read_byte()) >= 0:
                line_received = line_received or byte in (0x0A, 0x0D)
            if line_received:
                break
