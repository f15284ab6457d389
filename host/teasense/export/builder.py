"""Converts a learner to a model for a board, and measures how often their decisions agree."""

import io
from array import array
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np

from teasense.core.errors import TeasenseError
from teasense.core.readings import Float32Array, Readings
from teasense.core.settings import matches_patterns
from teasense.cues import Windows
from teasense.export.binary_format import compute_model_size, serialise_model
from teasense.export.quantisation import quantise_model
from teasense.export.selection import Selection
from teasense.learning.learner import Learner
from teasense.protocol.board_cues import BoardCues, create_firmware_cues
from teasense.protocol.hello import Hello
from teasense.recognition.channel_matching import ChannelMatcher
from teasense_board.recogniser import READ_COST, Recogniser

BUDGET_BYTES = 65536  # The most that a board accepts. Fits 19 contexts of a six-axis IMU, unreduced.
# CPU time per second, in cue comparisons. Fitted to the emulated Pico, while it streams.
CPU_BUDGET = 67_750  # 12% of the CPU
TICK_COST, CHANNEL_COST, STATE_COST = 180, 3000, 600
MIN_SEARCH_COST = 12_000  # About 2.5% of the CPU, for a board whose other tasks take most of the budget.
MAX_CONTEXTS = 60  # The supervisor's step grows with their square, and must fit between two samples.
MAX_CHECKED_WINDOWS = 1500  # The firmware takes about a millisecond for each under CPython.
PROTOTYPE_LIMITS = 64, 48, 32, 24, 16, 12, 10, 8, 6, 5, 4, 3, 2, 1  # Per context, tried to fit a budget.


@dataclass(frozen=True)
class BoardModel:
    """`agreement` is the share of `checked_window_count` windows on which the firmware and the frozen learner
    decide alike, or None without windows. `notes` tell the user what the export changed.
    """

    data: bytes
    agreement: float | None
    checked_window_count: int
    cue_count: int
    prototype_count: int
    notes: tuple[str, ...]


def build_model(
    learner: Learner,
    hello: Hello,
    budget_bytes: int = BUDGET_BYTES,
    windows: Sequence[Windows] = (),
    known_channels: Sequence[Sequence[str]] = (),
) -> BoardModel:
    """Build a model of at most `budget_bytes`, and check it on `windows`. `learner` is not modified.

    `known_channels` holds the profile's (channel name, unit) pairs.
    """
    if not learner.contexts:
        raise TeasenseError("the profile has no context to push: label some first")
    if len(learner.contexts) > MAX_CONTEXTS:
        raise TeasenseError(f"a board takes {MAX_CONTEXTS} contexts at most, not {len(learner.contexts)}")
    learner = learner.copy()
    learner.frozen = True
    board = _match_board_cues(learner, hello, known_channels)
    board_cue_names = {cue.name for cue in board.layout.cues}
    shared_inputs = np.flatnonzero([cue.name in board_cue_names for cue in learner.inputs])
    prototypes, novelty_prototypes = learner.get_prototypes(), learner.get_novelty_prototypes()
    states = [prototypes[0][:0] if novelty_prototypes is None else novelty_prototypes, *prototypes]
    scorer = learner.get_novelty_scorer()
    shared_cues = np.flatnonzero([cue.name in board_cue_names for cue in learner.cues])
    metric = learner.fit_metric(prototypes)
    full_selection = (
        Selection(
            learner.parameters, metric, states, shared_inputs, scorer.gains, scorer.prototypes, shared_cues
        )
        .rank_inputs()
        .sort_prototypes()
    )
    if not len(full_selection.inputs):
        raise TeasenseError("the board has no channel in common with those that the labels rest on")

    blocks = _select_recent_windows(windows, {cue.name for cue in learner.cues})
    selection = _fit_to_budget(learner, board, full_selection, budget_bytes, blocks)
    data = serialise_model(quantise_model(learner, board, selection))
    notes = []
    if missing_count := len(learner.inputs) - len(shared_inputs):
        notes.append(f"the board lacks {missing_count} of the profile's {len(learner.inputs)} cues")
    if learner.settings.labeller != "knn":
        notes.append(f"the board uses the labeller knn in place of {learner.settings.labeller}")
    if selection is not full_selection:
        notes.append(
            f"reduced to fit {budget_bytes:,} bytes and the board's CPU: "
            f"{len(selection.inputs)} of {len(full_selection.inputs)} cues, "
            f"{selection.prototype_count} of {full_selection.prototype_count} prototypes"
        )
    agreements = _compare_decisions(learner, board, data, blocks)
    agreement = sum(agreements) / len(agreements) if agreements else None
    return BoardModel(
        data, agreement, len(agreements), len(selection.inputs), selection.prototype_count, tuple(notes)
    )


def compute_search_limit(hello: Hello, state_count: int) -> float:
    """Return the cue comparisons per decision that remain after sampling, cues and the supervisor."""
    fixed_cost = TICK_COST * hello.tick_hz + CHANNEL_COST * len(hello.channels) + STATE_COST * state_count
    return max(CPU_BUDGET - fixed_cost, MIN_SEARCH_COST)


def _match_board_cues(learner: Learner, hello: Hello, known_channels: Sequence[Sequence[str]]) -> BoardCues:
    """Return the board's cues under the profile's names. Reject what the profile rejects as a source."""
    settings = learner.settings
    empty_readings = Readings.of(hello.channels, [], np.empty((0, len(hello.channels))))
    admitted_channels = iter(
        ChannelMatcher([list(pair) for pair in known_channels], settings)
        .match_channels(empty_readings)
        .channels
    )
    # Without a rate, a channel that the settings leave out is part of no body.
    channels = [
        next(admitted_channels)
        if matches_patterns(channel.name, settings.channels)
        else replace(channel, rate_hz=0)
        for channel in settings.apply_to_channels(hello.channels)
    ]
    return BoardCues(hello, channels)


def _select_recent_windows(windows: Sequence[Windows], learned_names: set[str]) -> list[Windows]:
    """Return the last windows, with only the cues in `learned_names`. Each block starts after a gap."""
    blocks: list[Windows] = []
    remaining_count = MAX_CHECKED_WINDOWS
    for block in reversed(windows):
        if remaining_count and len(block):
            block = block[-remaining_count:].select_cues(lambda cue: cue.name in learned_names)
            if block.layout.cues:
                blocks.insert(0, replace(block, elapsed_s=np.append(np.inf, block.elapsed_s[1:])))
                remaining_count -= len(block)
    return blocks


def _fit_to_budget(
    learner: Learner, board: BoardCues, full_selection: Selection, budget_bytes: int, blocks: list[Windows]
) -> Selection:
    """Return the trade-off between prototypes and cues that changes the fewest predictions."""

    def is_within_budget(selection: Selection) -> bool:
        search_cost = selection.prototype_count * (len(selection.inputs) + READ_COST)
        size = compute_model_size(learner.names, len(board.channels), selection)
        return size <= budget_bytes and search_cost <= compute_search_limit(board.hello, len(learner.names))

    if is_within_budget(full_selection):
        return full_selection
    candidates: list[Selection] = []
    for reduced in map(full_selection.limit_prototypes, PROTOTYPE_LIMITS):
        selections = map(reduced.limit_inputs, range(len(reduced.inputs), 0, -1))
        candidates += islice(filter(is_within_budget, selections), 1)
    if not candidates:
        raise TeasenseError(f"{len(learner.contexts)} contexts do not fit a model of {budget_bytes:,} bytes")
    rows = np.vstack([*full_selection.prototypes, *map(learner.scale_windows, blocks)])
    expected_states = full_selection.predict_states(rows)
    return max(
        candidates,
        key=lambda candidate: (
            (candidate.predict_states(rows) == expected_states).sum(),
            len(candidate.inputs),
        ),
    )


def _compare_decisions(learner: Learner, board: BoardCues, data: bytes, blocks: list[Windows]) -> list[bool]:
    firmware = Recogniser(io.BytesIO(data), create_firmware_cues(board.hello))
    agreements = []
    for block in blocks:
        vectors = board.encode(_align_columns(block, board)).tolist()
        gaps = np.isinf(block.elapsed_s).tolist()
        for vector, gap, context in zip(vectors, gaps, learner.decide(block).contexts, strict=True):
            agreements.append(firmware.decide(array("H", vector), gap) == context)
    return agreements


def _align_columns(block: Windows, board: BoardCues) -> Float32Array:
    columns = {cue.name: column for column, cue in enumerate(block.layout.cues)}
    sources = np.array([columns.get(cue.name, -1) for cue in board.layout.cues])
    return np.where(sources >= 0, block.values[:, sources], np.float32("nan"))
