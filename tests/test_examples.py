import csv
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from tests.support.daemon_rig import PtyBoard

from home_simulation import format_log_lines, simulate_home

REPOSITORY_ROOT = Path(__file__).resolve().parents[1]


def run_example(example, *arguments):
    command = [sys.executable, REPOSITORY_ROOT / "examples" / example, *arguments]
    result = subprocess.run(command, capture_output=True, encoding="utf-8")
    assert result.returncode == 0, result.stderr
    assert ("is simulated" in result.stderr) == (not arguments)
    return result.stdout.splitlines()


def test_desk_light_switches_with_the_simulated_context():
    assert run_example("desk_light.py") == ["light on", "light off"] * 2


def test_desk_light_prompts_for_the_first_context_on_a_serial_port(tmp_path):
    command = [sys.executable, REPOSITORY_ROOT / "examples/desk_light.py", tmp_path / "board"]
    with PtyBoard(tmp_path / "board").plug(), subprocess.Popen(command, stderr=subprocess.PIPE) as process:
        first_line = process.stderr.readline()
        process.kill()
    assert b"be: at my desk" in first_line


def test_activity_log_lists_the_unlabelled_simulated_visits():
    rows = list(csv.DictReader(run_example("activity_log.py")))[-6:]
    assert [row["activity"] for row in rows] == ["sitting", "walking", "waiting"] * 2
    assert all(50 <= int(row["seconds"]) <= 65 for row in rows)


def test_activity_log_uses_the_label_file_of_a_recording(tmp_path):
    times = np.arange(0, 120, 0.02)
    table = np.column_stack([times, (times // 30 % 2) * np.sin(30 * times)])
    np.savetxt(tmp_path / "day.csv", table, "%.3f", ",", header="time,shake", comments="")
    (tmp_path / "day.labels.csv").write_text("start,end,context\n5,25,still\n35,55,shaking\n")
    rows = list(csv.DictReader(run_example("activity_log.py", tmp_path / "day.csv")))
    assert [row["activity"] for row in rows[-2:]] == ["still", "shaking"]


def test_morning_routine_lists_simulated_activities_in_order():
    mornings = run_example("morning_routine.py")
    assert len(mornings) == 14
    assert all(re.search("Bathroom.* > .*Kitchen.* > .*Lounge", morning) for morning in mornings)


def test_morning_routine_prints_one_line_per_day_of_a_log(tmp_path):
    (tmp_path / "home.txt").write_text("".join(format_log_lines(simulate_home(7)[0])))
    mornings = run_example("morning_routine.py", tmp_path / "home.txt")
    assert [morning[:10] for morning in mornings] == [f"2024-01-0{day}" for day in range(1, 8)]


def test_compare_classifiers_scores_simulated_gestures():
    rows = {row["classifier"]: row for row in csv.DictReader(run_example("compare_classifiers.py"))}
    assert float(rows["teasense"]["accuracy"]) > 0.9
    assert "extra trees" in rows


@pytest.mark.parametrize(
    "example", ["activity_log.py", "compare_classifiers.py", "desk_light.py", "morning_routine.py"]
)
def test_nonexistent_path_gives_a_one_line_error(example, tmp_path):
    command = [sys.executable, REPOSITORY_ROOT / "examples" / example, tmp_path / "nonexistent"]
    result = subprocess.run(command, capture_output=True, encoding="utf-8")
    (line,) = result.stderr.splitlines()
    assert result.returncode == 1
    assert "nonexistent" in line
