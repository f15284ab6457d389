"""Converts the contents of a profile and its learner to JSON values."""

from collections.abc import Sequence
from itertools import groupby
from typing import Any

import numpy as np

from teasense.api.results import ClusterView, MapView, QuestionView, SpanView
from teasense.core.clock import Clock
from teasense.core.labels import Span, measure_covered_seconds
from teasense.formats.csv_writer import Cells
from teasense.learning.clusters import ClusteringResult
from teasense.learning.cue_importance import compute_cue_importances, find_drifting_channels
from teasense.learning.learner import Learner
from teasense.recognition.clusters import Cluster, Visit
from teasense.recognition.questions import Question
from teasense.storage import Profile
from teasense.storage.label_store import Label

MAX_LISTED_SPANS = 20
RUN_HEADER = ["start", "end", "context", "confidence", "recording"]

Json = dict[str, Any]


def build_span_views(spans: Sequence[tuple[float, float]], clock: Clock) -> list[SpanView]:
    texts = clock.format(spans)
    return [
        {"start": texts[2 * row], "end": texts[2 * row + 1], "start_s": start, "end_s": end}
        for row, (start, end) in enumerate(spans)
    ]


def format_runs(runs: np.ndarray, names: dict[int, str], recording_id: int, clock: Clock) -> list[Cells]:
    """Return the columns of RUN_HEADER. Times and confidences repeat, so each value is formatted once."""
    times, edges = np.unique(np.append(runs["start"], runs["end"]), return_inverse=True)
    starts, ends = np.array(clock.format(times), object)[edges].reshape(2, -1).tolist()
    contexts = list(map(names.__getitem__, runs["context"].tolist()))
    levels, level_indices = np.unique(runs["confidence"].round(3), return_inverse=True)
    confidences = np.array([f"{level:g}" for level in levels.tolist()], object)[level_indices].tolist()
    return [starts, ends, contexts, confidences, [str(recording_id)] * len(runs)]


def build_cluster_view(cluster: Cluster, clock: Clock) -> ClusterView:
    return {
        "id": cluster.id,
        "context": cluster.context,
        "seconds": cluster.seconds,
        "traits": cluster.traits,
        "visits": len(cluster.visits),
        "latest_visits": build_span_views(cluster.visits[-MAX_LISTED_SPANS:], clock),
    }


def build_question_view(
    question: Question, spans: list[Visit], clock: Clock, recording_id: int | None
) -> QuestionView:
    return {
        **build_span_views([(question.start, question.end)], clock)[0],
        "guess": question.guess,
        "traits": question.traits,
        "cluster_s": question.cluster_s,
        "spans": spans,
        "recording": recording_id,
    }


def build_importance_view(learner: Learner) -> Json:
    """Return the cues that distinguish each context, and the channels that only drift."""
    contexts = [
        {"name": name, "cues": [{"cue": r.cue, "share": r.share, "higher": r.higher} for r in ranking]}
        for name, ranking in compute_cue_importances(learner).items()
    ]
    return {"contexts": contexts, "drifting": find_drifting_channels(learner)}


def build_context_views(profile: Profile) -> list[Json]:
    clocks = {entry.id: entry.clock for entry in profile.recordings.list_recordings()}
    labels_by_name: dict[str, list[Label]] = {
        context.name: [] for context in profile.label_store.list_contexts()
    }
    for label in profile.label_store.get_effective_labels():
        labels_by_name[label.span.context].append(label)
    views = []
    for name, labels in labels_by_name.items():
        if labels:
            groups, last = groupby(labels, lambda label: label.time_base), labels[-1]
            seconds = sum(measure_covered_seconds([label.span for label in group]) for _, group in groups)
            [latest] = build_span_views([(last.span.start, last.span.end)], clocks[last.recording])
            views.append({"name": name, "labels": len(labels), "seconds": seconds, "latest_label": latest})
    return views


def build_label_views(profile: Profile, labels: Sequence[Label]) -> list[Json]:
    """Describe `labels`. `effective_s` excludes the seconds that later labels override."""
    clocks = {entry.id: entry.clock for entry in profile.recordings.list_recordings()}
    latest = profile.recordings.latest
    label_views = []
    for label, corrections in zip(labels, profile.label_store.find_corrections(labels), strict=True):
        start, end, name = label.span.start, label.span.end, label.span.context
        overridden_s = measure_covered_seconds(Span(max(a, start), min(b, end), name) for a, b in corrections)
        label_views.append(
            {
                **build_span_views([(start, end)], clocks[label.recording])[0],
                "id": label.id,
                "context": name,
                "recording": label.recording,
                "on_timeline": latest is not None and label.time_base == latest.time_base,
                "effective_s": end - start - overridden_s,
            }
        )
    return label_views


def build_colour_view(profile: Profile) -> list[tuple[str, int]]:
    return list(profile.label_store.get_colour_indices().items())


def build_map_views(learner: Learner, clustering: ClusteringResult | None) -> list[MapView]:
    """Describe each map. A unit's context is that of its prototype, or else of most windows that it won."""
    indices = {key: index for index, key in enumerate(learner.supervisor.context_ids)}
    views: list[MapView] = []
    for map_index, cue_map in enumerate(learner.hierarchy.maps):
        som = cue_map.som
        unit_contexts, wins = np.zeros(som.unit_count, np.int32), np.zeros(som.unit_count, np.intp)
        if clustering is not None:
            winners = clustering.winners[:, map_index]
            wins = np.bincount(winners, minlength=som.unit_count)
            unit_contexts = clustering.classify_groups(
                np.where(som.pinned[winners], -1, winners), som.unit_count
            )
        for context, units in learner.hierarchy.get_pinned_units(map_index).items():
            unit_contexts[units] = indices[context]
        views.append(
            {
                "name": cue_map.name,
                "rows": som.rows,
                "columns": som.cols,
                "contexts": [learner.names[i] for i in unit_contexts],
                "anchored": som.pinned.tolist(),
                "wins": wins.tolist(),
                "latest": None if clustering is None else int(clustering.winners[-1, map_index]),
            }
        )
    return views


def build_transition_views(learner: Learner) -> list[Json]:
    """Return each context's transitions, most frequent first. Counts decay, so they are fractional."""
    supervisor, names = learner.supervisor, learner.names
    counts = supervisor.counts * (1 - np.eye(len(names)))
    totals = counts + supervisor.priors
    pairs = sorted(np.argwhere(totals).tolist(), key=lambda pair: (pair[0], -totals[*pair]))
    return [
        {
            "from": names[source],
            "to": names[target],
            "count": float(counts[source, target]),
            "prior": float(supervisor.priors[source, target]),
            "share": float(totals[source, target] / totals[source].sum()),
        }
        for source, target in pairs
    ]
