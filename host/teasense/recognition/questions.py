"""Selects spans to ask about, and stores them so that an answer can label a whole cluster."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from teasense.core.errors import TeasenseError
from teasense.core.labels import Span
from teasense.learning.clusters import ClusteringResult
from teasense.learning.learner import Learner
from teasense.learning.questions import select_questions
from teasense.recognition.clusters import Visit, describe_traits, select_longest_visits
from teasense.recognition.label_data import get_recording, has_label_data
from teasense.recognition.listings import Listing, load_listings, store_listings
from teasense.storage import Profile
from teasense.storage.recordings import Recording

MAX_QUESTIONS = 100
LABELLED_VISIT_COUNT = 3  # Besides the question's own span. More add label errors and no recall.
TIME_TOLERANCE_S = 0.01  # A spreadsheet may round the times of an answer.


@dataclass(frozen=True)
class Question:
    start: float
    end: float
    guess: str  # the current decision
    traits: str
    visits: list[Visit] = field(repr=False)  # of its cluster

    @property
    def cluster_s(self) -> float:
        return sum(end - start for start, end in self.visits)


def create_questions(learner: Learner, clustering: ClusteringResult, count: int) -> list[Question]:
    """Return up to `count` questions, by decreasing value of their answer."""
    questions = []
    for choice in select_questions(clustering, learner.get_prototypes(), min(count, MAX_QUESTIONS)):
        rows = np.arange(choice.start, choice.stop)
        guess = learner.names[np.bincount(learner.classify_rows(clustering.scaled[rows])).argmax()]
        asked, *visits = (
            (float(clustering.starts[first]), float(clustering.ends[stop - 1]))
            for first, stop in [(choice.start, choice.stop), *choice.visits]
        )
        questions.append(Question(*asked, guess, describe_traits(learner.inputs, clustering, rows), visits))
    return questions


def list_answer_spans(question: Question, profile: Profile) -> list[Visit]:
    """Return the spans that an answer labels: the question's, and its cluster's unlabelled visits."""
    time_base = get_recording(profile, None).time_base
    visits = [
        (start, end)
        for start, end in select_longest_visits(question.visits, LABELLED_VISIT_COUNT)
        if not profile.label_store.find_spans(time_base, start, end)
    ]
    is_covered = any(start <= question.start and question.end <= end for start, end in visits)
    return visits if is_covered else sorted([*visits, (question.start, question.end)])


def store_questions(questions: Sequence[Question], profile: Profile) -> None:
    entries = [
        [item.start, item.end, list(map(list, select_longest_visits(item.visits, LABELLED_VISIT_COUNT)))]
        for item in questions
    ]
    if (latest := profile.recordings.latest) is not None:
        listing = Listing(latest, entries)
        earlier = [item for item in load_listings(profile, "questions") if item != listing]
        store_listings(profile, "questions", [listing, *earlier])


def find_asked_recording(spans: Sequence[Span], profile: Profile) -> Recording | None:
    """The recording whose questions `spans` answer, or None if they are ordinary labels.

    Answers repeat the times of their questions. Raises TeasenseError if that leaves several recordings.
    """
    latest, listings = profile.recordings.latest, load_listings(profile, "questions")
    if latest is None or not spans:
        return None
    exact = [item for item in listings if all(_matches_question(span, item) for span in spans)]
    if exact:
        alternatives = [item for item in exact[1:] if _is_unanswered(item, spans, profile)]
        candidates = [item.recording for item in (exact[0], *alternatives)]
    else:
        edited = [item for item in listings if 2 * sum(_shares_edge(s, item) for s in spans) >= len(spans)]
        if edited and edited[0].recording.time_base == latest.time_base:
            return None
        candidates = [latest, *(item.recording for item in edited if _is_unanswered(item, spans, profile))]
    distinct = {recording.time_base: recording.id for recording in reversed(candidates)}
    if len(distinct) > 1:
        choices = " or ".join(f"--recording {number}" for number in sorted(distinct.values()))
        raise TeasenseError(
            "these times match questions about an earlier recording, so it is ambiguous which one they "
            f"label: give {choices} (the latest is {latest.id})"
        )
    return candidates[0] if exact else None


def format_question_warnings(spans: Sequence[Span], profile: Profile) -> list[str]:
    """Warn of labels on the latest recording that match an open question about another recording."""
    latest = get_recording(profile, None)
    for listing in load_listings(profile, "questions"):
        if listing.recording.time_base != latest.time_base:
            repeated = [span for span in spans if span.recording is None and _matches_question(span, listing)]
            if repeated and _is_unanswered(listing, repeated, profile):
                number = listing.recording.id
                return [
                    f"the latest recording was labelled, but a question about recording {number} has the "
                    f"same times: to answer it, undo and give `teasense label` --recording {number}"
                ]
    return []


def assign_recording(spans: Sequence[Span], profile: Profile) -> list[Span]:
    """Return `spans` with the `recording` whose questions they answer, unless they specify one."""
    if any(span.recording is not None for span in spans):
        return list(spans)
    asked = find_asked_recording(spans, profile)
    return [replace(span, recording=asked.id) for span in spans] if asked else list(spans)


def add_cluster_visits(spans: Sequence[Span], profile: Profile) -> list[Span]:
    """Return `spans`, preceded by the cluster visits of each that mostly overlaps a question.

    A visit that overlaps a label of another context, in `spans` or stored, is omitted.
    """
    if not spans or not (listings := load_listings(profile, "questions")):
        return list(spans)
    time_base = get_recording(profile, spans[0].recording).time_base
    listings = [item for item in listings if item.recording.time_base == time_base]
    exact = [item for item in listings if all(_matches_question(span, item) for span in spans)]
    added = [
        replace(span, start=start, end=end)
        for listing in (exact or listings)[:1]
        for span in spans
        if span.recording == spans[0].recording
        for first, last, visits in listing.entries
        if _overlaps_mostly(span, first, last)
        for start, end in visits
    ]
    if not added:
        return list(spans)
    labelled = [
        *spans,
        *(item.span for item in profile.label_store.get_effective_labels() if item.time_base == time_base),
    ]
    unlabelled = [visit for visit in added if not any(_has_conflict(visit, other) for other in labelled)]
    return [*(visit for visit in unlabelled if has_label_data(profile, visit)), *spans]


def _overlaps_mostly(span: Span, first: float, last: float) -> bool:
    return min(span.end, last) - max(span.start, first) > max(span.end - span.start, last - first) / 2


def _matches_question(span: Span, listing: Listing) -> bool:
    return any(
        max(abs(span.start - first), abs(span.end - last)) <= TIME_TOLERANCE_S
        for first, last, _ in listing.entries
    )


def _shares_edge(span: Span, listing: Listing) -> bool:
    """Whether `span` is one of the questions, with at most one of its ends moved."""
    return any(
        min(abs(span.start - first), abs(span.end - last)) <= TIME_TOLERANCE_S
        and _overlaps_mostly(span, first, last)
        for first, last, _ in listing.entries
    )


def _is_unanswered(listing: Listing, spans: Sequence[Span], profile: Profile) -> bool:
    """Whether one of `spans` matches a question whose time has no label yet."""
    return any(
        _shares_edge(span, listing)
        and not profile.label_store.find_spans(listing.recording.time_base, span.start, span.end)
        for span in spans
    )


def _has_conflict(a: Span, b: Span) -> bool:
    return a.start < b.end and b.start < a.end and a.context.casefold() != b.context.casefold()
