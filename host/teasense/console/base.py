"""The tokeniser, and the types that commands are written with.

A command is a generator of output lines. `interpreter.COMMAND_LIST` must list it:

    @define_command("undo", "Take back the latest label")
    def undo_command(session: Session, words: Words) -> Lines:
        yield session.call("undo", {})["summary"]
"""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from teasense.console.text_layout import Line
from teasense.core.errors import TeasenseError

DEFAULT_WIDTH = 80  # terminal columns
# Phones type curly quotes. A quote opens only at the start of a word, so "mum's room" needs no escaping.
_WORD = re.compile(r"""["“„](.*?)["”“](?!\S)|['‘](.*?)['’](?!\S)|(\S+)""")


class Word(NamedTuple):
    text: str
    quoted: bool = False

    @property
    def keyword(self) -> str:
        """The text to compare with keywords: empty if quoted. The shell's form `--last` is accepted too."""
        return "" if self.quoted else self.text.casefold().removeprefix("--")


Call = Callable[[str, dict[str, Any]], Any]
Words = Sequence[Word]
Lines = Iterator[Line]
Handler = Callable[["Session", Words], Lines]


class Command(NamedTuple):
    handler: Handler
    usage: str
    summary: str
    examples: Sequence[str] = ()  # Each is "example<tab>meaning".
    aliases: Sequence[str] = ()
    keywords: Sequence[str] = ()  # Offered by tab completion,
    takes_names: bool = False  # as are context names if this is set.

    @property
    def name(self) -> str:
        return self.usage.split()[0]


@dataclass
class Session:
    """One user's state, which commands read and change."""

    call: Call
    writes_files: bool = False  # Whether the user may create files on this computer.
    width: int = DEFAULT_WIDTH
    finished: bool = False
    pending_prompt: tuple[str, Callable[[str], Lines]] | None = None  # Its text, and the reply's handler.


class UsageError(TeasenseError):
    """The words do not match the command's syntax. The interpreter appends the usage to the message."""


def define_command(usage: str, summary: str, *examples: str, **options: Any) -> Callable[[Handler], Command]:
    """Return a decorator that wraps a handler in a `Command`, whose other fields are `options`."""
    return lambda handler: Command(handler, usage, summary, examples, **options)


def split_words(line: str) -> list[Word]:
    words = [Word(match[match.lastindex or 0], match[3] is None) for match in _WORD.finditer(line)]
    if any(not word.quoted and word.text[0] in '"“„' for word in words):
        raise TeasenseError("a quote is opened and not closed")
    return words


def join_words(words: Words) -> str:
    return " ".join(word.text for word in words)


def parse_count(words: Words, default: int, noun: str) -> int:
    if words and not join_words(words).isdecimal():
        raise UsageError(f"{join_words(words)!r} is not a number of {noun}")
    return int(join_words(words) or default)
