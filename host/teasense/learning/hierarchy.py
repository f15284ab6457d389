"""One small map per group of cues, and the units that are pinned as prototypes.

A prototype is one labelled window. It pins one unit in every map at that window's cues, so the labeller can
combine the maps without losing the joint distribution. All other units keep learning.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from teasense import kernel
from teasense._kernel import ffi, lib
from teasense.core.errors import TeasenseError
from teasense.core.readings import Float32Array, Float64Array, Int32Array
from teasense.core.settings import DEFAULT_MAP_SIDE, MapSettings, matches_patterns
from teasense.cues import Cue
from teasense.learning.parameters import ModelParameters
from teasense.learning.scaling import CLIP_RANGE, ScaleChange
from teasense.learning.som import MAX_WEIGHT_VALUE, Som

MIN_FREE_UNITS = 36  # Maps grow to keep this many units unpinned, for new contexts.
SIDE_INCREMENT = 2  # A map's side grows in multiples of this.


@dataclass(frozen=True, eq=False)
class Map:
    name: str
    memory_s: float
    columns: slice  # of the hierarchy's input
    som: Som

    @property
    def codebook(self) -> Float32Array:
        return self.som.weights.reshape(self.som.unit_count, -1)


@dataclass(frozen=True, eq=False)
class _PinnedUnits:
    units: Int32Array  # (prototype, map)
    is_finite: NDArray[np.bool_]  # (prototype, column): False for sensors added after the label


def plan_maps(
    cues: Sequence[Cue], configured: Sequence[MapSettings], parameters: ModelParameters
) -> list[MapSettings]:
    """Return the configured maps, then default maps for the remaining cues, with exact cue names."""
    plans = [
        MapSettings(
            config.name,
            tuple(c.name for c in cues if matches_patterns(c.name, config.cues)),
            config.side,
            config.memory_s,
        )
        for config in configured
    ]
    assigned = {name for plan in plans for name in plan.cues}
    groups: dict[str, list[Cue]] = {}
    for cue in cues:
        if cue.name not in assigned:
            is_name_taken = any(config.name == cue.group for config in configured)
            groups.setdefault(cue.group + " (rest)" * is_name_taken, []).append(cue)
    for name, members in groups.items():
        memory_s = members[0].memory_s if parameters.use_recurrent_maps else 0.0
        plans.append(MapSettings(name, tuple(cue.name for cue in members), DEFAULT_MAP_SIDE, memory_s))
    return [plan for plan in plans if plan.cues]


class Hierarchy:
    """The input concatenates the columns of all maps, so a cue that two maps share occurs twice."""

    def __init__(self, plans: Sequence[MapSettings], parameters: ModelParameters) -> None:
        self._plans, self._parameters = list(plans), parameters
        self.cue_names = [name for plan in plans for name in plan.cues]
        edges = np.cumsum([0, *(len(plan.cues) for plan in plans)]).tolist()
        self._columns = [slice(*pair) for pair in pairwise(edges)]
        self._pinned: dict[int, _PinnedUnits] = {}
        self._cache: dict[int, Float32Array] = {}  # invalidated when the scale changes
        self._memory = self._create_memory()

    @cached_property
    def maps(self) -> list[Map]:
        """Created on first use, so that a command that only calls `set_state` never imports numpy.random."""
        return self._create_maps(
            [self._create_som(plan, plan.side, seed) for seed, plan in enumerate(self._plans)]
        )

    def _create_maps(self, soms: Sequence[Som]) -> list[Map]:
        parts = zip(self._plans, self._columns, soms, strict=True)
        return [Map(plan.name, plan.memory_s, columns, som) for plan, columns, som in parts]

    @cached_property
    def _kernel_buffers(self) -> tuple[Any, Any]:
        """The kernel's struct, and its layers, which it does not keep alive."""
        layers = ffi.new(
            "teasense_layer[]", [(m.som.kernel_map, m.columns.start, m.memory_s) for m in self.maps]
        )
        fields = len(layers), len(self.cue_names), layers, *CLIP_RANGE, MAX_WEIGHT_VALUE
        return ffi.new("teasense_hierarchy *", fields), layers

    def _replace_som(self, index: int, som: Som) -> None:
        self.maps[index] = replace(self.maps[index], som=som)
        vars(self).pop("_kernel_buffers", None)

    def learn(self, x: Float32Array, elapsed_s: Float64Array, frozen: bool = False) -> Int32Array:
        """Learn scaled rows, and return the winners, shape (rows, maps)."""
        arguments = self._to_arguments(x, elapsed_s)
        winners, alphas = np.empty((len(self.maps), len(x)), np.int32), ffi.new("float[]", len(x))
        lib.teasense_learn_layers(*arguments, frozen, alphas, kernel.to_int32_pointer(winners))
        return winners.T

    def apply_memory(self, x: Float32Array, elapsed_s: Float64Array) -> Float32Array:
        """Return the moving average m of scaled rows, continuing the last call. A pinned unit holds m - w."""
        return self._smooth_rows(x, elapsed_s, self._memory)

    def smooth_rows(self, x: Float32Array, elapsed_s: Float64Array) -> Float32Array:
        """Like `apply_memory`, but from an empty memory, which is not kept."""
        return self._smooth_rows(x, elapsed_s, self._create_memory())

    def _smooth_rows(self, x: Float32Array, elapsed_s: Float64Array, memory: Float32Array) -> Float32Array:
        rows = np.array(x, np.float32, order="C")
        lib.teasense_smooth_layers(*self._to_arguments(rows, elapsed_s), kernel.to_float32_pointer(memory))
        return rows

    def _to_arguments(self, x: Float32Array, elapsed_s: Float64Array) -> tuple[Any, ...]:
        """Return the kernel's leading arguments. They share the memory of a contiguous `x`."""
        rows, elapsed = np.ascontiguousarray(x, np.float32), np.ascontiguousarray(elapsed_s, np.float64)
        if rows.shape != (expected_shape := (len(elapsed), len(self.cue_names))):
            raise ValueError(f"x must have shape {expected_shape}, not {rows.shape}")
        pointers = kernel.to_float32_pointer(rows), len(rows), kernel.to_float64_pointer(elapsed)
        return self._kernel_buffers[0], *pointers

    def _create_memory(self) -> Float32Array:
        return np.full(len(self.cue_names), np.nan, np.float32)

    def rescale(self, change: ScaleChange) -> None:
        dim = len(self.cue_names)
        pointers = (kernel.to_float64_pointer(part.reshape(dim)) for part in change)
        memory, scratch = kernel.to_float32_pointer(self._memory), ffi.new("float[]", 4 * dim)
        if status := lib.teasense_rescale_layers(self._kernel_buffers[0], *pointers, memory, scratch):
            self._cache.clear()
        if status < 0:
            raise TeasenseError(f"a change of scale makes a map's weights exceed {MAX_WEIGHT_VALUE:.0e}")

    def get_prototypes(self) -> dict[int, Float32Array]:
        """Return read-only prototypes by context ID. NaN marks the cues that a label lacks."""
        for context_id in self._pinned.keys() - self._cache.keys():
            pairs = zip(self.maps, self._pinned[context_id].units.T, strict=True)
            self._cache_prototypes(
                context_id, np.hstack([cue_map.som.get_units(units) for cue_map, units in pairs])
            )
        return {context_id: self._cache[context_id] for context_id in self._pinned}

    def _cache_prototypes(self, context_id: int, prototypes: Float32Array) -> None:
        self._cache[context_id] = np.where(self._pinned[context_id].is_finite, prototypes, np.float32("nan"))
        self._cache[context_id].flags.writeable = False

    def get_pinned_units(self, map_index: int) -> dict[int, Int32Array]:
        return {context_id: pinned.units[:, map_index] for context_id, pinned in self._pinned.items()}

    def remove_prototypes(self, context_id: int) -> None:
        self._cache.pop(context_id, None)
        if pinned := self._pinned.pop(context_id, None):
            for cue_map, units in zip(self.maps, pinned.units.T, strict=True):
                cue_map.som.pinned[units] = False

    def set_prototypes(self, context_id: int, examples: Float32Array) -> None:
        """Replace the context's prototypes: pin the nearest free unit of every map at each example."""
        self.remove_prototypes(context_id)
        unit_count = (
            len(examples) + sum(len(pinned.units) for pinned in self._pinned.values()) + MIN_FREE_UNITS
        )
        if any(cue_map.som.unit_count < unit_count for cue_map in self.maps):
            self._grow(SIDE_INCREMENT * math.ceil(math.sqrt(unit_count) / SIDE_INCREMENT))
        units = [cue_map.som.pin_nearest_units(examples[:, cue_map.columns]) for cue_map in self.maps]
        self._pinned[context_id] = _PinnedUnits(np.stack(units, axis=1), np.isfinite(examples))
        self._cache_prototypes(context_id, examples)

    def _grow(self, side: int) -> None:
        """Upsample each smaller map to `side`. Prototypes keep their relative grid positions."""
        for index, cue_map in enumerate(self.maps):
            old_side = cue_map.som.rows
            if old_side >= side:
                continue
            source_indices = np.arange(side) * old_side // side
            state = cue_map.som.state() | {"pinned": np.zeros(side * side, np.bool_)}
            state |= {
                key: state[key][source_indices][:, source_indices]
                for key in ("weights", "memory")
                if key in state
            }
            self._replace_som(index, som := Som.restore(state))
            positions = np.searchsorted(source_indices, np.arange(old_side))
            for pinned in self._pinned.values():
                row, col = np.divmod(pinned.units[:, index], old_side)
                pinned.units[:, index] = positions[row] * side + positions[col]
                som.pinned[pinned.units[:, index]] = True

    def copy_shared_state(self, old: Hierarchy) -> None:
        """Copy what `old` has learned of the shared cues, matched by name."""
        old_columns = {key: column for column, key in enumerate(old._get_column_keys())}
        sources = np.array([old_columns.get(key, -1) for key in self._get_column_keys()])
        for index, (plan, cue_map) in enumerate(zip(self._plans, self.maps, strict=True)):
            old_map = next((other for other in old.maps if other.name == cue_map.name), None)
            if old_map is None:
                continue
            is_shared = sources[cue_map.columns] >= 0
            som = self._create_som(plan, old_map.som.rows, index)
            weights = som.weights.copy()
            weights[..., is_shared] = old_map.som.weights[
                ..., sources[cue_map.columns][is_shared] - old_map.columns.start
            ]
            state = som.state() | {"weights": weights, "steps": old_map.som.steps}
            self._replace_som(index, Som.restore(state))
        for context_id, prototypes in old.get_prototypes().items():
            self.set_prototypes(context_id, np.where(sources >= 0, prototypes[:, sources], np.float32("nan")))

    def _get_column_keys(self) -> list[tuple[str, str]]:
        return [(plan.name, name) for plan in self._plans for name in plan.cues]

    def get_state(self) -> dict[str, Any]:
        entries = [
            [context_id, pinned.units, pinned.is_finite] for context_id, pinned in self._pinned.items()
        ]
        return {
            "maps": [cue_map.som.state() for cue_map in self.maps],
            "anchored": entries,
            "memory": self._memory,
        }

    def set_state(self, state: dict[str, Any]) -> None:
        self.maps = self._create_maps([Som.restore(stored) for stored in state["maps"]])
        vars(self).pop("_kernel_buffers", None)
        self._pinned = {
            context_id: _PinnedUnits(units, is_finite) for context_id, units, is_finite in state["anchored"]
        }
        self._cache.clear()
        self._memory[:] = state["memory"]
        for index, cue_map in enumerate(self.maps):
            self._validate_map(cue_map, list(self.get_pinned_units(index).values()))

    @staticmethod
    def _validate_map(cue_map: Map, unit_groups: list[Int32Array]) -> None:
        if cue_map.som.dim != cue_map.columns.stop - cue_map.columns.start or (cue_map.som.alpha < 1) != bool(
            cue_map.memory_s
        ):
            raise TeasenseError(f"the saved map {cue_map.name!r} does not match its cues or its memory_s")
        units = np.sort(np.concatenate([np.empty(0, np.int32), *unit_groups]))
        if not (all(map(len, unit_groups)) and np.array_equal(units, np.flatnonzero(cue_map.som.pinned))):
            raise TeasenseError(
                f"the pinned units of the saved map {cue_map.name!r} do not match its prototypes"
            )

    def _create_som(self, plan: MapSettings, side: int, seed: int) -> Som:
        return Som(
            *(side, side, len(plan.cues), seed),
            alpha=0.5 if plan.memory_s else 1.0,  # Each row supplies its alpha; this only enables recurrence.
            sigma_start=self._parameters.sigma_start,
            sigma_floor=self._parameters.sigma_floor,
            gamma_floor=self._parameters.gamma_floor,
            half_life_steps=self._parameters.half_life_steps,
        )
