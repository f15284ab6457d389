"""Which cues are computed from which sampled channels."""

from collections.abc import Collection, Sequence

import numpy as np
from numpy.typing import NDArray

from teasense.cues.cue import Cue


def get_mean_columns(cues: Sequence[Cue]) -> dict[str, int]:
    """Return the index in `cues` of each sampled channel's mean, by channel name."""
    return {cue.subject: column for column, cue in enumerate(cues) if cue.kind == "mean"}


def find_dependent_cues(cues: Sequence[Cue], channel_names: Collection[str]) -> NDArray[np.bool_]:
    """Return a mask, shape (cues,), of the cues that read any of the named channels."""
    means = [cue for cue in cues if cue.kind == "mean" and cue.subject in channel_names]
    sensors = {cue.sensor for cue in means}
    subjects = {*channel_names, *sensors}

    def is_dependent(cue: Cue) -> bool:
        if cue.subject in subjects or not subjects.isdisjoint(cue.subject.split("~")):
            return True
        # These use the direction of gravity, which is estimated from the sensor that names the group.
        return cue.group in sensors and cue.kind.startswith(("tilt", "upright"))

    return np.array([is_dependent(cue) for cue in cues], np.bool_)
