"""Constant runs, and the rule for a stuck channel."""

import numpy as np

from teasense.kernel.constant_runs import STUCK_RULE_DTYPE, apply_stuck_rules, count_constant_runs


def test_run_needs_same_mean_and_no_variance_and_continues_across_blocks():
    cues = np.float32([[5, 0, 1], [5, 0, 1], [5, 1, 1], [5, 0, np.nan], [5, 0, 1], [6, 0, 1]])
    state = np.int32([[0, 1], [2, -1]]), np.full(2, np.nan, np.float32), np.zeros(2, np.int64)
    run_lengths = np.vstack([count_constant_runs(block, *state)[1] for block in (cues[:2], cues[2:])])
    assert run_lengths.T.tolist() == [[0, 1, 0, 1, 2, 0], [0, 1, 2, 0, 0, 1]]


def test_rule_excuses_valid_zero_and_waits_for_other_channels():
    rules = np.array([(2, 0, True), (2, 3, False)], STUCK_RULE_DTYPE)
    means, run_lengths = np.float32([[1, 0], [1, 0], [0, 0]]), np.int64([[1, 7], [2, 8], [3, 9]])
    assert apply_stuck_rules(rules, means, run_lengths).tolist() == [[0, 0], [1, 0], [0, 1]]
