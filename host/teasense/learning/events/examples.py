"""Selects a context's examples from its labelled rows, and converts rows of cues to features."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import groupby

import numpy as np
from numpy.typing import NDArray

from teasense import kernel
from teasense._kernel import lib
from teasense.core.readings import Float32Array, Int32Array
from teasense.cues import Cue, Windows
from teasense.cues.events import HOME_GROUP, decode_silence

SILENCE_CUE = f"{HOME_GROUP}.silence"
# How often the forest tries a feature of each kind. Those of the last minute generalise best to other days.
_SPLIT_FREQUENCIES = {"here": 12, "latest": 8, "bustle_10s": 8, "activity_1min": 6, "latest_on": 4}
_SPLIT_FREQUENCIES |= dict.fromkeys(("silence", "stay", "stay_events", "pause_before", "room_use"), 4)
_SPLIT_FREQUENCIES |= dict.fromkeys(("sine", "cosine"), 4)
_SPLIT_FREQUENCIES |= dict.fromkeys(("recency", "activity_20min", "sine_12h", "cosine_12h"), 1)
_DEFAULT_SPLIT_FREQUENCY = 2
# These describe what preceded a label, or when it was, so they are nearly constant within one.
_CIRCUMSTANCE_KINDS: tuple[str, ...] = (
    "recency",
    "activity_5min",
    "activity_20min",
    "time_on",
    "pause_before",
    "room_use",
)
_CIRCUMSTANCE_KINDS += ("sine", "cosine", "sine_12h", "cosine_12h")
_GAINS = {"state": 0.5, "latest_on": 0.7, "time_on": 1.0}  # Other kinds have the weight of their cue.


@dataclass(frozen=True, eq=False)
class Examples:
    """One context's finite `values`, shape (examples, names), and their `weights`."""

    names: tuple[str, ...]
    values: Float32Array
    weights: Float32Array
    label_count: int
    event_count: int  # in those labels, before sampling


def select_examples(blocks: Sequence[Windows], max_count: int, count_exponent: float) -> Examples:
    """Sample up to `max_count` events and as many ticks, with an equal share for each non-empty block."""
    runs = [list(run) for _, run in groupby(blocks, key=lambda block: id(block.layout))]
    run_names = [run[0].layout.cue_names for run in runs]
    run_values = [np.concatenate([block.values for block in run]) for run in runs]
    names = _merge_names(*run_names)
    silences = np.concatenate(
        [values[:, own.index(SILENCE_CUE)] for values, own in zip(run_values, run_names, strict=True)]
    )
    label_indices = np.arange(len(blocks)).repeat([len(block.times) for block in blocks])
    weights = np.zeros(len(silences), np.float32)
    event_rows, tick_rows = (silences == 0).nonzero()[0], silences.nonzero()[0]
    for rows in filter(len, (event_rows, tick_rows)):
        total_weight = len(rows) ** count_exponent
        if len(rows) > max_count:
            labels = label_indices[rows]
            cumulative = (1 / np.bincount(labels)[labels]).cumsum()
            is_sampled = np.zeros(len(rows), bool)
            positions = np.arange(0.5, max_count - 1) * cumulative[-1] / (max_count - 1)
            is_sampled[cumulative.searchsorted(positions)] = True
            is_sampled[silences[rows].argmax()] = True  # The longest silence sets a limit.
            rows = rows[is_sampled]
        weights[rows] = total_weight / len(rows)
    parts, start, is_selected = [], 0, weights > 0
    for values, own in zip(run_values, run_names, strict=True):
        parts.append(align_columns(values[is_selected[start : start + len(values)]], own, names))
        start += len(values)
    return Examples(names, np.concatenate(parts), weights[is_selected], len(blocks), len(event_rows))


@lru_cache(maxsize=16)
def _merge_names(*groups: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(sorted(set().union(*groups)))


def align_columns(
    values: Float32Array, names: tuple[str, ...], target_names: tuple[str, ...]
) -> Float32Array:
    """Return the columns `target_names`. A missing cue is 0, as for a sensor that has never fired."""
    if values.shape[1:] != (len(names),):
        raise ValueError(f"values must have {len(names)} columns, not shape {values.shape}")
    aligned = np.empty((len(values), len(target_names)), np.float32)
    lib.teasense_select_columns(
        kernel.to_float32_pointer(np.ascontiguousarray(values, np.float32)),
        *values.shape,
        kernel.to_int32_pointer(_find_columns(names, target_names)),
        len(target_names),
        kernel.to_float32_pointer(aligned),
    )
    return aligned


@lru_cache(maxsize=16)
def _find_columns(names: tuple[str, ...], target_names: tuple[str, ...]) -> Int32Array:
    columns = {name: column for column, name in enumerate(names)}
    return np.array([columns.get(name, -1) for name in target_names], np.int32)


class FeatureMap:
    """Features are the event cues in order of name, then two products for each binary sensor."""

    def __init__(self, cues: Sequence[Cue]) -> None:
        cues = sorted((cue for cue in cues if cue.group == HOME_GROUP), key=lambda cue: cue.name)
        names = [cue.name for cue in cues]
        columns = {name: column for column, name in enumerate(names)}
        sensors = [
            [columns.get(f"{cue.subject}.{kind}", -1) for kind in ("state", "latest", "recency")]
            for cue in cues
            if cue.kind == "state" and not cue.power
        ]
        self._factors = np.array([row for row in sensors if min(row) >= 0], np.intp).reshape(-1, 3).T
        product_kinds = [kind for kind in ("latest_on", "time_on") for _ in self._factors[0]]
        self._names = (*names, *product_kinds)  # No cue has a product's name, so its column starts at 0.
        self.kinds = np.array([*(cue.kind for cue in cues), *product_kinds], str)
        self.has_trends = "trend" in self.kinds
        self.is_numeric = np.array([*(cue.power > 0 for cue in cues), *(False for _ in product_kinds)], bool)
        self.has_numeric = bool(self.is_numeric.any())
        gains = [*(_GAINS.get(cue.kind, cue.weight) for cue in cues), *map(_GAINS.get, product_kinds)]
        self.gains = np.array(gains, np.float32)
        self.split_frequencies = np.array(
            [_SPLIT_FREQUENCIES.get(kind, _DEFAULT_SPLIT_FREQUENCY) for kind in self.kinds], np.intp
        )
        self.is_circumstance = np.isin(self.kinds, _CIRCUMSTANCE_KINDS)
        self.count_columns = np.flatnonzero(self.kinds == "activity_1min")
        self.latest_columns = np.flatnonzero(self.kinds == "latest")
        self._room_columns = np.flatnonzero(self.kinds == "here")
        self.room_count = max(len(self._room_columns), 1)

    def compute_features(self, values: Float32Array, names: tuple[str, ...]) -> Float32Array:
        features = align_columns(values, names, self._names)
        if count := self._factors.shape[1]:
            states, is_latest, recencies = (features.take(columns, axis=1) for columns in self._factors)
            # A binary channel may hold 255 for on, which would outweigh all other features.
            features[:, self._factors[0]] = states.clip(0, 1, out=states)
            features[:, -2 * count : -count] = states * is_latest
            features[:, -count:] = states * (1 - recencies)
        return features

    def find_rooms(self, features: Float32Array) -> NDArray[np.intp]:
        """Return the index of the room of each row's latest event."""
        if not len(self._room_columns):
            return np.zeros(len(features), np.intp)
        rooms: NDArray[np.intp] = features.take(self._room_columns, axis=1).argmax(axis=1)
        return rooms


def get_silences(values: Float32Array, names: tuple[str, ...]) -> Float32Array:
    """Return each row's seconds since the latest event."""
    if SILENCE_CUE not in names:
        return np.zeros(len(values), np.float32)
    return decode_silence(np.fmax(values[:, names.index(SILENCE_CUE)], 0))
