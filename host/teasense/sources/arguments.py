"""Parses the arguments `[NAME=]SOURCE` of `teasense run`."""

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from teasense.core.errors import TeasenseError
from teasense.sources.registry import LOG, PHONE, SourceType, get_source_type

MAX_SOURCE_COUNT = 16
_NAMED_SOURCE = re.compile(r"(\w[\w-]{0,31})=(.+)", re.DOTALL)
_PORT = re.compile(r"virtual$|/dev/|COM\d+$|.*://", re.IGNORECASE)
_CREDENTIALS = re.compile(r"(?<=://).*@|\?.*", re.DOTALL)
_ACCESS_TOKEN = re.compile(r"\beyJ[\w-]{8,200}\.eyJ")  # The start of a JSON Web Token.


class SourceIdentity(NamedTuple):
    """What recognises a source in a later run. The order of the fields is part of the profile format."""

    name: str  # as the user gave it, or empty
    label: str  # that name, or one derived from the location: unique within a run
    location: str  # without credentials
    kind: str  # "board", "phone" or "home"

    @property
    def is_home(self) -> bool:
        return self.kind == "home"


class SourceArgument(NamedTuple):
    url: str | None
    type: SourceType
    identity: SourceIdentity


def parse_sources(arguments: Sequence[str], has_rooms: bool = False) -> list[SourceArgument]:
    """Without `arguments`, return the one attached board. With `has_rooms`, an absent file may be a log."""
    if len(arguments) > MAX_SOURCE_COUNT:
        raise TeasenseError(f"a daemon takes at most {MAX_SOURCE_COUNT} sources, not {len(arguments)}")
    # It would be logged and stored as the name of a port. A broker's URL may have one as its user.
    if any(_ACCESS_TOKEN.search(text) and not re.search("(?i)mqtts?://", text) for text in arguments):
        raise TeasenseError("a SOURCE holds an access token: give it in $TEASENSE_HA_TOKEN or --token-file")
    pairs = [_split_name(argument) for argument in arguments] or [("", "")]
    types = [get_source_type(url or None) for _, url in pairs]
    if has_rooms and "home" not in map(_get_kind, types):
        for index, (_, url) in enumerate(pairs):
            is_port = len(pairs) > 1 and (_PORT.match(url) or os.path.exists(url))
            if url and types[index].is_board and not is_port:
                types[index] = LOG
    labels = [name.casefold() for name, _ in pairs if name]
    if len(set(labels)) < len(labels):
        raise TeasenseError(f"two sources have the name {max(labels, key=labels.count)!r}")
    sources: list[SourceArgument] = []
    for (name, url), source_type in zip(pairs, types, strict=True):
        label = name or _derive_label(url, labels)
        labels.append(label.casefold())
        location = _get_location(url, source_type, label)
        if any(source.identity.location == location for source in sources):
            raise TeasenseError(f"the source {location} is given twice")
        identity = SourceIdentity(name, label, location, _get_kind(source_type))
        sources.append(SourceArgument(url or None, source_type, identity))
    return sources


def _split_name(argument: str) -> tuple[str, str]:
    match = None if os.path.exists(argument) else _NAMED_SOURCE.fullmatch(argument)
    return (match[1], match[2]) if match else ("", argument)


def _get_kind(source_type: SourceType) -> str:
    return "board" if source_type.is_board else "phone" if source_type is PHONE else "home"


def _get_location(url: str, source_type: SourceType, label: str) -> str:
    if "://" in url:
        return _CREDENTIALS.sub("", url)
    if url == "virtual" and source_type.is_board:  # Each is another simulated board.
        return label
    return os.path.abspath(url) if source_type is LOG or os.sep in url else url


def _derive_label(url: str, taken: Sequence[str]) -> str:
    stem = re.split(r"[+:]", url)[0] if "://" in url else Path(url).name
    stem = re.sub(r"[^\w-]+", "_", re.sub(r"\.(txt|log|csv)$", "", stem)) or "board"
    labels = (stem + (f"_{number}" if number > 1 else "") for number in range(1, 2 * MAX_SOURCE_COUNT))
    return next(label for label in labels if label.casefold() not in taken)
