"""The cues of whole clips of any length, computed for all clips at once.

A clip has the window cues of `families` at two scales: with the whole clip as one window, and averaged over
its seconds. It also has cues that need the whole clip: spectrum, quantiles, waveform and motifs.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache

import numpy as np

from teasense import kernel
from teasense.core.readings import Channel, Float32Array, Readings
from teasense.cues.cue import WINDOW_S, Cue
from teasense.cues.sensors import MAX_GROUP_SIZE, MIN_SHAPE_RATE_HZ
from teasense.cues.windowed import WindowedCueExtractor

BAND_COUNT = 10
SEGMENT_COUNT = 10  # of the waveform
# A motif is a half or a whole period of a cosine, matched at its best position: a gesture's timing varies.
MOTIF_WIDTHS, MOTIF_HALF_PERIODS, MOTIF_POSITION_COUNT = (0.15, 0.3, 0.6), (1, 2), 16  # widths in clips
QUANTILES = np.array([0, 0.1, 0.25, 0.5, 0.75, 0.9, 1])
BATCH_VALUE_COUNT = 1 << 18  # Readings that pass through all cues together, so that they stay in the cache.
_NOMINAL_RATE_HZ = 50.0  # Declared to the window extractor, so that every channel has all window cues.
_MIN_WINDOW_SAMPLES = int(MIN_SHAPE_RATE_HZ)
_MIN_POWER = 1e-30


class ClipCueExtractor:
    """For clips of about `sample_count` samples of `names`. Every length gives the same columns."""

    def __init__(self, names: Sequence[str], rate_hz: float, sample_count: int) -> None:
        self._channels = tuple(Channel(name, _NOMINAL_RATE_HZ) for name in names)
        self.window_cues: tuple[Cue, ...] = WindowedCueExtractor(self._channels).layout.cues
        self._roots = np.array([cue.root for cue in self.window_cues])
        self._window_samples = max(round(rate_hz * WINDOW_S), _MIN_WINDOW_SAMPLES)
        self._has_seconds = sample_count >= 2 * self._window_samples
        self._sample_count = sample_count
        first, second = np.triu_indices(len(names), 1)
        self._pairs = first[second - first < MAX_GROUP_SIZE], second[second - first < MAX_GROUP_SIZE]

    def compute(self, clips: np.ndarray) -> Float32Array:
        """Return (clips, cues) for `clips` (clips, channels, samples). `window_cues` come first."""
        step = max(1, BATCH_VALUE_COUNT // clips[0].size)
        step -= step % kernel.TILE_SIZE if step > kernel.TILE_SIZE else 0
        return np.vstack([self._compute_batch(clips[i : i + step]) for i in range(0, len(clips), step)])

    def _compute_batch(self, clips: np.ndarray) -> Float32Array:
        with np.errstate(over="ignore"):
            values = np.ascontiguousarray(clips, np.float32)
        if not -kernel.MAX_VALUE <= values.min() <= values.max() <= kernel.MAX_VALUE:
            values = _fill_missing(values)
        clip_count, channel_count, sample_count = values.shape
        rows = np.ascontiguousarray(values.transpose(0, 2, 1))
        families = {"window": self._compute_window_cues(rows)}
        if self._has_seconds:
            count = max(1, sample_count // self._window_samples)
            seconds = rows[:, : count * self._window_samples].reshape(clip_count * count, -1, channel_count)
            cues = self._compute_window_cues(seconds).reshape(clip_count, count, -1)
            families = {"seconds": cues.mean(axis=1), "variation": cues.std(axis=1)} | families
        means = values.mean(axis=2, keepdims=True)
        centred = values - means
        covariances = centred @ centred.transpose(0, 2, 1) / np.float32(sample_count)
        deviations = np.sqrt(np.maximum(np.einsum("nii->ni", covariances), np.float32(_MIN_POWER)))
        first, second = self._pairs
        families["correlation"] = covariances[:, first, second] / deviations[:, first] / deviations[:, second]
        centred = np.divide(centred, deviations[:, :, None], out=centred).reshape(-1, sample_count)
        parts = np.fft.rfft(centred).view(np.float32)  # real and imaginary, interleaved
        powers = np.square(parts, out=parts) @ _get_band_weights(sample_count, self._sample_count)
        scales = deviations.reshape(-1, 1)
        families["spectrum"] = np.sqrt(np.sqrt(powers) * scales)
        families["profile"] = np.sqrt(powers)
        segments = _get_segment_weights(sample_count)
        families["waveform"] = centred @ segments
        steps = np.empty_like(centred)
        np.subtract(centred.ravel()[1:], centred.ravel()[:-1], out=steps.ravel()[1:])
        steps[:, 0] = 0 * centred[:, 0]  # NaN for an empty channel.
        families["envelope"] = np.abs(steps, out=steps) @ segments
        responses = (_get_motif_filters(sample_count) @ centred.T).reshape(
            MOTIF_POSITION_COUNT, -1, len(centred)
        )
        families["motifs"] = np.concatenate([responses.max(axis=0), responses.min(axis=0)]).T
        indices = np.rint(QUANTILES * (sample_count - 1)).astype(np.intp)
        families["quantiles"] = np.sort(values)[:, :, indices]
        return np.hstack([cues.reshape(clip_count, -1) for cues in families.values()])

    def _compute_window_cues(self, rows: Float32Array) -> Float32Array:
        """Return root-compressed cues of `rows` (windows, samples, channels), each fed as one second."""
        if rows.shape[1] < _MIN_WINDOW_SAMPLES:
            rows = np.repeat(rows, _MIN_WINDOW_SAMPLES, axis=1)
        count, sample_count, channel_count = rows.shape
        times = (np.arange(count)[:, None] + np.linspace(0, 0.9, sample_count)).ravel() * WINDOW_S
        readings = Readings(self._channels, times, np.ascontiguousarray(rows).reshape(-1, channel_count))
        windows = WindowedCueExtractor(self._channels).feed(replace(readings, until=count * WINDOW_S))
        cues = np.full((count, len(self.window_cues)), np.nan, np.float32)
        cues[np.rint(windows.times / WINDOW_S).astype(np.intp) - 1] = windows.values
        for root in (2, 4):
            cues[:, self._roots >= root] = np.sqrt(np.abs(cues[:, self._roots >= root]))
        return cues


def _fill_missing(values: Float32Array) -> Float32Array:
    """Replace each missing reading by the previous one, or else the first. An empty channel stays NaN."""
    is_valid = np.abs(values) <= kernel.MAX_VALUE
    indices = np.where(is_valid, np.arange(values.shape[2]), is_valid.argmax(axis=2, keepdims=True))
    held = np.take_along_axis(values, np.maximum.accumulate(indices, axis=2), axis=2)
    return np.where(is_valid.any(axis=2, keepdims=True), held, np.float32("nan"))


@lru_cache(maxsize=8)
def _get_band_weights(sample_count: int, nominal_count: int) -> Float32Array:
    """Return (parts, bands): the share of each FFT bin, twice, in geometric bands of `nominal_count`."""
    top = max(nominal_count // 2, 1) + 0.5
    edges = np.unique(np.rint(np.geomspace(1, top + 0.5, BAND_COUNT + 1))) - 0.5
    overlaps = _measure_overlaps(sample_count // 2 + 1, edges * sample_count / nominal_count + 0.5)
    return overlaps.repeat(2, axis=0) / np.float32(sample_count**2)


@lru_cache(maxsize=8)
def _get_segment_weights(sample_count: int) -> Float32Array:
    """Return (samples, segments): the weights that average each of `SEGMENT_COUNT` equal parts."""
    overlaps = _measure_overlaps(sample_count, np.linspace(0, sample_count, SEGMENT_COUNT + 1))
    return overlaps * np.float32(SEGMENT_COUNT / sample_count)


@lru_cache(maxsize=8)
def _get_motif_filters(sample_count: int) -> Float32Array:
    """Return (positions * motifs, samples): zero-mean filters."""
    centres = (np.arange(MOTIF_POSITION_COUNT) + 0.5) / MOTIF_POSITION_COUNT
    offsets = (np.arange(sample_count) + 0.5) / sample_count - centres[:, None, None, None]
    phases = offsets / np.array(MOTIF_WIDTHS)[:, None, None] + 0.5
    is_inside = (phases > 0) & (phases < 1)
    filters = np.cos(np.pi * np.array(MOTIF_HALF_PERIODS)[:, None] * phases) * is_inside
    filters -= is_inside * filters.sum(-1, keepdims=True) / np.maximum(is_inside.sum(-1, keepdims=True), 1)
    return np.asarray(filters.reshape(-1, sample_count) / sample_count, np.float32)


def _measure_overlaps(count: int, edges: np.ndarray) -> Float32Array:
    """Return (count, intervals): the length of [i, i + 1) that lies between consecutive `edges`."""
    return np.asarray(np.diff(np.clip(edges - np.arange(count)[:, None], 0, 1)), np.float32)
