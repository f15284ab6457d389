from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from teasense.core.labels import Context
from teasense.core.settings import Settings
from teasense.cues.cue import Cue, Layout, Windows
from teasense.learning.labellers import LABELLERS
from teasense.learning.labellers.knn import VOTE_EXPONENT
from teasense.learning.learner import Learner, Stages
from teasense.learning.metric import fit_metric
from teasense.learning.novelty import NoveltyDetector
from teasense.learning.parameters import ModelParameters, SourceParameters
from teasense.learning.supervisor import MarkovSupervisor

LAYOUT = Layout(tuple(Cue(name, "mean", name, "room", power=1.0) for name in "ab"), 1.0)
SHAPE_LAYOUT = replace(LAYOUT, cues=tuple(replace(cue, kind="roughness") for cue in LAYOUT.cues))
PROTOTYPE_SETTINGS = Settings(labeller="lvq1")  # By default, a home has a labeller without prototypes.
LEVELS = {"low": (0, 0), "high": (10, 10), "untaught": (15, -5)}


def create_windows(name, window_count=20, layout=LAYOUT, seed=0):
    values = np.random.default_rng(seed).normal(LEVELS[name], 0.1, (window_count, 2)).astype(np.float32)
    return Windows(layout, np.arange(window_count) + 0.5, np.ones(window_count), values)


def fit_learner(layout=LAYOUT, **options):
    learner = Learner(**options)
    contexts = [Context(1, "low", 1), Context(2, "high", 1)]
    learner.fit_contexts(contexts, lambda context: [create_windows(context.name, layout=layout)])
    learner.frozen = True
    return learner


def decide_context(learner, name):
    return learner.decide(create_windows(name, seed=1)).contexts[-1]


@pytest.mark.parametrize("labeller", LABELLERS)
def test_labeller_recognises_taught_contexts(labeller):
    learner = fit_learner(settings=Settings(labeller=labeller))
    assert [decide_context(learner, name) for name in ("low", "high")] == ["low", "high"]


def test_rejection_threshold_controls_unknown():
    layout = replace(
        LAYOUT, is_event_driven=True, cues=tuple(replace(c, kind="state", group="home") for c in LAYOUT.cues)
    )
    windows = create_windows("untaught", layout=layout)
    assert fit_learner(layout, settings=PROTOTYPE_SETTINGS).decide(windows).contexts[-1] == "unknown"
    permissive = fit_learner(
        layout, settings=PROTOTYPE_SETTINGS, parameters=ModelParameters(rejection_threshold=1e9)
    )
    assert permissive.decide(windows).contexts[-1] != "unknown"


@pytest.mark.parametrize(("is_event_source", "expected_count"), [(False, 5), (True, 9)])
def test_source_kind_selects_prototype_count(is_event_source, expected_count):
    parameters = ModelParameters(SourceParameters(prototype_count=5), SourceParameters(prototype_count=9))
    learner = fit_learner(
        layout=replace(LAYOUT, is_event_driven=is_event_source),
        settings=PROTOTYPE_SETTINGS,
        parameters=parameters,
    )
    assert [len(rows) for rows in learner.get_prototypes()] == [expected_count] * 2


def test_votes_are_powers_of_distance_ratios():
    learner = fit_learner()
    scaled = learner.scale_windows(create_windows("high", seed=1))
    distances = learner.compute_distances(scaled).astype(float)
    assert (distances.argmin(axis=1) == learner.names.index("high")).all()
    expected = (distances.min(axis=1, keepdims=True) / distances) ** VOTE_EXPONENT
    assert_allclose(learner.get_labeller().compute_votes(scaled), expected, rtol=1e-5, atol=1e-30)


def test_copy_uses_injected_metric():
    def fit_first_cue_metric(*arguments):
        metric = fit_metric(*arguments)
        return replace(metric, gains=metric.gains * [1, 0])

    learner = fit_learner(stages=Stages(fit_metric=fit_first_cue_metric)).copy()
    distances = learner.compute_distances(np.array([[0.5, 0], [0.5, 1]], np.float32))
    assert_array_equal(distances[0], distances[1])


def test_injected_filter_computes_confidences():
    def create_uniform_filter(context_ids, priors, parameters):
        return MarkovSupervisor(context_ids, priors, replace(parameters, vote_floor=1e9))

    learner = fit_learner(stages=Stages(create_filter=create_uniform_filter))
    # A large vote floor makes the three states equally supported: 2 * (1/3) / (1 + 1/3), for a slow source.
    assert learner.decide(create_windows("low", 40)).confidences[-1] == pytest.approx(0.5 * 0.85, abs=0.01)


def test_injected_novelty_detector_selects_novelty_prototypes():
    def create_disabled_detector(parameters):
        return NoveltyDetector(replace(parameters, episode_threshold=np.inf))

    default, disabled = (
        fit_learner(SHAPE_LAYOUT),
        fit_learner(SHAPE_LAYOUT, stages=Stages(create_novelty_detector=create_disabled_detector)),
    )
    for learner in default, disabled:
        learner.update_novelty_prototypes(
            [(create_windows("untaught", 40, SHAPE_LAYOUT), np.zeros(40, bool))]
        )
    assert default.get_novelty_prototypes() is not None
    assert disabled.get_novelty_prototypes() is None


def test_state_has_stored_field_order():
    state = fit_learner().get_state()
    assert state["cues"][0] == ["a", "mean", "a", "room", 0.0, 1, 1.0, 1.0]
    assert state["contexts"] == [[1, "low", 1], [2, "high", 1]]
