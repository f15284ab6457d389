"""`discover`: the entry point for the default model and the published topic models."""

import numpy as np

from teasense.core.errors import TeasenseError
from teasense.core.readings import Int32Array
from teasense.homes.documents import THRESHOLD_S, cut_documents
from teasense.homes.event_log import Discovery, EventLog
from teasense.homes.habits import discover_habits
from teasense.homes.topics import sample_document_topics, sample_word_topics

MODELS = ("habits", "adl-tm", "lda", "btm", "rooms")
EXTRA_TOPIC_COUNT = 3  # Chen, Diethe and Flach use 12 topics for 9 rooms.


def discover(
    log: EventLog,
    model: str | None = None,
    topics: int | None = None,
    threshold_s: float | None = None,
    seed: int = 0,
) -> Discovery:
    """Assign an activity to every event. `topics` is a count; `threshold_s`, a document's minimum duration.

    `model` defaults to `habits`, or to `adl-tm` if either of those is given. `rooms` is the baseline.
    """
    has_topic_options = topics is not None or threshold_s is not None
    model = model or ("adl-tm" if has_topic_options else "habits")
    if model not in MODELS:
        raise TeasenseError(f"model must be one of {', '.join(MODELS)}; got {model!r}")
    if model in ("habits", "rooms"):
        if has_topic_options:
            raise TeasenseError(f"model {model!r} accepts neither a number of topics nor a threshold")
        return discover_habits(log) if model == "habits" else Discovery(log, tuple(log.room_names), log.rooms)
    if threshold_s is not None and not threshold_s >= 0:
        raise TeasenseError(f"threshold must be 0 s or more; got {threshold_s}")
    documents = cut_documents(log.times, log.rooms, THRESHOLD_S if threshold_s is None else threshold_s)
    event_types = 2 * log.sensors + log.on  # The vocabulary contains only the types that occur.
    words = (np.cumsum(np.bincount(event_types) > 0, dtype=np.int32) - 1)[event_types]
    corpus = words, documents, len(log.room_names) + EXTRA_TOPIC_COUNT if topics is None else topics, seed
    document_topics = (
        sample_document_topics(*corpus)
        if model == "adl-tm"
        else sample_word_topics(*corpus, use_bigrams=model == "btm")
    )
    return _name_topics(log, document_topics[documents])


def _name_topics(log: EventLog, event_topics: Int32Array) -> Discovery:
    """Name each topic after its most frequent room, with a number if the room has several topics."""
    _, activities = np.unique(event_topics, return_inverse=True)
    room_names, topic_count = log.room_names, activities.max() + 1
    counts = np.bincount(activities * len(room_names) + log.rooms, minlength=topic_count * len(room_names))
    main_rooms = [room_names[room] for room in counts.reshape(topic_count, -1).argmax(axis=1)]
    names = (
        f"{room}, topic {main_rooms[: index + 1].count(room)}" if main_rooms.count(room) > 1 else room
        for index, room in enumerate(main_rooms)
    )
    return Discovery(log, tuple(names), activities.astype(np.int32))
