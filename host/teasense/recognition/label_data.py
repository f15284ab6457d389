"""Reads the excerpts of raw readings that a label stores."""

import math
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from itertools import compress, islice
from typing import NamedTuple

import numpy as np

from teasense.core.clock import MAX_TIME_S, Clock
from teasense.core.errors import TeasenseError
from teasense.core.labels import Span
from teasense.core.readings import Channel, Readings
from teasense.cues import Layout, Windows, create_extractor
from teasense.recognition.coverage import clip_span, describe_range, describe_span, measure_gaps
from teasense.recognition.event_warmup import read_last_events
from teasense.recognition.label_windows import compute_label_windows, get_label_margin
from teasense.storage import Profile
from teasense.storage.history import History, merge_blocks
from teasense.storage.label_store import Excerpt
from teasense.storage.recordings import Recording

# A long label keeps this many excerpts, evenly spread, of this many steps: ten minutes of a fast source.
MAX_EXCERPT_COUNT, EXCERPT_STEP_COUNT = 20, 30
TIME_EPSILON_S = 1e-3  # The minimum margin by which a span must end after a reading to include it.

type ExcerptTransform = Callable[[Excerpt, int], Excerpt]  # also receives the recording's id


class NoReadingsError(TeasenseError):
    """The history has no readings in a label's span."""


class NoEventRowsError(NoReadingsError):
    """A label on an event source contains no event and no tick, which is usual in a diary."""


class LabelData(NamedTuple):
    """The data of one label."""

    span: Span  # clipped to the recording
    recording: Recording
    excerpts: list[Excerpt]
    windows: list[Windows]
    missing_s: float  # seconds of the requested span without readings


def get_recording(profile: Profile, recording_id: int | None, line: int | None = None) -> Recording:
    """Return the recording with `recording_id`, or with None the latest."""
    if (latest := profile.recordings.latest) is None:
        raise NoReadingsError("there is nothing to name yet: this profile has seen no readings", line=line)
    if recording_id is None or recording_id == latest.id:
        return latest
    if recording_id < 1 or (recording := profile.recordings.find_recording(recording_id)) is None:
        raise TeasenseError(f"there is no recording {recording_id}: the latest is {latest.id}")
    return recording


def collect_label_data(profile: Profile, span: Span, transform: ExcerptTransform | None = None) -> LabelData:
    """Return the data of a label on `span`. Raise TeasenseError if it has no window."""
    if not (math.isfinite(span.start) and math.isfinite(span.end) and span.start < span.end):
        raise TeasenseError("a label must end after it starts", line=span.line)
    if max(-span.start, span.end) >= MAX_TIME_S:
        raise TeasenseError(f"a label's times must lie within {MAX_TIME_S:,.0f} s of zero", line=span.line)
    target = get_recording(profile, span.recording, span.line)
    recordings = profile.recordings.find_overlapping(span.start, span.end, target)
    excerpts: list[Excerpt] = []
    windows: list[Windows] = []
    end = span.end
    for recording in recordings:
        bounds = max(span.start, recording.start), min(end, recording.end + TIME_EPSILON_S)
        sampled = _read_excerpts(profile.readings, recording, *bounds)
        sampled = [transform(excerpt, recording.id) if transform else excerpt for excerpt in sampled]
        events = _read_excerpts(profile.events, recording, *bounds)
        blocks = compute_label_windows([*sampled, *events], recordings[0].clock)
        if any(map(len, blocks)):
            excerpts += [*compress(sampled, map(len, blocks)), *events]
            windows += filter(len, blocks)
        end = min(end, recording.start)
    if excerpts:
        layout = windows[0].layout
        clipped = clip_span(span, recordings, layout)
        missing_s = clipped.start - span.start + span.end - clipped.end
        missing_s += measure_gaps(profile, clipped, recordings, layout)
        return LabelData(clipped, recordings[0], excerpts, windows, missing_s)
    span_text = describe_span(target.clock, span.start, span.end)
    message = f"too few readings {span_text}: {describe_range(recordings or [target])}"
    if recordings:
        message += ", but the span is too short, in a gap or older than the history"
    if _is_event_recording(profile, target):
        raise NoEventRowsError(message, line=span.line)
    has_readings = any(any(profile.readings.read_range(r.id, span.start, span.end)) for r in recordings)
    raise (TeasenseError if has_readings else NoReadingsError)(message, line=span.line)


def _is_event_recording(profile: Profile, recording: Recording) -> bool:
    last = next(profile.readings.read_backwards(recording.id, math.inf), None)
    return last is not None and _get_layout(last.channels, recording.clock).is_event_driven


def _read_excerpts(
    history: History[Readings], recording: Recording, start: float, end: float
) -> list[Excerpt]:
    last = next(history.read_backwards(recording.id, end), None) if start < end else None
    if last is None:
        return []
    layout = _get_layout(last.channels, recording.clock)
    length_s = EXCERPT_STEP_COUNT * layout.step_s
    spans = [(start, end)]
    if end - start > MAX_EXCERPT_COUNT * length_s:
        for first in islice(history.read_range(recording.id, start - layout.warmup_s, end), 1):
            start = max(start, float(first.times[0]))
    if end - start > MAX_EXCERPT_COUNT * length_s:
        spans = [
            (part_start, part_start + length_s)
            for part_start in np.linspace(start, end - length_s, MAX_EXCERPT_COUNT).tolist()
        ]
    return [
        Excerpt(part_start, part_end, readings)
        for part_start, part_end in spans
        for readings in merge_blocks(_read_with_warmup(history, recording, part_start, part_end, layout))
    ]


@lru_cache(maxsize=2)
def _get_layout(channels: tuple[Channel, ...], clock: Clock) -> Layout:
    return create_extractor(channels, clock).layout


def _read_with_warmup(
    history: History[Readings], recording: Recording, start: float, end: float, layout: Layout
) -> list[Readings]:
    margin_s = get_label_margin(start, end) if layout.window_s else 0.0
    first = start - margin_s - layout.warmup_s
    blocks = list(history.read_range(recording.id, first, end + margin_s))
    if not layout.is_event_driven:
        return blocks
    # Before the warm-up, the cues depend only on each sensor's last event.
    blocks[:0] = read_last_events(history, recording.id, first)
    # A sensor's first event must not split the excerpt.
    return [block.with_channels(blocks[-1].channels) for block in blocks]


def has_label_data(profile: Profile, span: Span) -> bool:
    """Return whether the history still has the span's readings."""
    with suppress(TeasenseError):
        return bool(collect_label_data(profile, span))
    return False
