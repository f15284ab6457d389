"""Merges the clusters into which one activity of a home falls.

The silence, the stay's duration and the time of day all change during one activity, so its windows lie along
a path with many density peaks.
"""

from collections import Counter

import numpy as np

from teasense.core.readings import Int32Array
from teasense.learning.clusters import ClusteringResult, find_runs

MIN_SUCCESSION_FRACTION = 0.5  # of a cluster's visits


def merge_home_clusters(clustering: ClusteringResult) -> Int32Array:
    """Return each window's cluster, or -1.

    Clusters of one room and one decision are merged if that decision is a context, or if most visits of one
    adjoin the other within a stay.
    """
    ids = clustering.cluster_ids
    if (cluster_count := int(ids.max()) + 1) < 2:
        return ids
    columns = [column for column, cue in enumerate(clustering.learner.inputs) if cue.kind == "here"]
    rooms = clustering.scaled[:, columns].argmax(axis=1).astype(np.int32)
    room_counts = np.zeros((cluster_count + 1, len(columns)), np.int32)
    np.add.at(room_counts, (ids + 1, rooms), 1)
    contexts = clustering.classify_groups(ids, cluster_count).tolist()
    keys = list(zip(contexts, room_counts[1:].argmax(axis=1).tolist(), strict=True))
    roots = np.array(
        [keys.index(key) if key[0] else index for index, key in enumerate(keys)] + [-1], np.int32
    )

    stay_starts, stay_stops = find_runs(rooms, clustering.is_contiguous)
    stays = np.arange(len(stay_starts)).repeat(stay_stops - stay_starts)
    starts, stops = find_runs(ids, clustering.is_contiguous)
    starts, stops = starts[ids[starts] >= 0], stops[ids[starts] >= 0]
    visit_ids, is_same_stay = ids[starts], stays[stops[:-1] - 1] == stays[starts[1:]]
    pairs = np.sort(np.column_stack([visit_ids[:-1], visit_ids[1:]])[is_same_stay], axis=1)
    visit_counts = np.bincount(visit_ids)
    for (first, second), count in Counter(map(tuple, pairs.tolist())).items():
        if (
            keys[first] == keys[second]
            and count >= MIN_SUCCESSION_FRACTION * visit_counts[[first, second]].min()
        ):
            roots[roots == roots[second]] = roots[first]
    merged: Int32Array = roots[ids]
    # Unclustered windows between two visits of one cluster, within a stay, are the path between its peaks.
    is_bridged = is_same_stay & (merged[starts[:-1]] == merged[starts[1:]])
    for stop, start in zip(stops[:-1][is_bridged].tolist(), starts[1:][is_bridged].tolist(), strict=True):
        merged[stop:start] = merged[start]
    return merged
