import numpy as np
import pytest

from teasense.core.errors import TeasenseError
from teasense.core.labels import Span
from teasense.sources.simulated_sensors import CONTEXTS
from teasense.sources.virtual_board import VirtualBoard


def read_all(board):
    blocks = list(board)
    return blocks, np.concatenate([b.times for b in blocks]), np.concatenate([b.values for b in blocks])


def test_every_tick_is_timestamped_from_zero():
    board = VirtualBoard([("dark office", 12), ("outside moving", 3.07)])
    blocks, times, values = read_all(board)
    assert np.array_equal(times, np.arange(1507) / 100)
    assert blocks[-1].until == 15.07
    assert board.truth == [Span(0, 12, "dark office"), Span(12, 15.07, "outside moving")]
    assert board.progress == 1
    assert not board.skipped.counts
    assert np.isfinite(values[:1500]).sum(axis=0).tolist() == [15 * c.rate_hz for c in blocks[0].channels]


def test_signals_change_at_the_true_span_boundary():
    _, times, values = read_all(VirtualBoard([("dark office", 1.01), ("lit office", 1)]))
    assert times[np.argmax(values[:, 0] > 100)] == 1.02  # The first reading of light, at 50 Hz.


def test_signals_are_random_per_visit_but_seeded():
    visits = [(CONTEXTS[1], 2), (CONTEXTS[1], 2)]
    first, repeated, other = (read_all(VirtualBoard(visits, seed))[2] for seed in (1, 1, 2))
    assert np.array_equal(first, repeated, equal_nan=True)
    assert not np.array_equal(first, other, equal_nan=True)
    assert 0.5 < abs(np.nanmean(first[:200, 0]) - np.nanmean(first[200:, 0])) < 70


@pytest.mark.parametrize(
    ("visits", "message"),
    [([], "at least one"), ([("cellar", 5)], "only: dark office"), ([("dark office", 0)], "lasts at least")],
)
def test_invalid_visits_are_rejected(visits, message):
    with pytest.raises(TeasenseError, match=message):
        VirtualBoard(visits)
