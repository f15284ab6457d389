import json
from dataclasses import replace

import numpy as np
import pytest

from home_simulation import CHANNELS, START_TIME, simulate_event_log, simulate_home
from teasense import (
    Channel,
    Clock,
    EventLog,
    Readings,
    Routine,
    RoutineTracker,
    Span,
    TeasenseError,
    discover,
)
from teasense.homes import tracker as tracking
from teasense.homes.event_scores import find_covering_spans, score_classification, score_clustering

DAY_S = 86_400


def get_event_names(discovery):
    return np.array(discovery.names)[discovery.activities]


def build_labels(log, names, days):
    first_indices = np.flatnonzero(np.append(True, (names[1:] != names[:-1]) | (np.diff(log.times) > 3600)))
    last_indices = np.append(first_indices[1:], len(names)) - 1
    spans = map(
        Span,
        log.times[first_indices],
        log.times[last_indices] + 1,
        names[first_indices].tolist(),
        strict=True,
    )
    return [span for span in spans if span.end < START_TIME + days * DAY_S]


def feed_blocks(tracker, readings, block_size):
    blocks = (readings[first : first + block_size] for first in range(0, len(readings), block_size))
    return [span for block in blocks for span in tracker.feed(block)] + tracker.finish()


def test_scores_match_hand_computed_values():
    predicted, expected = np.array([0, 0, 0, 1, 1, 0]), np.array([0, 0, 1, 1, 1, 1])
    scores = score_clustering(predicted, expected)
    assert scores.fowlkes_mallows == pytest.approx(3 / 7)
    assert (scores.segmentation_error, scores.fragment_ratio) == pytest.approx((1 / 6, 3 / 2))
    assert score_classification(predicted, expected) == pytest.approx((4 / 6, 2 / 3))


def test_nested_annotation_takes_precedence():
    spans = [Span(2, 3, "inner"), Span(1, 5, "outer")]
    assert find_covering_spans(np.arange(6.0), spans).tolist() == [-1, 1, 0, 1, 1, -1]


def test_routine_assigns_the_same_names_as_discovery():
    log, _ = simulate_event_log()
    assert (get_event_names(Routine.of(log).assign(log)) == get_event_names(discover(log))).all()


def test_routine_round_trips_through_a_file(tmp_path):
    log, names = simulate_event_log()
    routine = Routine.of(log).taught(log, build_labels(log, names, 1))
    routine.save(tmp_path / "model.json")
    assert (tmp_path / "model.json").stat().st_mode & 0o077 == 0
    assert Routine.load(tmp_path / "model.json") == routine


@pytest.mark.parametrize(
    ("overrides", "message"),
    [({"version": 99}, "newer"), ({"habits": [{}]}, "whole model"), ({"days": None}, "whole model")],
)
def test_invalid_model_is_rejected_with_its_reason(tmp_path, overrides, message):
    Routine().save(path := tmp_path / "model.json")
    path.write_text(json.dumps(json.loads(path.read_text()) | overrides))
    with pytest.raises(TeasenseError, match=message):
        Routine.load(path)


def test_topics_with_one_name_merge():
    log, names = simulate_event_log()
    names = np.where(np.isin(names, ["breakfast", "lunch", "dinner"]), "meal", names)
    discovery = Routine.of(log).taught(log, build_labels(log, names, 2)).assign(log)
    # The log ends at a bedtime, so no silence shows that the last visit is sleep.
    expected = np.where(log.times > log.times[-1] - 120, "Bedroom", names)
    assert get_event_names(discovery).tolist() == expected.tolist()
    assert sorted(discovery.names) == sorted({*expected, "out", "at home"})  # These two name silences.


def test_labels_split_a_room_by_sensor_or_time_of_day():
    log, names = simulate_event_log()
    assert (
        get_event_names(Routine().taught(log, build_labels(log, names, 1)).assign(log)) == names
    ).mean() > 0.99


def test_labels_split_a_topic_by_duration():
    durations_s = np.tile([30.0, 600.0], 5)
    starts = START_TIME + DAY_S * np.arange(10.0)
    times = np.column_stack([starts, starts + durations_s]).ravel()
    log = EventLog(Clock(True), CHANNELS[1:2], times, np.zeros(20, np.int32), np.arange(20) % 2 == 0)
    labels = [Span(times[0], times[1] + 1, "tea"), Span(times[2], times[3] + 1, "meal")]
    assert get_event_names(Routine().taught(log, labels).assign(log))[::2].tolist() == ["tea", "meal"] * 5


def test_labels_outside_the_log_are_rejected():
    log, _ = simulate_event_log(2)
    with pytest.raises(TeasenseError, match="no label covers"):
        Routine().taught(log, [Span(0, 10, "sleep")])


@pytest.mark.parametrize("block_size", [7, 10_000])
def test_streaming_gives_the_same_segments_as_batch(block_size):
    readings, _ = simulate_home(3, seed=1)
    log, routine = EventLog.of([readings], Clock(True)), Routine.of(simulate_event_log()[0])
    discovery = routine.assign(log)
    segments = discovery.segments()
    expected = list(
        map(Span, segments.starts, segments.ends, np.array(discovery.names)[segments.activities], strict=True)
    )
    assert feed_blocks(RoutineTracker(log.clock, routine), readings, block_size) == expected


def test_tracker_refits_habits_with_bounded_history(monkeypatch):
    monkeypatch.setattr(tracking, "HISTORY_DAYS", 12)
    readings, names = simulate_home(24)
    first_day, _ = simulate_event_log(1)
    sofa = [span for span in build_labels(first_day, names[: len(first_day)], 1) if span.context == "sofa"]
    tracker = RoutineTracker(first_day.clock, Routine.of(first_day).taught(first_day, sofa))
    spans = feed_blocks(tracker, readings, 500)
    early, late = ({span.context for span in part} for part in (spans[:10], spans[-20:]))
    assert {"Kitchen", "sofa"} <= early
    assert {"breakfast", "lunch", "dinner", "sofa"} <= late
    assert tracker.history_event_count < 0.55 * len(readings)


def test_habit_keeps_its_name_when_its_hour_drifts():
    log, _ = simulate_event_log()
    log = replace(
        log,
        channels=tuple(
            replace(c, name=f"M{i}", room=c.room.replace("Kitchen", "Annex"))
            for i, c in enumerate(log.channels)
        ),
    )
    shifted_log = replace(log, times=log.times - 1.25 * 3600)
    assert "Annex, midday" not in discover(shifted_log).names
    assert "Annex, midday" in Routine.of(log).refit_habits(shifted_log).assign(shifted_log).names


def test_visit_to_a_new_room_is_segmented():
    readings, _ = simulate_home(1)
    tracker = RoutineTracker(Clock(True), Routine.of(simulate_event_log()[0]))
    tracker.feed(readings)
    shed, now = [Channel("latch", binary=True, room="Shed")], readings.times[-1] + 12 * 3600
    tracker.feed(Readings.of(shed, now + 60 * np.arange(10), [1, 0] * 5))
    completed = tracker.feed(Readings.of(CHANNELS[2:3], now + 600 + 60 * np.arange(60), [1, 0] * 30))
    assert [span.end for span in completed] == [now]
    assert tracker.finish() == [Span(now, now + 600, "Shed"), Span(now + 600, now + 4141, "Lounge")]


@pytest.mark.parametrize("overrides", [{"label": "\ud800"}, {"room": None}, {"hours": [0, 1e308]}])
def test_invalid_saved_habit_is_rejected(tmp_path, overrides):
    Routine.of(simulate_event_log(days=2)[0]).save(path := tmp_path / "routine.json")
    stored = json.loads(path.read_text("utf-8"))
    stored["habits"][0] |= overrides
    path.write_text(json.dumps(stored))
    with pytest.raises(TeasenseError, match="not a whole model"):
        Routine.load(path)
