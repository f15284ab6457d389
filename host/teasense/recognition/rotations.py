"""Rotation matrices: construction, application to readings, and a derivative-free search.

>>> round(measure_angle_deg(create_rotations(np.array([[0, 0, np.pi / 2]]))[0]))
90
"""

from collections.abc import Callable, Sequence
from functools import cache

import numpy as np
from numpy.typing import NDArray

from teasense.core.readings import Float32Array

type Rotations = NDArray[np.float64]  # shape (..., 3, 3); a rotated row vector is `vector @ rotation`

IDENTITY: Rotations = np.eye(3)
GRID_SIZE = 150  # The mean angle from a rotation to the nearest of these is about 24 degrees.
SEED_COUNT = 4  # Grid rotations that are refined: unsigned cues give the objective several local maxima.
REFINEMENT_STEPS_DEG = (20, 20, 12, 12, 7, 7, 4, 2)
_SPIRAL_RATIOS = (2**0.5, 1.533751168755204)  # Alexa, "Super-Fibonacci Spirals", CVPR 2022


def create_rotations(rotation_vectors: NDArray[np.float64]) -> Rotations:
    """Return a matrix for each row, an axis times an angle in radians (Rodrigues' formula)."""
    angles = np.linalg.norm(rotation_vectors, axis=1)[:, None, None]
    cross = np.cross(IDENTITY, rotation_vectors[:, None])
    rotations: Rotations = (
        IDENTITY + np.sinc(angles / np.pi) * cross + np.sinc(angles / (2 * np.pi)) ** 2 / 2 * cross @ cross
    )
    return rotations


def measure_angle_deg(rotation: Rotations) -> float:
    return float(np.degrees(np.arccos(np.clip((np.trace(rotation) - 1) / 2, -1, 1))))


def is_identity(rotation: Rotations) -> bool:
    return bool((rotation == IDENTITY).all())


def rotate_triads(values: Float32Array, triads: Sequence[Sequence[int]], rotation: Rotations) -> None:
    """Rotate each triad of columns in place. Unlike a BLAS product, each row's rounding is independent."""
    matrix = rotation.astype(np.float32)
    with np.errstate(invalid="ignore", over="ignore"):
        for columns in triads:
            x, y, z = (values[:, column].copy() for column in columns)
            for column, (a, b, c) in zip(columns, matrix.T, strict=True):
                values[:, column] = a * x + b * y + c * z


def find_best_rotation(
    score_rotations: Callable[[Rotations], NDArray[np.float64]], initial: Rotations
) -> Rotations:
    """Maximise `score_rotations`, which scores a batch, by coordinate search from `initial` and a grid."""
    grid = _create_grid()
    seeds = np.concatenate(
        [initial[None], grid[np.argsort(-score_rotations(grid), stable=True)[:SEED_COUNT]]]
    )
    directions = np.vstack([np.zeros(3), IDENTITY, -IDENTITY])
    for step_deg in REFINEMENT_STEPS_DEG:
        candidates = seeds[:, None] @ create_rotations(np.radians(step_deg) * directions)
        scores = score_rotations(candidates.reshape(-1, 3, 3)).reshape(len(seeds), -1)
        seeds = candidates[np.arange(len(seeds)), scores.argmax(axis=1)]
    best: Rotations = seeds[scores.max(axis=1).argmax()]
    return best


@cache
def _create_grid() -> Rotations:
    """Return `GRID_SIZE` evenly distributed rotations."""
    steps = np.arange(GRID_SIZE) + 0.5
    alpha, beta = (2 * np.pi * steps / ratio for ratio in _SPIRAL_RATIOS)
    inner, outer = np.sqrt(steps / GRID_SIZE), np.sqrt(1 - steps / GRID_SIZE)
    axes = np.column_stack([inner * np.sin(alpha), inner * np.cos(alpha), outer * np.sin(beta)])
    angles = 2 * np.arccos(outer * np.cos(beta))
    return create_rotations(axes * (angles / np.linalg.norm(axes, axis=1))[:, None])
