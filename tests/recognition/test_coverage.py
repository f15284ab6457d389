"""Labels that lie outside the readings, and the memory that many labels take."""

import tracemalloc

import numpy as np
import pytest

from simulation import simulate_readings, write_csv
from teasense import Channel, Readings, Recogniser, Span, TeasenseError, open_recording, replay
from teasense.api import Operations

RANGE_MESSAGE = "the recording runs from 100 to 160"


@pytest.fixture
def source(tmp_path):
    """Readings from 100 to 120 s and from 140 to 160 s."""
    readings = simulate_readings([("desk", 60)], start=100)
    is_retained = (readings.times < 120) | (readings.times >= 140)
    readings = Readings.of(readings.channels, readings.times[is_retained], readings.values[is_retained])
    return open_recording(write_csv(tmp_path / "recording.csv", readings))


@pytest.fixture
def recogniser():
    with Recogniser() as opened:
        yield opened


@pytest.mark.parametrize(
    ("start", "end", "missing_s"), [(150, 600, 440), (0, 110, 100), (110, 135, 15), (110, 150, 20)]
)
def test_partly_covered_label_is_reported_by_every_interface(
    recogniser, source, caplog, start, end, missing_s
):
    span = Span(start, end, "desk", 7)
    list(replay(recogniser, source, [span]))
    recogniser.teach([span])
    warnings = Operations(recogniser).call("teach", {"spans": [[start, end, "desk", 7]]})["warnings"]
    assert caplog.messages == 2 * warnings
    assert all(part in warnings[0] for part in ("line 7", f"no readings for {missing_s} s", RANGE_MESSAGE))
    assert recogniser.profile.label_store.list_labels()[0].span == Span(
        max(start, 100), min(end, 160), "desk"
    )


@pytest.mark.parametrize(
    "time_range", [{"start": 150, "end": 600}, {"start": 0, "end": 110}, {"last_s": 600}]
)
def test_typed_span_outside_the_recording_is_reported(recogniser, source, time_range):
    list(replay(recogniser, source))
    assert (
        RANGE_MESSAGE in Operations(recogniser).call("label", {"name": "desk", **time_range})["warnings"][0]
    )


@pytest.mark.parametrize("start", [10, 125], ids=["before", "gap"])
def test_label_without_readings_is_rejected(recogniser, source, start):
    # An earlier recording covers the times before this one.
    recogniser.feed(simulate_readings([("walk", 30)]))
    span = Span(start, start + 10, "walk", 3)
    with pytest.raises(TeasenseError, match=f"line 3: .*{RANGE_MESSAGE}"):
        list(replay(recogniser, source, [Span(102, 112, "desk", 2), span]))
    with pytest.raises(TeasenseError, match=f"line 3: .*{RANGE_MESSAGE}"):
        recogniser.teach([span])
    assert recogniser.contexts == ["desk"]


def test_label_after_the_end_is_reported_and_skipped(recogniser, source, caplog):
    list(replay(recogniser, source, [Span(102, 112, "desk", 2), Span(300, 310, "walk", 3)]))
    assert recogniser.contexts == ["desk"]
    assert all(part in caplog.text for part in ("line 3", "not taught", RANGE_MESSAGE))


def test_replay_fails_if_no_label_has_readings(recogniser, source):
    with pytest.raises(TeasenseError, match=f"line 3: .*{RANGE_MESSAGE}"):
        list(replay(recogniser, source, [Span(300, 310, "walk", 3)]))


def test_label_ending_one_period_after_last_row_is_not_reported(recogniser, source, caplog):
    list(replay(recogniser, source, [Span(140, 160, "desk")]))
    assert (recogniser.contexts, caplog.messages) == (["desk"], [])


def test_label_may_outlast_the_last_event(recogniser, caplog):
    recogniser.feed(Readings.of([Channel("door", binary=True)], np.arange(20) * 60, np.arange(20) % 2))
    assert recogniser.label("cooking", 0, 2400) == "named 2,400 s 'cooking'"
    assert not caplog.messages


def test_peak_memory_is_bounded_with_many_labels(recogniser):
    times = np.arange(0, 3000, 0.01)
    recogniser.feed(Readings.of([Channel("a", 100)], times, np.sin(times)))
    recogniser.save()
    tracemalloc.start()
    try:
        recogniser.teach([Span(10 * n, 10 * n + 5, "one") for n in range(300)])
        peak_bytes = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert len(recogniser.profile.label_store.list_labels()) == 300
    assert peak_bytes < 20 << 20
