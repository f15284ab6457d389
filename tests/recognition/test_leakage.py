"""A file's column that encodes the taught contexts is never learned from without the user's answer."""

import sqlite3
from contextlib import closing

import numpy as np
import pytest

from simulation import run_teasense
from teasense import Channel, Readings, Recogniser, Span, TeasenseError, open_recording, replay
from teasense.core.settings import Settings

TIMES = np.arange(600) / 10
CODES = TIMES // 20
SPANS = [Span(2, 18, "sit"), Span(22, 38, "stand"), Span(42, 58, "walk")]
MESSAGE = "--label-column position.*--sensor-column position"


def write_recording(path, codes=CODES, name="position", seed=0):
    noise = np.random.default_rng(seed).normal(size=(len(TIMES), 3))
    table = np.column_stack([TIMES, noise, codes])
    np.savetxt(path, table, "%g", ",", header=f"time,acc_x,acc_y,acc_z,{name}", comments="")
    return path


def play_file(recogniser, path, spans=(), **options):
    blocks = replay(recogniser, open_recording(path, **options), spans)
    return [context for block in blocks for context in block.contexts]


def compute_accuracy(contexts):
    return np.mean(np.array(contexts[:60]) == np.repeat(["sit", "stand", "walk"], 20))


def dump_profile(profile):
    with closing(sqlite3.connect(profile / "profile.sqlite")) as connection:
        return list(connection.iterdump())


def list_cue_names(recogniser):
    return " ".join(cue.name for cue in recogniser.learner.cues)


@pytest.fixture
def recording(tmp_path):
    return write_recording(tmp_path / "teach.csv")


@pytest.fixture
def label_file(tmp_path):
    rows = "".join(f"{span.start},{span.end},{span.context}\n" for span in SPANS)
    (tmp_path / "labels.csv").write_text(f"start,end,context\n{rows}")
    return tmp_path / "labels.csv"


@pytest.mark.parametrize(
    ("codes", "spans"),
    [
        pytest.param(CODES, SPANS, id="exact"),
        pytest.param(
            CODES, [Span(0, 23, "a"), Span(23, 37, "b"), Span(37, 49, "c")], id="inexact boundaries"
        ),
        pytest.param(CODES % 2, SPANS, id="shared code"),
        pytest.param(CODES * -1000, SPANS[:2], id="large codes"),
        pytest.param(np.where(TIMES % 1, np.nan, CODES), SPANS, id="sparse"),
        pytest.param(np.where(TIMES == 10, 7, CODES), SPANS, id="glitch"),
    ],
)
def test_replay_rejects_column_of_codes_before_learning(tmp_path, codes, spans):
    with Recogniser() as recogniser:
        with pytest.raises(TeasenseError, match=MESSAGE):
            play_file(recogniser, write_recording(tmp_path / "r.csv", codes), spans)
        status = recogniser.profile.get_status()
        assert (status["contexts"], status["channels"], status["samples"]) == ([], [], 0)


@pytest.mark.parametrize(
    "values",
    [
        pytest.param(np.zeros(600), id="constant"),
        pytest.param(CODES + 0.5, id="fractional"),
        pytest.param(np.where(CODES == 2, TIMES % 5 > 1, CODES), id="varies in the last context"),
        pytest.param(TIMES // 5, id="drifts"),
    ],
)
def test_replay_accepts_other_columns(tmp_path, values):
    with Recogniser() as recogniser:
        play_file(recogniser, write_recording(tmp_path / "r.csv", values), SPANS)
        assert "position" in list_cue_names(recogniser)


def test_declared_channel_is_a_sensor():
    with Recogniser() as recogniser:
        recogniser.feed(Readings.of([Channel("position", 10)], TIMES, CODES))
        recogniser.teach(SPANS)
        assert recogniser.contexts == ["sit", "stand", "walk"]


def test_blocks_fed_directly_from_a_file_are_checked(recording):
    with Recogniser() as recogniser:
        for block in open_recording(recording):
            recogniser.feed(block)
        with pytest.raises(TeasenseError, match=MESSAGE):
            recogniser.teach(SPANS)


def test_column_excluded_by_settings_is_not_checked(recording):
    with Recogniser(settings=Settings(channels=("acc*",))) as recogniser:
        play_file(recogniser, recording, SPANS)
        assert len(recogniser.contexts) == 3


def test_renamed_column_is_reported_under_its_file_name(recording):
    with Recogniser(settings=Settings(renames=(("position", "dial"),))) as recogniser:
        play_file(recogniser, recording)
        with pytest.raises(TeasenseError, match=MESSAGE):
            recogniser.teach(SPANS)
        recogniser.declare_columns(label_columns=["position"])
        recogniser.teach(SPANS)
        assert "dial" not in list_cue_names(recogniser)


def test_codes_are_compared_across_files(tmp_path):
    first, second = (write_recording(tmp_path / f"{i}.csv", np.full(600, i), seed=i) for i in range(2))
    with Recogniser() as recogniser:
        play_file(recogniser, first, SPANS[:1])
        with pytest.raises(TeasenseError, match=MESSAGE):
            play_file(recogniser, second, SPANS[1:2])
        play_file(recogniser, second, SPANS[1:2], label_columns=["position"])
        assert "position" not in list_cue_names(recogniser)


@pytest.mark.parametrize(
    ("name", "option", "is_used"),
    [
        ("position", "label_columns", False),
        ("position", "sensor_columns", True),
        ("activity", "sensor_columns", True),
    ],
)
def test_profile_stores_column_role(tmp_path, name, option, is_used):
    with Recogniser(tmp_path / "profile") as recogniser:
        play_file(recogniser, write_recording(tmp_path / "1.csv", name=name), SPANS, **{option: [name]})
    with Recogniser(tmp_path / "profile") as recogniser:
        contexts = play_file(recogniser, write_recording(tmp_path / "2.csv", name=name, seed=1))
        assert (compute_accuracy(contexts) > 0.8) == is_used
        play_file(recogniser, write_recording(tmp_path / "3.csv", name=name, seed=2), SPANS)
        assert (name in list_cue_names(recogniser)) == is_used


def test_label_role_is_reversible(recording):
    with Recogniser() as recogniser:
        play_file(recogniser, recording)
        recogniser.declare_columns(label_columns=["Position"])
        recogniser.teach(SPANS)
        assert recogniser.clusters()
        assert "position" not in list_cue_names(recogniser)
        recogniser.declare_columns(sensor_columns=["position"])
        assert compute_accuracy(play_file(recogniser, recording)) > 0.8


def test_unknown_column_is_rejected(recording):
    with Recogniser() as recogniser:
        play_file(recogniser, recording)
        with pytest.raises(TeasenseError, match=r"'typo' .*: position"):
            recogniser.declare_columns(label_columns=["typo"])


def test_rejected_commands_leave_the_profile_unchanged(tmp_path, recording, label_file):
    profile = tmp_path / "profile"
    run_teasense("replay", recording, "--profile", profile)
    expected = dump_profile(profile)
    for command in ("replay", recording, "--teach", label_file), ("label", "--file", label_file):
        assert (
            "--sensor-column position"
            in run_teasense(*command, "--profile", profile, expected_status=1).stderr
        )
        assert dump_profile(profile) == expected


def test_label_command_removes_the_column_from_earlier_labels(tmp_path, recording):
    profile = tmp_path / "profile"
    run_teasense("replay", recording, "--profile", profile)
    run_teasense("label", "sit", "--from", 2, "--to", 18, "--profile", profile)
    command = "label", "stand", "--from", 22, "--to", 38, "--profile", profile
    assert "--label-column position" in run_teasense(*command, expected_status=1).stderr
    run_teasense(*command, "--label-column", "position")
    with Recogniser(profile) as recogniser:
        play_file(recogniser, write_recording(tmp_path / "later.csv", seed=1))
        assert recogniser.contexts == ["sit", "stand"]
        assert "position" not in list_cue_names(recogniser)
        assert "position" not in recogniser.profile.get_status()["channels"]
