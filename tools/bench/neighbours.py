# mypy: disable-error-code="import-not-found, import-untyped"
"""The default labeller against faiss and cKDTree, on uniform random vectors.

The peers only find the k nearest vectors overall. The labeller finds the k nearest per context, and votes.
"""

from collections.abc import Iterator

import faiss
import numpy as np
from scipy.spatial import cKDTree

from teasense.learning.labellers import PrototypeSet
from teasense.learning.labellers.knn import KnnLabeller
from teasense.learning.metric import Metric

from .harness import RateComparison, measure_rate

SIZES = ((60, 85), (400, 8), (400, 32), (2000, 160))  # (vector count, dimension count)
QUERY_COUNT = 5000
NEIGHBOUR_COUNT = 5
CONTEXT_COUNT = 6


def run_benchmarks() -> Iterator[RateComparison]:
    for vector_count, dim in SIZES:
        yield _compare_search(vector_count, dim)


def _compare_search(vector_count: int, dim: int) -> RateComparison:
    rng = np.random.default_rng(0)
    vectors, queries = rng.random((vector_count, dim), np.float32), rng.random((QUERY_COUNT, dim), np.float32)
    contexts = rng.integers(CONTEXT_COUNT, size=vector_count)
    prototypes = [vectors[contexts == context] for context in range(CONTEXT_COUNT)]
    centroids, variances = (
        np.array([statistic(rows, axis=0) for rows in prototypes], np.float64)
        for statistic in (np.mean, np.var)
    )
    labeller = KnnLabeller(
        PrototypeSet(prototypes, None, Metric(np.ones(dim), centroids, variances, 0.0)), NEIGHBOUR_COUNT
    )
    tree, flat_index = cKDTree(vectors), faiss.IndexFlatL2(dim)
    flat_index.add(vectors)
    teasense_rate = measure_rate(lambda: labeller.compute_votes(queries), QUERY_COUNT)
    peer_rates = {
        "faiss": measure_rate(lambda: flat_index.search(queries, NEIGHBOUR_COUNT), QUERY_COUNT),
        "cKDTree": measure_rate(lambda: tree.query(queries, NEIGHBOUR_COUNT), QUERY_COUNT, repeat_count=2),
    }
    return RateComparison(
        f"Weighted kNN k={NEIGHBOUR_COUNT} {vector_count}×{dim}", "queries", teasense_rate, peer_rates
    )
