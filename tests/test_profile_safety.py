import os
import subprocess
import sys

import pytest

from simulation import run_teasense, simulate_readings, write_csv
from teasense import Recogniser


@pytest.fixture
def recording(tmp_path):
    (tmp_path / "labels.csv").write_text("start,end,context\n2,12,desk\n22,32,walk\n")
    return write_csv(tmp_path / "recording.csv", simulate_readings([("desk", 20), ("walk", 20)]))


@pytest.mark.parametrize(
    "command",
    [["status"], ["status", "--json"], ["clusters"], ["export"], ["replay", "recording.csv", "--frozen"]],
)
def test_read_only_command_refuses_missing_profile(recording, tmp_path, command):
    assert "no profile" in run_teasense(*command, "--profile", "typo", expected_status=1, cwd=tmp_path).stderr
    assert not (tmp_path / "typo").exists()


def test_replay_announces_only_a_new_profile(recording, tmp_path):
    messages = [run_teasense("replay", recording, "--profile", tmp_path / "new").stderr for _ in range(2)]
    assert [message.startswith("Creating a new profile") for message in messages] == [True, False]


def test_replay_completes_profile_after_output_closes(recording, tmp_path):
    read_end, write_end = os.pipe()
    os.close(read_end)
    command = [sys.executable, "-u", "-m", "teasense", "replay", recording, "--teach", "labels.csv"]
    subprocess.run([*command, "--profile", "new"], stdout=write_end, cwd=tmp_path, check=True)
    os.close(write_end)
    with Recogniser(tmp_path / "new") as recogniser:
        assert recogniser.contexts == ["desk", "walk"]


def test_virtual_board_leaves_default_profile_absent(tmp_path):
    environment = os.environ | {"TEASENSE_PROFILE": str(tmp_path)}
    command = [sys.executable, "-m", "teasense", "run", "virtual", "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, env=environment) as daemon:
        first_decision = daemon.stdout.readline()
        daemon.terminate()
        daemon.communicate()
    assert b"unknown" in first_decision
    assert "no profile" in run_teasense("status", expected_status=1, env=environment).stderr
    assert "acc_x" in run_teasense("status", "--profile", tmp_path / "simulated").stdout


def test_recording_shorter_than_a_window_is_an_error(tmp_path):
    path = write_csv(tmp_path / "short.csv", simulate_readings([("desk", 1)])[:30])
    assert "no complete window of 1 s" in run_teasense("replay", path, expected_status=1).stderr
