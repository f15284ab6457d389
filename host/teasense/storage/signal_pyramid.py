"""A min/max pyramid over the history of readings, so that a plot of any span reads few rows.

A recording is cut into tiles of about a megabyte. A tile is decoded once, and only its levels are cached.
"""

import math
import threading
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from teasense.core.readings import Channel, Float32Array, Float64Array, Readings
from teasense.cues.precomputed import extract_means
from teasense.storage import Profile
from teasense.storage.history import merge_blocks

VALUES_PER_TILE = 1 << 19
MAX_TILE_S = 2.0**17  # A day and a half, which is the tile of an event source.
MIN_ROWS_PER_CELL = 32  # In the finest level. This bounds the cache to a tenth of the readings.
LEVEL_RATIO = 8  # between the cell widths of adjacent levels


class Envelope(NamedTuple):
    """Each channel's extremes per cell of time, shape (cells, channels), with NaN for no reading."""

    channels: tuple[Channel, ...]
    times: Float64Array  # of each cell's first row
    lows: Float32Array
    highs: Float32Array
    lasts: Float32Array | None  # Only with event channels, whose last value persists.

    @classmethod
    def from_readings(cls, readings: Readings) -> Envelope:
        readings = extract_means(readings)
        values = readings.values
        if (is_infinite := np.isinf(values)).any():
            values = np.where(is_infinite, np.float32(np.nan), values)
        has_events = not all(channel.rate_hz for channel in readings.channels)
        return cls(readings.channels, readings.times, values, values, values if has_events else None)

    def merge_cells(self, keys: Float64Array) -> Envelope:
        """Merge the adjacent cells that have equal `keys`, which has one entry per cell."""
        offsets = np.flatnonzero(np.append(True, keys[1:] != keys[:-1]))
        lows, highs = np.fmin.reduceat(self.lows, offsets), np.fmax.reduceat(self.highs, offsets)
        if (lasts := self.lasts) is not None:
            rows = np.where(np.isnan(lasts), 0, np.arange(len(lasts), dtype=np.int32)[:, None])
            last_rows = np.maximum(np.maximum.reduceat(rows, offsets), offsets[:, None])
            lasts = np.take_along_axis(lasts, last_rows, axis=0)
        return Envelope(self.channels, self.times[offsets], lows, highs, lasts)


class _Tile(NamedTuple):
    bounds: tuple[float, float]  # They change when the history grows or is evicted, which invalidates it.
    levels: dict[float, list[Envelope]]  # by cell width in seconds


def create_envelopes(blocks: Iterable[Readings]) -> list[Envelope]:
    """Return the rows of `blocks` at full resolution."""
    return list(map(Envelope.from_readings, merge_blocks(list(blocks))))


class SignalPyramid:
    """It is thread-safe, and may be used with any connection to one profile."""

    def __init__(self) -> None:
        self._tiles: dict[tuple[int, int], _Tile] = {}  # by recording id and tile index
        self._lock = threading.Lock()

    def read_envelopes(
        self, profile: Profile, recording_id: int, start: float, end: float, max_cell_s: float
    ) -> tuple[list[Envelope], float]:
        """Return envelopes that cover at least the span, oldest first, and the time at which they stop."""
        oldest = next(profile.readings.read_range(recording_id, -math.inf, math.inf), None)
        newest = next(profile.readings.read_backwards(recording_id), None)
        if oldest is None or newest is None:
            return [], start
        first, stop = float(oldest.times[0]), math.nextafter(newest.times[-1], math.inf)
        start, end, tile_s = max(start, first), min(end, stop), _get_tile_duration_s(oldest.channels)
        envelopes: list[Envelope] = []
        with self._lock:
            self._evict_tiles(profile)
            for index in range(math.floor(start / tile_s), math.ceil(end / tile_s)) if start < end else ():
                bounds = max(index * tile_s, first), min((index + 1) * tile_s, stop)
                if (tile := self._tiles.get((recording_id, index))) is None or tile.bounds != bounds:
                    rows = create_envelopes(profile.readings.read_range(recording_id, *bounds))
                    tile = self._tiles[recording_id, index] = _Tile(bounds, _build_levels(rows, tile_s))
                if widths := [width_s for width_s in tile.levels if width_s <= max_cell_s]:
                    envelopes += tile.levels[max(widths)]
                else:
                    span = max(start, bounds[0]), min(end, bounds[1])
                    envelopes += create_envelopes(profile.readings.read_range(recording_id, *span))
        return envelopes, stop

    def _evict_tiles(self, profile: Profile) -> None:
        sql = "SELECT recording, start FROM history WHERE kind = 'readings' ORDER BY position LIMIT 1"
        for oldest in profile.database.fetch_rows(sql):
            self._tiles = {
                key: tile for key, tile in self._tiles.items() if (key[0], tile.bounds[1]) > oldest
            }


def _get_tile_duration_s(channels: tuple[Channel, ...]) -> float:
    """Return a power of two, so that the cells of all levels are aligned."""
    values_per_s = len(channels) * max(channel.rate_hz for channel in channels)
    return 2.0 ** math.floor(math.log2(VALUES_PER_TILE / max(values_per_s, VALUES_PER_TILE / MAX_TILE_S)))


def _build_levels(envelopes: list[Envelope], tile_s: float) -> dict[float, list[Envelope]]:
    if not envelopes:
        return {0.0: []}
    duration_s = max(envelopes[-1].times[-1] - envelopes[0].times[0], tile_s / VALUES_PER_TILE)
    row_count = sum(len(envelope.times) for envelope in envelopes)
    width_s = 2.0 ** math.ceil(math.log2(MIN_ROWS_PER_CELL * duration_s / row_count))
    levels: dict[float, list[Envelope]] = {}
    while not levels or width_s <= tile_s:
        envelopes = levels[width_s] = [e.merge_cells(np.floor(e.times / width_s)) for e in envelopes]
        width_s *= LEVEL_RATIO
    return levels
