"""Converts a log's annotations to disjoint spans."""

__lazy_modules__ = ["teasense.formats.casas"]

import heapq
from collections.abc import Sequence
from functools import cache
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from teasense.core.discontinuities import JUMP_S, find_gap_ends, split_at_gaps
from teasense.core.errors import TeasenseError
from teasense.core.labels import FORMULA_PREFIXES, MAX_NAME_LENGTH, Span, normalise_context_name
from teasense.core.readings import Float64Array, Int32Array
from teasense.formats.casas import ActivityMark

END_MARGIN_S = 1.0  # An end is exclusive, so it falls this long after the last event, or at the next one.


def build_spans_from_labels(
    times: Float64Array, labels: Int32Array, names: Sequence[str], lines: NDArray[np.int64]
) -> list[Span]:
    """Build spans from per-event `labels` (indices into `names`, or -1) at sorted `times`. Gaps end spans."""
    first_indices = np.union1d(np.flatnonzero(np.diff(labels, prepend=-2)), find_gap_ends(times))
    last_indices = np.append(first_indices[1:], len(times)) - 1
    next_starts = times[first_indices[1:]]
    limits, padded_ends = np.append(next_starts, np.inf), times[last_indices] + END_MARGIN_S
    ends = np.minimum(padded_ends, limits)
    contexts = [sanitise_context_name(name) for name in names]
    runs = zip(
        *(
            column.tolist()
            for column in (times[first_indices], ends, labels[first_indices], lines[first_indices])
        ),
        strict=True,
    )
    return [
        Span(start, end, contexts[label], line)
        for start, end, label, line in runs
        if label >= 0 and start < end
    ]


def build_spans_from_marks(times: Float64Array, marks: Sequence[ActivityMark]) -> list[Span]:
    """Build spans from begin and end marks. Where activities overlap, the latest to begin applies.

    An unmatched begin lasts until the next mark, and an unmatched end is ignored. No span
    crosses a clock jump.
    """
    parts = split_at_gaps(times, JUMP_S)
    bounds = [-np.inf, *((times[part.start - 1] + times[part.start]) / 2 for part in parts[1:]), np.inf]
    return [
        span
        for part, (start, end) in zip(parts, pairwise(bounds), strict=True)
        for span in _pair_marks(times[part], [mark for mark in marks if start <= mark.time < end])
    ]


def _pair_marks(times: Float64Array, marks: Sequence[ActivityMark]) -> list[Span]:
    marks = sorted(marks, key=lambda mark: mark.time)
    ends: dict[int, float] = {}
    open_marks: dict[str, int] = {}
    for i, mark in enumerate(marks):
        if mark.is_begin:
            open_marks[mark.name.casefold()] = i
            next_time = marks[i + 1].time if i + 1 < len(marks) else np.inf
            last_time = times[max(int(np.searchsorted(times, next_time)) - 1, 0)]
            ends[i] = min(_get_exclusive_end(times, max(mark.time, float(last_time))), next_time)
        elif (begin_index := open_marks.pop(mark.name.casefold(), None)) is not None:
            ends[begin_index] = _get_exclusive_end(times, mark.time)
    sanitize = cache(sanitise_context_name)
    return flatten_spans(
        [Span(marks[i].time, end, sanitize(marks[i].name), marks[i].line) for i, end in ends.items()]
    )


def sanitise_context_name(text: str) -> str:
    """Return the closest valid context name."""
    name = "".join(c if c.isprintable() else " " for c in text).lstrip(FORMULA_PREFIXES + " ")
    try:
        return normalise_context_name(name[:MAX_NAME_LENGTH])
    except TeasenseError:
        return normalise_context_name(f"activity {name[: MAX_NAME_LENGTH // 4]}")


def _get_exclusive_end(times: Float64Array, time: float) -> float:
    next_index = np.searchsorted(times, time, side="right")
    return min(time + END_MARGIN_S, float(times[next_index]) if next_index < len(times) else np.inf)


def flatten_spans(spans: Sequence[Span]) -> list[Span]:
    """Return disjoint spans in order of time: the later start holds, and the outer span resumes afterwards.

    Of two spans with the same start, the shorter holds; with the same end too, the later in `spans`.
    """
    spans = sorted(spans, key=lambda span: (span.start, -span.end))
    previous_index = -1
    disjoint: list[Span] = []
    active_heap: list[int] = []  # Negated indices, so that the latest span is on top.
    next_index = 0
    for start, end in pairwise(sorted({time for span in spans for time in (span.start, span.end)})):
        while next_index < len(spans) and spans[next_index].start <= start:
            heapq.heappush(active_heap, -next_index)
            next_index += 1
        while active_heap and spans[-active_heap[0]].end <= start:
            heapq.heappop(active_heap)
        if active_heap:
            span = spans[-active_heap[0]]
            resumed, previous_index = previous_index == -active_heap[0], -active_heap[0]
            disjoint.append(Span(disjoint.pop().start if resumed else start, end, span.context, span.line))
    return disjoint
