"""Editing single labels, undo and redo, and what they preserve."""

import numpy as np
import pytest

from simulation import simulate_readings, teach_contexts
from teasense import Recogniser, TeasenseError
from teasense.api import Operations
from teasense.storage import journal

COMMANDS = {
    "label": lambda recogniser: recogniser.label("nap", 47, 57),
    "override": lambda recogniser: recogniser.label("desk", 16, 28),
    "rename": lambda recogniser: recogniser.rename("walk", "stroll"),
    "merge_into_older": lambda recogniser: recogniser.merge("run", "walk"),
    "merge_into_newer": lambda recogniser: recogniser.merge("walk", "run"),
    "forget": lambda recogniser: recogniser.forget("walk"),
    "delete_label": lambda recogniser: recogniser.delete_label(2),
    "edit_context": lambda recogniser: recogniser.edit_label(2, "stroll"),
    "edit_times": lambda recogniser: recogniser.edit_label(2, start=20),
}


@pytest.fixture
def recogniser(tmp_path):
    with Recogniser(tmp_path) as recogniser:
        teach_contexts(recogniser)
        visits = [(name, 10) for name in ("bed", "desk", "walk", "run", "desk", "run", "walk", "desk")]
        recogniser.feed(simulate_readings(visits, seed=3, start=45))
        yield recogniser


def get_state(recogniser):
    call = Operations(recogniser).call
    transitions = {(view["from"], view["to"]): round(view["count"], 9) for view in call("transitions")}
    return call("labels"), recogniser.contexts, call("live")["colours"], transitions


@pytest.mark.parametrize("name", COMMANDS)
def test_undo_and_redo_restore_labels_colours_and_transitions(recogniser, name):
    before = get_state(recogniser)
    summary = COMMANDS[name](recogniser)
    after = get_state(recogniser)
    assert after != before
    for _ in range(2):
        assert recogniser.undo() == f"undone: {summary}"
        assert get_state(recogniser) == before
        assert recogniser.redo() == f"redone: {summary}"
        assert get_state(recogniser) == after


def test_whole_journal_is_undone_and_redone_across_reopening(tmp_path):
    with Recogniser(tmp_path) as recogniser:
        teach_contexts(recogniser)
        for name in ("edit_times", "merge_into_newer"):
            COMMANDS[name](recogniser)
        recogniser.delete_label(3)
        recogniser.forget("desk")
        expected = get_state(recogniser)
        for _ in range(7):
            recogniser.undo()
    with Recogniser(tmp_path) as recogniser:
        assert recogniser.contexts == []
        for _ in range(7):
            recogniser.redo()
        assert get_state(recogniser) == expected


@pytest.mark.parametrize(("source", "target"), [("walk", "run"), ("run", "walk")])
def test_merge_adds_transitions_and_keeps_the_target_colour(recogniser, source, target):
    _, _, colours, counts = get_state(recogniser)
    recogniser.merge(source, target)
    _, _, merged_colours, merged_counts = get_state(recogniser)
    assert merged_counts["desk", target] == pytest.approx(counts["desk", "walk"] + counts["desk", "run"])
    assert dict(merged_colours) == {name: index for name, index in colours if name != source}


def test_undone_merge_keeps_later_transitions(recogniser):
    recogniser.merge("run", "walk")
    recogniser.feed(simulate_readings([("walk", 10), ("desk", 10)] * 3, seed=4, start=125))
    total = recogniser.learner.supervisor.counts.sum()
    recogniser.undo()
    assert recogniser.learner.supervisor.counts.sum() == pytest.approx(total)
    assert get_state(recogniser)[3]["desk", "run"] > 0


@pytest.mark.parametrize("command", [COMMANDS["rename"], Recogniser.purge])
def test_new_command_or_purge_erases_what_redo_would_restore(recogniser, command):
    COMMANDS["label"](recogniser)
    recogniser.undo()
    command(recogniser)
    with pytest.raises(TeasenseError, match="nothing to redo"):
        recogniser.redo()
    assert recogniser.profile.database.fetch_value("SELECT count(DISTINCT label) FROM excerpts") == 3


def test_deleted_label_is_erased_when_it_leaves_the_journal(recogniser, monkeypatch):
    monkeypatch.setattr(journal, "UNDO_DEPTH", 1)
    recogniser.delete_label(2)
    recogniser.rename("run", "jog")
    database = recogniser.profile.database
    assert database.fetch_rows("SELECT DISTINCT label FROM excerpts ORDER BY 1") == [(1,), (3,)]
    assert database.fetch_rows("SELECT key FROM facts WHERE key GLOB 'command:*'") == []


def test_deleting_a_correction_restores_the_overridden_label(recogniser):
    prototypes = recogniser.learner.get_prototypes()[0].shape
    recogniser.label("walk", 4, 12)
    recogniser.delete_label(4)
    assert Operations(recogniser).call("labels", {"id": 1})[0]["effective_s"] == 10
    assert recogniser.learner.get_prototypes()[0].shape == prototypes


def test_label_without_history_can_only_be_shortened(recogniser):
    recogniser.purge()
    with pytest.raises(TeasenseError, match="keep them within"):
        recogniser.edit_label(2, end=29)
    assert recogniser.edit_label(2, start=20) == "changed label 2 to 7 s of 'walk'"
    assert np.isfinite(recogniser.learner.get_prototypes()[1]).any()


def test_captured_edits_replay_in_another_profile(recogniser):
    commands = []
    call = Operations(recogniser, on_command=commands.append).call
    call("edit_label", {"id": 2, "name": "stroll", "end": 25})
    call("delete_label", {"id": 3})
    call("undo")
    call("redo")
    with Recogniser() as other:
        teach_contexts(other)
        for command in commands:
            other.execute_command(command)
        assert get_state(other)[:2] == get_state(recogniser)[:2]


def test_undo_refuses_a_step_other_than_the_displayed_one(recogniser):
    call = Operations(recogniser).call
    step = call("live")["undo"]
    assert call("undo", {"step": step["id"]})["summary"] == f"undone: {step['summary']}"
    with pytest.raises(TeasenseError, match="labels have changed"):
        call("undo", {"step": step["id"]})
    assert recogniser.contexts == ["desk", "walk"]
