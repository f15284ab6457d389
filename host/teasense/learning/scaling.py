"""Online min-max scaling of every cue to about [0, 1].

A cue's range is that of its three-window running median, so a single spike has no effect. The range widens
immediately and shrinks over a week. The maps receive each change as a gain and an offset, so their units keep
representing the same unscaled values.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from teasense import kernel
from teasense._kernel import ffi, lib
from teasense.core.readings import Float32Array, Float64Array
from teasense.cues import Cue

RANGE_MARGIN = 0.1  # of the range, on each side, so that a slow trend seldom changes the scale
CLIP_RANGE = (-1.0, 2.0)  # Larger outliers carry no more information, and must not displace units.
SHRINK_TIME_CONSTANT_S = 7 * 86_400.0
# A faulty sensor may widen a labelled range by this factor at most: float32 then still resolves
# the prototypes to 1e-4.
MAX_WIDENING = 1000.0
MAX_RANGE_RATIO = 4.0  # of a stored range to the values that it covers; a refit keeps it within 2
MIN_RELATIVE_SPAN = 1e-6  # relative to a cue's magnitude: the resolution of float32

# Fields of `teasense_scaling_table`. Their order is part of the profile format.
TABLE_FIELDS: tuple[str, ...] = "low", "high", "responsiveness", "current_responsiveness", "observed_low"
TABLE_FIELDS += ("observed_high", "max_step", "run_low", "run_high", "max_run_span")
TABLE_FIELDS += ("labelled_low", "labelled_high")
TABLE_FIELDS += ("last_1", "last_2", "median_1", "median_2", "median_3")

ScaleChange = tuple[Float64Array, Float64Array]  # new scaled value = old scaled value * gain + offset


class Scale(NamedTuple):
    """Arrays of shape (cues,). A cue's compressed value is scaled * span + low."""

    low: Float64Array
    span: Float64Array
    observed_span: Float64Array
    responsiveness: Float64Array  # the largest step as a fraction of the range between gaps; small for drift


class Scaling:
    def __init__(self, cues: Sequence[Cue], *, path: str | None = None) -> None:
        self._names = [cue.name for cue in cues]
        roots = [column for root in (2, 4) for column, cue in enumerate(cues) if cue.root >= root]
        self._roots = ffi.new("int32_t[]", roots), len(roots)
        self._tracked = np.flatnonzero([cue.power > 0 for cue in cues])  # A ratio's range is known.
        self._table = np.full((len(TABLE_FIELDS), len(self._tracked)), np.nan)
        fields = dict(zip(TABLE_FIELDS, self._table, strict=True))
        fields["max_step"][:], fields["responsiveness"][:], fields["current_responsiveness"][:] = 0, 1, 1
        self._buffers = {  # The struct does not keep its buffers alive.
            "columns": kernel.to_int32_pointer(self._tracked.astype(np.int32)),
            "floor": ffi.new("float[]", len(self._tracked)),
            "ceiling": ffi.new("float[]", len(self._tracked)),
            "row": ffi.new("float[]", len(self._tracked)),
        } | {field: kernel.to_float64_pointer(values) for field, values in fields.items()}
        constants = {
            "path": kernel.select_path(path),
            "dim": len(self._tracked),
            "time_constant_s": SHRINK_TIME_CONSTANT_S,
        }
        self._tracker = ffi.new("teasense_scaling_table *", constants | self._buffers)
        self._is_stale = ffi.new("int *")
        self.low, self.span = np.full(len(cues), -1.0), np.full(len(cues), 2.0)
        self.observed_span = np.zeros(len(cues))
        self.responsiveness = np.ones(len(cues))
        self._change = np.empty(len(cues)), np.empty(len(cues))
        self._transform = [ffi.new("float[]", len(cues)) for _ in range(2)]
        arrays = self.low, self.span, self.observed_span, self.responsiveness
        self._scale = ffi.new(
            "teasense_scale *",
            (
                *(len(cues), RANGE_MARGIN, MAX_WIDENING, MIN_RELATIVE_SPAN, MIN_RELATIVE_SPAN**4),
                *map(kernel.to_float64_pointer, arrays),
                *self._transform,
                *map(kernel.to_float64_pointer, self._change),
            ),
        )
        lib.teasense_update_transform(self._tracker, self._scale)

    def get_scale(self, columns: NDArray[np.intp]) -> Scale:
        parts = np.array([self.low, self.span, self.observed_span, self.responsiveness]).take(columns, axis=1)
        parts[np.isnan(parts)] = 0
        return Scale(*parts)

    def compress_values(self, values: Float32Array) -> Float32Array:
        """Take each cue's root, in place if possible. All other methods expect compressed values."""
        values = np.ascontiguousarray(values, np.float32)
        lib.teasense_take_roots(
            *kernel.RowBlock(values, len(self._names)).arguments[:2], len(self._names), *self._roots
        )
        return values

    def scale_values(self, x: Float32Array) -> Float32Array:
        """Return `x` scaled and clipped; NaN for a cue whose range is not known yet."""
        rows, scaled = kernel.RowBlock(x, len(self._names)), np.empty(x.shape, np.float32)
        lib.teasense_apply_scaling(
            *rows.arguments,
            len(self._names),
            *self._transform,
            *CLIP_RANGE,
            kernel.to_float32_pointer(scaled),
        )
        return scaled

    def track_ranges(self, x: Float32Array, elapsed_s: Float64Array) -> tuple[int, bool]:
        """Track ranges until the scale is stale. Return the rows consumed, and whether to `update_scale`."""
        rows = kernel.RowBlock(x, len(self._names))
        elapsed = kernel.to_float64_pointer(np.ascontiguousarray(elapsed_s, np.float64).reshape(rows.count))
        row_count = lib.teasense_track_ranges(self._tracker, *rows.arguments, elapsed, self._is_stale)
        return row_count, bool(self._is_stale[0])

    def update_scale(self) -> ScaleChange:
        """Refit the stale ranges. The next change overwrites the returned arrays."""
        lib.teasense_update_scale(self._tracker, self._scale)
        return self._change

    def extend_ranges(self, low: Float32Array, high: Float32Array) -> ScaleChange:
        """Extend the ranges permanently to include those of labelled rows, each of shape (cues,)."""
        bounds = (kernel.RowBlock(bound, len(self._names)).arguments[0] for bound in (low, high))
        lib.teasense_extend_ranges(self._tracker, self._scale, *bounds)
        return self._change

    def get_state(self) -> dict[str, Any]:
        names = [self._names[column] for column in self._tracked]
        return {"names": names, "table": self._table.T.copy(), "seen_span": self.observed_span[self._tracked]}

    def set_state(self, state: dict[str, Any]) -> None:
        """Load the entries of `state` for the cues that this scaling has."""
        rows = {name: row for row, name in enumerate(state["names"])}
        for row, column in enumerate(self._tracked):
            if (stored := rows.get(self._names[column])) is not None:
                self._table[:, row] = state["table"][stored]
                self.observed_span[column] = state["seen_span"][stored]
        lib.teasense_update_transform(self._tracker, self._scale)


def measure_ranges(x: Float32Array) -> Float32Array:
    """Return the minimum and maximum of the running median of `x`, then those of `x`: shape (4, cues)."""
    medians = np.where(np.isfinite(x), x, np.float32("nan"))
    if len(x) >= 3:
        a, b, c = medians[2:], medians[1:-1], medians[:-2]
        medians = np.maximum(np.minimum(a, b), np.minimum(np.maximum(a, b), c))
    return np.array([extreme.reduce(rows) for rows in (medians, x) for extreme in (np.fmin, np.fmax)])


def is_valid_table(table: Float64Array) -> bool:
    """Return whether a stored (cues, fields) `table` has the invariants that `Scaling` maintains."""
    fields = dict(zip(TABLE_FIELDS, table.T, strict=True))
    bounds = np.array(
        [(fields[f"{kind}low"], fields[f"{kind}high"]) for kind in ("", "observed_", "labelled_")]
    )
    (low, high), observed, labelled = bounds
    minimum, maximum = np.fmin(observed[0], labelled[0]), np.fmax(observed[1], labelled[1])
    are_ordered = (bounds[:, 0] <= bounds[:, 1]) | np.isnan(bounds).all(axis=1)
    is_tight = (low <= minimum) & (maximum <= high) & (high - low <= MAX_RANGE_RATIO * (maximum - minimum))
    is_unset = np.isnan(low) & np.isnan(minimum)
    are_positive = [fields[name] >= 0 for name in ("max_step", "responsiveness", "current_responsiveness")]
    return bool(are_ordered.all() and (is_tight | is_unset).all() and np.all(are_positive))
