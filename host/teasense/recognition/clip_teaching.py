"""Stores clips as labels: one profile command, and one fit of the model."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from teasense.core.errors import TeasenseError
from teasense.core.labels import Span, normalise_context_name
from teasense.core.readings import Readings
from teasense.core.text_format import format_count
from teasense.cues import MIN_FAST_RATE_HZ
from teasense.cues.cue import WINDOW_S
from teasense.cues.windowed import ROUNDING_S
from teasense.formats.clips import ClipFile
from teasense.recognition.label_data import EXCERPT_STEP_COUNT, MAX_EXCERPT_COUNT
from teasense.recognition.leakage import SpanValues
from teasense.recognition.recogniser import Recogniser
from teasense.storage import Profile
from teasense.storage.contents import ContentDigest
from teasense.storage.label_store import Excerpt
from teasense.storage.recordings import Recording


def teach_clips(recogniser: Recogniser, files: Iterable[ClipFile]) -> str:
    """Label every clip that has a context, or none after an error, and return a summary.

    One file is in memory at a time. A clip that was taught before gets the new context, and counts once.
    """
    profile, counts = recogniser.profile, Counter[str]()
    column_roles: dict[str, bool] = {}

    def select_labelled_files() -> Iterator[ClipFile]:
        for file in files:
            column_roles.update(file.source.metadata.declared_columns)
            if any(span.context for span in file.spans):
                yield file

    def collect_labels() -> Iterator[tuple[Span, Recording, list[Excerpt]]]:
        column_values: dict[str, list[SpanValues]] = {}
        for file, readings in match_clip_channels(recogniser, select_labelled_files()):
            try:
                recording = _register_recording(profile, file)
                for span in (span for span in file.spans if span.context):
                    span = replace(span, context=normalise_context_name(span.context))
                    excerpts = _create_excerpts(readings, span)
                    for column, values in recogniser.column_guard.summarise_label(span, excerpts).items():
                        column_values.setdefault(column, []).extend(values)
                    counts[span.context.casefold()] += 1
                    yield span, recording, excerpts
            except TeasenseError as error:
                raise error.with_file(file.path) from None
        if not counts:
            raise TeasenseError("no clip has a context: give --context NAME or --label-column NAME")
        recogniser.column_guard.check_summaries(column_values)

    recogniser.end_recording()
    with recogniser.edit_labels():
        profile.label_store.add_labels(collect_labels())
        summary = f"taught {format_count(counts.total(), 'clip')} in {format_count(len(counts), 'context')}"
        profile.label_store.set_summary(summary)
        recogniser.save()  # Writes the recordings, which the fit looks up.
    recogniser.store_column_roles(column_roles)
    return summary


def match_clip_channels(
    recogniser: Recogniser, files: Iterable[ClipFile]
) -> Iterator[tuple[ClipFile, Readings]]:
    """Yield each file with its readings under the profile's names, or raise as for a recording's start."""
    checked_channels = None
    for file in files:
        recogniser.pipeline.reset(file.source.clock, file.readings.channels != checked_channels)
        try:
            readings = recogniser.pipeline.match_channels(file.readings)
        except TeasenseError as error:
            raise error.with_file(file.path) from None
        if readings.channels[-1].cue or readings.is_event_driven:
            message = "a clip needs sampled readings, not events or cues: use `teasense replay`"
            raise TeasenseError(message, file.path)
        checked_channels = file.readings.channels
        yield file, readings


def select_rows(readings: Readings, start: float, end: float) -> Readings:
    """Return the rows from `start` up to but not including `end`."""
    return readings[slice(*readings.times.searchsorted([start - ROUNDING_S, end - ROUNDING_S]))]


def _register_recording(profile: Profile, file: ClipFile) -> Recording:
    """Return the stored recording with the file's content, or a new one."""
    readings, digest = file.readings, ContentDigest([file.readings])
    for recording_id in profile.contents.find_recordings(digest)[:1]:
        if recording := profile.recordings.find_recording(recording_id):
            return recording
    recording = profile.recordings.begin_recording(file.source.clock, float(readings.times[0]))
    recording.end, recording.samples = readings.until, int(np.count_nonzero(np.isfinite(readings.values)))
    profile.contents.store_recordings(digest, [recording.id])
    return recording


def _create_excerpts(readings: Readings, span: Span) -> list[Excerpt]:
    rows, rate_hz = select_rows(readings, span.start, span.end), max(c.rate_hz for c in readings.channels)
    if not np.isfinite(rows.values).any():
        raise TeasenseError(f"the clip of {span.context!r} has no readings", line=span.line)
    is_windowed, duration_s = rate_hz >= MIN_FAST_RATE_HZ, span.end - span.start
    if is_windowed and duration_s < WINDOW_S - ROUNDING_S:
        # Repeated to fill a window. The label's span still delimits the original rows.
        repeat_count = math.ceil(WINDOW_S / duration_s)
        times = (rows.times + duration_s * np.arange(repeat_count)[:, None]).ravel()
        repeated = Readings(rows.channels, times, np.tile(rows.values, (repeat_count, 1)))
        return [Excerpt(span.start, span.start + repeat_count * duration_s, repeated)]
    length_s = EXCERPT_STEP_COUNT * (WINDOW_S if is_windowed else 1 / rate_hz)
    if duration_s <= MAX_EXCERPT_COUNT * length_s:
        return [Excerpt(span.start, span.end, rows)]
    # Spread over the rows, not over time, so that no excerpt falls in a gap.
    starts = rows.times[np.arange(MAX_EXCERPT_COUNT) * len(rows) // MAX_EXCERPT_COUNT]
    ends = np.minimum(starts + length_s, [*starts[1:], span.end])
    bounds = zip(starts.tolist(), ends.tolist(), strict=True)
    return [Excerpt(start, end, select_rows(rows, start, end)) for start, end in bounds if start < end]
