"""Detects the column that identifies each row's node, where the rows of several nodes are interleaved.

Without a telling name, the evidence is that ids recur at regular intervals, and that a reading is closer to
the previous one with the same id than to the previous row.
"""

import re
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from teasense.core.readings import Float64Array

MIN_CHANGE_RATE = 0.2  # Per row. Sensor names alternate, whereas labels persist.
MIN_ROW_COUNT = 16  # In fewer rows, a sensor's noise alternates regularly by chance.
MAX_SMALL_ID = 32
_MIN_ADDRESS_RANGE = 10_000  # A few integers this far apart are addresses, not a sensor's levels.
_MIN_ROWS_PER_ID = 3
_MAX_RARE_SHARE = 0.02
_MIN_MINORITY_ROWS = 6
_MIN_CHANGES_PER_ROW = 1.7  # A row between those of another node makes two changes.
_MAX_CANDIDATE_COUNT = 8  # Each is compared with every other column.
_MAX_DISPERSION = 0.6  # Of the intervals between an id's rows, relative to that of independent draws.
_MAX_ROTATION_DISPERSION = 0.1
_MAX_ROTATION_IDS = 16  # A longer cycle may be a sequence number or a part of the time.
_MAX_INTERVAL_RATIO = 3  # To the mean. A longer interval is an outage of the node.
_MIN_STEP_RATIO = 2.0  # It is 1 for white noise, and lower for any other signal of one node.
_MIN_GAP_RATIO = 5.0  # Between the means of adjacent ids, to the step within one. Rounding gives 3.
_MAX_SINGLE_SIGNAL_RATIO = 0.7
_MAX_MAGNITUDE = 1e30  # Sums of smaller values do not overflow.

# Names are matched in lower case, without their separators.
ID_SUFFIX = r"(?:id|name|no|nr|num|number|type|key|mac|addr|address)"
SENSOR_NAME = re.compile(
    r"(?:sensor|entity|topic|channel|node|mote|device|dev|station|field|measurement|metric|variable"
    rf"|parameter|quantity|series|probe|beacon|logger){ID_SUFFIX}?|mac(?:address)?|deveui"
)
_NUMBERED_NODE_NAME = re.compile(rf".+{ID_SUFFIX}|node|mote|device|station")  # `sensor` may hold readings.
_POSSIBLE_ID_NAME = re.compile(
    rf"(?:addr|address|board|unit|slave|sender|from|src|source|tag|chip|client|esp|tx|rx|room|site|id){ID_SUFFIX}?"
)


def is_node_id_name(name: str) -> bool:
    """Return whether integers in a column called `name` are ids, whatever their order."""
    return bool(SENSOR_NAME.fullmatch(name) and _NUMBERED_NODE_NAME.fullmatch(name))


def is_alternating(codes: NDArray[np.intp]) -> bool:
    """Return whether `codes` change often, or one node's rows lie singly among those of a faster one."""
    change_count = np.count_nonzero(np.diff(codes))
    minority_count = len(codes) - np.bincount(codes, minlength=1).max()
    is_scattered = (
        minority_count >= _MIN_MINORITY_ROWS and change_count > _MIN_CHANGES_PER_ROW * minority_count
    )
    return bool(change_count > MIN_CHANGE_RATE * (len(codes) - 1) or is_scattered)


def find_node_column(names: Sequence[str], values: Float64Array) -> int | None:
    """Return the index of the ids in `values`, of shape (row, column). An unnamed column's name is empty."""
    if len(values) < MIN_ROW_COUNT:
        return None
    values = np.where(np.abs(values) < _MAX_MAGNITUDE, values, np.nan)
    steps = np.diff(values, axis=0)
    # Clocks and constants are no evidence.
    varying = np.flatnonzero(((steps < 0).sum(axis=0) > 1) & ((steps > 0).sum(axis=0) > 1))
    is_id = (values == values.round()) & (values >= 0)
    is_candidate = (~is_id).mean(axis=0) <= _MAX_RARE_SHARE
    for index in varying[is_candidate[varying]][:_MAX_CANDIDATE_COUNT].tolist():
        rows = values[is_id[:, index]]
        name, is_first, ids = names[index], bool(index == varying[0]), rows[:, index]
        has_id_name = bool(_POSSIBLE_ID_NAME.fullmatch(name) or SENSOR_NAME.fullmatch(name))
        is_likely = has_id_name or (not name and is_first and _has_id_values(ids))
        readings = rows[:, varying[varying != index]]
        if (has_id_name or is_first or not name) and _separates_nodes(ids, readings, is_likely):
            return int(index)
    return None


def _has_id_values(ids: Float64Array) -> bool:
    """Return whether `ids` are numbered from 1, 101, 201 and so on, or are addresses."""
    origin = ids.min() // 100 * 100 if ids.min() % 100 <= 1 else 0
    return bool(ids.max() - origin <= MAX_SMALL_ID or np.ptp(ids) > _MIN_ADDRESS_RANGE)


def _separates_nodes(ids: Float64Array, readings: Float64Array, is_likely: bool) -> bool:
    """`is_likely` means that the column's name, or its position and values, are typical of an id."""
    distinct, codes, counts = np.unique(ids, return_inverse=True, return_counts=True)
    is_rare = counts < _MIN_ROWS_PER_ID  # Damage, or the tails of a sensor's noise.
    if counts[is_rare].sum() > _MAX_RARE_SHARE * len(ids) or not readings.size or not is_alternating(codes):
        return False
    order = np.argsort(codes, kind="stable")
    is_repeat = np.diff(codes[order]) == 0
    rows, previous_rows = order[1:][is_repeat], order[:-1][is_repeat]
    dispersion = _measure_dispersion(rows - previous_rows, codes[rows])
    is_rotation = dispersion < _MAX_ROTATION_DISPERSION
    row_steps, id_steps = (
        np.nansum(np.abs(readings[rows] - readings[earlier]), axis=0) for earlier in (rows - 1, previous_rows)
    )
    is_separated = row_steps > _MIN_STEP_RATIO * id_steps
    single_signal_count = np.count_nonzero(row_steps < _MAX_SINGLE_SIGNAL_RATIO * id_steps)
    if is_likely and is_rotation:
        # Nodes with like readings are not separated. A sequence number that wraps around starts at 0.
        may_be_counter = distinct[0] == 0 or len(distinct) > _MAX_ROTATION_IDS
        return bool(is_separated.sum() > single_signal_count or not (may_be_counter or single_signal_count))
    if single_signal_count or not (is_likely or is_rotation):
        return False
    # A switch separates what it drives.
    if distinct[-1] == 1 and not (is_likely and dispersion < _MAX_DISPERSION):
        return False
    # Rounding a signal separates its correlates too, but the values of adjacent integers then adjoin.
    # A raw count separates its converted value exactly.
    is_member = (codes == np.flatnonzero(~is_rare)[:, None]).astype(float)
    means = is_member @ np.nan_to_num(readings) / (is_member @ np.isfinite(readings)).clip(1)
    gaps = np.abs(np.diff(means, axis=0)).mean(axis=0) if len(means) > 1 else 0.0
    return bool((is_separated & (gaps > _MIN_GAP_RATIO * id_steps / len(rows)) & (id_steps > 0)).any())


def _measure_dispersion(intervals: NDArray[np.intp], codes: NDArray[np.intp]) -> float:
    """Return the variance of each id's `intervals` over m (m - 1): that of independent draws with mean m."""
    counts = np.bincount(codes).clip(1)
    means = (np.bincount(codes, intervals) / counts)[codes]
    clipped = np.minimum(intervals, _MAX_INTERVAL_RATIO * means)
    deviations = clipped - (np.bincount(codes, clipped) / counts)[codes]
    return float((deviations**2 / means**2).sum() / max((1 - 1 / means).sum(), 1.0))
