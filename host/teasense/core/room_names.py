"""Room names: which are valid, and which spellings denote the same room."""

import re
import unicodedata
from collections.abc import Iterable
from functools import lru_cache

from teasense.core.labels import FORMULA_PREFIXES, MAX_NAME_LENGTH, RESERVED_NAMES, normalise_context_name
from teasense.core.text_format import escape_controls

INFERRED_PREFIX = "near "
# Punctuation that is part of a number: "Room 1.1" is not "Room 11", and "Floor -1" is not "Floor 1".
_NUMBER_PUNCTUATION = re.compile(r"(?<=\d)[\W_]+(?=\d)|(?<!\S)-(?=\d)")


@lru_cache(maxsize=1024)
def get_room_key(name: str) -> str:
    """Return a key that ignores case, encoding, spacing, punctuation and format characters."""
    folded = unicodedata.normalize("NFKC", name).casefold()
    parts = (
        "".join(c for c in part if not unicodedata.category(c).startswith(("P", "Z", "C")))
        for part in _NUMBER_PUNCTUATION.split(folded)
    )
    return ".".join(parts) or folded


def validate_room_name(name: str) -> str:
    """Apply the rules for context names. An inferred name contains a sensor name, so it may be longer."""
    if name.startswith(INFERRED_PREFIX):
        normalise_context_name(name[:MAX_NAME_LENGTH])
        return sanitise_room_name(name)
    return normalise_context_name(name)


@lru_cache(maxsize=1024)
def sanitise_room_name(name: str) -> str:
    """Escape control characters and strip a formula prefix from a name in a log or a stored file."""
    name = escape_controls(name).lstrip(FORMULA_PREFIXES + " ")
    return f"room {name}" if name.casefold() in RESERVED_NAMES else name


def normalise_room_names(names: Iterable[str], preferred: Iterable[str] = ()) -> list[str]:
    """Return `names`, sanitized, with one spelling per room: that in `preferred`, or else the first."""
    spellings: dict[str, str] = {}
    for name in preferred:
        spellings.setdefault(get_room_key(name), name)
    return [
        name and spellings.setdefault(get_room_key(name), name) for name in map(sanitise_room_name, names)
    ]
