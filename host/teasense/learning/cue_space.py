"""The cues that a learner uses, their scale, and the maps that learn them.

A row has three forms. Raw: the columns of a source's layout. Compressed: one column for each of `cues`, with
its root taken. Scaled: one column for each of `inputs`, in about [0, 1].
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from teasense.core.errors import TeasenseError
from teasense.core.readings import Float32Array, Float64Array
from teasense.core.settings import Settings, matches_patterns
from teasense.cues import Cue, Windows
from teasense.cues.dependencies import get_mean_columns
from teasense.learning.hierarchy import Hierarchy, plan_maps
from teasense.learning.metric import Metric
from teasense.learning.parameters import ModelParameters
from teasense.learning.scaling import Scale, ScaleChange, Scaling

MAX_CUES = 8192
MAX_CACHED_LAYOUTS = 16
SCALING_BATCH_ROW_COUNT = 256  # Bounds the temporary arrays, since a row may have thousands of cues.

type MetricFitter = Callable[[Sequence[Cue], Sequence[Float32Array], Scale, ModelParameters], Metric]


class _SourceColumns(NamedTuple):
    cues: tuple[Cue, ...]  # This reference keeps their `id` unique.
    indices: NDArray[np.intp]  # into them, for each of the model's cues
    absent: NDArray[np.intp]  # the model's columns that they lack


class CueSpace:
    def __init__(self, settings: Settings, parameters: ModelParameters, fit_metric: MetricFitter) -> None:
        self._settings, self._parameters, self._fit_metric = settings, parameters, fit_metric
        self.version = 0
        """Increases whenever `cues` or the scale changes."""
        self.reset(())

    def reset(self, cues: tuple[Cue, ...]) -> None:
        """Start again with `cues`, no scale and untrained maps."""
        self.cues = cues
        self.scaling = Scaling(cues)
        self.hierarchy = Hierarchy(plan_maps(cues, self._settings.maps, self._parameters), self._parameters)
        columns = {cue.name: column for column, cue in enumerate(cues)}
        self.input_columns = np.array([columns[name] for name in self.hierarchy.cue_names], np.intp)
        self.input_indices = np.unique(self.input_columns, return_index=True)[1]  # Maps may share a cue.
        self.inputs = [cues[column] for column in self.input_columns]
        self.mean_columns = np.array(list(get_mean_columns(cues).values()), np.intp)
        self._source_columns: dict[int, _SourceColumns] = {}  # by the `id` of their cues
        self.version += 1

    def register_cues(self, cues: tuple[Cue, ...]) -> None:
        """Add those of a source's `cues` that are new to the model, without losing learned state."""
        if id(cues) in self._source_columns:
            return
        known_names = {cue.name for cue in self.cues}
        added = [
            cue
            for cue in cues
            if cue.name not in known_names and matches_patterns(cue.name, self._settings.cues)
        ]
        if (cue_count := len(known_names) + len(added)) > MAX_CUES:
            raise TeasenseError(
                f"a profile can learn from {MAX_CUES:,} cues at most, not {cue_count:,}: "
                "choose fewer channels"
            )
        if added:
            scaling, hierarchy = self.scaling, self.hierarchy
            self.reset((*self.cues, *sorted(added, key=lambda cue: cue.name)))
            self.scaling.set_state(scaling.get_state())
            self.hierarchy.copy_shared_state(hierarchy)
        elif not known_names:
            raise TeasenseError(
                f"no cue matches {', '.join(self._settings.cues)}: `teasense cues` shows their names"
            )
        columns = {cue.name: column for column, cue in enumerate(cues)}
        indices = np.array([columns.get(cue.name, -1) for cue in self.cues])
        if len(self._source_columns) >= MAX_CACHED_LAYOUTS:
            self._source_columns.clear()
        self._source_columns[id(cues)] = _SourceColumns(cues, indices, np.flatnonzero(indices < 0))

    def compress_windows(self, windows: Windows) -> Float32Array:
        self.register_cues(windows.layout.cues)
        _, indices, absent = self._source_columns[id(windows.layout.cues)]
        x = windows.values.take(indices, axis=1)
        if len(absent):
            x[:, absent] = np.nan
        return self.scaling.compress_values(x)

    def scale_rows(self, x: Float32Array) -> Float32Array:
        """Convert compressed rows to scaled ones."""
        return self.scaling.scale_values(x).take(self.input_columns, axis=1)

    def scale_windows(self, windows: Windows) -> Float32Array:
        self.register_cues(windows.layout.cues)
        scaled = np.empty((len(windows), len(self.inputs)), np.float32)
        for start in range(0, len(windows), SCALING_BATCH_ROW_COUNT):
            rows = slice(start, start + SCALING_BATCH_ROW_COUNT)
            scaled[rows] = self.scale_rows(self.compress_windows(windows[rows]))
        return scaled

    def unscale_rows(self, scaled: Float32Array) -> Float64Array:
        """Convert scaled rows to compressed ones."""
        return np.asarray(scaled.take(self.input_indices, axis=1) * self.scaling.span + self.scaling.low)

    def rescale_maps(self, change: ScaleChange) -> None:
        """Apply the `change` that a method of `scaling` has returned."""
        self.hierarchy.rescale((change[0][self.input_columns], change[1][self.input_columns]))
        self.version += 1

    def fit_metric(self, groups: Sequence[Float32Array]) -> Metric:
        """Fit the metric that separates `groups` of scaled rows."""
        scale = self.scaling.get_scale(self.input_columns)
        return self._fit_metric(self.inputs, groups, scale, self._parameters)
