import pickle
import subprocess
import sys

import numpy as np
import pytest
from sklearn.model_selection import cross_val_score
from sklearn.utils.estimator_checks import check_estimator

from teasense import ContextClassifier, TeasenseError


def simulate_clips(clip_count=40, channel_count=3, sample_count=100):
    rng, contexts = np.random.default_rng(0), np.arange(clip_count) % 2
    phases = np.where(contexts, 0.9, 0.3)[:, None, None] * np.arange(sample_count)
    return np.sin(phases) + rng.normal(0, 0.1, (clip_count, channel_count, sample_count)), contexts


def test_estimator_passes_the_checks_of_scikit_learn():
    results = check_estimator(ContextClassifier(), on_skip=None)
    assert sum(result["status"] == "passed" for result in results) > 40


@pytest.mark.parametrize(
    ("shape", "rate_hz"), [((40, 1, 3), 0.1), ((40, 6, 300), 50), ((40, 9, 20), 1000), ((2200, 2, 20), 20)]
)
def test_cross_validation_separates_clips_of_any_shape(shape, rate_hz):
    assert cross_val_score(ContextClassifier(rate_hz), *simulate_clips(*shape), cv=2).min() > 0.9


def test_unpickled_classifier_gives_the_same_probabilities():
    clips, contexts = simulate_clips()
    classifier = ContextClassifier(100).fit(clips, contexts)
    assert (
        pickle.loads(pickle.dumps(classifier)).predict_proba(clips) == classifier.predict_proba(clips)
    ).all()


def test_missing_readings_and_constant_channels_are_tolerated():
    clips, contexts = simulate_clips()
    clips[:, 0], clips[::3, 1], clips[:, 2, ::7], clips[5, 2, 1] = 4, np.nan, np.nan, np.inf
    assert cross_val_score(ContextClassifier(100), clips, contexts, cv=2).min() == 1


def test_other_channel_count_is_refused():
    clips, contexts = simulate_clips()
    with pytest.raises(ValueError, match="expecting 3"):
        ContextClassifier(100).fit(clips, contexts).predict(clips[:, :2])


def test_invalid_rate_is_refused():
    with pytest.raises(TeasenseError, match="rate_hz"):
        ContextClassifier(0).fit(*simulate_clips())


def test_scikit_learn_and_pandas_are_optional():
    code = (
        "import sys; sys.modules.update(sklearn=None, pandas=None); from teasense import *; "
        "print(ContextClassifier(10).fit([[0, 1, 0], [5, 5, 6]], ['a', 'b']).predict([[5, 5, 5.9]])[0])"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "b\n"
