import copy
import io

import numpy as np
import pytest
import references
from numpy.testing import assert_allclose, assert_array_equal

from teasense.core.errors import TeasenseError
from teasense.kernel import PATHS
from teasense.learning.som import Som

parametrize_paths = pytest.mark.parametrize("path", PATHS)
parametrize_alphas = pytest.mark.parametrize("alpha", [1.0, 0.3])
# Less than a vector, ragged tiles, whole tiles, a single row or column, and too large for the cache.
SHAPES = [(1, 1, 1), (2, 3, 5), (10, 10, 8), (8, 8, 3), (1, 37, 2), (45, 1, 9), (21, 19, 33)]


def generate_rows(row_count, dim, has_gaps=False):
    rng = np.random.default_rng(1)
    x = rng.random((row_count, dim), np.float32)
    if has_gaps:
        is_missing = (rng.random(x.shape) < 0.3) & (rng.random((row_count, 1)) < 0.3)
        x[is_missing] = rng.choice([np.nan, np.inf, -np.inf], is_missing.sum())
    return x


def assert_same_state(actual, expected):
    np.testing.assert_equal(actual.state(), expected.state())


@parametrize_paths
@parametrize_alphas
@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("is_irregular", [False, True])
def test_learning_matches_equations(path, alpha, shape, is_irregular):
    som = Som(*shape, alpha=alpha, half_life_steps=30, path=path)
    x, alphas = generate_rows(200, som.dim, has_gaps=is_irregular), np.full(200, alpha)
    if is_irregular:
        som.pinned[1::3] = True
        alphas = np.random.default_rng(2).choice([alpha, alpha**2, 1.0], 200)
    before = som.state()
    winners = som.learn(x, alphas if is_irregular else None)
    weights, excess = references.train_som(before, x, alphas, winners)
    assert_allclose(som.weights, weights, atol=2e-5)
    assert excess.max() < 2e-5
    assert som.steps == 200


@parametrize_paths
@parametrize_alphas
@pytest.mark.parametrize("shape", SHAPES)
def test_restored_blockwise_learning_is_bit_identical(path, alpha, shape):
    whole, blockwise = (Som(*shape, alpha=alpha, half_life_steps=30, path=path) for _ in range(2))
    whole.pinned[::5] = blockwise.pinned[::5] = True
    x = generate_rows(300, whole.dim, has_gaps=True)
    winners = [blockwise.learn(row) for row in x[:40]]
    for block in np.split(x[40:], np.sort(np.random.default_rng(3).integers(0, 260, 25))):
        blockwise = Som.restore(blockwise.state(), path=path)
        winners.extend(blockwise.learn(block))
    assert_array_equal(whole.learn(x), winners)
    assert_same_state(whole, blockwise)


@parametrize_paths
@parametrize_alphas
def test_winners_is_pure_nearest_unit_search(path, alpha):
    som = Som(9, 7, 11, alpha=alpha, path=path)
    som.learn(generate_rows(50, 11))
    reference_som, x = copy.deepcopy(som), generate_rows(100, 11)
    x[::3, 4] = np.nan
    expected = references.compute_squared_distances(x, som.weights.reshape(-1, 11)).argmin(axis=1)
    assert_array_equal(som.winners(x), expected)
    assert som.winners(x[0]) == expected[0]
    assert_same_state(som, reference_som)


@parametrize_paths
def test_ties_select_lowest_unit(path):
    som = Som(10, 10, 2, path=path)
    weights = np.full((100, 2), 9.0)
    weights[[41, 42, 77, 99]] = 5.0
    som.weights = weights.reshape(10, 10, 2)
    assert som.winners(np.zeros((4, 2))).tolist() == [41] * 4


@parametrize_alphas
def test_update_memory_equals_fully_pinned_learning(alpha):
    som, pinned, x = Som(6, 6, 4, alpha=alpha), Som(6, 6, 4, alpha=alpha), generate_rows(80, 4, has_gaps=True)
    pinned.pinned = np.ones((6, 6), bool)
    assert_array_equal(som.update_memory(x), pinned.learn(x))
    assert_array_equal(som.weights, Som(6, 6, 4).weights)
    assert_array_equal(pinned.weights, som.weights)
    assert som.steps == 0


@parametrize_alphas
@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf, 1e30, -1e300])
def test_invalid_values_leave_weights_unchanged(alpha, value):
    som = Som(5, 5, 9, alpha=alpha)
    assert som.learn(np.full((3, 9), value)).tolist() == [0, 0, 0]
    assert som.learn(np.full(9, value)) == 0
    assert_array_equal(som.weights, Som(5, 5, 9).weights)


@pytest.mark.parametrize("view", [np.s_[:, 3:7], np.s_[::-2, 1:5], np.s_[:, ::3]])
def test_views_learn_like_copies(view):
    som, reference_som, x = Som(5, 5, 4), Som(5, 5, 4), generate_rows(60, 12)[view]
    assert_array_equal(som.learn(x), reference_som.learn(x.tolist()))
    assert_same_state(som, reference_som)


@parametrize_alphas
def test_rescaling_preserves_learning(alpha):
    som, x = Som(6, 6, 3, alpha=alpha), generate_rows(120, 3)
    som.learn(x[:100])
    reference_som, offset = copy.deepcopy(som), np.array([1.0, -2.0, 0.0])
    reference_som.rescale([4.0] * 3, offset)
    assert_array_equal(reference_som.learn(x[100:] * 4 + offset), som.learn(x[100:]))
    assert_allclose(reference_som.weights, som.weights * 4 + offset, atol=1e-5)


def test_map_learns_after_many_steps():
    som = Som.restore(Som(5, 5, 2).state() | {"steps": 10**12})
    winner = som.learn(np.full((300, 2), 3.0))[-1]
    assert_allclose(som.weights.reshape(-1, 2)[winner], 3.0, atol=0.01)


def test_map_restores_after_overshooting_max_value():
    som = Som(2, 2, 1, alpha=0.1)
    som.learn(np.full((15, 1), 1e15))
    assert som.weights.max() > 1e15
    assert_same_state(Som.restore(som.state()), som)


def test_state_round_trips_without_pickle():
    som, file = Som(4, 5, 3, alpha=0.5), io.BytesIO()
    som.learn(generate_rows(30, 3))
    np.savez(file, **som.state())
    file.seek(0)
    assert_same_state(Som.restore(np.load(file, allow_pickle=False)), som)


@pytest.mark.parametrize("key", Som(2, 2, 2, alpha=0.5).state())
@pytest.mark.parametrize("value", [None, "x", -1, np.nan, np.zeros(3), np.full((2, 2, 2), np.inf)])
def test_corrupt_state_is_rejected(key, value):
    state = Som(2, 2, 2, alpha=0.5).state() | {key: value}
    with pytest.raises(TeasenseError):
        Som.restore({key: value for key, value in state.items() if value is not None})


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda som: Som(0, 3, 3), "out of range"),
        (lambda som: Som(1000, 1000, 1000), "out of range"),
        (lambda som: Som(3, 3, 3, gamma_floor=0), "gamma_floor"),
        (lambda som: Som(3, 3, 3, path="mmx"), "no vector path"),
        (lambda som: som.learn(np.zeros(1)), "shape"),
        (lambda som: som.learn(np.zeros((4, 3))), "shape"),
        (lambda som: som.learn([["a", "b"]]), "numbers"),
        (lambda som: som.learn(np.zeros((4, 2)), [0.5]), "shape"),
        (lambda som: som.learn(np.zeros((1, 2)), [np.nan]), "between 0 and 1"),
        (lambda som: Som(3, 3, 2).learn(np.zeros((1, 2)), [0.5]), "no memory"),
        (lambda som: som.rescale([2, 2], [np.inf, 0]), "finite"),
    ],
)
def test_invalid_input_leaves_state_unchanged(call, message):
    som = Som(3, 3, 2, alpha=0.5)
    with pytest.raises(TeasenseError, match=message):
        call(som)
    assert_same_state(som, Som(3, 3, 2, alpha=0.5))
