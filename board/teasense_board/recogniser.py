"""Classifies each second's cues as the host's frozen learner does: kNN, Markov supervisor, novelty score.

`decide` classifies one vector. To spread the work, call `start_decision`, then `run_step` (under 3 ms per
call) while `busy`. The result is `context`, its index `state` in `names` (`unknown` first), and `confidence`
in percent. Only `teach` allocates. Each decision reads the prototypes from `file`, which must stay open. The
constructor raises ModelError for an unusable model.
"""

import sys
from array import array

from teasense_board.cues import fill_missing
from teasense_board.fixed_point import OCTAVE, exp2, log2
from teasense_board.supervisor import Supervisor

if sys.implementation.name != "micropython":
    from io import BufferedIOBase

    from teasense_board.cpython import const, micropython, ptr8, ptr16, ptr32
    from teasense_board.cues import Cues

PROTOTYPE_ORIGIN = const(16384)  # The value of a prototype's code 0. Code 254 is at most twice this.
MISSING_CODE = const(255)
MAX_TAUGHT = const(16)  # Two bytes per cue each. The next replaces the oldest of the largest context.
READ_COST = const(8)  # The time to read a prototype from flash, in comparisons of one cue.
SCORE_UNIT = const(4096)  # A novelty score of 1, above which the decision is `unknown`.
_MAX_DISTANCE = const(1 << 28)  # PROTOTYPE_ORIGIN squared. Distances saturate at this value.
_LOG_INFINITY = const(40 << 15)  # The log distance of a state with no prototypes: its vote is 0.
_CUES_PER_STEP = const(1000)  # Compared in under two milliseconds.


@micropython.viper
def _update_inputs(table: ptr16, field: int, inputs: ptr16, values: ptr16, size: int) -> int:
    """Scale `values` and smooth them into `inputs`. Return the present cues' share of the variance."""
    present_share = 0
    for index in range(size):
        value = values[table[field]]
        if value != 0xFFFF:
            low = table[field + 1]
            high = table[field + 2]
            value = (low if value < low else high if value > high else value) - low
            value = ((value * table[field + 3]) >> table[field + 4]) + table[field + 5]
            if inputs[index] != 0xFFFF:
                value += ((inputs[index] - value) * table[field + 6] + 8192) >> 14
            present_share += table[field + 8]
        inputs[index] = value
        field += 9
    return present_share


@micropython.viper
def _subtract_distance(
    index: int, margin: int, inputs: ptr16, table: ptr16, prototype: ptr8, last: int, missing_penalty: int
) -> int:
    """Return `margin` less the squared distance to a prototype, or 0 as soon as that is negative.

    Viper keeps the first three arguments in registers. Its comparisons are slow, so conditions are merged.
    """
    while (last - index) | margin >= 0:
        byte = prototype[index]
        if (((inputs[index] + 1) >> 8) | (byte + 1)) >> 8:  # The input is 0xFFFF, or the byte MISSING_CODE.
            if inputs[index] != 0xFFFF:
                margin -= table[9 * index + 8] * missing_penalty
        else:
            difference = inputs[index] - byte * table[9 * index + 7] - PROTOTYPE_ORIGIN
            margin -= difference * difference
        index += 1
    return margin if margin > 0 else 0


@micropython.viper
def _compute_taught_distance(
    inputs: ptr16, prototype: ptr16, table: ptr16, size: int, missing_penalty: int
) -> int:
    total = 0
    for index in range(size):
        if inputs[index] != 0xFFFF:
            difference = (inputs[index] - prototype[index]) >> 1
            total += (
                table[9 * index + 8] * missing_penalty >> 2
                if prototype[index] == 0xFFFF
                else difference * difference
            )
            if total > _MAX_DISTANCE >> 2:
                return _MAX_DISTANCE
    return total << 2


@micropython.viper
def _insert_sorted(nearest: ptr32, index: int, distance: int) -> int:
    """Insert `distance` into sorted `nearest`, whose last index is `index`. Return the last element."""
    last = index
    if distance < nearest[index]:
        while index > 0 and nearest[index - 1] > distance:
            nearest[index] = nearest[index - 1]
            index -= 1
        nearest[index] = distance
    return nearest[last]


@micropython.viper
def _compute_mean(nearest: ptr32, count: int) -> int:
    """Return the mean of the first `count` distances, plus 1 so that it has a logarithm."""
    mean = 1
    for index in range(count):
        mean += nearest[index] // count
    return mean


class Recogniser:
    def __init__(self, file: "BufferedIOBase", cues: "Cues") -> None:
        from teasense_board.model import Model

        model = Model(file, cues)  # Not kept, so that its code can be freed.
        self.file = file
        self._prototype_offset = model.prototype_offset
        self._row = bytearray(model.input_count)
        self._input_count, self._table, self._boundaries = model.input_count, model.table, model.boundaries
        self._thresholds, self._default_threshold = model.thresholds, model.default_threshold
        self._missing_penalty, self._novelty_penalty, self._vote_exponent = (
            model.missing_penalty,
            model.novelty_penalty,
            model.vote_exponent,
        )
        self.names = model.names
        self.supervisor = Supervisor(model.counts, model.state_capacity, model.markov_parameters)
        self.busy = False
        self.state = 0
        self.context = self.names[0]
        self.confidence = 0
        self._inputs = array("H", range(model.input_count))
        fill_missing(self._inputs, model.input_count)
        self._nearest = array("i", range(model.neighbour_count))
        self._scores = [0] * model.state_capacity  # Each state's log distance, later its vote.
        self._taught: list[tuple[int, array[int]]] = []
        self._present_share = self._search_state = self._next_prototype = 0
        self._values = cues.values
        self._score_offset, self._score_thresholds = model.score_offset, model.score_thresholds
        self._score_parameters = model.score_parameters
        self._score_table = array("H", range(9 * model.score_input_count))  # Of one context at a time.
        self._score_inputs = array("H", range(model.score_input_count))
        self._score_row = bytearray(model.score_input_count)
        self._score_nearest = array("i", range(model.score_neighbour_count))
        self._score = self._score_level = 0

    def decide(self, values: "array[int]", after_gap: bool = False) -> str:
        self.start_decision(values, after_gap)
        while not self.run_step():
            pass
        return self.context

    def start_decision(self, values: "array[int]", after_gap: bool = False) -> None:
        """Start to classify `values`, which must not change while `busy`."""
        self._values = values
        if after_gap:
            fill_missing(self._inputs, self._input_count)
            self.supervisor.previous_state = -1
        self._present_share = _update_inputs(self._table, 0, self._inputs, values, self._input_count)
        self._search_state = self._next_prototype = 0
        self.file.seek(self._prototype_offset)
        self.busy = True

    def run_step(self) -> bool:
        """Run one step of the search. Return True if that completed a decision."""
        if not self.busy:
            return False
        state_count = len(self.names)
        if self._search_state < state_count:
            self._search_prototypes(self._search_state)
            return False
        nearest = self._find_nearest_state(1)
        if self._search_state == state_count:
            self._score = 0
            if self._has_score(nearest):
                distance = self._search_score_prototypes(nearest, self._values)
                if not distance:
                    return False
                log_score = log2(distance) - log2(self._score_thresholds[nearest])
                self._score = exp2(min(log_score, 8 * OCTAVE) + 12 * OCTAVE)
            self._search_state += 1
            return False
        novel_state = self._select_novel_state(nearest)
        score = self._filter_score()
        self._compute_votes(nearest)
        self.state = self.supervisor.filter_votes(self._scores, state_count)
        confidence = self.supervisor.confidence
        if score > SCORE_UNIT and self.state < len(self._score_thresholds):
            self.state = novel_state
            confidence = 50 if novel_state else 100 - (100 * SCORE_UNIT // score + 1) // 2
        self.context = self.names[self.state]
        self.confidence = (confidence * self._score_parameters[2] + 2048) >> 12
        self.busy = False
        return True

    def teach(self, name: str, values: "array[int]") -> None:
        """Add a second's cues as a prototype of context `name`. Raise ValueError if no state is free."""
        lower_names = [existing.lower() for existing in self.names]
        if name.lower() not in lower_names:
            if len(lower_names) == len(self._scores):
                raise ValueError("the board has no room for another context: push the model again")
            lower_names.append(name.lower())
            self._thresholds.append(self._default_threshold)
            self.names.append(name)
            self.supervisor.previous_state = -1
        if len(self._taught) == MAX_TAUGHT:
            states = [state for state, _ in self._taught]
            self._taught.pop(states.index(max(states, key=states.count)))
        prototype = array("H", range(self._input_count))
        _update_inputs(self._table, 0, prototype, values, fill_missing(prototype, self._input_count))
        state = lower_names.index(name.lower())
        self._taught.append((state, prototype))
        self._search_state = self._next_prototype = 0  # A decision in progress restarts.
        if self._has_score(state):
            distance = 0
            while not distance:
                distance = self._search_score_prototypes(state, values)
            # The labelled second then has a novelty score of 0.5 at most.
            self._score_thresholds[state] = max(self._score_thresholds[state], 2 * distance)
        self.file.seek(self._prototype_offset)

    def _has_score(self, state: int) -> bool:
        """Return whether the novelty score applies to `state`. Otherwise its rejection threshold does."""
        return state < len(self._score_thresholds) and self._score_thresholds[state] < _MAX_DISTANCE

    def _search_batch(
        self, nearest: "array[int]", inputs: "array[int]", table: "array[int]", row: bytearray, count: int
    ) -> bool:
        """Compare `inputs` with the next batch of `count` prototypes. Return True after the last batch."""
        size = len(row)
        last = len(nearest) - 1
        first = self._next_prototype
        if not first:
            for index in range(last + 1):
                nearest[index] = _MAX_DISTANCE
        end = min(count, first + 1 + _CUES_PER_STEP // (size + READ_COST))
        limit = nearest[last]
        file = self.file
        missing_penalty = self._missing_penalty
        subtract_distance = _subtract_distance  # A local name needs no lookup.
        for _ in range(first, end):
            file.readinto(row)
            margin = subtract_distance(0, limit, inputs, table, row, size - 1, missing_penalty)
            if margin:
                limit = _insert_sorted(nearest, last, limit - margin)
        self._next_prototype = end if end < count else 0
        return end == count

    def _search_prototypes(self, state: int) -> None:
        """Search the next batch of a state's prototypes. After the last, store the mean kNN distance."""
        nearest = self._nearest
        boundaries = self._boundaries
        count = boundaries[state + 1] - boundaries[state] if state + 1 < len(boundaries) else 0
        if not self._search_batch(nearest, self._inputs, self._table, self._row, count):
            return
        for index in range(len(self._taught)):
            if self._taught[index][0] == state:
                count += 1
                distance = _compute_taught_distance(
                    self._inputs,
                    self._taught[index][1],
                    self._table,
                    self._input_count,
                    self._missing_penalty,
                )
                _insert_sorted(nearest, len(nearest) - 1, distance)
        self._scores[state] = (
            log2(_compute_mean(nearest, min(count, len(nearest)))) if count else _LOG_INFINITY
        )
        self._search_state += 1

    def _search_score_prototypes(self, state: int, values: "array[int]") -> int:
        """Search the next batch in the novelty score's metric. Return the mean kNN distance, 0 until done."""
        nearest = self._score_nearest
        boundaries = self._boundaries
        size = len(self._score_row)
        if not self._next_prototype:
            self.file.seek(self._score_offset + size * (18 * (state - 1) + boundaries[state] - boundaries[1]))
            self.file.readinto(self._score_table)
            _update_inputs(self._score_table, 0, self._score_inputs, values, size)
        count = boundaries[state + 1] - boundaries[state]
        if self._search_batch(nearest, self._score_inputs, self._score_table, self._score_row, count):
            return _compute_mean(nearest, min(count, len(nearest)))
        return 0

    def _filter_score(self) -> int:
        """Return the filtered novelty score, as the host's `teasense_filter_novelty` does."""
        rise_rate, max_input, _ = self._score_parameters
        level = limited = min(self._score, max_input)
        if limited > self._score_level and self.supervisor.previous_state >= 0:
            level = self._score_level + ((rise_rate * (limited - self._score_level) + 2048) >> 12)
        self._score_level = level
        return level * ((self._score << 8) // limited) >> 8 if level > SCORE_UNIT else level

    def _find_nearest_state(self, nearest: int) -> int:
        """Return the state with the least distance, from index `nearest` on."""
        for state in range(nearest + 1, len(self.names)):
            if self._scores[state] < self._scores[nearest]:
                nearest = state
        return nearest

    def _select_novel_state(self, nearest: int) -> int:
        """Return the state for a novel second: 0, or a context named on the board that is about as near."""
        first = len(self._boundaries) - 1
        if first == len(self.names):
            return 0
        state = self._find_nearest_state(first)
        limit = min(self._scores[nearest] + OCTAVE, log2(self._default_threshold))
        return state if self._scores[state] <= limit else 0

    def _compute_votes(self, nearest: int) -> None:
        scores = self._scores
        scores[0] += self._novelty_penalty - OCTAVE
        if not self._present_share:
            scores[0] = -OCTAVE
        elif not self._has_score(nearest):
            threshold = log2(self._thresholds[nearest]) + log2(self._present_share) - 15 * OCTAVE
            scores[0] = min(scores[0], threshold)
        min_score = min(scores[0], scores[nearest])
        for state in range(len(self.names)):
            scores[state] = exp2(self._vote_exponent * (min_score - scores[state]) + 14 * OCTAVE)
