"""Recognition quality on simulated recordings."""

import numpy as np
import pytest

from simulation import (
    CHANNEL_NAMES,
    feed_all,
    measure_accuracy,
    replace_readings,
    simulate_readings,
    split_blocks,
    teach_contexts,
)
from teasense import Channel, Readings, Recogniser, Span
from teasense.core.settings import Settings
from teasense.cues.families import create_families
from teasense.learning.cue_importance import compute_cue_importances, find_drifting_channels
from teasense.learning.labellers import LABELLERS
from teasense.recognition import stored_model


@pytest.fixture
def recogniser():
    with Recogniser() as opened:
        yield opened


def add_thermometer(readings, start, rise):
    drift = np.linspace(start, start + rise, len(readings)) + np.random.default_rng(0).normal(
        0, 0.05, len(readings)
    )
    channels = [*readings.channels, Channel("temp", 50)]
    return Readings.of(channels, readings.times, np.column_stack([readings.values, drift]), readings.until)


def test_drifting_channel_does_not_outweigh_stable_channel(recogniser):
    recogniser.feed(add_thermometer(simulate_readings([("desk", 20), ("walk", 20), ("run", 20)]), 20, 3))
    recogniser.teach([Span(2, 12, "desk"), Span(22, 32, "walk"), Span(42, 52, "run")])
    recogniser.begin()
    contexts = recogniser.feed(
        add_thermometer(simulate_readings([("desk", 10), ("walk", 10)], seed=1), 26, 1)
    ).contexts
    assert contexts[:10] + contexts[12:] == ["desk"] * 10 + ["walk"] * 8
    assert find_drifting_channels(recogniser.learner) == ["temp"]
    assert all(
        importance.cue != "temp.mean"
        for importances in compute_cue_importances(recogniser.learner).values()
        for importance in importances
    )


def test_drifting_channel_is_used_without_alternative(recogniser):
    recogniser.feed(add_thermometer(simulate_readings([("desk", 200)]), 15, 15))
    recogniser.teach([Span(2, 14, "cold"), Span(185, 197, "warm")])
    for temperature, name in ((29, "warm"), (16, "cold")):
        recogniser.begin()
        decisions = recogniser.feed(
            add_thermometer(simulate_readings([("desk", 10)], seed=1), temperature, 0)
        )
        assert set(decisions.contexts[2:]) == {name}
    assert compute_cue_importances(recogniser.learner)["warm"][0].cue == "temp.mean"


def test_face_up_differs_from_face_down(recogniser):
    def simulate_flip(seed):
        readings = simulate_readings([("desk", 30), ("walk", 15)], seed)
        return replace_readings(
            readings, values=np.where(readings.times[:, None] < 15, [1, 1, -1, 1], 1) * readings.values
        )

    recogniser.feed(simulate_flip(0))
    recogniser.teach([Span(2, 12, "down"), Span(17, 27, "up"), Span(32, 42, "walk")])
    recogniser.begin()
    contexts = recogniser.feed(simulate_flip(1)).contexts
    assert (set(contexts[1:15]), set(contexts[17:30])) == ({"down"}, {"up"})


@pytest.mark.parametrize("order", [("run", "desk", "walk"), ("desk", "walk", "run")])
def test_unlabelled_activity_near_label_stays_unknown(recogniser, order):
    recogniser.feed(simulate_readings([(context, 30) for context in order]))
    start = {context: 30 * index for index, context in enumerate(order)}
    recogniser.teach([Span(start[name] + 2, start[name] + 12, name) for name in ("desk", "walk")])
    assert recogniser.learner.get_novelty_prototypes() is not None
    recogniser.label("run", start["run"] + 2, start["run"] + 12)
    assert recogniser.learner.get_novelty_prototypes() is None
    assert measure_accuracy(recogniser) > 0.9
    recogniser.undo()
    recogniser.begin()
    assert set(recogniser.feed(simulate_readings([("run", 10)], seed=3)).contexts) == {"unknown"}


def test_novelty_scan_is_independent_of_block_boundaries(tmp_path):
    def compute_decisions(row_count, profile_directory):
        with Recogniser(profile_directory) as recogniser:
            teach_contexts(recogniser, ("desk", "walk"))
        later, decisions = simulate_readings([("run", 30), ("desk", 300), ("run", 10)], start=30), []
        for first in range(0, len(later), row_count):
            with Recogniser(profile_directory) as recogniser:
                decisions += recogniser.feed(later[first : first + row_count])
                has_novelty_prototypes = recogniser.learner.get_novelty_prototypes() is not None
        assert has_novelty_prototypes
        return decisions

    assert compute_decisions(10**6, tmp_path / "whole") == compute_decisions(3777, tmp_path / "cut")


def test_learning_stays_effective_after_long_constant_context(recogniser):
    teach_contexts(recogniser)
    hour = simulate_readings([("desk", 3600)])
    for index in range(1, 9):
        recogniser.feed(Readings(hour.channels, hour.times + 3600 * index, hour.values))
    assert measure_accuracy(recogniser) > 0.9
    recogniser.feed(simulate_readings([("bed", 6)], start=60))
    recogniser.teach([recogniser.latest_span("bed")])
    assert measure_accuracy(recogniser, ("walk", "bed", "desk", "run")) > 0.9


def test_answer_labels_whole_cluster(recogniser):
    visit_order = ["desk", "walk", "desk", "bed", "run", "desk"]
    recogniser.feed(simulate_readings([(context, 30) for context in visit_order]))
    questions = recogniser.questions(4)
    answers = [
        Span(question.start, question.end, visit_order[int(question.start // 30)]) for question in questions
    ]
    assert {span.context for span in answers} == set(visit_order)
    assert all(span.end - span.start == 5 for span in answers)
    recogniser.teach(recogniser.with_clusters(answers))
    labels = [label.span for label in recogniser.profile.label_store.list_labels()]
    assert sum(span.end - span.start for span in labels if span.context == "desk") > 75
    assert all(visit_order[int((span.start + span.end) / 60)] == span.context for span in labels)
    assert measure_accuracy(recogniser, ("run", "bed", "walk", "desk")) > 0.9


def test_first_question_targets_unlabelled_cluster(recogniser):
    recogniser.feed(simulate_readings([("desk", 100), ("bed", 15), ("walk", 40)]))
    recogniser.teach([Span(2, 12, "desk"), Span(120, 130, "walk")])
    [question] = recogniser.questions(1)
    assert 100 <= question.start < question.end <= 115
    assert question.guess == "unknown"


def test_confidence_falls_between_two_contexts(recogniser):
    teach_contexts(recogniser)
    walk, run = (simulate_readings([(context, 10)], seed=4, start=45) for context in ("walk", "run"))
    clear_confidence = recogniser.feed(walk).confidences[-1]
    mixed = np.where(np.arange(len(walk))[:, None] // 50 % 2, walk.values, run.values)
    recogniser.begin()
    assert clear_confidence > 0.95
    assert (
        min(
            recogniser.feed(replace_readings(walk, values=(mixed + walk.values + run.values) / 3)).confidences
        )
        < clear_confidence
    )


def test_labels_survive_cue_upgrade(tmp_path, monkeypatch):
    with Recogniser(tmp_path) as recogniser:
        teach_contexts(recogniser)
    monkeypatch.setattr(stored_model, "MODEL_VERSION", stored_model.MODEL_VERSION + 1)
    monkeypatch.setattr("teasense.cues.families.LEAD_LAGS", (3,))
    monkeypatch.setattr("teasense.cues.windowed.create_families", create_families.__wrapped__)
    with Recogniser(tmp_path) as recogniser:
        assert f"{CHANNEL_NAMES[0]}~{CHANNEL_NAMES[1]}.lead_120ms" in {
            cue.name for cue in recogniser.learner.cues
        }
        assert measure_accuracy(recogniser) > 0.9


@pytest.mark.parametrize("labeller", LABELLERS)
def test_labeller_is_independent_of_block_boundaries(labeller):
    def compute_decisions(cuts):
        with Recogniser(settings=Settings(labeller=labeller)) as recogniser:
            teach_contexts(recogniser, ("desk", "walk", "bed"))
            recogniser.begin()
            return feed_all(
                recogniser, split_blocks(simulate_readings([("bed", 10), ("walk", 10)], seed=5), cuts)
            )

    expected = compute_decisions([])
    assert [decision.context for decision in expected[2:10] + expected[13:]] == ["bed"] * 8 + ["walk"] * 7
    assert compute_decisions(range(0, 1000, 70)) == expected


def test_only_large_shift_of_steady_cues_is_unknown(recogniser):
    def feed_levels(*levels):
        values = np.repeat(levels, 20, axis=0) + np.random.default_rng(0).normal(
            0, 0.1, (20 * len(levels), 2)
        )
        recogniser.begin()
        channels = [Channel("a", 1 / 30), Channel("b", 1 / 30)]
        return recogniser.feed(Readings.of(channels, 30 * np.arange(len(values)), values)).contexts[19::20]

    feed_levels((0, 0), (100, 100))
    recogniser.teach([Span(0, 600, "off"), Span(600, 1200, "on")])
    assert feed_levels((30, 20), (130, 75), (100, -400)) == ["off", "on", "unknown"]


def test_level_change_between_recordings_is_not_drift(recogniser):
    def feed_scene(context, light, seed):
        readings = simulate_readings([(context, 20)], seed)
        recogniser.begin()
        return recogniser.feed(
            replace_readings(readings, values=readings.values + np.array([0, 0, 0, light]))
        ).contexts

    scenes = {"lamp": ("desk", 0), "dusk": ("desk", -250), "walk": ("walk", 0)}
    for name, scene in scenes.items():
        feed_scene(*scene, seed=0)
        recogniser.label(name, 2, 12)
    assert find_drifting_channels(recogniser.learner) == []
    assert all(set(feed_scene(*scene, seed=1)) == {name} for name, scene in scenes.items())
