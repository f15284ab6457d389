"""Labels that follow each other closely share a scan of the history, but each takes effect at once."""

from itertools import pairwise

import numpy as np
from numpy.testing import assert_array_equal

from simulation import simulate_readings
from teasense import Decisions, Recogniser, Span

READINGS = simulate_readings([("walk", 140), ("desk", 140), ("walk", 40), ("run", 60)])
LABELS = [Span(2, 130, "walk"), Span(145, 275, "desk"), Span(285, 295, "walk"), Span(325, 340, "walk")]


def teach_labels(directory=None, reopen=False):
    """Return the decisions after each label. The last one gives `run` the name `walk`."""
    recogniser, blocks = Recogniser(directory), []
    edges = READINGS.times.searchsorted([0, *(span.end for span in LABELS), np.inf])
    for (start, stop), span in zip(pairwise(edges), [*LABELS, None], strict=True):
        blocks.append(recogniser.feed(READINGS[start:stop]))
        if span:
            recogniser.teach([span])
        if reopen:
            recogniser.close()
            recogniser = Recogniser(directory)
    recogniser.close()
    return blocks[1:]


def test_label_of_well_taught_context_takes_effect_at_once():
    *_, before, after = teach_labels()
    assert before.contexts[-1] == "unknown"
    assert set(after.contexts[2:]) == {"walk"}


def test_reload_between_labels_changes_no_decision(tmp_path):
    expected, actual = (
        Decisions.concatenate(teach_labels(tmp_path / str(reopen), reopen)[1:]) for reopen in (False, True)
    )
    assert actual.contexts == expected.contexts
    assert_array_equal(actual.confidences, expected.confidences)
