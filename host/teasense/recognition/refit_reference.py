"""Compares a body's raw windows, under candidate rotations, with the labelled ones.

A window here is one second of the body's axes, decimated to `ROW_COUNT` rows. The reference is a function of
the labels alone, not of the learner's running scale, so a comparison is independent of block boundaries.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from teasense.core.labels import Context
from teasense.core.readings import Channel, Float32Array, Float64Array, Readings
from teasense.cues.cue import WINDOW_S
from teasense.cues.windowed import WindowedCueExtractor
from teasense.kernel import MAX_VALUE
from teasense.learning.metric import fit_metric
from teasense.learning.scaling import Scale, Scaling
from teasense.recognition.rotations import IDENTITY, Rotations
from teasense.storage.label_store import Label, LabelStore

ROW_COUNT = 25  # One per bin of a window's shape.
# Slightly early, so that the rounding of a timestamp does not select the next reading, but not negative.
ROW_OFFSETS_S = (np.arange(ROW_COUNT) - 0.1).clip(0) * WINDOW_S / ROW_COUNT
MAX_DELAY_S = 0.25  # from a row's time to its reading: two periods of the slowest body
LABELS_PER_CONTEXT, WINDOWS_PER_LABEL = 4, 30
MIN_LABEL_WINDOW_COUNT = 3  # for a variance


class Matches(NamedTuple):
    """Each window's nearest label. The arrays have shape (rotations, windows)."""

    distances: Float64Array  # squared, to the label's centroid, in its reference variances
    context_ids: NDArray[np.int64]
    invariant_distances: Float64Array  # shape (windows,): over the cues that no rotation changes


def sample_rows(
    readings: Readings, axes: Sequence[int], times: Float64Array, end: float = math.inf
) -> Float32Array:
    """Return each axis's first value at or after each of `times`, and before `end`; NaN if none is near."""
    first, stop = readings.times.searchsorted([times[0], min(end, times[-1] + MAX_DELAY_S)])
    row_times, values = readings.times[first:stop], readings.values[first:stop]
    rows = np.full((len(times), len(axes)), np.nan, np.float32)
    if len(row_times):
        indices, is_near = _find_next_readings(row_times, times)
        rows[is_near] = values[indices[:, None], axes]
        for index in np.flatnonzero(np.isnan(rows[is_near]).any(axis=0)).tolist():  # Rates may differ.
            if len(present := np.flatnonzero(~np.isnan(values[:, axes[index]]))):
                indices, is_near = _find_next_readings(row_times[present], times)
                rows[is_near, index] = values[present[indices], axes[index]]
    return rows


def _find_next_readings(
    row_times: Float64Array, times: Float64Array
) -> tuple[NDArray[np.intp], NDArray[np.bool_]]:
    """Return indices into `row_times` for the `times` with a reading in `MAX_DELAY_S`, and their mask."""
    indices = row_times[:-1].searchsorted(times)
    delays_s = row_times[indices] - times
    is_near = (delays_s >= 0) & (delays_s < MAX_DELAY_S)
    return indices[is_near], is_near


def find_valid_windows(windows: Float32Array) -> NDArray[np.bool_]:
    """Return a mask of the `windows`, shape (windows, rows, axes), that are complete and not constant."""
    is_complete = (np.abs(windows) < MAX_VALUE).all(axis=(1, 2))
    return np.asarray(is_complete & (windows != windows[:, :1]).any(axis=(1, 2)))


class Reference:
    """The centroids and metric of `labels`: pairs of a context id and windows of the axes `names`."""

    def __init__(self, names: Sequence[str], labels: Sequence[tuple[int, Float32Array]]) -> None:
        self._channels = tuple(Channel(name, ROW_COUNT / WINDOW_S) for name in names)
        self._extractor = WindowedCueExtractor(self._channels)
        cues = self._extractor.layout.cues
        self._scaling, self._window_count = Scaling(cues), 0
        self._context_ids = np.array([context_id for context_id, _ in labels])
        groups = [self._compute_cues(windows, IDENTITY[None]) for _, windows in labels]
        zeros, ones = np.zeros(len(cues)), np.ones(len(cues))
        metric = fit_metric(cues, groups, Scale(zeros, ones, zeros, ones))
        self._variances = metric.reference_variances
        self._centroids = np.array([group.mean(axis=0) for group in groups]) * metric.gains
        self._gains = metric.gains
        # A rotation changes the cues of single axes and of pairs of axes, not those of whole sensors.
        self._is_invariant = np.array([cue.subject.split("~")[0] not in names for cue in cues])
        self._invariant_fraction = metric.variances[:, self._is_invariant].sum() / metric.variances.sum()

    def match_windows(self, windows: Float32Array, rotations: Rotations) -> Matches:
        cues = self._compute_cues(windows, rotations) * self._gains
        distances = _compute_squared_distances(cues, self._centroids)
        nearest = distances.argmin(axis=1).reshape(len(rotations), -1)
        invariant = _compute_squared_distances(
            cues[: len(windows), self._is_invariant], self._centroids[:, self._is_invariant]
        )
        return Matches(
            distances.min(axis=1).reshape(nearest.shape) / self._variances[nearest],
            self._context_ids[nearest],
            invariant.min(axis=1) / self._variances[invariant.argmin(axis=1)] / self._invariant_fraction,
        )

    def _compute_cues(self, windows: Float32Array, rotations: Rotations) -> Float32Array:
        """Return compressed cues, shape (rotations * windows, cues)."""
        rows = (windows.reshape(-1, 3) @ rotations.astype(np.float32)).reshape(-1, windows.shape[2])
        start, self._window_count = self._window_count, self._window_count + len(rows) // ROW_COUNT
        times = (start + np.arange(len(rows)) / ROW_COUNT) * WINDOW_S
        readings = Readings(self._channels, times, rows, self._window_count * WINDOW_S)
        return self._scaling.compress_values(self._extractor.feed(readings).values)


class ReferenceCache:
    """Provides the `Reference` of the axes `names` for the current labels."""

    def __init__(self, label_store: LabelStore, names: Sequence[str]) -> None:
        self._label_store, self._names = label_store, names
        self._contexts: list[Context] = []
        self._windows: dict[tuple[Label, tuple[tuple[float, float], ...]], Float32Array] = {}
        self._reference: Reference | None = None

    def get_reference(self) -> Reference | None:
        """Return None if no label has the axes."""
        if (contexts := self._label_store.list_contexts()) != self._contexts:
            cached, self._windows, groups = self._windows, {}, []
            for context in contexts:
                labels = self._label_store.sample_labels(context, LABELS_PER_CONTEXT)
                for label, corrections in zip(
                    labels, self._label_store.find_corrections(labels), strict=True
                ):
                    key = label, tuple(corrections)
                    self._windows[key] = windows = cached[key] if key in cached else self._read_windows(*key)
                    if len(windows) >= MIN_LABEL_WINDOW_COUNT:
                        groups.append((context.id, windows))
            self._contexts, self._reference = contexts, Reference(self._names, groups) if groups else None
        return self._reference

    def _read_windows(self, label: Label, corrections: Sequence[tuple[float, float]]) -> Float32Array:
        blocks = [np.empty((0, ROW_COUNT, len(self._names)), np.float32)]
        for excerpt in self._label_store.load_excerpts(label):
            columns = {channel.name: column for column, channel in enumerate(excerpt.readings.channels)}
            starts = np.arange(excerpt.start, excerpt.end - WINDOW_S / 2, WINDOW_S)
            for start, end in corrections:
                starts = starts[(starts + WINDOW_S <= start) | (starts >= end)]
            if len(starts) and columns.keys() >= set(self._names):
                axes = [columns[name] for name in self._names]
                rows = sample_rows(excerpt.readings, axes, (starts[:, None] + ROW_OFFSETS_S).ravel())
                blocks.append(rows.reshape(len(starts), ROW_COUNT, -1))
        windows = np.concatenate(blocks)
        windows = windows[find_valid_windows(windows)]
        return windows[:: math.ceil(len(windows) / WINDOWS_PER_LABEL) or 1].copy()


def _compute_squared_distances(rows: Float64Array, centroids: Float64Array) -> Float64Array:
    distances: Float64Array = (
        (rows**2).sum(axis=1)[:, None] - 2 * rows @ centroids.T + (centroids**2).sum(axis=1)
    )
    return distances
