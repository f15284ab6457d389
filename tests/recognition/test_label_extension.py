"""A short label extends over the unlabelled windows that continue it."""

import numpy as np
import pytest

from simulation import replace_readings, simulate_readings
from teasense import Recogniser, Span
from teasense.learning.continuation import count_continuing_windows
from teasense.learning.parameters import ContinuationParameters

LABELS = [Span(2, 12, "walk"), Span(102, 112, "desk")]


def simulate_accelerating_walk():
    """The walk's amplitude grows by a half over 100 s. Then come 40 s at the desk, and 40 s of running."""
    readings = simulate_readings([("walk", 100), ("desk", 40), ("run", 40)])
    values, is_walking = readings.values.copy(), readings.times < 100
    gains = 1 + readings.times[is_walking, None] / 200
    values[is_walking, :3] = (values[is_walking, :3] - [0, 1, 0]) * gains + [0, 1, 0]
    return replace_readings(readings, values=values)


def get_energy_spread(recogniser, name):
    learner = recogniser.learner
    column = [cue.name for cue in learner.inputs].index("acc.energy")
    return np.ptp(learner.get_prototypes()[recogniser.contexts.index(name)][:, column])


def teach_walk(profile=None, **options):
    recogniser = Recogniser(profile, **options)
    recogniser.feed(simulate_accelerating_walk())
    recogniser.teach(LABELS)
    return recogniser


def count_after_label(points, is_novel=None):
    is_novel = np.zeros(len(points), bool) if is_novel is None else is_novel
    return count_continuing_windows(points, 10, is_novel, 8.0, ContinuationParameters())


@pytest.mark.parametrize("seed", range(20))
def test_continuation_ends_at_change_point(seed):
    rng = np.random.default_rng(seed)
    points, change = rng.normal(size=(150, 20)), rng.integers(30, 120)
    assert count_after_label(points) == 140
    points[change:] += 2
    assert count_after_label(points) + 10 == pytest.approx(change, abs=2)


def test_continuation_includes_recurring_phases():
    points = np.random.default_rng(0).normal(size=(150, 20)) + 3 * (np.arange(150)[:, None] % 10 >= 5)
    assert count_after_label(points) == 140


def test_continuation_ends_at_novel_windows():
    assert count_after_label(np.random.default_rng(0).normal(size=(150, 20)), np.arange(150) >= 60) == 50


def test_prototypes_cover_continuation_unless_frozen():
    with teach_walk() as extended, teach_walk(frozen=True) as frozen:
        assert get_energy_spread(extended, "walk") > 3 * get_energy_spread(frozen, "walk")
        assert len(extended.learner.get_prototypes()[0]) == len(frozen.learner.get_prototypes()[0])


def test_extension_excludes_adjacent_untaught_context():
    with teach_walk() as recogniser:
        recogniser.begin()
        assert set(recogniser.feed(simulate_readings([("run", 10)], seed=3)).contexts) == {"unknown"}


def test_later_label_removes_extension():
    with teach_walk() as recogniser:
        spread = get_energy_spread(recogniser, "walk")
        recogniser.label("brisk walk", 60, 70)
        assert get_energy_spread(recogniser, "walk") < spread / 3


def test_extension_survives_reopening_with_refit(tmp_path):
    with teach_walk(tmp_path) as recogniser:
        spread = get_energy_spread(recogniser, "walk")
    with Recogniser(tmp_path) as recogniser:
        recogniser.forget("walk")
        recogniser.undo()
        assert get_energy_spread(recogniser, "walk") == pytest.approx(spread, rel=0.01)


def test_redo_restores_extension():
    with Recogniser() as recogniser:
        recogniser.feed(simulate_accelerating_walk())
        for span in reversed(LABELS):
            recogniser.teach([span])
        spread = get_energy_spread(recogniser, "walk")
        recogniser.undo()
        recogniser.redo()
        assert get_energy_spread(recogniser, "walk") == pytest.approx(spread, rel=0.01)
