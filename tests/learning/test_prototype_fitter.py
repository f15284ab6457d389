"""The prototypes are a function of the labelled windows and the scale, whatever earlier fits have cached."""

from copy import copy

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from teasense.core.labels import Context
from teasense.cues.cue import Cue, Layout, Windows
from teasense.learning.learner import Learner
from teasense.learning.row_groups import RowGroups

LAYOUT = Layout(tuple(Cue(name, "mean", name, "body", 2.0, power=1.0) for name in "abc"), 1.0, 1.0)


def create_block(seed, row_count=40, level=0.0):
    values = np.random.default_rng(seed).normal(level, 1, (row_count, 3)).astype(np.float32)
    return Windows(LAYOUT, np.arange(row_count, dtype=float), np.ones(row_count), values)


def fit_blocks(learner, blocks):
    learner.fit_contexts([Context(1, "taught", len(blocks))], lambda _: blocks)
    return learner.get_prototypes()[0]


@pytest.mark.parametrize("spike", [0, 1e9, np.inf, np.nan])
def test_cached_fit_equals_fit_after_reload(spike):
    learner, blocks = Learner(), []
    for index, row_count in enumerate([40, 12_000, 40, 2, 90, 300, 40]):
        blocks.append(create_block(index, row_count, level=index))
        blocks[-1].values[1, 0] += spike if index == 2 else 0
        reloaded = learner.copy()
        assert_array_equal(fit_blocks(learner, blocks), fit_blocks(reloaded, list(map(copy, blocks))))
        learner.decide(create_block(index, level=3 * index))  # Widens the scale.


def test_spike_in_label_stays_within_clip_range():
    block = create_block(0)
    block.values[20, 0] = 1e9
    assert fit_blocks(Learner(), [block]).max() <= 2


def test_constant_cue_has_identical_prototypes():
    block = create_block(0, 200)
    block.values[:, 1] = 101_325.3
    assert np.ptp(fit_blocks(Learner(), [block])[:, 1]) == 0


def test_group_moments_ignore_missing_values():
    groups = [create_block(seed, row_count).values for seed, row_count in enumerate([5, 1, 30])]
    groups[0][2, 1] = groups[2][0, 0] = np.nan
    means, variances = RowGroups(groups).compute_moments()
    assert_allclose(means, [np.nanmean(rows, axis=0) for rows in groups], atol=1e-6)
    assert_allclose(variances, [np.nanvar(rows, axis=0) for rows in groups], atol=1e-6)
