"""Cues computed by a board, wrapped in blocks of readings so that they are stored and labelled alike.

Such a block has the board's channels, all NaN, followed by one channel with `cue=True` for each cue.
A row's time is the start of its window.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import permutations
from typing import Any

import numpy as np

from teasense.core.readings import Channel, Float32Array, Float64Array, Readings
from teasense.cues.cue import WINDOW_S, Layout, Windows
from teasense.cues.sensors import find_bodies

MAX_STEP_S = 1.5 * WINDOW_S  # Between one window and the next but one, whatever the clocks' drift.


def append_cue_channels(channels: Sequence[Channel], cue_names: Sequence[str]) -> tuple[Channel, ...]:
    """Return the channels of a block that wraps these cues of `channels`."""
    return (*channels, *(Channel(name, 1 / WINDOW_S, cue=True) for name in cue_names))


def create_cue_block(
    channels: tuple[Channel, ...], starts: Float64Array, cues: Float32Array, until: float
) -> Readings:
    """Wrap `cues`, of shape (rows, cues). `channels` comes from `append_cue_channels`."""
    values = np.full((len(cues), len(channels)), np.nan, np.float32)
    values[:, len(channels) - cues.shape[1] :] = cues
    return Readings(channels, starts, values, until)


def extract_means(readings: Readings) -> Readings:
    """Convert a block of precomputed cues to one reading per window and channel. Others pass through."""
    if not readings.channels[-1].cue:
        return readings
    columns = {channel.name: column for column, channel in enumerate(readings.channels) if channel.cue}
    channels = [replace(c, rate_hz=1 / WINDOW_S) for c in readings.channels if f"{c.name}.mean" in columns]
    values = readings.values.take([columns[f"{c.name}.mean"] for c in channels], axis=1)
    return Readings(tuple(channels), readings.times, values, readings.until)


def rename_cues(
    cues: Sequence[Channel], old: Sequence[Channel], new: Sequence[Channel]
) -> list[Channel | None]:
    """Return `cues` renamed from the channels `old` to `new`; None for one that loses its subject."""
    subjects = dict(
        zip(_index_subjects(old).values(), map(_index_subjects(new).get, _index_subjects(old)), strict=True)
    )
    parts = (cue.name.rpartition(".") for cue in cues)
    return [
        replace(cue, name=f"{subjects[subject]}.{kind}") if subjects.get(subject) else None
        for cue, (subject, _, kind) in zip(cues, parts, strict=True)
    ]


def _index_subjects(channels: Sequence[Channel]) -> dict[object, str]:
    """Return the name of each possible cue subject, keyed by its columns."""
    subjects: dict[object, str] = {}
    for body in find_bodies(channels):
        subjects |= {(a, b): f"{channels[a].name}~{channels[b].name}" for a, b in permutations(body.axes, 2)}
        subjects |= {(sensor.columns,): sensor.name for sensor in body.sensors}
        subjects |= {(a.columns, b.columns): f"{a.name}~{b.name}" for a, b in permutations(body.sensors, 2)}
    return subjects | {column: channel.name for column, channel in enumerate(channels)}


class PrecomputedCueExtractor:
    """Passes precomputed cues through under `layout`, the layout of the channels' raw readings."""

    def __init__(self, channels: tuple[Channel, ...], layout: Layout) -> None:
        self.layout = layout
        columns = {channel.name: column for column, channel in enumerate(channels) if channel.cue}
        # The first column is always empty, so it stands for a cue that the board does not compute.
        self._columns = [columns.get(cue.name, 0) for cue in layout.cues]
        self._last_start = -np.inf

    def feed(self, readings: Readings) -> Windows:
        values = readings.values.take(self._columns, axis=1)
        has_value = np.isfinite(values).any(axis=1)
        starts = readings.times[has_value]
        steps_s = np.diff(starts, prepend=self._last_start)
        self._last_start = starts[-1] if len(starts) else self._last_start
        elapsed_s = np.where(steps_s > MAX_STEP_S, np.inf, WINDOW_S)
        return Windows(self.layout, starts + self.layout.window_s, elapsed_s, values[has_value])

    def get_state(self) -> dict[str, Any]:
        return {"last_start": self._last_start}

    def set_state(self, state: dict[str, Any]) -> None:
        self._last_start = state["last_start"]
