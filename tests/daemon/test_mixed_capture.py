"""Captures of several sources, and their replay."""

import math
import time
from datetime import datetime

import numpy as np
import pytest
from decision_output import parse_decisions, replay_decisions
from simulated_sources import Board, Home, teach_board
from tests.support.daemon_rig import DaemonProcess, PtyBoard

from teasense import Readings, Recogniser
from teasense.formats.capture import CaptureFile
from teasense.recognition.replay import replay


@pytest.mark.parametrize("is_mixed", [True, False], ids=["mix", "home"])
def test_replay_reproduces_decisions(driver, tmp_path, is_mixed):
    board, home = Board(), Home(backlog_s=7200)
    sources = [home, board, Board("phone", "phone")] if is_mixed else [home]
    with driver.start_daemon(*sources, capture_path=tmp_path / "capture"):
        driver.run_for(10)
        teach_board(driver, board)
        for board.is_stalled, sources[-1].is_stalled, home.room in (
            (True, False, 1),
            (True, True, 2),
            (False, False, 0),
        ):
            driver.run_for(30)
    with Recogniser() as recogniser:
        replayed = [d for block in replay(recogniser, CaptureFile(tmp_path / "capture")) for d in block]
    assert replayed == driver.decisions
    assert "shaken" in {decision.context for decision in replayed}


def test_damaged_capture_gives_readings_or_an_error(driver, tmp_path):
    with driver.start_daemon(Board(), Home(), capture_path=tmp_path / "capture"):
        driver.run_for(10)
    data, random = (tmp_path / "capture").read_bytes(), np.random.default_rng(0)
    row_count = sum(len(item) for item in CaptureFile(tmp_path / "capture") if isinstance(item, Readings))
    for position in random.integers(200, len(data), 30).tolist():
        (tmp_path / "damaged").write_bytes(data[:position] + data[position + 1 :])
        capture = CaptureFile(tmp_path / "damaged")
        assert 0 < sum(len(item) for item in capture if isinstance(item, Readings)) <= row_count
        assert capture.skipped.counts


def test_run_mixes_two_boards_and_a_log(profile, tmp_path):
    log_path, capture_path = tmp_path / "home.txt", tmp_path / "capture"
    event_times = time.time() - np.arange(3600, 0, -60)
    log_path.write_text(
        "".join(
            f"{datetime.fromtimestamp(t):%Y-%m-%d %H:%M:%S} M{math.floor(t) % 7} ON\n" for t in event_times
        )
    )
    with PtyBoard(tmp_path / "a").plug() as first, PtyBoard(tmp_path / "b").plug() as second:
        arguments = first.path, f"ankle={second.path}", log_path, "--record", capture_path, "--json"
        with DaemonProcess(profile, *arguments) as daemon:
            daemon.wait_for_status(lambda status: all(s["connected"] for s in status["sources"].values()))
            daemon.wait_for_readings(8)
            daemon.call("label", name="taught", last_s=3)
            second.unplug()
            daemon.wait_for_status(lambda status: "ankle::acc_x" in status["dead_channels"])
            sources = daemon.call("status")["sources"]
            live_decisions = parse_decisions(daemon.stop()[0])
    assert {name: source["connected"] for name, source in sources.items()} == {
        "a": True,
        "ankle": False,
        "home": True,
    }
    assert replay_decisions(capture_path, None) == live_decisions
