import numpy as np
import pytest

from simulation import CHANNEL_NAMES, measure_accuracy, replace_readings, simulate_readings, teach_contexts
from teasense import Channel, Readings, Recogniser, TeasenseError


@pytest.fixture
def recogniser():
    with Recogniser() as opened:
        yield opened


@pytest.mark.parametrize("invalid_value", [np.nan, np.inf, -np.inf, 1e9, -1e14, 3e38])
@pytest.mark.parametrize("row", [0, 260, 1100])
def test_single_outlier_does_not_corrupt_model(recogniser, invalid_value, row):
    readings = simulate_readings([("desk", 15), ("walk", 15), ("run", 15)])
    values = readings.values.copy()
    values[row] = invalid_value
    recogniser.feed(replace_readings(readings, values=values))
    for index, context in enumerate(("desk", "walk", "run")):
        recogniser.label(context, 15 * index + 2, 15 * index + 12)
    assert measure_accuracy(recogniser) > 0.9
    assert recogniser.learner.scaling.span.max() < 1000


def test_outlier_burst_preserves_labels(recogniser):
    teach_contexts(recogniser)
    readings = simulate_readings([("desk", 30)], start=100)
    recogniser.feed(replace_readings(readings, values=readings.values * [1, -4e9, 1, 4e9]))
    assert measure_accuracy(recogniser) > 0.9


def test_constant_channel_does_not_affect_recognition(recogniser):
    readings = simulate_readings([("desk", 15), ("walk", 15)])
    constant_readings = replace_readings(readings, values=readings.values * [1, 1, 1, 0] + [0, 0, 0, 101_325])
    recogniser.feed(constant_readings)
    recogniser.label("desk", 2, 12), recogniser.label("walk", 17, 27)
    recogniser.begin()
    decisions = recogniser.feed(constant_readings)
    assert decisions.contexts[1:15] + decisions.contexts[16:] == ["desk"] * 14 + ["walk"] * 14
    assert np.isfinite(decisions.confidences).all()


def test_gap_is_not_counted_as_transition(recogniser):
    teach_contexts(recogniser)
    recogniser.begin()
    recogniser.feed(simulate_readings([("desk", 10)]))
    before = recogniser.learner.supervisor.counts.copy()
    decisions = recogniser.feed(simulate_readings([("run", 3)], start=1000.7))
    assert decisions.times.tolist() == [1002, 1003]
    assert decisions.contexts == ["run", "run"]
    assert (recogniser.learner.supervisor.counts == before).all()


def test_windows_without_values_are_a_gap(recogniser):
    readings = simulate_readings([("desk", 5)])
    values = readings.values.copy()
    values[100:200] = np.nan
    decisions = recogniser.feed(replace_readings(readings, values=values))
    assert decisions.times.tolist() == [1, 2, 3, 5]
    assert decisions[2] == (3, "unknown", 0)


def test_backward_time_step_starts_new_recording(recogniser):
    readings = simulate_readings([("desk", 10), ("walk", 10)])
    decisions = recogniser.feed(Readings.of(readings.channels, readings.times % 10, readings.values))
    assert decisions.times.tolist() == [*range(1, 10)] * 2
    assert len(recogniser.profile.recordings.list_recordings()) == 2


def test_jitter_does_not_start_new_recording(recogniser):
    readings = simulate_readings([("desk", 10)])
    jitter = np.random.default_rng(0).uniform(0, 0.1, len(readings))
    assert len(recogniser.feed(replace_readings(readings, times=readings.times + jitter))) == 10
    assert len(recogniser.profile.recordings.list_recordings()) == 1


def test_event_source_decides_per_event_or_idle_tick(recogniser):
    door = [Channel("door", binary=True)]
    decisions = recogniser.feed(Readings.of(door, [10, 15, 200], [1, 0, 1], until=310))
    assert decisions.times.tolist() == [10, 15, 60, 120, 180, 200, 240, 300]


def test_slow_source_decides_per_reading(recogniser):
    decisions = recogniser.feed(Readings.of([Channel("co2", 1 / 30)], [0, 31, 61, 500], [400, 410, 405, 600]))
    assert decisions.times.tolist() == [0, 31, 61, 500]


def test_missing_channel_is_ignored(recogniser):
    teach_contexts(recogniser)
    assert measure_accuracy(recogniser, names=CHANNEL_NAMES[:3]) > 0.9
    assert measure_accuracy(recogniser, names=CHANNEL_NAMES[::-1]) > 0.9


def test_added_sensor_extends_existing_profile(recogniser):
    teach_contexts(recogniser, names=CHANNEL_NAMES[:3])
    assert measure_accuracy(recogniser, names=(*CHANNEL_NAMES, "hum")) > 0.9
    recogniser.begin()
    readings = simulate_readings([("desk", 15), ("desk", 15)])
    values = readings.values.copy()
    values[750:, 3] -= 290
    recogniser.feed(replace_readings(readings, values=values))
    recogniser.label("dark desk", 18, 28)
    recogniser.begin()
    decisions = recogniser.feed(replace_readings(readings, values=values)).contexts
    assert (set(decisions[3:15]), set(decisions[19:])) == ({"desk"}, {"dark desk"})


def test_channel_matching_is_case_insensitive(recogniser):
    teach_contexts(recogniser)
    readings = simulate_readings([("walk", 5)], start=100)
    uppercase_channels = [Channel(channel.name.upper(), channel.rate_hz) for channel in readings.channels]
    assert (
        recogniser.feed(Readings.of(uppercase_channels, readings.times, readings.values)).contexts[-1]
        == "walk"
    )


def test_incompatible_channels_are_rejected(recogniser):
    recogniser.feed(Readings.of([Channel("a", 10, "m/s²")], [0], [0]))
    recogniser.feed(Readings.of([Channel("a", 10, "m/s^2"), Channel("b", 10)], [1], [0, 0]))
    with pytest.raises(TeasenseError, match="'a' is in g, but the profile learned it in m/s²"):
        recogniser.feed(Readings.of([Channel("a", 10, "g")], [2], [0]))
    with pytest.raises(TeasenseError, match="no channel in common"):
        recogniser.feed(Readings.of([Channel("c", 10)], [2], [0]))


@pytest.mark.parametrize(("times", "values"), [([0, 1], [[1, 2]] * 2), ([np.nan], [1]), ([0], ["a"])])
def test_invalid_arrays_are_rejected(times, values):
    with pytest.raises(TeasenseError):
        Readings.of([Channel("a", 10)], times, values)
