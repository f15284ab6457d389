"""A replay defers the refit for labels that confirm its decisions, and for no others."""

import math

import pytest
from numpy.testing import assert_array_equal

from simulation import BlockSource, simulate_readings, split_blocks
from teasense import Decisions, Recogniser, Span, replay
from teasense.learning.prototype_fitter import PrototypeFitter

READINGS = simulate_readings([("walk", 140), ("desk", 140), ("walk", 300), ("run", 60)])
FIRST_LABELS = [Span(2, 130, "walk"), Span(145, 275, "desk")]
CONFIRMATIONS = [Span(start, start + 10, "walk") for start in range(290, 570, 10)]


def replay_labels(labels, cuts=(), profile=None):
    with Recogniser(profile) as recogniser:
        blocks = list(replay(recogniser, BlockSource(split_blocks(READINGS, list(cuts))), labels))
        assert recogniser.learner.is_fitted_to(recogniser.profile.label_store.list_contexts())
        assert len(recogniser.profile.label_store.list_labels()) == len(labels)
        return Decisions.concatenate(blocks)


def test_refit_count_grows_with_logarithm_of_confirmations(monkeypatch):
    fitted_ids, fit_context = [], PrototypeFitter.fit_context

    def count_fit(self, context_id, *arguments):
        fitted_ids.append(context_id)
        fit_context(self, context_id, *arguments)

    monkeypatch.setattr(PrototypeFitter, "fit_context", count_fit)
    replay_labels([*FIRST_LABELS, *CONFIRMATIONS])
    assert 2 < fitted_ids.count(1) <= 1 + math.log2(len(CONFIRMATIONS))


@pytest.mark.parametrize("name", ["walk", "run"])
def test_correction_takes_effect_when_its_span_ends(name):
    decisions = replay_labels([*FIRST_LABELS, *CONFIRMATIONS, Span(585, 600, name)])
    contexts = dict(zip(decisions.times.tolist(), decisions.contexts, strict=True))
    assert contexts[600] == "unknown"
    assert {contexts[time] for time in range(603, 640)} == {name}


def test_deferral_is_independent_of_blocks_and_profile(tmp_path):
    labels = [*FIRST_LABELS, *CONFIRMATIONS]
    expected, actual = replay_labels(labels), replay_labels(labels, range(137, len(READINGS), 333), tmp_path)
    assert actual.contexts == expected.contexts
    assert_array_equal(actual.confidences, expected.confidences)
