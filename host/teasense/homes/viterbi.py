"""The Viterbi recursion over the three states of the presence model."""

import numpy as np

from teasense import kernel
from teasense._kernel import lib
from teasense.core.readings import Float64Array

STATE_COUNT: int = lib.TEASENSE_PRESENCE_STATES


def scan_forward(initial: Float64Array, transitions: Float64Array) -> Float64Array:
    """Return the best path score into each state before and after every step, with shape (states, steps + 1).

    `transitions` has shape (previous state, next state, steps), and `initial` has shape (states,).
    """
    return _scan_steps(initial, transitions, is_backward=False)


def scan_backward(final: Float64Array, transitions: Float64Array) -> Float64Array:
    """Return the best path score from each state to the end, aligned with the result of `scan_forward`."""
    return _scan_steps(final, transitions, is_backward=True)


def _scan_steps(boundary_scores: Float64Array, transitions: Float64Array, is_backward: bool) -> Float64Array:
    step_count = transitions.shape[2]
    transitions = np.ascontiguousarray(transitions, np.float64).reshape(STATE_COUNT, STATE_COUNT, step_count)
    scores = np.empty((STATE_COUNT, step_count + 1))
    scores[:, -1 if is_backward else 0] = boundary_scores
    lib.teasense_scan_viterbi(
        kernel.to_float64_pointer(transitions), step_count, is_backward, kernel.to_float64_pointer(scores)
    )
    return scores
