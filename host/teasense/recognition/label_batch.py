"""Stores several labels as one profile command, with one label's readings in memory at a time."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace

from teasense.core.labels import Span, measure_covered_seconds, normalise_context_name
from teasense.cues import Windows
from teasense.recognition.columns import ColumnGuard
from teasense.recognition.coverage import format_coverage_warnings
from teasense.recognition.label_data import ExcerptTransform, NoEventRowsError, collect_label_data
from teasense.recognition.leakage import SpanValues
from teasense.storage import Profile
from teasense.storage.label_store import Excerpt
from teasense.storage.recordings import Recording

MAX_CACHED_LABELS = 64  # The windows of later labels in a batch are recomputed on demand.


@dataclass
class TeachingResult:
    summary: str = "named nothing"
    spans: list[Span] = field(default_factory=list)  # as stored
    label_ids: list[int] = field(default_factory=list)
    recordings: list[Recording] = field(default_factory=list)  # that hold them; the last span's is last
    uncovered: list[tuple[Span, float]] = field(default_factory=list)  # (as requested, seconds with no data)
    windows: dict[int, list[Windows]] = field(default_factory=dict)  # by label id

    def format_warnings(self) -> list[str]:
        return format_coverage_warnings(self.uncovered, self.recordings)


def store_label_batch(
    profile: Profile,
    spans: Iterable[Span],
    column_guard: ColumnGuard,
    transform: ExcerptTransform | None = None,
) -> TeachingResult:
    """Store a label for each of the one or more `spans`. The caller holds a transaction.

    On an event source, a span with no event and no tick is skipped, unless all of them are.
    """
    result, cached_windows = TeachingResult(), list[list[Windows]]()

    def collect_labels() -> Iterator[tuple[Span, Recording, list[Excerpt]]]:
        column_values: dict[str, list[SpanValues]] = {}
        first_error = None
        for span in spans:
            try:
                label = collect_label_data(
                    profile, replace(span, context=normalise_context_name(span.context)), transform
                )
            except NoEventRowsError as error:
                first_error = first_error or error
                result.uncovered.append((span, math.inf))
                continue
            for column, values in column_guard.summarise_label(span, label.excerpts).items():
                column_values.setdefault(column, []).extend(values)
            result.spans.append(label.span)
            result.recordings = [
                *(r for r in result.recordings if r.id != label.recording.id),
                label.recording,
            ]
            if label.missing_s:
                result.uncovered.append((span, label.missing_s))
            if len(cached_windows) < MAX_CACHED_LABELS:
                cached_windows.append(label.windows)
            yield label.span, label.recording, label.excerpts
        if first_error and not result.spans:
            raise first_error
        column_guard.check_summaries(column_values)

    result.label_ids = profile.label_store.add_labels(collect_labels())
    result.windows = dict(zip(result.label_ids, cached_windows, strict=False))
    names = {span.context for span in result.spans}
    subject = repr(*names) if len(names) == 1 else f"in {len(names)} contexts"
    result.summary = f"named {measure_covered_seconds(result.spans):,.0f} s {subject}"
    profile.label_store.set_summary(result.summary)
    return result
