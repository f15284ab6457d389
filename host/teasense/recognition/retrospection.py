"""Decides stored windows again with the current model, so that later labels apply to earlier times."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from teasense.cues import Windows
from teasense.cues.precomputed import MAX_STEP_S
from teasense.learning.learner import Learner
from teasense.storage.timeline import RunBuffer


def recompute_runs(learner: Learner, blocks: Iterable[Windows]) -> np.ndarray:
    """Return the runs of one recording's `blocks` as RUN_DTYPE. `learner` is a copy, and becomes frozen.

    A run starts with its first window, not with that window's decision, so it lines up with the readings.
    """
    learner.frozen, buffer, window_s = True, RunBuffer(), 0.0
    previous_time = -np.inf
    for windows in blocks:
        if windows.layout.window_s:  # The history omits windows that have no cue, which leaves a gap.
            is_after_gap = np.diff(windows.times, prepend=previous_time) > MAX_STEP_S
            windows = replace(windows, elapsed_s=np.where(is_after_gap, np.inf, windows.elapsed_s))
        previous_time = windows.times[-1]
        buffer.append(0, windows, learner.decide(windows), learner.supervisor.context_ids)
        window_s = windows.layout.window_s
    runs = buffer.to_array()
    runs["start"] -= window_s
    runs["end"] -= window_s
    return runs
