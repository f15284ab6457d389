"""Classifies sensors by the words in their names and rooms."""

import re
from functools import lru_cache
from typing import NamedTuple

from teasense.core.readings import MAX_CHANNELS, Channel
from teasense.core.text_format import split_words

_EXTERIOR_DOOR_PATTERN = (
    r"\b(front|back|main|outside|outer|exterior|external|house|apartment|entry|entrance|street) ?door"
)
_LOBBY_PATTERN = r"^(foyer|vestibule)\b"  # Such a room is at the exit, but is also used without leaving.
_CONTACT_PATTERN, _MOTION_PATTERN = r"door\b|\bcontact\b", r"motion|occupancy|\bpir\b"
# The first match takes precedence: "bedroom toilet" is a bathroom, and "kitchen entry" is not an exit.
_ROLE_PATTERNS = {
    "bathroom": r"bath|toilet|shower|\b(wc|loo|lavatory|restroom|washroom|en ?suite)\b",
    "bedroom": r"bed ?room|\bbed\b",
    "kitchen": r"kitchen|\b(fridge|stove|cooktop|oven|microwave|toaster|kettle)\b",
    "exit": rf"^(entrance|entry|entryway|exit|porch)\b|{_LOBBY_PATTERN}",
}
_FIXTURE_PATTERNS = {
    "door": r"door",
    "bed": r"\b(bed|mattress)\b(?! room)",
    "seat": r"\b(seat|sofa|couch|chair|armchair|recliner)\b",
    "shower": r"\b(shower|bathtub|tub)\b",
    "toilet": r"\b(toilet|flush|water closet)\b",
    "basin": r"\b(basin|washbasin|sink|tap|faucet)\b",
}


class SensorClass(NamedTuple):
    role: str  # `bathroom`, `bedroom`, `kitchen`, `exit` or an empty string.
    is_exit_door: bool  # A contact, so both of its states are a use of the exit.
    is_in_lobby: bool


@lru_cache(maxsize=4 * MAX_CHANNELS)
def classify_sensor(name: str, room: str) -> SensorClass:
    texts = split_words(room), split_words(name.removeprefix("binary_sensor."))
    words = ", ".join(texts)
    matches = (role for text in texts for role, pattern in _ROLE_PATTERNS.items() if re.search(pattern, text))
    is_exterior = bool(re.search(_EXTERIOR_DOOR_PATTERN, words))
    role = "exit" if is_exterior else next(matches, "")
    is_contact = bool(re.search(_CONTACT_PATTERN, words)) and not re.search(_MOTION_PATTERN, words)
    is_in_lobby = not is_exterior and any(re.search(_LOBBY_PATTERN, text) for text in texts)
    return SensorClass(role, role == "exit" and is_contact, is_in_lobby)


def match_role(channel: Channel) -> str:
    """Return `bathroom`, `bedroom`, `kitchen`, `exit` or an empty string."""
    return classify_sensor(channel.name, channel.room).role


@lru_cache(maxsize=1024)
def match_fixture(channel: Channel) -> str:
    """Return the key of `_FIXTURE_PATTERNS` that the sensor's name matches first, or an empty string."""
    text = split_words(channel.name)
    return next((fixture for fixture, pattern in _FIXTURE_PATTERNS.items() if re.search(pattern, text)), "")
