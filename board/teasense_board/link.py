"""The board's side of docs/protocol.md: executes command lines, and streams while keep-alives arrive.

Imported when the first byte is received.
"""

import sys

from teasense_board.board import Board
from teasense_board.framing import REPLY, TICK_MASK
from teasense_board.line_editor import MAX_LINE_SIZE, LineEditor

if sys.implementation.name != "micropython":
    from teasense_board.cpython import const

_HELLO_INTERVAL_S = const(5)  # The longest wait for a host that connects in mid-stream.
_HOST_TIMEOUT_S = const(10)  # Ten keep-alives, so that a busy host does not time out.

_OK_STREAM = bytearray(b"ok stream")
_LABELS_WAIT = bytearray(b"ok stream: labels wait")


class HostLink:
    def __init__(self, board: Board) -> None:
        self._board = board
        self._line = LineEditor(self._write_echo)
        self._command_tick = board.sampler.tick

    def receive(self, byte: int) -> None:
        """Process `byte` and the input that is buffered after it."""
        board = self._board
        line = self._line
        bytes_left = MAX_LINE_SIZE + 1  # Bounded, so that continuous input cannot stop the sampling.
        while byte >= 0:
            if line.add_byte(byte):
                try:
                    board.send_text(REPLY, self._execute_line(line))
                finally:
                    line.clear()
                self._command_tick = board.sampler.tick
            board.set_interactive(True)
            if not bytes_left:
                return
            bytes_left -= 1
            byte = board.stream.read_byte()
        line.flush_echo()

    def check_timers(self) -> None:
        """Apply the host timeout and repeat the hello. Call it after each frame of samples, sent or not."""
        board = self._board
        tick = board.sampler.tick
        if (tick - self._command_tick) & TICK_MASK > _HOST_TIMEOUT_S * board.tick_hz:
            self._command_tick = tick
            board.set_interactive(False)
            if board.streaming:
                board.stop_stream()
        if board.streaming and (tick - board.hello_tick) & TICK_MASK >= _HELLO_INTERVAL_S * board.tick_hz:
            board.send_hello()

    def _write_echo(self, text: "bytes | bytearray") -> None:
        if not self._board.streaming:
            self._board.stream.write(text)

    def _execute_line(self, line: LineEditor) -> bytearray:
        board = self._board
        send_cues = line.is_command(b"stream cues")
        if line.too_long or not (send_cues or line.is_command(b"stream")):
            from teasense_board import console

            return bytearray(console.execute_command(board, line).encode())
        if send_cues:
            board.start_inference()
            if not board.inference:
                return bytearray(("error: " + board.last_error).encode())
        labels = board.storage and board.storage.labels
        if labels and not board.streaming:  # Imported before the stream starts, it causes no gap.
            from teasense_board import transfers  # noqa: F401
        board.start_stream(send_cues)
        return _LABELS_WAIT if labels else _OK_STREAM
