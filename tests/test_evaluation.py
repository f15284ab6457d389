import math
from collections import Counter

import numpy as np
import pytest

from teasense.core.clock import Clock
from teasense.core.errors import TeasenseError
from teasense.core.labels import Span
from teasense.formats.label_file import ContextChanges
from teasense.recognition.evaluation import evaluate_decisions

NAMES = ("a", "b", "c", "unknown")


def create_changes(times, contexts):
    codes = np.array([NAMES.index(name) for name in contexts], np.int32)
    return ContextChanges(Clock(), np.array(times, float), codes, NAMES, max(times, default=-np.inf))


@pytest.mark.parametrize("seed", range(20))
def test_confusion_matrix_matches_per_second_reference(seed):
    rng = np.random.default_rng(seed)
    times, predicted = np.sort(rng.uniform(5, 200, 80).round(seed % 3)), rng.choice(NAMES, 80)
    edges = np.sort(rng.uniform(0, 220, 16).round(seed % 2)).reshape(-1, 2)
    truth = [Span(start, end, str(rng.choice(NAMES[:3]))) for start, end in edges]
    expected = Counter(
        (span.context, ["unknown", *predicted[times <= second + 0.005]][-1])
        for span in truth
        for second in range(math.ceil(span.start) + 1, math.floor(span.end) + 1)
    )
    result = evaluate_decisions(create_changes(times, predicted), truth)
    cells = zip(*result.confusion.nonzero(), strict=True)
    assert {
        (result.contexts[i], result.predicted_contexts[j]): result.confusion[i, j] for i, j in cells
    } == expected


def test_metrics_match_expected_values():
    truth = [Span(0, 10, "a"), Span(10, 20, "B"), Span(15, 30, "B"), Span(30, 40, "c")]
    result = evaluate_decisions(create_changes([1, 13], "ab"), truth)
    assert result.recall == {"a": 1, "B": 0.9, "c": 0}
    assert (result.mean_recall, result.accuracy) == pytest.approx((1.9 / 3, 0.7))
    assert (result.change_count, result.missed_change_count, result.median_delay_s) == (2, 1, 3)


def test_century_long_span_is_evaluated():
    result = evaluate_decisions(create_changes([0, 3e9], "ab"), [Span(0, 3e9, "a")])
    assert result.confusion.sum() == 3e9
    assert result.median_delay_s is None


@pytest.mark.parametrize(
    ("times", "truth", "message"),
    [([1], [], "no span"), ([], [Span(0, 9, "a")], "no decisions"), ([1], [Span(50, 60, "a")], "different")],
)
def test_disjoint_or_empty_inputs_are_rejected(times, truth, message):
    with pytest.raises(TeasenseError, match=message):
        evaluate_decisions(create_changes(times, "a" * len(times)), truth)
