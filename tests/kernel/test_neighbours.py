import numpy as np
import pytest
import references
from numpy.testing import assert_array_equal

from teasense.core.errors import TeasenseError
from teasense.kernel import PATHS
from teasense.learning.neighbours import Codebook

parametrize_paths = pytest.mark.parametrize("path", PATHS)


@parametrize_paths
@pytest.mark.parametrize(("size", "dim"), [(1, 1), (7, 3), (32, 8), (33, 2), (401, 17)])
@pytest.mark.parametrize("k", [1, 5, 32, 33, 1000])
def test_neighbours_are_stably_sorted(path, size, dim, k):
    rng = np.random.default_rng(size)  # Small integers: exact in float32, with many ties.
    vectors, gains = rng.integers(0, 4, (size, dim)), rng.integers(0, 3, dim)
    x = rng.integers(0, 4, (41, dim)).astype(float)
    x[::5, 0] = np.nan
    indices, distances = Codebook(vectors, gains, path=path).find_nearest(x, k)
    expected = references.compute_squared_distances(x, vectors, gains)
    assert_array_equal(indices, np.argsort(expected, kind="stable")[:, :k])
    assert_array_equal(distances, np.sort(expected)[:, :k])


@parametrize_paths
def test_neighbours_are_independent_of_block_boundaries(path):
    rng = np.random.default_rng(0)
    codebook, x = Codebook(rng.random((200, 19)), rng.random(19), path=path), rng.random((31, 30), np.float32)
    x[::7, 8] = np.inf
    for row, indices, distances in zip(x, *codebook.find_nearest(x[:, 4:23], 5), strict=True):
        np.testing.assert_equal(codebook.find_nearest(row[4:23], 5), (indices[None], distances[None]))


def test_empty_block_gives_empty_results():
    assert Codebook([[0], [1]]).find_nearest(np.empty((0, 1)), 5)[0].shape == (0, 2)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Codebook([1, 2]), "shape"),
        (lambda: Codebook([[np.nan]]), "finite"),
        (lambda: Codebook([[1e10]], [1e10]), "at most"),
        (lambda: Codebook([[1]], [1, 2]), "shape"),
        (lambda: Codebook([[1]]).find_nearest([[1, 2]], 1), "shape"),
        (lambda: Codebook([[1]]).find_nearest([[1]], 0), "at least 1"),
    ],
)
def test_invalid_input_is_rejected(call, message):
    with pytest.raises(TeasenseError, match=message):
        call()
