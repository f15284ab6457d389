"""A snapshot of the clustered history for the page: clusters on the maps, and points in phase space.

The maps keep learning, so a snapshot holds its own copy of them: a trail then matches the maps as drawn.
"""

import threading
import time
from typing import Any

import numpy as np

from teasense.api import views
from teasense.core.readings import Float32Array, Int32Array
from teasense.cues import Windows
from teasense.learning.clusters import ClusteringResult, find_weighted_winners, subsample_evenly
from teasense.learning.learner import Learner
from teasense.recognition.clusters import LABELLED_VISIT_COUNT, Cluster, select_longest_visits

MAX_DRAWN_VISITS = 200
MAX_POINTS, MAX_PHASE_VALUES = 800, 60_000  # The page gets every cue, so that switching axes is instant.
LEVEL_COUNT = 500  # Quantisation steps per unit of a scaled cue.


class MapSnapshot:
    def __init__(
        self, learner: Learner, clustering: ClusteringResult | None, clusters: list[Cluster], revision: str
    ) -> None:
        self._revision, self.expiry_time = revision, 0.0  # on time.monotonic()
        self.serial = time.time_ns() // 1000  # Differs from an earlier daemon's, which a page may show.
        self._learner, self._lock = learner, threading.Lock()
        self._gains: Float32Array | None = None
        self.visits = {cluster.id: np.array(cluster.visits) for cluster in clusters}  # `view` has the latest.
        self.view: dict[str, Any] = {
            "serial": self.serial,
            "contexts": list(learner.names[1:]),
            "transitions": views.build_transition_views(learner),
            "maps": views.build_map_views(learner, clustering),
            "clusters": [],
            "phase": None,
        }
        if clustering is not None:
            self._gains, self._means = clustering.gains, clustering.means
            self._add_clustering(clustering, sorted(clusters, key=lambda cluster: cluster.id))

    def is_stale(self, revision: str) -> bool:
        return time.monotonic() > self.expiry_time or revision != self._revision

    def _add_clustering(self, clustering: ClusteringResult, clusters: list[Cluster]) -> None:
        cluster_indices = np.full(len(clustering.starts), -1, np.int32)
        for index, cluster in enumerate(clusters):
            cluster_indices[cluster.rows] = index
            visits, to_label = (
                cluster.visits[-MAX_DRAWN_VISITS:],
                select_longest_visits(cluster.visits, LABELLED_VISIT_COUNT),
            )
            summary = {
                "id": cluster.id,
                "context": cluster.context,
                "seconds": cluster.seconds,
                "traits": cluster.traits,
            }
            self.view["clusters"].append(summary | {"visits": visits, "to_name": to_label})
        for map_view, winners in zip(self.view["maps"], clustering.winners.T, strict=True):
            map_view["clusters"] = _find_majority_clusters(cluster_indices, winners, len(map_view["wins"]))
        names = [cue.name for cue in self._learner.inputs]
        point_count = min(MAX_POINTS, max(1, MAX_PHASE_VALUES // len(names)))
        rows = subsample_evenly(np.arange(len(cluster_indices)), point_count)
        points = clustering.scaled[rows]
        self.view["phase"] = {
            "cues": names,
            "telling": _select_axes(points * clustering.gains, [cue.subject for cue in self._learner.inputs]),
            "levels": LEVEL_COUNT,
            "values": _quantise_cues(points),
            "contexts": self._learner.classify_rows(points).tolist(),
            "clusters": cluster_indices[rows].tolist(),
        }

    def project_windows(self, windows: Windows) -> dict[str, Any] | None:
        """Return the windows' winning units and cues, oldest first, or None if their cue layout is newer."""
        with self._lock:
            scaled = self._learner.scale_windows(windows)
            if self._gains is None or scaled.shape[1] != len(self._gains):
                return None
            scaled = np.where(np.isfinite(scaled), scaled, self._means)
            winners = find_weighted_winners(self._learner, scaled, self._gains)
        return {"winners": winners.T.tolist(), "values": _quantise_cues(scaled)}


def _quantise_cues(scaled: Float32Array) -> Any:
    """Convert (windows, cues) scaled values to one list of integer levels per cue."""
    return np.rint(LEVEL_COUNT * scaled.T).astype(int).tolist()


def _find_majority_clusters(cluster_indices: Int32Array, winners: Int32Array, unit_count: int) -> Any:
    """Return each unit's most frequent cluster index, or -1 if it won only unclustered windows."""
    counts = np.zeros((unit_count, cluster_indices.max() + 2), np.int32)
    np.add.at(counts, (winners[cluster_indices >= 0], cluster_indices[cluster_indices >= 0] + 1), 1)
    return (counts.argmax(axis=1) - 1).tolist()


def _select_axes(points: Float32Array, subjects: list[str]) -> list[int]:
    """Return the column of largest variance, and that of another subject with the largest residual."""
    centred = points - points.mean(axis=0)
    x_values = centred[:, x_index := int(centred.var(axis=0).argmax())]
    residuals = centred - np.outer(x_values, x_values @ centred / max(float(x_values @ x_values), 1e-12))
    scores = (1e-9 + residuals.var(axis=0)) * (np.array(subjects) != subjects[x_index])
    return [x_index, int(scores.argmax())]
