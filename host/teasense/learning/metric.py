"""Metric learning: the weight of each cue in the distance between a window and a prototype."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from teasense.core.readings import Float32Array, Float64Array
from teasense.cues import Cue
from teasense.learning.parameters import DEFAULT_PARAMETERS, ModelParameters
from teasense.learning.row_groups import RowGroups
from teasense.learning.scaling import MIN_RELATIVE_SPAN, Scale

MAX_GAIN = 1e6  # Above this, the float32 rounding error of a scaled cue would dominate the distance.


@dataclass(frozen=True, eq=False)
class Metric:
    """A diagonal metric: scaled cues are multiplied by `gains`. The other fields are in that space."""

    gains: Float64Array  # (cues,)
    centroids: Float64Array  # (contexts, cues): NaN where a context's labels lack the cue
    variances: Float64Array  # (contexts, cues)
    variance_floor: float  # the part of each context's total variance that is assumed, not measured
    min_reference_variance: float = 0.0

    @property
    def reference_variances(self) -> Float64Array:
        """Each context's total variance, shrunk towards the mean because ten windows estimate it poorly."""
        totals = self.variances.sum(axis=1)
        shrunk: Float64Array = np.maximum(np.sqrt(totals * totals.mean()), self.min_reference_variance)
        return shrunk


def fit_metric(
    cues: Sequence[Cue],
    groups: Sequence[Float32Array],
    scale: Scale,
    parameters: ModelParameters = DEFAULT_PARAMETERS,
) -> Metric:
    """Fit a metric to `groups`: one array of scaled prototypes per context, shape (prototypes, cues)."""
    sensors, powers, prior_weights, variance_columns = _tabulate_cues(tuple(cues))
    prototypes = RowGroups(groups)
    counts = prototypes.sizes / (parameters.overlap_factor if len(variance_columns) else 1)
    centroids, variances = prototypes.compute_moments()
    centroids, variances = centroids * scale.span + scale.low, variances * scale.span**2
    between, within = _nanmean((centroids - _nanmean(centroids)) ** 2), _nanmean(variances)

    energy = np.where(powers == 1, between + within, 0.0)
    if len(variance_columns):
        roots = (
            prototypes.rows[:, variance_columns] * scale.span[variance_columns] + scale.low[variance_columns]
        )
        energy[variance_columns] = _nanmean(prototypes.compute_moments(np.square(roots) ** 2)[0])
    amplitudes = _estimate_amplitudes(sensors, powers == 1, _zero_nans(energy), scale, parameters) ** powers
    is_usable = (amplitudes > 0) & np.isfinite(within)
    base_gains = np.divide(prior_weights, amplitudes, out=np.zeros(len(cues)), where=is_usable)
    noise = _zero_nans(within) * base_gains**2 + parameters.min_deviation**2
    mean_noise = noise[is_usable].mean() if is_usable.any() else 1.0
    weights = is_usable / np.sqrt(noise + parameters.shrinkage * mean_noise)
    variances = np.where(np.isfinite(variances), variances, _zero_nans(within)) * base_gains**2
    floored = (variances + parameters.min_deviation**2) * weights**2
    weights *= _compute_drift_weights(scale, centroids * base_gains * weights, floored, counts, parameters)
    assumed_variances = np.where(powers > 0, parameters.session_deviation, parameters.min_deviation) ** 2
    variances += assumed_variances
    if len(groups) > 1:
        # Relevance is estimated per sensor, because a single cue's estimate is dominated by chance.
        between, within = _zero_nans(between) * (base_gains * weights) ** 2, noise * weights**2
        excess = np.bincount(sensors, between - within * (1 / counts).mean())
        ratios = excess / np.maximum(np.bincount(sensors, within), 1e-30)
        relevance = np.clip(ratios / parameters.full_relevance_ratio, parameters.irrelevant_sensor_weight, 1)
        # A low-noise cue adds no distance while it is constant, and is the first to show a novel context.
        weights *= np.where(noise < parameters.low_noise_fraction * mean_noise, 1, relevance[sensors])
    return Metric(
        np.minimum(base_gains * weights * scale.span, MAX_GAIN),
        (centroids - scale.low) * base_gains * weights,
        variances * weights**2 + 1e-12 / len(cues),
        float(assumed_variances @ weights**2) + 1e-12,
        parameters.min_reference_variance / ((1 + parameters.shrinkage) * mean_noise),
    )


def _compute_drift_weights(
    scale: Scale,
    centroids: Float64Array,
    variances: Float64Array,
    counts: np.ndarray,
    parameters: ModelParameters,
) -> Float64Array:
    """Down-weight drifting cues, in which any two labels differ, unless no other cue separates a pair."""
    (low, high), margin = parameters.drift_range, parameters.chance_margin
    weights: Float64Array = np.clip((scale.responsiveness - low) / (high - low), parameters.drift_weight, 1)
    if (weights == 1).all():
        return weights
    squared_weights = weights**2
    sampling_variances = variances / np.maximum(counts - 1, 1)[:, None]
    for context in range(1, len(centroids)):
        squares = _zero_nans((centroids[:context] - centroids[context]) ** 2)
        pooled = variances[:context] + variances[context]
        separations = squares / np.maximum(pooled, 1e-30)
        excess = squares - margin * (sampling_variances[:context] + sampling_variances[context])
        is_similar = (excess @ squared_weights < 0) & ((separations * squared_weights).max(axis=1) < margin)
        for other in np.flatnonzero(is_similar):
            if (is_needed := separations[other] > parameters.min_drift_separation).any():
                min_weight = np.sqrt(pooled[other] @ squared_weights / squares[other, is_needed].sum())
                weights[is_needed] = np.maximum(weights[is_needed], min(min_weight, 1))
    return weights


def _estimate_amplitudes(
    sensors: np.ndarray, is_level: np.ndarray, energy: Float64Array, scale: Scale, parameters: ModelParameters
) -> Float64Array:
    """Return, for each cue, the standard deviation of its sensor's readings over all labels."""
    axis_counts = np.maximum(np.bincount(sensors, is_level), 1)
    labelled = np.sqrt(np.bincount(sensors, energy) / axis_counts)
    labelled[labelled < MIN_RELATIVE_SPAN * np.bincount(sensors, scale.span * is_level) / axis_counts] = (
        0  # rounding
    )
    observed_spans = np.bincount(sensors, scale.observed_span * is_level)
    observed = parameters.amplitude_range_fraction * observed_spans / axis_counts
    clipped = np.clip(observed, labelled, parameters.max_amplitude_factor * labelled)
    return np.asarray(np.where(labelled > 0, clipped, observed)[sensors])


@lru_cache(maxsize=4)
def _tabulate_cues(cues: tuple[Cue, ...]) -> tuple[np.ndarray, ...]:
    """Return each cue's sensor index, power and weight, and the columns of the variance cues."""
    sensor_ids: dict[str, int] = {}
    return (
        np.array([sensor_ids.setdefault(cue.sensor, len(sensor_ids)) for cue in cues]),
        np.array([cue.power for cue in cues]),
        np.array([cue.weight for cue in cues]),
        np.flatnonzero([cue.kind == "variance" for cue in cues]),
    )


def _zero_nans(values: Float64Array) -> Float64Array:
    return np.where(np.isnan(values), 0, values)  # `np.nan_to_num` takes ten times as long.


def _nanmean(rows: Float64Array) -> Float64Array:
    """Return the mean of each column's finite values, or NaN if it has none."""
    means: Float64Array = np.add.reduce(rows, 0, np.float64) / len(rows)
    if math.isfinite(means.sum()):
        return means
    is_finite = np.isfinite(rows)
    with np.errstate(invalid="ignore"):
        return np.asarray(np.where(is_finite, rows, 0).sum(axis=0, dtype=np.float64) / is_finite.sum(axis=0))
