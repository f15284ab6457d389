"""Cue importance: each cue's fraction of the squared distance from a context to the other contexts."""

from dataclasses import dataclass

import numpy as np

from teasense.learning.learner import Learner

MAX_CUE_COUNT = 5
MIN_SHARE = 0.03


@dataclass(frozen=True)
class CueImportance:
    cue: str
    share: float
    higher: bool  # than in the other contexts


def compute_cue_importances(learner: Learner) -> dict[str, list[CueImportance]]:
    """Return each context's most important cues, in descending order.

    Each pair of contexts is normalised, so that the most distant one does not dominate.
    """
    if len(learner.contexts) < 2:
        return {context.name: [] for context in learner.contexts}
    centroids = learner.fit_metric(learner.get_prototypes()).centroids
    names, cue_indices = np.unique([cue.name for cue in learner.inputs], return_inverse=True)
    importances = {}
    for index, context in enumerate(learner.contexts):
        offsets = np.nan_to_num(centroids[index] - np.delete(centroids, index, axis=0))
        fractions = offsets**2 / np.maximum((offsets**2).sum(axis=1, keepdims=True), 1e-30)
        shares, directions = (
            np.bincount(cue_indices, rows.mean(axis=0)) for rows in (fractions, fractions * np.sign(offsets))
        )
        top = [cue for cue in np.argsort(-shares)[:MAX_CUE_COUNT] if shares[cue] >= MIN_SHARE]
        importances[context.name] = [
            CueImportance(str(names[cue]), float(shares[cue]), bool(directions[cue] > 0)) for cue in top
        ]
    return importances


def find_drifting_channels(learner: Learner) -> list[str]:
    """Return the channels whose level is down-weighted because it has only drifted."""
    threshold = learner.parameters.drift_range[0]
    pairs = zip(learner.cues, learner.scaling.responsiveness.tolist(), strict=True)
    return [cue.subject for cue, responsiveness in pairs if cue.power == 1 and responsiveness < threshold]
