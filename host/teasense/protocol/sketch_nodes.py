"""Gives each node its own channels, where a sketch prints the lines of several nodes with an id in each."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from teasense.core.node_ids import MAX_SMALL_ID, MIN_ROW_COUNT, find_node_column, is_node_id_name
from teasense.core.readings import MAX_CHANNELS, Channel, Float32Array, Float64Array
from teasense.core.source import SkippedInput

UNKNOWN_NODE = "lines whose node id is new or invalid"
SAMPLE_ROW_COUNT = 200  # As in a file.
MIN_NODE_ROWS = 2  # An id that occurs once may be damage.


def may_be_interleaved(values: Float64Array) -> bool:
    """Return whether more rows are needed to tell if the first column of `values` holds node ids."""
    ids = values[:, 0]
    is_small_id = np.isin(ids, np.arange(MAX_SMALL_ID + 1))
    return bool(values.shape[1] > 1 and len(ids) < MIN_ROW_COUNT and is_small_id.all() and np.diff(ids).all())


def fill_ids(ids: Float64Array, previous_id: float) -> Float64Array:
    """Give each row without an id the latest one, since an id may be printed on a line of its own."""
    indices = np.maximum.accumulate(np.where(np.isnan(ids), 0, np.arange(1, len(ids) + 1)))
    filled: Float64Array = np.append(previous_id, ids)[indices]
    return filled


def find_named_id_column(channels: Sequence[Channel], values: Float64Array) -> int | None:
    """Return the index of a column that is named as a node's id, and holds several."""
    indices = (i for i, channel in enumerate(channels) if is_node_id_name(_normalise_name(channel.name)))
    return next((i for i in indices if _has_several_ids(values[:, i])), None)


class NodeSplitter:
    """Passes rows through unchanged until it finds a column of ids."""

    def __init__(self, skipped: SkippedInput) -> None:
        self._skipped = skipped
        self._line_channels: tuple[Channel, ...] = ()
        self._reset()

    def _reset(self) -> None:
        self._names: list[str] = []
        self._has_named_id = self._has_constant_id = False
        self._row_count = 0
        self._id_index: int | None = None
        self._sample: Float64Array | None = None
        self._recent_ids: Float64Array = np.empty(0)
        self._row_shares: dict[float, float] = {}  # by id
        self._node_channels: tuple[Channel, ...] = ()

    def split_rows(
        self, channels: tuple[Channel, ...], values: Float64Array
    ) -> tuple[tuple[Channel, ...], Float32Array]:
        """Return the nodes' channels, and a row for each row of `values`."""
        if channels is not self._line_channels:
            if [c.name for c in channels] != [c.name for c in self._line_channels]:
                self._reset()
            self._line_channels, self._node_channels = channels, ()
            self._names = [_normalise_name(channel.name) for channel in channels]
            self._has_named_id = any(map(is_node_id_name, self._names))
        if self._id_index is None and len(channels) > 1:
            self._id_index = self._find_id_column(values)
        if self._id_index is None:
            return channels, values.astype(np.float32)
        ids = fill_ids(values[:, self._id_index], self._recent_ids[-1] if len(self._recent_ids) else np.nan)
        self._update_nodes(ids, self._id_index)
        if not self._node_channels:
            return channels, values.astype(np.float32)
        rows, nodes = np.nonzero(ids[:, None] == list(self._row_shares))
        self._skipped.add(UNKNOWN_NODE, len(ids) - len(rows))
        split = np.full((len(ids), len(self._row_shares), len(channels) - 1), np.nan, np.float32)
        split[rows, nodes] = np.delete(values, self._id_index, axis=1)[rows]
        return self._node_channels, split.reshape(len(ids), -1)

    def _find_id_column(self, values: Float64Array) -> int | None:
        """A second node may start late, so the search continues while a column may be an id."""
        is_starting = self._row_count < SAMPLE_ROW_COUNT
        if not (is_starting or self._has_named_id or self._has_constant_id):
            return None
        earlier = values[:0] if self._sample is None else self._sample
        sample = np.concatenate([earlier, values])
        self._sample, self._row_count = sample[-SAMPLE_ROW_COUNT:], self._row_count + len(values)
        if is_starting:
            self._has_constant_id = bool((sample[:, 0] == sample[0, 0]).all())
        self._has_constant_id &= not (sample[:, 0] < 1).any()  # That is a switch.
        index = find_named_id_column(self._line_channels, sample)
        if index is None and is_starting:
            index = find_node_column(self._names, sample[:SAMPLE_ROW_COUNT])
        elif index is None and self._has_constant_id and find_node_column(self._names, self._sample) == 0:
            index = 0
        if index is not None:
            self._recent_ids = fill_ids(earlier[:, index], np.nan)
        return index

    def _update_nodes(self, ids: Float64Array, id_index: int) -> None:
        recent_ids = np.concatenate([self._recent_ids, ids])
        self._recent_ids = recent_ids[-2 * MAX_CHANNELS :]
        if self._node_channels and np.isin(ids, list(self._row_shares)).all():
            return
        quantities = [channel for i, channel in enumerate(self._line_channels) if i != id_index]
        shares = dict(self._row_shares)
        for node_id in np.unique(recent_ids[recent_ids == recent_ids.round()]).tolist():
            has_capacity = node_id in shares or (len(shares) + 1) * len(quantities) <= MAX_CHANNELS
            if has_capacity and len(rows := np.flatnonzero(recent_ids == node_id)) >= MIN_NODE_ROWS:
                shares[node_id] = 1 / float(np.diff(rows[-MIN_ROW_COUNT:]).mean())
        if self._node_channels and len(shares) == len(self._row_shares):
            return  # New rates alone would restart the window.
        self._row_shares, id_name = dict(sorted(shares.items())), self._line_channels[id_index].name
        self._node_channels = tuple(
            replace(c, name=f"{id_name}_{node_id:.0f}_{c.name}", rate_hz=float(f"{c.rate_hz * share:.3g}"))
            for node_id, share in self._row_shares.items()
            for c in quantities
        )


def _normalise_name(name: str) -> str:
    """Return `name` as `node_ids` matches it. A name that is only a position, like `ch1`, is empty."""
    return re.sub(r"^ch\d+$|[\W_]", "", name.casefold())


def _has_several_ids(column: Float64Array) -> bool:
    ids = column[np.isfinite(column)]
    counts = np.unique(ids, return_counts=True)[1]
    return bool((ids == ids.round()).all() and np.count_nonzero(counts >= MIN_NODE_ROWS) > 1)
