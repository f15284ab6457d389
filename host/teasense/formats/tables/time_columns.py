"""Detects a recording's time columns and their unit."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from teasense.core.clock import DAY_S, EPOCH_RANGE_S
from teasense.core.errors import TeasenseError
from teasense.core.readings import Float64Array
from teasense.formats.tables.header import Column, split_name_and_unit

TIME_UNITS = {"s": 1.0, "ms": 1e-3, "us": 1e-6, "ns": 1e-9, "min": 60.0, "h": 3600.0, "days": float(DAY_S)}
_UNIT_SPELLINGS = {
    "s": ("s", "sec", "secs", "second", "seconds"),
    "ms": ("ms", "msec", "millis", "millisecond", "milliseconds"),
    "us": ("us", "μs", "usec", "micros", "microsecond", "microseconds"),
    "ns": ("ns", "nanos", "nanosecond", "nanoseconds"),
    "min": ("min", "mins", "minute", "minutes"),
    "h": ("h", "hour", "hours"),
    "days": ("day", "days"),
}
_UNITS_BY_SPELLING = {spelling: unit for unit, spellings in _UNIT_SPELLINGS.items() for spelling in spellings}
_TIME_WORDS = frozenset(
    {"time", "timestamp", "datetime", "date", "epoch", "elapsed", "uptime", "millis", "micros", "seconds"}
    | {"tick", "ticks", "unixtime", "posix", "unix", "utc", "clock", "stamp"}
    | {"zeit", "datum", "temps", "tiempo", "tempo", "tijd"}
)
_AMBIGUOUS_TIME_WORDS = frozenset({"temps", "tempo"})  # Time in French and Italian, but not in English.
# Time-related, but unusable as the time column.
_TIME_COMPONENTS = frozenset(
    {"year", "month", "week", "day", "weekday", "hour", "minute", "second", "millisecond", "microsecond"}
    | {"dayofweek", "dayofyear", "hourofday", "timezone", "utcoffset"}
    | {"dt", "deltatime", "timedelta", "timediff"}
)
_SHORT_NAMES = frozenset({"t", "ts", "s", "sec", "secs", "ms", "us", "ns", "milliseconds", "microseconds"})
_SPREADSHEET_DAYS = (36_526, 73_051)  # 2000 to 2100, counted from 30 December 1899.
_SPREADSHEET_DAYS_TO_1970 = 25_569
_MILLIS_STEPS = (2, 2000)  # Read as milliseconds, 500 Hz to 0.5 Hz: what boards that print millis() do.
# Steps that are also usual logging intervals in seconds, some with a second or two of loop overhead.
_LOGGER_STEPS_S = frozenset({2, 3, 4, 5, 6, 10, 11, 12, 15, 20, 21, 30, 31, 32, 45, 90})
_LOGGER_OVERHEAD_S = 2
_MIN_SLOW_SENSOR_STEP_MS = 100  # Climate and gas sensors are not sampled above 10 Hz.
_MAX_BOARD_STEP_MS = 25  # 40 Hz. From 30 up, a step is more often seconds.
_MIN_BOOT_STEPS = 10  # millis() has advanced by at least this many steps when a board prints its first row.
_FAST_CHANNEL = re.compile(
    r"(?:^|_)(?:acc(?:el[a-z]*)?|gyr(?:o[a-z]*)?|mag(?:net[a-z]*)?|imu|audio|mic|vib[a-z]*|e[cem]g|ppg"
    r"|roll|pitch|yaw|[agm]?(?=[xyz]))[xyz]?(?![a-z])"
)
_SLOW_CHANNEL = re.compile(r"(?:^|_)(?:temp|hum|rh(?![a-z])|e?co2|t?voc|baro|pm_?\d|soil|moist|batt)")
_MIN_MINUTE_ROLLOVERS = 5  # A count of seconds seldom skips 60 to 99 this many times.
_HHMMSS_ROLLOVER_GAP = 100 - 60  # hhmmss skips seconds 60 to 99.
_MIN_INCREASING_ROWS = 8  # Fewer readings of a sensor often rise by chance.


@dataclass(frozen=True)
class TimeScale:
    """Converts a column's numbers to seconds, which count from 1970 if `is_dated`."""

    unit: str = "s"
    is_dated: bool = False

    def to_seconds(self, numbers: Float64Array) -> Float64Array:
        if self.unit == "days" and self.is_dated:  # Spreadsheets keep milliseconds.
            return np.round((numbers - _SPREADSHEET_DAYS_TO_1970) * DAY_S, 3)
        factor = TIME_UNITS[self.unit]
        # Dividing by a whole number gives the same float as the time written in seconds would.
        return numbers * factor if factor >= 1 else numbers / round(1 / factor)


def get_stated_unit(column: Column) -> str | None:
    spellings = [column.unit.casefold(), *reversed(column.words), column.name.removeprefix("timestamp")]
    spellings.append(column.name.removeprefix("time"))
    return next(
        (_UNITS_BY_SPELLING[spelling] for spelling in spellings if spelling in _UNITS_BY_SPELLING), None
    )


def infer_scale(value: float, unit: str | None) -> TimeScale | None:
    """Return the scale in which `value` is a date in this century, or else that of `unit`."""
    if unit == "days":
        return TimeScale(unit, _SPREADSHEET_DAYS[0] <= value < _SPREADSHEET_DAYS[1])
    for candidate in [unit] if unit else ["s", "ms", "us", "ns"]:
        if EPOCH_RANGE_S[0] <= value * TIME_UNITS[candidate] < EPOCH_RANGE_S[1]:
            return TimeScale(candidate, is_dated=True)
    return TimeScale(unit) if unit else None


def is_spreadsheet_date_column(numbers: Float64Array) -> bool:
    """Return whether `numbers` are days of this century, with fractions of whole seconds but not round."""
    if not ((numbers >= _SPREADSHEET_DAYS[0]) & (numbers < _SPREADSHEET_DAYS[1])).all():
        return False
    seconds = numbers * DAY_S
    return bool((np.abs(seconds - seconds.round()) < 1e-3).all() and (numbers.round(4) != numbers).any())


def is_time_column(column: Column, numbers: Float64Array | None) -> bool:
    """Return whether `column` holds any form of time, and so is not a channel."""
    if numbers is None:
        return column.kind in ("date", "time of day")
    if column.name in _TIME_WORDS - _AMBIGUOUS_TIME_WORDS or is_time_component(column):
        return True
    steps = _diff_finite(numbers)
    is_increasing = bool(len(steps)) and (steps >= 0).mean() >= 0.9 and (steps > 0).any()
    if _TIME_WORDS.intersection(column.words) or "time" in column.name:
        return bool(is_increasing)
    if column.words and _SHORT_NAMES.issuperset(column.words):  # T is as often a temperature.
        in_time_units = not column.unit or column.unit.casefold() in _UNITS_BY_SPELLING
        return bool(is_increasing and in_time_units and (steps > 0).mean() >= 0.9)
    if not is_increasing or len(steps) < _MIN_INCREASING_ROWS:
        return False
    if infer_scale(float(np.nanmedian(numbers)), None):
        return True
    step = np.median(steps)
    return bool(
        not column.name
        and not is_row_counter(numbers)
        and ((steps > step / 5) & (steps < step * 5)).mean() >= 0.9
    )


def is_row_counter(numbers: Float64Array) -> bool:
    steps = _diff_finite(numbers)
    return bool(len(steps) > 1 and (steps == 1).mean() >= 0.9)


def select_time_columns(columns: Sequence[Column], numbers: Mapping[int, Float64Array]) -> tuple[Column, ...]:
    """Select one of the time `columns`, or a date and a time of day. Return () if none is usable."""
    dates, clocks = ([c for c in columns if c.kind == kind] for kind in ("date", "time of day"))
    if dates and clocks:
        return dates[0], clocks[0]
    counters = [c for c in columns if c.index in numbers and not is_time_component(c)]
    counters = [c for c in counters if np.isfinite(numbers[c.index]).any()]
    # An unnamed column, or one with ticks of unknown length, has the lowest priority.
    counters.sort(key=lambda c: (not c.name, not {"tick", "ticks", "clock"}.isdisjoint(c.words)))
    if len(counters) > 1 and not any(column.name for column in counters):
        listed = " and ".join(str(column.index + 1) for column in counters)
        raise TeasenseError(f"columns {listed} could each be the time: give --time-column NUMBER")
    return tuple([*dates, *counters, *clocks][:1])


def find_named_column(columns: Sequence[Column], name_or_number: str, option: str) -> Column:
    """Return the column that `option` identifies, by name or by 1-based number."""
    by_name = [
        column
        for column in columns
        if column.title == Column(0, *split_name_and_unit(name_or_number), "text").title
    ]
    for column in by_name or [
        column for column in columns if str(column.index + 1) == name_or_number.strip()
    ]:
        return column
    titles = ", ".join(column.title for column in columns)
    raise TeasenseError(f"{option} {name_or_number!r} is none of the columns: {titles}")


def detect_time_scale(
    column: Column,
    numbers: Float64Array,
    all_numbers: Float64Array,
    has_fractions: bool,
    unit: str | None,
    columns: Sequence[Column] = (),
) -> TimeScale:
    """Return the scale from `unit`, the header or the values. Raise `TeasenseError` if it is ambiguous.

    `numbers` are the column's first values, `all_numbers` all those read, and `columns` the table's.
    """
    value, steps = float(np.nanmedian(numbers)), _diff_finite(numbers)
    step = float(np.median(steps[steps > 0])) if (steps > 0).any() else 1.0
    in_day_range = _SPREADSHEET_DAYS[0] <= value < _SPREADSHEET_DAYS[1]
    is_days = (in_day_range and "date" in column.name) or is_spreadsheet_date_column(numbers)
    unit = unit or get_stated_unit(column) or ("days" if is_days else None)
    scale = infer_scale(value, unit)
    # After 16 minutes, micros() also looks like a date, but one with hours between its rows.
    if scale and (unit or scale.unit != "s" or step <= 3600):
        return scale
    if _is_hhmmss(all_numbers[np.isfinite(all_numbers)]):
        raise TeasenseError(
            f"the time in {column.title!r} seems to be hhmmss, as {value:.0f}: write it like 14:30:00, "
            "or give --rate HZ. If it is a plain count, give --time-unit"
        )
    is_timestamp = not column.name or "stamp" in column.name or column.name == "ts"
    names = [other.name for other in columns if other.kind == "number" and other.index != column.index]
    may_be_ms = is_timestamp and _MILLIS_STEPS[0] <= step <= _MILLIS_STEPS[1] and (steps % 1 == 0).all()
    if may_be_ms and _excludes_seconds(numbers[np.isfinite(numbers)], step, names):
        return TimeScale("ms")
    may_be_kilohertz = "stamp" in column.name and bool(names) and all(map(_FAST_CHANNEL.search, names))
    in_seconds = (has_fractions and (not is_timestamp or step < _MILLIS_STEPS[0])) or step == 1
    in_seconds &= not (step == 1 and may_be_kilohertz and not has_fractions)
    if in_seconds and not (in_day_range and step < 1e-3):
        return TimeScale("s")
    raise TeasenseError(
        f"the time in {column.title!r} goes up by {step:g} a row, which does not show its unit: "
        f"give --time-unit ({', '.join(TIME_UNITS)})"
    )


def _excludes_seconds(numbers: Float64Array, step: float, channel_names: Sequence[str]) -> bool:
    """Return whether a counter that is plausible as milliseconds, `step` apart, is implausible as seconds."""
    if step >= 60 and step % 60 <= _LOGGER_OVERHEAD_S:
        return False
    if step >= _MIN_SLOW_SENSOR_STEP_MS or any(map(_FAST_CHANNEL.search, channel_names)):
        return True
    if any(map(_SLOW_CHANNEL.search, channel_names)):
        return False
    starts_after_boot = numbers[0] >= _MIN_BOOT_STEPS * step and numbers[0] % 60 != 0
    return round(step) not in _LOGGER_STEPS_S or bool(step <= _MAX_BOARD_STEP_MS and starts_after_boot)


def _is_hhmmss(numbers: Float64Array) -> bool:
    """Return whether `numbers` are more evenly spaced as hhmmss, where 143100 is a second after 143059."""
    hours, minutes, seconds = numbers // 10_000, numbers // 100 % 100, numbers % 100
    if len(numbers) < 3 or not ((hours >= 0) & (hours < 24) & (minutes < 60) & (seconds < 60)).all():
        return False
    steps = np.diff([numbers, (hours * 60 + minutes) * 60 + seconds])
    count_jumps, clock_jumps = (np.abs(np.diff(steps)) > _HHMMSS_ROLLOVER_GAP / 2).sum(axis=1)
    if clock_jumps >= count_jumps or not (steps[1] > 0).any():
        return False
    # A gap in a count of seconds also shrinks as hhmmss, but not to the sampling period.
    minute_steps = steps[1][steps[0] != steps[1]]
    is_continuous = (minute_steps >= 0) & (minute_steps <= 1.5 * np.median(steps[1][steps[1] > 0]))
    return bool(is_continuous.mean() >= 0.5 or (hours.all() and len(minute_steps) >= _MIN_MINUTE_ROLLOVERS))


def is_time_component(column: Column) -> bool:
    return "".join(column.words) in _TIME_COMPONENTS and column.unit.casefold() in ("", *_UNITS_BY_SPELLING)


def _diff_finite(numbers: Float64Array) -> Float64Array:
    return np.diff(numbers[np.isfinite(numbers)])
