"""Computes the cues of a label's excerpts, and caches them by context."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import chain

import numpy as np

from teasense.core.clock import Clock
from teasense.core.labels import Context
from teasense.core.readings import Readings
from teasense.cues import Extractor, Layout, Windows, create_extractor
from teasense.cues.events import EventCueExtractor
from teasense.cues.joined import HOLD_TIMEOUT_S, WindowJoiner
from teasense.cues.sample_hold import TIMEOUT_PERIODS
from teasense.learning.parameters import DEFAULT_PARAMETERS
from teasense.recognition.channel_monitor import measure_labelled_runs
from teasense.recognition.sensor_rooms import SensorRooms
from teasense.storage import Profile
from teasense.storage.history import merge_blocks
from teasense.storage.label_store import Excerpt, Label

PHASE_COUNT = 8  # A label's windows start every 1/8 s, so no result depends on where a second begins.
MIN_OVERLAP = 0.9  # The fraction of a window that lies inside its label, or of one with readings.
# A shorter label may be a gesture, which a live window can cut anywhere: it takes every window that it half
# fills, and so stores the readings within this margin.
SHORT_LABEL_S, SHORT_LABEL_MARGIN_S = 3.0, 0.5


def get_label_margin(start: float, end: float) -> float:
    """Return the seconds on each side of a windowed source's label whose readings it needs."""
    return SHORT_LABEL_MARGIN_S if end - start < SHORT_LABEL_S else 0.0


def compute_label_windows(excerpts: Sequence[Excerpt], clock: Clock) -> list[Windows]:
    """Return a block for each sampled excerpt, joined with the home's cues; then those of a home alone."""
    homes = [excerpt for excerpt in excerpts if excerpt.readings.is_event_driven]
    sampled = [excerpt for excerpt in excerpts if not excerpt.readings.is_event_driven]
    blocks = [compute_excerpt_windows(excerpt, clock) for excerpt in sampled]
    home_blocks = []
    for home in homes:
        indices = [
            index
            for index, excerpt in enumerate(sampled)
            if len(blocks[index]) and home.start <= (excerpt.start + excerpt.end) / 2 < home.end
        ]
        if not indices:
            home_blocks.append(compute_excerpt_windows(home, clock))
        elif len(rows := compute_excerpt_windows(replace(home, start=home.start - HOLD_TIMEOUT_S), clock)):
            joiner = WindowJoiner()
            for index in indices:
                blocks[index] = joiner.join_windows(blocks[index], rows)
    return blocks + home_blocks


def compute_excerpt_windows(excerpt: Excerpt, clock: Clock) -> Windows:
    """Return the windows of `excerpt`. Raw readings give one sequence per phase, each after a gap."""
    readings = excerpt.readings
    extractor = create_extractor(readings.channels, clock)
    window_s = extractor.layout.window_s
    if isinstance(extractor, EventCueExtractor):
        windows = extractor.feed(replace(readings, until=excerpt.end), excerpt.start)
        return windows[: int(windows.times.searchsorted(excerpt.end))]
    if not window_s or readings.channels[-1].cue or not len(readings):
        windows = extractor.feed(replace(readings, until=excerpt.end + window_s))
    else:
        windows = _extract_all_phases(extractor, readings)
    if not window_s:
        return windows[(windows.times >= excerpt.start) & (windows.times < excerpt.end)]
    ends, starts = windows.times, windows.times - window_s
    overlap_s = np.minimum(ends, excerpt.end) - np.maximum(starts, excerpt.start)
    is_half_inside = overlap_s >= window_s / 2
    if not get_label_margin(excerpt.start, excerpt.end):
        is_selected = overlap_s > MIN_OVERLAP * window_s
    else:
        first, last = readings.times.min(initial=math.inf), readings.times.max(initial=-math.inf)
        last += 1 / max(channel.rate_hz for channel in readings.channels)
        is_selected = is_half_inside & (
            np.minimum(ends, last) - np.maximum(starts, first) > MIN_OVERLAP * window_s
        )
    rows = np.flatnonzero(is_selected if is_selected.any() else is_half_inside)
    elapsed_s = np.where(np.diff(ends[rows], prepend=-np.inf) == window_s, window_s, np.inf)
    return Windows(windows.layout, ends[rows], elapsed_s, windows.values[rows])


def _extract_all_phases(extractor: Extractor, readings: Readings) -> Windows:
    """Feed `PHASE_COUNT` shifted copies of `readings` as one block, and restore the windows' true times."""
    origin = math.floor(readings.times[0]) - 1
    times = readings.times - origin
    period_s = math.ceil(times[-1] + TIMEOUT_PERIODS * extractor.layout.warmup_s) + 2
    offsets = np.arange(PHASE_COUNT) * (period_s - 1 / PHASE_COUNT)
    values = np.tile(readings.values, (PHASE_COUNT, 1))
    copies = Readings(readings.channels, (times + offsets[:, None]).ravel(), values, PHASE_COUNT * period_s)
    windows = extractor.feed(copies)
    return replace(
        windows, times=windows.times - offsets[(windows.times // period_s).astype(np.intp)] + origin
    )


class LabelWindowCache:
    """Provides each context's labelled windows, and caches them, since each new label requests them again."""

    def __init__(self, profile: Profile) -> None:
        self._profile, self.rooms = profile, SensorRooms()
        self._cache: dict[int, dict[int, list[Windows]]] = {}
        self._layouts: dict[Layout, Layout] = {}
        self._constant_runs: tuple[list[Context], dict[str, float]] = [], {}

    def clear(self) -> None:
        self._cache.clear()
        self._constant_runs = [], {}

    def get_constant_runs(self) -> dict[str, float]:
        """Return `measure_labelled_runs` of all labels."""
        if self._constant_runs[0] != (contexts := self._profile.label_store.list_contexts()):
            blocks = chain(*map(self, contexts))
            first_phases = (
                block[block.times % 1 == 0] if block.layout.window_s else block for block in blocks
            )
            self._constant_runs = contexts, measure_labelled_runs(first_phases)
        return self._constant_runs[1]

    def __call__(
        self, context: Context, new_windows: Mapping[int, list[Windows]] | None = None
    ) -> list[Windows]:
        """Return one block for each label that gets prototypes: an even sample, and always the newest.

        `new_windows` has the windows of labels that were just collected, by label id.
        """
        label_store, cached = self._profile.label_store, self._cache.get(context.id, {})
        selected = label_store.sample_labels(context, DEFAULT_PARAMETERS.sampled.prototype_count)
        self._cache[context.id] = windows_by_label = {}
        examples: list[Windows] = []
        for label, corrections in zip(selected, label_store.find_corrections(selected), strict=True):
            windows_by_label[label.id] = cached.get(label.id) or self._compute_windows(
                label, (new_windows or {}).get(label.id)
            )
            examples += [_exclude_spans(windows, corrections) for windows in windows_by_label[label.id]]
        return examples

    def _compute_windows(self, label: Label, blocks: list[Windows] | None) -> list[Windows]:
        """Equal layouts are interned, so that the learner can compare them by identity."""
        if blocks is None or self.rooms.has_changed:
            clock = self._profile.recordings.get_recording(label.recording).clock
            excerpts = self.rooms.assign_rooms(self._profile.label_store.load_excerpts(label))
            blocks = list(filter(len, compute_label_windows(excerpts, clock)))
        return [
            replace(block, layout=self._layouts.setdefault(block.layout, block.layout))
            for block in merge_blocks(blocks)
        ]


def _exclude_spans(windows: Windows, spans: list[tuple[float, float]]) -> Windows:
    if not spans:
        return windows
    midpoints = windows.times - windows.layout.window_s / 2
    is_included = np.ones(len(windows), bool)
    for start, end in spans:
        is_included &= (midpoints < start) | (midpoints >= end)
    return windows[is_included]
