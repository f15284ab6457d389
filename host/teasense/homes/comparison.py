"""Tables 3 and 4 of Chen, Diethe and Flach (2016), computed on any annotated log."""

from collections.abc import Iterator, Sequence

import numpy as np

from teasense.core.labels import Span
from teasense.core.readings import Int32Array
from teasense.homes.discovery import discover
from teasense.homes.documents import THRESHOLD_S, cut_documents
from teasense.homes.event_log import EventLog
from teasense.homes.event_scores import AnnotatedEvents, ClusterScores, score_clustering

RUN_COUNT = 3  # A sampler's scores depend on the seed, so they are averaged.


def compare_models(
    log: EventLog, annotations: Sequence[Span], topic_count: int | None, threshold_s: float | None, seed: int
) -> Iterator[tuple[str, ClusterScores]]:
    """Yield the name and the scores of each model and baseline."""
    truth = AnnotatedEvents.from_spans(log.times, annotations)

    def average_scores(*runs: Int32Array) -> ClusterScores:
        scores = [score_clustering(run[truth.event_indices], truth.activities) for run in runs]
        return ClusterScores(*np.mean(scores, axis=0).tolist())

    for model in ("btm", "lda", "adl-tm"):
        runs = (discover(log, model, topic_count, threshold_s, seed + run) for run in range(RUN_COUNT))
        yield model, average_scores(*(run.activities for run in runs))
    min_duration_s = THRESHOLD_S if threshold_s is None else threshold_s
    yield "documents", average_scores(cut_documents(log.times, log.rooms, min_duration_s))
    yield "rooms", average_scores(log.rooms)
    yield "habits", average_scores(discover(log).activities)
