"""The novelty score's kernel, against a plain reference."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from teasense.cues import Cue
from teasense.learning.novelty_score import NoveltyScorer, reject_novel, select_contexts
from teasense.learning.parameters import NoveltyParameters


def create_scorer(rng, dim):
    cues = [Cue(f"c{index}", "variance", f"c{index}", "map") for index in range(dim)]
    prototypes = [rng.random((size, dim)) for size in (1, 2, 9)]
    return NoveltyScorer(cues, prototypes, np.zeros(dim, bool), NoveltyParameters())


@pytest.mark.parametrize("dim", [1, 5, 40])
def test_score_matches_reference_whatever_the_neighbouring_rows(dim):
    rng = np.random.default_rng(dim)
    scorer, rows = create_scorer(rng, dim), rng.random((150, dim), np.float32)
    rows[::7, 0] = np.nan
    indices = np.concatenate([np.full(70, 2), rng.integers(0, 3, 80)])
    expected = [
        np.sort(np.nansum((scorer.gains[index] * (scorer.prototypes[index] - row)) ** 2, axis=1))[:3].mean()
        for row, index in zip(rows, indices, strict=True)
    ]
    scores = scorer.compute_scores(rows, indices, threshold=2.0)
    assert_allclose(2 * scores, expected, rtol=1e-4, atol=1e-7)
    assert_array_equal(scores, [scorer.compute_scores(rows[[i]], indices[[i]], 2.0)[0] for i in range(150)])


@pytest.mark.parametrize("index", [-1, 3])
def test_context_index_out_of_range_is_refused(index):
    with pytest.raises(ValueError, match="must be 0 to 2"):
        create_scorer(np.random.default_rng(0), 2).compute_scores(
            np.ones((1, 2), np.float32), np.array([index])
        )


def test_selection_ignores_unknown_and_prefers_the_first_of_equal_votes():
    assert select_contexts(np.float32([[9, 1, 2, 1], [0, 3, 1, 3]])).tolist() == [1, 0]


def test_only_scores_above_one_are_rejected():
    states, confidences = np.int32([2, 2, 2]), np.float32([0.25, 0.25, 0.25])
    reject_novel(np.float32([1, 2, np.nan]), states, confidences)
    assert (states.tolist(), confidences.tolist()) == ([2, 0, 2], [0.25, 0.75, 0.25])
