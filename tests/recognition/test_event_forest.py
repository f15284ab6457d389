import numpy as np
import pytest

from teasense.learning.events.forest import Forest
from teasense.learning.events.logistic import LogisticRegression
from teasense.learning.events.parameters import EventParameters

EXAMPLES, ROWS = np.random.default_rng(0).random((2, 3000, 4), np.float32)


def create_forest(spare_count=0):
    groups = [EXAMPLES[EXAMPLES[:, 0] <= 0.5], EXAMPLES[EXAMPLES[:, 0] > 0.5]]
    weights = [np.ones(len(group), np.float32) for group in groups]
    return Forest(groups, weights, np.arange(4, dtype=np.int32), EventParameters(), spare_count)


def test_forest_is_independent_of_query_order():
    votes = create_forest().predict_probabilities(ROWS)
    assert np.array_equal(votes, create_forest().predict_probabilities(ROWS[::-1].copy())[::-1])
    assert (votes.argmax(axis=1) == (ROWS[:, 0] > 0.5)).mean() > 0.98


@pytest.mark.parametrize("class_index", [0, 1, 2])
@pytest.mark.parametrize("grown_row_count", [0, 10, 3000])
def test_inserted_examples_decide_only_their_own_region(class_index, grown_row_count):
    forest, offset = create_forest(200), np.float32([0, 2, 0, 0])
    forest.predict_probabilities(ROWS[:grown_row_count])
    forest.insert_examples(class_index, EXAMPLES[:200] + offset, np.ones(200, np.float32))
    inside, outside = forest.predict_probabilities(ROWS + offset), forest.predict_probabilities(ROWS)
    assert (inside.argmax(axis=1) == class_index).mean() > 0.98
    assert (outside.argmax(axis=1) == (ROWS[:, 0] > 0.5)).mean() > 0.98
    assert np.allclose(inside.sum(axis=1), 1)


@pytest.mark.parametrize(("class_index", "count"), [(0, 11), (3, 1), (-1, 1)])
def test_insertion_beyond_capacity_or_classes_is_refused(class_index, count):
    with pytest.raises(ValueError, match="cannot insert"):
        create_forest(10).insert_examples(class_index, EXAMPLES[:count], np.ones(count, np.float32))


def test_regression_fits_many_duplicate_columns():
    examples, rows = np.tile(EXAMPLES, 75), np.tile(ROWS, 75)
    classes, weights = (EXAMPLES[:, 0] > 0.5).astype(np.int32), np.ones(len(EXAMPLES), np.float32)
    regression = LogisticRegression(examples, classes, weights, np.ones(300, np.float32), EventParameters())
    assert (regression.predict_probabilities(rows).argmax(axis=1) == (ROWS[:, 0] > 0.5)).mean() > 0.98


def test_regression_is_independent_of_row_count():
    classes, weights = (30 * EXAMPLES[:, 0]).astype(np.int32), np.ones(len(EXAMPLES), np.float32)
    regression = LogisticRegression(EXAMPLES, classes, weights, np.ones(4, np.float32), EventParameters())
    single_rows = [regression.predict_probabilities(row[None])[0] for row in ROWS[:100]]
    assert np.array_equal(single_rows, regression.predict_probabilities(ROWS[:100]))
