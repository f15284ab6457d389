"""Assembles input bytes into command lines and echoes them, without allocating for keep-alives."""

TYPE_CHECKING = False  # MicroPython has no `typing`.
if TYPE_CHECKING:
    from collections.abc import Callable

MAX_LINE_SIZE = 250  # Fits the smallest input buffer, the ESP32's 260 bytes.
_LINE_ENDS = (0x0A, 0x0D)
_BACKSPACES = (0x08, 0x7F)
_WHITESPACE = (0x09, 0x20)
_ESCAPE = 0x1B
_SPACE = 0x20


class LineEditor:
    """A line that arrives whole is not echoed: it is from a program, or a terminal that has shown it."""

    def __init__(self, write_echo: "Callable[[bytes | bytearray], None]") -> None:
        self._write_echo = write_echo
        self._buffer = bytearray(MAX_LINE_SIZE)
        self._size = 0
        self._echoed_size = 0
        self._escape_length = 0  # Bytes received of an escape sequence, such as an arrow key's ESC [ A.
        self.too_long = False

    def add_byte(self, byte: int) -> bool:
        """Return whether `byte` ended a non-empty line. Call `clear` after handling that line."""
        if byte in _LINE_ENDS:
            self._escape_length = 0
            if self._echoed_size:
                self.flush_echo()
                self._write_echo(b"\r\n")
            return self._size > 0 or self.too_long
        if byte == _ESCAPE:
            self._escape_length = 1
        elif self._escape_length:
            is_incomplete = byte in (0x4F, 0x5B) if self._escape_length == 1 else byte < 0x40
            self._escape_length = 2 if is_incomplete else 0
        elif byte in _BACKSPACES:
            self._erase_character()
        elif self._size == MAX_LINE_SIZE:
            self.too_long = True
        elif byte > _SPACE or (byte in _WHITESPACE and self._size):
            self._buffer[self._size] = max(byte, _SPACE)
            self._size += 1
        return False

    def flush_echo(self) -> None:
        """Echo the pending input. Call it when no more bytes are waiting."""
        if self._echoed_size < self._size:
            self._write_echo(self._buffer[self._echoed_size : self._size])
            self._echoed_size = self._size

    def clear(self) -> None:
        self._size = self._echoed_size = 0
        self.too_long = False

    def is_command(self, command: bytes) -> bool:
        """Compare the line with the lower-case `command`, ignoring case."""
        size = self._size
        while size and self._buffer[size - 1] == _SPACE:
            size -= 1
        index = 0
        while index < size == len(command) and self._buffer[index] | 0x20 == command[index]:
            index += 1
        return index == len(command)

    def get_words(self) -> list[str]:
        """Split the line into words. Raise UnicodeError if it is not UTF-8."""
        return self._buffer[: self._size].decode().split()

    def _erase_character(self) -> None:
        while self._size:
            self._size -= 1
            if self._buffer[self._size] & 0xC0 != 0x80:  # The first byte of a character.
                break
        if self._echoed_size > self._size:
            self._echoed_size = self._size
            self._write_echo(b"\b \b")
