"""Suggests the next teaching step for a context, from its labels and its cross-validation score."""

import math

from teasense.core.durations import format_duration
from teasense.core.labels import UNKNOWN
from teasense.cues import Layout
from teasense.recognition.cross_validation import FOLD_COUNT, ContextScore

MIN_STEP_COUNT = 20  # Decisions' worth of labels: each fold then trains on at least 13.
MIN_RECALL = 0.8


def suggest_next_step(
    name: str, seconds: float, label_count: int, score: ContextScore, layout: Layout
) -> str | None:
    """Return an instruction, or None if the context needs no more labels."""
    if layout.is_event_driven:
        if (missing_count := FOLD_COUNT - label_count) > 0:
            return f"teach {name} on {missing_count} more occasion{'s' * (missing_count > 1)}"
    elif (missing_steps := math.ceil(round(MIN_STEP_COUNT - seconds / layout.step_s) / 5) * 5) > 0:
        return f"teach {format_duration(max(1, missing_steps * layout.step_s))} more of {name}"
    if score.recall is None:
        return f"teach a longer stretch of {name}"
    if score.recall < MIN_RECALL:
        if score.confused_with == UNKNOWN:
            return f"teach {name} again where it is not recognised"
        return f"check the labels of {name} and {score.confused_with}, then teach more of both or merge them"
    return f"teach {name} once more, on another occasion" if label_count == 1 else None


def is_recall_optimistic(layout: Layout) -> bool:
    """Return whether the source is slow: its levels drift, so held-out windows resemble their neighbours."""
    return not (layout.has_shape_cues or layout.is_event_driven)
