"""The default labeller's kernel."""

from dataclasses import replace

import numpy as np
import pytest
import references
from numpy.testing import assert_allclose, assert_array_equal

from teasense.kernel import PATHS
from teasense.learning.labellers import PrototypeSet
from teasense.learning.labellers.knn import KnnLabeller
from teasense.learning.metric import Metric

parametrize_paths = pytest.mark.parametrize("path", PATHS)


def create_prototype_set(sizes, dim, novelty_count=0, has_missing_cues=False):
    rng = np.random.default_rng(dim)
    prototypes = [rng.random((size, dim), np.float32) for size in sizes]
    if has_missing_cues:
        prototypes[0][:, -1] = prototypes[-1][::2, 0] = np.nan
    metric = Metric(rng.random(dim), np.zeros((len(sizes), dim)), rng.random((len(sizes), dim)) / 50, 0.0)
    return PrototypeSet(
        prototypes, rng.random((novelty_count, dim), np.float32) if novelty_count else None, metric
    )


def generate_rows(row_count, dim):
    """Return random rows. The first 40 have no missing value, which exceeds every path's batch size."""
    x = np.random.default_rng(1).random((row_count, dim), np.float32)
    x[40::7, 0], x[41::9, -1] = np.nan, np.inf
    return x


@parametrize_paths
@pytest.mark.parametrize(("sizes", "dim"), [([1], 1), ([3, 4, 5], 2), ([10] * 6, 85), ([1, 70, 33], 17)])
@pytest.mark.parametrize("k", [1, 4, 9])
@pytest.mark.parametrize(("novelty_count", "has_missing_cues"), [(0, False), (6, False), (2, True)])
def test_votes_match_equations(path, sizes, dim, k, novelty_count, has_missing_cues):
    prototype_set, x = (
        create_prototype_set(sizes, dim, novelty_count, has_missing_cues),
        generate_rows(75, dim),
    )
    assert_allclose(
        KnnLabeller(prototype_set, k, path=path).compute_votes(x),
        references.compute_votes(x, prototype_set, k),
        1e-3,
        1e-9,
    )


@parametrize_paths
@pytest.mark.parametrize("has_missing_cues", [False, True])
def test_votes_are_independent_of_block_boundaries(path, has_missing_cues):
    labeller, x = (
        KnnLabeller(create_prototype_set([9, 30], 19, 5, has_missing_cues), path=path),
        generate_rows(99, 30)[:, :19],
    )
    assert_array_equal(labeller.compute_votes(x), np.vstack([labeller.compute_votes(row) for row in x]))


def test_row_without_cues_is_unknown():
    assert_allclose(
        KnnLabeller(create_prototype_set([5, 5], 3)).compute_votes(np.full((1, 3), np.nan)),
        [[1, 0, 0]],
        atol=1e-9,
    )


def test_empty_block_gives_no_votes():
    assert KnnLabeller(create_prototype_set([5, 5], 3)).compute_votes(np.empty((0, 3))).shape == (0, 3)


@pytest.mark.parametrize(
    "prototype_set",
    [create_prototype_set([5, 0], 3), replace(create_prototype_set([5], 3), prototypes=[np.ones((5, 1))])],
)
def test_invalid_prototypes_are_rejected(prototype_set):
    with pytest.raises(ValueError, match="prototypes for each context"):
        KnnLabeller(prototype_set)
