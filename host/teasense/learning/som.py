"""Kohonen's self-organising map, learning on line, and its recurrent form (RSOM).

For each row x, with y_i the memory of unit i, w_i its weights and r_i its position on the grid:

    y_i = (1 - alpha) y_i + alpha (x - w_i)
    b = argmin |y_i|
    w_i += gamma exp(-|r_i - r_b|^2 / 2 sigma^2) y_i

With alpha = 1 this is the plain SOM.

>>> som = Som(10, 10, 3)
>>> som.learn(np.random.default_rng(0).random((1000, 3))).shape
(1000,)
"""

import operator
from collections.abc import Mapping
from functools import lru_cache
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from teasense import kernel
from teasense._kernel import ffi, lib
from teasense.core.errors import TeasenseError
from teasense.core.readings import Float32Array

STATE_VERSION = 1
MAX_SIDE = 1024
MAX_WEIGHTS = 2**24  # 64 MB, and some milliseconds a step
MAX_STEPS = 2**62  # leaves headroom in the kernel's 64-bit counter
MAX_WEIGHT_VALUE = 100 * kernel.MAX_VALUE  # a recurrent map can overshoot its input, and must restore
# Stored keys, which are also the constructor's keywords and fields of `teasense_som_map`.
_SCHEDULE_KEYS = ("gamma_start", "gamma_floor", "sigma_start", "sigma_floor", "half_life_steps")


class Som:
    """A map of `rows` x `cols` units with `dim` weights each: at first `weights`, or random in [0, 1).

    The learning rate gamma and the neighbourhood's width sigma (in units; at first a quarter of the longer
    side) halve their distance to their floors every `half_life_steps`, in stages of 16 steps.

    A value that is NaN, infinite or beyond 1e15 is missing: its dimension is left out of that row's distances
    and update. Ties go to the lowest unit, so a row with no value at all is won by unit 0 and has no effect.
    On one vector `path`, results are bit-identical for any split into blocks. Not thread-safe.
    """

    def __init__(
        self,
        rows: int,
        cols: int,
        dim: int,
        seed: int = 0,
        *,
        weights: ArrayLike | None = None,
        alpha: float = 1.0,
        gamma_start: float = 0.5,
        gamma_floor: float = 0.1,
        sigma_start: float | None = None,
        sigma_floor: float = 0.5,
        half_life_steps: float = 500.0,
        path: str | None = None,
    ) -> None:
        rows, cols, dim = map(operator.index, (rows, cols, dim))
        _validate_size(rows, cols, dim)
        if sigma_start is None:
            sigma_start = max(rows / 4, cols / 4, sigma_floor)
        if not 0 < alpha <= 1:
            raise TeasenseError(f"alpha must be above 0 and at most 1, not {alpha}")
        if not 0 < gamma_floor <= gamma_start <= 1:
            raise TeasenseError(
                f"a map needs 0 < gamma_floor <= gamma_start <= 1, not {gamma_floor} and {gamma_start}"
            )
        if not (0 < sigma_floor <= sigma_start < np.inf and half_life_steps > 0):
            raise TeasenseError(
                "a map needs 0 < sigma_floor <= sigma_start and half_life_steps > 0, "
                f"not {sigma_floor}, {sigma_start} and {half_life_steps}"
            )

        if path is None and alpha < 1 and "avx2" in kernel.PATHS:
            path = "avx2"  # With two stores for each weight, AVX-512 was up to a third slower.

        self.rows, self.cols, self.dim, self.alpha = rows, cols, dim, float(alpha)
        self.unit_count = rows * cols
        padded_count = kernel.round_up_to_tiles(self.unit_count)
        if weights is None:
            self._weights = kernel.to_tiles(
                np.random.default_rng(seed).random((self.unit_count, dim), np.float32)
            )
        else:
            self._weights = self._to_tiles(weights, "weights")
        self._memory = kernel.allocate_aligned(*self._weights.shape) if alpha < 1 else None
        self._pinned = np.zeros(padded_count, np.bool_)
        self._sample = np.zeros(dim)
        self._sample_pointer = kernel.to_float64_pointer(self._sample)
        self._buffers = {  # The struct does not keep its buffers alive.
            "weights": kernel.to_float32_pointer(self._weights),
            "memory": ffi.NULL if self._memory is None else kernel.to_float32_pointer(self._memory),
            "pinned": ffi.from_buffer("uint8_t[]", self._pinned),
            **_get_grid_tables(rows, cols),
            "neighbourhood_weights": ffi.new("float[]", 2 * ((2 * rows + 1) * cols + kernel.TILE_SIZE)),
            "gaussian": ffi.new("float[]", 2 * max(rows, cols) + kernel.TILE_SIZE),
            "sample": ffi.new("float[]", dim),
        }
        schedule = map(float, (gamma_start, gamma_floor, sigma_start, sigma_floor, half_life_steps))
        self._schedule = dict(zip(_SCHEDULE_KEYS, schedule, strict=True))
        self._map = ffi.new(
            "teasense_som_map *",
            {"path": kernel.select_path(path), "rows": rows, "cols": cols, "dim": dim}
            | {"alpha": alpha, "stage": -1}
            | self._schedule
            | self._buffers,
        )

    def learn(self, x: ArrayLike, alphas: ArrayLike | None = None) -> Any:
        """Learn the rows of `x` in order. Return their winners, `row * cols + col`; an int for a 1-D x.

        `alphas` gives a recurrent map an alpha for each row; 1 clears the memory.
        """
        if alphas is None and type(x) is np.ndarray and x.shape == (self.dim,) and x.dtype.kind == "f":
            self._sample[:] = x
            return lib.teasense_learn_som_sample(self._map, self._sample_pointer)
        return self._process_rows(x, alphas, frozen=False)

    def update_memory(self, x: ArrayLike, alphas: ArrayLike | None = None) -> Any:
        """Like `learn`, but update only a recurrent map's memory, not the weights or `steps`."""
        return self._process_rows(x, alphas, frozen=True)

    def winners(self, x: ArrayLike) -> Any:
        """Return the unit nearest to each row, ignoring the memory. Does not modify the map."""
        block = kernel.RowBlock(x, self.dim)
        winners = np.empty(block.count, np.int32)
        lib.teasense_find_som_winners(self._map, *block.arguments, kernel.to_int32_pointer(winners))
        return int(winners[0]) if block.is_single_row else winners

    def _process_rows(self, x: ArrayLike, alphas: ArrayLike | None, frozen: bool) -> Any:
        block = kernel.RowBlock(x, self.dim)
        alpha_pointer = (
            ffi.NULL
            if alphas is None
            else kernel.to_float32_pointer(self._validate_alphas(alphas, block.count))
        )
        winners = np.empty(block.count, np.int32)
        lib.teasense_learn_som(
            self._map, *block.arguments, alpha_pointer, frozen, kernel.to_int32_pointer(winners)
        )
        return int(winners[0]) if block.is_single_row else winners

    def _validate_alphas(self, alphas: ArrayLike, count: int) -> Float32Array:
        array = np.ascontiguousarray(kernel.to_float32_array(alphas, "alphas"))
        if array.shape != (count,):
            raise TeasenseError(f"alphas must have shape {(count,)}, not {array.shape}")
        if self._memory is None and (array != 1).any():
            raise TeasenseError("alphas must all be 1: a map made with alpha = 1 has no memory")
        if np.count_nonzero((array >= 0) & (array <= 1)) < count:
            raise TeasenseError(f"alphas must lie between 0 and 1, not {array.min()} to {array.max()}")
        return array

    @property
    def kernel_map(self) -> Any:
        """The kernel's struct, which is valid as long as this object exists."""
        return self._map

    @property
    def steps(self) -> int:
        """The number of rows learned."""
        return int(self._map.steps)

    @property
    def weights(self) -> Float32Array:
        """A read-only (rows, cols, dim) copy. To change weights, assign a whole array."""
        weights = self._from_tiles(self._weights)
        weights.flags.writeable = False  # A write to this copy would be lost silently.
        return weights

    @weights.setter
    def weights(self, weights: ArrayLike) -> None:
        self._weights[:] = self._to_tiles(weights, "weights")

    def get_units(self, units: NDArray[np.integer]) -> Float32Array:
        """Return a copy of the weights of `units`, which are indexed like winners: shape (units, dim)."""
        tiles, lanes = np.divmod(units, kernel.TILE_SIZE)
        return self._weights[tiles, :, lanes]

    def pin_nearest_units(self, x: Float32Array) -> NDArray[np.int32]:
        """Move the nearest free unit to each row of `x` in turn, pin it, and return the units."""
        block = kernel.RowBlock(x, self.dim)
        if block.count > (free_count := self.unit_count - np.count_nonzero(self.pinned)):
            raise TeasenseError(f"x has {block.count} rows, but only {free_count} units are not pinned")
        units, penalties = np.empty(block.count, np.int32), ffi.new("float[]", len(self._pinned))
        buffers = ffi.from_buffer("uint8_t[]", self._pinned), penalties, kernel.to_int32_pointer(units)
        lib.teasense_pin_nearest_units(self._map, *block.arguments, *buffers)
        return units

    @property
    def pinned(self) -> NDArray[np.bool_]:
        """One flag per unit, indexed like winners, writable in place. A pinned unit can win but not move."""
        return self._pinned[: self.unit_count]

    @pinned.setter
    def pinned(self, mask: ArrayLike) -> None:
        flags = np.asarray(mask)
        if flags.dtype != np.bool_ or flags.shape not in ((self.unit_count,), (self.rows, self.cols)):
            raise TeasenseError(f"pinned must be {self.unit_count} booleans, not {flags.dtype} {flags.shape}")
        self._pinned[: self.unit_count] = flags.ravel()

    def rescale(self, gain: ArrayLike, offset: ArrayLike) -> None:
        """Apply w = w * gain + offset, each of shape (dim,), to all units after the input's scale changed."""
        table = np.empty((4, self.dim), np.float32)
        for row, (name, values) in enumerate((("gain", gain), ("offset", offset))):
            if (array := kernel.to_float32_array(values, name)).shape != (self.dim,):
                raise TeasenseError(f"{name} must have shape {(self.dim,)}, not {array.shape}")
            table[row] = array
        table[2], table[3] = -np.inf, np.inf
        if not lib.teasense_rescale_som(self._map, *map(kernel.to_float32_pointer, table), MAX_WEIGHT_VALUE):
            raise TeasenseError(f"rescaled weights must be finite and at most {MAX_WEIGHT_VALUE:.0e} in size")

    def state(self) -> dict[str, Any]:
        """Return the arguments of `restore`: numbers and copies of arrays."""
        state = {"version": STATE_VERSION, "steps": self.steps, "alpha": self.alpha}
        arrays = {"weights": self._from_tiles(self._weights), "pinned": self.pinned.copy()}
        if self._memory is not None:
            arrays["memory"] = self._from_tiles(self._memory)
        return {**state, **self._schedule, **arrays}

    @classmethod
    def restore(cls, state: Mapping[str, Any], *, path: str | None = None) -> Self:
        """Return a map that continues exactly like the one that produced `state`."""
        try:
            if state["version"] != STATE_VERSION:
                raise TeasenseError(f"the saved map has version {state['version']}, not {STATE_VERSION}")
            rows, cols, dim = np.shape(state["weights"])
            options = {name: float(state[name]) for name in ("alpha", *_SCHEDULE_KEYS)}
            som = cls(rows, cols, dim, weights=state["weights"], path=path, **options)  # type: ignore[arg-type]
            som.pinned = state["pinned"]
            if som._memory is not None:
                som._memory[:] = som._to_tiles(state["memory"], "memory")
            if not 0 <= operator.index(state["steps"]) <= MAX_STEPS:
                raise TeasenseError(f"steps must be from 0 to {MAX_STEPS}, not {state['steps']}")
            som._map.steps = int(state["steps"])
        except KeyError as error:
            raise TeasenseError(f"the saved map lacks {error}") from None
        except (TypeError, ValueError, OverflowError) as error:
            raise TeasenseError(f"the saved map is damaged: {error}") from None
        return som

    def __reduce__(self) -> tuple[Any, ...]:
        """Support `copy.deepcopy`, which cannot copy C pointers."""
        return self.restore, (self.state(),)

    def _to_tiles(self, values: ArrayLike, name: str) -> Float32Array:
        grid = kernel.validate_array(values, (self.rows, self.cols, self.dim), name, MAX_WEIGHT_VALUE)
        return kernel.to_tiles(grid.reshape(self.unit_count, self.dim))

    def _from_tiles(self, tiles: Float32Array) -> Float32Array:
        return kernel.from_tiles(tiles, self.unit_count).reshape(self.rows, self.cols, self.dim)


@lru_cache(maxsize=8)
def _get_grid_tables(rows: int, cols: int) -> dict[str, Any]:
    """Return the read-only fields of `teasense_som_map`, which maps of one size share."""
    penalty = kernel.create_padding_penalty(rows * cols)
    columns = kernel.allocate_aligned(len(penalty))
    columns[:] = np.arange(len(penalty)) % cols
    return {
        "padding_penalty": kernel.to_float32_pointer(penalty),
        "columns": kernel.to_float32_pointer(columns),
    }


def _validate_size(rows: int, cols: int, dim: int) -> None:
    is_in_range = 1 <= rows <= MAX_SIDE and 1 <= cols <= MAX_SIDE and 1 <= dim <= kernel.MAX_DIM
    if not is_in_range or rows * cols * dim > MAX_WEIGHTS:
        raise TeasenseError(
            f"a map of {rows} x {cols} x {dim} is out of range: it may have 1 to {MAX_SIDE} units a side, "
            f"1 to {kernel.MAX_DIM} dimensions and {MAX_WEIGHTS:,} weights in all"
        )
