"""Replays a source through a recogniser, teaching each label when its span ends."""

__lazy_modules__ = ["teasense.recognition.commands"]

import logging
import math
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import nullcontext, suppress
from dataclasses import replace

import numpy as np

from teasense.core.decisions import Decisions
from teasense.core.errors import TeasenseError
from teasense.core.labels import ProfileCommand, Span
from teasense.core.readings import Readings
from teasense.core.source import BEGIN_ACTION, Source
from teasense.cues import MIN_FAST_RATE_HZ
from teasense.cues.cue import WINDOW_S
from teasense.recognition.channel_matching import RefusedSourceError
from teasense.recognition.commands import Label, parse_command
from teasense.recognition.coverage import describe_range, describe_span, format_coverage_warnings
from teasense.recognition.duplicates import apply_corrections, find_labelled_duplicate, replace_duplicate
from teasense.recognition.label_data import NoReadingsError
from teasense.recognition.label_windows import get_label_margin
from teasense.recognition.recogniser import Recogniser
from teasense.storage.contents import ContentDigest
from teasense.storage.recordings import Recording

REFIT_INTERVAL_S = 24 * 3600.0  # Of an event source's model. Its forest's leaves follow each label at once.
REFUSED_ROWS = "rows whose channels the profile refuses"

log = logging.getLogger("teasense")


def replay(recogniser: Recogniser, source: Source, labels: Sequence[Span] = ()) -> Iterator[Decisions]:
    """Yield the decisions for `source`, fed as a new recording that replaces any with the same content.

    A label that partly lacks readings, starts after the recording ends, or is on an event source, is logged.
    Any other label without readings is an error, as it is if no label has readings.
    """
    learner, classifier = recogniser.learner, recogniser.learner.event_classifier
    classifier.refit_interval_s = REFIT_INTERVAL_S if labels else 0.0
    channels = source.metadata.channels
    is_home = bool(channels) and not any(channel.rate_hz for channel in channels)
    learner.trains_maps = not recogniser.is_disposable
    learner.updates_home_maps = learner.trains_maps or not is_home
    try:
        with recogniser.defer_refits() if labels else nullcontext():
            yield from _replay_source(recogniser, source, labels)
    finally:
        classifier.refit_interval_s, learner.trains_maps, learner.updates_home_maps = 0.0, True, True


def _replay_source(recogniser: Recogniser, source: Source, labels: Sequence[Span]) -> Iterator[Decisions]:
    labels = [span.resolve_times(source.clock.from_wall) for span in labels]
    recogniser.store_column_roles(recogniser.column_guard.check_source(source, labels))
    previous_decision = recogniser.latest
    profile, digest = recogniser.profile, ContentDigest()
    has_commands = profile.label_store.list_contexts() and source.metadata.read_commands()
    duplicate_ids = find_labelled_duplicate(profile, source) if labels or has_commands else []
    remaining, uncovered = (
        apply_corrections(recogniser, duplicate_ids[0], labels) if len(duplicate_ids) == 1 else (labels, [])
    )
    previous = profile.recordings.latest

    def teach_label(span: Span) -> None:
        # Until the first row has been fed, seconds would refer to the previous recording.
        if source.clock.dated or profile.recordings.latest is not previous:
            with suppress(NoReadingsError):
                uncovered.extend(recogniser.store_labels([span]).uncovered)
                return
        uncovered.append((span, math.inf))

    recogniser.begin(source.clock)
    pending = deque(sorted(remaining, key=lambda span: span.end))
    latest_time = -math.inf
    jump_ends = {found.end for found in source.metadata.discontinuities if found.is_jump or found.is_outage}
    for item in source:
        if isinstance(item, ProfileCommand):
            if item.action == BEGIN_ACTION:
                recogniser.begin(source.clock)
                if "mix" in item.arguments:
                    recogniser.pipeline.start_mix(**item.arguments["mix"])
            elif not duplicate_ids:  # Otherwise the profile has already executed this capture's commands.
                recogniser.execute_command(item)
            continue
        if not recogniser.is_disposable:
            digest.update(item)
        if jump_ends and item.times[0] in jump_ends:  # A clock jump or an outage starts a new recording.
            jump_ends.remove(item.times[0])
            while pending and pending[0].start <= latest_time and pending[0].end < item.times[0]:
                teach_label(pending.popleft())
            recogniser.begin(source.clock)
        try:
            recogniser.check_channels(item)
        except RefusedSourceError:
            if latest_time == -math.inf:
                raise
            source.skipped.add(REFUSED_ROWS, len(item))  # The daemon skipped them too.
            continue
        latest_time = max(item.times.max(initial=latest_time), item.until)
        blocks, first_row = [], 0
        if pending and pending[0].end <= latest_time:
            running_times = np.maximum.accumulate(item.times)
            while pending and (teach_time := _get_teach_time(pending[0], item)) <= latest_time:
                stop_row = max(first_row, int(running_times.searchsorted(teach_time)))
                blocks.append(recogniser.feed(replace(item[first_row:stop_row], until=teach_time)))
                teach_label(pending.popleft())
                first_row = stop_row
            item = replace(item[first_row:], until=item.until)
        yield Decisions.concatenate([*blocks, recogniser.feed(item)])

    if recogniser.latest is previous_decision:
        raise TeasenseError(f"the recording gives no decision: it has no complete window of {WINDOW_S:g} s")
    for span in pending:
        teach_label(span)
    recogniser.scan_for_novelty()
    recordings = [
        recording
        for recording in profile.recordings.list_recordings()
        if recording.id > (previous.id if previous else 0)
    ]
    if recordings and digest.head:
        replace_duplicate(recogniser, digest, sorted(recording.id for recording in recordings))
    layout = recogniser.pipeline.layout
    _report_uncovered(uncovered, len(labels), recordings, bool(layout and layout.is_event_driven))


def _report_uncovered(
    uncovered: Sequence[tuple[Span, float]],
    label_count: int,
    recordings: Sequence[Recording],
    is_event_source: bool,
) -> None:
    untaught = [span for span, missing_s in uncovered if math.isinf(missing_s)]
    if untaught and not recordings:
        raise TeasenseError("there is nothing to name: the recording has no readings", line=untaught[0].line)
    for span in untaught:
        is_required = not is_event_source and span.start < max(recording.end for recording in recordings)
        if len(untaught) == label_count or is_required:
            span_text = describe_span(recordings[0].clock, span.start, span.end)
            message = f"too few readings {span_text}: {describe_range(recordings)}"
            is_inside = span.end > min(r.start for r in recordings) and span.start < recordings[0].end
            raise TeasenseError(
                message + ", but the span is too short or in a gap" * is_inside, line=span.line
            )
    for warning in format_coverage_warnings(uncovered, recordings):
        log.warning("%s", warning)


def list_taught_spans(source: Source, labels: Sequence[Span]) -> list[Span]:
    """Return every span that `replay` will teach: `labels`, and those in a capture's commands."""
    spans = list(labels)
    for command in source.metadata.read_commands():
        with suppress(TeasenseError):  # `replay` reports an invalid command when it reaches it.
            if isinstance(parsed := parse_command(command), Label):
                spans += parsed.to_spans()
    return spans


def _get_teach_time(span: Span, readings: Readings) -> float:
    is_windowed = max(channel.rate_hz for channel in readings.channels) >= MIN_FAST_RATE_HZ
    return span.end + is_windowed * get_label_margin(span.start, span.end)
