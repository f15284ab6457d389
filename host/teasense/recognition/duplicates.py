"""Handles a source that the profile has seen before: its new recordings replace the earlier ones."""

import math
from collections.abc import Sequence
from contextlib import suppress
from copy import copy
from dataclasses import replace
from itertools import islice
from typing import TYPE_CHECKING

from teasense.core.labels import Span, normalise_context_name
from teasense.core.readings import Readings
from teasense.core.source import SkippedInput, Source
from teasense.recognition.label_data import NoReadingsError
from teasense.storage import Profile
from teasense.storage.contents import ContentDigest
from teasense.storage.recordings import Recording

if TYPE_CHECKING:
    from teasense.recognition.recogniser import Recogniser


def find_labelled_duplicate(profile: Profile, source: Source) -> list[int]:
    """The ids of the recordings with the content of `source`, if they have labels. Only a file is read."""
    if not profile.label_store.list_contexts() or not source.metadata.is_file:
        return []
    source, digest = copy(source), ContentDigest()
    source.skipped = SkippedInput()  # type: ignore[misc]
    for item in source:
        if isinstance(item, Readings) and len(item):
            is_first_block = digest.head is None
            digest.update(item)
            if is_first_block and not (profile.contents.has_head(digest) or _list_unindexed(profile, digest)):
                return []
    recording_ids = _find_recordings(profile, digest)
    return recording_ids if any(map(profile.label_store.has_labels, recording_ids)) else []


def apply_corrections(
    recogniser: Recogniser, recording_id: int, labels: Sequence[Span]
) -> tuple[list[Span], list[tuple[Span, float]]]:
    """Teaches on the stored recording the labels that overlap its own, so that no decision uses those.

    Returns the labels that remain to be taught, and the taught ones with their seconds without readings.
    """
    label_store, time_base = (
        recogniser.profile.label_store,
        recogniser.profile.recordings.get_recording(recording_id).time_base,
    )
    remaining, uncovered = [], []
    for span in labels:
        stored = label_store.find_spans(time_base, span.start, span.end)
        if stored == [replace(span, context=normalise_context_name(span.context))]:
            continue
        if stored:
            with suppress(NoReadingsError):  # The history has lost them, and the replay brings them back.
                uncovered += recogniser.store_labels([replace(span, recording=recording_id)]).uncovered
                continue
        remaining.append(span)
    return remaining, uncovered


def replace_duplicate(recogniser: Recogniser, digest: ContentDigest, recording_ids: Sequence[int]) -> None:
    """Indexes the recordings that a replay has made, and moves into them those with the same content."""
    profile = recogniser.profile
    earlier_ids = _find_recordings(profile, digest, before_id=recording_ids[0])
    if earlier_ids:
        recogniser.save()
    with recogniser.edit_labels():
        if len(earlier_ids) == len(recording_ids):
            for earlier_id, recording_id in zip(earlier_ids, recording_ids, strict=True):
                if earlier_id != recording_id:
                    profile.replace_recording(earlier_id, recording_id)
        profile.contents.store_recordings(digest, recording_ids)


def replace_fed_duplicate(recogniser: Recogniser, recording: Recording | None) -> None:
    """Calls `replace_duplicate` for a finished recording of a stored profile, unless a replay has."""
    profile = recogniser.profile
    if recording is None or profile.database.directory is None:
        return
    # The history is hashed only if another recording has the same start and size.
    has_candidate = any(
        (other.start, other.samples) == (recording.start, recording.samples) and other.id < recording.id
        for other in profile.recordings.list_recordings()
    )
    if has_candidate and recording.id not in profile.contents.get_indexed_ids():
        digest = ContentDigest(profile.readings.read_range(recording.id, recording.start, math.inf))
        if digest.start == recording.start:  # Otherwise the history has lost its beginning.
            replace_duplicate(recogniser, digest, [recording.id])


def _find_recordings(profile: Profile, digest: ContentDigest, before_id: float = math.inf) -> list[int]:
    if recording_ids := profile.contents.find_recordings(digest):
        return recording_ids
    for recording_id in _list_unindexed(profile, digest, before_id):
        blocks = profile.readings.read_range(recording_id, digest.start, math.inf)
        if ContentDigest(blocks).get_key() == digest.get_key():
            return [recording_id]
    return []


def _list_unindexed(profile: Profile, digest: ContentDigest, before_id: float = math.inf) -> list[int]:
    """The recordings with the same first row that have no digest, such as those that a daemon made."""
    indexed_ids = profile.contents.get_indexed_ids()
    return [
        recording.id
        for recording in profile.recordings.list_recordings()
        if recording.start == digest.start and recording.id < before_id and recording.id not in indexed_ids
        for block in islice(profile.readings.read_range(recording.id, digest.start, math.inf), 1)
        if ContentDigest([block[:1]]).head == digest.head
    ]
