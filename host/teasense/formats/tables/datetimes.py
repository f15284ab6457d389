"""Vectorised parsing of dates and times."""

__lazy_modules__ = ["pyarrow", "pyarrow.compute"]

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from teasense.core.clock import DAY_S, MICROSECONDS_PER_SECOND
from teasense.core.errors import TeasenseError
from teasense.core.readings import Float64Array
from teasense.formats.tables.zone_abbreviations import ABBREVIATION_PATTERN, resolve_offsets

DATE_ORDERS = ("dmy", "mdy", "ymd")
_YEAR_RANGE = (1900, 2200)  # Outside these, a digit was lost or mistyped.
_CENTURY_PIVOT = 69  # Two-digit years as POSIX reads them.
_TWO_DIGIT_FIELDS = re.compile(r"\d\d[-/ ]\d\d?[-/ ]\d\d?")  # The first may be a year.
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_MONTH = f"(?:{'|'.join(_MONTHS)})[a-z]*"
_DATE = (
    r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
    rf"(?P<a>\d{{1,4}}|{_MONTH})(?P<mark>[-/. ]) ?(?P<b>\d\d?|{_MONTH})[-/., ] ?(?P<c>\d{{1,4}})"
)
_TIME = (
    r"(?P<hour>\d\d?):(?P<minute>\d\d?)(?::(?P<second>\d\d?)(?:[.,:](?P<fraction>\d+))?)?\s*(?P<half>[ap]m)?"
    r"\s*(?P<utc>z|utc|gmt)?(?:(?P<sign>[+-])(?P<zone_hour>\d\d?):?(?P<zone_minute>\d\d)?)?"
    rf"(?: (?P<abbreviation>{ABBREVIATION_PATTERN}))?"
)
_DATE_TIME = rf"^{_DATE}(?:(?:t|_|,?\s+(?:- )?){_TIME})?$"
# Hours, minutes and seconds; or minutes and seconds, if there is a fraction.
_ELAPSED = (
    r"^(?:(?P<hour>\d{1,4}):)?(?P<minute>\d\d?):(?P<second>\d\d?)"
    r"(?:[.,:](?P<fraction>\d+))?\s*(?P<half>[ap]m)?$"
)
# Rare formats are rewritten, so that the common ones do not need a slower pattern.
_FORMAT_REWRITES = (
    (r"^(.{8,10}[ _t]\d\d?)[.-](\d\d)[.-](\d\d)", r"\1:\2:\3"),  # 13.03.2024 14.30.00
    (r"^(\d{4})(\d\d)(\d\d)[ _t](\d\d):?(\d\d):?(\d\d)", r"\1-\2-\3 \4:\5:\6"),  # 20240313T143000
    (r"^\w{3} (\w{3}) +(\d\d?) (\d\d:[^/]+) (\d{4})$", r"\2 \1 \4 \3"),  # Wed Mar 13 14:30:00 2024
    (r"(\d ?[ap])\. ?m\.", r"\1m"),
)
_ISO_SECONDS_LENGTH = len("2024-03-09T14:30:00")

type _CellsWithLines = tuple[Any, NDArray[np.int64]]  # An Arrow array of cells, and their lines.


@dataclass(frozen=True, eq=False)
class Timestamps:
    """Wall-clock seconds since 1970, NaN if unreadable, and offsets from UTC, NaN if not stated."""

    wall_times: Float64Array
    offsets: Float64Array


def is_date(cell: str) -> bool:
    match = re.match(_DATE_TIME, _normalise_format(cell.lower())[0])
    # Spaces or points also group thousands, but a number has no group of one or two digits inside it.
    return match is not None and (len(match["a"]) > 1 or len(match["c"]) > 1)


def _normalise_format(cell: str) -> tuple[str, list[tuple[str, str]]]:
    """Return `cell` in a standard format, and the rewrites that were applied."""
    rewrites = []
    for pattern, replacement in _FORMAT_REWRITES if len(cell) >= len("20240313T143000") else ():
        cell, count = re.subn(pattern, replacement, cell)
        rewrites += [(pattern, replacement)] * bool(count)
    return cell, rewrites


def has_time_of_day(date: str) -> bool:
    """Return whether `date` has a time other than midnight, which spreadsheets add to a bare date."""
    match = re.match(_DATE_TIME, _normalise_format(date.lower())[0])
    return match is not None and any(int(match[part] or 0) for part in ("hour", "minute", "second"))


def is_time_of_day(cell: str) -> bool:
    return any(re.fullmatch(pattern, cell.lower()) for pattern in (_TIME, _ELAPSED))


def needs_date_order(cell: str) -> bool:
    return re.match(r"\D{0,11}\d\d?[-/ ] ?\d\d?[-/ ]", cell) is not None and is_date(cell)


def find_date_order(columns: Iterable[_CellsWithLines]) -> str:
    """Return "dmy", "mdy" or "ymd", consuming (cells, line numbers) until the order is unambiguous."""
    ambiguity, columns = None, iter(columns)
    symmetric: list[
        _CellsWithLines
    ] = []  # The first block that parses equally as dmy and mdy. It may be ymd.
    for cells, lines in columns:
        day_first, month_first = (parse_wall_times(cells, order) for order in ("dmy", "mdy"))
        day_first_margin = int(np.isfinite(day_first).sum()) - int(np.isfinite(month_first).sum())
        if day_first_margin:
            return _check_year_first(
                "dmy" if day_first_margin > 0 else "mdy", chain(symmetric, [(cells, lines)], columns)
            )
        differing = np.abs(day_first - month_first) > 0
        if ambiguity is None and differing.any():
            ambiguity = _build_ambiguity_error(
                cells, lines, differing, "the day or the month first: give --date-order dmy or mdy"
            )
        if not symmetric and np.isfinite(day_first).any():
            symmetric.append((cells, lines))
    if ambiguity:
        raise ambiguity
    return _check_year_first("dmy", symmetric)


def _check_year_first(order: str, columns: Iterable[_CellsWithLines]) -> str:
    """Return `order` or "ymd". 24-03-19 parses in both, but the wrong one makes a day step a year."""
    ambiguity, extremes = None, np.empty((2, 0))
    for cells, lines in columns:
        wall_times = np.stack([parse_wall_times(cells, candidate) for candidate in (order, "ymd")])
        readable = np.isfinite(wall_times[0])
        if not (wall_times := wall_times[:, readable]).size:
            continue
        if np.isnan(wall_times).any() or (wall_times[0] == wall_times[1]).all():
            return order
        extremes = np.column_stack([extremes[:, :2], wall_times.min(axis=1), wall_times.max(axis=1)])
        given_range_s, year_first_range_s = np.ptp(extremes, axis=1)
        if abs(given_range_s - year_first_range_s) > DAY_S:
            return "ymd" if year_first_range_s < given_range_s else order
        if not ambiguity and _TWO_DIGIT_FIELDS.search(cells[int(readable.argmax())].as_py()):
            alternatives = f"the year last or first: give --date-order {order} or ymd"
            ambiguity = _build_ambiguity_error(cells, lines, readable, alternatives)
    if ambiguity:
        raise ambiguity
    return order


def _build_ambiguity_error(
    cells: Any, lines: NDArray[np.int64], mask: NDArray[np.bool_], alternatives: str
) -> TeasenseError:
    index = int(mask.argmax())
    return TeasenseError(f"{cells[index].as_py()!r} may have {alternatives}", line=int(lines[index]))


def join_timestamps(columns: Sequence[Any]) -> Any:
    """Return one timestamp column, from one column or from a date and a time-of-day column."""
    return pc.binary_join_element_wise(*columns, " ") if len(columns) > 1 else columns[0]


def parse_timestamps(
    cells: Any, date_order: str | None, time_zone: str | None = None, lines: NDArray[np.int64] | None = None
) -> Timestamps:
    """Parse an Arrow array of dates. `date_order` and `time_zone` apply only to ambiguous ones.

    Raise TeasenseError, with the cell's entry in `lines`, for an ambiguous zone abbreviation.
    """
    timestamps, fields = _parse_cells(cells, date_order)
    if fields is None:
        return timestamps
    lacks_offset = np.isfinite(timestamps.wall_times) & np.isnan(timestamps.offsets)
    for abbreviation in filter(None, pc.unique(fields.get_text("abbreviation")).to_pylist()):
        if len(rows := np.flatnonzero(lacks_offset & fields.is_equal("abbreviation", abbreviation))):
            line = None if lines is None else int(lines[rows[0]])
            timestamps.offsets[rows] = resolve_offsets(
                abbreviation, timestamps.wall_times[rows], time_zone, line
            )
    return timestamps


def parse_wall_times(cells: Any, date_order: str | None) -> Float64Array:
    """Like `parse_timestamps`, but ignore the time zones."""
    return _parse_cells(cells, date_order)[0].wall_times


def _parse_cells(cells: Any, date_order: str | None) -> tuple[Timestamps, _RegexFields | None]:
    """Return the timestamps, and their fields unless all are ISO 8601."""
    fields = None
    try:
        timestamps = _parse_iso(cells)
    except pa.ArrowInvalid:
        timestamps = _parse_fields(fields := _RegexFields(cells, _DATE_TIME), date_order)
    earliest, latest = (np.datetime64(str(year), "s").astype(np.int64) for year in _YEAR_RANGE)
    is_in_range = (timestamps.wall_times >= earliest) & (timestamps.wall_times < latest)
    return Timestamps(np.where(is_in_range, timestamps.wall_times, np.nan), timestamps.offsets), fields


def parse_elapsed(cells: Any) -> Float64Array:
    """Parse `1:02:03` or `02:03.5` into seconds. `02:03` is ambiguous, and gives NaN."""
    fields = _RegexFields(cells, _ELAPSED)
    is_unambiguous = (fields.get_length("hour") > 0) | (fields.get_length("fraction") > 0)
    return np.where(is_unambiguous, _parse_time_of_day_us(fields) / MICROSECONDS_PER_SECOND, np.nan)


def _parse_iso(cells: Any) -> Timestamps:
    def parse_us(texts: Any, zone: str | None) -> NDArray[np.int64]:
        return np.asarray(texts.cast(pa.timestamp("us", zone)).cast("int64"))

    if not len(cells) or not re.search(r":\d\d:[\d.]+(Z|[+-][\d:]+)$", cells[0].as_py()):
        return Timestamps(parse_us(cells, None) / MICROSECONDS_PER_SECOND, np.full(len(cells), np.nan))
    utc = parse_us(cells, "UTC")
    if pc.all(pc.ends_with(cells, "Z")).as_py():
        return Timestamps(utc / MICROSECONDS_PER_SECOND, np.zeros(len(cells)))
    wall = (
        parse_us(pc.utf8_slice_codeunits(cells, 0, _ISO_SECONDS_LENGTH), None) + utc % MICROSECONDS_PER_SECOND
    )
    return Timestamps(wall / MICROSECONDS_PER_SECOND, (wall - utc) / MICROSECONDS_PER_SECOND)


class _RegexFields:
    """The named groups of a pattern, for every cell. A cell that does not match has them all empty."""

    def __init__(self, cells: Any, pattern: str) -> None:
        normalized = pc.utf8_lower(pc.utf8_trim_whitespace(pc.utf8_normalize(cells, "NFKC")))
        samples = [normalized[i].as_py() for i in (0, len(normalized) // 2, -1)] if len(normalized) else []
        rewrites = {rewrite for cell in samples for rewrite in _normalise_format(cell)[1]}
        for rewrite in filter(rewrites.__contains__, _FORMAT_REWRITES):
            normalized = pc.replace_substring_regex(normalized, *rewrite)
        self._groups = pc.extract_regex(normalized, pattern)

    def get_text(self, name: str) -> Any:
        return pc.struct_field(self._groups, name).fill_null("")

    def is_equal(self, name: str, text: str) -> NDArray[np.bool_]:
        return np.asarray(pc.equal(self.get_text(name), text))

    def get_length(self, name: str) -> NDArray[np.int32]:
        return np.asarray(pc.binary_length(self.get_text(name)))

    def parse_integer(self, name: str) -> NDArray[np.int64]:
        text = self.get_text(name)
        return np.asarray(pc.if_else(pc.ascii_is_decimal(text), text, "0").cast("int64"))

    def parse_month(self, name: str) -> NDArray[np.int64]:
        """Return 1 to 12 for a month's name, and otherwise 0."""
        prefixes = pc.utf8_slice_codeunits(self.get_text(name), 0, 3)
        return np.asarray(pc.index_in(prefixes, pa.array(_MONTHS)).fill_null(-1), np.int64) + 1

    def parse_microseconds(self, name: str) -> NDArray[np.int64]:
        digits = pc.utf8_slice_codeunits(pc.utf8_rpad(self.get_text(name), 6, "0"), 0, 6)
        return np.asarray(digits.cast("int64"))


def _parse_time_of_day_us(fields: _RegexFields) -> NDArray[np.float64]:
    hour, minute, second = (fields.parse_integer(name) for name in ("hour", "minute", "second"))
    hour = np.where(fields.get_length("half") > 0, hour % 12 + 12 * fields.is_equal("half", "pm"), hour)
    time_us = ((hour * 60 + minute) * 60 + second) * MICROSECONDS_PER_SECOND + fields.parse_microseconds(
        "fraction"
    )
    return np.where((minute < 60) & (second <= 60), time_us, np.nan)  # 60 is a leap second.


def _parse_fields(fields: _RegexFields, date_order: str | None) -> Timestamps:
    a, b, c = (fields.parse_integer(name) for name in "abc")
    month_a, month_b = fields.parse_month("a"), fields.parse_month("b")
    is_year_first = (a > 0) & (
        (fields.get_length("a") > 2) | ((date_order == "ymd") & (fields.get_length("c") <= 2))
    )
    is_dotted = fields.is_equal("mark", ".")  # No country writes month.day.year.
    is_month_first = ~is_year_first & ((month_a > 0) | ((date_order == "mdy") & (month_b == 0) & ~is_dotted))
    year = np.where(is_year_first, a, c)
    is_short_year = np.where(is_year_first, fields.get_length("a"), fields.get_length("c")) == 2
    year += is_short_year * np.where(year < _CENTURY_PIVOT, 2000, 1900)
    month = np.where(is_month_first, a + month_a, b + month_b)
    day = np.select([is_year_first, is_month_first], [c, b], a)
    months = ((year - 1970) * 12 + month - 1).astype("datetime64[M]")
    dates = months.astype("datetime64[D]") + (day - 1).astype("timedelta64[D]")
    time = _parse_time_of_day_us(fields)
    is_valid = (month >= 1) & (month <= 12) & (dates.astype("datetime64[M]") == months)
    is_valid &= time <= DAY_S * MICROSECONDS_PER_SECOND
    wall = (dates.astype(np.int64) * float(DAY_S * MICROSECONDS_PER_SECOND) + time) / MICROSECONDS_PER_SECOND
    offsets = (fields.parse_integer("zone_hour") * 60 + fields.parse_integer("zone_minute")) * 60.0
    offsets = np.where(fields.is_equal("sign", "-"), -offsets, offsets)
    has_offset = fields.get_length("utc") + fields.get_length("sign") > 0
    return Timestamps(
        np.where(is_valid & (np.abs(offsets) < DAY_S), wall, np.nan), np.where(has_offset, offsets, np.nan)
    )
