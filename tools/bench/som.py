# mypy: disable-error-code="import-not-found, import-untyped"
"""The maps against numbasom and MiniSom, on simulated clusters."""

import contextlib
import io
from collections.abc import Iterator

import numbasom
import numpy as np
from minisom import MiniSom

from teasense.core.readings import Float32Array
from teasense.learning.neighbours import Codebook
from teasense.learning.som import Som

from .harness import RateComparison, measure_interleaved_rates, measure_rate

SIZES = ((10, 8), (20, 8), (20, 32), (40, 64))  # (units per side, dimension count)
STEP_COUNT = 10_000
SINGLE_STEP_COUNT = 300
CLUSTER_COUNT, CLUSTER_STD = 12, 0.05
RSOM_ALPHA = 0.3


def run_benchmarks() -> Iterator[RateComparison]:
    for side, dim in SIZES:
        yield from _compare_training(side, dim)


def _compare_training(side: int, dim: int) -> Iterator[RateComparison]:
    size_text, x = f"{side}×{side}×{dim}", _generate_clusters(dim)
    x_float64 = x.astype(np.float64)  # The peers compute in float64.

    # Each timed call creates a new map, so the time includes the wide initial neighbourhoods.
    training_functions = (
        lambda: Som(side, side, dim).learn(x),
        lambda: Som(side, side, dim, alpha=RSOM_ALPHA).learn(x),
        lambda: numbasom.SOM((side, side)).train(x_float64, STEP_COUNT),
    )
    with contextlib.redirect_stdout(io.StringIO()):
        teasense_rate, rsom_rate, peer_rate = measure_interleaved_rates(training_functions, STEP_COUNT)
    note = f"quantisation error {_compute_relative_error(side, x):.2f} × MiniSom's"
    yield RateComparison(f"Som.learn {size_text}", "steps", teasense_rate, {"numbasom": peer_rate}, note)
    yield RateComparison(f"RSOM {size_text}", "steps", rsom_rate, {"teasense SOM": teasense_rate})

    samples, som, minisom = (
        list(x_float64[:SINGLE_STEP_COUNT]),
        Som(side, side, dim),
        MiniSom(side, side, dim),
    )
    teasense_rate = measure_rate(lambda: [som.learn(sample) for sample in samples], SINGLE_STEP_COUNT)
    peer_rate = measure_rate(
        lambda: [minisom.update(row, minisom.winner(row), 0, STEP_COUNT) for row in samples],
        SINGLE_STEP_COUNT,
    )
    yield RateComparison(f"One sample {size_text}", "calls", teasense_rate, {"MiniSom": peer_rate})


def _generate_clusters(dim: int) -> Float32Array:
    rng = np.random.default_rng(0)
    centroids = rng.random((CLUSTER_COUNT, dim))[rng.integers(CLUSTER_COUNT, size=STEP_COUNT)]
    return rng.normal(centroids, CLUSTER_STD).astype(np.float32)


def _compute_relative_error(side: int, x: Float32Array) -> float:
    """Return the one-pass quantisation error relative to MiniSom's best of sigma 1 and `side` / 4."""
    dim = x.shape[1]
    som = Som(side, side, dim)
    som.learn(x)
    peer_maps = [MiniSom(side, side, dim, sigma=sigma, random_seed=0) for sigma in (1, side / 4)]
    for minisom in peer_maps:
        minisom.train(x, STEP_COUNT)
    return _compute_quantisation_error(som.weights, x) / min(
        _compute_quantisation_error(minisom.get_weights(), x) for minisom in peer_maps
    )


def _compute_quantisation_error(weights: Float32Array, x: Float32Array) -> float:
    _, squared_distances = Codebook(weights.reshape(-1, x.shape[1])).find_nearest(x, 1)
    return float(np.sqrt(squared_distances).mean())
