"""Loads the part of a profile that a library contains, or says why it cannot be exported."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from teasense.core.clock import Clock
from teasense.core.errors import TeasenseError
from teasense.core.readings import Channel
from teasense.cues import Layout, create_extractor
from teasense.cues.events import HOME_GROUP
from teasense.learning.learner import Learner
from teasense.recognition.channel_monitor import ChannelMonitor
from teasense.recognition.label_windows import LabelWindowCache
from teasense.recognition.recogniser import Recogniser
from teasense.storage import Profile

MAX_CHANNELS = 32  # A set of channels is a uint32_t.
MAX_CONTEXTS = 63  # A set of contexts, with `unknown`, is a uint64_t.
MAX_WINDOW_VALUES = 65_536  # 256 KB of RAM: most of what an ESP32 has.


@dataclass(frozen=True)
class ExportedModel:
    learner: Learner
    channels: tuple[Channel, ...]
    layout: Layout  # of `channels`
    stuck_rules: NDArray[Any]  # a `teasense_stuck_rule` for each channel

    @property
    def rate_hz(self) -> float:
        return max(channel.rate_hz for channel in self.channels)

    @property
    def window_row_count(self) -> int:
        """The most samples in a window."""
        return math.ceil(self.rate_hz) if self.layout.window_s else 1


def load_model(profile_directory: Path) -> ExportedModel:
    """Return the model of every stored label and the last saved learner state. A daemon may be running."""
    with Profile(profile_directory, write=False) as profile, profile.database.transaction():
        learner = Recogniser(profile).learner
        if not learner.contexts:
            raise TeasenseError("the profile has no context to export: label some first", profile_directory)
        channels = _load_taught_channels(profile, learner)
        if reason := _find_refusal_reason(learner, channels):
            raise TeasenseError(f"the profile cannot be exported: {reason}", profile_directory)
        layout = create_extractor(channels, Clock()).layout
        monitor = ChannelMonitor(channels, layout, LabelWindowCache(profile).get_constant_runs)
        return ExportedModel(learner, channels, layout, monitor.build_stuck_rules())


def _load_taught_channels(profile: Profile, learner: Learner) -> tuple[Channel, ...]:
    """Return the newest label's channels in their order, then any that only other contexts have."""
    store = profile.label_store
    labels = [store.list_labels(context)[-1] for context in learner.contexts]
    channels: dict[str, Channel] = {}
    for label in sorted(labels, key=lambda label: -label.id):
        for excerpt in store.load_excerpts(label):
            for channel in excerpt.readings.channels:
                if not channel.cue:
                    channels.setdefault(channel.name, channel)
    return tuple(channels.values())


def _find_refusal_reason(learner: Learner, channels: tuple[Channel, ...]) -> str | None:
    rate_hz = max((channel.rate_hz for channel in channels), default=0)
    if not rate_hz or any(cue.group == HOME_GROUP for cue in learner.cues):
        return "it has learned from events, such as a home's, and a library takes samples at a fixed rate"
    if learner.settings.labeller != "knn":
        return f'its labeller is "{learner.settings.labeller}", and a library needs labeller = "knn"'
    if len(learner.contexts) > MAX_CONTEXTS:
        return f"it has {len(learner.contexts)} contexts, and a library takes {MAX_CONTEXTS} at most"
    if len(channels) > MAX_CHANNELS:
        return (
            f"it has {len(channels)} channels, and a library takes {MAX_CHANNELS} at most. "
            "Choose fewer with the setting `channels.use`"
        )
    if (value_count := math.ceil(rate_hz) * (len(channels) + 1)) > MAX_WINDOW_VALUES:
        return (
            f"one second at {rate_hz:g} Hz needs a buffer of {value_count:,} values, and a library takes "
            f"{MAX_WINDOW_VALUES:,} at most. Teach at a lower rate"
        )
    return None
