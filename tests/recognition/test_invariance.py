"""A recording gives the same decisions however it reaches the recogniser."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from simulation import BlockSource, feed_all, simulate_readings, split_blocks
from teasense import Channel, Clock, Readings, Recogniser, Span, replay
from teasense.core.settings import Settings


def simulate_fast_source():
    readings = simulate_readings([("desk", 12), ("walk", 12), ("bed", 6), ("run", 6), ("desk", 6)])
    values = readings.values.copy()
    values[1400:1530, 3] = np.nan
    is_retained = (readings.times < 33.3) | (readings.times > 35.1)
    return Readings.of(readings.channels, readings.times[is_retained], values[is_retained], readings.until), 1


def simulate_slow_source():
    rng = np.random.default_rng(1)
    values = np.repeat(rng.normal(size=(7, 3)), 12, axis=0) + rng.normal(size=(84, 3)) * 0.05
    values[rng.random(values.shape) < 0.1] = np.nan
    return Readings.of([Channel(name, 1 / 30) for name in "abc"], np.arange(84) * 30, values), 30


def simulate_event_source():
    rng = np.random.default_rng(2)
    values = np.full((150, 3), np.nan)
    values[np.arange(150), np.arange(150) // 25 % 3] = np.arange(150) % 2
    times = np.cumsum(rng.choice([0, 1, 20, 120], 150)).astype(float)
    return Readings.of([Channel(name, binary=True) for name in "abc"], times, values, times[-1] + 200), 70


def create_taught_recogniser(simulate_source, profile=None):
    """Return a recogniser taught from `simulate_source`'s readings, and the readings to replay."""
    readings, step = simulate_source()
    recogniser = Recogniser(profile)
    recogniser.begin(Clock(dated=simulate_source is simulate_event_source))
    recogniser.feed(readings[: len(readings) * 3 // 5])
    recogniser.label("first", step, 11 * step)
    recogniser.label("second", 13 * step, 22 * step)
    recogniser.begin(Clock(dated=simulate_source is simulate_event_source))
    return recogniser, readings


def compute_decisions(simulate_source, cuts=()):
    recogniser, readings = create_taught_recogniser(simulate_source)
    with recogniser:
        return feed_all(recogniser, split_blocks(readings, [round(cut * len(readings)) for cut in cuts]))


parametrize_sources = pytest.mark.parametrize(
    "simulate_source", [simulate_fast_source, simulate_slow_source, simulate_event_source]
)


@parametrize_sources
@settings(max_examples=12)
@given(st.lists(st.floats(0, 1), max_size=30))
def test_decisions_are_independent_of_block_boundaries(simulate_source, cuts):
    expected = compute_decisions(simulate_source)
    assert {"first", "second"} <= {decision.context for decision in expected}
    assert compute_decisions(simulate_source, cuts) == expected


@parametrize_sources
def test_single_row_blocks_give_same_decisions(simulate_source):
    row_count = len(simulate_source()[0])
    assert compute_decisions(simulate_source, np.arange(row_count) / row_count) == compute_decisions(
        simulate_source
    )


@parametrize_sources
def test_reloading_profile_preserves_decisions(simulate_source, tmp_path):
    recogniser, readings = create_taught_recogniser(simulate_source, tmp_path)
    actual = []
    for part in split_blocks(readings, np.linspace(1, len(readings) - 3, 7).astype(int)):
        actual += recogniser.feed(part)
        recogniser.close()
        recogniser = Recogniser(tmp_path)
    recogniser.close()
    assert actual == compute_decisions(simulate_source)


@parametrize_sources
@pytest.mark.parametrize("fraction", [0.1, 0.37, 0.8])
def test_truncation_preserves_earlier_decisions(simulate_source, fraction):
    recogniser, readings = create_taught_recogniser(simulate_source)
    with recogniser:
        early = list(recogniser.feed(readings[: int(fraction * len(readings))]))
    assert early
    assert early == compute_decisions(simulate_source)[: len(early)]


@parametrize_sources
def test_restricted_history_preserves_decisions(simulate_source):
    readings, step = simulate_source()
    period = 100 * step if simulate_source is not simulate_event_source else 10_000
    repetitions = [
        Readings(readings.channels, readings.times + n * period, readings.values) for n in range(24)
    ]
    start = 12 * period
    spans = [
        Span(start + step, start + 11 * step, "first"),
        Span(start + 13 * step, start + 22 * step, "second"),
    ]
    actual, history_bytes = [], []
    for history_for in (None, spans):
        with Recogniser(history_for=history_for) as recogniser:
            feed_all(recogniser, repetitions[:13])
            recogniser.teach(spans)
            actual.append(feed_all(recogniser, repetitions[13:]))
            history_bytes.append(recogniser.profile.readings.unsaved_bytes)
    assert actual[0] == actual[1]
    assert {"first", "second"} <= {decision.context for decision in actual[0]}
    assert history_bytes[1] < history_bytes[0] or simulate_source is simulate_event_source


@pytest.mark.parametrize("labeller", ["knn", "association", "lvq1"])
def test_disposable_replay_decides_like_one_that_trains_the_maps(labeller):
    readings, labels = simulate_fast_source()[0], [Span(1, 11, "desk"), Span(13, 22, "walk")]
    results = []
    for history_for in None, labels:
        with Recogniser(settings=Settings(labeller=labeller), history_for=history_for) as recogniser:
            results.append(
                [d for block in replay(recogniser, BlockSource([readings]), labels) for d in block]
            )
    assert results[0] == results[1]
    assert {"desk", "walk"} <= {decision.context for decision in results[0]}
