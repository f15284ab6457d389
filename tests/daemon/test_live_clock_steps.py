"""Live sources on a real pty or file, while an injected wall clock steps."""

import time
from contextlib import closing, contextmanager
from itertools import islice

import numpy as np
import pytest
from decision_output import parse_decisions, replay_decisions
from tests.support.daemon_rig import DaemonProcess, PtyBoard, PtySketch

from home_simulation import START_TIME, write_rooms
from teasense import Clock, Recogniser
from teasense.daemon import mixer
from teasense.daemon.loop import Daemon
from teasense.daemon.source_state import SourceState
from teasense.formats.capture import CaptureFile, CaptureWriter
from teasense.sources import followed_log
from teasense.sources.base import SourceServices
from teasense.sources.followed_log import FollowedLog
from teasense.sources.growing_log import GrowingLog
from teasense.sources.serial_board import SerialBoard
from wire_examples import assert_same_readings, concatenate_readings

DECADES_S = 1e9
OFFSET_WALL_CLOCK = """
import pathlib, time
read_wall_clock = time.time
time.time = lambda: read_wall_clock() + float(pathlib.Path({path!r}).read_text())
"""


@pytest.fixture
def set_clock_offset(monkeypatch):
    read_wall_clock = time.time
    return lambda offset_s: monkeypatch.setattr(time, "time", lambda: read_wall_clock() + offset_s)


@pytest.mark.parametrize(
    ("device", "options"),
    [(PtySketch, []), (PtyBoard, []), (PtyBoard, ["--cues"])],
    ids=["sketch", "samples", "cues"],
)
def test_decisions_stay_periodic_across_clock_steps(profile, tmp_path, device, options):
    def write_clock_offset(offset_s):
        (tmp_path / "next").write_text(str(offset_s))
        (tmp_path / "next").replace(tmp_path / "offset")

    def wait_for_time(offset_s):
        def get_time(status):
            return Clock.from_host().parse(status["time"])

        first_time = get_time(
            daemon.wait_for_status(lambda status: abs(get_time(status) - time.time() - offset_s) < 100)
        )
        daemon.wait_for_status(lambda status: get_time(status) >= first_time + 2)

    write_clock_offset(-DECADES_S / 2)
    options = *options, "--record", tmp_path / "capture", "--json"
    prelude = OFFSET_WALL_CLOCK.format(path=str(tmp_path / "offset"))
    start_time = time.monotonic()
    with (
        device(tmp_path / "port").plug() as port,
        DaemonProcess(profile, port.path, *options, prelude=prelude) as daemon,
    ):
        daemon.wait_for_status(lambda status: status["connected"] and status["context"])
        for offset_s in (0, -3600):
            write_clock_offset(offset_s)
            wait_for_time(offset_s)
        assert daemon.call("status")["reconnections"] == 0
        output, stderr = daemon.stop()
    live_decisions = parse_decisions(output)
    intervals_s = np.diff([decision[0] for decision in live_decisions])
    assert intervals_s[np.abs(intervals_s) > 100] == pytest.approx([DECADES_S / 2, -3600], abs=10)
    assert len(live_decisions) <= time.monotonic() - start_time + 2
    assert stderr.count("clock stepped") == 2
    assert replay_decisions(tmp_path / "capture", None) == live_decisions


def test_sketch_rate_is_unchanged_by_a_clock_step(tmp_path, set_clock_offset):
    with (
        PtySketch(tmp_path / "port").plug() as port,
        CaptureWriter(tmp_path / "capture", Clock.from_host()) as writer,
        closing(iter(SerialBoard(str(port.path), writer))) as stream,
    ):
        blocks = [next(stream)]
        set_clock_offset(3600)
        blocks += islice(stream, 12)  # The rate is checked after 9 blocks, if 30 s have elapsed.
    assert len({block.channels for block in blocks}) == 1
    assert np.count_nonzero(np.diff(concatenate_readings(blocks)[0]) > 100) == 1
    assert_same_readings(islice(CaptureFile(writer.path), len(blocks)), blocks)


def append_events(path, *offsets_s):
    timestamps = Clock(dated=True).format([START_TIME + offset_s for offset_s in offsets_s])
    with path.open("a") as file:
        file.writelines(f"{timestamp.replace('T', ' ')} sofa ON\n" for timestamp in timestamps)


@pytest.fixture
def follow_log(tmp_path, profile, monkeypatch):
    """A context manager that yields the recogniser, `process_events` and the snapshots sent to sinks."""
    monkeypatch.setattr(followed_log, "POLL_INTERVAL_S", 0)
    path, rooms = tmp_path / "home.txt", write_rooms(tmp_path / "rooms.csv")

    @contextmanager
    def follow():
        def process_events(*offsets_s):
            append_events(path, *offsets_s)
            for _ in range(4):
                daemon.poll_source(state)

        services, snapshots = SourceServices(), []
        with (
            Recogniser(profile) as recogniser,
            closing(FollowedLog(GrowingLog(path, rooms), services)) as source,
        ):
            state = SourceState(source, recogniser)
            daemon = Daemon(recogniser, [state], services, [snapshots.append])
            yield recogniser, process_events, snapshots
            state.save_checkpoint()

    return follow


@pytest.mark.parametrize("unread_before_step", [[], [15]])
@pytest.mark.parametrize("step_s", [3600, -3600, DECADES_S, -DECADES_S / 2])
def test_step_is_one_gap_in_a_followed_log(follow_log, set_clock_offset, step_s, unread_before_step):
    with follow_log() as (recogniser, process_events, snapshots):
        process_events(1, 10)
        set_clock_offset(step_s)
        process_events(*unread_before_step, step_s + 22, step_s + 23)
        assert len(recogniser.profile.recordings.list_recordings()) == 2
    times = [snapshot.decision.time - START_TIME for snapshot in snapshots if snapshot.is_new_decision]
    assert times == [1, 10, *unread_before_step, step_s + 22, step_s + 23]


def test_remote_log_jump_supersedes_intermediate_decisions(follow_log):
    with follow_log() as (_, process_events, snapshots):
        process_events(1, 10)
        snapshots.clear()
        process_events(3640)
    decision_snapshots = [snapshot for snapshot in snapshots if snapshot.is_new_decision]
    assert len(decision_snapshots) == 61
    assert [
        snapshot.decision.time - START_TIME for snapshot in decision_snapshots if not snapshot.is_superseded
    ] == [3640]


def test_split_block_supersedes_decisions_like_a_whole_one(follow_log, monkeypatch):
    monkeypatch.setattr(mixer, "MAX_EVENT_CELL_COUNT", 2)
    with follow_log() as (_, process_events, snapshots):
        process_events(1, 10)
        snapshots.clear()
        process_events(*range(20, 120, 10))
    decided = [snapshot for snapshot in snapshots if snapshot.is_new_decision]
    assert decided[0].decision.time == START_TIME + 20
    assert [s.decision.time - START_TIME for s in decided if not s.is_superseded] == [80, 90, 100, 110]


@pytest.mark.parametrize("step_s", [-3600, -DECADES_S / 2])
def test_restart_after_a_backward_step_delivers_each_event_once(follow_log, tmp_path, step_s):
    with follow_log() as (_, process_events, _):
        process_events(1, 10)
        process_events(step_s + 22, step_s + 23)
    with follow_log() as (_, process_events, snapshots):
        process_events(step_s + 24)
    assert [snapshot.decision.time - START_TIME for snapshot in snapshots if snapshot.is_new_decision] == [
        step_s + 24
    ]
