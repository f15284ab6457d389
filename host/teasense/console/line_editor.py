"""Line editing for a bare serial terminal: bytes in, echo and lines out. It does no I/O.

It sends only text, carriage returns and backspaces, which even a phone's terminal understands.
"""

import codecs
import re
from collections.abc import Iterator

import wcwidth

from teasense.console.base import DEFAULT_WIDTH
from teasense.console.interpreter import MAX_LINE_LENGTH
from teasense.core.text_format import escape_controls

CANCEL, ESCAPE = "\x03", "\x1b"
BACKSPACES, CLEAR_LINE, CLEAR_WORD = "\x08\x7f", "\x15", "\x17"
MAX_SEQUENCE_LENGTH = 256  # No key or terminal reply is this long.
# ECMA-48: a control sequence, a function key, a string up to its terminator, or a plain escape.
_INCOMPLETE_SEQUENCE = re.compile(r"\x1b(\[[ -?]*|\[\[|O|[]P^_X][^\x07]*(?<!\x1b\\)|[ -/]*)")


class LineEditor:
    def __init__(self) -> None:
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._line = ""
        self._too_long = False
        self._escape_sequence = ""
        self._line_ending = ""  # The line ending just seen, whose other half may follow.
        self._displayed = ""

    def feed_bytes(self, data: bytes) -> Iterator[str | None]:
        """Yield each complete line, or None for Ctrl-C. During a yield, `render_echo` still shows it."""
        for key in self._decoder.decode(data):
            ending, self._line_ending = self._line_ending, ""
            if key in "\r\n" + CANCEL:
                self._escape_sequence = ""
                if {ending, key} != {"\r", "\n"}:
                    self._line_ending = key
                    yield None if key == CANCEL else self._line
                    self._line, self._displayed, self._too_long = "", "", False
            elif self._escape_sequence or key == ESCAPE:
                self._escape_sequence += key
                if key == ESCAPE and self._escape_sequence[1:2] not in tuple("]P^_X"):
                    self._escape_sequence = ESCAPE
                elif len(self._escape_sequence) > MAX_SEQUENCE_LENGTH or not _INCOMPLETE_SEQUENCE.fullmatch(
                    self._escape_sequence
                ):
                    self._escape_sequence = ""
            else:
                self._apply_key(key)

    def reset_escape_sequence(self) -> None:
        """Call on a read timeout: a sequence arrives in one burst, so this was the Escape key itself."""
        self._escape_sequence = ""

    def render_echo(self, prompt: str) -> str:
        """Return the text that updates the screen. A long line scrolls: backspace cannot move up a row."""
        available_width = DEFAULT_WIDTH - 1 - len(prompt)
        tail = escape_controls(self._line)
        if wcwidth.width(tail) > available_width:
            graphemes = list(wcwidth.iter_graphemes(tail))[-available_width:]
            excess = sum(map(wcwidth.width, graphemes)) + 1 - available_width
            while excess > 0:
                excess -= wcwidth.width(graphemes.pop(0))
            tail = "<" + "".join(graphemes)
        previous, self._displayed = self._displayed, prompt + tail
        if self._displayed.startswith(previous):
            return self._displayed[len(previous) :]
        erase_count = max(0, wcwidth.width(previous) - wcwidth.width(self._displayed))
        if previous.startswith(self._displayed) and erase_count:
            return "\b" * erase_count + " " * erase_count + "\b" * erase_count
        return "\r" + self._displayed + " " * erase_count + "\b" * erase_count

    def _apply_key(self, key: str) -> None:
        if key == CLEAR_LINE:
            self._line, self._too_long = "", False
        elif self._too_long:  # Characters were dropped, so the line must remain too long to run.
            return
        elif key in BACKSPACES:
            self._line = "".join(list(wcwidth.iter_graphemes(self._line))[:-1])
        elif key == CLEAR_WORD:
            self._line = self._line[: self._line.rstrip().rfind(" ") + 1]
        elif key >= " " or key == "\t":
            self._too_long = len(self._line) > MAX_LINE_LENGTH
            self._line += " " if key == "\t" else key
