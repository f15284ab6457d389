"""The lines of a home's log that are not binary events: numbers, and states in words."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from teasense.core.readings import Channel, Float32Array, Int32Array
from teasense.core.text_format import escape_controls
from teasense.cues.quantities import match_quantity
from teasense.kernel import MAX_VALUE

MAX_STATE_COUNT = 16  # A sensor's further words get no channel: they are more likely free text.
MAX_EXCLUDED_COUNT = 4096  # Names that are listed. A damaged log can have one on every line.
MAX_NAME_LENGTH = 255
_MISSING_STATES = ("unavailable", "unknown", "null")

TOO_MANY_CHANNELS = "too many channels"
CONSTANT_MESSAGE = "a message that never changes"
EXCLUDED_QUANTITIES = {
    "diagnostic": "diagnostics and settings",
    "total": "a running total",
    "temperature": "a temperature, which follows the weather and the heating",
}


class OtherReadings:
    """Converts cells to readings. A sensor with states in words has a channel `sensor=word` for each.

    `register_channel` returns the index of the numeric channel with a name, or the reason why it has none.
    """

    def __init__(self, register_channel: Callable[[str], int | str]) -> None:
        self.excluded: dict[str, str] = {}  # The reason, by sensor.
        self._register_channel = register_channel
        self._words: dict[str, list[str]] = {}  # By sensor, in order of first appearance.
        self._latest_words: dict[str, str] = {}

    def convert_cells(
        self, cells: Sequence[tuple[str, str]], codes: NDArray[np.integer]
    ) -> tuple[NDArray[np.intp], Int32Array, Float32Array]:
        """Return each reading's index in `codes`, its channel and its value, in the order of `codes`.

        `codes` has each line's index in `cells`, which are pairs of a sensor and its value.
        """
        channels, numbers = np.full(len(cells), -1, np.int32), np.zeros(len(cells), np.float32)
        word_sensors = np.full(len(cells), -1)
        numeric_channels: dict[str, int] = {}
        sensor_ids: dict[str, int] = {}
        for code in np.flatnonzero(np.bincount(codes)).tolist():
            name, text = cells[code]
            if (number := _parse_number(text)) is None:
                if text.lower() not in _MISSING_STATES and len(text) <= MAX_NAME_LENGTH:
                    word_sensors[code] = sensor_ids.setdefault(name, len(sensor_ids))
            elif abs(number) < MAX_VALUE:
                if name not in numeric_channels:
                    numeric_channels[name] = self._find_channel(name, name)
                channels[code], numbers[code] = numeric_channels[name], number
        rows = np.flatnonzero(channels[codes] >= 0)
        word_rows = np.flatnonzero(word_sensors[codes] >= 0)
        row_sensors = word_sensors[codes[word_rows]]
        order = np.argsort(row_sensors, kind="stable")
        word_rows = word_rows[order]
        changes = [
            (row, *reading)
            for row in word_rows[np.diff(codes[word_rows], prepend=-1) != 0].tolist()
            for reading in self._change_word(*cells[codes[row]])
        ]
        change_rows, change_channels, states = np.array(changes, np.intp).reshape(-1, 3).T
        order = np.argsort(all_rows := np.append(rows, change_rows), kind="stable")
        row_codes = codes[rows]
        all_channels: np.ndarray = np.append(channels[row_codes], change_channels).astype(np.int32)
        values: np.ndarray = np.append(numbers[row_codes], states).astype(np.float32)
        return all_rows[order], all_channels[order], values[order]

    def _change_word(self, name: str, text: str) -> list[tuple[int, int]]:
        """Return the channels that change, with their values. A sensor's first word only sets its state."""
        if name not in self._words:
            if len(self._words) < MAX_EXCLUDED_COUNT:
                self._words[name], self._latest_words[name] = [text.lower()], text.lower()
                self._exclude_sensor(name, CONSTANT_MESSAGE)
            return []
        words, previous, word = self._words[name], self._latest_words[name], text.lower()
        if word == previous:
            return []
        if self.excluded.get(escape_controls(name)) == CONSTANT_MESSAGE:
            del self.excluded[escape_controls(name)]
        self._latest_words[name] = word
        if word not in words and len(words) < MAX_STATE_COUNT:
            words.append(word)
        states = ((key, state) for state, key in enumerate((previous, word)) if key in words)
        readings = ((self._find_channel(name, f"{name}={key}"), state) for key, state in states)
        return [(channel, state) for channel, state in readings if channel >= 0]

    def _find_channel(self, sensor: str, name: str) -> int:
        result = EXCLUDED_QUANTITIES.get(match_quantity(Channel(sensor))) or self._register_channel(name)
        if isinstance(result, int):
            return result
        self._exclude_sensor(sensor, result)
        return -1

    def _exclude_sensor(self, name: str, reason: str) -> None:
        if len(self.excluded) < MAX_EXCLUDED_COUNT:
            self.excluded[escape_controls(name[:MAX_NAME_LENGTH])] = reason


def group_by_reason(excluded: Mapping[str, str]) -> dict[str, list[str]]:
    groups: dict[str, list[str]] = {}
    for name, reason in excluded.items():
        groups.setdefault(reason, []).append(name)
    return groups


def _parse_number(text: str) -> float | None:
    try:
        return float(text.replace(",", "."))
    except ValueError:
        return None
