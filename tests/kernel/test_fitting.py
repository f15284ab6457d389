"""The kernel's steps of a refit, against plain references."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from teasense import Som, TeasenseError
from teasense.core.settings import MapSettings
from teasense.learning.continuation import count_continuing_windows
from teasense.learning.hierarchy import Hierarchy
from teasense.learning.parameters import DEFAULT_PARAMETERS, ContinuationParameters


def find_change_point(points, label_count, is_novel, floor, parameters):
    count, horizon, threshold = len(points), parameters.horizon_count, parameters.change_threshold
    distances = np.square(points[:, None] - points).sum(axis=2)
    distances[np.abs(np.subtract.outer(range(count), range(count))) < 2] = np.inf
    later = np.array([distances[i, i : i + horizon].min() for i in range(count)])
    own = [distances[i, : max(i, label_count)].min() for i in range(count)]
    scores, transitions = np.zeros(count), [count]
    for cut in range(label_count, count):
        if rows := [i for i in range(cut, min(cut + horizon, count)) if np.isfinite(later[i])]:
            ratios = (distances[rows, :cut].min(axis=1) + floor) / (later[rows] + floor)
            scores[cut] = np.log(ratios).clip(-threshold, 3 * threshold).mean()
        pair = slice(cut, cut + 2)
        lagged = distances[pair, : max(cut - parameters.outlier_lag_count, label_count)].min()
        if lagged > parameters.outlier_ratio * np.mean(own[:cut]) + floor or is_novel[pair].all():
            transitions.append(cut)
    changes = [cut + scores[cut : cut + horizon].argmax() for cut in np.flatnonzero(scores > threshold)[:1]]
    return min(transitions + changes)


@pytest.mark.parametrize("seed", range(60))
def test_change_point_equals_reference(seed):
    rng = np.random.default_rng(seed)
    count, label_count = rng.integers(13, 120), int(rng.integers(4, 13))
    points, is_novel = rng.normal(size=(count, rng.integers(1, 30))), rng.random(count) < 0.05
    points[rng.integers(count) :] += rng.uniform(0, 2)
    parameters = ContinuationParameters(horizon_count=int(rng.integers(3, 20)), outlier_ratio=1.5 + seed % 4)
    expected = find_change_point(points, label_count, is_novel, 2 * parameters.distance_floor, parameters)
    assert count_continuing_windows(points, label_count, is_novel, 2.0, parameters) == expected - label_count


def test_each_row_pins_nearest_free_unit():
    som, rng = Som(5, 7, 3, seed=1), np.random.default_rng(0)
    som.pinned[::4] = True
    rows = np.float32(rng.random((26, 3)))
    rows[::5, 1] = np.nan
    weights, free_units, expected = som.weights.reshape(-1, 3).copy(), np.flatnonzero(~som.pinned), []
    for row in rows:
        expected.append(unit := min(free_units, key=lambda unit: np.nansum((weights[unit] - row) ** 2)))
        weights[unit], free_units = (
            np.where(np.isnan(row), weights[unit], row),
            free_units[free_units != unit],
        )
    assert_array_equal(som.pin_nearest_units(rows), expected)
    assert_array_equal(som.weights.reshape(-1, 3), weights)
    with pytest.raises(TeasenseError, match="only 0 units"):
        som.pin_nearest_units(rows[:1])


def test_hierarchy_smooths_only_recurrent_maps():
    plans = [MapSettings("plain", ("a",), 4, 0.0), MapSettings("recurrent", ("b", "c"), 4, 2.0)]
    hierarchy, elapsed_s = Hierarchy(plans, DEFAULT_PARAMETERS), np.array([np.inf, 1, 1, 0, 3, np.inf, 1])
    x = np.float32(np.random.default_rng(0).random((7, 3)))
    expected = x.copy()
    for row in range(1, len(x)):
        expected[row, 1:] += np.exp(-elapsed_s[row] / 2) * (expected[row - 1, 1:] - x[row, 1:])
    smoothed, winners = hierarchy.apply_memory(x, elapsed_s), hierarchy.learn(x, elapsed_s)
    assert_allclose(smoothed, expected, atol=1e-6)
    assert_array_equal(hierarchy.smooth_rows(x, elapsed_s), smoothed)
    assert winners.shape == (7, 2)
