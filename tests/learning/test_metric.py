import numpy as np
import pytest
from numpy.testing import assert_allclose

from teasense.cues import Cue
from teasense.learning.metric import fit_metric
from teasense.learning.parameters import ModelParameters
from teasense.learning.scaling import Scale

CUES = [Cue(name, "mean", name, "room", power=1.0) for name in "ab"]


def create_groups(offsets, deviations=(0.01, 0.01)):
    rng = np.random.default_rng(0)
    return [rng.normal(mean, deviations, (50, 2)).astype(np.float32) for mean in ((0, 0), offsets)]


def create_scale(responsiveness=(1.0, 1.0), span=1.0):
    return Scale(np.zeros(2), np.full(2, span), np.full(2, span), np.array(responsiveness))


def test_noisy_irrelevant_sensor_has_lower_gain():
    gains = fit_metric(CUES, create_groups((1, 0), (0.01, 0.5)), create_scale()).gains
    assert gains[1] < gains[0] / 4


@pytest.mark.parametrize("drift_weight", [0.02, 0.5])
def test_drifting_cue_is_scaled_by_drift_weight(drift_weight):
    parameters = ModelParameters(drift_weight=drift_weight)
    gains = fit_metric(CUES, create_groups((1, 1)), create_scale((1.0, 0.0)), parameters).gains
    assert gains[1] / gains[0] == pytest.approx(drift_weight, rel=0.05)


def test_gains_are_independent_of_sensor_units():
    groups = create_groups((1, 0.5))
    expected = fit_metric(CUES, groups, create_scale()).gains
    assert_allclose(fit_metric(CUES, groups, create_scale(span=1000.0)).gains, expected)


def test_cue_missing_from_all_labels_has_zero_gain():
    gains = fit_metric(CUES, create_groups((1, 1), (0.01, np.nan)), create_scale()).gains
    assert gains[0] > gains[1] == 0
