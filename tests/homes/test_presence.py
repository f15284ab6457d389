"""`asleep`, `out` and the location of silences, in a simulated home."""

import json
from dataclasses import replace

import numpy as np
import pytest

from home_simulation import START_TIME
from teasense import Channel, Clock, EventLog, Readings, Recogniser, Routine, Span, TeasenseError, discover
from teasense.homes.presence import PresenceTracker, find_stays
from teasense.homes.presence_model import STATE_NAMES
from teasense.homes.viterbi import scan_forward

CLOCK, DAY_COUNT = Clock(dated=True), 10
ROOMS = {"bed": "Bedroom", "pir": "Bathroom", "stove": "Kitchen", "tv": "Lounge", "front door": "Hall"}
# (start hour, sensor, minutes)
VISITS = (
    *(
        (2, "pir", 3),
        (2.06, "bed", 1),
        (7, "bed", 3),
        (7.1, "pir", 10),
        (7.5, "stove", 20),
        (8, "front door", 1),
    ),
    *((16, "front door", 1), (16.03, "pir", 2), (16.8, "pir", 2), (17.5, "stove", 30), (18.2, "tv", 240)),
    *((22.5, "pir", 10), (22.8, "bed", 5)),
)
EXPECTED_STATES = {1: "asleep", 5: "asleep", 7.6: "awake", 12: "out", 15.5: "out", 20: "awake"}


def simulate_readings(without="", shift_h=0, day_count=DAY_COUNT):
    events = [
        (
            START_TIME + 3600 * (24 * day + hour + shift_h) + 20 * index,
            list(ROOMS).index(sensor),
            1 - index % 2,
        )
        for day in range(day_count)
        for hour, sensor, minutes in VISITS
        for index in range(3 * minutes // 2 * 2)
        if sensor != without
    ]
    times, columns, states = zip(*events, strict=True)
    values = np.full((len(times), len(ROOMS)), np.nan)
    values[np.arange(len(times)), columns] = states
    return Readings.of([Channel(name, binary=True, room=room) for name, room in ROOMS.items()], times, values)


def simulate_log(**options):
    return EventLog.of([simulate_readings(**options)], CLOCK)


def get_time(hour, day=DAY_COUNT - 2):
    return START_TIME + 3600 * (24 * day + hour)


def get_location(stays, hour):
    return next(stay.context for stay in stays if stay.start <= get_time(hour) < stay.end)


def assert_expected_states(log, shift_h=0):
    stays, hours = find_stays(log), np.array(list(EXPECTED_STATES)) + shift_h
    locations = [get_location(stays, hour) for hour in hours]
    assert [name if name in STATE_NAMES else "awake" for name in locations] == list(EXPECTED_STATES.values())
    tracker = PresenceTracker(CLOCK)
    tracker.append_events(log)
    states = tracker.estimate_probabilities(get_time(hours)).argmax(axis=0)
    assert [STATE_NAMES[state] for state in states] == list(EXPECTED_STATES.values())


@pytest.mark.parametrize("without", ["", "bed", "front door"])
def test_sleep_and_outings_are_found_with_a_dead_sensor(without):
    assert_expected_states(simulate_log(without=without))


def test_sleep_and_outings_are_found_without_meaningful_names():
    log = simulate_log()
    channels = tuple(Channel(f"M{index}", binary=True, room=f"R{index}") for index in range(len(ROOMS)))
    assert_expected_states(replace(log, channels=channels))


def test_daytime_sleep_of_a_night_worker_is_found():
    assert_expected_states(simulate_log(shift_h=11), shift_h=11)


def test_silence_between_two_bathroom_visits_is_not_a_bathroom_stay():
    stays = find_stays(simulate_log())
    assert [get_location(stays, hour) for hour in (16.04, 16.5, 16.81)] == ["Bathroom", "at home", "Bathroom"]


def test_false_trigger_does_not_end_an_outing():
    log = simulate_log()
    row = int(np.searchsorted(log.times, get_time(12)))
    times, on = (
        np.insert(log.times, row, [get_time(12), get_time(12) + 2]),
        np.insert(log.on, row, [True, False]),
    )
    stays = find_stays(replace(log, times=times, sensors=np.insert(log.sensors, row, [2, 2]), on=on))
    assert {get_location(stays, hour) for hour in (9, 12, 12.01, 15)} == {"out"}


def test_entity_id_is_not_a_name():
    log = simulate_log()
    channels = (*log.channels[:3], Channel("binary_sensor.living_room_motion", binary=True), log.channels[4])
    assert "living room" in discover(replace(log, channels=channels)).names


def test_live_decisions_are_independent_of_blocks_and_restarts(tmp_path):
    readings = simulate_readings(day_count=4)
    with Recogniser() as recogniser:
        recogniser.begin(CLOCK)
        expected = recogniser.feed(readings)
    contexts = []
    for first in range(0, len(readings), 1500):
        with Recogniser(tmp_path) as recogniser:
            if not first:
                recogniser.begin(CLOCK)
            for start in range(first, min(first + 1500, len(readings)), 250):
                contexts += recogniser.feed(readings[start : start + 250]).contexts
            timeline = {run.context for run in recogniser.profile.timeline.iterate_runs(1)}
    assert contexts == expected.contexts
    assert set(contexts) == timeline == {"unknown", "asleep", "out"}


def feed_silence(recogniser, channels, start, end):
    """Return the contexts of a recording without events, whose source connects after its first block."""
    recogniser.begin(CLOCK)
    recogniser.feed(Readings.of(channels, [], np.empty((0, len(channels)))))
    return set(recogniser.feed(Readings.of(channels, start, np.full(len(channels), np.nan), end)).contexts)


@pytest.mark.parametrize(("outage_h", "expected"), [(0.1, "asleep"), (2, "unknown")])
def test_long_outage_is_not_sleep(outage_h, expected):
    readings, stop_time = simulate_readings(day_count=4), get_time(0.5, 4)
    with Recogniser() as recogniser:
        recogniser.begin(CLOCK)
        recogniser.feed(replace(readings, until=stop_time))
        start = stop_time + 3600 * outage_h
        assert feed_silence(recogniser, readings.channels, start, start + 600) == {expected}
        assert feed_silence(recogniser, readings.channels, start + 700, start + 900) == {expected}


def test_mix_without_labels_has_presence_while_its_home_is_connected():
    readings, start = simulate_readings(day_count=4), get_time(1, 4)

    def feed_board(offset_s):
        times = start + offset_s + np.arange(30) / 10
        return recogniser.feed(Readings.of([Channel("x", 10)], times, np.sin(times))).contexts[-1]

    with Recogniser() as recogniser:
        recogniser.begin(CLOCK)
        recogniser.pipeline.start_mix()
        assert set(recogniser.feed(replace(readings, until=start)).contexts) == {"unknown", "asleep", "out"}
        assert feed_board(0) == "asleep"
        recogniser.begin(CLOCK)  # A restart repeats the last events.
        recogniser.pipeline.start_mix(resume_time=start)
        recogniser.feed(replace(readings[-10:], until=start + 10))
        assert [feed_board(10), feed_board(600)] == ["asleep", "unknown"]


def test_first_label_replaces_the_unlabelled_contexts():
    readings = simulate_readings(day_count=3)
    with Recogniser() as recogniser:
        recogniser.begin(CLOCK)
        recogniser.feed(readings[: len(readings) // 2])
        assert recogniser.decision_contexts == ["asleep", "out"]
        recogniser.teach([Span(get_time(17.5, 0), get_time(18, 0), "cooking")])
        assert set(recogniser.feed(readings[len(readings) // 2 :]).contexts) <= {"unknown", "cooking"}


def test_saved_routine_keeps_its_home_model(tmp_path):
    routine = Routine.of(simulate_log())
    routine.save(path := tmp_path / "routine.json")
    assert Routine.load(path) == routine
    stored = json.loads(path.read_text())
    stored["home"]["sleep_probabilities"][0] = 1
    path.write_text(json.dumps(stored))
    with pytest.raises(TeasenseError, match="not a whole model"):
        Routine.load(path)


def test_version_1_routine_keeps_its_labels_through_a_refit(tmp_path):
    log = simulate_log()
    Routine().taught(log, [Span(get_time(22.8), get_time(23), "bedtime")]).save(path := tmp_path / "old.json")
    stored = json.loads(path.read_text()) | {"version": 1}
    del stored["home"]
    path.write_text(json.dumps(stored))
    assert "bedtime" in Routine.load(path).refit_habits(log).assign(log).names


@pytest.mark.parametrize("step_count", [0, 1, 2, 7, 64])
def test_scan_matches_the_viterbi_recursion(step_count):
    transitions, expected = np.random.default_rng(0).normal(size=(3, 3, step_count)), [np.arange(3.0)]
    for step in range(step_count):
        expected.append((expected[-1][:, None] + transitions[:, :, step]).max(axis=0))
    assert scan_forward(expected[0], transitions) == pytest.approx(np.array(expected).T)


def cut_at_bathroom(hour):
    """Return the log up to the first activation in the bathroom after `hour`."""
    log = simulate_log()
    is_candidate = (log.sensors == list(ROOMS).index("pir")) & log.on & (log.times >= get_time(hour))
    return log.slice_events(0, int(is_candidate.argmax()) + 1)


@pytest.mark.parametrize("hour", [2, 7.1, 16.03, 16.8, 22.5])
def test_long_silence_in_the_bathroom_is_neither_asleep_nor_out_live(hour):
    tracker = PresenceTracker(CLOCK)
    tracker.append_events(log := cut_at_bathroom(hour))
    states = tracker.estimate_probabilities(log.times[-1] + 600 * np.arange(1, 97)).argmax(axis=0)
    assert {STATE_NAMES[state] for state in states} == {"awake"}


@pytest.mark.parametrize("hour", [7.1, 16.03, 16.8])
def test_long_silence_in_the_bathroom_is_no_outing_when_a_carer_ends_it(hour):
    log, door = cut_at_bathroom(hour), np.full(2, list(ROOMS).index("front door"), np.int32)
    arrival = EventLog(CLOCK, log.channels, log.times[-1] + [57_600, 57_605], door, np.array([True, False]))
    assert get_location(find_stays(log.append_events(arrival)), hour + 12) in ("Bathroom", "at home")


def append_activation(log, sensor, delay_s):
    sensors = np.full(2, list(ROOMS).index(sensor), np.int32)
    times = log.times[-1] + delay_s + np.array([0, 5])
    return log.append_events(EventLog(CLOCK, log.channels, times, sensors, np.array([True, False])))


@pytest.mark.parametrize(("hour", "duration_h"), [(2, 4), (22.5, 3), (22.5, 9)])
@pytest.mark.parametrize("next_sensor", ["front door", "pir"])
def test_silence_in_the_bathroom_at_night_is_no_sleep(hour, duration_h, next_sensor):
    log = append_activation(cut_at_bathroom(hour), next_sensor, 3600 * duration_h)
    assert get_location(find_stays(log), hour + 2) in ("Bathroom", "at home")


def test_silence_after_the_bathroom_that_ends_in_the_bedroom_is_sleep():
    assert get_location(find_stays(append_activation(cut_at_bathroom(2), "bed", 5 * 3600)), 4) == "asleep"


def test_false_bathroom_activation_does_not_end_sleep_in_an_occupied_bed():
    log = simulate_log()
    log = log.slice_events(0, int(log.times.searchsorted(get_time(22.81))))
    log = append_activation(
        append_activation(log.slice_events(0, int(np.flatnonzero(log.on)[-1]) + 1), "pir", 7200), "pir", 7200
    )
    assert get_location(find_stays(log), 26) == "asleep"


def test_home_that_misses_the_return_to_bed_sleeps_only_in_its_usual_hours(tmp_path):
    log = simulate_log(without="bed")
    Routine.of(log).save(tmp_path / "model.json")
    home = Routine.load(tmp_path / "model.json").home
    assert get_location(find_stays(log, home), 4) == "asleep"
    log = log.slice_events(0, int(log.times.searchsorted(get_time(2.1))))
    assert get_location(find_stays(append_activation(log, "pir", 12 * 3600), home), 4) != "asleep"
    tracker = PresenceTracker(CLOCK)
    tracker.append_events(log)
    states = tracker.estimate_probabilities(np.array([get_time(5), get_time(14)])).argmax(axis=0)
    assert [STATE_NAMES[state] for state in states] == ["asleep", "awake"]
