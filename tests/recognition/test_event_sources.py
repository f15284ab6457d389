import json
from contextlib import ExitStack
from itertools import groupby

import numpy as np
import pytest
from click.testing import CliRunner

from home_simulation import CHANNELS, ROOMS, START_TIME, format_log_lines, simulate_home, write_rooms
from teasense import Channel, Clock, Readings, Recogniser, Span
from teasense.cli import teasense
from teasense.core.errors import TeasenseError

DAY_S, CLOCK = 86_400, Clock(dated=True)
NOON = START_TIME + 4.5 * DAY_S


def create_diary(readings, names):
    """Return a span for each activity. Sleep lasts until the next activity."""
    starts = np.flatnonzero(np.append(True, names[1:] != names[:-1]))
    times = np.append(readings.times, readings.times[-1] + 1)
    return [
        Span(times[start], times[stop] if names[start] == "sleep" else times[stop - 1] + 1, names[start])
        for start, stop in zip(starts, [*starts[1:], len(names)], strict=True)
    ]


def create_events(times, sensors, until):
    values = np.full((len(times), len(CHANNELS)), np.nan)
    values[np.arange(len(times)), [list(ROOMS).index(sensor) for sensor in sensors]] = 1
    events = Readings.of(CHANNELS, times, values)
    return Readings(events.channels, events.times, events.values, until)


@pytest.fixture
def teach_home():
    with ExitStack() as stack:

        def create_recogniser(profile=None, excluded=""):
            readings, names = simulate_home(4)
            recogniser = Recogniser(profile) if profile else stack.enter_context(Recogniser())
            recogniser.begin(CLOCK)
            recogniser.feed(readings)
            recogniser.teach([span for span in create_diary(readings, names) if span.context != excluded])
            return recogniser

        yield create_recogniser


def simulate_later_days():
    readings, names = simulate_home(6)
    first = int(readings.times.searchsorted(START_TIME + 4 * DAY_S))
    return readings[first:], names[first:]


def test_activities_in_one_room_are_distinguished(teach_home):
    readings, names = simulate_later_days()
    decisions = teach_home().feed(readings)
    predicted = np.array(decisions.contexts)[decisions.times.searchsorted(readings.times, "right") - 1]
    assert (predicted == names).mean() > 0.97


def test_long_silence_in_bathroom_becomes_unknown(teach_home):
    recogniser = teach_home()
    decisions = recogniser.feed(create_events(NOON + 10.5 * np.arange(8), ["toilet"] * 8, NOON + 16 * 3600))
    contexts = np.array(decisions.contexts)[decisions.times > NOON + 60]
    assert [name for name, _ in groupby(contexts)] == ["toilet", "unknown"]
    assert decisions.novelties[-1] > 1


def test_context_lasts_at_least_one_second(teach_home):
    times = NOON + 0.004 * np.arange(1, 2000)
    sensors = np.array(["toilet", "stove", "sofa"])[np.arange(len(times)) // 100 % 3]
    decisions = teach_home().feed(create_events(times, sensors, times[-1]))
    change_times = decisions.times[1:][np.diff(decisions.context_indices) != 0]
    assert len(change_times) > 2
    assert np.diff(change_times).min() > 0.999


def test_untaught_room_is_unknown(teach_home):
    events = create_events(NOON + 10.5 * np.arange(8), ["sofa"] * 8, NOON + 90)
    assert teach_home(excluded="sofa").feed(events).contexts[-1] == "unknown"


def test_decisions_survive_block_cuts_and_restart(teach_home, tmp_path):
    readings, _ = simulate_later_days()
    expected, blocks = teach_home().feed(readings), []
    teach_home(tmp_path).close()
    for part in (readings[:1], readings[1:130], readings[130:]):
        with Recogniser(tmp_path) as recogniser:
            blocks.append(recogniser.feed(part))
    assert [decision for block in blocks for decision in block] == list(expected)


def test_label_without_rows_is_refused_when_alone(teach_home):
    with pytest.raises(TeasenseError, match="too few readings"):
        teach_home().label("nap", START_TIME + 6 * 3600 + 5, START_TIME + 6 * 3600 + 10)


def run_command(*arguments):
    result = CliRunner().invoke(teasense, list(map(str, arguments)))
    assert result.exit_code == 0, result.exception
    return result.stdout


@pytest.fixture
def home(tmp_path):
    """Return the paths of an annotated log, its rooms, and an untidy diary of its first two days."""
    readings, names = simulate_home(4)
    (tmp_path / "log.txt").write_text("".join(format_log_lines(readings, names)))
    spans = [span for span in create_diary(readings, names) if span.end < START_TIME + 2 * DAY_S]
    spans += [
        Span(START_TIME, START_TIME + 600, "before the log"),
        Span(START_TIME + 6 * 3600 + 5, START_TIME + 6 * 3600 + 10, "no event"),
        Span(START_TIME + 11.5 * 3600, START_TIME + 14 * 3600, "around lunch"),
    ]
    rows = [",".join([*CLOCK.format([span.start, span.end]), span.context]) for span in spans]
    (tmp_path / "diary.csv").write_text("\n".join(["start,end,context", *rows]))
    return tmp_path / "log.txt", write_rooms(tmp_path / "rooms.csv"), tmp_path / "diary.csv"


def test_untidy_diary_aborts_no_command(home, tmp_path):
    log, rooms, diary = home
    assert "around lunch" in run_command("replay", log, "--rooms", rooms, "--teach", diary)
    (tmp_path / "found.csv").write_text(run_command("discover", log, "--rooms", rooms, "--teach", diary))
    assert "around lunch" in run_command("evaluate", tmp_path / "found.csv", diary)
    run_command("replay", log, "--rooms", rooms, "--profile", tmp_path / "profile")
    run_command("label", "--file", diary, "--profile", tmp_path / "profile")
    assert "around lunch" in run_command("contexts", "--profile", tmp_path / "profile")


def test_evaluate_since_skips_taught_events(home, tmp_path):
    log, rooms, _ = home
    result = tmp_path / "result.csv"
    result.write_text(run_command("replay", log, "--rooms", rooms, "--teach-until", "2024-01-03 02:00"))
    scores = json.loads(run_command("evaluate", result, log, "--json", "--since", "2024-01-03 02:00"))
    assert scores["events"]["count"] == len(simulate_home(2)[1])


def test_single_labels_are_not_separated_by_preceding_activity():
    channels = [Channel(f"M{index}", binary=True, room=f"room {index // 20}") for index in range(40)]
    rng, decided = np.random.default_rng(0), []
    with Recogniser() as recogniser:
        recogniser.begin(CLOCK)
        for visit, name in enumerate(["cooking", "reading"] * 2):
            start, values = START_TIME + 200 * visit, np.full((100, 40), np.nan)
            values[np.arange(100), visit % 2 * 20 + rng.integers(20, size=100)] = rng.integers(2, size=100)
            times = np.sort(rng.uniform(start, start + 200, 100))
            decided.append(recogniser.feed(Readings.of(channels, times, values, start + 200)).contexts)
            if visit < 2:
                recogniser.label(name, start + 100, start + 200)
    assert (set(decided[2][30:]), set(decided[3][30:])) == ({"cooking"}, {"reading"})


def compute_confidences(on_value):
    readings, names = simulate_home(3)
    scaled = Readings(readings.channels, readings.times, np.float32(on_value) * readings.values)
    with Recogniser() as recogniser:
        recogniser.begin(CLOCK)
        recogniser.feed(scaled)
        recogniser.teach(create_diary(readings, names))
        recogniser.begin(CLOCK)
        return recogniser.feed(scaled).confidences.tolist()


def test_value_of_a_binary_sensors_on_state_changes_no_decision():
    assert compute_confidences(255) == compute_confidences(1)


def test_damaged_value_of_a_binary_sensor_overflows_nothing():
    assert np.isfinite(compute_confidences(1e29)).all()
