"""The host's Markov supervisor (csrc/markov.c), in integers. Shares are counted in 32768ths."""

import sys
from array import array

if sys.implementation.name != "micropython":
    from teasense_board.cpython import const, micropython, ptr16, ptr32

TRANSITION_UNIT = const(256)  # One transition, in the counts.


@micropython.viper
def _predict_states(
    probabilities: ptr32,
    counts: ptr16,
    belief: ptr16,
    state_count: int,
    capacity: int,
    leave_rate: int,
    uniform_share: int,
) -> int:
    """Compute each state's probability after a step, times 2**29. Priors follow each row of `counts`."""
    for j in range(state_count):
        probabilities[j] = (belief[j] * (32768 - leave_rate)) >> 1
    for i in range(state_count):
        row = 2 * capacity * i
        total = TRANSITION_UNIT  # One pseudo-count, spread uniformly.
        for j in range(row, row + 2 * capacity):
            total += counts[j]
        flow = (belief[i] * leave_rate) >> 1
        uniform_flow = (flow >> 15) * uniform_share
        flow_per_count = (flow - uniform_flow) // total
        uniform_flow = (uniform_flow + flow_per_count * TRANSITION_UNIT) // (state_count - 1)
        for j in range(state_count):
            if j != i:
                probabilities[j] += uniform_flow + flow_per_count * (
                    counts[row + j] + counts[row + capacity + j]
                )
    return state_count


class Supervisor:
    """`counts` has a row for each of `capacity` states: its transitions to each, then as many priors."""

    def __init__(self, counts: "array[int]", capacity: int, parameters: "tuple[int, ...]") -> None:
        self.counts = counts
        self.frozen = False
        self.previous_state = -1  # Set it to -1 after a gap.
        self.confidence = 0  # In percent.
        self._capacity = capacity
        self._leave_rate, self._uniform_share, self._decay, self._vote_floor, self._retention = parameters
        self._belief = array("H", range(capacity))
        self._probabilities = array("i", range(capacity))
        self._support = 0

    def filter_votes(self, votes: list[int], state_count: int) -> int:
        """Update the belief with `votes` (each at most 16384), and return the most probable state."""
        probabilities = self._probabilities
        previous = self.previous_state
        if previous >= 0:
            _predict_states(
                probabilities,
                self.counts,
                self._belief,
                state_count,
                self._capacity,
                self._leave_rate,
                self._uniform_share,
            )
        total = vote_sum = best = 0
        for state in range(state_count):
            vote = 2 * votes[state] + self._vote_floor
            vote_sum += vote
            probabilities[state] = (probabilities[state] >> 15 if previous >= 0 else 256) * vote
            total += probabilities[state]
            if probabilities[state] > probabilities[best]:
                best = state
        shift = 0
        while total << shift < 1 << 28 and total:
            shift += 1
        total = (total << shift >> 15) + 1
        for state in range(state_count):
            self._belief[state] = (probabilities[state] << shift) // total
        share = ((2 * votes[best] + self._vote_floor) << 13) // vote_sum
        if best == previous:
            share += (self._retention * (self._support - share)) >> 15
        elif previous >= 0 and not self.frozen:
            counts = self.counts
            row = 2 * self._capacity * previous
            for index in range(row, row + state_count):
                counts[index] = (counts[index] * (self._decay >> 2) + 4096) >> 13
            counts[row + best] = min(counts[row + best] + TRANSITION_UNIT, 0xFFFF)
        self._support = share
        self.confidence = (400 * share // (8192 + share) + 1) >> 1
        self.previous_state = best
        return best
