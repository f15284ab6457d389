"""Cue descriptors, blocks of cue values, and the extractor interface."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Any, Protocol

import numpy as np

from teasense.core.readings import Float32Array, Float64Array, Readings

WINDOW_S = 1.0
_CUE_KEYS = "subject", "kind", "sensor", "group", "memory_s", "root", "power", "weight"  # as stored


@dataclass(frozen=True)
class Cue:
    """Describes one feature of a window.

    The learner uses its `root`th root, which equalises the variance of weak and strong signals. `power` is
    the exponent with which that root grows with amplitude: 1 for a mean, 0 for a ratio in [-1, 1].
    `weight` is its prior weight in distances.
    """

    subject: str  # a channel, a pair of channels or a sensor
    kind: str
    sensor: str  # the axes of one sensor share a unit, so they share a scale
    group: str  # the map that learns it by default
    memory_s: float = 0.0  # of that map: above zero, it is recurrent
    root: int = 1
    power: float = 0.0
    weight: float = 1.0

    @property
    def name(self) -> str:
        return f"{self.subject}.{self.kind}"

    def to_json(self) -> dict[str, Any]:
        names = self.subject, self.kind, self.sensor, self.group
        return dict(zip(_CUE_KEYS, (*names, self.memory_s, self.root, self.power, self.weight), strict=True))


@lru_cache(maxsize=16)
def intern_cues(cues: tuple[Cue, ...]) -> tuple[Cue, ...]:
    """Return one object for equal `cues`, so that layouts compare and look up by identity."""
    return cues


@dataclass(frozen=True)
class Layout:
    """The cues of one set of channels, and their timing."""

    cues: tuple[Cue, ...]
    step_s: float  # the usual time between rows
    window_s: float = 0.0  # the duration that a row covers; 0 for an instant
    warmup_s: float = 0.0  # the duration of earlier readings that a row needs
    is_event_driven: bool = False  # whether rows occur at events, and so irregularly

    @cached_property
    def has_shape_cues(self) -> bool:
        """Whether a channel is fast enough for cues of its waveform within a window."""
        return any(cue.kind == "roughness" for cue in self.cues)

    @property
    def dependency_s(self) -> float:
        """The age of the oldest reading that can affect a row: a sensor's last event may be of any age."""
        return math.inf if self.is_event_driven else self.warmup_s

    def to_json(self) -> dict[str, Any]:
        timing = {"step_s": self.step_s, "window_s": self.window_s, "lead_in_s": self.warmup_s}
        return {"cues": [cue.to_json() for cue in self.cues], **timing, "events": self.is_event_driven}

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> Layout:
        cues = intern_cues(tuple(Cue(*(cue[key] for key in _CUE_KEYS)) for cue in fields["cues"]))
        return cls(cues, fields["step_s"], fields["window_s"], fields["lead_in_s"], fields["events"])


@dataclass(frozen=True, eq=False)
class Windows:
    """Cue `values` of shape (rows, cues). `times` are the rows' ends; `elapsed_s` is infinite after a gap."""

    layout: Layout
    times: Float64Array
    elapsed_s: Float64Array
    values: Float32Array

    def __len__(self) -> int:
        return len(self.times)

    def __getitem__(self, rows: slice | np.ndarray) -> Windows:
        return Windows(self.layout, self.times[rows], self.elapsed_s[rows], self.values[rows])

    def select_cues(self, is_selected: Callable[[Cue], bool]) -> Windows:
        cues = {column: cue for column, cue in enumerate(self.layout.cues) if is_selected(cue)}
        layout = replace(self.layout, cues=tuple(cues.values()))
        return replace(self, layout=layout, values=self.values.take(list(cues), axis=1))

    def drop_empty_rows(self) -> Windows:
        """Return the rows that have at least one cue."""
        missing = np.isnan(self.values)
        return self[~missing.all(axis=1)] if missing.any() else self


class Extractor(Protocol):
    """Computes the cues of one set of channels. The result is independent of block boundaries."""

    layout: Layout

    def feed(self, readings: Readings) -> Windows: ...

    def get_state(self) -> dict[str, Any]:
        """Return the short-term state as arrays and numbers."""

    def set_state(self, state: dict[str, Any]) -> None: ...
