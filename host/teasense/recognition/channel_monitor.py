"""Detects sampled channels that deliver no values (dead) or one repeated value (stuck)."""

import logging
import math
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from teasense.core.readings import Channel, Float64Array, Readings
from teasense.core.schema import Schema, expect_array, validate_schema
from teasense.cues import Layout, Windows
from teasense.cues.dependencies import find_dependent_cues, get_mean_columns
from teasense.cues.sample_hold import TIMEOUT_PERIODS
from teasense.cues.sensors import has_shape, is_light
from teasense.kernel import constant_runs

# A working analogue sensor's least significant bit toggles within this many readings and windows.
MIN_STUCK_READINGS, MIN_STUCK_WINDOWS = 20, 2
MIN_SLOW_STUCK_WINDOWS = 30  # Below 8 Hz, sensors such as those for gas are filtered and coarsely quantised.
LABELLED_RUN_FACTOR = 10  # A stuck run is this many times longer than any constant run inside a label.
# A channel without labels is reported after this duration, if at most this fraction of its earlier windows
# were constant.
UNLABELLED_STUCK_S, MAX_CONSTANT_FRACTION = 60.0, 0.1

log = logging.getLogger("teasense")

_STATE_SCHEMA: Schema = {
    "last_means": expect_array("float32", "channel", nan=True),
    "run_lengths": expect_array("int64", "channel", low=0, high=2**53),
    "last_value_time": float,
    "in_dropout": bool,
}

type RunLengths = NDArray[np.int64]


class ChannelMonitor:
    """Tracks the channels of one layout. The result does not depend on block boundaries.

    Args:
        channels: The source's channels.
        layout: Their cues.
        get_labelled_runs: Returns `measure_labelled_runs` of the profile's labels. It is called only when a
            channel has been constant for long enough to matter.
    """

    def __init__(
        self,
        channels: tuple[Channel, ...],
        layout: Layout,
        get_labelled_runs: Callable[[], dict[str, float]],
    ) -> None:
        self.layout = layout
        self._get_labelled_runs = get_labelled_runs
        self._detector = _RunDetector(layout)
        by_name = {channel.name: channel for channel in channels}
        self._channels = [by_name[name] for name in self._detector.names]
        self._min_run_lengths = np.array([_get_min_run_length(c, layout) for c in self._channels])
        # Darkness reads exactly 0, as does a slow counter or meter at rest.
        self._zero_is_valid = np.array([is_light(c) or not layout.window_s for c in self._channels], np.bool_)
        self._is_slow = np.array([not has_shape(channel) for channel in self._channels], np.bool_)
        self._window_count = 0
        self._constant_counts = np.zeros(len(self._channels), np.int64)
        self._stuck = np.zeros(len(self._channels), np.bool_)
        self._dead = np.zeros(len(self._channels), np.bool_)
        self._logged = np.zeros(len(self._channels), np.bool_)
        self._timeout_s = 2 * layout.window_s or TIMEOUT_PERIODS * layout.step_s
        self._last_value_time = math.nan
        self._in_dropout = False

    def mask_stuck_channels(self, windows: Windows) -> Windows:
        """Return `windows` with NaN in the cues of each channel while it is stuck."""
        if not len(windows) or not self._channels:
            return windows
        means, run_lengths = self._detector.update(windows)
        self._window_count += len(windows)
        self._constant_counts += np.count_nonzero(run_lengths, axis=0)
        stuck = run_lengths >= self._min_run_lengths
        if stuck.any():
            stuck = constant_runs.apply_stuck_rules(self.build_stuck_rules(), means, run_lengths)
        self._stuck, self._dead = stuck[-1], np.isnan(means[-1])
        if not stuck.any():
            return windows
        values = windows.values.copy()
        for index in np.flatnonzero(stuck.any(axis=0)):
            name = self._channels[index].name
            values[np.ix_(stuck[:, index], find_dependent_cues(self.layout.cues, [name]))] = np.nan
            if not self._logged[index]:
                self._logged[index] = True
                log.warning("Channel %r is stuck at one value: contexts that need it are unknown.", name)
        return replace(windows, values=values)

    def build_stuck_rules(self) -> NDArray[Any]:
        """Return each sampled channel's `teasense_stuck_rule`."""
        labelled_runs = self._get_labelled_runs()
        longest = np.array([labelled_runs.get(c.name, math.inf) for c in self._channels])
        min_run_lengths = np.ceil(np.maximum(self._min_run_lengths, LABELLED_RUN_FACTOR * longest))
        rules = np.zeros(len(longest), constant_runs.STUCK_RULE_DTYPE)
        rules["min_run_length"] = np.minimum(min_run_lengths, constant_runs.NEVER_STUCK)
        # A slow channel that repeats values in its labels may rest for hours, unless all others do too.
        rules["min_common_run_length"] = MIN_SLOW_STUCK_WINDOWS * ((longest > 0) & self._is_slow)
        rules["is_zero_valid"] = self._zero_is_valid
        return rules

    def find_dropouts(self, readings: Readings, is_complete: bool) -> Float64Array:
        """Return the time of the row at which each run of rows without any value exceeds the timeout.

        `is_complete` is whether every value of `readings` is finite.
        """
        if not len(readings) or not self._channels:
            return np.empty(0)
        round_times = np.floor if self.layout.window_s else np.asarray  # Windows end on whole seconds.
        if is_complete:
            self._last_value_time, self._in_dropout = float(round_times(readings.times[-1])), False
            return np.empty(0)
        times = round_times(readings.times)
        previous = float(times[0]) if math.isnan(self._last_value_time) else self._last_value_time
        has_value = np.isfinite(readings.values).any(axis=1)
        last_value_times = np.maximum.accumulate(np.where(has_value, times, previous))
        expired = times - last_value_times >= self._timeout_s
        starts: Float64Array = times[expired & ~np.append(self._in_dropout, expired[:-1])]
        self._last_value_time, self._in_dropout = float(last_value_times[-1]), bool(expired[-1])
        if len(starts) and not self._logged.all():
            self._logged[:] = True
            names = ", ".join(channel.name for channel in self._channels)
            log.warning("No channel has a value (%s): the context is unknown until one has.", names)
        return starts

    def find_dead_channels(self) -> list[str]:
        return [self._channels[index].name for index in np.flatnonzero(self._dead | self._in_dropout)]

    def find_stuck_channels(self) -> list[str]:
        run_lengths = self._detector.run_lengths
        earlier_windows = self._window_count - run_lengths
        unlabelled_stuck = (
            (run_lengths >= np.maximum(self._min_run_lengths, UNLABELLED_STUCK_S / self.layout.step_s))
            & (self._constant_counts - run_lengths < MAX_CONSTANT_FRACTION * (earlier_windows - 1))
            & ~(self._zero_is_valid & (self._detector.last_means == 0))
        )
        labelled = self._get_labelled_runs() if unlabelled_stuck.any() else {}
        return [
            channel.name
            for index, channel in enumerate(self._channels)
            if self._stuck[index] or (unlabelled_stuck[index] and channel.name not in labelled)
        ]

    def get_state(self) -> dict[str, Any]:
        return {
            "last_means": self._detector.last_means,
            "run_lengths": self._detector.run_lengths,
            "last_value_time": self._last_value_time,
            "in_dropout": self._in_dropout,
        }

    def set_state(self, state: dict[str, Any]) -> None:
        validate_schema(state, _STATE_SCHEMA, "model.monitor")
        self._detector.last_means[:] = state["last_means"]
        self._detector.run_lengths[:] = state["run_lengths"]
        self._last_value_time, self._in_dropout = float(state["last_value_time"]), bool(state["in_dropout"])


class _RunDetector:
    """Counts, for each sampled channel, the consecutive windows that repeat the previous window's value."""

    def __init__(self, layout: Layout) -> None:
        means = get_mean_columns(layout.cues)
        self.names = list(means)
        self._columns = get_run_columns(layout)
        self.last_means = np.full(len(means), np.nan, np.float32)
        self.run_lengths: RunLengths = np.zeros(len(means), np.int64)

    def update(self, windows: Windows) -> tuple[NDArray[np.float32], RunLengths]:
        """Return each channel's means and run lengths, both with shape (windows, channels)."""
        return constant_runs.count_constant_runs(
            windows.values, self._columns, self.last_means, self.run_lengths
        )


def get_run_columns(layout: Layout) -> NDArray[np.int32]:
    """Return each sampled channel's mean column and variance column (or -1), with shape (channels, 2)."""
    variances = {cue.subject: column for column, cue in enumerate(layout.cues) if cue.kind == "variance"}
    pairs = [(column, variances.get(name, -1)) for name, column in get_mean_columns(layout.cues).items()]
    return np.array(pairs, np.int32).reshape(-1, 2)


def measure_labelled_runs(labels: Iterable[Windows]) -> dict[str, float]:
    """Return each labelled channel's longest constant run inside one of `labels`, in windows.

    It is infinite for a channel that is constant through half of a label, and is therefore never stuck.
    """
    longest: dict[str, float] = {}
    for windows in filter(len, labels):
        detector = _RunDetector(windows.layout)
        means, run_lengths = detector.update(windows)
        if len(windows) == 1 and windows.layout.window_s:  # One window has no predecessor to repeat.
            means, run_lengths = detector.update(windows)
        for index in np.flatnonzero(np.isfinite(means).any(axis=0)):
            name, length = detector.names[index], float(run_lengths[:, index].max())
            is_constant = 2 * length >= len(means) - 1 and (length or not windows.layout.window_s)
            longest[name] = max(longest.get(name, 0.0), math.inf if is_constant else length)
    return longest


def _get_min_run_length(channel: Channel, layout: Layout) -> float:
    if channel.binary or not channel.rate_hz:
        return math.inf
    min_window_count = MIN_STUCK_WINDOWS if has_shape(channel) else MIN_SLOW_STUCK_WINDOWS
    return max(min_window_count, MIN_STUCK_READINGS / (channel.rate_hz * layout.step_s))
