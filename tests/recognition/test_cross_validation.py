import threading

import numpy as np
import pytest
from tests.support.daemon_rig import AcceleratedDaemonProcess, PtyBoard

from simulation import run_teasense, simulate_readings
from teasense import Channel, Readings, Recogniser
from teasense.api import Operations, query_handlers
from teasense.console import Console
from teasense.core.clock import Clock
from teasense.recognition.cross_validation import load_label_windows, split_folds

VISITS = [("desk", 40), ("walk", 40), ("run", 40)]


@pytest.fixture
def recogniser(tmp_path):
    with Recogniser(tmp_path / "profile") as recogniser:
        yield recogniser


def teach_spans(recogniser, *spans, readings=None):
    recogniser.feed(simulate_readings(VISITS) if readings is None else readings)
    for span in spans:
        recogniser.label(*span)


def get_scores(recogniser):
    views = Operations(recogniser).call("validate_contexts")
    return {view["name"]: (view["recall"], view["confused_with"]) for view in views}


def get_folds(recogniser):
    [labels] = load_label_windows(recogniser.profile).values()
    return [
        [np.concatenate([np.empty(0), *(block.times for block in part)]) for part in fold]
        for fold in split_folds(labels)
    ]


@pytest.mark.parametrize("spans", [[(2, 12)], [(2, 4), (4, 6), (6, 8)]])
def test_training_windows_never_overlap_held_out_windows(recogniser, spans):
    teach_spans(recogniser, *(("desk", *span) for span in spans))
    for training, held_out in get_folds(recogniser):
        assert np.abs(training[:, None] - held_out).min() >= 1


def test_several_labels_are_held_out_whole(recogniser):
    teach_spans(recogniser, ("desk", 2, 8), ("desk", 20, 38))
    parts = [(set(training > 15), set(held_out > 15)) for training, held_out in get_folds(recogniser)]
    assert parts[:2] == [({True}, {False}), ({False}, {True})]


def test_labels_at_equal_times_of_two_recordings_validate_each_other(recogniser):
    for seed in range(2):
        recogniser.begin()
        teach_spans(recogniser, ("desk", 2, 12), ("walk", 42, 52), readings=simulate_readings(VISITS, seed))
    assert get_scores(recogniser) == {"desk": (1, None), "walk": (1, None)}


def test_indistinguishable_contexts_are_confused_with_each_other(recogniser):
    teach_spans(recogniser, ("reading", 2, 18), ("writing", 20, 38), ("walk", 42, 60))
    scores = get_scores(recogniser)
    assert scores["walk"] == (1, None)
    assert scores["reading"][0] + scores["writing"][0] < 1.6
    assert (scores["reading"][1], scores["writing"][1]) == ("writing", "reading")


def test_slow_source_is_validated(recogniser):
    times = np.arange(240) * 60.0
    values = np.where(times < 7200, 100, 500) + np.random.default_rng(0).normal(0, 3, len(times))
    readings = Readings.of([Channel("light", rate_hz=1 / 60)], times, values[:, None])
    teach_spans(recogniser, ("dark", 1800, 5400), ("bright", 10_000, 14_000), readings=readings)
    assert get_scores(recogniser) == {"dark": (1, None), "bright": (1, None)}


def test_event_source_is_validated(recogniser):
    start, rows = 1_700_000_000, np.arange(720)
    values = np.full((len(rows), 2), np.nan)
    values[rows, rows // 120 % 2] = 1 - rows % 2
    channels = [Channel(room, binary=True, room=room) for room in ("kitchen", "study")]
    recogniser.begin(Clock.from_host())
    spans = [(channels[i % 2].name, start + 1200 * i + 200, start + 1200 * i + 1100) for i in range(6)]
    teach_spans(recogniser, *spans, readings=Readings.of(channels, start + 10.0 * rows, values))
    assert [recall > 0.9 for recall, _ in get_scores(recogniser).values()] == [True, True]


def test_validation_releases_the_lock_and_leaves_the_model_unchanged(recogniser, monkeypatch):
    teach_spans(recogniser, ("desk", 2, 12), ("walk", 42, 52))
    lock, lock_states, cross_validate = threading.Lock(), [], query_handlers.cross_validate
    monkeypatch.setattr(
        query_handlers,
        "cross_validate",
        lambda *args: lock_states.append(lock.locked()) or cross_validate(*args),
    )
    expected = recogniser.learner.copy().get_state()
    Operations(recogniser, lock).call("validate_contexts")
    assert lock_states == [False]
    np.testing.assert_equal(recogniser.learner.get_state(), expected)


def test_command_counts_effective_labels_and_needs_no_write_lock(recogniser, tmp_path):
    spans = ("typo", 2, 8), ("desk", 2, 12), ("walk", 42, 60), ("walk", 50, 62), ("run", 90, 92)
    teach_spans(recogniser, *spans)
    recogniser.save()
    assert run_teasense("contexts", "--profile", tmp_path / "profile").stdout.splitlines() == [
        "context,taught_s,recall,confused_with",
        "desk,10,1,",
        "walk,20,1,",
        "run,2,,",
    ]


def test_command_works_through_a_daemon(tmp_path):
    with (
        PtyBoard(tmp_path / "board", 10).plug() as board,
        AcceleratedDaemonProcess(tmp_path / "p", board.path, "--json") as daemon,
    ):
        for _ in range(8):
            daemon.process.stdout.readline()
        daemon.call("label", name="desk", last_s=6)
        assert (
            run_teasense("contexts", "--profile", tmp_path / "p").stdout.splitlines()[1].startswith("desk,6,")
        )


def test_console_shows_recall(recogniser):
    teach_spans(recogniser, ("desk", 2, 12), ("walk", 42, 52))
    header, row, *_ = Console(Operations(recogniser).call).run_line("contexts")
    assert "recall  confused with" in header
    assert "100%" in row
