"""The most recent readings and cues, reduced for display on the page."""

import math
from typing import Any

import numpy as np

from teasense.core.labels import Span
from teasense.core.readings import Channel, Float32Array, Readings
from teasense.cues import Windows
from teasense.cues.precomputed import extract_means
from teasense.storage import Profile
from teasense.storage.history import History, merge_blocks

SPAN_S, EVENTS_SPAN_S = 60.0, 3600.0
MIN_READING_COUNT = 120  # A slow source is shown for this many readings.
MAX_VALUES = 500_000  # Past this, a fast source is shown for less than a minute.
TRAIL_STEPS = 20
MAX_EVENTS = 2000
MAX_BINS, MAX_POINTS = 300, 4000  # per channel, and in total
LEVEL_COUNT = 100  # Exceeds a signal's drawn height in pixels.


class RecentSignals:
    """Caches the recent history, so that only new rows are read under the lock."""

    def __init__(self, profile: Profile) -> None:
        self._profile = profile
        self._cache_key: object = None
        self._readings: Readings | None = None
        self._windows: Windows | None = None

    def refresh_buffers(self, revision: str) -> tuple[Readings | None, Windows | None, float]:
        """Return the recent readings, the recent windows and their end time. Hold the recogniser's lock."""
        profile = self._profile
        if (latest := profile.recordings.latest) is None:
            return None, None, 0.0
        if self._cache_key != (cache_key := (latest.id, revision)):  # A purge must take effect at once.
            self._cache_key, self._readings, self._windows = cache_key, None, None
        if readings := self._readings or next(profile.readings.read_backwards(latest.id), None):
            since = latest.end - _get_display_span_s(readings.channels)
            blocks = _read_blocks_since(profile.readings, latest.id, since, self._readings)
            channels = (blocks or [readings])[-1].channels
            aligned = [block.with_channels(channels) for block in blocks]
            readings = self._readings = next(merge_blocks(aligned), readings[-1:])
        if windows := self._windows or next(profile.cues.read_backwards(latest.id), None):
            since = latest.end - TRAIL_STEPS * windows.layout.step_s
            cue_blocks = _read_blocks_since(profile.cues, latest.id, since, self._windows)
            windows = self._windows = [windows, *merge_blocks(cue_blocks)][-1][-TRAIL_STEPS:]
        return readings, windows, latest.end

    def find_labels(self) -> list[Span]:
        """Return the labels on the readings of the last `refresh_buffers`. Hold the recogniser's lock."""
        if not self._readings or (latest := self._profile.recordings.latest) is None:
            return []
        return self._profile.label_store.find_spans(latest.time_base, self._readings.times[0], latest.end)


def _read_blocks_since[Block: (Readings, Windows)](
    history: History[Block], recording_id: int, start: float, cached: Block | None
) -> list[Block]:
    """Extend `cached` from `history`. Rows may share a timestamp, so those of its last one are reread."""
    if cached is None:
        return list(history.read_range(recording_id, start, math.inf))
    first, stop = np.searchsorted(cached.times, [start, cached.times[-1]])
    older = [cached[first:stop]] if first < stop else []
    return older + _read_blocks_since(history, recording_id, max(start, cached.times[-1]), None)


def _get_display_span_s(channels: tuple[Channel, ...]) -> float:
    if not (rate_hz := max(channel.rate_hz for channel in channels if channel.cue == channels[-1].cue)):
        return EVENTS_SPAN_S
    return min(max(SPAN_S, MIN_READING_COUNT / rate_hz), MAX_VALUES / rate_hz / len(channels))


def build_signal_view(readings: Readings, end: float, labels: list[Span]) -> dict[str, Any]:
    """Return each channel's minimum and maximum level per bin up to `end`, or a home's events."""
    span_s = _get_display_span_s(readings.channels)
    readings = extract_means(readings)
    view = {"start": end - span_s, "end": end, "labels": [[s.start, s.end, s.context] for s in labels]}
    if not any(channel.rate_hz for channel in readings.channels):
        return view | _build_event_view(readings)
    bin_count = min(MAX_BINS, MAX_POINTS // len(readings.channels))
    width_s = span_s / bin_count  # Bins are aligned to absolute time, or a scrolling plot would flicker.
    bin_indices, offsets = np.unique(readings.times // width_s, return_index=True)
    lows, highs = (ufunc.reduceat(readings.values, offsets) for ufunc in (np.fmin, np.fmax))
    bins = (bin_indices - (end - span_s) // width_s).astype(int)
    signals = []
    for channel, low, high, values in zip(readings.channels, lows.T, highs.T, readings.values.T, strict=True):
        if (signal := build_channel_view(channel, bins, low, high))["bins"]:
            latest = values[len(values) - 1 - np.isfinite(values[::-1]).argmax()]
            signals.append(signal | {"latest": float(latest)})
    return view | {"bins": bin_count, "levels": LEVEL_COUNT, "channels": signals}


def build_channel_view(
    channel: Channel, bins: np.ndarray, lows: Float32Array, highs: Float32Array
) -> dict[str, Any]:
    """Return the `bins` whose `lows` and `highs` are finite, with those as levels of the channel's range."""
    finite = np.isfinite(lows) & np.isfinite(highs)
    bounds = np.stack([lows[finite], highs[finite]]).astype(np.float64)
    minimum, maximum = (0.0, 1.0) if channel.binary or not bounds.size else (bounds.min(), bounds.max())
    levels = np.rint(LEVEL_COUNT * (bounds - minimum) / ((maximum - minimum) or 1)).astype(int).tolist()
    return (
        {"name": channel.name, "unit": channel.unit, "rate_hz": channel.rate_hz}
        | {"least": float(minimum), "most": float(maximum), "lows": levels[0], "highs": levels[1]}
        | {"bins": bins[finite].tolist()}
    )


def _build_event_view(readings: Readings) -> dict[str, Any]:
    readings = readings[-MAX_EVENTS:]
    rows, columns = np.nonzero(np.isfinite(readings.values))
    events = readings.times[rows], columns, readings.values[rows, columns] > 0
    return {
        "sensors": [{"name": channel.name, "room": channel.room} for channel in readings.channels],
        "events": list(zip(*(column.tolist() for column in events), strict=True)),
    }
