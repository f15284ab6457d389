import json
import subprocess
import sys

import pytest
from click.testing import CliRunner

from home_simulation import format_log_lines, simulate_home, write_rooms
from teasense import Recogniser, TeasenseError
from teasense.cli import teasense

LABELS = (
    "start,end,context\n2024-01-01 07:45,2024-01-01 08:30,breakfast\n2024-01-01 09:30,2024-01-01 11:00,sofa\n"
)


@pytest.fixture(autouse=True)
def home_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "home.txt").write_text("".join(format_log_lines(*simulate_home())))
    (tmp_path / "labels.csv").write_text(LABELS)
    write_rooms(tmp_path / "rooms.csv")
    return tmp_path


def run_command(command):
    result = CliRunner().invoke(teasense, [*command.split(), "--rooms", "rooms.csv"], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def test_compare_matches_evaluate_scores(home_directory):
    (home_directory / "segments.csv").write_text(run_command("discover home.txt"))
    scores = json.loads(run_command("evaluate segments.csv home.txt --json"))
    assert scores["fowlkes_mallows"] > scores["rooms_alone"]["fowlkes_mallows"] + 0.1
    table = {
        line.split()[0]: line.split()[1]
        for line in run_command("discover home.txt --compare").splitlines()[1:]
    }
    assert list(table) == ["btm", "lda", "adl-tm", "documents", "rooms", "habits"]
    assert table["habits"] == f"{scores['fowlkes_mallows']:.3f}"
    assert table["rooms"] in run_command("evaluate segments.csv home.txt")


def test_decisions_are_scored_over_events(home_directory):
    (home_directory / "decisions.csv").write_text(
        "time,context,confidence\n2024-01-01T00:00:00,SOFA,1\n2024-01-16T00:00:00,SOFA,1\n"
    )
    scores = json.loads(run_command("evaluate decisions.csv home.txt --json"))
    sofa_fraction = (simulate_home()[1] == "sofa").mean()
    assert scores["events"]["accuracy"] == pytest.approx(sofa_fraction)
    assert scores["events"]["macro_f1"] == pytest.approx(2 * sofa_fraction / (1 + sofa_fraction) / 7)
    assert scores["recall"]["sofa"] == 1


def test_loaded_model_gives_the_same_segments_when_following():
    batch_output = run_command("discover home.txt --teach labels.csv --save model.json")
    assert batch_output.count(",breakfast\n") == 14
    assert run_command("discover home.txt --load model.json") == batch_output
    command = "-m teasense discover home.txt --rooms rooms.csv --load model.json --follow"
    expected = batch_output.splitlines(keepends=True)[:-2]
    with subprocess.Popen([sys.executable, *command.split()], stdout=subprocess.PIPE, text=True) as process:
        lines = [process.stdout.readline() for _ in expected]
        process.terminate()
    assert lines == expected


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--save home.txt", "overwrite"),
        ("--follow --compare", "does not go"),
        ("--load home.txt", "model"),
        ("--follow --label-column x", "--label-column does not go with --follow"),
    ],
)
def test_invalid_options_are_rejected(options, message):
    with pytest.raises(TeasenseError, match=message):
        run_command(f"discover home.txt {options}")


def test_report_is_written(home_directory):
    run_command("discover home.txt --report routine.json")
    assert "breakfast" in (home_directory / "routine.json").read_text()


def test_discovered_contexts_are_renamed_and_recognised(home_directory):
    lines = format_log_lines(simulate_home(9)[0])
    (home_directory / "home.txt").write_text("".join(lines[: len(lines) * 7 // 9]))
    (home_directory / "later.txt").write_text("".join(lines[len(lines) * 7 // 9 :]))
    run_command("discover home.txt --profile home")
    with Recogniser("home") as recogniser:
        assert {"asleep", "breakfast", "dinner", "Lounge"} <= set(recogniser.contexts)
        recogniser.rename("Lounge", "reading")
    rows = [line.split(",") for line in run_command("replay later.txt --profile home").splitlines()[1:]]
    assert [row[1] for row in rows if row[0].startswith("2024-01-09T05:00")] == ["asleep"]
    assert "reading" in {row[1] for row in rows if row[0].startswith("2024-01-09T10")}
    with pytest.raises(TeasenseError, match="already has contexts"):
        run_command("discover home.txt --profile home")


def test_swapped_evaluate_arguments_error_shows_the_order():
    with pytest.raises(TeasenseError, match="evaluate RESULT TRUTH"):
        run_command("evaluate home.txt labels.csv")
