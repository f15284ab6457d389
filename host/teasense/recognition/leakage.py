"""Detects target leakage: a file's integer column that encodes the taught contexts.

Such a column is either a label or a switch, and the data cannot tell which.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence, Set
from dataclasses import dataclass, field

import numpy as np

from teasense.core.labels import Span
from teasense.core.readings import Float32Array, Readings

# A span whose boundaries are inexact has one run of its own code, and other codes at either end.
MIN_RUN_FRACTION = 2 / 3
MAX_RUN_COUNT = 5  # Its own, and at each end a neighbouring context and a transition.
MIN_MODE_FRACTION = 0.98  # With any number of runs: a long span may include brief other codes.
MIN_CONTEXT_FRACTION = 0.9  # Of a context's rows, in spans that have its code. Tolerates a wrong span.
MIN_ROW_COUNT = 3  # Per context. Fewer readings of any sensor are often equal.


@dataclass
class SpanValues:
    """The number of rows and of runs for each value of one column within one span."""

    context: str
    row_counts: Counter[float] = field(default_factory=Counter)
    run_counts: Counter[float] = field(default_factory=Counter)
    last_value: float = np.nan

    def add_values(self, values: Float32Array) -> None:
        if not len(values := values[np.isfinite(values)]):
            return
        run_values = values[np.diff(values, prepend=self.last_value) != 0]
        for counter, counted in (self.row_counts, values), (self.run_counts, run_values):
            distinct, counts = np.unique(counted, return_counts=True)
            counter.update(dict(zip(distinct.tolist(), counts.tolist(), strict=True)))
        self.last_value = float(values[-1])

    def find_code(self) -> float | None:
        """The integer at which the column is constant, if any."""
        for mode, row_count in self.row_counts.most_common(1):
            is_one_run = self.run_counts[mode] == 1 and self.run_counts.total() <= MAX_RUN_COUNT
            min_fraction = MIN_RUN_FRACTION if is_one_run else MIN_MODE_FRACTION
            if mode.is_integer() and row_count >= min_fraction * self.row_counts.total():
                return mode
        return None


def summarise_spans(
    blocks: Iterable[Readings], spans: Sequence[Span], names: Set[str]
) -> dict[str, list[SpanValues]]:
    """A summary per span for each undeclared channel whose case-folded name is in `names`."""
    summaries = {name: [SpanValues(span.context.casefold()) for span in spans] for name in names}
    bounds = np.array([(span.start, span.end) for span in spans])
    for block in blocks:
        order = np.argsort(block.times, kind="stable")
        starts, stops = np.searchsorted(block.times[order], bounds).T
        for column, channel in enumerate(block.channels):
            if channel.undeclared and (name := channel.name.casefold()) in names:
                for index in np.flatnonzero(starts < stops):
                    summaries[name][index].add_values(
                        block.values[order[starts[index] : stops[index]], column]
                    )
    return summaries


def find_context_codes(summaries: Iterable[SpanValues]) -> Mapping[str, float] | None:
    """Each context's code, or None if the column varies within a context."""
    row_counts: defaultdict[str, Counter[float | None]] = defaultdict(Counter)
    for summary in summaries:
        if summary.row_counts:
            row_counts[summary.context][summary.find_code()] += summary.row_counts.total()
    codes = {}
    for context, counts in row_counts.items():
        if counts.total() < MIN_ROW_COUNT:
            continue
        code, row_count = counts.most_common(1)[0]
        if code is None or row_count < MIN_CONTEXT_FRACTION * counts.total():
            return None
        codes[context] = code
    return codes
