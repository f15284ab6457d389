"""Turns a home's discovered activities into the contexts of a profile."""

from collections import Counter
from os import PathLike

from teasense.core.errors import TeasenseError
from teasense.core.labels import Span
from teasense.core.source import Source
from teasense.homes.event_log import Discovery
from teasense.recognition.recogniser import Recogniser
from teasense.recognition.replay import replay

MAX_LABELS_PER_CONTEXT = 60  # The latest are taught: two months of a daily activity.
MAX_LABEL_AGE_S = 28 * 86_400.0  # Older readings may have left the profile's history.
MIN_LABEL_S = 1.0
# Discovery merges a transit into a stay in hindsight. A live decision cannot, so it is held this long.
MIN_CONTEXT_S = 30.0


def teach_discovery(profile: str | PathLike[str], source: Source, discovery: Discovery) -> list[str]:
    """Replay `source` into `profile`, teach `discovery` as one undoable command, and return the contexts."""
    with Recogniser(profile) as recogniser, recogniser.profile.database.transaction():
        if recogniser.contexts:
            raise TeasenseError(
                "the profile already has contexts, which discovered labels would contradict: "
                "give --profile a new directory",
                profile,
            )
        for _ in replay(recogniser, source):
            pass
        recogniser.teach(_select_spans(discovery))
        recogniser.set_min_context_duration(MIN_CONTEXT_S)
        return recogniser.contexts


def _select_spans(discovery: Discovery) -> list[Span]:
    segments, counts, spans = discovery.segments(), Counter[int](), []
    is_selected = segments.starts >= segments.starts[-1] - MAX_LABEL_AGE_S
    is_selected &= segments.ends - segments.starts >= MIN_LABEL_S
    columns = (
        column[is_selected][::-1].tolist() for column in (segments.starts, segments.ends, segments.activities)
    )
    for start, end, activity in zip(*columns, strict=True):
        counts[activity] += 1
        if counts[activity] <= MAX_LABELS_PER_CONTEXT:
            spans.append(Span(start, end, discovery.names[activity]))
    return spans[::-1]
