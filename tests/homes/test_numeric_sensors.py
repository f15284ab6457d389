from itertools import pairwise

import numpy as np
import pytest

from numeric_home_simulation import (
    CHANNELS,
    DAY_S,
    MOTION_ROOMS,
    PAIRS,
    START_TIME,
    select_channels,
    simulate_numeric_home,
)
from teasense import Channel, Clock, Readings, Recogniser
from teasense.core.decisions import Decisions
from teasense.cues.numeric_stage import NumericStage
from teasense.homes.alerts.detector import AlertDetector
from teasense.homes.discovery import discover
from teasense.homes.event_log import EventLog
from teasense.homes.presence import find_stays
from teasense.recognition.label_data import collect_label_data

CLOCK = Clock(dated=True)
READINGS, SPANS = simulate_numeric_home()
MOTION = select_channels(READINGS, CHANNELS[: len(MOTION_ROOMS)])
TEACH_END = START_TIME + 4 * DAY_S
TAUGHT_SPANS = [span for span in SPANS if span.end < TEACH_END]


def split_readings(readings, time):
    row = int(readings.times.searchsorted(time))
    return readings[:row], readings[row:]


def recognise_home(taught, tested, later_spans=()):
    with Recogniser() as recogniser:
        recogniser.begin(CLOCK)
        recogniser.feed(split_readings(taught, TEACH_END)[0])
        recogniser.teach(TAUGHT_SPANS)
        first, second = split_readings(split_readings(tested, TEACH_END)[1], TEACH_END + DAY_S)
        decisions = recogniser.feed(first)
        recogniser.teach(later_spans)
        return Decisions.concatenate([decisions, recogniser.feed(second)])


def compute_mean_recall(decisions):
    """Return the mean, over the members of `PAIRS`, of the share of their minutes that is decided right."""
    hits = {name: [] for pair in PAIRS for name in pair}
    for span in SPANS:
        if span.start > TEACH_END and span.context in hits:
            rows = decisions.times.searchsorted(np.arange(span.start + 30, span.end, 60), "right") - 1
            hits[span.context] += [decisions[int(row)].context == span.context for row in rows]
    return np.mean([np.mean(values) for values in hits.values()])


def get_onset_times(log, name):
    indices = [index for index, channel in enumerate(log.channels) if channel.name == f"{name}:in_use"]
    return log.times[np.isin(log.sensors, indices) & log.on]


def find_contexts(times):
    return [SPANS[index].context for index in np.searchsorted([span.end for span in SPANS], times)]


@pytest.fixture(scope="module")
def log():
    return EventLog.of([READINGS], CLOCK)


def test_numeric_sensors_improve_recognition():
    assert compute_mean_recall(recognise_home(MOTION, MOTION)) < 0.65
    assert compute_mean_recall(recognise_home(READINGS, READINGS)) > 0.85


def test_new_numeric_sensors_change_no_decision_of_a_taught_profile():
    expected, actual = recognise_home(MOTION, MOTION), recognise_home(MOTION, READINGS)
    assert [d.context for d in actual][: len(expected)] == [d.context for d in expected]


def test_label_after_new_sensors_does_not_capture_other_contexts():
    later_spans = [span for span in SPANS if span.start > TEACH_END and span.context == "read"][:1]
    expected, actual = (recognise_home(MOTION, tested, later_spans) for tested in (MOTION, READINGS))
    assert np.mean([a.context == b.context for a, b in zip(actual, expected, strict=False)]) > 0.99


def test_meter_at_one_hertz_adds_no_decisions_or_history():
    readings, _ = simulate_numeric_home(day_count=1, period_s=1)
    motion = select_channels(readings, MOTION.channels)
    with Recogniser() as recogniser:
        limit = len(motion) + np.ptp(readings.times) / 60 + 1
        assert len(recogniser.feed(readings)) <= limit < len(readings) / 20
        assert recogniser.profile.recordings.count_samples() < len(CHANNELS) * limit


def test_cooking_and_showering_are_uses(log):
    for name, context in (("stove_power", "cook"), ("bathroom_humidity", "shower")):
        onsets = get_onset_times(log, name)
        assert set(find_contexts(onsets)) == {context}
        assert all(((onsets > s.start) & (onsets < s.end)).any() for s in SPANS if s.context == context)


def test_unnamed_plug_is_learned_to_be_manual(log):
    contexts = find_contexts(get_onset_times(log, "plug_2_power"))
    assert set(contexts) == {"watch"}
    assert len(contexts) >= 10


def test_fridge_and_daylight_are_not_movement(log):
    assert not any(channel.name.startswith(("plug_1", "lounge_illum")) for channel in log.channels)
    expected, actual = (
        [span for span in find_stays(events) if span.context in ("asleep", "out")]
        for events in (EventLog.of([MOTION], CLOCK), log)
    )
    assert {span.context for span in expected} == {"asleep", "out"}
    assert [span.context for span in actual] == [span.context for span in expected]
    assert [span.start for span in actual] == pytest.approx([span.start for span in expected], abs=120)


def test_discovery_finds_rooms_that_have_only_numeric_sensors():
    channels = [channel for channel in CHANNELS if channel.name not in ("kitchen_motion", "bathroom_motion")]
    discovery = discover(EventLog.of([select_channels(READINGS, channels)], CLOCK))
    segments, names = discovery.segments(), {"cook": set(), "shower": set(), "watch": set()}
    for span in SPANS:
        index = segments.starts.searchsorted((span.start + span.end) / 2) - 1
        names.get(span.context, set()).add(discovery.names[segments.activities[index]].lower())
    assert names == {"cook": {"breakfast", "dinner"}, "shower": {"bathroom"}, "watch": {"lounge"}}


def test_silence_alert_is_raised_while_appliances_keep_reporting():
    readings, spans = simulate_numeric_home(day_count=16, period_s=60)
    incident = [span for span in spans if span.context == "read"][-4].start + 600
    values = readings.values.copy()
    values[readings.times > incident, : len(MOTION_ROOMS) + 1] = np.nan
    values[readings.times > incident, -3:-1] = np.nan  # The fridge and daylight continue.
    converted = NumericStage().convert_readings(Readings(CHANNELS, readings.times, values))
    times = [alert.time for alert in AlertDetector(CLOCK).feed(converted) if alert.kind == "silence"]
    assert incident < min(time for time in times if time > incident) < incident + 4 * 3600


def test_use_ends_before_movement_in_another_room():
    channels = [Channel("front_door", binary=True, room="Hall"), Channel("oven_power", room="Kitchen")]
    rows = [[np.nan, 0], [np.nan, 2000], [1, np.nan], [np.nan, 0], [np.nan, 2000]]
    log = EventLog.of([Readings.of(channels, [0, 100, 110, 200, 400], rows)], CLOCK)
    events = list(zip(log.times, log.sensors, log.on, strict=True))
    assert events == [(100, 1, True), (110, 1, False), (110, 0, True)]


def test_decisions_are_independent_of_blocks_and_restarts(tmp_path, caplog):
    def recognise_blocks(profile, row_bounds):
        blocks = []
        for start, stop in pairwise(row_bounds):
            with Recogniser(profile) as recogniser:
                if not start:
                    recogniser.begin(CLOCK)
                cuts = np.linspace(start, stop, 2 if profile is None else 40).astype(int).tolist()
                blocks += [recogniser.feed(READINGS[first:last]) for first, last in pairwise(cuts)]
                if stop == teach_row:
                    recogniser.teach(TAUGHT_SPANS)
        return Decisions.concatenate(blocks)

    teach_row = int(READINGS.times.searchsorted(TEACH_END))
    actual = recognise_blocks(tmp_path, [0, 5000, teach_row, teach_row + 3333, len(READINGS)])
    expected = recognise_home(READINGS, READINGS)
    assert list(actual)[-len(expected) :] == list(expected)
    assert not caplog.records


def test_label_has_the_cues_that_were_computed_live(tmp_path):
    span = next(span for span in SPANS[14:] if span.context == "shower")
    with Recogniser(tmp_path) as recogniser:
        recogniser.feed(split_readings(READINGS, span.end + 600)[0])
        recogniser.save()
        [labelled] = collect_label_data(recogniser.profile, span).windows
        live = np.vstack(
            [block.values for block in recogniser.profile.cues.read_range(1, span.start, span.end)]
        )
    columns = [column for column, cue in enumerate(labelled.layout.cues) if cue.power]
    assert labelled.values[:, columns] == pytest.approx(live[:, columns], abs=0.01, rel=1e-3)


def test_home_with_only_numeric_sensors_decides_each_minute():
    readings = split_readings(select_channels(READINGS, CHANNELS[-2:]), START_TIME + 3600)[0]
    with Recogniser() as recogniser:
        assert set(np.diff(recogniser.feed(readings).times)) == {60}
