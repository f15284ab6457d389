"""Detects numeric columns that are not sensor channels: labels, row counters and secondary clocks."""

import re
from collections.abc import Set

import numpy as np

from teasense.core.readings import Float64Array
from teasense.formats.tables.header import Column
from teasense.formats.tables.time_columns import TIME_UNITS, infer_scale, is_row_counter

LABEL, COUNTER, TIME = "label", "row counter", "time"
# Excluded on weaker evidence than the others, so the user is warned.
PROBABLE_LABEL, PROBABLE_COUNTER, PROBABLE_TIME = (f"seems a {role}" for role in (LABEL, COUNTER, TIME))
UNCERTAIN_ROLES = frozenset({PROBABLE_LABEL, PROBABLE_COUNTER, PROBABLE_TIME})

# Names are matched without their spaces, so that activityID, activity_id and ACTIVITYID are alike.
_CODE = r"(?:s|id|code|coded|encoded|enc|num|number|no|nr|index|idx|type|name|int)?\d*"
_LABEL = re.compile(
    rf"(?:.*(?:label|context|class|annotation|category|truth|gesture)|gt|target|ytrue"
    rf"|subject|user|participant|person|volunteer|trial|session|experiment){_CODE}"
)
_LIKELY_LABEL = re.compile(
    rf"(?:.*(?:activity|action|posture|exercise|behaviou?r|scenario|task|stage|locomotion)"
    rf"|act|outcome|condition|klasse|aktivität|activité|actividad){_CODE}"
    r"|.*(?:people|persons|occupants|headcount|(?:occupancy|occupant|person)(?:count|number|num|level)).*"
)
_SENSOR_WORDS = frozenset({"pir", "sensor", "radar", "motion", "detected"})
_COUNTER = re.compile(
    r".*(?:index|idx|count|counter|cnt|seq|sequence|number|num|sample|packet|pkt|frame|record|unnamed).*"
    r"|(?:row|line)?(?:s|id|no|nr)?|[ikn]"
)
_MAX_CODES = 64  # More than the contexts of any labelled recording, fewer than a sensor's levels.
_MIN_CODE_LIMIT = 10  # This many distinct values may be codes, in a file of any length.
_MIN_LABEL_RUN_ROWS = 5  # Mean run length. A movement count changes more often.
_MIN_RAMP_ROWS = 100  # No sensor is an exact linear function of the row index for this long.
_MIN_INDEX_ROWS = 20  # Lower, because an index is usually the first column.
_MIN_REGULAR_FRACTION = 0.8  # Of a counter's steps. The others are lost rows or wraparound.
_TICK_PERIODS_S = (*TIME_UNITS.values(), 1e-4, 1 / 1024, 1 / 32_768)  # The last are common hardware timers.
_TIME_NAME = re.compile("time|date|start|stop|epoch")
_MAX_RESOLUTION_ERROR = 0.25  # One second in a recording of four.
_MAX_CLOCK_DRIFT = 0.01  # Between two clocks; a ceramic resonator is off by half of this.


def detect_column_role(
    column: Column, numbers: Float64Array, times: Float64Array | None, names: Set[str]
) -> str:
    """Return why `column` is not a channel, or "". `times` are in seconds; `names` are the header's."""
    name, is_finite = "".join(column.words), np.isfinite(numbers)
    values = numbers[is_finite]
    if _LABEL.fullmatch(name) or column.words[-1:] == ["id"]:
        # The name alone does not decide: `target` and `person` can be measurements.
        is_persistent = _count_changes(values) <= len(values) / _MIN_LABEL_RUN_ROWS
        if not (values % 1).any():
            max_code_count = min(_MAX_CODES, max(len(values) // 2, _MIN_CODE_LIMIT))
            if is_persistent or name.endswith("id") or len(np.unique(values)) <= max_code_count:
                return LABEL
        elif is_persistent and not column.unit and len(np.unique(values)) <= _MAX_CODES:
            return PROBABLE_LABEL
    # A data frame's index keeps its gaps and its order when rows are dropped or sorted.
    is_index = column.index == 0 and names and name in ("", "unnamed0", "index") and not (values % 1).any()
    if is_index or (_COUNTER.fullmatch(name) and _has_constant_step(values)):
        return COUNTER
    # As in a model's X and y.
    has_label_name = _LIKELY_LABEL.fullmatch(name) or (name == "y" and "x" not in names)
    if has_label_name and _SENSOR_WORDS.isdisjoint(column.words) and _is_categorical(column, values):
        return PROBABLE_LABEL
    if column.index == 0 and len(values) >= _MIN_INDEX_ROWS and is_row_counter(values):
        return PROBABLE_COUNTER
    if len(values) >= _MIN_RAMP_ROWS and (np.diff(values) == 1).all():
        return PROBABLE_COUNTER
    if len(values) >= _MIN_INDEX_ROWS and times is not None and _is_clock(values, times[is_finite]):
        return PROBABLE_TIME
    if len(values) and _TIME_NAME.search(name) and infer_scale(float(values[0]), None):
        return TIME  # A constant, such as the start of the recording.
    return ""


def has_label_like_name(column: Column) -> bool:
    return any(pattern.fullmatch("".join(column.words)) for pattern in (_LABEL, _LIKELY_LABEL))


def may_be_label(numbers: Float64Array) -> bool:
    """Return whether a channel has mostly repeated integers, as a label does. Teaching checks these."""
    values = numbers[np.isfinite(numbers)]
    return not (values % 1).any() and _count_changes(values) <= max(len(values) / 2, _MAX_CODES)


def _count_changes(values: Float64Array) -> int:
    return int(np.count_nonzero(np.diff(values)))


def _is_categorical(column: Column, values: Float64Array) -> bool:
    """Return whether `values` are a few distinct integers in long runs."""
    if column.unit or not len(values) or (values % 1).any():
        return False
    change_count = _count_changes(values)
    return len(set(values.tolist())) <= _MAX_CODES and change_count <= max(
        len(values) / _MIN_LABEL_RUN_ROWS, _MAX_CODES
    )


def _has_constant_step(values: Float64Array) -> bool:
    steps = np.diff(values)
    if len(steps) < 2 or (values % 1).any():
        return False
    median_step = np.sort(steps)[len(steps) // 2]
    # Larger steps must be exact, or a meter's steady pulses would pass for rows.
    return bool(
        median_step > 0
        and (steps == median_step).mean() >= (_MIN_REGULAR_FRACTION if median_step == 1 else 1)
    )


def _is_clock(values: Float64Array, times: Float64Array) -> bool:
    """Return whether `values` increase by one per second, millisecond or other time unit."""
    steps, steps_s = np.diff(values), np.diff(times)
    is_forward = (steps >= 0) & (steps_s >= 0)
    if is_forward.mean() < 1 - _MAX_CLOCK_DRIFT:
        return False
    elapsed_s, tick_count = steps_s[is_forward].sum(), steps[is_forward].sum()
    if not elapsed_s or not tick_count:
        return False
    is_long = len(values) >= _MIN_RAMP_ROWS
    if (steps > 0).mean() < _MIN_REGULAR_FRACTION:  # Whole seconds, beside a finer clock.
        return bool(is_long and tick_count >= _MIN_CODE_LIMIT and np.ptp(values - times) <= 1)
    # The time column may be coarser than the rows, as a real-time clock's whole seconds are.
    resolution_s = np.median(steps_s[steps_s > 0]) if (steps_s == 0).any() else 0.0
    tolerance = _MAX_CLOCK_DRIFT + min(resolution_s / elapsed_s, _MAX_RESOLUTION_ERROR)
    periods_s = [period_s for period_s in _TICK_PERIODS_S if is_long or period_s < 1]
    return any(abs(elapsed_s / tick_count / period_s - 1) < tolerance for period_s in periods_s)
