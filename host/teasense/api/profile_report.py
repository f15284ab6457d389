"""The figures of a profile's report. Its timelines, totals and clusters come from one revised timeline."""

import math
from typing import cast

import numpy as np

from teasense.api import time_totals
from teasense.api.access import ProfileAccess
from teasense.api.map_views import MapSnapshot
from teasense.api.page_handlers import get_live_view, get_map_snapshot
from teasense.api.requests import TimelineRequest
from teasense.api.revised_timeline import RevisedTimeline
from teasense.api.views import Json
from teasense.core.clock import DAY_S

SPANS_S = (600, 3600, DAY_S, 7 * DAY_S, 30 * DAY_S)
BIN_COUNT = 600  # Every standard span then has bins of whole seconds.


def build_report(access: ProfileAccess) -> Json:
    with access.clustering_lock:
        if access.map_snapshot:  # A cached one would be older than the totals.
            access.map_snapshot.expiry_time = 0.0
        revised = RevisedTimeline(access)
    get_map_snapshot(access)
    snapshot, live = cast(MapSnapshot, access.map_snapshot), get_live_view(access)
    summary = {key: live["status"][key] for key in ("contexts", "channels", "samples", "time")}
    terrain = snapshot.view | {"clusters": _attribute_clusters(access, revised, snapshot)}
    figures = {"signals": live["signals"], "trail": live["trail"], "terrain": terrain}
    timelines, days = _build_timelines(access, revised), time_totals.build_day_views(access, revised)
    return {"version": 1, **summary, **figures, "timelines": timelines, "days": days}


def _build_timelines(access: ProfileAccess, revised: RevisedTimeline) -> list[Json]:
    """Return a timeline for each standard span that the data fills, and one that fits all of the data."""
    with access.lock:
        if not (recordings := access.profile.recordings.find_overlapping()):
            return []
        end = max(recording.end for recording in recordings)
    # Recordings before the longest span would leave it blank.
    start = min(recording.start for recording in recordings if recording.end > end - SPANS_S[-1])
    requests = [TimelineRequest(span_s, end, BIN_COUNT) for span_s in SPANS_S if span_s < end - start]
    if len(requests) < len(SPANS_S):
        extent_s = max(end - start, 1.0)
        bin_s = 2.0 ** round(math.log2(extent_s / BIN_COUNT))
        bin_count = math.ceil(extent_s / bin_s) + 1
        requests.append(TimelineRequest(bin_count * bin_s, end, bin_count))
    return [
        view for request in requests if (view := time_totals.build_timeline_view(access, request, revised))
    ]


def _attribute_clusters(access: ProfileAccess, revised: RevisedTimeline, snapshot: MapSnapshot) -> list[Json]:
    """Give each cluster the `context` and `seconds` of its largest part in the totals, and the `others`."""
    if not snapshot.visits:
        return []
    with access.lock:
        recordings = access.profile.recordings.find_overlapping()
    times = np.concatenate(list(snapshot.visits.values()))
    curves, attributed = time_totals.load_curves(access, recordings, times.min(), times.max(), revised), []
    for cluster in snapshot.view["clusters"]:
        visits = snapshot.visits[cluster["id"]]
        totals = {name: np.diff(np.interp(visits, *curve)).sum().round(1) for name, curve in curves.items()}
        ranked = sorted(((n, float(s)) for n, s in totals.items() if s), key=lambda pair: -pair[1])
        (context, seconds), *others = ranked or [(cluster["context"], cluster["seconds"])]
        attributed.append(cluster | {"context": context, "seconds": seconds, "others": others})
    return attributed
