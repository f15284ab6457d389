"""Creates a simulated profile whose timeline covers many days and ends at the current time."""

import time
from pathlib import Path

import numpy as np
from tests.support.daemon_rig import CHANNEL_NAMES, RATE_HZ, SCENE_S, generate_scenes

from teasense import Channel, Clock, Readings, Recogniser, Span
from teasense.core.clock import DAY_S
from teasense.storage import Profile

BLOCK_S = 40 * SCENE_S
HISTORY_CAPACITY_S = 2 * DAY_S  # At the default board's cue count.
MEAN_RUN_S = 20.0  # Mean duration of an inserted timeline run: constant activity, day and night.


def create_aged_profile(
    directory: Path,
    day_count: int,
    context_count: int = 4,
    label_count: int = 40,
    channel_multiplier: int = 1,
) -> None:
    """Feed the last day, which fills the history, and insert each earlier day directly as a recording.

    The profile has `channel_multiplier` times the default board's channels.
    """
    names = [
        f"{'b' * copy_index}{'_' * (copy_index > 0)}{name}"
        for copy_index in range(channel_multiplier)
        for name in CHANNEL_NAMES
    ]
    channels = tuple(Channel(name, RATE_HZ, "V") for name in names)
    values = (generate_scenes(BLOCK_S * RATE_HZ, len(names)) * (3.3 / 4096)).astype(np.float32)
    block_starts = (
        int(time.time())
        - np.arange(min(DAY_S, HISTORY_CAPACITY_S // channel_multiplier) // BLOCK_S, 0, -1) * BLOCK_S
    )
    with Recogniser(directory) as recogniser:
        for day in range(day_count - 1, 0, -1):
            _write_timeline_day(recogniser.profile, float(block_starts[0] - day * DAY_S), context_count)
        recogniser.begin(Clock.from_host())
        for start, label_indices in zip(
            block_starts.tolist(), np.array_split(np.arange(label_count), len(block_starts)), strict=True
        ):
            times = start + np.arange(len(values)) / RATE_HZ
            recogniser.feed(Readings(channels, times, values, start + BLOCK_S))
            label_starts = start + SCENE_S * (label_indices % (BLOCK_S // SCENE_S))
            labels = zip(label_starts.tolist(), (label_indices % context_count).tolist(), strict=True)
            recogniser.teach(
                [
                    Span(label_start, label_start + SCENE_S, f"context {index}")
                    for label_start, index in labels
                ]
            )


def _write_timeline_day(profile: Profile, start: float, context_count: int) -> None:
    recording = profile.recordings.begin_recording(Clock.from_host(), start)
    random = np.random.default_rng(recording.id)
    boundaries = start + np.flatnonzero(random.random(DAY_S) < 1 / MEAN_RUN_S)
    recording.end = float(boundaries[-1])
    context_ids = random.integers(1, context_count + 1, len(boundaries) - 1).cumsum() % (context_count + 1)
    runs = zip(boundaries[:-1].tolist(), boundaries[1:].tolist(), context_ids.tolist(), strict=True)
    with profile.database.transaction():
        profile.database.execute_many(
            f"INSERT INTO timeline VALUES ({recording.id}, ?, ?, ?, 0.9)", list(runs)
        )
