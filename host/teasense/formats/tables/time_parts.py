"""Joins a time that is spread over several columns, such as year, month, day, hour, minute and second."""

__lazy_modules__ = ["pyarrow.compute"]

import re
from collections.abc import Mapping, Sequence
from typing import Any

import pyarrow.compute as pc

from teasense.core.readings import Float64Array
from teasense.formats.tables.header import Column

_PART_NAMES = {
    "year": r"years?|yr|yy|yyyy|jahr",
    "month": r"months?|mon?|monat",
    "day": r"days?|dd|dy|tag",
    "hour": r"hours?|hr|hh|stunde",
    "minute": r"minutes?|mins?|mn|mi",
    "second": r"seconds?|secs?|ss|sekunde",
    "millisecond": r"milliseconds?|msec|ms",
}
_PART_MAXIMA = {
    "year": 2200,
    "month": 12,
    "day": 31,
    "hour": 24,
    "minute": 59,
    "second": 60,
    "millisecond": 999,
}
_DATE_PARTS = ("year", "month", "day")


def find_time_parts(
    columns: Sequence[Column], time: Sequence[Column], samples: Mapping[int, Float64Array]
) -> dict[str, Column]:
    """Return the columns that give the time, by part, or {} if they add nothing to the columns `time`."""
    parts: dict[str, Column] = {}
    for column in columns:
        name = "".join(column.words)
        if name == "mm":
            name = "minute" if "hour" in parts else "month"
        part = next((part for part, pattern in _PART_NAMES.items() if re.fullmatch(pattern, name)), None)
        if part and (
            (part, column.kind) == ("month", "text") or _is_in_range(part, samples.get(column.index))
        ):
            parts.setdefault(part, column)
    kinds = {column.kind: column for column in time if column not in parts.values()}
    date = {part: parts.pop(part) for part in _DATE_PARTS if part in parts}
    date = date if len(date) == len(_DATE_PARTS) else {}
    if "hour" not in parts:
        parts = {}
    elif "minute" not in parts:
        parts = {"hour": parts["hour"]}
    elif "second" not in parts:
        parts.pop("millisecond", None)
    if set(kinds) == {"time of day"} and date:
        return date | {"time of day": kinds["time of day"]}
    if set(kinds) == {"date"} and parts:
        return {"date": kinds["date"]} | parts
    return date | parts if not kinds and (date or "minute" in parts) else {}


def _is_in_range(part: str, numbers: Float64Array | None) -> bool:
    """Return whether most `numbers` are valid for `part`: `hr` may be a heart rate, and `min` a minimum."""
    if numbers is None:
        return False
    is_valid = (numbers >= 0) & (numbers <= _PART_MAXIMA[part]) & ((numbers % 1 == 0) | (part == "second"))
    return bool(is_valid.sum() > 0.9 * len(numbers))


def join_time_parts(parts: Mapping[str, Column], texts: Mapping[int, Any]) -> Any:
    """Return an Arrow array of timestamps, or of times of day if `parts` has no date."""
    cells = {
        part: pc.replace_substring_regex(pc.utf8_trim_whitespace(texts[column.index]), r"^(\d+)\.0*$", r"\1")
        for part, column in parts.items()
    }
    time = cells.get("time of day", "0:00:00")
    if "hour" in cells:
        time = pc.binary_join_element_wise(
            cells["hour"], cells.get("minute", "0"), cells.get("second", "0"), ":"
        )
    if "millisecond" in cells:
        time = pc.binary_join_element_wise(time, pc.utf8_lpad(cells["millisecond"], 3, "0"), ".")
    if "year" in cells:
        year = pc.replace_substring_regex(cells["year"], r"^(\d\d)$", r"20\1")
        cells["date"] = pc.binary_join_element_wise(year, cells["month"], cells["day"], "-")
    return pc.binary_join_element_wise(cells["date"], time, " ") if "date" in cells else time
