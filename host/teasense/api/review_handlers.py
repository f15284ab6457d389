"""Handlers of the operations that check teaching: label lists, label previews and explanations."""

import math
from collections import defaultdict

from teasense.api import requests, views
from teasense.api.access import ProfileAccess
from teasense.api.time_parsing import get_current_time, parse_time
from teasense.api.views import Json
from teasense.core.errors import TeasenseError
from teasense.core.labels import UNKNOWN, Span, measure_covered_seconds
from teasense.recognition.cross_validation import load_label_windows
from teasense.recognition.explanation import explain_windows, find_nearest_labels, load_moment
from teasense.recognition.label_data import NoReadingsError, collect_label_data, get_recording


def list_labels(access: ProfileAccess, request: requests.LabelsRequest) -> list[Json]:
    """Return the labels of one context or of all, or the one with `id`, oldest first."""
    with access.open_reader() as profile:
        store = profile.label_store
        if request.id is not None:
            return views.build_label_views(profile, [store.get_label(request.id)])
        context = None if request.name is None else store.get_context(request.name)
        return views.build_label_views(profile, store.list_labels(context))


def preview_labels(access: ProfileAccess, request: requests.PreviewRequest) -> Json:
    """Return the spans that `teach` would store with `exact`, and the seconds that they override."""
    spans = [Span(start, end, UNKNOWN, recording=request.recording) for start, end in request.spans]
    overridden_s = defaultdict[str, float](float)
    with access.lock:
        time_base = get_recording(access.profile, request.recording).time_base
        if len(spans) == 1:  # Several spans are a cluster's visits, which have readings.
            spans = [_clip_to_readings(access, spans[0])]
        for span in spans:
            for other in access.profile.label_store.find_spans(time_base, span.start, span.end):
                overridden_s[other.context] += min(span.end, other.end) - max(span.start, other.start)
    return {
        "spans": [[span.start, span.end] for span in spans],
        "seconds": measure_covered_seconds(spans),
        "overridden": list(overridden_s.items()),
    }


def explain_moment(access: ProfileAccess, request: requests.MomentRequest) -> Json:
    """Return the decision that was `recorded` at a time, and the present model's, with its reasons."""
    with access.lock:
        profile = access.profile
        newest = get_recording(profile, request.recording)
        time = newest.end
        if request.time is not None:
            time = parse_time(request.time, newest.clock, get_current_time(newest.clock, newest.end))
        recording, windows = load_moment(profile, newest, time)
        decision_time = float(windows.times[-1])
        runs = list(
            profile.timeline.iterate_runs(
                recording.id, decision_time, math.nextafter(decision_time, math.inf)
            )
        )
        labelled = profile.label_store.find_spans(recording.time_base, time, math.nextafter(time, math.inf))
    view: Json = {
        "time": recording.clock.format([time])[0],
        "time_s": time,
        "recorded": runs[-1].context if runs else None,
        "labelled": labelled[-1].context if labelled else None,
    }
    if not (learner := access.copy_learner()).contexts:
        return view | {
            "context": UNKNOWN,
            "confidence": None,
            "novelty": None,
            "rival": None,
            "cues": [],
            "labels": [],
        }
    explanation = explain_windows(learner, windows)
    with access.clustering_lock, access.open_reader() as profile:
        candidates = load_label_windows(profile, explanation.nearest_contexts).values()
        nearest = find_nearest_labels(
            learner, explanation.row, (item for items in candidates for item in items)
        )
        label_views = views.build_label_views(profile, [label for label, _ in nearest])
    return view | {
        "context": explanation.context,
        "confidence": None if explanation.context == UNKNOWN else round(explanation.confidence, 3),
        "novelty": round(explanation.novelty, 3) if math.isfinite(explanation.novelty) else None,
        "rival": explanation.rival,
        "cues": [cue._asdict() for cue in explanation.cues],
        "labels": [
            label_view | {"distance": round(distance, 2)}
            for label_view, (_, distance) in zip(label_views, nearest, strict=True)
        ],
    }


def _clip_to_readings(access: ProfileAccess, span: Span) -> Span:
    try:
        return collect_label_data(access.profile, span).span
    except NoReadingsError:
        raise TeasenseError("this stretch has no readings, so there is nothing to name") from None
    except TeasenseError:
        raise TeasenseError("this stretch has too few readings to name: select a longer one") from None
