"""`teasense export arduino`: its files, and what it refuses."""

from pathlib import Path

import numpy as np
import pytest

from simulation import run_teasense, teach_contexts
from teasense import Channel, Readings, Recogniser, TeasenseError
from teasense.core.settings import Settings
from teasense.export.arduino import export_library

CSRC = Path(__file__).resolve().parents[2] / "csrc"


@pytest.fixture(scope="module")
def profile(tmp_path_factory):
    directory = tmp_path_factory.mktemp("profile")
    with Recogniser(directory) as recogniser:
        teach_contexts(recogniser)
    return directory


def read_tree(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


def test_command_reports_contexts_rate_and_channel_order(profile, tmp_path):
    stdout = run_teasense("export", "arduino", "Model", "--profile", profile, cwd=tmp_path).stdout
    assert stdout.splitlines() == [
        "Exported to Model: desk, walk, run.",
        "Push samples at 50 Hz, in the order acc_x, acc_y, acc_z, light.",
    ]
    assert "#define TEASENSE_RATE_HZ 50\n" in (tmp_path / "Model/src/teasense_model.h").read_text("utf-8")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [(["arduino"], "needs the library's directory"), (["labels", "Model"], "unexpected extra argument")],
)
def test_command_refuses_missing_or_extra_directory(profile, tmp_path, arguments, message):
    result = run_teasense("export", *arguments, "--profile", profile, cwd=tmp_path, expected_status=2)
    assert message in result.stderr


def test_kernel_files_are_unchanged_copies(profile, tmp_path):
    export_library(profile, tmp_path)
    copies = {path.name.replace(".inc", ".c"): path for path in (tmp_path / "src/kernel").iterdir()}
    del copies["constants.h"]
    assert "vote_loops.h" in copies
    assert [name for name, path in copies.items() if path.read_bytes() != (CSRC / name).read_bytes()] == []


@pytest.mark.parametrize("name", ["notes.txt", "library.properties", "src/teasense_model.h"])
def test_other_directory_is_not_overwritten(profile, tmp_path, name):
    (tmp_path / "src").mkdir()
    (tmp_path / name).write_text("name=Mine")
    with pytest.raises(TeasenseError, match="neither empty nor an earlier export"):
        export_library(profile, tmp_path)
    with pytest.raises(TeasenseError, match="not a directory"):
        export_library(profile, tmp_path / name)
    assert read_tree(tmp_path) == {tmp_path / name: b"name=Mine"}


def test_repeated_export_replaces_model_and_keeps_user_files(profile, tmp_path):
    export_library(profile, tmp_path)
    for name in ("examples/Recognise/Recognise.ino", "src/sensor.c"):
        (tmp_path / name).write_text("// edited")
    expected = read_tree(tmp_path)
    (tmp_path / "src/kernel/constants.h").write_text("stale")
    export_library(profile, tmp_path)
    assert read_tree(tmp_path) == expected


@pytest.mark.parametrize(
    ("channels", "labeller", "message"),
    [
        ([Channel("door", 0, binary=True)], "knn", "learned from events"),
        ([Channel("a", 10)], "rbf", 'its labeller is "rbf"'),
        ([Channel(f"c{index}", 1) for index in range(33)], "knn", "33 channels, and a library takes 32"),
        ([Channel("audio", 40_000)], "knn", "Teach at a lower rate"),
    ],
)
def test_unsupported_profile_is_refused_with_reason(tmp_path, channels, labeller, message):
    times = np.arange(0, 6, 1 / (channels[0].rate_hz or 1))
    values = np.random.default_rng(0).integers(0, 2, (len(times), len(channels)))
    with Recogniser(tmp_path / "profile", settings=Settings(labeller=labeller)) as recogniser:
        recogniser.feed(Readings.of(channels, times, values))
        recogniser.label("on", 1, 4)
    with pytest.raises(TeasenseError, match=message):
        export_library(tmp_path / "profile", tmp_path / "library")
    assert not (tmp_path / "library").exists()


def test_profile_without_contexts_is_refused(tmp_path):
    Recogniser(tmp_path / "profile").close()
    with pytest.raises(TeasenseError, match="no context to export"):
        export_library(tmp_path / "profile", tmp_path / "library")
