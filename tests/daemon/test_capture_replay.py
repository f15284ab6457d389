import csv
import shutil
import subprocess
import sys
from itertools import pairwise

import pytest
from decision_output import parse_decisions, replay_decisions
from tests.support.daemon_rig import SCENE_S, AcceleratedDaemonProcess, PtyBoard, create_firmware, wait_until

from teasense.core.errors import TeasenseError
from teasense.storage import Profile

# The daemon's clock runs as fast as the board, plus an offset in seconds that is read from `path`.
STEPPED_CLOCK = """
import pathlib, time
read_wall_clock, start_time = time.time, time.time()
read_offset_s = lambda: float(pathlib.Path({path!r}).read_text())
time.time = lambda: start_time + 10 * (read_wall_clock() - start_time) + read_offset_s()
"""


def test_replay_reproduces_live_decisions(profile, board, tmp_path):
    offset_path, capture = tmp_path / "offset", tmp_path / "capture"

    def step_clock(seconds):
        (tmp_path / "next").write_text(str(seconds))
        (tmp_path / "next").replace(offset_path)

    with AcceleratedDaemonProcess(profile, board.path) as daemon:
        daemon.wait_for_readings(SCENE_S)
        daemon.call("label", name="earlier")
        daemon.call("freeze")
        daemon.stop()
    shutil.copytree(profile, tmp_path / "start")
    (profile / "teasense.toml").write_text('[channels]\nuse = ["acc_*", "lamp"]\nrename.light = "lamp"')
    step_clock(3600)
    prelude = STEPPED_CLOCK.format(path=str(offset_path))
    with AcceleratedDaemonProcess(
        profile, board.path, "--record", capture, "--json", prelude=prelude
    ) as daemon:
        for operation, arguments in [
            ("label", {"name": "a"}),
            ("freeze", {"frozen": False}),
            ("label", {"name": "b", "last_s": 3}),
            ("rename", {"old": "a", "new": "c"}),
            ("purge", {}),
            ("label", {"name": "d", "last_s": 20}),
            ("merge", {"source": "b", "target": "c"}),
            ("undo", {}),
            ("forget", {"name": "earlier"}),
        ]:
            daemon.wait_for_readings(1.5)
            daemon.call(operation, **arguments)
        with pytest.raises(TeasenseError):
            daemon.call("forget", name="never taught")
        board.board = create_firmware(unit="mV")
        daemon.wait_for_status(lambda status: status["source_fault"])
        board.unplug()
        board.plug()
        for seconds in (-7200, 86400):
            daemon.wait_for_readings(2)
            step_clock(seconds)
            daemon.wait_for_readings(4)
            daemon.call("label", name=f"at {seconds}", last_s=2)
        assert "lamp" in daemon.wait_for_readings(3)["channels"]
        live_decisions = parse_decisions(daemon.stop()[0])
    steps_s = [later[0] - earlier[0] for earlier, later in pairwise(live_decisions)]
    assert min(steps_s) < -10_000
    assert max(steps_s) > 90_000
    assert len({context for _, context, _ in live_decisions}) >= 4
    assert replay_decisions(capture, tmp_path / "start") == live_decisions


def test_board_clock_wraparound_causes_no_gap(profile, tmp_path):
    board = create_firmware()
    board.ticks_us = lambda: (board.now_us - 4_000_000) % (1 << 30)
    with (
        PtyBoard(tmp_path / "board", 10).plug(board) as plugged,
        AcceleratedDaemonProcess(profile, plugged.path) as daemon,
    ):
        status = daemon.wait_for_readings(6)  # The board's clock starts when the daemon requests readings.
    assert (status["gaps"], status["skipped"], status["reconnections"]) == (0, {}, 0)


def test_capture_is_replayable_after_sigkill(profile, board, tmp_path):
    with AcceleratedDaemonProcess(profile, board.path, "--record", tmp_path / "capture") as daemon:
        daemon.wait_for_readings(4)
        daemon.call("label", name="kept")
        daemon.wait_for_status(lambda status: status["context"] == "kept")
        size = (tmp_path / "capture").stat().st_size
        wait_until(lambda: (tmp_path / "capture").stat().st_size > size)
    output = subprocess.check_output(
        [sys.executable, "-m", "teasense", "replay", tmp_path / "capture"], text=True
    )
    assert "kept" in {row["context"] for row in csv.DictReader(output.splitlines())}
    with Profile(profile, write=False) as opened:
        assert opened.get_status()["contexts"] == ["kept"]
