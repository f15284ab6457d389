"""A bounded, varied sample of one body's recent windows, and the tests of a rotation against it.

A window's cost is the logarithm of its distance from the nearest label, and its gain under a rotation is the
decrease of that cost. Distances are in the labels' own reference variances. The constants are tuned on waist,
pocket and arm.
"""

from collections import Counter
from itertools import groupby
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from teasense.core.readings import Float32Array, Float64Array
from teasense.recognition.refit_reference import ROW_COUNT, Matches, Reference
from teasense.recognition.rotations import (
    IDENTITY,
    Rotations,
    find_best_rotation,
    is_identity,
    measure_angle_deg,
)

MAX_WINDOW_COUNT = 64
# Similar windows have the same nearest context and direction of gravity. Only the latest few are kept.
MAX_SIMILAR_COUNT, MIN_SIMILAR_COSINE = 8, 0.9
MIN_DYNAMIC_FRACTION = 0.08  # A dynamic window's standard deviation of acceleration, over its magnitude.
DISTANCE_RANGE = (0.8, 10.0)  # Below it all windows match equally, and above it none does.
MAX_MATCH_DISTANCE, MIN_WINDOW_GAIN = 4.0, 0.3  # of a window that supports a rotation
MIN_SUPPORT_COUNT = 3  # windows
MIN_CONTEXT_SUPPORT = 4  # windows, for a context to count as matched
MIN_REFIT_GAIN = 8.0  # total, to accept a new rotation
MIN_ADJUSTMENT_GAIN = 1.5  # total, to refine or drop an accepted one
CHANGE_POINT_COST = 4.0  # of disregarding the evidence before some window
IDENTITY_CHANGE_POINT_COST = 3.0  # Lower, since the identity is not fitted to the evidence.
MAX_ADJUSTMENT_DEG = 45.0


class Estimate(NamedTuple):
    rotation: Rotations
    start: float  # the time of the first window to which it applies
    is_adjustment: bool = False  # whether it only refines the current rotation


class Evidence:
    """`windows` are unrotated, in order of their start `times`."""

    def __init__(self, axis_count: int) -> None:
        self.windows: Float32Array = np.empty((0, ROW_COUNT, axis_count), np.float32)
        self.times: Float64Array = np.empty(0)

    def add_windows(
        self, windows: Float32Array, times: Float64Array, reference: Reference, current: Rotations
    ) -> tuple[Comparison, int]:
        """Return the updated comparison, and the number of `windows` that replaced no similar one."""
        old_count = len(self.times)
        self.windows, self.times = np.concatenate([self.windows, windows]), np.append(self.times, times)
        rotations = current[None] if is_identity(current) else np.array([current, IDENTITY])
        matches = reference.match_windows(self.windows, rotations)
        acceleration = self.windows[..., :3].astype(np.float64)
        gravity = np.einsum("wra->wa", acceleration) / ROW_COUNT
        products = gravity @ gravity.T
        norms = np.sqrt(products.diagonal())
        is_similar = products >= MIN_SIMILAR_COSINE * norms * norms[:, None]
        is_similar &= matches.context_ids[0] == matches.context_ids[0, :, None]
        is_similar &= self.times >= self.times[:, None]
        kept = np.flatnonzero(is_similar.sum(axis=1) <= MAX_SIMILAR_COUNT)
        new_count, kept = max(len(kept) - old_count, 0), kept[-MAX_WINDOW_COUNT:]
        self.keep_windows(kept)
        energies = np.einsum("wra,wra->w", acceleration, acceleration) / ROW_COUNT
        is_dynamic = energies - norms**2 > MIN_DYNAMIC_FRACTION**2 * energies
        kept_matches = Matches._make(field[..., kept] for field in matches)
        return Comparison(
            self.windows, self.times, is_dynamic[kept], reference, current, kept_matches
        ), new_count

    def keep_windows(self, rows: NDArray[np.intp] | NDArray[np.bool_]) -> None:
        self.windows, self.times = self.windows[rows], self.times[rows]


class Comparison(NamedTuple):
    """The evidence, and `baselines`: its matches under `current` first, and under the identity last."""

    windows: Float32Array
    times: Float64Array
    is_dynamic: NDArray[np.bool_]
    reference: Reference
    current: Rotations
    baselines: Matches

    def estimate_identity(self) -> Estimate | None:
        """Return the identity if the evidence prefers it to the current rotation."""
        distances = self.baselines.distances
        gains = _compute_gains(distances[0], distances[-1])
        is_support = _find_support(gains, distances[-1])
        first, total = _find_change_point(gains, IDENTITY_CHANGE_POINT_COST)
        is_preferred = gains.sum() >= MIN_ADJUSTMENT_GAIN and is_support.sum() >= MIN_SUPPORT_COUNT
        # Only motion outweighs earlier evidence: a rotated, untaught posture may resemble a taught one.
        has_changed = total > 0 and (is_support & self.is_dynamic)[first:].sum() >= MIN_SUPPORT_COUNT
        if is_preferred or has_changed:
            return Estimate(IDENTITY, float(self.times[first]))
        return None

    def estimate_potential_gain(self) -> float:
        """Return the gain if all cues matched as the invariant ones do, or 0 if too small for a refit."""
        distances = np.maximum(self.baselines.invariant_distances, 1)
        gains = _compute_gains(self.baselines.distances[0], distances)
        first, total = _find_change_point(gains)
        is_support = _find_support(gains, distances) & self.is_dynamic
        return total if total >= MIN_REFIT_GAIN and is_support[first:].sum() >= MIN_SUPPORT_COUNT else 0.0

    def search_rotation(self) -> Estimate | None:
        """Return a rotation that the evidence prefers to the current one, if it has enough support."""

        def score_rotations(rotations: Rotations) -> Float64Array:
            distances = self.reference.match_windows(self.windows, rotations).distances
            return np.asarray(
                _sum_suffixes(_compute_gains(self.baselines.distances[0], distances)).max(axis=1)
            )

        rotation = find_best_rotation(score_rotations, self.current)
        matches = self.reference.match_windows(self.windows, rotation[None])
        gains = _compute_gains(self.baselines.distances, matches.distances)
        first, total = _find_change_point(gains[0])
        angle_deg = measure_angle_deg(self.current.T @ rotation)
        is_adjustment = not is_identity(self.current) and angle_deg < MAX_ADJUSTMENT_DEG
        # An adjustment needs support against the identity; a refit needs it against the current rotation too.
        for baseline_gains in gains[int(is_adjustment) :]:
            is_support = _find_support(baseline_gains, matches.distances[0]) & (
                self.times >= self.times[first]
            )
            if not _is_varied(matches.context_ids[0, is_support], self.is_dynamic[is_support]):
                return None
        if total < (MIN_ADJUSTMENT_GAIN if is_adjustment else MIN_REFIT_GAIN):
            return None
        return Estimate(rotation, float(self.times[first]), is_adjustment)


def _is_varied(context_ids: NDArray[np.int64], is_dynamic: NDArray[np.bool_]) -> bool:
    """Return whether supporting windows match a motion, and also a posture or a run of another context.

    Some rotation maps any untaught posture to a taught one. One gait may alternate between similar contexts.
    """
    motions, postures = (
        {key for key, count in Counter(context_ids[mask].tolist()).items() if count >= MIN_CONTEXT_SUPPORT}
        for mask in (is_dynamic, ~is_dynamic)
    )
    runs = {key for key, run in groupby(context_ids.tolist()) if len(list(run)) >= MIN_CONTEXT_SUPPORT}
    return bool((motions and postures - motions) or (len(runs) > 1 and is_dynamic.sum() >= MIN_SUPPORT_COUNT))


def _find_support(gains: Float64Array, distances: Float64Array) -> NDArray[np.bool_]:
    return (gains >= MIN_WINDOW_GAIN) & (distances <= MAX_MATCH_DISTANCE)


def _compute_gains(before: Float64Array, after: Float64Array) -> Float64Array:
    gains: Float64Array = np.log(before.clip(*DISTANCE_RANGE) / after.clip(*DISTANCE_RANGE))
    return gains


def _sum_suffixes(gains: Float64Array, cost: float = CHANGE_POINT_COST) -> Float64Array:
    """Return the total gain of a change before each window, along the last axis (a CUSUM statistic)."""
    totals: Float64Array = gains[..., ::-1].cumsum(axis=-1)[..., ::-1]
    totals[..., 1:] -= cost
    return totals


def _find_change_point(gains: Float64Array, cost: float = CHANGE_POINT_COST) -> tuple[int, float]:
    totals = _sum_suffixes(gains, cost)
    return int(totals.argmax()), float(totals.max())
