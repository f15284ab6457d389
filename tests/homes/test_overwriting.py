"""No output replaces data that the user cannot regenerate."""

import os
import subprocess
import sys

import pytest

from home_simulation import START_TIME, format_log_lines, simulate_event_log, simulate_home, write_rooms
from simulation import run_teasense
from teasense import Routine, Span, TeasenseError, discover
from teasense.web.routine_report import write_report

LOG, _ = simulate_event_log(3)
BREAKFAST = Span(START_TIME + 7.75 * 3600, START_TIME + 8.5 * 3600, "breakfast")
SOFA = Span(START_TIME + 9.5 * 3600, START_TIME + 11 * 3600, "sofa")
DISCOVER = ("discover", "home.txt", "--rooms", "rooms.csv")


@pytest.fixture
def model_path(tmp_path):
    (tmp_path / "home.txt").write_text("".join(format_log_lines(*simulate_home(3))))
    write_rooms(tmp_path / "rooms.csv")
    Routine.of(LOG).taught(LOG, [BREAKFAST]).save(tmp_path / "model.json")
    return tmp_path / "model.json"


def read_label_names(path):
    return {example.name for example in Routine.load(path).examples}


@pytest.mark.parametrize("options", [["--save"], ["--follow", "--save"], ["--report"]])
def test_discover_keeps_a_taught_model(model_path, options):
    before = model_path.read_bytes()
    result = run_teasense(*DISCOVER, *options, "model.json", cwd=model_path.parent, expected_status=1)
    assert "choose another name" in result.stderr
    assert model_path.read_bytes() == before


def test_only_overwrite_discards_saved_labels(model_path):
    run_teasense(*DISCOVER, "--load", "model.json", "--save", "model.json", cwd=model_path.parent)
    assert read_label_names(model_path) == {"breakfast"}
    run_teasense(*DISCOVER, "--save", "model.json", "--overwrite", cwd=model_path.parent)
    assert read_label_names(model_path) == set()


def test_overwrite_does_not_replace_an_input(model_path):
    result = run_teasense(
        *DISCOVER, "--save", "rooms.csv", "--overwrite", cwd=model_path.parent, expected_status=1
    )
    assert "would overwrite" in result.stderr


def test_save_rejects_only_a_loss_of_labels(model_path):
    Routine.of(LOG).taught(LOG, [BREAKFAST]).save(model_path)
    with pytest.raises(TeasenseError, match="would discard 1 labelled visit"):
        Routine.of(LOG).taught(LOG, [SOFA]).save(model_path)


def test_loaded_model_can_be_saved_after_relabelling(model_path):
    Routine.load(model_path).taught(LOG, [Span(BREAKFAST.start, BREAKFAST.end, "tea")]).save(model_path)
    assert read_label_names(model_path) == {"tea"}


def test_stale_copy_does_not_discard_newer_labels(model_path):
    stale = Routine.load(model_path)
    stale.taught(LOG, [SOFA]).save(model_path)
    with pytest.raises(TeasenseError, match="would discard"):
        stale.refit_habits(LOG).save(model_path)


@pytest.mark.parametrize(
    ("name", "content"),
    [("a.html", "<!doctype html><p>Notes"), ("a.json", '{"version": 1}'), ("a.json", "[")],
)
def test_unrelated_file_is_kept(tmp_path, name, content):
    (path := tmp_path / name).write_text(content)
    for write in (Routine.of(LOG).save, lambda path: write_report(discover(LOG), path)):
        with pytest.raises(TeasenseError, match="choose another name"):
            write(path)
    assert path.read_text() == content


@pytest.mark.parametrize("name", ["report.html", "report.json"])
def test_report_replaces_an_earlier_report(tmp_path, name):
    write_report(discover(simulate_event_log(1)[0]), tmp_path / name)
    write_report(discover(LOG), tmp_path / name)
    assert f'"events":{len(LOG)},' in (tmp_path / name).read_text("utf-8")


@pytest.mark.skipif(os.name == "nt", reason="needs RLIMIT_FSIZE")
@pytest.mark.parametrize("option", ["--save", "--report"])
def test_failed_write_leaves_the_directory_unchanged(model_path, option):
    import resource

    directory, arguments = model_path.parent, [*DISCOVER, option, "output.json"]
    run_teasense(*arguments, cwd=directory)
    before = {path: path.read_bytes() for path in directory.iterdir()}
    result = subprocess.run(
        [sys.executable, "-B", "-m", "teasense", *arguments],
        cwd=directory,
        capture_output=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100)),
        check=False,
    )
    assert b"output.json: cannot write" in result.stderr
    assert {path: path.read_bytes() for path in directory.iterdir()} == before
