"""Lets a replay defer the refit for a label that only confirms what was recognised.

Such a label barely moves its context's prototypes. The context is refitted once these labels amount to a
fraction of its earlier ones, so the number of refits grows with the logarithm of the number of labels.
"""

from collections import deque
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from teasense.core.decisions import Decisions
from teasense.core.labels import Context, Span
from teasense.cues import Windows

MIN_AGREEMENT = 0.8  # The fraction of a label's decisions that name its context. A change lags by 1 or 2 s.
MAX_GROWTH = 0.5  # Of a context's labelled duration between refits.
MAX_CACHED_LABEL_COUNT = 16  # For each context. The windows of other labels are recomputed on demand.


@dataclass
class _Deferral:
    fitted: Context  # as the learner has it
    stored: Context  # with the deferred labels
    remaining_s: float  # of further labels until the refit
    windows: dict[int, list[Windows]] = field(default_factory=dict)  # by label id


class DeferredLabels:
    """`max_age_s` is the time for which decisions are kept."""

    def __init__(self, max_age_s: float) -> None:
        self._max_age_s = max_age_s
        self._decisions: deque[Decisions] = deque()
        self._deferrals: dict[str, _Deferral] = {}  # by context name

    def append_decisions(self, decisions: Decisions) -> None:
        if len(decisions):
            if self._decisions and decisions.times[0] < self._decisions[-1].times[-1]:
                self._decisions.clear()  # A new recording has begun.
            self._decisions.append(decisions)
            while self._decisions[0].times[-1] < decisions.times[-1] - self._max_age_s:
                self._decisions.popleft()

    def is_confirmation(self, span: Span) -> bool:
        """Return whether the decisions within `span` named its context."""
        decision_count = agreeing_count = 0
        for block in reversed(self._decisions):
            first, stop = block.times.searchsorted([span.start, span.end], "right").tolist()
            decision_count += stop - first
            if span.context in block.names:
                indices = block.context_indices[first:stop]
                agreeing_count += int(np.count_nonzero(indices == block.names.index(span.context)))
            if first:
                break
        return agreeing_count >= MIN_AGREEMENT * decision_count > 0

    def has_deferral(self, name: str) -> bool:
        return name in self._deferrals

    def start_deferral(self, fitted: Context, duration_s: float) -> None:
        """`duration_s` is that of the labels to which the context has been fitted."""
        self._deferrals[fitted.name] = _Deferral(fitted, fitted, MAX_GROWTH * duration_s)

    def add_label(self, span: Span, stored: Context, windows: Mapping[int, list[Windows]]) -> None:
        """Add a label to the deferral of its context, which is now `stored`."""
        deferral = self._deferrals[stored.name]
        deferral.stored = stored
        deferral.remaining_s -= span.end - span.start
        if len(deferral.windows) < MAX_CACHED_LABEL_COUNT:
            deferral.windows |= windows

    def select_contexts(self, stored: Sequence[Context]) -> tuple[list[Context], dict[int, list[Windows]]]:
        """Return the contexts to fit, and the cached windows of the deferrals that this ends.

        A context keeps its fitted revision while only deferred labels have changed it.
        """
        windows: dict[int, list[Windows]] = {}
        for name, deferral in list(self._deferrals.items()):
            if deferral.remaining_s <= 0 or deferral.stored not in stored:
                windows |= self._deferrals.pop(name).windows
        return [self._deferrals[c.name].fitted if c.name in self._deferrals else c for c in stored], windows
