"""Scores decisions against the true contexts.

The truth is sampled at the end of every whole second that lies inside a span, and each such second
gets the latest decision known by then. Seconds are counted arithmetically, never enumerated.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby

import numpy as np
from numpy.typing import NDArray

from teasense.core.clock import Clock
from teasense.core.errors import TeasenseError
from teasense.core.labels import UNKNOWN, Span
from teasense.core.readings import Float64Array, Int32Array
from teasense.formats.label_file import MAX_DECISION_CONTEXTS, ContextChanges

ROUNDING_S = 0.005  # Tolerance on the timestamp of a decision, since files round times.


@dataclass(frozen=True, eq=False)
class Evaluation:
    """`confusion[i, j]` counts seconds of context `contexts[i]` predicted as `predicted_contexts[j]`.

    `predicted_contexts` starts with `contexts` and ends with `unknown`. `delays_s` has one entry per change
    of the true context: the time until its first correct prediction, or NaN if there was none.
    """

    contexts: tuple[str, ...]
    predicted_contexts: tuple[str, ...]
    confusion: NDArray[np.int64]
    delays_s: Float64Array

    @property
    def recall(self) -> dict[str, float]:
        recalls = self.confusion.diagonal() / self.confusion.sum(axis=1)
        return dict(zip(self.contexts, recalls.tolist(), strict=True))

    @property
    def mean_recall(self) -> float:
        return float(np.mean(list(self.recall.values())))

    @property
    def accuracy(self) -> float:
        return float(self.confusion.trace() / self.confusion.sum())

    @property
    def change_count(self) -> int:
        return len(self.delays_s)

    @property
    def missed_change_count(self) -> int:
        return int(np.isnan(self.delays_s).sum())

    @property
    def median_delay_s(self) -> float | None:
        """The median over the detected changes; None if there were none."""
        return float(np.nanmedian(self.delays_s)) if self.change_count > self.missed_change_count else None


def evaluate_decisions(decisions: ContextChanges, truth: Sequence[Span]) -> Evaluation:
    """Score `decisions`, matching names case-insensitively. Spans of different contexts must not overlap."""
    spans = _merge_overlaps(truth)
    scored_spans = [span for span in spans if np.floor(span.end) > np.ceil(span.start)]
    if not scored_spans:
        raise TeasenseError("the truth has no span that contains a whole second")
    _check_overlap(decisions, spans[0].start, spans[-1].end)
    contexts = sorted({span.context for span in scored_spans})
    spellings = {span.context.casefold(): span.context for span in spans}
    names = [spellings.get(name.casefold(), name) for name in decisions.names]
    classes = [*contexts, *sorted(set(names) - {*contexts, UNKNOWN}), UNKNOWN]
    if len(classes) > MAX_DECISION_CONTEXTS:
        raise TeasenseError(
            f"at most {MAX_DECISION_CONTEXTS:,} contexts can be compared, not {len(classes):,}"
        )
    indices = {name: i for i, name in enumerate(classes)}
    # Until the first decision, the prediction is unknown.
    times = np.append(-np.inf, decisions.times)
    predicted = np.append(indices[UNKNOWN], np.array([indices[name] for name in names])[decisions.contexts])

    confusion = np.zeros((len(contexts), len(classes)), np.int64)
    first_seconds = np.ceil(times - ROUNDING_S)
    for span in scored_spans:
        first, stop = np.ceil(span.start) + 1, np.floor(span.end) + 1
        active = _find_active_decisions(first_seconds, first, stop)
        seconds = np.diff(np.maximum(first_seconds[active], first), append=stop).astype(np.int64)
        np.add.at(confusion[indices[span.context]], predicted[active], seconds)
    delays = [
        _measure_delay_s(times, predicted, span, indices.get(span.context, -1))
        for span in _merge_runs(spans)[1:]
    ]
    return Evaluation(tuple(contexts), tuple(classes), confusion, np.array(delays, np.float64))


def clip_truth(truth: Sequence[Span], clock: Clock, since: str | None) -> list[Span]:
    """Return the parts of `truth` from the time `since` on, or with None all of it."""
    start = clock.parse(since) if since else -np.inf
    spans = [Span(max(s.start, start), s.end, s.context, s.line) for s in truth if s.end > start]
    if truth and not spans:
        raise TeasenseError(f"the whole truth ends before --since {since}")
    return spans


def sample_decisions(decisions: ContextChanges, times: Float64Array, names: Sequence[str]) -> Int32Array:
    """Return the decision at each of `times` as an index into `names`. Other contexts get higher indices."""
    _check_overlap(decisions, times[0], times[-1])
    indices = {name.casefold(): index for index, name in enumerate(names)}
    decided = enumerate((UNKNOWN, *decisions.names), len(names))
    name_indices = np.array([indices.setdefault(name.casefold(), index) for index, name in decided], np.int32)
    latest = np.searchsorted(decisions.times, times + ROUNDING_S, side="right")
    predicted: Int32Array = name_indices[np.insert(decisions.contexts + 1, 0, 0)[latest]]
    return predicted


def _check_overlap(decisions: ContextChanges, start: float, end: float) -> None:
    if not len(decisions.times):
        raise TeasenseError("the result has no decisions")
    if decisions.end < start or decisions.times[0] > end + ROUNDING_S:
        raise TeasenseError("the result and the truth cover different times: use the same recording")


def _find_active_decisions(times: Float64Array, start: float, end: float) -> slice:
    """Return the slice of the decisions that are in effect during [start, end)."""
    return slice(np.searchsorted(times, start, side="right") - 1, np.searchsorted(times, end))


def _measure_delay_s(times: Float64Array, predicted: NDArray[np.int64], span: Span, context: int) -> float:
    active = _find_active_decisions(times, span.start, span.end + ROUNDING_S)
    correct_times = times[active][predicted[active] == context]
    return max(0.0, float(correct_times[0]) - span.start) if len(correct_times) else np.nan


def _merge_overlaps(truth: Sequence[Span]) -> list[Span]:
    """Sort the spans, and merge overlapping ones of the same context so that no second counts twice."""
    spans: list[Span] = []
    for span in sorted(truth, key=lambda span: span.start):
        if spans and span.start < spans[-1].end and span.context == spans[-1].context:
            spans[-1] = Span(spans[-1].start, max(spans[-1].end, span.end), span.context)
        else:
            spans.append(span)
    return spans


def _merge_runs(spans: Sequence[Span]) -> list[Span]:
    """Merge each run of spans of the same context, since only its start is a change."""
    runs = (list(run) for _, run in groupby(spans, key=lambda span: span.context))
    return [Span(run[0].start, run[-1].end, run[0].context) for run in runs]
