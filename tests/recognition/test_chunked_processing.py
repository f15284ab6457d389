"""A long history is processed in chunks, whose size does not affect the results."""

import tracemalloc

import numpy as np
import pytest

from home_simulation import simulate_home
from simulation import simulate_readings, teach_contexts
from teasense import Clock, Recogniser
from teasense.api import Operations, time_totals
from teasense.cues import Windows
from teasense.learning import clusters as clustering
from teasense.recognition import clusters


@pytest.fixture
def taught_recogniser():
    with Recogniser() as recogniser:
        teach_contexts(recogniser)
        recogniser.begin()
        recogniser.feed(simulate_readings([("desk", 70), ("walk", 90), ("run", 60), ("desk", 30)], seed=2))
        yield recogniser


def test_clustering_is_independent_of_chunk_size(taught_recogniser, monkeypatch):
    expected = taught_recogniser.clusters(), taught_recogniser.questions(4)
    monkeypatch.setattr(clustering, "CHUNK_VALUES", 500)
    monkeypatch.setattr(clusters, "BLOCK_WINDOW_COUNT", 7)
    assert (taught_recogniser.clusters(), taught_recogniser.questions(4)) == expected
    assert {cluster.context for cluster in expected[0]} >= {"desk", "walk", "run"}


def test_clustering_memory_is_proportional_to_cues(taught_recogniser):
    [block] = clusters.load_recent_windows(taught_recogniser.profile)
    blocks = [
        Windows(block.layout, block.times + repetition * len(block), block.elapsed_s, block.values)
        for repetition in range(160)
    ]
    tracemalloc.start()
    try:
        result = clustering.cluster_windows(taught_recogniser.learner, blocks)
        peak_bytes = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert len(result.cluster_ids) == 160 * len(block)
    assert peak_bytes < 2.5 * result.scaled.nbytes


def test_report_is_independent_of_batch_size(monkeypatch):
    with Recogniser() as recogniser:
        recogniser.begin(Clock(dated=True))
        recogniser.feed(simulate_home(days=5)[0])
        expected = Operations(recogniser).call("report")["days"]
        monkeypatch.setattr(time_totals, "DAYS_PER_BATCH", 2)
        assert Operations(recogniser).call("report")["days"] == expected
    assert np.allclose([sum(seconds for _, seconds in day["seconds"]) for day in expected[1:4]], 86_400)
