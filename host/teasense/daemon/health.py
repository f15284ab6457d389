"""Measured sample rates and gaps of a source."""

import math
import time
from collections import deque
from typing import Any

import numpy as np

from teasense.core.readings import Channel, Readings
from teasense.core.settings import Settings
from teasense.cues.sample_hold import TIMEOUT_PERIODS

RATE_INTERVAL_S = 10.0  # or two readings of the slowest channel, if that is longer
MIN_GAP_S = 0.05  # Less is within the jitter of arrival timestamps.
MIN_OUTAGE_S = 0.5  # More than a few lost frames. Such a gap is excluded from the rate.
RECEIVE_TIMEOUT_S = 3.0  # Blocks are buffered for up to half of this.


class SourceHealth:
    def __init__(self) -> None:
        self.gap_count = 0
        self.total_gap_s = 0.0
        self._receive_time = -math.inf
        self._last_timestamp = math.nan
        self._reset(())

    def _reset(self, channels: tuple[Channel, ...]) -> None:
        self._channels = channels
        rates_hz = [channel.rate_hz for channel in channels if channel.rate_hz]
        self._gap_threshold_s = max(MIN_GAP_S, TIMEOUT_PERIODS / max(rates_hz)) if rates_hz else math.inf
        self._rate_interval_s = max([RATE_INTERVAL_S, *(2 / rate_hz for rate_hz in rates_hz)])
        self._sample_counts = np.zeros(len(channels), np.int64)
        self._count_history: deque[tuple[float, np.ndarray]] = deque()  # (block end time, counts)

    def add_readings(self, readings: Readings) -> None:
        if not len(readings):
            if not any(channel.rate_hz for channel in readings.channels):  # Event sources may idle.
                self._receive_time = time.monotonic()
            return
        times, values = readings.times, readings.values
        if readings.channels != self._channels or times[0] < self._last_timestamp - RECEIVE_TIMEOUT_S:
            self._reset(readings.channels)
        intervals_s = np.diff(times, prepend=self._last_timestamp)
        if len(gaps_s := intervals_s[intervals_s > self._gap_threshold_s]):
            self.gap_count += len(gaps_s)
            self.total_gap_s += float(gaps_s.sum())
            if gaps_s.max() > max(MIN_OUTAGE_S, self._gap_threshold_s):
                self._count_history.clear()
        self._receive_time, self._last_timestamp = time.monotonic(), float(times[-1])
        self._sample_counts = self._sample_counts + np.isfinite(values).sum(axis=0)
        self._count_history.append((self._last_timestamp, self._sample_counts))
        while (
            len(self._count_history) > 2
            and self._last_timestamp - self._count_history[1][0] >= self._rate_interval_s
        ):
            self._count_history.popleft()

    @property
    def is_receiving(self) -> bool:
        return time.monotonic() - self._receive_time < RECEIVE_TIMEOUT_S + self._gap_threshold_s

    def get_status(self, settings: Settings) -> dict[str, Any]:
        channels = settings.apply_to_channels(self._channels)
        rates_hz: dict[str, float] = {}
        if (
            self.is_receiving
            and self._count_history
            and (span_s := self._last_timestamp - self._count_history[0][0]) > 0
        ):
            measured_hz = ((self._sample_counts - self._count_history[0][1]) / span_s).tolist()
            rates_hz = {
                channel.name: float(f"{rate_hz:.4g}")
                for channel, rate_hz in zip(channels, measured_hz, strict=True)
            }
        return {"rates_hz": rates_hz, "gaps": self.gap_count, "gap_s": round(self.total_gap_s, 2)}
