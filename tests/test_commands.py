"""The installed command, as a user runs it."""

import csv
import json
import shutil

import pytest

from simulation import run_teasense, simulate_readings, write_csv
from teasense import Clock, VirtualBoard, cli
from teasense.formats.capture import CaptureWriter


def parse_rows(result):
    return list(csv.DictReader(result.stdout.splitlines()))


@pytest.fixture(scope="module")
def template_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("files")
    write_csv(directory / "teach.csv", simulate_readings([("desk", 20), ("walk", 20), ("bed", 20)]))
    write_csv(directory / "test.csv", simulate_readings([("walk", 20), ("desk", 20)], seed=1))
    (directory / "labels.csv").write_text(
        "start,end,context\n2,12,desk\n22,32,går på tur\n", encoding="utf-8"
    )
    (directory / "truth.csv").write_text("start,end,context\n0,20,går på tur\n20,40,desk\n", encoding="utf-8")
    result = run_teasense("replay", "teach.csv", "--teach", "labels.csv", "--profile", "p", cwd=directory)
    (directory / "taught.csv").write_text(result.stdout, encoding="utf-8")
    return directory


@pytest.fixture
def working_directory(template_directory, tmp_path, monkeypatch):
    shutil.copytree(template_directory, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TEASENSE_PROFILE", "p")
    return tmp_path


def test_demo_recognises_five_contexts():
    output = run_teasense("demo").stdout
    correct_count, total_count = (int(word) for word in output.splitlines()[-2].split()[0:3:2])
    assert len({line.split('"')[1] for line in output.splitlines() if "--cluster" in line}) == 5
    assert correct_count >= 0.9 * total_count


def test_label_takes_effect_at_span_end(working_directory):
    contexts = [
        row["context"]
        for row in csv.DictReader((working_directory / "taught.csv").read_text("utf-8").splitlines())
    ]
    assert contexts[:13] == ["unknown"] * 12 + ["desk"]
    assert contexts.index("går på tur") == 32


def test_second_recording_is_recognised(working_directory):
    (working_directory / "out.csv").write_text(
        run_teasense("replay", "test.csv", "--profile", "p").stdout, encoding="utf-8"
    )
    score = json.loads(run_teasense("evaluate", "out.csv", "truth.csv", "--json").stdout)
    assert score["mean_recall"] > 0.9
    assert score["median_delay_s"] <= 2
    assert "Noticed 1 of 1 changes" in run_teasense("evaluate", "out.csv", "truth.csv").stdout
    assert [run["context"] for run in parse_rows(run_teasense("export")) if run["recording"] == "2"] == [
        "går på tur",
        "desk",
    ]


def test_replay_without_profile_leaves_default_profile_unchanged(working_directory):
    before = run_teasense("status", "--json").stdout
    assert {row["context"] for row in parse_rows(run_teasense("replay", "test.csv"))} == {"unknown"}
    assert run_teasense("status", "--json").stdout == before


@pytest.mark.parametrize(
    ("options", "expected_span"),
    [([], ("55", "60")), (["--last", "8"], ("52", "60")), (["--from", "41", "--to", "50.5"], ("41", "50.5"))],
)
def test_past_span_is_labelled(working_directory, options, expected_span):
    run_teasense("label", "bed", *options)
    last_label = parse_rows(run_teasense("export", "labels"))[-1]
    assert (last_label["start"], last_label["end"], last_label["context"]) == (*expected_span, "bed")


def test_cluster_is_labelled_by_id(working_directory):
    [unlabelled] = [row for row in parse_rows(run_teasense("clusters")) if row["context"] == "unknown"]
    run_teasense("label", "bed", "--cluster", unlabelled["id"])
    status = json.loads(run_teasense("status", "--json").stdout)
    assert (status["contexts"], status["connected"], status["samples"]) == (
        ["desk", "går på tur", "bed"],
        False,
        12_000,
    )


@pytest.mark.parametrize("row", ["9,5,bed", "1,x,bed", "41,50,=bed", "41,50,unknown", "-50,-40,bed"])
@pytest.mark.parametrize(
    "command", [["label", "--file"], ["replay", "teach.csv", "--profile", "p", "--teach"]]
)
def test_invalid_label_row_leaves_profile_unchanged(working_directory, row, command):
    (working_directory / "bad.csv").write_text(f"start,end,context\n52,58,sofa\n{row}\n")
    before = (working_directory / "p" / "profile.sqlite").read_bytes()
    assert "bad.csv, line 3: " in run_teasense(*command, "bad.csv", expected_status=1).stderr
    assert (working_directory / "p" / "profile.sqlite").read_bytes() == before


def test_labels_after_the_end_are_reported(working_directory):
    (working_directory / "late.csv").write_text("start,end,context\n1,9,walk\n500,510,desk\n")
    assert "No context has a name" in run_teasense("replay", "test.csv").stderr
    assert (
        "is a label file"
        in run_teasense("replay", "late.csv", "--teach", "test.csv", expected_status=1).stderr
    )
    assert "line 3: the label" in run_teasense("replay", "test.csv", "--teach", "late.csv").stderr
    (working_directory / "late.csv").write_text("start,end,context\n500,510,desk\n")
    assert (
        "runs from 0 to 40"
        in run_teasense("replay", "test.csv", "--teach", "late.csv", expected_status=1).stderr
    )


@pytest.mark.parametrize("command", ["replay", "cues", "inspect", "export"])
def test_missing_file_is_reported(working_directory, command):
    assert "nothing.csv" in run_teasense(command, "nothing.csv", expected_status=1).stderr


def test_inspect_prints_long_duration_without_exponent(tmp_path):
    rows = "".join(f"{day * 86_400},{day % 7}.5\n" for day in range(31))
    (tmp_path / "month.csv").write_text(f"time_s,level\n{rows}")
    assert "31 rows over 2,592,000 s" in run_teasense("inspect", "month.csv", cwd=tmp_path).stdout


def test_cue_table_has_one_row_per_second(working_directory):
    table = parse_rows(run_teasense("cues", "test.csv"))
    assert [row["time"] for row in table] == [str(second) for second in range(1, 41)]
    assert float(table[-1]["light.mean"]) == pytest.approx(300, abs=1)
    assert float(table[-1]["light.variance"]) == pytest.approx(4, rel=0.5)


def test_capture_export_round_trips(working_directory):
    with CaptureWriter("board.tea", Clock()) as capture:
        for data, arrival in VirtualBoard([("dark office", 6)]).generate_reads():
            capture.write_received(data, arrival)
    (working_directory / "board.csv").write_text(run_teasense("export", "board.tea").stdout, encoding="utf-8")
    reports = [
        json.loads(run_teasense("inspect", name, "--json").stdout) for name in ("board.tea", "board.csv")
    ]
    assert [(report["rows"], len(report["channels"]), report["skipped"]) for report in reports] == [
        (600, 8, 0)
    ] * 2
    assert run_teasense("cues", "board.tea").stdout == run_teasense("cues", "board.csv").stdout


@pytest.mark.parametrize(
    ("task", "min_recall"), [("waist/01", 0.9), ("pocket/03", 0.9), ("ambient/room", 0.6)]
)
def test_real_recordings_are_recognised(shared_data, tmp_path, task, min_recall):
    directory, profile = shared_data / task, ["--profile", tmp_path / "p"]
    run_teasense("replay", directory / "teach.csv.gz", "--teach", directory / "teach.labels.csv", *profile)
    (tmp_path / "out.csv").write_text(run_teasense("replay", directory / "test.csv.gz", *profile).stdout)
    score = json.loads(
        run_teasense("evaluate", tmp_path / "out.csv", directory / "test.truth.csv", "--json").stdout
    )
    assert score["mean_recall"] >= min_recall


def test_help_lists_commands_without_truncation():
    output = run_teasense("--help").stdout
    assert all(f"\n  {name} " in output for name in cli.teasense.commands)
    assert "...\n" not in output.split("\n", 1)[1]


@pytest.mark.parametrize(
    ("command_line", "exit_code", "advice"),
    [
        ("label labels.csv", 2, "--file LABELS"),
        ("label at my desk", 2, "in quotes"),
        ("label bed --last 2min", 2, "number of seconds"),
        ("label bed --date-order dmy", 1, "for --file"),
        ("evaluate truth.csv taught.csv", 1, "evaluate RESULT TRUTH"),
        ("export timelin", 1, "`timeline`"),
        ("export timeline --time-zone Europe/Berlin", 1, "--time-zone does not go"),
        ("run virtual --date-order dmy", 1, "--date-order does not go"),
    ],
)
def test_usage_error_gives_advice(working_directory, command_line, exit_code, advice):
    before = (working_directory / "p" / "profile.sqlite").read_bytes()
    assert advice in run_teasense(*command_line.split(), expected_status=exit_code).stderr
    assert (working_directory / "p" / "profile.sqlite").read_bytes() == before
