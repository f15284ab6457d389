"""A span of a Home Assistant history in which all sensors are unavailable is no silence."""

import csv
import io
import json

import numpy as np
import pytest
from click.testing import CliRunner

from alert_simulation import HOUR_S, get_time
from home_simulation import CHANNELS, simulate_event_log
from teasense import EventLog, Recogniser, Span, open_recording
from teasense.cli import teasense
from teasense.homes.presence import find_stays
from teasense.recognition.replay import replay

ALL_SENSORS = range(len(CHANNELS))


def write_history(path, start, end, offline_sensors=ALL_SENSORS, extra_lines=()):
    """Write 12 days with no event from `start` to `end`, when `offline_sensors` are unavailable."""
    log, _ = simulate_event_log(12)
    events = zip(log.times, log.sensors, np.where(log.on, "on", "off"), strict=True)
    rows = [event for event in events if not start <= event[0] <= end]
    for sensor in offline_sensors:
        rows += (start, sensor, "unavailable"), (end, sensor, "off")
    lines = [
        f"binary_sensor.{CHANNELS[sensor].name},{state},{format_time(time)}\n" for time, sensor, state in rows
    ]
    path.write_text("entity_id,state,last_changed\n" + "".join([*lines, *extra_lines]))
    return path


def format_time(time):
    return f"{np.datetime64(int(time * 1000), 'ms')}Z"


def discover_contexts(path, start, end, *options):
    """Return the contexts of the segments that overlap the interval."""
    arguments = ["discover", str(path), "--time-zone", "UTC", *options]
    output = CliRunner().invoke(teasense, arguments, catch_exceptions=False).stdout
    first, last = (format_time(time)[:19] for time in (start, end))
    rows = list(csv.DictReader(io.StringIO(output)))
    assert rows
    return {row["context"] for row in rows if row["start"][:19] < last and row["end"][:19] > first}


@pytest.mark.parametrize(("hour", "duration_h"), [(10.5, 6), (20, 12), (2, 2), (12, 30), (12, 60)])
def test_no_segment_covers_an_outage_and_the_report_has_a_gap(tmp_path, hour, duration_h):
    end = (start := get_time(7, hour)) + duration_h * HOUR_S
    path = write_history(tmp_path / "history.csv", start, end)
    assert discover_contexts(path, start, end, "--report", str(tmp_path / "report.json")) == set()
    timeline = json.loads((tmp_path / "report.json").read_text())["timeline"]
    spans = zip(timeline["start"], timeline["end"], timeline["kind"], strict=True)
    assert {kind for first, last, kind in spans if first < end and last > start} == {"gap"}


@pytest.mark.parametrize("options", [("--model", "adl-tm"), ("--save", "model.json")])
def test_other_models_do_not_cover_an_outage(tmp_path, monkeypatch, options):
    monkeypatch.chdir(tmp_path)
    start, end = get_time(7, 20), get_time(8, 8)
    assert (
        discover_contexts(write_history(tmp_path / "history.csv", start, end), start, end, *options) == set()
    )


def test_discovery_with_an_outage_teaches_a_profile(tmp_path):
    start, end = get_time(10, 20), get_time(11, 8)
    path = write_history(tmp_path / "history.csv", start, end)
    assert discover_contexts(path, start, end, "--profile", str(tmp_path / "profile")) == set()
    with Recogniser(tmp_path / "profile") as recogniser:
        assert {"asleep", "shower"} <= set(recogniser.contexts)


def test_sleep_lasts_until_an_outage_starts(tmp_path):
    start, end = get_time(7, 5), get_time(7, 12)
    path = write_history(tmp_path / "history.csv", start, end)
    assert discover_contexts(path, start - 600, start) == {"asleep"}


@pytest.mark.parametrize(("duration_s", "sensors"), [(1200, ALL_SENSORS), (2 * HOUR_S, ALL_SENSORS[1:])])
def test_short_or_partial_outage_does_not_interrupt_sleep(tmp_path, duration_s, sensors):
    end = (start := get_time(7, 4)) + duration_s
    path = write_history(tmp_path / "history.csv", start, end, sensors)
    assert discover_contexts(path, start, end) == {"asleep"}


@pytest.mark.parametrize("is_taught", [False, True])
def test_replay_decides_up_to_an_outage_and_not_in_it(tmp_path, is_taught):
    start, end = get_time(7, 5), get_time(7, 12)
    path = write_history(tmp_path / "history.csv", start, end)
    source = open_recording(path, time_zone="UTC")
    labels = [Span(get_time(day, 4), get_time(day, 9), "morning") for day in (6, 7, 8)] * is_taught
    with Recogniser() as recogniser:
        times = np.concatenate([decisions.times for decisions in replay(recogniser, source, labels)])
    assert start - 120 <= times[times < end].max() <= start


def test_person_and_later_sensor_do_not_make_an_outage_silence_in_python(tmp_path):
    start, end = get_time(7, 20), get_time(8, 8)
    extra_lines = [
        f"person.ann,home,{format_time(get_time(1, 12))}\n",
        f"binary_sensor.attic_motion,off,{format_time(get_time(10, 12))}\n",
    ]
    source = open_recording(
        write_history(tmp_path / "history.csv", start, end, extra_lines=extra_lines), time_zone="UTC"
    )
    stays = find_stays(EventLog.of(source, source.clock))
    assert [stay for stay in stays if stay.start < end and stay.end > start] == []
