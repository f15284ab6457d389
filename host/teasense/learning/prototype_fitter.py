"""Computes prototypes from blocks of labelled windows.

Each new label refits its context from up to 64 blocks, nearly all of which the previous fit used too. So what
a block contributes is cached in a form that is independent of the scale. The cache never changes a result.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from weakref import WeakKeyDictionary

import numpy as np

from teasense.core.readings import Float32Array, Float64Array
from teasense.cues import Windows
from teasense.learning.cue_space import CueSpace
from teasense.learning.parameters import ModelParameters
from teasense.learning.prototypes import allocate_quotas, compute_centroids, sample_indices
from teasense.learning.scaling import CLIP_RANGE, measure_ranges

MAX_CACHED_VALUE_COUNT = 1 << 15  # Of a larger block, only the latest sample is cached.


@dataclass(eq=False)
class _BlockSummary:
    ranges: Float32Array  # from `measure_ranges`
    step_count: int  # the rows at a multiple of `step_s`: a label's duration, whatever its windows' overlap
    rows: Float64Array | None = None  # from `_smooth_block`
    sample: Float64Array | None = None  # of `rows`
    sample_key: tuple[int, float, int] | None = None


class PrototypeFitter:
    def __init__(self, space: CueSpace, parameters: ModelParameters) -> None:
        self._space, self._parameters = space, parameters
        self._summaries: WeakKeyDictionary[Windows, _BlockSummary] = WeakKeyDictionary()
        self._summarised_cues = space.cues

    def fit_context(self, context_id: int, blocks: Sequence[Windows], extensions: Sequence[Windows]) -> None:
        """Replace a context's prototypes. `extensions` move them, but do not raise their number."""
        blocks, parameters = [windows for windows in blocks if len(windows)], self._parameters
        if not blocks:
            self._space.hierarchy.remove_prototypes(context_id)
            return
        source = parameters.get_source_parameters(any(block.layout.is_event_driven for block in blocks))
        # Among many labels, the newest may be a correction: it needs over k prototypes to have an effect.
        share = (source.neighbour_count + 1) / source.prototype_count
        copies = blocks[-1:] * (math.ceil(share * len(blocks)) - 1)
        all_blocks = [*blocks, *copies, *extensions]
        repeat_counts = [1] * (len(blocks) + len(copies))
        repeat_counts += [parameters.continuation.row_weight] * len(extensions)
        rows = self.sample_blocks(all_blocks, source.candidate_count, source.idle_row_weight, repeat_counts)
        count = source.prototype_count
        if all(block.layout.window_s for block in blocks):
            duration_s = sum(self._summaries[block].step_count for block in blocks)
            count = min(
                count, max(parameters.min_prototype_count, parameters.prototypes_per_second * duration_s)
            )
        is_missing = np.isnan(rows)
        if len(rows) > count and (is_missing != is_missing[0]).any():  # Centroids need one set of cues.
            rows = self.sample_blocks(all_blocks, count, source.idle_row_weight, repeat_counts)
        elif len(rows) > count:
            gains = self._space.fit_metric([rows]).gains
            rows[:, is_missing[0]] = 0
            rows = compute_centroids(rows, gains, count)
            rows[:, is_missing[0]] = np.nan
        self._space.hierarchy.set_prototypes(context_id, rows)

    def sample_blocks(
        self,
        blocks: Sequence[Windows],
        max_count: int,
        idle_row_weight: float = 1.0,
        repeat_counts: Sequence[int] | None = None,
    ) -> Float32Array:
        """Extend the scale to cover `blocks`, and return up to `max_count` of their smoothed, scaled rows.

        Blocks get equal shares, evenly spread in time. Each row counts as its block's `repeat_counts` rows.
        """
        space, summaries = self._space, self._summarise_blocks(blocks)
        ranges = np.array([summary.ranges for summary in summaries])
        space.rescale_maps(
            space.scaling.extend_ranges(np.fmin.reduce(ranges[:, 0]), np.fmax.reduce(ranges[:, 1]))
        )
        limits = space.scaling.low + np.array(CLIP_RANGE)[:, None] * space.scaling.span
        has_outliers = ((ranges[:, 2] < limits[0]) | (ranges[:, 3] > limits[1])).any(axis=1).tolist()
        repeat_counts = repeat_counts or [1] * len(blocks)
        sizes = [len(block) * repeat_count for block, repeat_count in zip(blocks, repeat_counts, strict=True)]
        samples = []
        for index, quota in enumerate(allocate_quotas(sizes, max_count)):
            block, summary, key = (
                blocks[index],
                summaries[index],
                (quota, idle_row_weight, repeat_counts[index]),
            )
            if has_outliers[index]:  # Clipping depends on the scale, so these rows are not cached.
                samples.append(self._smooth_block(block, limits)[sample_indices(block, *key)])
                continue
            if summary.sample is None or summary.sample_key != key:
                rows = self._smooth_block(block) if summary.rows is None else summary.rows
                summary.rows = rows if rows.size <= MAX_CACHED_VALUE_COUNT else None
                summary.sample, summary.sample_key = rows[sample_indices(block, *key)], key
            samples.append(summary.sample)
        low, span = space.scaling.low[space.input_columns], space.scaling.span[space.input_columns]
        return np.asarray((np.concatenate(samples) - low).astype(np.float32) * (1 / span).astype(np.float32))

    def _summarise_blocks(self, blocks: Sequence[Windows]) -> list[_BlockSummary]:
        space = self._space
        for block in blocks:
            space.register_cues(block.layout.cues)
        if space.cues is not self._summarised_cues:
            self._summaries.clear()
            self._summarised_cues = space.cues
        summaries = []
        for block in blocks:
            if (summary := self._summaries.get(block)) is None:
                step_count = int(np.count_nonzero(block.times % block.layout.step_s == 0))
                summary = _BlockSummary(measure_ranges(space.compress_windows(block)), step_count)
                self._summaries[block] = summary
            summaries.append(summary)
        return summaries

    def _smooth_block(self, block: Windows, limits: Float64Array | None = None) -> Float64Array:
        """Return the compressed inputs of `block`, clipped to `limits`, after the maps' memory."""
        x = self._space.compress_windows(block)
        if limits is not None:
            x = np.clip(x, *limits.astype(np.float32))
        x = x.take(self._space.input_columns, axis=1)
        origin = np.fmin.reduce(x)  # Smoothing only the deviations keeps a constant cue exact in float32.
        return np.add(
            self._space.hierarchy.smooth_rows(x - origin, block.elapsed_s), origin, dtype=np.float64
        )
