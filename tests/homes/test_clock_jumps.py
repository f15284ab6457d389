"""Clock jumps and long gaps split a home's log."""

import csv
import json
from dataclasses import replace

import numpy as np
import pytest

from home_simulation import format_log_lines, simulate_home, write_rooms
from simulation import run_teasense
from teasense import Clock, EventLog, Routine, RoutineTracker, discover, open_recording
from teasense.core.clock import DAY_S
from teasense.formats.home_log import REPEATED_TIME
from teasense.homes.discovery import MODELS
from teasense.homes.report.figures import compute_routine_figures
from teasense.sources.growing_log import GrowingLog

READINGS, NAMES = simulate_home(6)
EVENT_COUNT = len(READINGS)
MIDDLE_INDEX = EVENT_COUNT // 2 + 41  # Inside a visit, with its sensor on.
TO_1970_DAYS = -19_723
SHIFTS = {
    f"{position} {days:+} days": (rows, days)
    for position, rows in {
        "start": slice(0, 3),
        "middle": slice(MIDDLE_INDEX, MIDDLE_INDEX + 50),
        "end": slice(-3, None),
        "second half": slice(MIDDLE_INDEX, None),
    }.items()
    for days in (TO_1970_DAYS, 3652)
} | {"holiday": (slice(MIDDLE_INDEX, None), 21)}


def shift_readings(rows, days):
    times = READINGS.times.copy()
    times[rows] += days * DAY_S
    return replace(READINGS, times=times)


def open_log(directory, lines):
    (directory / "home.txt").write_text("".join(lines))
    return open_recording(directory / "home.txt", rooms=write_rooms(directory / "rooms.csv"), time_zone="UTC")


@pytest.fixture(params=SHIFTS)
def shifted_readings(request):
    return shift_readings(*SHIFTS[request.param])


def test_no_interval_crosses_a_discontinuity(tmp_path, shifted_readings):
    source = open_log(tmp_path, format_log_lines(shifted_readings, NAMES))
    log = EventLog.of(source, source.clock)
    assert len(log) == EVENT_COUNT
    assert source.metadata.discontinuities
    assert max(span.end - span.start for span in source.annotations) < DAY_S
    for model in MODELS:
        segments = discover(log, model).segments()
        is_silent = np.diff(log.times) > DAY_S
        assert not (
            (segments.starts[:, None] <= log.times[:-1][is_silent])
            & (segments.ends[:, None] > log.times[:-1][is_silent] + 1)
        ).any()
    figures = compute_routine_figures(discover(log))
    assert max(figures["episodes"]["duration_s"]) < DAY_S
    expected = [
        "jump" if discontinuity.is_jump else "gap" for discontinuity in source.metadata.discontinuities
    ]
    assert [fault["kind"] for fault in figures["faults"]] == expected
    assert not any(alert["sensor"] for alert in figures["alerts"])
    assert Routine.of(log).days < 7


@pytest.mark.parametrize("block_size", [37, EVENT_COUNT])
def test_tracker_covers_every_event_with_short_segments(shifted_readings, block_size):
    tracker = RoutineTracker(Clock(True))
    blocks = (shifted_readings[first : first + block_size] for first in range(0, EVENT_COUNT, block_size))
    spans = [span for block in blocks for span in tracker.feed(block)] + tracker.finish()
    starts, ends = np.array([(span.start, span.end) for span in spans]).T
    assert 0 < (ends - starts).min() <= (ends - starts).max() < DAY_S
    times = shifted_readings.times[:, None]
    assert ((starts <= times) & (times < ends)).any(axis=1).all()


def test_marks_are_not_paired_across_a_jump(tmp_path):
    lines = ["1970-01-01 07:00:00 bed ON Nap begin\n", "2024-01-01 07:00:00 bed OFF Nap end\n"]
    assert [span.end - span.start for span in open_log(tmp_path, lines).annotations] == [1]


@pytest.mark.parametrize("days", [-2, -1])
def test_repeated_time_is_not_interleaved(tmp_path, days):
    readings = shift_readings(slice(MIDDLE_INDEX, None), days)
    source = open_log(tmp_path, format_log_lines(readings))
    times = EventLog.of(source, source.clock).times
    assert times[:MIDDLE_INDEX] == pytest.approx(READINGS.times[:MIDDLE_INDEX], abs=1e-3, rel=0)
    assert len(times) + source.skipped.counts[REPEATED_TIME] == EVENT_COUNT
    assert source.metadata.backward_step_lines == [MIDDLE_INDEX + 1]


@pytest.mark.parametrize("order", ["by sensor", "days swapped", "newest first"])
def test_reordered_log_loses_no_event(tmp_path, order):
    lines, events_per_day = format_log_lines(READINGS), EVENT_COUNT // 6
    reordered = {
        "by sensor": sorted(lines, key=lambda line: line.split()[2]),
        "days swapped": lines[:events_per_day]
        + lines[2 * events_per_day :]
        + lines[events_per_day : 2 * events_per_day],
        "newest first": lines[::-1],
    }[order]
    source = open_log(tmp_path, reordered)
    assert len(EventLog.of(source, source.clock)) == EVENT_COUNT


def test_followed_log_reports_a_jump(tmp_path, caplog):
    open_log(tmp_path, format_log_lines(shift_readings(slice(0, 3), TO_1970_DAYS)))
    source = GrowingLog(tmp_path / "home.txt", tmp_path / "rooms.csv")
    source.poll()
    source.close()
    assert "line 4: the clock jumps" in caplog.text


def test_every_command_handles_a_jump(tmp_path):
    open_log(tmp_path, format_log_lines(shift_readings(slice(0, 3), TO_1970_DAYS), NAMES))

    def run_command(*arguments):
        result = run_teasense(*arguments, "home.txt", "--rooms", "rooms.csv", cwd=tmp_path)
        assert "line 4: the clock jumps" in result.stderr
        return result.stdout

    assert float(run_command("inspect").split()[3].replace(",", "")) < 6 * DAY_S
    (tmp_path / "segments.csv").write_text(run_command("discover"))
    assert json.loads(run_command("evaluate", "segments.csv", "--json"))["events"] == EVENT_COUNT
    decisions = run_command("replay", "--teach-until", "2024-01-03", "--profile", "profile")
    assert decisions.count("\n1970") < 10
    (tmp_path / "decisions.csv").write_text(decisions)
    confusion = json.loads(run_command("evaluate", "decisions.csv", "--json"))["confusion"]
    assert sum(sum(row.values()) for row in confusion.values()) < 6 * DAY_S
    timeline = csv.DictReader(
        run_teasense("export", "--profile", "profile", cwd=tmp_path).stdout.splitlines()
    )
    assert {(row["start"][:4], row["end"][:4]) for row in timeline} == {("1970", "1970"), ("2024", "2024")}
