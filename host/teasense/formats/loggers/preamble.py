"""Interprets what precedes a recording's rows: summary tables, and notes that state a start and a rate."""

import re
from collections.abc import Sequence
from itertools import islice, pairwise, takewhile

from teasense.formats.tables.datetimes import is_date
from teasense.formats.tables.header import classify_cell
from teasense.formats.tables.stated_header import StatedTiming
from teasense.formats.tables.table import Row, Table

_NUMBER = r"(\d{1,9}(?:[.,]\d{1,9})?)"
_ASSIGNMENT = r"[\s:=\"]{0,9}"
_RATE = re.compile(
    r"(?:sampl(?:e|ing)|output|update|data|measurement)[ _]?(?:rate|frequency)"
    rf"(?P<unit>[ _]?[(\[]?hz[)\]]?)?{_ASSIGNMENT}{_NUMBER} ?(?P<suffix>[a-z/]*)",
    re.IGNORECASE,
)
_RATE_FACTORS = {"": 1.0, "hz": 1.0, "sps": 1.0, "khz": 1e3}
_START = re.compile(rf"\bstart(?:ed)?[ _]?(?:date)?[ _/]?(?:time)?{_ASSIGNMENT}(\d.*\d:\d.*)", re.IGNORECASE)
_MAX_HEADER_CANDIDATES = 200  # Lines that mention a time or a date.
_MAX_HEADER_GAP_LINES = 3  # Units and empty rows, between a header and its first row.


def get_note_lines(rows: Sequence[Row]) -> list[str]:
    """Return the leading rows that do not begin with a number or a time, as text with single spaces."""
    notes = takewhile(lambda row: classify_cell(next(filter(None, row.cells))) == "text", rows)
    return [" ".join(" ".join(row.cells).split()) for row in notes]


def find_stated_timing(table: Table) -> StatedTiming:
    """Return the rate and the start in notes like `Sample rate: 100 Hz`. A start applies only with a rate."""
    notes = get_note_lines(table.head)
    rate_hz = find_rate(notes)
    return StatedTiming(rate_hz, find_start(notes) if rate_hz else "")


def find_rate(notes: Sequence[str]) -> float | None:
    """Return the rate in Hz, or None unless `notes` state exactly one."""
    rates_hz = {
        float(match[2].replace(",", ".")) * _RATE_FACTORS.get(match["suffix"].lower(), 0.0)
        for match in map(_RATE.search, notes)
        if match
    }
    return (rates_hz.pop() or None) if len(rates_hz) == 1 else None


def find_start(notes: Sequence[str]) -> str:
    starts = (re.sub(r"(:\d\d)_(\d+)", r"\1.\2", match[1]) for match in map(_START.search, notes) if match)
    return next(filter(is_date, starts), "")


def skip_summary_tables(table: Table) -> Table:
    """Return the file's longest table that has a time column, if other tables precede it."""
    text = table.head_text.lower()
    if all(text.find(word, text.find("\n")) < 0 for word in ("time", "date")):
        return table
    lines = text.split("\n")
    candidates = (i for i, line in enumerate(lines) if "time" in line or "date" in line)
    headers: dict[tuple[str, ...], int] = {}  # A repeated header continues its table.
    for index in islice(candidates, _MAX_HEADER_CANDIDATES):
        if names := _parse_header(table, lines[index : index + _MAX_HEADER_GAP_LINES + 2]):
            headers.setdefault(names, index)
    if not headers:
        return table
    start, stop = max(pairwise([*headers.values(), len(lines)]), key=lambda span: span[1] - span[0])
    preceding_rows = [row for row in table.head if row.line <= start]
    has_summary = len(preceding_rows) == len(table.head) or any(map(_has_values, preceding_rows))
    is_longest = stop - start > start or start > min(headers.values())
    return Table(table.path, first_line=start + 1) if has_summary and is_longest else table


def _parse_header(table: Table, lines: Sequence[str]) -> tuple[str, ...]:
    """Return the names in the first of `lines`, if it is the header of one of the others."""
    names = tuple(filter(None, table.split_line(lines[0])))
    if len(names) < 2 or any(classify_cell(name) != "text" for name in names):
        return ()
    rows = (Row(0, table.split_line(line)) for line in lines[1:] if line.strip())
    first_row = next(filter(_has_values, rows), None)
    return names if first_row and abs(sum(map(bool, first_row.cells)) - len(names)) <= len(names) // 4 else ()


def _has_values(row: Row) -> bool:
    return sum(classify_cell(cell) not in ("text", "empty") for cell in row.cells) >= 2
