"""Parses formatted numbers: either decimal mark, thousands separators, unit suffixes and booleans."""

__lazy_modules__ = ["pyarrow.compute"]

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import chain, filterfalse, islice
from typing import Any

import numpy as np
import pyarrow.compute as pc
from numpy.typing import NDArray

from teasense.core.errors import TeasenseError

# Besides these, NaN and infinity in any spelling.
MISSING_VALUES = ("", "-", "--", "?", "na", "n/a", "#n/a", "null", "none", "unknown", "unavailable")
_BOOLEAN_DIGITS = {"true": "1", "on": "1", "yes": "1", "false": "0", "off": "0", "no": "0"}
_NOT_FINITE = r"[+-]?(?:nan|inf|infinity|∞)"
_PLAIN_NUMBER = r"[+-]?(?:\d+\.?\d*|\.\d+)(?:e[+-]?\d+)?"
_FORMATTED_NUMBER = re.compile(
    r"(?P<digits>[+−-]?(?:\d+(?:[.,' ]\d{3})*(?:[.,]\d*)?|[.,]\d+)(?:e[+-]?\d+)?-?|\([\d.,]+\))"
    r" ?(?P<unit>[%°a-zμ][^\s\d:]{0,6}\d?)?"
)
_PLAIN_COLUMN = re.compile(r"(?:(?:-?[0-9]++(?:\.[0-9]++)?+)?+(?:\n|\Z))*+")
_OTHER_MARK = {".": ",", ",": "."}


@dataclass(frozen=True)
class NumberStyle:
    """The number format of one column."""

    decimal_mark: str = "."
    unit: str = ""
    is_guessed: bool = field(default=False, compare=False)  # No cell so far has had a mark.


def is_missing(cell: str) -> bool:
    return cell.lower() in MISSING_VALUES or re.fullmatch(_NOT_FINITE, cell.lower()) is not None


def is_number(cell: str) -> bool:
    return _match_number(cell) is not None or cell.lower() in _BOOLEAN_DIGITS


def detect_number_styles(columns: Sequence[Sequence[str]], separator: str) -> list[NumberStyle]:
    """Return a style per column of sample cells. A column with no decimal mark takes the most common one."""
    numbers = [list(filter(None, map(_match_number, _select_evidence(column)))) for column in columns]
    digits = [[match["digits"] for match in column] for column in numbers]
    marks = [_detect_decimal_mark(column) for column in digits]
    common_mark = next((mark for mark, _ in Counter(filter(None, marks)).most_common()), "")
    marked_cells = [cell for column in digits for cell in column if "." in cell or "," in cell]
    common_mark = common_mark or _get_default_decimal_mark(marked_cells, separator)
    units = [Counter(match["unit"] or "" for match in column).most_common(1) for column in numbers]
    return [
        NumberStyle(mark or common_mark, unit[0][0] if unit else "", not marked_cells)
        for mark, unit in zip(marks, units, strict=True)
    ]


def parse_numbers(cells: Any, style: NumberStyle) -> tuple[NDArray[np.float64], NDArray[np.bool_]]:
    """Parse an Arrow string array. Return the numbers, and a mask of the non-empty cells that are invalid."""
    is_plain = pc.match_substring_regex(
        cells, r"^-?\d+(?:\.\d+)?$" if style.decimal_mark == "." else r"^-?\d+(?:,\d+)?$"
    )
    numbers = (
        pc.if_else(is_plain, pc.replace_substring(cells, ",", "."), "nan").cast("float64").to_numpy().copy()
    )
    unreadable, is_formatted = np.zeros(len(numbers), bool), ~np.asarray(is_plain)
    if is_formatted.any():
        numbers[is_formatted], unreadable[is_formatted] = _parse_formatted(cells.filter(is_formatted), style)
    return numbers, unreadable


def _parse_formatted(cells: Any, style: NumberStyle) -> tuple[NDArray[np.float64], NDArray[np.bool_]]:
    cells = pc.utf8_lower(pc.utf8_trim_whitespace(pc.utf8_normalize(cells, "NFKC")))
    cells = pc.utf8_rtrim(cells, ";")  # A row terminator that a spreadsheet kept in the last cell.
    is_empty = pc.match_substring_regex(
        cells, f"^(?:{'|'.join(map(re.escape, MISSING_VALUES))}|{_NOT_FINITE})$"
    )
    if style.unit:
        cells = pc.replace_substring_regex(cells, f" ?\\Q{style.unit}\\E$", "")
    cells = pc.replace_substring_regex(cells, r"^(?:−(.*)|\((.*)\)|(.+)-)$", r"-\1\2\3")
    grouping = f"[{_OTHER_MARK[style.decimal_mark]}' ]"
    is_grouped = pc.match_substring_regex(cells, f"^{_build_grouped_pattern(grouping, style.decimal_mark)}$")
    cells = pc.if_else(is_grouped, pc.replace_substring_regex(cells, grouping, ""), cells)
    cells = pc.replace_substring(cells, ",", ".")
    for word, digit in _BOOLEAN_DIGITS.items():
        cells = pc.if_else(pc.equal(cells, word), digit, cells)
    readable = pc.match_substring_regex(cells, f"^{_PLAIN_NUMBER}$")
    numbers = pc.cast(pc.if_else(readable, cells, "nan"), "float64")
    return np.asarray(numbers), ~np.asarray(pc.or_(readable, is_empty))


def _select_evidence(cells: Sequence[str]) -> set[str]:
    """Return the distinct `cells`. Of plain numbers, return only the one that best shows the decimal mark."""
    if not _PLAIN_COLUMN.fullmatch("\n".join(cells)):
        return set(cells)
    marked_cells = [cell for cell in cells if "." in cell]
    is_grouped = re.compile(_build_grouped_pattern("[.]", ",")).fullmatch
    return set(islice(chain(filterfalse(is_grouped, marked_cells), marked_cells), 1))


def _match_number(cell: str) -> re.Match[str] | None:
    return _FORMATTED_NUMBER.fullmatch(unicodedata.normalize("NFKC", cell).lower().removesuffix(";"))


def _build_grouped_pattern(grouping: str, decimal_mark: str) -> str:
    return rf"[+−-]?[1-9]\d{{0,2}}(?:{grouping}\d{{3}})+(?:[{decimal_mark}]\d*)?"


def _detect_decimal_mark(cells: Sequence[str]) -> str:
    """Return the mark that `cells` use where it cannot be a thousands separator, or "" if there is none."""
    votes: Counter[str] = Counter()
    for mark, other in _OTHER_MARK.items():
        thousands = re.compile(_build_grouped_pattern(f"[{mark}]", other))
        votes[mark] += sum(mark in cell and not thousands.fullmatch(cell) for cell in cells)
        votes[other] += sum(cell.count(mark) > 1 for cell in cells)
    return votes.most_common(1)[0][0] if votes.total() else ""


def _get_default_decimal_mark(cells: Sequence[str], separator: str) -> str:
    if separator == ";":
        return "." if any("." in cell for cell in cells) else ","
    if ambiguous := sorted(cell for cell in cells if "," in cell):
        raise TeasenseError(
            f"the comma in {ambiguous[0]!r} may mark decimals or thousands: "
            "save the file with decimal points and no thousands separators"
        )
    return "."
