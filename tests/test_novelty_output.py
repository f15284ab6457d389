import csv
import json

import pytest
from tests.support.daemon_rig import AcceleratedDaemonProcess, PtyBoard

from simulation import run_teasense, simulate_readings, write_csv
from teasense.core.errors import TeasenseError
from teasense.formats.settings_file import read_settings


@pytest.fixture
def replay(tmp_path):
    write_csv(recording := tmp_path / "day.csv", simulate_readings([("desk", 30), ("run", 15)]))
    (labels := tmp_path / "labels.csv").write_text("start,end,context\n2,15,desk\n")
    return lambda *options: list(
        csv.DictReader(run_teasense("replay", recording, "--teach", labels, *options).stdout.splitlines())
    )


def test_replay_novelty_is_empty_until_taught_and_exceeds_one_for_unknown(replay):
    rows = replay("--novelty")
    assert list(rows[0]) == ["time", "context", "confidence", "novelty"]
    assert rows[5]["novelty"] == ""
    assert (rows[25]["context"], rows[40]["context"]) == ("desk", "unknown")
    assert float(rows[25]["novelty"]) < 1 < float(rows[40]["novelty"])


def test_larger_novelty_threshold_lowers_the_novelty(replay, tmp_path):
    (path := tmp_path / "settings.toml").write_text("novelty_threshold = 4\n")
    default, scaled = (
        float(replay("--novelty", *options)[25]["novelty"]) for options in ([], ["--config", path])
    )
    assert scaled < default / 2


@pytest.mark.parametrize("value", ["0", "nan", "1001", '"high"', "true"])
def test_invalid_novelty_threshold_is_reported_with_its_line(tmp_path, value):
    (path := tmp_path / "settings.toml").write_text(f"\nnovelty_threshold = {value}\n")
    with pytest.raises(TeasenseError, match=r"line 2.*novelty_threshold.*0\.01 to 1,000"):
        read_settings(path)


def test_daemon_reports_null_novelty_until_a_context_is_taught(tmp_path):
    with (
        PtyBoard(tmp_path / "board", 10).plug() as board,
        AcceleratedDaemonProcess(tmp_path / "profile", board.path, "--json") as daemon,
    ):
        lines = map(json.loads, daemon.process.stdout)
        assert [next(lines)["novelty"] for _ in range(6)] == [None] * 6
        assert daemon.call("status")["novelty"] is None
        daemon.call("label", name="desk")
        assert 0 <= next(line for line in lines if line["context"] == "desk")["novelty"] <= 1
        assert daemon.call("status")["novelty"] >= 0
