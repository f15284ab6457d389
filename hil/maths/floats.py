"""The board's cues, search and supervisor in plain bytecode and floats: the baseline for their cost.

It runs on the board, for channels of one rate whose first six are an accelerometer and a gyroscope.
"""

import math
from array import array

BIN_COUNT = 25


def compute_dot(a: list[float], b: list[float], lag: int = 0) -> float:
    total = 0.0
    for index in range(len(a) - lag):
        total += a[index + lag] * b[index]
    return total


def compute_lead(a: list[float], b: list[float], norm_product: float, lag: int) -> float:
    product = compute_dot(a, a, lag) if a is b else (compute_dot(a, b, lag) - compute_dot(b, a, lag)) / 2
    return product * len(a) / (len(a) - lag) / norm_product if norm_product else 0.0


def compute_skew(centred: list[float], variance: float) -> float:
    third_moment = sum([x * x * x for x in centred]) / len(centred)
    return third_moment / (abs(third_moment) + variance**1.5) if variance else 0.0


def compute_cues(columns: list[list[float]]) -> list[float]:
    """Each cue's root, in the order of the board's vector."""
    cues, means, shapes, norms = [], [], [], []
    for readings in columns:
        size = len(readings)
        mean = sum(readings) / size
        centred = [x - mean for x in readings]
        variance = compute_dot(centred, centred) / size
        step_sum = sum([abs(centred[index] - centred[index - 1]) for index in range(1, size)])
        shape = [
            sum(centred[b * size // BIN_COUNT : (b + 1) * size // BIN_COUNT]) * BIN_COUNT / size
            for b in range(BIN_COUNT)
        ]
        norm = math.sqrt(compute_dot(shape, shape))
        cues += [mean, abs(mean) ** 0.25, variance**0.25, math.sqrt(step_sum / (size - 1))]
        cues += [compute_skew(centred, variance), compute_lead(shape, shape, norm * norm, 4)]
        means.append(mean)
        shapes.append(shape)
        norms.append(norm)
    for a in range(6):
        for b in range(a + 1, 6):
            cues += [compute_lead(shapes[a], shapes[b], norms[a] * norms[b], lag) for lag in (1, 4)]
    length = math.sqrt(compute_dot(means[:3], means[:3]))
    p, q, r = (mean / length for mean in means[:3])
    cues += [abs(p), abs(q), abs(r)]
    uprights, horizontals = [], []
    for first in (0, 3):
        track, upright, horizontal = [], [], []
        for index in range(BIN_COUNT):
            x, y, z = shapes[first][index], shapes[first + 1][index], shapes[first + 2][index]
            projection = x * p + y * q + z * r
            track += [x, y, z]
            upright.append(projection)
            if first:
                horizontal += [q * z - r * y, r * x - p * z, p * y - q * x]
            else:
                horizontal += [x - projection * p, y - projection * q, z - projection * r]
        total, upright_energy = compute_dot(track, track), compute_dot(upright, upright)
        cues += [
            (total / BIN_COUNT) ** 0.25,
            (upright_energy / BIN_COUNT) ** 0.25,
            2 * math.sqrt(upright_energy / total) - 1,
        ]
        cues += [
            compute_lead(upright, upright, upright_energy, 1),
            compute_lead(upright, upright, upright_energy, 4),
        ]
        cues += [compute_lead(track, track, total, 36), compute_skew(upright, upright_energy / BIN_COUNT)]
        uprights.append(upright)
        horizontals.append(horizontal)
    for (a, b), lags in ((horizontals, (6, 9)), (uprights, (4,))):
        norm_product = math.sqrt(compute_dot(a, a) * compute_dot(b, b))
        cues += [compute_lead(a, b, norm_product, lag) for lag in lags]
    return cues


class Codebook:
    """An input table and its prototypes, in floats. `units` has each slot's step and origin."""

    def __init__(self, table: "array[int]", codes: bytes, units: list[tuple[float, float]]) -> None:
        size = len(table) // 9
        self.mappings = []
        for row in range(0, len(table), 9):
            slot, low, high, factor, shift, start, retention, _, _ = table[row : row + 9]
            step, origin = units[slot]
            low, high = origin + low * step, origin + high * step
            self.mappings.append(
                (slot, low, high, factor / 2**shift / step, start - 16384.0, retention / 16384)
            )
        self.prototypes = [
            array("f", (codes[offset + index] * table[9 * index + 7] for index in range(size)))
            for offset in range(0, len(codes), size)
        ]
        self.inputs = []

    def update_inputs(self, cues: list[float]) -> None:
        inputs = []
        for index, (slot, low, high, gain, start, retention) in enumerate(self.mappings):
            x = (min(max(cues[slot], low), high) - low) * gain + start
            inputs.append(x + retention * (self.inputs[index] - x) if self.inputs else x)
        self.inputs = inputs

    def compute_distance(self, first: int, end: int, neighbour_count: int) -> float:
        """Return the mean kNN distance. Like the firmware, stop at a prototype that is already too far."""
        inputs = self.inputs
        nearest = [2.0**28] * min(neighbour_count, end - first or 1)
        for prototype in self.prototypes[first:end]:
            total, limit = 0.0, nearest[-1]
            for index in range(len(inputs)):
                difference = inputs[index] - prototype[index]
                total += difference * difference
                if total > limit:
                    break
            else:
                nearest[-1] = total
                nearest.sort()
        return 1 + sum(nearest) / len(nearest)


class Recogniser:
    """Takes its numbers from a board's `model`, which was read from `file`."""

    def __init__(self, model: object, file: object, units: list[tuple[float, float]]) -> None:
        self.model = model
        boundaries, size = model.boundaries, model.score_input_count
        file.seek(model.prototype_offset)
        self.codebook = Codebook(model.table, file.read(boundaries[-1] * model.input_count), units)
        file.seek(model.score_offset)
        self.score_codebooks = [
            Codebook(
                array("H", file.read(18 * size)),
                file.read((boundaries[state + 1] - boundaries[state]) * size),
                units,
            )
            for state in range(1, len(model.names))
        ]
        self.belief = [1.0] * len(model.names)
        self.counts = [[0.0] * len(model.names) for _ in model.names]
        self.previous_state = -1
        self.score_level = 0.0

    def decide(self, cues: list[float]) -> int:
        model, boundaries = self.model, self.model.boundaries
        self.codebook.update_inputs(cues)
        distances = [
            self.codebook.compute_distance(boundaries[state], boundaries[state + 1], model.neighbour_count)
            for state in range(len(model.names))
        ]
        distances[0] *= 2 ** (model.novelty_penalty / 32768 - 1)
        self.update_score(cues, distances.index(min(distances[1:]), 1))
        minimum = min(distances)
        state = self.filter_votes([(minimum / distance) ** model.vote_exponent for distance in distances])
        return 0 if self.score_level > 1 else state

    def update_score(self, cues: list[float], state: int) -> None:
        model, codebook = self.model, self.score_codebooks[state - 1]
        rise_rate, max_input, _ = (parameter / 4096 for parameter in model.score_parameters)
        codebook.update_inputs(cues)
        distance = codebook.compute_distance(0, len(codebook.prototypes), model.score_neighbour_count)
        score = min(distance / model.score_thresholds[state], max_input)
        if score > self.score_level and self.previous_state >= 0:
            score = self.score_level + rise_rate * (score - self.score_level)
        self.score_level = score

    def filter_votes(self, votes: list[float]) -> int:
        leave_rate, uniform_share, decay, vote_floor, _ = (
            share / 32768 for share in self.model.markov_parameters
        )
        states = range(len(votes))
        probabilities = [belief * (1 - leave_rate) for belief in self.belief]
        for i in states:
            flow = self.belief[i] * leave_rate
            flow_per_count = flow * (1 - uniform_share) / (1 + sum(self.counts[i]))
            for j in states:
                if j != i:
                    probabilities[j] += (flow * uniform_share + flow_per_count) / (
                        len(votes) - 1
                    ) + flow_per_count * self.counts[i][j]
        probabilities = [probabilities[state] * (votes[state] + vote_floor) for state in states]
        total = sum(probabilities)
        self.belief = [probability / total for probability in probabilities]
        best = probabilities.index(max(probabilities))
        if 0 <= self.previous_state != best:
            self.counts[self.previous_state] = [count * decay for count in self.counts[self.previous_state]]
            self.counts[self.previous_state][best] += 1
        self.previous_state = best
        return best
