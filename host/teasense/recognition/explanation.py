"""Explains the decision for one moment: its nearest labels, the cues that decided, and its novelty."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from teasense.core.errors import TeasenseError
from teasense.core.labels import UNKNOWN
from teasense.core.readings import Float32Array, Float64Array
from teasense.cues import Cue, Windows
from teasense.cues.cue import WINDOW_S
from teasense.learning.learner import Learner
from teasense.recognition.coverage import GAP_STEPS
from teasense.recognition.cross_validation import LabelWindows
from teasense.storage import Profile
from teasense.storage.history import merge_blocks
from teasense.storage.label_store import Label
from teasense.storage.recordings import Recording

WARMUP_WINDOW_COUNT = 60  # The maps' memory, the supervisor and the novelty filter settle within these.
NEIGHBOUR_COUNT = 3  # The nearest windows that represent a context or a label.
MAX_CONTEXT_COUNT, MAX_LABEL_COUNT, MAX_CUE_COUNT = 3, 5, 4


class DecidingCue(NamedTuple):
    cue: str
    share: float  # of the evidence against `Explanation.rival`
    higher: bool  # than in that context


@dataclass(frozen=True, eq=False)
class Explanation:
    """The present model's decision for a moment."""

    context: str
    confidence: float
    novelty: float  # 1 is the threshold of `unknown`.
    nearest_contexts: list[str]
    rival: str | None  # the nearest context that was not chosen
    cues: list[DecidingCue]
    row: Float32Array  # the moment's scaled and smoothed cues


def load_moment(profile: Profile, newest: Recording, time: float) -> tuple[Recording, Windows]:
    """Return the windows up to the one that covers `time`, on the time base of the recording `newest`."""
    for recording in profile.recordings.find_overlapping(newest=newest):
        blocks: list[Windows] = []
        for block in profile.cues.read_backwards(recording.id, time + WINDOW_S):
            if blocks and block.layout != blocks[0].layout:
                break
            if len(part := block[block.times <= time + block.layout.window_s]):
                blocks.insert(0, part)
            if sum(map(len, blocks)) >= WARMUP_WINDOW_COUNT:
                break
        for windows in merge_blocks(blocks):
            if time - windows.times[-1] <= GAP_STEPS * windows.layout.step_s:
                return recording, windows[-WARMUP_WINDOW_COUNT:]
    raise TeasenseError("the history has no readings at that time")


def explain_windows(learner: Learner, windows: Windows) -> Explanation:
    """Explain the last of `windows`. `learner` must be a copy, with at least one context."""
    learner.frozen = True
    windows = Windows(windows.layout, windows.times, np.append(np.inf, windows.elapsed_s[1:]), windows.values)
    decisions = learner.decide(windows)
    context, novelty = decisions.contexts[-1], float(decisions.novelties[-1])
    row = learner.hierarchy.smooth_rows(learner.scale_windows(windows), windows.elapsed_s)[-1]
    names, prototypes = learner.names[1:], learner.get_prototypes()
    order = np.argsort(learner.compute_distances(row[None])[0, 1:], kind="stable").tolist()
    nearest = [names[index] for index in order[:MAX_CONTEXT_COUNT]]
    rival = next((index for index in order if names[index] != context), None)
    cues = []
    if rival is not None and context == UNKNOWN and learner.score_novelty(windows, rival)[-1] > 1:
        cues = _find_novel_cues(learner, windows, rival)
    elif rival is not None:
        gains = learner.fit_metric(prototypes).gains
        offsets = _find_nearest_offsets(row, prototypes[rival], gains)
        evidence = np.square(offsets).mean(axis=0)
        if context != UNKNOWN:
            evidence -= np.square(_find_nearest_offsets(row, prototypes[names.index(context)], gains)).mean(
                axis=0
            )
        cues = _rank_cues(learner.inputs, evidence, offsets.mean(axis=0))
    rival_name = None if rival is None else names[rival]
    return Explanation(context, float(decisions.confidences[-1]), novelty, nearest, rival_name, cues, row)


def find_nearest_labels(
    learner: Learner, row: Float32Array, labels: Iterable[LabelWindows]
) -> list[tuple[Label, float]]:
    """Return the labels nearest to a scaled row, with distances in units of a context's typical spread."""
    metric = learner.fit_metric(learner.get_prototypes())
    variance, distances = max(float(metric.reference_variances.mean()), 1e-12), []
    for item in labels:
        rows = [learner.hierarchy.smooth_rows(learner.scale_windows(b), b.elapsed_s) for b in item.blocks]
        offsets = _find_nearest_offsets(row, np.vstack(rows), metric.gains)
        distances.append((item.label, float(np.sqrt(np.square(offsets).sum(axis=1).mean() / variance))))
    return sorted(distances, key=lambda pair: pair[1])[:MAX_LABEL_COUNT]


def _find_novel_cues(learner: Learner, windows: Windows, context_index: int) -> list[DecidingCue]:
    """Return the cues that contribute most to the last window's novelty score."""
    values = dict(zip((cue.name for cue in windows.layout.cues), windows.values[-1], strict=True))
    raw_row = np.array([[values.get(cue.name, np.nan) for cue in learner.cues]], np.float32)
    scorer = learner.get_novelty_scorer()
    offsets = _find_nearest_offsets(
        learner.scaling.compress_values(raw_row)[0],
        scorer.prototypes[context_index],
        scorer.gains[context_index],
    )
    return _rank_cues(learner.cues, np.square(offsets).mean(axis=0), offsets.mean(axis=0))


def _find_nearest_offsets(row: Float32Array, others: np.ndarray, gains: Float64Array) -> Float64Array:
    """Return `row` minus each of its nearest `others`, under `gains`. A missing cue has offset 0."""
    offsets: Float64Array = np.nan_to_num((row - others) * gains)
    order = np.argsort(np.square(offsets).sum(axis=1), kind="stable")
    nearest = order[:NEIGHBOUR_COUNT]
    nearest_offsets: Float64Array = offsets[nearest]
    return nearest_offsets


def _rank_cues(cues: Sequence[Cue], evidence: Float64Array, offsets: Float64Array) -> list[DecidingCue]:
    names, indices = np.unique([cue.name for cue in cues], return_inverse=True)  # Maps may share a cue.
    totals, directions = np.maximum(np.bincount(indices, evidence), 0), np.bincount(indices, offsets)
    shares = totals / max(totals.sum(), 1e-30)
    return [
        DecidingCue(str(names[index]), float(shares[index]), bool(directions[index] > 0))
        for index in np.argsort(-shares, kind="stable")[:MAX_CUE_COUNT]
        if shares[index] >= 0.01
    ]
