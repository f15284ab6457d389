"""Runs app.py's `add_label` requests and its `on_unknown` callback. Imported only if app.py uses one."""

import sys

from teasense_board import label_request
from teasense_board.board import Board
from teasense_board.framing import TICK_MASK

if sys.implementation.name != "micropython":
    from collections.abc import Callable

MIN_UNKNOWN_S = 5  # The length of a label, so that one made then holds only unknown seconds.
DEBOUNCE_S = 2  # A button bounces when it is pressed, and again when it is released.


class AppTask:
    def __init__(self, board: Board, on_unknown: "Callable[[int], object] | None") -> None:
        self._board = board
        self._on_unknown = on_unknown
        self._window_tick = self._label_tick = self._unknown_s = 0
        self._label_name: object = None
        board.poll_app = self.poll
        board.start_inference()

    def poll(self) -> None:
        """The board calls this after each frame of samples."""
        name = label_request[0]
        if name is not None:
            label_request[0] = None
            self._add_label(name)
        inference = self._board.inference
        if not inference or inference.busy or inference.cues.tick == self._window_tick:
            return
        self._window_tick = inference.cues.tick
        is_known = inference.recogniser and inference.recogniser.state
        self._unknown_s = 0 if is_known else self._unknown_s + 1
        if self._on_unknown and self._unknown_s >= MIN_UNKNOWN_S:
            try:
                self._on_unknown(self._unknown_s)
            except (Exception, SystemExit) as error:
                self._board.report_error(f"on_unknown failed: {type(error).__name__}: {error}")

    def _add_label(self, name: object) -> None:
        board = self._board
        elapsed_ticks = (board.sampler.tick - self._label_tick) & TICK_MASK
        if name == self._label_name and elapsed_ticks < DEBOUNCE_S * board.tick_hz:
            return
        from teasense_board import teaching

        try:
            confirmation = teaching.label_recent_cues(board, str(name))
        except (ValueError, OSError, MemoryError) as error:
            board.report_error(f"add_label failed: {error}")
            return
        self._label_name, self._label_tick = name, board.sampler.tick
        if not confirmation.endswith(" ".join(str(name).split())):
            board.report_error(confirmation)
