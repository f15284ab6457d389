"""Converts a selection of prototypes to the board's integers, independently of the output format."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from teasense.core.readings import Float64Array
from teasense.export.selection import Selection
from teasense.kernel.smoothing import compute_decay_factors
from teasense.learning import scaling, supervisor
from teasense.learning.labellers import knn
from teasense.learning.learner import Learner
from teasense.protocol.board_cues import BoardCues
from teasense_board.bodies import MISSING
from teasense_board.fixed_point import OCTAVE
from teasense_board.metrics import MAX_SCORE_SLOPE
from teasense_board.model import SPARE_CONTEXTS
from teasense_board.recogniser import MISSING_CODE, PROTOTYPE_ORIGIN, SCORE_UNIT
from teasense_board.supervisor import TRANSITION_UNIT

MAX_DISTANCE = PROTOTYPE_ORIGIN**2  # The board's squared distances saturate at this value.
MAX_THRESHOLD = 2**21  # The largest threshold, as a squared distance: 1/128 of MAX_DISTANCE.
UNIT_SHARE = 2**15  # A share of 1.
MAX_CODE = MISSING_CODE - 1
MAX_STEP = PROTOTYPE_ORIGIN // MAX_CODE


@dataclass(frozen=True, eq=False)
class QuantisedScore:
    """One context's novelty score. The arrays have the layout of those in `QuantisedModel`."""

    threshold: int  # the squared distance at which the score is 1
    input_table: NDArray[np.uint16]
    prototypes: NDArray[np.uint8]


@dataclass(frozen=True, eq=False)
class QuantisedModel:
    """The fields of docs/board-model.md. Arrays are little-endian. State 0 is `unknown`."""

    layout_checksum: int
    names: tuple[str, ...]
    neighbour_count: int
    vote_exponent: int
    novelty_penalty: int  # a logarithm, in OCTAVEs
    missing_penalty: int
    default_threshold: int  # for contexts that are first labelled on the board
    markov_parameters: tuple[int, ...]  # leave rate, uniform share, count decay, vote floor, retention
    calibration: NDArray[np.float32]  # (channel, 2): scale and offset
    # (input, 9): slot, low, high, factor, shift, start, retention, step, share
    input_table: NDArray[np.uint16]
    thresholds: NDArray[np.int32]  # (state,)
    boundaries: NDArray[np.uint16]  # (state + 1,): each state's range of `prototypes`
    transition_counts: NDArray[np.uint16]  # (state capacity, 2, state capacity): counts and priors
    prototypes: NDArray[np.uint8]  # (prototype, input)
    score_parameters: tuple[int, ...]  # neighbour count, rise rate, maximum input, confidence factor
    scores: tuple[QuantisedScore, ...]  # (context,)


def quantise_model(learner: Learner, board: BoardCues, selection: Selection) -> QuantisedModel:
    metric, inputs, parameters = selection.metric, selection.inputs, learner.parameters
    prototypes = np.vstack(selection.prototypes)[:, inputs] * metric.gains[inputs]
    thresholds = (
        parameters.rejection_threshold * learner.settings.novelty_threshold * metric.reference_variances
    )
    scale, offsets, steps, codes = _quantise_prototypes(prototypes, thresholds.max())
    variances = metric.variances.mean(axis=0)
    fields = _compute_input_fields(learner, board, selection, metric.gains[inputs] * scale, offsets)
    fields += [steps, variances[inputs] / variances.sum() * UNIT_SHARE]
    leave_rate = float(np.clip(1 / parameters.dwell_steps, *parameters.sampled.switch_probability_range))
    shares = (
        leave_rate,
        parameters.uniform_fraction,
        parameters.count_decay,
        parameters.vote_floor,
        parameters.confidence_decay,
    )
    confidence_factor = 1 if board.layout.has_shape_cues else parameters.slow_confidence_factor
    score_factors = parameters.novelty.rise_rate, parameters.novelty.max_input, confidence_factor
    return QuantisedModel(
        layout_checksum=board.checksum,
        names=tuple(learner.names),
        neighbour_count=parameters.sampled.neighbour_count,
        vote_exponent=knn.VOTE_EXPONENT,
        novelty_penalty=round(OCTAVE * math.log2(2 * parameters.novelty_distance_factor)),
        missing_penalty=round(parameters.missing_cue_cost * variances.sum() * scale**2 / UNIT_SHARE),
        default_threshold=round(thresholds.mean() * scale**2),
        markov_parameters=tuple(max(1, round(share * UNIT_SHARE)) for share in shares),
        calibration=np.column_stack([board.hello.scales, board.hello.offsets]).astype("<f4"),
        input_table=np.column_stack(fields).round().astype("<u2"),
        thresholds=np.append(0, thresholds * scale**2).round().astype("<i4"),
        boundaries=np.cumsum([0, *map(len, selection.prototypes)]).astype("<u2"),
        transition_counts=_quantise_counts(learner.supervisor),
        prototypes=codes,
        score_parameters=(
            parameters.novelty.neighbour_count,
            *(round(factor * SCORE_UNIT) for factor in score_factors),
        ),
        scores=tuple(
            _quantise_score(learner, board, selection, index) for index in range(len(learner.contexts))
        ),
    )


def _quantise_prototypes(
    prototypes: Float64Array, max_threshold: float
) -> tuple[float, Float64Array, Float64Array, NDArray[np.uint8]]:
    """Return scale, offsets, steps and codes: prototypes * scale + offsets = origin + codes * steps."""
    minima = np.nan_to_num(np.fmin.reduce(prototypes))
    ranges = np.nan_to_num(np.fmax.reduce(prototypes)) - minima
    scale = min(math.sqrt(MAX_THRESHOLD / max_threshold), MAX_STEP * MAX_CODE / ranges.max(initial=1e-30))
    steps = np.clip(np.ceil(ranges * scale / MAX_CODE), 1, MAX_STEP)
    codes = np.nan_to_num(((prototypes - minima) * scale / steps).round(), nan=MISSING_CODE)
    return scale, PROTOTYPE_ORIGIN - minima * scale, steps, codes.astype("u1")


def _quantise_score(learner: Learner, board: BoardCues, selection: Selection, index: int) -> QuantisedScore:
    """Return the novelty score of context `index`. Its inputs have no scaling, clipping or memory."""
    inputs, board_names = selection.score_inputs, [cue.name for cue in board.layout.cues]
    columns = np.array([board_names.index(learner.cues[column].name) for column in inputs], np.intp)
    gains = selection.score_gains[index, inputs] / math.sqrt(learner.settings.novelty_threshold)
    gains = np.minimum(gains, MAX_SCORE_SLOPE / np.maximum(board.steps[columns], 1e-30))
    prototypes = np.nan_to_num(selection.score_prototypes[index][:, inputs]) * gains
    scale, offsets, steps, codes = _quantise_prototypes(prototypes, 1)
    slopes = np.maximum(board.steps[columns] * gains * scale, 1e-12)
    mapping = _compute_mapping(slopes, board.origins[columns] * gains * scale + offsets, 0, MISSING - 1)
    zeros = np.zeros(len(inputs))
    table = np.column_stack([board.slots[columns], *mapping, zeros, steps, zeros]).round().astype("<u2")
    threshold = max(1, round(scale**2)) if learner.parameters.sampled.uses_novelty_score else MAX_DISTANCE
    return QuantisedScore(threshold, table, codes)


def _compute_mapping(
    slopes: Float64Array, origins: Float64Array, min_code: Float64Array | int, max_code: Float64Array | int
) -> list[Float64Array]:
    """Return the fields low, high, factor, shift and start that map a code to code * slopes + origins."""
    max_value = 3 * PROTOTYPE_ORIGIN  # At least PROTOTYPE_ORIGIN from the prototypes, as is 0.
    low = np.clip(np.maximum(min_code, np.ceil(-origins / slopes)), 0, MISSING - 1)
    high = np.clip(np.minimum(max_code, np.floor((max_value - origins) / slopes)), low, MISSING - 1)
    shifts = np.clip(14 - np.ceil(np.log2(slopes)), 0, 30)
    factors = np.minimum(slopes * 2**shifts, max_value)
    return [low, high, factors, shifts, np.clip(low * slopes + origins, 0, max_value)]


def _compute_input_fields(
    learner: Learner, board: BoardCues, selection: Selection, gains: Float64Array, offsets: Float64Array
) -> list[Float64Array]:
    """Return the input table's first seven fields, which map a scaled cue x to x * gains + offsets."""
    names = [learner.inputs[column].name for column in selection.inputs]
    board_columns, learner_columns = (
        np.array([[cue.name for cue in cues].index(name) for name in names])
        for cues in (board.layout.cues, learner.cues)
    )
    scale = learner.scaling.get_scale(learner_columns)
    slopes = np.maximum(board.steps[board_columns] / scale.span * gains, 1e-12)
    origins = (board.origins[board_columns] - scale.low) / scale.span * gains + offsets
    # The host's clamp, rounded outwards to a code.
    clamp_low, clamp_high = ((limit * gains + offsets - origins) / slopes for limit in scaling.CLIP_RANGE)
    mapping = _compute_mapping(slopes, origins, np.floor(clamp_low), np.ceil(clamp_high))
    memories_s = [
        cue_map.memory_s for cue_map in learner.hierarchy.maps for _ in learner.inputs[cue_map.columns]
    ]
    step_s = np.array([board.layout.step_s])
    retentions = np.array(
        [compute_decay_factors(step_s, memories_s[column])[0] for column in selection.inputs], float
    )
    return [board.slots[board_columns].astype(float), *mapping, retentions * 2**14]


def _quantise_counts(chain: supervisor.MarkovSupervisor) -> NDArray[np.uint16]:
    state_count = len(chain.context_ids)
    counts = np.zeros((state_count + SPARE_CONTEXTS, 2, state_count + SPARE_CONTEXTS))
    counts[:state_count, :, :state_count] = np.stack([chain.counts, chain.priors], axis=1)
    # A row too large for 16 bits keeps its proportions.
    divisors = np.maximum(counts.max(axis=(1, 2), keepdims=True) * TRANSITION_UNIT / 0xFFFF, 1)
    return np.asarray(counts * TRANSITION_UNIT / divisors).round().astype("<u2")
