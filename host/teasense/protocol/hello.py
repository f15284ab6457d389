"""Parses and validates the hello frame, in which a board describes its channels."""

import json
import math
import zlib
from dataclasses import dataclass
from typing import Any

from teasense.core.errors import TeasenseError
from teasense.core.readings import MAX_RATE_HZ, Channel
from teasense_board.framing import PROTOCOL_VERSION
from teasense_board.sensors import MAX_CHANNELS, MAX_CYCLE

MIN_TICK_HZ = 0.001  # One reading in about 15 minutes; keeps board time within 64 bits of microseconds.
MAX_FACTOR = 1e30  # Keeps every reading finite in float32.
MAX_TEXT_LENGTH = 64


@dataclass(frozen=True)
class Hello:
    layout_id: int  # Sample frames repeat this ID, so that none is decoded with another hello's channels.
    firmware: str
    tick_hz: float
    channels: tuple[Channel, ...]
    dividers: tuple[int, ...]
    scales: tuple[float, ...]
    offsets: tuple[float, ...]


def parse_hello(payload: bytes) -> Hello:
    try:
        fields = json.loads(payload)
    except ValueError, RecursionError:
        raise TeasenseError("the board's hello is not JSON") from None
    protocol = _get_number(fields, "protocol", 1, math.inf)
    if protocol != PROTOCOL_VERSION:
        raise TeasenseError(f"the board uses protocol {protocol}, which needs a newer teasense")
    tick_hz = _get_number(fields, "tick_hz", MIN_TICK_HZ, MAX_RATE_HZ)
    entries = fields.get("channels")
    if not isinstance(entries, list) or not 1 <= len(entries) <= MAX_CHANNELS:
        raise TeasenseError(f"the board's hello must list from 1 to {MAX_CHANNELS} channels")
    numbers = [_get_number(entry, "divider", 1, MAX_CYCLE, default=1) for entry in entries]
    dividers = tuple(map(int, numbers))
    if list(dividers) != numbers or min(dividers) != 1 or math.lcm(*dividers) > MAX_CYCLE:
        raise TeasenseError(
            f"the dividers in the board's hello must be integers, include 1 and have a least common "
            f"multiple of at most {MAX_CYCLE} ticks; got {numbers}"
        )
    channels = tuple(
        Channel(
            _get_text(entry, "name"), tick_hz / divider, _get_text(entry, "unit"), entry.get("binary") is True
        )
        for entry, divider in zip(entries, dividers, strict=True)
    )
    if len({channel.name for channel in channels} - {""}) < len(channels):
        raise TeasenseError("every channel in the board's hello needs a unique name")
    return Hello(
        layout_id=zlib.crc32(payload) & 0xFFFF,
        firmware=_get_text(fields, "firmware"),
        tick_hz=tick_hz,
        channels=channels,
        dividers=dividers,
        scales=tuple(_get_number(entry, "scale", -MAX_FACTOR, MAX_FACTOR, default=1) for entry in entries),
        offsets=tuple(_get_number(entry, "offset", -MAX_FACTOR, MAX_FACTOR, default=0) for entry in entries),
    )


def _get_number(fields: Any, key: str, minimum: float, maximum: float, default: float | None = None) -> float:
    number = fields.get(key, default) if isinstance(fields, dict) else None
    if not isinstance(number, int | float) or not minimum <= number <= maximum:
        raise TeasenseError(f"{key!r} in the board's hello must be a number from {minimum:g} to {maximum:g}")
    return number


def _get_text(fields: dict[str, Any], key: str) -> str:
    text = fields.get(key, "")
    if not isinstance(text, str) or not text.isprintable() or len(text) > MAX_TEXT_LENGTH:
        raise TeasenseError(
            f"{key!r} in the board's hello must be up to {MAX_TEXT_LENGTH} printable characters"
        )
    return text
