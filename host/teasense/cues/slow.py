"""Cues of a source with at most about one reading per second: each reading is a window's mean."""

from typing import Any

import numpy as np

from teasense.core.readings import Channel, Readings
from teasense.cues.cue import Layout, Windows
from teasense.cues.families import create_mean_cues
from teasense.cues.sample_hold import TIMEOUT_PERIODS, SampleHold
from teasense.kernel import MAX_VALUE


class SlowCueExtractor:
    def __init__(self, channels: tuple[Channel, ...]) -> None:
        with np.errstate(divide="ignore"):  # A channel without a rate never times out.
            periods_s = 1 / np.array([channel.rate_hz for channel in channels])
        warmup_s = float(periods_s[np.isfinite(periods_s)].max())
        self.layout = Layout(tuple(create_mean_cues(channels)), float(periods_s.min()), warmup_s=warmup_s)
        self._hold = SampleHold(TIMEOUT_PERIODS * periods_s)
        self._last_time = -np.inf

    def feed(self, readings: Readings) -> Windows:
        is_valid = np.abs(readings.values) <= MAX_VALUE
        has_value = is_valid.any(axis=1)
        times = readings.times[has_value]
        values = self._hold.fill_missing(
            times, np.where(is_valid, readings.values, np.float32("nan"))[has_value]
        )
        elapsed_s = np.diff(times, prepend=self._last_time)
        self._last_time = times[-1] if len(times) else self._last_time
        elapsed_s[elapsed_s > TIMEOUT_PERIODS * self.layout.step_s] = np.inf
        return Windows(self.layout, times, elapsed_s, values)

    def get_state(self) -> dict[str, Any]:
        return {"last_time": self._last_time, "hold": self._hold.get_state()}

    def set_state(self, state: dict[str, Any]) -> None:
        self._last_time = state["last_time"]
        self._hold.set_state(state["hold"])
