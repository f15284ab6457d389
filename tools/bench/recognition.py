# mypy: disable-error-code="import-not-found, import-untyped"
"""The learner and the whole recogniser against river and a MiniSom script, on simulated readings."""

from collections import deque
from collections.abc import Iterator

import numpy as np
from minisom import MiniSom
from river.tree import HoeffdingTreeClassifier
from sklearn.neighbors import KNeighborsClassifier

from teasense import Channel, Readings, Recogniser, Span
from teasense.core.labels import Context
from teasense.cues import Cue, Layout, Windows
from teasense.learning.learner import Learner

from .harness import RateComparison, measure_rate

CONTEXT_COUNT, VISIT_S, LABEL_S, RATE_HZ = 6, 60, 10, 100
CHANNEL_NAMES = ("acc_x", "acc_y", "acc_z", "gyro_x", "gyro_y", "gyro_z", "light", "mic")
BLOCK_ROW_COUNT = 60_000


def run_benchmarks() -> Iterator[RateComparison]:
    yield _compare_learner()
    for minutes in (12, 120):
        yield _compare_recogniser(minutes)


def _compare_learner(dim: int = 16, window_count: int = 20_000) -> RateComparison:
    rng = np.random.default_rng(0)
    true_contexts = np.arange(window_count) // VISIT_S % CONTEXT_COUNT
    x = rng.normal(rng.random((CONTEXT_COUNT, dim))[true_contexts], 0.1).astype(np.float32)
    layout = Layout(tuple(Cue(f"c{n}", "mean", f"c{n}", "all", power=1) for n in range(dim)), 1.0)
    windows, learner = (
        Windows(layout, np.arange(window_count, dtype=float), np.ones(window_count), x),
        Learner(),
    )
    contexts = [Context(n + 1, f"context {n}", 1) for n in range(CONTEXT_COUNT)]
    learner.fit_contexts(contexts, lambda context: [windows[true_contexts == context.id - 1][:LABEL_S]])
    rows = [
        (dict(enumerate(row)), int(context_index))
        for row, context_index in zip(x.tolist(), true_contexts, strict=True)
    ]

    def run_hoeffding_tree() -> None:
        model = HoeffdingTreeClassifier()
        for row, context_index in rows:
            model.predict_one(row)
            model.learn_one(row, context_index)

    teasense_rate, peer_rate = (
        measure_rate(lambda: learner.decide(windows), window_count),
        measure_rate(run_hoeffding_tree, window_count, repeat_count=2),
    )
    return RateComparison(
        f"The learner, {dim} cues", "vectors", teasense_rate, {"river's HoeffdingTree": peer_rate}
    )


def _compare_recogniser(minutes: int) -> RateComparison:
    """Time in-memory readings to decisions. The peer computes only mean and variance, 1/5 of the cues."""
    rng = np.random.default_rng(0)
    times = np.arange(minutes * 60 * RATE_HZ) / RATE_HZ
    true_contexts = (times // VISIT_S % CONTEXT_COUNT).astype(int)
    levels, noise_scales = rng.random((2, CONTEXT_COUNT, len(CHANNEL_NAMES)))
    values = rng.normal(levels[true_contexts], noise_scales[true_contexts] / 4).astype(np.float32)
    readings = Readings.of([Channel(name, RATE_HZ) for name in CHANNEL_NAMES], times, values)
    labels = [Span(n * VISIT_S, n * VISIT_S + LABEL_S, f"context {n}") for n in range(CONTEXT_COUNT)]
    taught_row_count = CONTEXT_COUNT * VISIT_S * RATE_HZ

    def run_teasense() -> None:
        with Recogniser() as recogniser:
            recogniser.feed(readings[:taught_row_count])
            recogniser.teach(labels)
            starts = range(taught_row_count, len(readings), BLOCK_ROW_COUNT)
            deque((recogniser.feed(readings[start : start + BLOCK_ROW_COUNT]) for start in starts), 0)

    def run_peer_script() -> None:
        windows = values.reshape(-1, RATE_HZ, len(CHANNEL_NAMES))
        cues = np.hstack([windows.mean(axis=1), windows.var(axis=1)])
        som = MiniSom(20, 20, cues.shape[1], random_seed=0)
        for step, row in enumerate(cues):
            som.update(row, som.winner(row), step, len(cues))
        labelled_rows = np.concatenate([np.arange(span.start, span.end, dtype=int) for span in labels])
        KNeighborsClassifier(weights="distance").fit(
            cues[labelled_rows], true_contexts[::RATE_HZ][labelled_rows]
        ).predict(cues)

    peer_rates = {
        "NumPy, MiniSom and scikit-learn": measure_rate(run_peer_script, values.size, repeat_count=2)
    }
    return RateComparison(
        f"Recogniser, {minutes} min of 8 × 100 Hz",
        "samples",
        measure_rate(run_teasense, values.size, 3),
        peer_rates,
    )
