"""Infers rooms for sensors that have none, from their names and from the transitions between them."""

import re
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from teasense.core.readings import Float64Array, Int32Array
from teasense.core.room_names import INFERRED_PREFIX, normalise_room_names

MAX_TRANSITION_S = 60.0  # After a longer interval, consecutive sensors are weak evidence of adjacency.
MAX_HELD_WEIGHT = 10  # Keeps a night in bed from outweighing a day's moves.
_ROOM_WORD = re.compile(
    r"\b(?:(?:master|main|guest|kids?|spare|upstairs|downstairs|front|back|outside) )?"
    r"(?:(?:bed|bath|rest|wash|play|sitting|family|guest|spare) ?room"
    r"|(?:living|dining|laundry|utility)(?: ?room)?"
    r"|kitchen|hall(?:way)?|corridor|landing|stairs|entrance|entry|porch|office|study|work ?area|lounge"
    r"|garage|basement|cellar|attic|pantry|nursery|garden|balcony|(?<=outside )door)(?: \d\b)?\b"
)


def assign_rooms(
    names: Sequence[str],
    known_rooms: Sequence[str],
    times: Float64Array,
    sensors: Int32Array,
    is_on: NDArray[np.bool_],
) -> list[str]:
    """Return a room for each sensor in `names`. `known_rooms` has "" where the room must be inferred."""
    known_rooms = normalise_room_names(known_rooms)
    if all(known_rooms):
        return list(known_rooms)
    spellings = {_get_match_key(room): room for room in known_rooms if room}
    rooms = [
        room or _find_room_in_name(name, spellings) for name, room in zip(names, known_rooms, strict=True)
    ]
    if all(rooms):
        return rooms
    groups = _cluster_sensors(rooms, _count_transitions(times, sensors, is_on, len(names)))
    for members in groups:
        room = next((rooms[i] for i in members if rooms[i]), f"{INFERRED_PREFIX}{names[min(members)]}")
        for i in members:
            rooms[i] = room
    return rooms


def _split_words(name: str) -> str:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z\d])", " ", name)
    return " ".join(re.findall(r"[^\W_]+", spaced.lower()))


def _get_match_key(room: str) -> str:
    return _split_words(room).replace(" ", "").removesuffix("room")


def _find_room_in_name(name: str, spellings: dict[str, str]) -> str:
    words = _split_words(name)
    if match := _ROOM_WORD.search(words):
        return spellings.setdefault(_get_match_key(match[0]), match[0].capitalize())
    candidates = (room for room in spellings.values() if any(map(str.isalpha, room)))
    return next((room for room in candidates if f" {_split_words(room)} " in f" {words} "), "")


def _count_transitions(
    times: Float64Array, sensors: Int32Array, is_on: NDArray[np.bool_], sensor_count: int
) -> NDArray[np.float64]:
    """Return the symmetric matrix of how often two sensors changed in close succession."""
    steps = np.diff(times) / MAX_TRANSITION_S
    # A sensor that stays on indicates continued presence, as a motion sensor does by firing again.
    is_held = is_on[:-1] & (sensors[:-1] == sensors[1:])
    weights = np.where(is_held, steps.clip(1, MAX_HELD_WEIGHT), steps <= 1)
    pair_weights = np.bincount(
        sensors[:-1] * sensor_count + sensors[1:], weights, sensor_count * sensor_count
    )
    transitions = pair_weights.reshape(sensor_count, sensor_count).astype(np.float64)
    return transitions + transitions.T


def _cluster_sensors(rooms: Sequence[str], transitions: NDArray[np.float64]) -> list[list[int]]:
    """Merge groups with more transitions than expected by chance: greedy modularity (Newman 2004).

    One of the two must be the other's most frequent neighbour, and two named groups are never merged.
    """
    initial_groups: dict[str | int, list[int]] = {}
    for i, room in enumerate(rooms):
        initial_groups.setdefault(room or i, []).append(i)
    groups = list(initial_groups.values())
    membership = np.array([np.isin(np.arange(len(rooms)), group) for group in groups], np.float64)
    adjacency = membership @ transitions @ membership.T
    is_named = np.array([isinstance(key, str) for key in initial_groups])
    while True:
        degrees = adjacency.sum(axis=1)
        gains = adjacency - np.outer(degrees, degrees) / max(degrees.sum(), 1)
        off_diagonal = adjacency - np.diag(adjacency.diagonal())
        # A rare sensor follows a busy one less than expected, and would otherwise join any quiet group.
        closest = (off_diagonal == off_diagonal.max(axis=1, keepdims=True)) & (off_diagonal > 0)
        gains[~(closest | closest.T) | np.outer(is_named, is_named)] = 0
        target, merged = np.unravel_index(gains.argmax(), gains.shape)
        if gains[target, merged] <= 0:
            return [group for group in groups if group]
        groups[target], groups[merged] = groups[target] + groups[merged], []
        is_named[target] |= is_named[merged]
        for matrix in (adjacency, adjacency.T):
            matrix[target] += matrix[merged]
            matrix[merged] = 0
