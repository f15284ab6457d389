"""Handlers of the operations that report a profile's contents."""

import math

import numpy as np

from teasense.api import requests, tables, views
from teasense.api.access import ProfileAccess
from teasense.api.results import ClusterView, QuestionView
from teasense.api.views import Json
from teasense.core.errors import TeasenseError
from teasense.core.labels import Span
from teasense.recognition import questions
from teasense.recognition.advice import is_recall_optimistic, suggest_next_step
from teasense.recognition.clusters import assign_cluster_ids, describe_clusters
from teasense.recognition.cross_validation import cross_validate, load_label_windows
from teasense.recognition.label_data import get_recording
from teasense.recognition.listings import load_listings
from teasense.storage.timeline import RUN_DTYPE

RUNS_PER_PAGE = 10_000  # Keeps a page of an export under a megabyte.


def get_status(access: ProfileAccess) -> Json:
    directory = access.profile.database.directory
    with access.lock:
        status, latest, health = access.profile.get_status(), access.recogniser.latest, access.get_health()
    if latest is not None:
        status["confidence"] = round(latest.confidence, 3)
    return {"connected": False, "url": None, "profile": directory and str(directory), **status, **health}


def get_clock(access: ProfileAccess, request: requests.ClockRequest) -> Json:
    """Return the clock of a recording, by default the latest. The spans of `teach` are on this clock."""
    with access.lock:
        if request.recording is None:
            return access.recogniser.clock.to_json()
        return get_recording(access.profile, request.recording).clock.to_json()


def list_question_clocks(access: ProfileAccess) -> list[Json]:
    """Return the distinct clocks of the recordings that were asked about, newest first."""
    with access.lock:
        clocks = [listing.recording.clock for listing in load_listings(access.profile, "questions")]
    return [clock.to_json() for clock in dict.fromkeys(clocks)]


def find_recording(access: ProfileAccess, request: requests.SpansRequest) -> int | None:
    """Return the id of the recording whose questions the spans answer, if any."""
    with access.lock:
        recording = questions.find_asked_recording([Span(*row) for row in request.spans], access.profile)
    return recording.id if recording else None


def list_contexts(access: ProfileAccess) -> list[Json]:
    with access.open_reader() as profile:
        return views.build_context_views(profile)


def validate_contexts(access: ProfileAccess) -> list[Json]:
    """Return the result of `list_contexts`, with each context's validation score and `next_step`."""
    with access.clustering_lock:
        with access.open_reader() as profile:
            context_views, labels = views.build_context_views(profile), load_label_windows(profile)
        scores = cross_validate(access.copy_learner(), labels)
    layouts = {context.name: items[-1].blocks[0].layout for context, items in labels.items() if items}
    for view in context_views:
        recall, view["confused_with"] = score = scores[name := view["name"]]
        layout = layouts.get(name)
        view["next_step"] = layout and suggest_next_step(name, view["seconds"], view["labels"], score, layout)
        view["optimistic"] = layout is not None and is_recall_optimistic(layout)
        view["recall"] = None if recall is None else round(recall, 3)
    return context_views


def export_contexts(access: ProfileAccess) -> Json:
    return {"csv": tables.format_csv(tables.build_context_table(validate_contexts(access)))}


def list_clusters(access: ProfileAccess) -> list[ClusterView]:
    """Return the labelled and unlabelled clusters, longest total duration first."""
    with access.clustering_lock:
        learner, clustering, clock = access.cluster_history()
        if not clustering:
            return []
        clusters = assign_cluster_ids(
            describe_clusters(learner, clustering, clock), access.profile, access.lock
        )
    return [views.build_cluster_view(cluster, clock) for cluster in clusters]


def export_clusters(access: ProfileAccess) -> Json:
    """Return the clusters as CSV, so that the client need not load the table writer."""
    return {"csv": tables.format_csv(tables.build_cluster_table(list_clusters(access)))}


def list_questions(access: ProfileAccess, request: requests.QuestionsRequest) -> list[QuestionView]:
    """Return the spans that are most useful to label. A label on one applies to its whole cluster."""
    with access.clustering_lock:
        learner, clustering, clock = access.cluster_history()
        selected = questions.create_questions(learner, clustering, request.count) if clustering else []
    with access.lock:
        questions.store_questions(selected, access.profile)
        recording_id = latest.id if (latest := access.profile.recordings.latest) else None
        return [
            views.build_question_view(
                item, questions.list_answer_spans(item, access.profile), clock, recording_id
            )
            for item in selected
        ]


def export_questions(access: ProfileAccess, request: requests.QuestionsRequest) -> Json:
    return {"csv": tables.format_csv(tables.build_question_table(list_questions(access, request)))}


def get_cue_importance(access: ProfileAccess) -> Json:
    return views.build_importance_view(access.copy_learner())


def get_maps(access: ProfileAccess) -> Json:
    with access.clustering_lock:
        learner, clustering, _ = access.cluster_history()
        return {"contexts": list(learner.names[1:]), "maps": views.build_map_views(learner, clustering)}


def list_transitions(access: ProfileAccess) -> list[Json]:
    return views.build_transition_views(access.copy_learner())


def list_history(access: ProfileAccess, request: requests.HistoryRequest) -> list[Json]:
    """Return the latest runs of the timeline, oldest first."""
    with access.lock:
        recordings = access.profile.recordings.list_recordings()
    history: list[Json] = []
    for recording in recordings:
        if (missing_count := request.count - len(history)) <= 0:
            break
        runs, since, lookback_s = np.empty(0, RUN_DTYPE), math.inf, 60.0
        while len(runs) < missing_count and since >= recording.start:
            since, lookback_s = recording.end - lookback_s, 2 * lookback_s
            runs = access.read_runs(recording.id, since)
        rows, names = runs[-missing_count:].tolist(), access.get_context_names()
        spans = views.build_span_views([(row[0], row[1]) for row in rows], recording.clock)
        history[:0] = [
            {**span, "context": names[context], "confidence": confidence, "recording": recording.id}
            for (_, _, context, confidence), span in zip(rows, spans, strict=True)
        ]
    return history


def export_table(access: ProfileAccess, request: requests.ExportRequest) -> Json:
    """Return one page of CSV. `next` is the `page` to request next, or null after the last one."""
    if request.what == "labels":
        with access.open_reader() as profile:
            return {"csv": tables.format_csv(tables.build_label_table(profile)), "next": None}
    if request.what != "timeline":
        raise TeasenseError(f"there is no table {request.what!r}: export the timeline or the labels")
    with access.lock:
        clocks = {recording.id: recording.clock for recording in access.profile.recordings.list_recordings()}
    first_id, since = request.page or (0, -math.inf)
    blocks, capacity, next_page = [], RUNS_PER_PAGE, None
    for recording_id in sorted(key for key in clocks if key >= first_id):
        runs = access.read_runs(recording_id, since if recording_id == first_id else -math.inf, capacity)
        if len(runs):
            names = access.get_context_names()
            blocks.append(views.format_runs(runs, names, recording_id, clocks[recording_id]))
        if not (capacity := capacity - len(runs)):
            next_page = [recording_id, float(runs["end"][-1])]
            break
    text = tables.format_csv((views.RUN_HEADER, iter(blocks)))
    return {"csv": text.partition("\n")[2] if request.page else text, "next": next_page}
