import os
import time

import numpy as np
import pytest
from tests.support.daemon_rig import DaemonProcess

from home_simulation import START_TIME, format_log_lines, simulate_home, write_rooms
from teasense import TeasenseError
from teasense.sources import growing_log, tail
from teasense.sources.growing_log import GrowingLog

READINGS, _ = simulate_home(2)
LINES = format_log_lines(READINGS)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "home.txt"


@pytest.fixture
def rooms(tmp_path):
    return write_rooms(tmp_path / "rooms.csv")


def append_text(path, *lines):
    with path.open("a", newline="") as file:
        file.writelines(lines)


def read_event_times(source):
    return [time for _ in range(4) for block in source.poll() for time in block.times.tolist()]


@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_partial_writes_deliver_each_event_once(path, rooms, line_end):
    text, source, times = "".join(LINES[:100]).replace("\n", line_end), GrowingLog(path, rooms), []
    for chunk in np.split(
        np.array(list(text)), np.sort(np.random.default_rng(0).integers(len(text), size=150))
    ):
        append_text(path, *chunk)
        times += read_event_times(source)
    source.close()
    assert times == pytest.approx(READINGS.times[:100], abs=1e-5, rel=0)
    assert not source.skipped.counts


@pytest.mark.parametrize("replacement", ["rotated", "truncated", "rewritten"])
def test_replaced_log_delivers_each_event_once(path, rooms, replacement):
    append_text(path, *LINES[:20])
    source = GrowingLog(path, rooms)
    times = read_event_times(source)
    if replacement == "rotated":
        path.rename(rotated_path := path.with_suffix(".1"))
        times += read_event_times(source)
        assert source.error
        append_text(rotated_path, *LINES[20:30])
        append_text(path, *LINES[30:90])
    elif replacement == "truncated":
        path.write_text("".join(LINES[20:90]))
    else:
        append_text(temporary_path := path.with_suffix(".new"), *LINES[:90])
        os.replace(temporary_path, path)
    assert times + read_event_times(source) == pytest.approx(READINGS.times[:90], abs=1e-5, rel=0)
    source.close()


def test_resume_distinguishes_events_with_equal_timestamps(path, rooms, monkeypatch):
    monkeypatch.setattr(tail, "CHUNK_BYTES", 40)
    append_text(path, *(f"2024-01-01 00:00:00 {name} ON\n" for name in ("bed", "sofa", "stove")))
    source = GrowingLog(path, rooms)
    source.resume_position = START_TIME, 2
    assert (read_event_times(source), source.resume_position) == ([START_TIME], (START_TIME, 3))
    source.close()


def test_mistyped_year_is_skipped(path, rooms):
    source, times = GrowingLog(path, rooms), []
    for line in (*LINES[:3], LINES[3].replace("2024", "2042"), *LINES[4:6]):
        append_text(path, line)
        times += read_event_times(source)
    source.close()
    assert times == pytest.approx(READINGS.times[[0, 1, 2, 4, 5]], abs=1e-5, rel=0)
    assert list(source.skipped.lines.values()) == [[4]]


def test_log_time_advances_without_events(path, rooms, monkeypatch):
    append_text(path, *LINES[:5])
    source = GrowingLog(path, rooms)
    last_event_time, later_monotonic_s = read_event_times(source)[-1], time.monotonic() + 600
    monkeypatch.setattr(growing_log.time, "monotonic", lambda: later_monotonic_s)
    assert source.poll()[0].until - last_event_time == pytest.approx(600 - growing_log.INITIAL_LAG_S, abs=2)
    source.close()


def test_table_file_is_rejected(path):
    path.write_text("time,x\n0,1\n1,2\n")
    with pytest.raises(TeasenseError, match="teasense replay"):
        GrowingLog(path)


def test_daemon_resumes_a_log_after_restart(path, rooms, profile):
    first_day_line_count = len(LINES) // 2
    append_text(path, *LINES[:first_day_line_count])
    with DaemonProcess(profile, path, "--rooms", rooms) as daemon:
        assert daemon.wait_for_status(lambda status: status["samples"] == first_day_line_count)["connected"]
        daemon.call("label", name="shower", start="2024-01-01T06:00:00", end="2024-01-01T07:40:00")
        daemon.stop()
    append_text(path, *LINES[first_day_line_count:])
    with DaemonProcess(profile, path, "--rooms", rooms) as daemon:
        daemon.wait_for_status(lambda status: status["samples"] >= len(LINES))
        append_text(path, "2024-01-03 01:00:00\tlatch\tON\n")
        status = daemon.wait_for_status(lambda status: "latch" in status["channels"])
        assert status["samples"] == len(LINES) + 1
        assert daemon.call("lend", holder="test")["port"] is None
        assert "shower" in daemon.stop()[0]
