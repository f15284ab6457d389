"""The scaling's kernel against plain float64 definitions."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from teasense.cues import Cue
from teasense.kernel import PATHS
from teasense.learning.scaling import CLIP_RANGE, SHRINK_TIME_CONSTANT_S, Scaling


def create_scaling(dim, path=None):
    """Every third cue is a ratio, whose range is not tracked."""
    cues = [Cue(f"c{n}", "mean", f"c{n}", "all", root=2 ** (n % 3), power=n % 3 < 2) for n in range(dim)]
    return Scaling(cues, path=path)


def track_all_ranges(scaling, x, elapsed_s):
    start = 0
    while start < len(x):
        row_count, is_outdated = scaling.track_ranges(x[start:], elapsed_s[start:])
        start += row_count
        if is_outdated:
            scaling.update_scale()
    scaling.update_scale()


def compute_reference_span(values, elapsed_s):
    low, high, run = np.nan, np.nan, []
    for value, step_s in zip(values.tolist(), elapsed_s, strict=True):
        run = [] if np.isinf(step_s) else run
        if not np.isnan(value):
            run.append(value)
            if len(run) >= 3:
                median, shrink_fraction = sorted(run[-3:])[1], step_s / SHRINK_TIME_CONSTANT_S
                low = np.fmin(low + (median - low) * shrink_fraction, median)
                high = np.fmax(high + (median - high) * shrink_fraction, median)
    return high - low


@pytest.mark.parametrize("path", PATHS)
@pytest.mark.parametrize("dim", [1, 8, 29])
def test_observed_span_follows_median_of_three(path, dim):
    rng = np.random.default_rng(dim)
    x, elapsed_s = rng.normal(size=(200, dim)).cumsum(axis=0).astype(np.float32), np.full(200, 3000.0)
    x[50:60, 0], x[70, -1], elapsed_s[[0, 120]] = np.nan, 1e9, np.inf
    scaling, plain = create_scaling(dim, path), create_scaling(dim, "plain")
    track_all_ranges(scaling, x, elapsed_s)
    track_all_ranges(plain, x, elapsed_s)
    expected = [compute_reference_span(x[:, n], elapsed_s) if n % 3 < 2 else 0 for n in range(dim)]
    assert_allclose(scaling.observed_span, expected, rtol=1e-12)
    np.testing.assert_equal(scaling.get_state(), plain.get_state())


def test_scaled_values_match_definition():
    scaling, x = create_scaling(6), np.random.default_rng(0).normal(size=(50, 6)).astype(np.float32) ** 5
    x[30, 1], x[31, 0] = np.nan, -np.inf
    rooted = np.where([True, False, False] * 2, x, np.abs(x) ** np.array([1, 0.5, 0.25] * 2))
    assert_allclose(scaling.compress_values(x), rooted, rtol=1e-6)
    assert np.isnan(scaling.scale_values(x)[:, :2]).all()
    track_all_ranges(scaling, x[:10], np.ones(10))
    assert_allclose(
        scaling.scale_values(x), np.clip((rooted - scaling.low) / scaling.span, *CLIP_RANGE), atol=1e-5
    )
