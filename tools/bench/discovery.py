# mypy: disable-error-code="import-not-found, import-untyped"
"""The Gibbs sampler against tomotopy, and the scaling of discovery with log size, on a simulated home."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import tomotopy

from teasense.homes.discovery import discover
from teasense.homes.documents import cut_documents
from teasense.homes.topics import SWEEP_COUNT, sample_document_topics

from .harness import RateComparison, measure_rate
from .simulated_home import simulate_event_log

EVENT_COUNT, TOPIC_COUNT = 130_000, 12


def run_benchmarks() -> Iterator[RateComparison]:
    log = simulate_event_log(EVENT_COUNT)
    words, documents = (2 * log.sensors + log.on).astype(np.int32), cut_documents(log.times, log.rooms)
    document_words = [
        part.astype(str).tolist() for part in np.split(words, np.flatnonzero(np.diff(documents)) + 1)
    ]

    def run_tomotopy() -> None:
        model = tomotopy.LDAModel(k=TOPIC_COUNT, seed=0)
        for document in document_words:
            model.add_doc(document)
        model.train(SWEEP_COUNT, workers=1)

    teasense_rate = measure_rate(
        lambda: sample_document_topics(words, documents, TOPIC_COUNT, 0), EVENT_COUNT
    )
    yield RateComparison(
        f"ADL-TM, {SWEEP_COUNT} sweeps, K = {TOPIC_COUNT}",
        "events",
        teasense_rate,
        {"tomotopy's LDA": measure_rate(run_tomotopy, EVENT_COUNT, 2)},
    )
    for model in ("habits", "adl-tm"):
        small_log_rate, large_log_rate = (
            measure_rate(partial(discover, event_log, model), len(event_log), 2)
            for event_log in (log, simulate_event_log(10 * EVENT_COUNT))
        )
        yield RateComparison(
            f"discover, {model}, 1.3 M events",
            "events",
            large_log_rate,
            {"teasense at 1/10 size": small_log_rate},
        )
