"""Migrates a stored model of an earlier version."""

from typing import Any

import numpy as np

from teasense.cues.events import SENSOR_MEMORIES_S


def add_event_state(model: dict[str, Any]) -> None:
    """Add in place what version 3 introduced. The examples are then recomputed from the labels."""
    model["learner"]["events"] = {"examples": [], "decided": 0, "age_s": 0.0}
    if (cues := model["intake"]["cues"]) and "counts" in cues:
        # The one stored count of each sensor is the best estimate of the others.
        cues["counts"] = np.tile(cues["counts"], (len(SENSOR_MEMORIES_S), 1))
