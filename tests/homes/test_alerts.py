import csv
import io
import json
from itertools import pairwise

import numpy as np
import pytest
from click.testing import CliRunner

from alert_simulation import (
    BATH,
    BED,
    CHANNELS,
    DAY_S,
    DOOR,
    HOUR_S,
    SOFA,
    STOVE,
    create_readings,
    get_time,
    simulate_activations,
    write_home,
)
from teasense import Channel, Clock, Readings
from teasense.cli import teasense
from teasense.homes.alerts.detector import AlertDetector
from teasense.homes.alerts.state import DetectorState, NewerStateError

CLOCK = Clock(dated=True)
BATHROOM_TIME = get_time(12, 10)  # The time of a visit in the routine.


def detect_alerts(activations, until=-np.inf):
    return AlertDetector(CLOCK).feed(create_readings(activations, until))


def summarize(alerts):
    return [(alert.kind, alert.is_cleared) for alert in alerts]


def repeat_activation(sensors, start, duration_h, interval_s=240):
    times = np.arange(start + 10, start + duration_h * HOUR_S, interval_s)
    return [(time, sensors[index % len(sensors)]) for index, time in enumerate(times)]


@pytest.fixture
def detector():
    """The resident has just entered the bathroom."""
    detector = AlertDetector(CLOCK)
    assert detector.feed(create_readings(simulate_activations(12, 10))) == []
    return detector


def test_routine_and_rarely_used_sensor_raise_nothing():
    assert detect_alerts(simulate_activations(40, 12)) == []


def test_silence_is_raised_once_and_is_no_sensor_fault(detector):
    [alert] = detector.advance_time(BATHROOM_TIME + 30 * DAY_S)
    assert (alert.kind, alert.time) == ("silence", BATHROOM_TIME + 1 + 1.5 * HOUR_S)
    assert alert.message.startswith("No movement for 1 h 30 min since 10:00, in Bathroom; the longest before")
    changes = detector.feed(create_readings([(BATHROOM_TIME + 31 * DAY_S, SOFA)]))
    assert summarize(changes) == [("silence", True)]


def test_repeated_off_state_is_not_movement(detector):
    times = BATHROOM_TIME + 600 * np.arange(1, 20)
    changes = detector.feed(Readings.of(CHANNELS[:1], times, np.zeros(len(times))))
    assert summarize(changes) == [("silence", False)]


def test_outing_is_not_silence():
    changes = detect_alerts(simulate_activations(12, 14), get_time(13, 20))
    assert summarize(changes) == [("long_absence", False)]


def test_late_rising_is_raised_despite_movement_in_bed():
    activations = simulate_activations(12, 5) + repeat_activation([BED], get_time(12, 5), 6, 1200)
    raised, cleared = detect_alerts([*activations, (get_time(12, 11.5), BATH)])
    assert (raised.kind, cleared.time) == ("late_rising", get_time(12, 11.5))
    assert get_time(12, 7.5) < raised.time < get_time(12, 8.5)


def test_long_stay_is_raised_and_clears_in_another_room(detector):
    stay = repeat_activation([BATH], BATHROOM_TIME, 3)
    raised, cleared = detector.feed(create_readings([*stay, (BATHROOM_TIME + 3.1 * HOUR_S, SOFA)]))
    assert (raised.kind, cleared.is_cleared) == ("long_stay", True)
    assert raised.time < BATHROOM_TIME + 1.5 * HOUR_S


def test_night_exit_is_raised_and_clears_on_return():
    outing = [(get_time(12, 3), DOOR), (get_time(12, 4), DOOR), (get_time(12, 4.02), BED)]
    changes = detect_alerts(simulate_activations(12, 2) + outing, get_time(12, 5))
    assert summarize(changes) == [("night_exit", False), ("night_exit", True)]


def test_late_return_is_no_night_exit():
    arrival = [(get_time(13, 1), DOOR), (get_time(13, 1.02), BED)]
    assert detect_alerts(simulate_activations(12, 14) + arrival, get_time(13, 3)) == []


def test_night_wandering_is_raised_and_clears():
    wandering = repeat_activation([SOFA, STOVE], get_time(12, 2), 1.5)
    changes = detect_alerts(simulate_activations(12, 2) + wandering, get_time(12, 4))
    assert summarize(changes) == [("night_wandering", False), ("night_wandering", True)]


def test_daily_sensor_is_reported_quiet_until_its_next_event():
    routine = simulate_activations(20, 12)
    changes = detect_alerts(
        [(t, s) for t, s in routine if s != STOVE or not get_time(12, 0) < t < get_time(19, 0)]
    )
    assert summarize(changes) == [("sensor_quiet", False), ("sensor_quiet", True)]
    assert changes[0].sensor == "binary_sensor.stove"


def test_short_outage_delays_silence_by_its_duration(detector):
    detector.start_outage()
    assert detector.advance_time(BATHROOM_TIME + 1201) == []
    [alert] = detector.advance_time(BATHROOM_TIME + 5 * HOUR_S)
    assert alert.time == BATHROOM_TIME + 1201 + 1.5 * HOUR_S


def test_long_outage_is_not_silence(detector):
    detector.start_outage()
    assert detector.advance_time(BATHROOM_TIME + DAY_S) == []
    [alert] = detector.advance_time(BATHROOM_TIME + DAY_S + 4 * HOUR_S)
    assert "since data resumed at 10:00" in alert.message


def test_sensor_status_is_raised_once_and_clears(detector):
    changes = []
    for status in ({"is_available": False, "is_battery_low": True},) * 2 + ({"is_available": True},):
        changes += detector.set_sensor_status(BATHROOM_TIME + 5, "binary_sensor.bed", **status)
    assert summarize(changes) == [("sensor_offline", False), ("low_battery", False), ("sensor_offline", True)]


def test_all_sensors_offline_is_an_outage(detector):
    for channel in CHANNELS:
        detector.set_sensor_status(BATHROOM_TIME + 5, channel.name, is_available=False)
    assert detector.advance_time(BATHROOM_TIME + DAY_S) == []


@pytest.mark.parametrize(("disconnected", "expected"), [((), [("silence", False)]), (("flat",), [])])
def test_offline_sensors_of_one_source_are_no_outage_of_another(disconnected, expected):
    channels = (*CHANNELS, Channel("flat::M001", binary=True))
    (detector := AlertDetector(CLOCK)).feed(create_readings(simulate_activations(12, 10), channels=channels))
    detector.disconnected_prefixes = disconnected
    for channel in CHANNELS:
        detector.set_sensor_status(BATHROOM_TIME + 5, channel.name, is_available=False)
    assert summarize(detector.advance_time(BATHROOM_TIME + 4 * HOUR_S)) == expected


def test_available_person_does_not_make_an_outage_silence():
    channels = (*CHANNELS, Channel("person.ann", binary=True))
    (detector := AlertDetector(CLOCK)).feed(create_readings(simulate_activations(12, 10), channels=channels))
    for channel in CHANNELS:
        detector.set_sensor_status(BATHROOM_TIME + 5, channel.name, is_available=False)
    assert detector.advance_time(BATHROOM_TIME + DAY_S) == []


@pytest.mark.parametrize(("duration_s", "expected_count"), [(300, 0), (20 * HOUR_S, len(CHANNELS))])
def test_unavailable_sensors_in_a_history_are_offline_not_silent(tmp_path, duration_s, expected_count):
    rows = [
        (time + delay_s, sensor, state)
        for time, sensor in simulate_activations(12, 10)
        for delay_s, state in enumerate(("on", "off"))
    ]
    start = BATHROOM_TIME + 60
    for sensor in range(len(CHANNELS)):
        rows += (start, sensor, "unavailable"), (start + duration_s, sensor, "off")
    rows.append((start + duration_s + 60, SOFA, "on"))
    lines = (f"{CHANNELS[s].name},{state},{np.datetime64(int(t), 's')}Z\n" for t, s, state in rows)
    (path := tmp_path / "history.csv").write_text("entity_id,state,last_changed\n" + "".join(lines))
    output = CliRunner().invoke(teasense, ["alerts", str(path)]).stdout
    kinds = [row["kind"] for row in csv.DictReader(io.StringIO(output))]
    assert kinds == ["sensor_offline"] * expected_count
    CliRunner().invoke(teasense, ["discover", str(path), "--report", str(tmp_path / "report.json")])
    report = (tmp_path / "report.json").read_text()
    assert (report.count(" is offline"), "No movement" in report) == (expected_count, False)


def test_detection_continues_after_backward_clock_step(detector):
    assert detector.feed(create_readings([(get_time(5, 10), BATH)])) == []
    assert summarize(detector.advance_time(get_time(5, 13))) == [("silence", False)]


@pytest.mark.parametrize("seed", range(3))
def test_alerts_do_not_depend_on_blocks_or_reloads(seed):
    rng, activations = np.random.default_rng(seed), simulate_activations(30, 12)
    for start in get_time(8, 0) + HOUR_S * rng.integers(0, 22 * 24, 25):
        sensors, duration_h = rng.choice(5, rng.integers(1, 3)).tolist(), rng.uniform(1, 9)
        activations = [item for item in activations if not start < item[0] < start + duration_h * HOUR_S]
        activations += repeat_activation(sensors, start, duration_h * rng.choice([0.01, 0.5, 1]))
    for day, sensors in ((9, [BATH]), (10, [SOFA, STOVE]), (11, [DOOR])):
        activations += repeat_activation(sensors, get_time(day, 2), 0.01 if DOOR in sensors else 2)
    readings = create_readings(sorted(dict(activations).items()))
    expected, actual, detector = AlertDetector(CLOCK).feed(readings), [], AlertDetector(CLOCK)
    for first, stop in pairwise([0, *np.unique(rng.integers(1, len(readings), 500)), len(readings)]):
        actual += detector.advance_time(readings.times[first] - rng.choice([0, 100]))
        actual += detector.feed(readings[first:stop])
        if rng.random() < 0.1:
            detector = AlertDetector(
                CLOCK, DetectorState.from_json(json.loads(json.dumps(detector.state.to_json())))
            )
    assert len({alert.kind for alert in expected}) >= 3
    assert actual == expected


def test_stored_state_is_bounded():
    sizes = []
    for day in (100, 300):
        (detector := AlertDetector(CLOCK)).feed(create_readings(simulate_activations(day, 12)))
        sizes.append(len(json.dumps(detector.state.to_json())))
    assert sizes[1] < 1.1 * sizes[0]


def test_newer_state_is_refused():
    with pytest.raises(NewerStateError):
        DetectorState.from_json({"version": 2})


@pytest.mark.parametrize("damage", [{"rooms": {}}, {"time": "x"}, {"silence": {"pauses": [[1, 2]]}}])
def test_damaged_state_raises_value_error(detector, damage):
    with pytest.raises(ValueError, match=r"\w"):
        DetectorState.from_json(detector.state.to_json() | damage)


def test_sampled_channels_are_ignored():
    assert AlertDetector(CLOCK).feed(Readings.of([Channel("light", 1.0)], [0, 1], [1, 2], 1e6)) == []


@pytest.mark.parametrize(
    ("options", "expected_rows"),
    [
        ([], []),
        (["--until", "2024-01-13 22:00"], [["2024-01-13T11:30:01", "silence"]]),
        (["--until", "2020-01-01"], []),
    ],
)
def test_command_counts_silence_up_to_until(tmp_path, options, expected_rows):
    log_path, rooms_path = write_home(tmp_path, simulate_activations(12, 10))
    result = CliRunner().invoke(teasense, ["alerts", str(log_path), "--rooms", str(rooms_path), *options])
    header, *rows = csv.reader(io.StringIO(result.stdout))
    assert header == ["time", "kind", "message"]
    assert [row[:2] for row in rows] == expected_rows
