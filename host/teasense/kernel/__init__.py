"""Array conversions for the C kernel, and selection of its vector path."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from teasense._kernel import ffi, lib
from teasense.core.errors import TeasenseError
from teasense.core.readings import Float32Array, Float64Array

TILE_SIZE: int = lib.TEASENSE_TILE
MAX_VALUE: float = lib.TEASENSE_MAX_VALUE
MAX_DIM = 4096  # with values up to MAX_VALUE, squared distances stay far inside float32
CACHE_LINE_BYTES = 64

# Looked up once, since every call into the kernel makes several pointers.
_FLOAT32_ARRAY, _FLOAT64_ARRAY, _ADDRESS = map(ffi.typeof, ("float[]", "double[]", "uintptr_t"))
_INT32_ARRAY, _INT64_ARRAY = map(ffi.typeof, ("int32_t[]", "int64_t[]"))

_PATHS_BY_SPEED = {
    "avx512": lib.TEASENSE_PATH_AVX512,
    "avx2": lib.TEASENSE_PATH_AVX2,
    "neon": lib.TEASENSE_PATH_NEON,
    "sse2": lib.TEASENSE_PATH_SSE2,
    "plain": lib.TEASENSE_PATH_PLAIN,
}
PATHS: dict[str, int] = {
    name: path for name, path in _PATHS_BY_SPEED.items() if lib.teasense_is_path_available(path)
}
"""The vector paths that this machine can run, fastest first."""


def select_path(name: str | None = None) -> int:
    """Return the ID of the named vector path, or of the fastest."""
    if name is None:
        return next(iter(PATHS.values()))
    if name not in PATHS:
        raise TeasenseError(f"this machine has no vector path {name!r}, only {', '.join(PATHS)}")
    return PATHS[name]


def round_up_to_tiles(count: int) -> int:
    """Round `count` up to whole tiles."""
    return -(-count // TILE_SIZE) * TILE_SIZE


def allocate_aligned(*shape: int) -> Float32Array:
    """Return zeros that start on a cache line, so that no vector load straddles two."""
    size = math.prod(shape)
    buffer = np.zeros(size + CACHE_LINE_BYTES // 4, np.float32)
    start = -int(ffi.cast(_ADDRESS, to_float32_pointer(buffer))) % CACHE_LINE_BYTES // 4
    return buffer[start : start + size].reshape(shape)


def to_tiles(vectors: Float32Array) -> Float32Array:
    """Convert (count, dim) to (tiles, dim, TILE_SIZE), padded with zeros."""
    count, dim = vectors.shape
    full_count, remainder = divmod(count, TILE_SIZE)
    tiles = allocate_aligned(round_up_to_tiles(count) // TILE_SIZE, dim, TILE_SIZE)
    tiles[:full_count] = (
        vectors[: full_count * TILE_SIZE].reshape(full_count, TILE_SIZE, dim).transpose(0, 2, 1)
    )
    tiles[full_count:, :, :remainder] = vectors[full_count * TILE_SIZE :].T
    return tiles


def from_tiles(tiles: Float32Array, count: int) -> Float32Array:
    """Return a (count, dim) copy of tiled vectors."""
    return tiles.transpose(0, 2, 1).copy().reshape(-1, tiles.shape[1])[:count]


def create_padding_penalty(count: int) -> Float32Array:
    """Return the initial distances: 0 for `count` vectors, infinity for padding (never nearest)."""
    penalty = allocate_aligned(round_up_to_tiles(count))
    penalty[count:] = np.inf
    return penalty


def to_float32_pointer(array: Float32Array) -> Any:
    """Return a C pointer to a contiguous array. The pointer keeps the array alive."""
    return ffi.from_buffer(_FLOAT32_ARRAY, array)


def to_float64_pointer(array: Float64Array) -> Any:
    return ffi.from_buffer(_FLOAT64_ARRAY, array)


def to_int32_pointer(array: NDArray[np.int32]) -> Any:
    return ffi.from_buffer(_INT32_ARRAY, array)


def to_int64_pointer(array: NDArray[np.int64]) -> Any:
    """Return a C pointer for reading only: it may point to a contiguous copy."""
    return ffi.from_buffer(_INT64_ARRAY, np.ascontiguousarray(array, np.int64))


def get_struct_dtype(struct: str) -> np.dtype[Any]:
    """Return the NumPy dtype of a kernel struct whose fields are all int64_t."""
    return np.dtype([(name, np.int64) for name, _ in ffi.typeof(struct).fields])


def to_float32_array(values: ArrayLike, name: str) -> Float32Array:
    """Convert `values` to float32, copying only if needed. Overflow gives infinity."""
    if type(values) is np.ndarray and values.dtype == np.float32:
        return values
    try:
        with np.errstate(over="ignore"):
            return np.asarray(values, np.float32)
    except (TypeError, ValueError, OverflowError) as error:
        raise TeasenseError(f"{name} must be an array of numbers: {error}") from None


def validate_array(
    values: ArrayLike, shape: tuple[int, ...], name: str, limit: float = MAX_VALUE
) -> Float32Array:
    """Convert `values` to float32; raise unless they have `shape` and lie within ±`limit`."""
    array = to_float32_array(values, name)
    if array.shape != shape:
        raise TeasenseError(f"{name} must have shape {shape}, not {array.shape}")
    if array.size and not -limit <= array.min() <= array.max() <= limit:
        raise TeasenseError(
            f"{name} must be finite and at most {limit:.0e} in size, not {np.abs(array).max()}"
        )
    return array


class RowBlock:
    """Kernel `arguments` (pointer, count, stride) for 1-D or 2-D `x`. Float32 slices are not copied."""

    __slots__ = ("arguments", "count", "is_single_row")

    def __init__(self, x: ArrayLike, dim: int) -> None:
        array = to_float32_array(x, "x")
        if array.ndim not in (1, 2) or array.shape[-1] != dim:
            raise TeasenseError(f"x must have shape (n, {dim}) or ({dim},), not {array.shape}")
        self.is_single_row = array.ndim == 1
        if self.is_single_row:
            array = array[None]
        if array.strides[1] != array.itemsize or not array.flags.aligned:
            array = array.copy()
        self.count = len(array)
        start = to_float32_pointer(array[0] if self.count else array)
        self.arguments = (start, self.count, array.strides[0] // array.itemsize)
