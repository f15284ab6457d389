import numpy as np
import pytest

from teasense.learning.parameters import DEFAULT_PARAMETERS as PARAMETERS
from teasense.learning.supervisor import MarkovSupervisor


def filter_reference(votes, steps, priors):
    state_count = votes.shape[1]
    counts, others = np.zeros((state_count, state_count)), (1 - np.eye(state_count)) / (state_count - 1)
    belief = decided = None
    support = 0
    for vote, step in zip(votes, steps, strict=True):
        if belief is None or np.isinf(step):
            belief, decided = np.ones(state_count), None
        else:
            learned_transitions = counts + priors + others
            learned_transitions /= learned_transitions.sum(axis=1, keepdims=True)
            transitions = (
                PARAMETERS.uniform_fraction * others + (1 - PARAMETERS.uniform_fraction) * learned_transitions
            )
            switch_probability = np.clip(
                step / PARAMETERS.dwell_steps, *PARAMETERS.sampled.switch_probability_range
            )
            belief = belief @ (
                (1 - switch_probability) * np.eye(state_count) + switch_probability * transitions
            )
        belief = belief * (vote.astype(float) + PARAMETERS.vote_floor)
        belief /= belief.sum()
        if decided not in (None, belief.argmax()):
            counts[decided] *= PARAMETERS.count_decay
            counts[decided, belief.argmax()] += 1
        vote_fraction = (vote[belief.argmax()] + PARAMETERS.vote_floor) / (vote + PARAMETERS.vote_floor).sum()
        retention = PARAMETERS.confidence_decay * (decided == belief.argmax())
        decided, support = belief.argmax(), retention * support + (1 - retention) * vote_fraction
        yield decided, 2 * support / (1 + support)


@pytest.mark.parametrize("state_count", [2, 5, 30])
def test_filter_matches_equations(state_count):
    rng = np.random.default_rng(state_count)
    votes, steps = (
        (rng.random((300, state_count)) ** 9).astype(np.float32),
        rng.choice([0, 1, 1, 30, np.inf], 300),
    )
    priors = rng.integers(0, 3, (state_count, state_count)) * (1 - np.eye(state_count))
    decisions, confidences = MarkovSupervisor(range(state_count), priors).filter_votes(votes, steps)
    expected, beliefs = zip(*filter_reference(votes, steps, priors), strict=True)
    assert decisions.tolist() == list(expected)
    np.testing.assert_allclose(confidences, beliefs, rtol=1e-5)


def test_unlikely_transition_needs_more_evidence():
    def count_windows_until(state):
        supervisor = MarkovSupervisor(range(3), np.array([[0, 1e9, 0], [0, 0, 0], [0, 0, 0]]))
        supervisor.filter_votes(np.eye(3, dtype=np.float32)[[0] * 5], np.ones(5))
        votes = np.full((30, 3), 0.6, np.float32)
        votes[:, state] = 1
        return supervisor.filter_votes(votes, np.ones(30))[0].tolist().index(state)

    assert count_windows_until(1) < count_windows_until(2) < 10
