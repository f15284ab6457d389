"""Scores over the annotated events of a home's log."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from teasense.core.errors import TeasenseError
from teasense.core.labels import Span
from teasense.core.readings import Float64Array, Int32Array


class ClusterScores(NamedTuple):
    """The measures of Chen, Diethe and Flach (2016)."""

    fowlkes_mallows: float  # Geometric mean of precision and recall over pairs of events.
    segmentation_error: float  # Fraction of events outside their segment's most frequent activity.
    fragment_ratio: float  # Segments per occurrence of an activity.

    def to_json(self) -> dict[str, float]:
        return dict(zip(("fowlkes_mallows", "segmentation_error", "fragment_ratio"), self, strict=True))


@dataclass(frozen=True, eq=False)
class AnnotatedEvents:
    """The events that have an annotation. `activities` has each one's index in `names`."""

    event_indices: Int32Array
    activities: Int32Array
    names: tuple[str, ...]

    @classmethod
    def from_spans(cls, times: Float64Array, spans: Sequence[Span]) -> AnnotatedEvents:
        span_indices = find_covering_spans(times, spans)
        events = np.flatnonzero(span_indices >= 0).astype(np.int32)
        if not len(events):
            raise TeasenseError("no event is annotated with an activity, so there is nothing to score")
        names, name_indices = np.unique([span.context for span in spans], return_inverse=True)
        return cls(events, name_indices[span_indices[events]].astype(np.int32), tuple(names.tolist()))


def find_covering_spans(times: Float64Array, spans: Sequence[Span]) -> Int32Array:
    """Return each time's span index, or -1. Of overlapping spans, the last to start takes precedence."""
    span_indices = np.full(len(times), -1, np.int32)
    bounds = np.searchsorted(times, [(span.start, span.end) for span in spans]).tolist()
    for index in sorted(range(len(spans)), key=lambda i: (spans[i].start, -spans[i].end)):
        span_indices[slice(*bounds[index])] = index
    return span_indices


def score_clustering(predicted: Int32Array, expected: Int32Array) -> ClusterScores:
    """Compare two arrays of non-negative group indices, with one entry per event in time order."""
    class_count = int(expected.max()) + 1
    shared_pairs = _count_pairs(predicted.astype(np.int64) * class_count + expected)
    segments = np.cumsum(np.diff(predicted, prepend=predicted[0]) != 0)
    cells, counts = np.unique(segments * class_count + expected, return_counts=True)
    majority_counts = np.maximum.reduceat(counts, np.flatnonzero(np.diff(cells // class_count, prepend=-1)))
    return ClusterScores(
        shared_pairs / (_count_pairs(predicted) * _count_pairs(expected)) ** 0.5 if shared_pairs else 0.0,
        1 - int(majority_counts.sum()) / len(expected),
        len(majority_counts) / (1 + int(np.count_nonzero(np.diff(expected)))),
    )


def score_classification(predicted: Int32Array, expected: Int32Array) -> tuple[float, float]:
    """Return accuracy, and F1 averaged over the classes in `expected`. Both arrays index the same names."""
    size = max(predicted.max(), expected.max()) + 1
    hits = np.bincount(expected[predicted == expected], minlength=size)
    predictions, support = np.bincount(predicted, minlength=size), np.bincount(expected, minlength=size)
    f1_scores = 2 * hits[support > 0] / (predictions + support)[support > 0]
    return float(hits.sum() / len(expected)), float(np.mean(f1_scores))


def _count_pairs(groups: np.ndarray) -> float:
    counts = np.unique(groups, return_counts=True)[1].astype(np.float64)
    return float(counts @ (counts - 1))
