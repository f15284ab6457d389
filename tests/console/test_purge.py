"""A purge leaves no former name in the profile directory."""

import pytest

from simulation import measure_accuracy, teach_contexts
from teasense import Recogniser
from teasense.core.settings import Settings, Transition


def find_files_containing(directory, text):
    return [path.name for path in directory.iterdir() if text.encode() in path.read_bytes()]


@pytest.mark.parametrize("timeline", [False, True])
@pytest.mark.parametrize(
    "remove_name",
    [
        lambda recogniser: recogniser.forget("zebra"),
        lambda recogniser: recogniser.rename("zebra", "bed"),
        lambda recogniser: recogniser.merge("zebra", "desk"),
        lambda recogniser: recogniser.undo(),
    ],
    ids=["forget", "rename", "merge", "undo"],
)
def test_purge_erases_a_former_name_while_the_profile_is_open(tmp_path, remove_name, timeline):
    unused_transition = Transition("desk", "garden", 2)
    with Recogniser(
        tmp_path, settings=Settings(transitions=(Transition("desk", "zebra", 3), unused_transition))
    ) as opened:
        teach_contexts(opened, ("desk", "walk", "run", "bed"))
        opened.undo()
        opened.label("zebra", 47, 57)
        measure_accuracy(opened, ("bed", "desk"))
        opened.save()
        (tmp_path / "console-history.txt").write_text("label zebra\n")
        remove_name(opened)
        opened.purge(timeline)
        assert find_files_containing(tmp_path, "zebra") == []
        assert opened.learner.settings.transitions == (unused_transition,)
        assert measure_accuracy(opened) > 0.9
    assert find_files_containing(tmp_path, "zebra") == []


def test_purge_inside_a_transaction_erases_the_name_on_closing(tmp_path):
    with Recogniser(tmp_path) as recogniser:
        teach_contexts(recogniser)
        recogniser.rename("walk", "zebra")
        recogniser.save()
        with recogniser.profile.database.transaction():
            recogniser.forget("zebra")
            recogniser.purge()
    assert find_files_containing(tmp_path, "zebra") == []


def test_purge_erases_a_forgotten_name_under_a_running_daemon(tmp_path, start_daemon):
    with start_daemon(tmp_path) as call:
        call("label", {"name": "zebra"})
        assert find_files_containing(tmp_path, "zebra")
        call("forget", {"name": "zebra"})
        call("purge", {"timeline": True})
        assert find_files_containing(tmp_path, "zebra") == []
    assert find_files_containing(tmp_path, "zebra") == []
