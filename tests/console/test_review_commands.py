"""The commands that check and correct teaching, and the clusters that they list."""

import pytest

from home_simulation import START_TIME, simulate_home
from simulation import simulate_readings
from teasense import Channel, Clock, Readings, Recogniser, TeasenseError
from teasense.api import Operations
from teasense.console import Console


def test_labels_are_listed_edited_and_deleted(run_line):
    run_line("relabel 2 back from work")
    run_line("relabel 3 from 33 to 40")
    assert "deleted label 1 (10 s of 'desk')" in run_line("unlabel 1")
    assert [row.split() for row in run_line("labels").splitlines()[1:]] == [
        ["2", "17", "to", "27", "10", "s", "back", "from", "work"],
        ["4", "33", "to", "40", "7", "s", "run"],
    ]
    run_line("undo")
    assert "desk" in run_line("labels desk")
    assert run_line("redo").startswith("redone: deleted label 1")


@pytest.mark.parametrize(
    "line",
    ["unlabel 9", "unlabel desk", "relabel 1", "relabel 1 desk", "relabel 1 from 9 to 3", "why at 900"],
)
def test_invalid_review_command_changes_nothing(run_line, line):
    expected = run_line("labels")
    with pytest.raises(TeasenseError):
        run_line(line)
    assert run_line("labels") == expected


def test_contexts_suggest_the_missing_seconds(run_line):
    assert "Next: teach 10 s more of desk." in run_line("contexts")
    run_line("label desk from 68 to 82")
    assert "of desk" not in run_line("contexts")


def test_recall_of_slow_sensors_is_marked_optimistic():
    with Recogniser() as recogniser:
        recogniser.feed(Readings.of([Channel("co2", 0.1)], range(0, 600, 10), [[400 + n] for n in range(60)]))
        recogniser.label("empty", 0, 100)
        output = "\n".join(Console(Operations(recogniser).call).run_line("contexts"))
    assert "teach 1 min 40 s more of empty" in output
    assert "expect a lower recall" in output


def test_why_explains_a_recognised_moment(run_line, call):
    view = call("explain", {"time": 80})
    assert (view["context"], view["recorded"], view["labels"][0]["id"]) == ("desk", "desk", 1)
    assert view["novelty"] < 1
    assert "Why not walk" in run_line("why now")


def test_why_names_the_cue_that_makes_a_moment_unknown(run_line, call):
    view = call("explain", {"time": 60})
    assert (view["context"], view["confidence"]) == ("unknown", None)
    assert view["novelty"] > 1
    assert {"cue": "light.brightness", "higher": False} in [
        {"cue": c["cue"], "higher": c["higher"]} for c in view["cues"]
    ]
    assert "sure" not in run_line("why at 60")


def test_unknown_has_no_confidence(run_line, recogniser):
    recogniser.feed(simulate_readings([("bed", 20)], seed=4, start=85))
    rows = [
        row for row in run_line("status").splitlines() + run_line("history").splitlines() if "unknown" in row
    ]
    assert len(rows) > 1
    assert not any("%" in row for row in rows)


def test_typed_span_labels_only_itself_after_a_skipped_question(run_line, call):
    [question] = call("questions", {"count": 1})
    assert "named 5 s" in run_line(f"label bed from {question['start_s']} to {question['end_s']}")


def test_question_states_the_duration_that_its_answer_labels(run_line):
    assert "an answer labels 20 s in 1 visit" in " ".join(run_line("ask 1").split())
    assert "named 20 s" in run_line("bed")


def test_page_report_and_listing_share_cluster_ids(call, recogniser):
    def get_ids(clusters):
        return {cluster["traits"]: cluster["id"] for cluster in clusters}

    ids = get_ids(call("terrain")["clusters"])
    assert ids == get_ids(call("report")["terrain"]["clusters"])
    recogniser.feed(simulate_readings([("walk", 25)], seed=5, start=85))  # The order by duration changes.
    assert sorted(get_ids(call("clusters")).values()) == sorted(ids.values())
    [bed_id] = (number for traits, number in ids.items() if "dark" in traits)
    assert call("label", {"name": "bed", "cluster": bed_id})["spans"][0]["start_s"] == pytest.approx(
        45, abs=2
    )


def test_similar_clusters_have_distinct_descriptions():
    with Recogniser() as recogniser:
        recogniser.feed(
            simulate_readings([("desk", 30), ("bed", 30), ("walk", 30), ("run", 30)], names=("x", "acc_y"))
        )
        traits = [cluster.traits for cluster in recogniser.clusters()]
    assert len(set(traits)) == len(traits) >= 3


@pytest.mark.parametrize("is_taught", [False, True])
def test_home_lists_a_night_as_one_cluster(is_taught):
    with Recogniser() as recogniser:
        recogniser.begin(Clock(dated=True))
        recogniser.feed(simulate_home(days=7)[0])
        for name, start_h, end_h in [("asleep", 23.5, 30), ("television", 10.2, 12)] * is_taught:
            recogniser.label(name, START_TIME + 3600 * start_h, START_TIME + 3600 * end_h)
        traits = [cluster.traits for cluster in recogniser.clusters()]
    assert len(set(traits)) == len(traits)
    # A toilet visit splits it.
    assert 1 <= sum(text.startswith("bedroom, bed") for text in traits) <= 2, traits


def test_empty_stretch_is_reported_in_whole_seconds():
    with Recogniser() as recogniser:
        recogniser.begin(Clock(dated=True))
        recogniser.feed(simulate_readings([("desk", 10)], start=START_TIME + 0.123456))
        with pytest.raises(TeasenseError, match="too few readings") as error:
            recogniser.label("desk", START_TIME - 20.654321, START_TIME - 10.654321)
    assert "." not in str(error.value)
