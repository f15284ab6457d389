"""Formats counts, and escapes users' text for terminals."""

import re
from collections.abc import Mapping, Sequence

MAX_LISTED_SENSORS = 5

# Control characters, line separators, overrides of direction and lone surrogates.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")

PREFIX_SEPARATOR = "::"  # Between a source's name and its channel's, as in `ankle::acc_x`.


def escape_controls(text: str) -> str:
    """Escape control characters and direction overrides."""
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], text)


def escape_json(document: str) -> str:
    """Equivalent JSON, with the control characters that `ensure_ascii=False` leaves escaped too."""
    return _UNPRINTABLE.sub(lambda match: f"\\u{ord(match[0]):04x}", document)


def escape_lines(text: str) -> str:
    """Like `escape_controls`, but keep line feeds."""
    return "\n".join(map(escape_controls, text.split("\n")))


def format_count(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def format_excluded(excluded: Mapping[str, Sequence[str]]) -> list[str]:
    """Return a line for each reason, with the first of the sensors that it leaves out."""
    return [
        f"{reason}: {', '.join(names[:MAX_LISTED_SENSORS])}"
        + f" and {len(names) - MAX_LISTED_SENSORS:,} more" * (len(names) > MAX_LISTED_SENSORS)
        for reason, names in excluded.items()
    ]


def split_words(text: str) -> str:
    """Return `text` in lower case, split at punctuation, digits and changes of case."""
    return re.sub(r"(?<=[a-z])(?=[A-Z])|[\W\d_]+", " ", text).lower().strip()
