"""Checks a label's span against the readings that exist, and reports the part that has none."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from teasense.core.clock import Clock
from teasense.core.labels import Span
from teasense.cues import Layout
from teasense.storage import Profile
from teasense.storage.recordings import Recording

MAX_REPORTED_LABELS = 10
GAP_STEPS = 3  # A shorter interval between readings is jitter or a dropped sample.
EVENT_TOLERANCE_S = 3600.0  # An activity in a home may outlast its last event.


def clip_span(span: Span, recordings: Sequence[Recording], layout: Layout) -> Span:
    """Clip each end of `span` that lies outside `recordings` by more than one step of `layout`."""
    tolerance_s = EVENT_TOLERANCE_S if layout.is_event_driven else layout.step_s
    first, last = min(r.start for r in recordings), max(r.end for r in recordings)
    return replace(
        span,
        start=first if span.start < first - tolerance_s else span.start,
        end=last if span.end > last + tolerance_s else span.end,
    )


def measure_gaps(profile: Profile, span: Span, recordings: Sequence[Recording], layout: Layout) -> float:
    """The seconds of `span` for which the history has no readings. Silence between events is no gap."""
    if layout.is_event_driven:
        return 0.0
    gap_s, previous = 0.0, span.start
    for recording in sorted(recordings, key=lambda recording: recording.start):
        for block in profile.readings.read_range(recording.id, previous, span.end):
            intervals = np.diff(block.times, prepend=previous)
            gap_s += float(intervals[intervals > GAP_STEPS * layout.step_s].sum())
            previous = float(block.times[-1])
    return gap_s + (span.end - previous if span.end - previous > GAP_STEPS * layout.step_s else 0.0)


def describe_range(recordings: Sequence[Recording]) -> str:
    times = [min(r.start for r in recordings), max(r.end for r in recordings)]
    return f"the recording runs {describe_span(recordings[0].clock, *times)}"


def describe_span(clock: Clock, start: float, end: float) -> str:
    """Format a span for a message: dates in whole seconds, and other times to 0.01 s."""
    times = [math.floor(start), math.ceil(end)] if clock.dated else [round(start, 2), round(end, 2)]
    return "from {} to {}".format(*clock.format(times))


def format_coverage_warnings(
    uncovered: Sequence[tuple[Span, float]], recordings: Sequence[Recording]
) -> list[str]:
    """`uncovered` pairs each span with its seconds without readings: infinite if it was not taught."""
    warnings = []
    for span, missing_s in uncovered[:MAX_REPORTED_LABELS]:
        outcome = (
            "has no readings and was not taught"
            if math.isinf(missing_s)
            else f"has no readings for {missing_s:,.0f} s, so only the rest was taught"
        )
        label = f"the label {span.context!r} {describe_span(recordings[0].clock, span.start, span.end)}"
        prefix = f"line {span.line}: " if span.line else ""
        warnings.append(f"{prefix}{label} {outcome}: {describe_range(recordings)}")
    if (remaining_count := len(uncovered) - MAX_REPORTED_LABELS) > 0:
        warnings.append(f"readings are missing for {remaining_count:,} more of the labels")
    return warnings
