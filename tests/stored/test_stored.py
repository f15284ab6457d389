"""Files stored by earlier versions open without loss. Each directory here is one version's output."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from board_examples import SceneBoard
from home_simulation import simulate_event_log, simulate_home
from teasense import Readings, Recogniser, Routine, open_recording, replay
from teasense.api import Operations
from teasense.formats import capture
from teasense.homes import routine
from teasense.recognition import stored_model
from teasense.storage import database
from teasense_board import model, storage

FIXTURE_DIRECTORIES = sorted(path for path in Path(__file__).parent.glob("formats-*"))


@pytest.fixture(params=FIXTURE_DIRECTORIES, ids=lambda path: path.name)
def stored_directory(request, tmp_path):
    return shutil.copytree(request.param, tmp_path / "stored")


@pytest.fixture(params=["as stored", "from the labels"])
def _stored_or_rebuilt_model(request, monkeypatch):
    """A version with other cues rebuilds the model, so the readings stored with labels must suffice."""
    if request.param == "from the labels":
        monkeypatch.setattr(stored_model, "MODEL_VERSION", stored_model.MODEL_VERSION + 1)


def test_current_format_versions_have_fixtures():
    """If this fails, a format has changed: see make.py."""
    versions = database.FORMAT_VERSION, capture.VERSION, model.MODEL_VERSION
    versions += storage.LABEL_VERSION, routine.VERSION
    assert "formats-" + "-".join(map(str, versions)) in [directory.name for directory in FIXTURE_DIRECTORIES]


@pytest.mark.parametrize("name", ["desk", "home"])
def test_stored_profile_is_complete(stored_directory, name, caplog):
    with Recogniser(stored_directory / name) as recogniser:
        call = Operations(recogniser).call
        actual = call("status") | {
            table: call("export", {"what": table})["csv"] for table in ("timeline", "labels")
        }
        expected = json.loads((stored_directory / name / "shown.json").read_text())
        assert {key: actual[key] for key in expected} == expected
    assert not caplog.records


@pytest.mark.usefixtures("_stored_or_rebuilt_model")
def test_stored_board_profile_remains_usable(stored_directory):
    with Recogniser(stored_directory / "desk") as recogniser:
        assert recogniser.undo() == "undone: renamed 'pacing' to 'walking'"
        assert (
            recogniser.label("pacing", recogniser.latest_time - 8, recogniser.latest_time - 2)
            == "named 6 s 'pacing'"
        )
        recogniser.begin(recogniser.clock)
        blocks = [
            block
            for block in open_recording(stored_directory / "desk.capture")
            if isinstance(block, Readings)
        ]
        predicted = [context for block in blocks for context in recogniser.feed(block).contexts]
    assert predicted[6::12] == ["still", "pacing"] * 2


@pytest.mark.usefixtures("_stored_or_rebuilt_model")
def test_stored_home_profile_recognises_another_day(stored_directory):
    readings, names = simulate_home(days=1, seed=1)
    with Recogniser(stored_directory / "home") as recogniser:
        recogniser.begin(recogniser.clock)
        predicted = {time: context for time, context, _ in recogniser.feed(readings)}
    for name in ("shower", "breakfast"):
        assert np.mean([predicted[time] == name for time in readings.times[names == name].tolist()]) > 0.9


def test_stored_capture_replays_completely(stored_directory):
    expected = json.loads((stored_directory / "desk" / "shown.json").read_text())
    with Recogniser() as recogniser:
        blocks = replay(recogniser, source := open_recording(stored_directory / "desk.capture"))
        predicted = [context for block in blocks for context in block.contexts]
        status = recogniser.profile.get_status()
    assert [status[key] for key in ("contexts", "samples", "time")] == [
        expected[key] for key in ("contexts", "samples", "time")
    ]
    assert (predicted[30::12], dict(source.skipped.counts)) == (["still", "pacing"], {})


@pytest.mark.parametrize("path", sorted(Path(__file__).parent.glob("formats-*/home.capture")))
def test_stored_decoded_capture_has_every_event(path):
    expected, [actual] = simulate_home(days=1)[0][:150], open_recording(path)
    assert actual.channels == expected.channels
    np.testing.assert_array_equal(actual.times, expected.times)
    np.testing.assert_array_equal(actual.values, expected.values)


def test_stored_board_flash_remains_usable(stored_directory):
    desk = SceneBoard(stored_directory / "flash")
    for scene in ("still", "walking", "shaken"):
        desk.run_scene(scene)
        assert desk.context_changes[-1] == scene
    with Recogniser(stored_directory / "desk") as recogniser:
        assert recogniser.import_board_label(*desk.read_stored_labels()) == "named 5 s 'shaken' on the board"


def test_stored_routine_assigns_activities(stored_directory):
    log, names = simulate_event_log(seed=1)
    assignment = Routine.load(stored_directory / "routine.json").assign(log)
    predicted = np.array(assignment.names)[assignment.activities]
    assert set(predicted[names == "breakfast"]) == {"breakfast"}
    is_format_1 = json.loads((stored_directory / "routine.json").read_text())["version"] == 1
    assert set(predicted[names == "dinner"]) == {"Kitchen, evening" if is_format_1 else "dinner"}
