"""Answers and cluster numbers refer to the recording for which they were listed."""

import pytest

from simulation import run_teasense, simulate_readings
from teasense import Clock, Recogniser, Span, TeasenseError
from teasense.console import Console

VISITS = [("desk", 20), ("walk", 20), ("bed", 20)]


@pytest.fixture
def recogniser():
    with Recogniser() as opened:
        opened.feed(simulate_readings(VISITS))
        yield opened


def feed_recording(recogniser, visits=VISITS[::-1]):
    recogniser.begin()
    recogniser.feed(simulate_readings(visits))


def get_labelled_ids(recogniser):
    return {label.recording for label in recogniser.profile.label_store.list_labels()}


def get_answers(call):
    return [
        [question["start_s"], question["end_s"], f"name {index}", None]
        for index, question in enumerate(call("questions"))
    ]


def test_answers_label_the_queried_recording(recogniser, call):
    answers = get_answers(call)
    feed_recording(recogniser, [("run", 15)])
    call("questions")
    assert "in recording 1" in call("teach", {"spans": answers})["summary"]
    assert get_labelled_ids(recogniser) == {1}


def test_python_answers_label_the_queried_recording(recogniser):
    [question] = recogniser.questions(1)
    feed_recording(recogniser)
    recogniser.teach(recogniser.with_clusters([Span(question.start, question.end, "one")]))
    assert get_labelled_ids(recogniser) == {1}


def test_ordinary_labels_apply_to_the_latest_recording(recogniser, call):
    call("questions")
    feed_recording(recogniser)
    call("teach", {"spans": [[1.5, 18, "bed", 2], [21.5, 38, "walk", 3]]})
    assert get_labelled_ids(recogniser) == {2}


def test_answers_matching_two_recordings_require_recording_option(recogniser, call):
    recogniser.freeze()
    answers = get_answers(call)
    feed_recording(recogniser, VISITS)
    assert get_answers(call) == answers
    with pytest.raises(TeasenseError, match="--recording 1 or --recording 2"):
        call("teach", {"spans": answers})
    call("teach", {"spans": answers, "recording": 1})
    call("teach", {"spans": answers})
    assert get_labelled_ids(recogniser) == {1, 2}


def test_answers_with_an_added_row_are_ambiguous(recogniser, call):
    answers = get_answers(call)
    feed_recording(recogniser)
    with pytest.raises(TeasenseError, match="ambiguous"):
        call("teach", {"spans": [*answers, [0.5, 2.5, "desk", None]]})


def test_ask_labels_the_queried_recording(recogniser, call):
    console = Console(call)
    list(console.run_line("ask 1"))
    feed_recording(recogniser)
    list(console.run_line("desk"))
    assert get_labelled_ids(recogniser) == {1}


def test_cluster_number_refers_to_its_own_listing(recogniser, call):
    cluster_id = call("clusters")[0]["id"]
    feed_recording(recogniser)
    call("clusters")
    call("label", {"name": "desk", "cluster": cluster_id})
    assert get_labelled_ids(recogniser) == {1}


def test_answer_file_uses_the_clock_of_its_recording(tmp_path):
    with Recogniser(tmp_path / "p") as recogniser:
        recogniser.feed(simulate_readings(VISITS))
        [question] = recogniser.questions(1)
        recogniser.begin(Clock(dated=True))
        recogniser.feed(simulate_readings(VISITS, start=1.7e9))
    (tmp_path / "answers.csv").write_text(f"start,end,context\n{question.start},{question.end},one\n")
    result = run_teasense("label", "--file", tmp_path / "answers.csv", "--profile", tmp_path / "p")
    assert "'one' in recording 1" in result.stderr
