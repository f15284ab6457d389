"""Handlers of the operations that supply the live page."""

import time

from teasense.api.access import ProfileAccess
from teasense.api.map_views import MapSnapshot
from teasense.api.query_handlers import get_status
from teasense.api.recent_signals import build_signal_view
from teasense.api.views import Json, build_colour_view
from teasense.core.labels import UNKNOWN
from teasense.recognition.clusters import describe_clusters, number_clusters, store_cluster_listing

LISTING_TOLERANCE = 0.2  # Visits grow with every snapshot, and each stored listing is a write to disk.
MIN_SNAPSHOT_TTL_S = 5.0  # A map snapshot is cached for at least this long,
TTL_TO_CPU_RATIO = 60  # and for this many times its CPU time, which is about a second for a day's windows.


def get_live_view(access: ProfileAccess) -> Json:
    """Return what changes every second. `trail` refers to the snapshot `serial`, which may be `stale`."""
    with access.lock:
        readings, windows, end = access.recent_signals.refresh_buffers(access.revision)
        journal, colours = access.profile.label_store.journal, build_colour_view(access.profile)
        steps = {"undo": journal.get_undo_step(), "redo": journal.get_redo_step()}
        labels = access.recent_signals.find_labels()
    snapshot = access.map_snapshot
    return {
        **{action: step and step._asdict() for action, step in steps.items()},
        "colours": colours,
        "status": get_status(access),
        "signals": readings and build_signal_view(readings, end, labels),
        "revision": access.revision,
        "serial": snapshot and snapshot.serial,
        "stale": not snapshot or snapshot.is_stale(access.revision),
        "trail": snapshot.project_windows(windows) if snapshot and windows else None,
    }


def get_present_span(access: ProfileAccess) -> tuple[float, float]:
    """Return the span that a label without times would cover."""
    with access.lock:
        span = access.recogniser.latest_span(UNKNOWN)
    return span.start, span.end


def list_terrain(access: ProfileAccess) -> Json:
    """Return the map snapshot, and store its clusters' ids so that every interface shares them."""
    view = get_map_snapshot(access)
    listing = {cluster["id"]: cluster["to_name"] for cluster in view["clusters"]}
    store_cluster_listing(listing, access.profile, access.lock, LISTING_TOLERANCE)
    return view


def get_map_snapshot(access: ProfileAccess) -> Json:
    """Return the maps, clusters, phase space and transitions, from a cache that all clients share."""
    with access.clustering_lock:
        if (snapshot := access.map_snapshot) is None or snapshot.is_stale(access.revision):
            cpu_start, revision = time.thread_time(), access.revision
            learner, clustering, clock = access.cluster_history()
            clusters = describe_clusters(learner, clustering, clock) if clustering else []
            clusters = number_clusters(clusters, access.profile, access.lock)
            snapshot = MapSnapshot(learner, clustering, clusters, revision)
            with access.lock:
                snapshot.view["colours"] = build_colour_view(access.profile)
            ttl_s = max(MIN_SNAPSHOT_TTL_S, TTL_TO_CPU_RATIO * (time.thread_time() - cpu_start))
            snapshot.expiry_time = time.monotonic() + ttl_s
            access.map_snapshot = snapshot
        return snapshot.view
