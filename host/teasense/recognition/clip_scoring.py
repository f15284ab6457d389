"""Classifies clips of any length and rate by a profile's labels, with a `ClipModel`."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from teasense.core.errors import TeasenseError
from teasense.core.labels import UNKNOWN
from teasense.core.readings import Float32Array, Readings
from teasense.cues.clips import ClipCueExtractor
from teasense.cues.sample_hold import TIMEOUT_PERIODS
from teasense.recognition.clip_model import ClipModel, convert_to_probabilities
from teasense.recognition.clip_teaching import select_rows
from teasense.storage import Profile

# Labels are compared whole if they are short and several, as gestures are. Otherwise they are cut up.
MIN_WHOLE_LABEL_COUNT, MAX_WHOLE_LABEL_S = 3, 12.0
SEGMENT_S, MIN_SEGMENT_SAMPLES = 2.0, 4
LENGTH_TOLERANCE = 1.5  # The ratio by which a clip's length may be outside the range of those compared whole.
RATE_TOLERANCE = 1.05  # A smaller ratio of rates is jitter, and is not resampled.


class _Format(NamedTuple):
    """What clips must share to be scored by one model."""

    names: tuple[str, ...]
    rate_hz: float
    segment_s: float
    max_whole_s: float  # A longer clip or label is cut into segments.


class ClipScorer:
    """A clip's result depends on the labels alone, never on the other clips."""

    def __init__(self, profile: Profile) -> None:
        self._examples = [
            (label.span.context, readings)
            for label in profile.label_store.get_effective_labels()
            for excerpt in profile.label_store.load_excerpts(label)
            if len(readings := select_rows(excerpt.readings, label.span.start, label.span.end))
            and not readings.channels[-1].cue
            and _get_rate(readings)
        ]
        if not self._examples:
            raise TeasenseError("the profile has no labels with sampled readings: run `teasense teach` first")
        counts = Counter(context for context, _ in self._examples)
        self.contexts = sorted(counts)
        self._names = {channel.name for _, readings in self._examples for channel in readings.channels}
        self._rate_hz = float(np.median([_get_rate(readings) for _, readings in self._examples]))
        durations_s = [_measure_duration(readings) for _, readings in self._examples]
        self._lengths_s: list[float] = np.quantile(durations_s, [0.05, 0.5, 0.95]).tolist()
        median_s, segment_s = self._lengths_s[1], max(SEGMENT_S, MIN_SEGMENT_SAMPLES / self._rate_hz)
        is_whole = np.median([*counts.values()]) >= MIN_WHOLE_LABEL_COUNT and median_s <= MAX_WHOLE_LABEL_S
        if not is_whole and median_s > segment_s:
            self._lengths_s = [segment_s] * 3
        self._models: dict[_Format, tuple[ClipCueExtractor, ClipModel]] = {}

    def classify_clips(self, clips: Sequence[Readings]) -> list[tuple[str, float]]:
        """Return the context and confidence of each clip, whose channels have the profile's names."""
        groups, has_readings = defaultdict(list), [False] * len(clips)
        for index, clip in enumerate(clips):
            if clip_format := self._select_format(clip):
                groups[clip_format].append(index)
                has_readings[index] = True
        scores = np.zeros((len(clips), len(self.contexts)))
        for clip_format, indices in groups.items():
            extractor, model = self._get_model(clip_format)
            cues, owners = _compute_cues(extractor, [clips[index] for index in indices], clip_format)
            weights = 1 / np.bincount(owners)[owners, None]
            np.add.at(scores, np.array(indices)[owners], model.compute_scores(cues) * weights)
        return [
            (self.contexts[row.argmax()], float(row.max())) if is_scored else (UNKNOWN, 0.0)
            for row, is_scored in zip(convert_to_probabilities(scores), has_readings, strict=True)
        ]

    def _select_format(self, clip: Readings) -> _Format | None:
        """Return None if the clip has no reading of a taught channel."""
        has_values = np.isfinite(clip.values).any(axis=0)
        names = self._names.intersection(
            c.name for c, ok in zip(clip.channels, has_values, strict=True) if ok
        )
        if not names:
            return None
        # Labels are reduced to a slower clip's rate, because interpolation cannot restore its detail.
        rate_steps = max(0, int(math.log(self._rate_hz / _get_rate(clip), RATE_TOLERANCE)))
        min_s, segment_s, max_s = self._lengths_s
        if (duration_s := _measure_duration(clip)) * LENGTH_TOLERANCE < min_s:
            segment_s = max_s = segment_s / 2 ** round(math.log2(segment_s / duration_s))
        rate_hz = self._rate_hz / RATE_TOLERANCE**rate_steps
        return _Format(tuple(sorted(names)), rate_hz, segment_s, max_s * LENGTH_TOLERANCE)

    def _get_model(self, clip_format: _Format) -> tuple[ClipCueExtractor, ClipModel]:
        if clip_format not in self._models:
            extractor = ClipCueExtractor(clip_format.names, clip_format.rate_hz, _count_samples(clip_format))
            cues, owners = _compute_cues(extractor, [readings for _, readings in self._examples], clip_format)
            indices = np.array([self.contexts.index(context) for context, _ in self._examples])
            self._models[clip_format] = extractor, ClipModel(extractor.window_cues, cues, indices[owners])
        return self._models[clip_format]


def _compute_cues(
    extractor: ClipCueExtractor, clips: Sequence[Readings], clip_format: _Format
) -> tuple[Float32Array, np.ndarray]:
    """Return the cues of all segments of `clips`, and the index of each segment's clip."""
    by_length = defaultdict(list)
    for index, clip in enumerate(clips):
        for segment in _cut_segments(_resample(clip, clip_format), clip_format):
            by_length[segment.shape[1]].append((index, segment))
    cues = [extractor.compute(np.array([segment for _, segment in group])) for group in by_length.values()]
    return np.vstack(cues), np.array([index for group in by_length.values() for index, _ in group])


def _cut_segments(values: Float32Array, clip_format: _Format) -> Iterator[Float32Array]:
    """Yield `values` (channels, samples) whole, or in segments that overlap by about half."""
    total, length = values.shape[1], _count_samples(clip_format)
    if total <= max(length, clip_format.max_whole_s * clip_format.rate_hz):
        yield values
        return
    for start in np.linspace(0, total - length, math.ceil(2 * total / length) - 1).astype(int).tolist():
        yield values[:, start : start + length]


def _resample(clip: Readings, clip_format: _Format) -> Float32Array:
    """Return (channels, samples) at the format's rate, without gaps. An absent channel is NaN."""
    columns, rate_hz = {c.name: column for column, c in enumerate(clip.channels)}, _get_rate(clip)
    has_same_rate = 1 / RATE_TOLERANCE < rate_hz / clip_format.rate_hz < RATE_TOLERANCE
    if has_same_rate and all(name in columns for name in clip_format.names):
        values = clip.values.T[[columns[name] for name in clip_format.names]]
        if np.isfinite(values).all():
            return values
    times = _remove_gaps(clip)
    grid = np.arange(round(times[-1] * clip_format.rate_hz) + 1) / clip_format.rate_hz
    values = np.full((len(clip_format.names), len(grid)), np.nan, np.float32)
    for row, name in enumerate(clip_format.names):
        if name in columns and (is_valid := np.isfinite(clip.values[:, columns[name]])).any():
            values[row] = np.interp(grid, times[is_valid], clip.values[is_valid, columns[name]])
    return values


def _remove_gaps(clip: Readings) -> np.ndarray:
    """Return the rows' times from zero, with each gap shortened to one period."""
    steps, period_s = np.zeros(len(clip)), 1 / _get_rate(clip)
    np.subtract(clip.times[1:], clip.times[:-1], out=steps[1:])
    steps[steps > max(TIMEOUT_PERIODS * period_s, 1)] = period_s
    return steps.cumsum()


def _measure_duration(clip: Readings) -> float:
    return float(_remove_gaps(clip)[-1]) + 1 / _get_rate(clip)


def _count_samples(clip_format: _Format) -> int:
    return max(1, round(clip_format.segment_s * clip_format.rate_hz))


def _get_rate(clip: Readings) -> float:
    return max(channel.rate_hz for channel in clip.channels)
