"""Time spent in each context, per timeline bin and per day."""

import math
from itertools import groupby
from operator import attrgetter

import numpy as np

from teasense.api.access import ProfileAccess
from teasense.api.requests import TimelineRequest
from teasense.api.revised_timeline import RevisedTimeline
from teasense.api.views import Json
from teasense.core.clock import DAY_S
from teasense.core.readings import Float64Array
from teasense.recognition.label_data import get_recording
from teasense.storage.recordings import Recording
from teasense.storage.timeline import RUN_DTYPE

MAX_DRAWN_LABELS = 1000
BINS_PER_DAY = 144  # ten minutes each
DAYS_PER_BATCH = 16  # Two weeks can hold 70,000 runs, and a year's would take 150 MB.
MAX_BATCHES = 500  # Bounds the work when a clock step leaves decades of empty days.

# Per context: run edges, and the cumulative seconds at each edge.
Curves = dict[str, tuple[Float64Array, Float64Array]]


def _bin_durations(curves: Curves, edges: Float64Array) -> dict[str, Float64Array]:
    """Return the seconds per bin of each context that occurs between `edges`."""
    seconds = {name: np.diff(np.interp(edges, *curve)) for name, curve in curves.items()}
    return {name: durations for name, durations in seconds.items() if durations.any()}


def compute_bin_edges(request: TimelineRequest, now: float, bin_count: int) -> Float64Array:
    """Bins are aligned to absolute time, or a scrolling plot would flicker."""
    width_s = request.span_s / bin_count
    last_bin = math.ceil((now if request.end is None else request.end) / width_s)
    return np.arange(last_bin - bin_count, last_bin + 1, dtype=np.float64) * width_s


def build_timeline_view(
    access: ProfileAccess, request: TimelineRequest, revised: RevisedTimeline | None = None
) -> Json | None:
    """Return each context's percentage of every bin in the `span_s` before `end` (default: the present)."""
    span_s, width_s = request.span_s, request.span_s / request.bins
    with access.lock:
        if (latest := access.profile.recordings.latest) is None:
            return None
        target = get_recording(access.profile, request.recording)
        recordings = access.profile.recordings.find_overlapping(newest=target)
        clock, now = target.clock, target.end
    edges = compute_bin_edges(request, now, request.bins)
    with access.open_reader() as profile:
        labels = profile.label_store.find_effective_labels(
            target.time_base, edges[0], edges[-1], MAX_DRAWN_LABELS
        )
    seconds = _bin_durations(load_curves(access, recordings, edges[0], edges[-1], revised), edges)
    offsets = np.rint(clock.to_wall(edges) - edges)
    changes = np.flatnonzero(np.diff(offsets, prepend=np.inf))
    return {
        "start": edges[0],
        "end": edges[-1],
        "span_s": span_s,
        "first": min(recording.start for recording in recordings),
        "now": now,
        "recording": target.id,
        "is_latest": target.time_base == latest.time_base,
        "dated": clock.dated,
        "offsets": np.column_stack([edges, offsets])[changes].tolist(),
        "shares": [[name, np.rint(100 * s / width_s).astype(int).tolist()] for name, s in seconds.items()],
        "labels": [[label.span.start, label.span.end, label.span.context, label.id] for label in labels],
    }


def build_day_views(access: ProfileAccess, revised: RevisedTimeline) -> list[Json]:
    """Return totals for each day that has decisions. An undated recording numbers its own days."""
    with access.lock:
        recordings = [
            recording for recording in access.profile.recordings.list_recordings() if recording.id > 0
        ]
    get_time_base = attrgetter("time_base")
    days = []
    for _, group in groupby(sorted(recordings, key=get_time_base), get_time_base):
        members = list(group)
        clock = members[0].clock
        times = [min(r.start for r in members), max(r.end for r in members) + DAY_S]
        first_day, last_day = clock.to_wall(times) // DAY_S
        batch_size = max(DAYS_PER_BATCH, (last_day - first_day) // MAX_BATCHES)
        for batch_start in np.arange(first_day, last_day + 1, batch_size):
            day_numbers = np.arange(batch_start, min(batch_start + batch_size, last_day + 1))
            for day in _build_day_batch(access, members, day_numbers, revised):
                days.append(day if clock.dated else day | {"recording": members[0].id})
    return days


def _build_day_batch(
    access: ProfileAccess, recordings: list[Recording], day_numbers: Float64Array, revised: RevisedTimeline
) -> list[Json]:
    """Return the days' views. Bins follow the wall clock, so a 23 or 25 h day has empty or longer ones."""
    clock = recordings[0].clock
    midnights = clock.from_wall(np.append(day_numbers, day_numbers[-1] + 1) * DAY_S)
    curves = load_curves(access, recordings, midnights[0], midnights[-1], revised)
    day_numbers = day_numbers[sum(_bin_durations(curves, midnights).values(), np.zeros(len(day_numbers))) > 0]
    if not len(day_numbers):
        return []
    edges = clock.from_wall((day_numbers[:, None] + np.arange(BINS_PER_DAY + 1) / BINS_PER_DAY) * DAY_S)
    edges = np.minimum.accumulate(edges.ravel()[::-1])[::-1]
    seconds = _bin_durations(curves, np.append(edges, edges[-1:]))
    table = np.array(list(seconds.values())).reshape(len(seconds), len(day_numbers), -1)[..., :BINS_PER_DAY]
    days = []
    for day_number, bins in zip(day_numbers.astype(int).tolist(), table.swapaxes(0, 1), strict=True):
        occurring = bins.any(axis=1)
        names = [name for name, occurs in zip(seconds, occurring, strict=True) if occurs]
        days.append(
            {"day": str(np.datetime64(day_number, "D")) if clock.dated else day_number + 1}
            | {"seconds": list(zip(names, bins[occurring].sum(axis=1).round(1).tolist(), strict=True))}
            | {"mostly": np.where(bins.any(axis=0), bins[occurring].argmax(axis=0), -1).tolist()}
        )
    return days


def load_curves(
    access: ProfileAccess,
    recordings: list[Recording],
    start: float,
    end: float,
    revised: RevisedTimeline | None,
) -> Curves:
    """Load `recordings`, which share a time base, newest first. Where two overlap, the newer counts."""
    overlapping = [r for r in recordings if r.start < end and r.end + DAY_S > start]
    with access.open_reader() as profile:
        stored = [profile.timeline.load_run_array(recording.id, start, end) for recording in overlapping]
    with access.lock:
        timeline = access.profile.timeline
        for index, (recording, runs) in enumerate(zip(overlapping, stored, strict=True)):
            if not index or timeline.has_unsaved(recording.id):  # The last stored run may have been extended.
                since = runs["start"][-1] if len(runs) else start
                stored[index] = np.append(runs[:-1], timeline.load_run_array(recording.id, since, end))
    extents = np.array([(recording.start, recording.end) for recording in overlapping]).reshape(-1, 2)
    for index, recording in enumerate(overlapping):
        if revised:
            stored[index] = revised.replace_decisions(recording.id, stored[index], start, end)
        newer = extents[:index]
        for extent in newer[(newer[:, 0] < recording.end) & (newer[:, 1] > recording.start)]:
            stored[index] = _subtract_interval(stored[index], *extent)
    runs = np.concatenate([np.empty(0, RUN_DTYPE), *stored])
    order = runs["start"].argsort(kind="stable")
    runs = runs[order]
    ends, next_starts = runs["end"][:-1], runs["start"][1:]
    np.minimum(ends, next_starts, out=ends)
    if revised:
        runs = revised.apply_labels(recordings[0].time_base, runs)
    return _accumulate_runs(runs, access.get_context_names())


def _subtract_interval(runs: np.ndarray, start: float, end: float) -> np.ndarray:
    is_before, is_after = runs["start"] < start, runs["end"] > end
    before, after = runs[is_before], runs[is_after]
    ends, starts = before["end"], after["start"]
    np.minimum(ends, start, out=ends)
    np.maximum(starts, end, out=starts)
    return np.append(before, after)


def _accumulate_runs(runs: np.ndarray, names: dict[int, str]) -> Curves:
    """Build one curve per distinct name: merged contexts have several ids but one name."""
    distinct = list(dict.fromkeys(names.values()))
    name_indices = np.zeros(max(names) - min(names) + 1, np.int32)  # Negative ids index from the end.
    name_indices[list(names)] = [distinct.index(name) for name in names.values()]
    run_indices, curves = name_indices[runs["context"]], {}
    for index in np.unique(run_indices).tolist():
        context_runs = runs[run_indices == index]
        totals = np.append(0, np.cumsum(context_runs["end"] - context_runs["start"]))
        edges = np.column_stack([context_runs["start"], context_runs["end"]]).ravel()
        curves[distinct[index]] = edges, totals.repeat(2)[1:-1]
    return curves
