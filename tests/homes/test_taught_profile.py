"""Live decisions of a home's profile: after discovery, and after its rooms change."""

from dataclasses import replace

import numpy as np
import pytest

from home_simulation import CHANNELS, ROUTINE, START_TIME, format_log_lines, simulate_home, write_rooms
from teasense import Clock, EventLog, Readings, Recogniser, Span, discover, open_recording
from teasense.recognition.discovered_contexts import MIN_CONTEXT_S, teach_discovery

DAY_S, TAUGHT_DAY_COUNT = 86_400, 3


def test_discovered_contexts_do_not_flicker_until_the_profile_is_taught_anew(tmp_path):
    (tmp_path / "home.txt").write_text("".join(format_log_lines(simulate_home(5)[0])))
    source = open_recording(tmp_path / "home.txt", rooms=write_rooms(tmp_path / "rooms.csv"))
    teach_discovery(tmp_path / "profile", source, discover(EventLog.of(source, source.clock)))
    rows = np.arange(200)  # Two rooms alternate every 10 s.
    values = np.full((len(rows), len(CHANNELS)), np.nan)
    values[rows, 1 + rows // 10 % 2] = 1 - rows % 2
    with Recogniser(tmp_path / "profile") as recogniser:
        decisions = recogniser.feed(Readings.of(CHANNELS, recogniser.latest_time + 36_000 + rows, values))
        contexts = np.array(decisions.contexts)
        change_times = decisions.times[1:][contexts[1:] != contexts[:-1]]
        assert np.diff(change_times).min() == pytest.approx(MIN_CONTEXT_S, abs=10)
        recogniser.undo()
        recogniser.teach([recogniser.latest_span("pacing")])
        assert recogniser.learner.event_classifier.min_duration_s == 0


def decide_after_teaching(profile, taught_channels, is_taught_late):
    """Return the decisions of a later day with `CHANNELS`, in a recogniser that is reopened."""
    readings, _ = simulate_home(TAUGHT_DAY_COUNT + 1)
    split = int(readings.times.searchsorted(START_TIME + TAUGHT_DAY_COUNT * DAY_S))
    spans = [
        Span(start := START_TIME + day * DAY_S + 3600 * hour - 600, start + 60 * minutes + 1200, name)
        for day in range(TAUGHT_DAY_COUNT)
        for hour, _, minutes, name in ROUTINE[2:8]
    ]
    with Recogniser(profile) as recogniser:
        recogniser.begin(Clock(dated=True))
        recogniser.feed(replace(readings[:split], channels=taught_channels))
        if not is_taught_late:
            recogniser.teach(spans)
    with Recogniser(profile) as recogniser:
        recogniser.begin(Clock(dated=True))
        recogniser.feed(readings[split : split + 1])
    with Recogniser(profile) as recogniser:
        if is_taught_late:
            recogniser.teach(spans)
        return recogniser.feed(readings[split + 1 :])


@pytest.mark.parametrize("is_taught_late", [False, True])
def test_labels_take_the_rooms_that_are_set_after_their_readings(tmp_path, is_taught_late):
    unassigned = tuple(replace(channel, room=f"near {channel.name}") for channel in CHANNELS)
    expected = decide_after_teaching(tmp_path / "assigned", CHANNELS, is_taught_late)
    actual = decide_after_teaching(tmp_path / "unassigned", unassigned, is_taught_late)
    assert len(set(expected.contexts)) > 4
    assert np.mean(np.array(actual.contexts) == expected.contexts) > 0.95
    assert np.median(np.abs(actual.confidences - expected.confidences)) < 0.05
