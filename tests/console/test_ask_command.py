import csv

import pytest

from simulation import run_teasense
from teasense import TeasenseError


def test_ask_dialogue_labels_the_answered_cluster(run_line, recogniser):
    first_prompt = run_line("ask 3")
    assert "1 of 3" in first_prompt
    assert "dark" in first_prompt
    with pytest.raises(TeasenseError, match="formula"):
        run_line("=bed")
    assert int(run_line("bed").split()[1]) > 5  # more than the question itself
    assert "3 of 3" in run_line("")
    assert run_line("stop") == ""
    assert recogniser.contexts == ["desk", "walk", "run", "bed"]
    assert "bed" in run_line("contexts")


def test_yes_accepts_the_predicted_context(run_line, recogniser):
    run_line("ask 2")
    predicted = run_line("").split("Was it ")[1].removesuffix("?")
    assert repr(predicted) in run_line("yes")
    assert recogniser.contexts == ["desk", "walk", "run"]


def test_why_lists_distinguishing_cues(run_line):
    assert all(name in run_line("why") for name in ("desk", "walk", "run"))
    run_line("label bed from 47 to 60")
    assert "lower   light.brightness" in run_line("why bed")
    with pytest.raises(TeasenseError, match="no context 'sofa'"):
        run_line("why sofa")


def test_answered_questions_are_a_valid_label_file(recogniser, tmp_path):
    recogniser.save()
    recogniser.profile.close()
    recogniser.profile.database.directory = None
    profile_options = "--profile", tmp_path / "profile"
    [question] = csv.DictReader(run_teasense("questions", "--count", 1, *profile_options).stdout.splitlines())
    with (tmp_path / "answers.csv").open("w", newline="") as file:
        csv.writer(file).writerows([question, (question | {"context": "bed"}).values()])
    assert (
        "named 20 s 'bed'"
        in run_teasense("label", "--file", tmp_path / "answers.csv", *profile_options).stderr
    )
