"""The novelty score: a window's distance from its nearest context, in units of that context's tolerance.

The tolerances come from the prototypes alone and apply to unscaled, unclipped cues, so the score does not
depend on what was learned without labels. Only cues that survive a refit of the sensor count.
"""

from collections.abc import Sequence
from functools import cached_property, lru_cache
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from teasense import kernel
from teasense._kernel import ffi, lib
from teasense.core.readings import Float32Array, Float64Array, Int32Array
from teasense.cues import Cue
from teasense.learning.parameters import NoveltyParameters, Tolerance
from teasense.learning.prototypes import impute_means
from teasense.learning.row_groups import RowGroups

MIN_SQUARED_TOLERANCE = 1e-9  # Avoids division by zero for a cue that is 0 in every prototype.
_GROUPS_BY_KIND = {
    "tilt": "tilt",
    "brightness": "brightness",
    "energy": "energy",
    "upright_energy": "energy",
    "variance": "amplitude",
    "roughness": "amplitude",
}


class NoveltyScorer:
    """`prototypes` has one array of root-compressed cues per context, of shape (prototypes, cues).

    `is_drifting`, of shape (cues,), marks the cues that have only changed slowly.
    """

    def __init__(
        self,
        cues: Sequence[Cue],
        prototypes: Sequence[Float64Array],
        is_drifting: NDArray[np.bool_],
        parameters: NoveltyParameters,
    ) -> None:
        self.prototypes = [impute_means(rows) for rows in prototypes]
        self.gains = _fit_gains(
            cues, self.prototypes, is_drifting, parameters
        )  # (contexts, cues); 0 for an unused cue
        self.columns = np.flatnonzero(self.gains.any(axis=0))  # the cues that any context uses
        self._neighbour_count = parameters.neighbour_count

    def compute_scores(
        self, rows: Float32Array, context_indices: NDArray[np.integer], threshold: float = 1.0
    ) -> Float32Array:
        """Return each row's mean squared distance to its context's nearest prototypes, over `threshold`."""
        indices = np.ascontiguousarray(context_indices, np.int32).reshape(len(rows))
        scores = np.zeros(len(rows), np.float32)
        if len(self.columns) and len(rows):
            if indices.view(np.uint32).max() >= len(self.prototypes):
                raise ValueError(f"context_indices must be 0 to {len(self.prototypes) - 1}")
            structs, scratch, _ = self._kernel_buffers
            block = kernel.RowBlock(rows.take(self.columns, axis=1), len(self.columns))
            inputs = *block.arguments, kernel.to_int32_pointer(indices), threshold
            lib.teasense_score_novelty(structs, *inputs, scratch, kernel.to_float32_pointer(scores))
        return scores

    @cached_property
    def _kernel_buffers(self) -> tuple[Any, Any, list[dict[str, Any]]]:
        """Each context's struct, the working space, and the fields, which the structs do not keep alive."""
        dim, k = len(self.columns), self._neighbour_count
        gains = self.gains[:, self.columns].astype(np.float32, order="C")
        sizes = list(map(len, self.prototypes))
        vectors = np.concatenate(
            [rows.take(self.columns, axis=1) for rows in self.prototypes], dtype=np.float32
        )
        vectors[np.isnan(vectors)] = 0
        vectors *= gains.repeat(sizes, axis=0)
        shared = {"path": kernel.select_path(), "dim": dim, "k": k, "context_count": 1, "group_count": 1}
        fractions = kernel.to_float32_pointer(np.zeros(dim, np.float32))
        fields = [
            {
                **shared,
                "variance_fractions": fractions,
                "starts": ffi.new("int32_t[]", [0, size]),
                "vectors": kernel.to_float32_pointer(vectors[stop - size : stop]),
                "gains": kernel.to_float32_pointer(context_gains),
            }
            for size, stop, context_gains in zip(sizes, accumulate(sizes), gains, strict=True)
        ]
        scratch = kernel.to_float32_pointer(kernel.allocate_aligned(kernel.TILE_SIZE * (2 * dim + k + 2)))
        return ffi.new("teasense_knn_prototypes[]", fields), scratch, fields


def select_contexts(votes: Float32Array) -> Int32Array:
    """Return the index of each row's context with the most votes. `votes` has shape (rows, 1 + contexts)."""
    votes, indices = np.ascontiguousarray(votes, np.float32), np.empty(len(votes), np.int32)
    lib.teasense_select_contexts(
        kernel.to_float32_pointer(votes), len(votes), votes.shape[1] - 1, kernel.to_int32_pointer(indices)
    )
    return indices


def reject_novel(scores: Float32Array, states: Int32Array, confidences: Float32Array) -> None:
    """Set, in place, the state and confidence of `unknown` wherever the filtered score is above 1."""
    outputs = kernel.to_int32_pointer(states), kernel.to_float32_pointer(confidences)
    lib.teasense_reject_novel(kernel.to_float32_pointer(scores), len(scores), *outputs)


class NoveltyFilter:
    """Lets the score rise gradually and fall at once, so that one transient is not `unknown`."""

    def __init__(self, parameters: NoveltyParameters) -> None:
        self._limits = parameters.rise_rate, parameters.max_input
        self.level = 0.0

    def filter_scores(self, scores: Float32Array, elapsed_s: Float64Array) -> None:
        """Filter `scores` in place. An infinite `elapsed_s` restarts the filter."""
        level, elapsed = ffi.new("float *", self.level), np.ascontiguousarray(elapsed_s, np.float64)
        arrays = kernel.to_float32_pointer(scores), kernel.to_float64_pointer(elapsed)
        lib.teasense_filter_novelty(*arrays, len(scores), *self._limits, level)
        self.level = level[0]


class _Columns(NamedTuple):
    groups: NDArray[np.str_]  # from `_assign_groups`
    has_motion_or_light: bool
    accelerometers: list[list[list[int]]]  # the columns of each one's tilts, and of its means
    amplitudes: NDArray[np.intp]
    levels: NDArray[np.intp]  # the mean of the same channel as each of `amplitudes`


@lru_cache(maxsize=4)
def _find_columns(cues: tuple[Cue, ...]) -> _Columns:
    accelerometers = [
        [
            [column for column, cue in enumerate(cues) if (cue.sensor, cue.kind) == (sensor, kind)]
            for kind in ("tilt", "mean")
        ]
        for sensor in {cue.sensor for cue in cues if cue.kind == "tilt"}
    ]
    mean_columns = {cue.subject: column for column, cue in enumerate(cues) if cue.kind == "mean"}
    pairs = [
        (column, mean_columns[cue.subject])
        for column, cue in enumerate(cues)
        if cue.kind in ("roughness", "variance") and cue.subject in mean_columns
    ]
    amplitudes, levels = np.array(pairs, np.intp).reshape(-1, 2).T
    has_motion_or_light = any(cue.kind in ("tilt", "brightness") for cue in cues)
    return _Columns(_assign_groups(cues), has_motion_or_light, accelerometers, amplitudes, levels)


def _fit_gains(
    cues: Sequence[Cue],
    prototypes: Sequence[Float64Array],
    is_drifting: NDArray[np.bool_],
    parameters: NoveltyParameters,
) -> Float64Array:
    columns, rows = _find_columns(tuple(cues)), RowGroups(prototypes)
    means, variances = rows.compute_moments()
    is_taught = np.isfinite(means)
    variances = np.where(is_taught, variances, 0)
    means, counts = np.where(is_taught, means, 0), np.maximum(is_taught.sum(axis=0), 1)
    within = variances + variances.sum(axis=0) / counts
    between = (is_taught * (means - means.sum(axis=0) / counts) ** 2).sum(axis=0) / counts
    groups = columns.groups.copy()
    # A level such as temperature may drift. Beside better evidence, it counts only if contexts depend on it.
    is_level = groups == "level"
    is_informative = is_level & ~is_drifting & (between > within.mean(axis=0))
    if columns.has_motion_or_light:
        groups[is_level & ~is_informative] = ""
    elif is_informative.any():
        groups[is_level & is_drifting] = ""
    floors = _compute_channel_floors(columns, rows, means, parameters) + MIN_SQUARED_TOLERANCE
    is_member = groups == np.array([group for group, _ in parameters.tolerances])[:, None]  # (groups, cues)
    terms = Tolerance(*np.square([tolerance for _, tolerance in parameters.tolerances]).T @ is_member)
    squared = (
        terms.within * within + terms.between * between + floors + terms.relative * means**2 + terms.absolute
    )
    group_sizes = is_taught.astype(np.float64) @ is_member.T @ is_member
    weights = (is_taught & is_member.any(axis=0)) / (squared * np.maximum(group_sizes, 1))
    # A sensor whose tilt is constant in every context is bolted down, so a small shift of gravity is novel.
    for tilts, axes in columns.accelerometers:
        if variances[:, tilts].mean(axis=1).max() < parameters.rigid_tilt_deviation**2:
            squared = parameters.rigid_tolerance**2 * (means[:, axes] ** 2).sum(axis=1, keepdims=True)
            weights[:, axes] = is_taught[:, axes] / (len(axes) * squared + MIN_SQUARED_TOLERANCE)
    return np.asarray(np.sqrt(weights))


def _assign_groups(cues: Sequence[Cue]) -> NDArray[np.str_]:
    """Return each cue's tolerance group, or "" for a cue that changes when a sensor is turned."""
    bodies = {cue.group for cue in cues if cue.kind == "tilt"}
    lights = {cue.subject for cue in cues if cue.kind == "brightness"}

    def get_group(cue: Cue) -> str:
        if cue.kind == "mean":
            is_axis = cue.group in bodies or cue.sensor != cue.subject
            return "" if is_axis or cue.subject in lights else "level"
        is_invariant = cue.kind.startswith(("upright_", "sway_", "twist_", "echo_480ms"))
        return _GROUPS_BY_KIND.get(cue.kind, "invariant" if is_invariant else "")

    return np.array([get_group(cue) for cue in cues])


def _compute_channel_floors(
    columns: _Columns, prototypes: RowGroups, means: Float64Array, parameters: NoveltyParameters
) -> Float64Array:
    """Return squared tolerances that a channel's level and its amplitudes give each other."""
    amplitudes, levels = columns.amplitudes, columns.levels
    # A compressed amplitude is the square root of a deviation, so its square has the channel's unit.
    steps = parameters.quantisation_step * np.abs(means[:, levels])
    minima = np.minimum.reduceat(prototypes.rows[:, amplitudes], prototypes.sizes.cumsum() - prototypes.sizes)
    floors = np.zeros(means.shape)
    # A channel that was constant in a label may flicker by a quantisation step later.
    floors[:, amplitudes] = np.where(minima**2 < 1e-4 * steps, steps, 0)
    # A level may move by the deviation within a window, which matters for a channel centred on 0.
    floors[:, levels] = means[:, amplitudes] ** 4
    return floors
