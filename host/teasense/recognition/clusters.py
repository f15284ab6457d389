"""Numbers and describes the clusters in a profile's history, and stores each listing."""

from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from teasense.core.clock import Clock
from teasense.core.errors import TeasenseError
from teasense.core.labels import Span
from teasense.core.readings import Float32Array
from teasense.cues import Cue, Windows
from teasense.cues.descriptions import (
    describe_cues,
    describe_location,
    describe_time_of_day,
    distinguish_descriptions,
)
from teasense.cues.events import HOME_GROUP
from teasense.learning.clusters import (
    SUMMARY_SAMPLE_SIZE,
    ClusteringResult,
    cluster_windows,
    find_runs,
    subsample_evenly,
)
from teasense.learning.home_clusters import merge_home_clusters
from teasense.learning.learner import Learner
from teasense.recognition.listings import Listing, load_listings, store_listings
from teasense.storage import Profile
from teasense.storage.history import merge_blocks

MAX_WINDOW_COUNT = 86_400  # a day of a fast source
JOINED_WINDOW_COST = 24  # One with a home's cues counts as this many, since it is as much wider when scaled.
BLOCK_WINDOW_COUNT = 1024  # A daemon stores 30 at a time, and each block has a fixed cost.
MAX_CLUSTER_COUNT = 50  # The longest ones; users do not label more at a time.
LABELLED_VISIT_COUNT = 8  # Labelling a cluster labels its longest visits.

_NO_LOCK = nullcontext()

Visit = tuple[float, float]
type Lock = AbstractContextManager[Any]


@dataclass(frozen=True)
class Cluster:
    id: int
    context: str  # the majority decision, which is `unknown` until it is labelled
    visits: list[Visit] = field(repr=False)
    traits: str
    rows: NDArray[np.intp] = field(repr=False, compare=False)  # its windows in the `ClusteringResult`

    @property
    def seconds(self) -> float:
        return _sum_durations(self.visits)


def load_recent_windows(profile: Profile, after: float = -np.inf) -> list[Windows]:
    """Return the latest cues after time `after` whose readings are still in the history, oldest first."""
    blocks: list[Windows] = []
    unmerged: list[Windows] = []
    count, before = 0, np.inf
    for recording in profile.recordings.find_overlapping(after):
        histories = profile.readings, profile.events
        starts = [block for h in histories for block in islice(h.read_range(recording.id, after, np.inf), 1)]
        oldest = starts[0] if starts else None
        if (oldest is None and after == -np.inf) or count >= MAX_WINDOW_COUNT:
            break
        first = oldest.times[0] if oldest is not None and after == -np.inf else np.nextafter(after, np.inf)
        for block in profile.cues.read_backwards(recording.id, before):
            if count >= MAX_WINDOW_COUNT or block.times[-1] < first:
                break
            if len(part := block[(block.times >= first) & (block.times < before)]):
                unmerged.insert(0, part)
                is_joined = part.layout.window_s and part.layout.cues[-1].group == HOME_GROUP
                count += len(part) * (JOINED_WINDOW_COST if is_joined else 1)
                if sum(map(len, unmerged)) >= BLOCK_WINDOW_COUNT:
                    blocks[:0], unmerged = merge_blocks(unmerged), []
        before = min(before, recording.start)
    return [*merge_blocks(unmerged), *blocks]


def find_clusters(learner: Learner, profile: Profile) -> list[Cluster]:
    """Return the clusters of the history with their ids, by decreasing duration."""
    if not (blocks := load_recent_windows(profile)) or (latest := profile.recordings.latest) is None:
        return []
    return assign_cluster_ids(
        describe_clusters(learner, cluster_windows(learner, blocks), latest.clock), profile
    )


def describe_clusters(learner: Learner, clustering: ClusteringResult, clock: Clock) -> list[Cluster]:
    """Return the clusters of `clustering` by decreasing duration, with distinct traits and all with id 0."""
    is_home = any(cue.kind == "here" for cue in learner.inputs)
    cluster_ids = merge_home_clusters(clustering) if is_home else clustering.cluster_ids
    run_starts, run_stops = find_runs(cluster_ids, clustering.is_contiguous)
    sizes = np.bincount(cluster_ids + 1)[1:]
    peaks = np.argsort(-sizes, kind="stable")[: min(MAX_CLUSTER_COUNT, np.count_nonzero(sizes))]
    context_indices = clustering.classify_groups(
        np.where(np.isin(cluster_ids, peaks), cluster_ids, -1), len(sizes)
    )
    clusters = []
    for peak in peaks.tolist():
        is_member, rows = cluster_ids[run_starts] == peak, np.flatnonzero(cluster_ids == peak)
        starts, ends = clustering.starts[run_starts[is_member]], clustering.ends[run_stops[is_member] - 1]
        traits = describe_traits(learner.inputs, clustering, rows)
        if is_home and clock.dated:
            traits += f", {describe_time_of_day(clock.to_wall(clustering.starts[rows]))}"
        visits = list(zip(starts.tolist(), ends.tolist(), strict=True))
        clusters.append(Cluster(0, learner.names[context_indices[peak]], visits, traits, rows))
    centres = np.array([_compute_centre(clustering, cluster.rows) * clustering.gains for cluster in clusters])
    descriptions = distinguish_descriptions([cluster.traits for cluster in clusters], learner.inputs, centres)
    described = (replace(c, traits=text) for c, text in zip(clusters, descriptions, strict=True))
    return sorted(described, key=lambda cluster: -cluster.seconds)


def assign_cluster_ids(clusters: list[Cluster], profile: Profile, lock: Lock = _NO_LOCK) -> list[Cluster]:
    """Assign ids and store the listing, so that an id keeps its meaning. `lock` guards the profile."""
    clusters = number_clusters(clusters, profile, lock)
    listing = {item.id: select_longest_visits(item.visits, LABELLED_VISIT_COUNT) for item in clusters}
    store_cluster_listing(listing, profile, lock)
    return clusters


def number_clusters(clusters: list[Cluster], profile: Profile, lock: Lock) -> list[Cluster]:
    """Give each cluster the id that it has in the stored listing, or a new one."""
    with lock:
        unmatched = load_listed_clusters(profile)
        last_id = max([profile.database.get_metadata("last_cluster", 0), *unmatched])
    numbered_clusters = []
    for cluster in clusters:
        number = _find_matching_id(cluster.visits, unmatched) or (last_id := last_id + 1)
        unmatched.pop(number, None)
        numbered_clusters.append(replace(cluster, id=number))
    return numbered_clusters


def store_cluster_listing(
    listing: dict[int, list[Visit]], profile: Profile, lock: Lock, tolerance: float = 0.0
) -> None:
    """Store each id's visits, unless the stored ones lack less than the fraction `tolerance` of them."""
    with lock:
        listed, latest, database = load_listed_clusters(profile), profile.recordings.latest, profile.database
        is_similar = tolerance and all(
            _measure_overlap(visits, listed.get(number, [])) > (1 - tolerance) * _sum_durations(visits)
            for number, visits in listing.items()
        )
        if latest is None or listing == listed or is_similar:
            return
        others = [
            item
            for item in load_listings(profile, "clusters")
            if item.recording.time_base != latest.time_base
        ]
        with database.transaction():
            store_listings(profile, "clusters", [Listing(latest, list(listing.items())), *others])
            database.set_metadata(
                "last_cluster", max([database.get_metadata("last_cluster", 0), *listed, *listing])
            )


def needs_listing(profile: Profile, number: int) -> bool:
    """Return whether cluster `number` is in no stored listing. A report stores none."""
    is_listed = any(number in dict(stored.entries) for stored in load_listings(profile, "clusters"))
    return not is_listed and (
        not load_listed_clusters(profile) or number > profile.database.get_metadata("last_cluster", 0)
    )


def get_cluster_spans(profile: Profile, number: int, name: str) -> list[Span]:
    """Return the spans that labelling a cluster teaches, in the recording for which it was listed."""
    for listing in load_listings(profile, "clusters"):
        if visits := dict(listing.entries).get(number):
            return [Span(start, end, name, recording=listing.recording.id) for start, end in visits]
    raise TeasenseError(f"there is no cluster {number}: `clusters` lists them")


def load_listed_clusters(profile: Profile) -> dict[int, list[Visit]]:
    """Return each cluster's longest visits by id, as last listed for the latest recording's time base."""
    latest = profile.recordings.latest
    for listing in load_listings(profile, "clusters"):
        if latest and listing.recording.time_base == latest.time_base:
            return {number: [(start, end) for start, end in visits] for number, visits in listing.entries}
    return {}


def select_longest_visits(visits: list[Visit], count: int) -> list[Visit]:
    return sorted(sorted(visits, key=lambda visit: visit[0] - visit[1])[:count])


def _find_matching_id(visits: list[Visit], listed: dict[int, list[Visit]]) -> int | None:
    """Return the id of a listed cluster that lies mostly within `visits`."""
    matches = (
        key for key, spans in listed.items() if _measure_overlap(visits, spans) > _sum_durations(spans) / 2
    )
    return next(matches, None)


def _measure_overlap(visits: list[Visit], spans: list[Visit]) -> float:
    """Return the seconds that `visits` share with `spans`, which are few."""
    starts, ends = np.array(visits).T
    return float(
        sum(np.maximum(np.minimum(ends, end) - np.maximum(starts, start), 0).sum() for start, end in spans)
    )


def _sum_durations(visits: list[Visit]) -> float:
    return sum(end - start for start, end in visits)


def _compute_centre(clustering: ClusteringResult, rows: np.ndarray) -> Float32Array:
    centre: Float32Array = clustering.scaled[subsample_evenly(rows, SUMMARY_SAMPLE_SIZE)].mean(axis=0)
    return centre


def describe_traits(cues: list[Cue], clustering: ClusteringResult, rows: np.ndarray) -> str:
    """Describe in words the `rows` of `clustering`."""
    low, high = clustering.ranges
    centre = _compute_centre(clustering, rows)
    if location := describe_location(cues, centre):
        return location
    return describe_cues(cues, (centre - low) / np.maximum(high - low, 1e-9), (high - low) * clustering.gains)
