"""The stages from readings to decisions, without storage or I/O."""

import math
from collections.abc import Callable, Collection, Iterator
from typing import Any, NamedTuple

import numpy as np

from teasense._kernel import lib
from teasense.core.clock import Clock
from teasense.core.readings import Channel, Float64Array, Readings
from teasense.cues.cue import WINDOW_S, Layout, Windows
from teasense.cues.dependencies import get_mean_columns
from teasense.cues.numeric_stage import NumericStage
from teasense.kernel import to_float32_pointer
from teasense.learning.learner import Learner
from teasense.recognition.channel_matching import ChannelMatcher, RefusedSourceError
from teasense.recognition.channel_monitor import ChannelMonitor
from teasense.recognition.cue_extraction import CueExtractionStage
from teasense.recognition.home_stage import HomeStage


class CueBatch(NamedTuple):
    """Readings without a backward step in time, and their results before the learner."""

    readings: Readings
    windows: Windows
    dropout_times: Float64Array  # at which all channels were found dead
    latest_time: float
    sample_count: int  # of finite values in `readings`
    resume_time: float | None = None  # Only for the events of a mixed recording: see `HomeStage`.


class Pipeline:
    """Channel matching, cue extraction and fault detection, then the learner.

    `optional_channels` may be absent although contexts depend on them. `get_labelled_runs` is passed to the
    `ChannelMonitor`, and `transform` to the `CueExtractionStage`.
    """

    def __init__(
        self,
        learner: Learner,
        matcher: ChannelMatcher,
        optional_channels: Collection[str] = (),
        get_labelled_runs: Callable[[], dict[str, float]] = dict,
        transform: Callable[[Readings, float], Readings] | None = None,
    ) -> None:
        self.learner, self.matcher = learner, matcher
        self._optional_channels = {name.casefold() for name in optional_channels}
        self._get_labelled_runs = get_labelled_runs
        self._transform = transform
        self.numeric_stage = NumericStage()
        self.reset(Clock())

    def reset(self, clock: Clock, check_channels: bool = True) -> None:
        """Start a new recording. With `check_channels`, its first block must have the required channels."""
        self.clock, self._needs_channel_check = clock, check_channels
        self.numeric_stage.reset_recording()
        self._stage = CueExtractionStage(clock)
        self._home: HomeStage | None = None  # in a mixed recording
        self._monitor: ChannelMonitor | None = None
        self._seen_channels: dict[str, int] = {}  # an ordered set of the recording's sampled channels

    def start_mix(self, resume_time: float = -math.inf) -> None:
        """Make the new recording a mixed one: any channel may be absent or new, and events are joined."""
        self._home, self._needs_channel_check = HomeStage(self.clock, resume_time), False

    @property
    def is_mixed(self) -> bool:
        return self._home is not None

    @property
    def layout(self) -> Layout | None:
        """The layout that sets the times of decisions."""
        extractor = self._stage.extractor or (self._home and self._home.extraction.extractor)
        return extractor.layout if extractor else None

    def get_window_end(self) -> float:
        """Return the end of the open window, or -inf if there is a decision at every reading."""
        stage = self._stage
        if stage.extractor and stage.extractor.layout.window_s and math.isfinite(stage.latest_time):
            return math.floor(stage.latest_time) + WINDOW_S
        return -math.inf

    def match_channels(self, readings: Readings) -> Readings:
        """Return the block's selected channels under the profile's names, or raise RefusedSourceError."""
        if self._needs_channel_check:
            self._check_required_channels(readings.channels)
        matched = self.matcher.match_channels(readings, may_be_new=self.is_mixed)
        self._needs_channel_check = False
        return matched

    def extract_batches(self, readings: Readings, before_reset: Callable[[], None]) -> Iterator[CueBatch]:
        """Yield a batch for each recording in a block. A backward step in time calls `before_reset`."""
        is_home = self.is_mixed and readings.is_event_driven
        stage = self._get_stage(is_home)
        readings = self.match_channels(stage.stabilise_rates(readings, self.learner.settings))
        for part in stage.split_at_backward_steps(readings):
            if self._get_stage(is_home).is_backward_step(part):
                before_reset()
                was_mixed = self.is_mixed
                self.reset(self.clock, check_channels=False)
                if was_mixed:
                    self.start_mix()
            converted = self.numeric_stage.convert_readings(part)
            if self._home and is_home:
                yield self._extract_events(converted, self._home)
            else:
                yield self._extract_batch(converted)

    def close_windows(self) -> Iterator[CueBatch]:
        """Yield a batch for the open window, if there is one, as if it had ended."""
        if math.isfinite(end := self.get_window_end()):
            channels = self._stage.channels
            yield self._extract_batch(
                Readings(channels, np.empty(0), np.empty((0, len(channels)), np.float32), end)
            )

    def get_channel_status(self) -> dict[str, list[str]]:
        """Return the names of the sampled channels that are `dead_channels` or `stuck_channels` now."""
        if (monitor := self._monitor) is None:
            return {"dead_channels": [], "stuck_channels": []}
        present = get_mean_columns(monitor.layout.cues)
        dead = monitor.find_dead_channels() + [name for name in self._seen_channels if name not in present]
        return {"dead_channels": dead, "stuck_channels": monitor.find_stuck_channels()}

    def adopt_recording(self, other: Pipeline) -> None:
        """Continue the recording of `other`, which this pipeline replaces."""
        self.clock, self._stage, self._monitor = other.clock, other._stage, other._monitor
        self._home, self._seen_channels = other._home, other._seen_channels
        self.numeric_stage = other.numeric_stage
        self._needs_channel_check &= self._home is None

    def get_recording_state(self) -> dict[str, Any]:
        """Return the short-term state. A mixed recording's home is restored from the history instead."""
        return {"intake": self._stage.get_state(), "monitor": self._monitor and self._monitor.get_state()}

    def set_recording_state(self, state: dict[str, Any]) -> None:
        self._stage.set_state(state["intake"])
        if self.layout and state.get("monitor"):
            self._get_monitor(self.layout).set_state(state["monitor"])

    def _extract_batch(self, readings: Readings) -> CueBatch:
        readings, windows = self._stage.extract_windows(readings, self._transform)
        monitor = self._get_monitor(windows.layout)
        sample_count = _count_samples(readings)
        dropout_times = monitor.find_dropouts(readings, is_complete=sample_count == readings.values.size)
        windows = monitor.mask_stuck_channels(windows)
        if self._home:
            windows = self._home.join_windows(windows, self.learner.has_only_event_labels)
        return CueBatch(readings, windows, dropout_times, self._stage.latest_time, sample_count)

    def _extract_events(self, readings: Readings, home: HomeStage) -> CueBatch:
        readings, windows = home.extract_windows(readings, self._stage, self.learner.has_only_event_labels)
        return CueBatch(
            readings,
            windows,
            np.empty(0),
            home.extraction.latest_time,
            _count_samples(readings),
            home.resume_time,
        )

    def _get_stage(self, is_home: bool) -> CueExtractionStage:
        return self._home.extraction if self._home and is_home else self._stage

    def _get_monitor(self, layout: Layout) -> ChannelMonitor:
        if self._monitor is None or self._monitor.layout is not layout:
            self._monitor = ChannelMonitor(self._stage.channels, layout, self._get_labelled_runs)
            self._seen_channels |= get_mean_columns(layout.cues)
        return self._monitor

    def _check_required_channels(self, offered: tuple[Channel, ...]) -> None:
        absent = self.matcher.find_missing(offered, get_mean_columns(self.learner.cues))
        missing = [name for name in absent if name.casefold() not in self._optional_channels]
        # The matcher reports a source that has no channel in common with the profile.
        if missing and len(absent) < len(self.matcher.to_json()) and self.learner.depends_on(missing):
            raise RefusedSourceError(
                f"the source lacks channels that the taught contexts depend on: {', '.join(missing)}. "
                "Map a renamed channel with --map-channel SOURCE=TAUGHT, or omit one with "
                "--without-channel NAME"
            )


def _count_samples(readings: Readings) -> int:
    values = np.ascontiguousarray(readings.values, np.float32)
    return int(lib.teasense_count_finite(to_float32_pointer(values), values.size))
