"""Locates a recording's header among titles and notes, and parses the column names."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice
from typing import Literal

from teasense.core.errors import TeasenseError
from teasense.formats.tables.datetimes import is_date, is_time_of_day
from teasense.formats.tables.numbers import is_missing, is_number
from teasense.formats.tables.table import Row

type CellKind = Literal["empty", "number", "date", "time of day", "text"]

_VALUE_KINDS = ("number", "date", "time of day")
_BRACKETED = re.compile(r"(.*?)[ _]*[(\[]([^()\[\]]*)[)\]]")
_NO_UNIT = r"no[_ ]?units?|unitless|none|n/?a"
_UNIT = re.compile(
    r"[(\[].*[)\]]|.*[/°%^].*|[mμunkh]?(s|g|m|v|a|t|pa|hz|w)|sec|deg\w?|dps|lux|lx|pp[mb]|db|c|-"
    rf"|{_NO_UNIT}|counts?|raw|adc|bpm|rpm|rad|[mk]?ohms?|m?bar|psi|mmhg|cm|f|k|deg [cf]"
    r"|(?:milli|micro)?(?:seconds?|volts?)|msecs?|degrees?|celsius|percent|ticks|hh:mm.*|.*yyyy.*"
)
_KIND_SAMPLE_ROWS = 30
_ZERO_DIGITS = str.maketrans("123456789", "0" * 9)


@dataclass(frozen=True)
class Column:
    """`name` is case-folded, and empty if the file has none. `title` is its channel name."""

    index: int
    name: str
    unit: str
    kind: CellKind

    @property
    def title(self) -> str:
        return self.name.replace(" ", "_") or f"column_{self.index + 1}"

    @property
    def words(self) -> list[str]:
        return re.findall(r"[^\W_]+", self.name)


@dataclass(frozen=True)
class Header:
    """The columns, and the `body`: the rows of the head from `first_line` on."""

    line: int | None
    first_line: int
    columns: tuple[Column, ...]
    body: tuple[Row, ...]


def _strip_brackets(unit: str) -> str:
    return unit.strip("()[]-") if unit.startswith(("(", "[", "-")) else unit


def split_name_and_unit(cell: str) -> tuple[str, str]:
    """Return a column's name, normalised to match across files, and the unit in its brackets."""
    text = " ".join(unicodedata.normalize("NFKC", cell).lstrip("#\ufeff").removesuffix(";").split())
    text = "".join(filter(str.isprintable, text))
    bracketed = _BRACKETED.fullmatch(text)
    if bracketed and bracketed[1] and not bracketed[2].isdigit():  # In acc[0], the brackets hold no unit.
        return bracketed[1].casefold(), bracketed[2].strip()
    return text.casefold(), ""


def classify_cell(cell: str) -> CellKind:
    return _classify_pattern(cell.translate(_ZERO_DIGITS))


@lru_cache(maxsize=256)
def _classify_pattern(cell: str) -> CellKind:
    """A kind does not depend on the values of digits, so a column has few distinct patterns to classify."""
    if is_missing(cell):
        return "empty"
    if is_date(cell):
        return "date"
    if is_number(cell):
        return "number"
    return "time of day" if is_time_of_day(cell) else "text"


def classify_column(rows: Sequence[Row], index: int) -> CellKind:
    cells = islice(filter(None, (row.get_cell(index) for row in reversed(rows))), _KIND_SAMPLE_ROWS)
    kinds = Counter(kind for kind in map(classify_cell, cells) if kind != "empty")
    return max(kinds, key=lambda kind: (kinds[kind], kind != "text"), default="empty")


def find_header(head: Sequence[Row]) -> Header | None:
    """Return the header, or None if no row of `head` has readings."""
    sample_rows = [row for row in head if any(classify_cell(cell) in _VALUE_KINDS for cell in row.cells)]
    sample_rows = sample_rows[len(sample_rows) // 2 :]
    if not sample_rows:
        return None
    width = Counter(len(row.cells) for row in sample_rows).most_common(1)[0][0]
    value_indices = [i for i in range(width) if classify_column(sample_rows, i) in _VALUE_KINDS]
    first_data_index = next((i for i, row in enumerate(head) if _has_readings(row, value_indices)), None)
    if first_data_index is None:
        return None
    header_index = _find_header_index(head[:first_data_index], value_indices)
    if header_index is None:
        names, start = [("", "")] * width, first_data_index
    else:
        names, start = _parse_names(head[:first_data_index], header_index, width)
        if value_indices[-1] >= len(head[header_index].cells):
            names = _add_row_number_column(names, head[header_index], head[start:])
    body = tuple(head[start:])
    columns = tuple(Column(i, *name, classify_column(body, i)) for i, name in enumerate(names))
    return Header(None if header_index is None else head[header_index].line, body[0].line, columns, body)


def build_header(cells: Sequence[str], body: Sequence[Row]) -> Header:
    """Return the header whose names and units are `cells`, for the rows `body`."""
    columns = (
        Column(i, *split_name_and_unit(cell), classify_column(body, i)) for i, cell in enumerate(cells)
    )
    return Header(body[0].line - 1 or None, body[0].line, tuple(columns), tuple(body))


def _add_row_number_column(
    names: list[tuple[str, str]], header: Row, body: Sequence[Row]
) -> list[tuple[str, str]]:
    """Add the row-number column that R omits from its header. Any other short header is an error."""
    is_numbered = [row.get_cell(0) for row in body] == [str(i + 1) for i in range(len(body))]
    if is_numbered and len(names) == len(header.cells) + 1:
        return [("", ""), *names[:-1]]
    message = (
        f"the header has {len(header.cells)} cells and the rows have {len(names)}: "
        "name every column, and separate numbers that have decimal commas with semicolons"
    )
    raise TeasenseError(message, line=header.line)


def _has_readings(row: Row, value_indices: Sequence[int]) -> bool:
    kinds = [classify_cell(row.get_cell(i)) for i in value_indices]
    has_enough_values = sum(kind in _VALUE_KINDS for kind in kinds) >= min(2, len(value_indices))
    return (
        bool(value_indices)
        and has_enough_values
        and "text" not in kinds
        and len(row.cells) > value_indices[-1]
    )


def is_units_row(row: Row) -> bool:
    cells = [unicodedata.normalize("NFKC", cell).lower() for cell in row.cells if cell]
    return 2 * sum(
        _UNIT.fullmatch(cell) is not None and not split_name_and_unit(cell)[1] for cell in cells
    ) > len(cells)


def _find_header_index(preamble: Sequence[Row], value_indices: Sequence[int]) -> int | None:
    """Return the index of the row that names the most value columns. Ties go to the last non-unit row."""

    def rank_row(header_index: int) -> tuple[int, int, bool, bool, int]:
        cells = [preamble[header_index].get_cell(i) for i in value_indices]
        word_count = sum(classify_cell(cell) == "text" and any(map(str.isalnum, cell)) for cell in cells)
        # As in time,0,1,2.
        is_numbered = all(cell.isdigit() for cell in cells[1:]) and header_index == len(preamble) - 1
        named_count = len(cells) if word_count and is_numbered else word_count
        return (
            2 * named_count > len(value_indices),
            named_count,
            not is_units_row(preamble[header_index]),
            len(set(cells)) == len(cells),  # A row of types or of processing steps repeats its words.
            header_index,
        )

    best = max(map(rank_row, range(len(preamble))), default=None)
    return best[-1] if best and best[0] else None


def _parse_names(preamble: Sequence[Row], header_index: int, width: int) -> tuple[list[tuple[str, str]], int]:
    """Return each column's name and unit, and the index of the first row after them."""
    names = [
        split_name_and_unit(preamble[header_index].get_cell(i))
        for i in range(max(width, len(preamble[header_index].cells)))
    ]
    stated_names = [name for name, _ in names if name]
    if header_index and len(set(stated_names)) < len(
        stated_names
    ):  # A row of groups, as in acc,,,gyro,, over x,y,z,x,y,z.
        group = ""
        for i, (name, unit) in enumerate(names):
            group = split_name_and_unit(preamble[header_index - 1].get_cell(i))[0] or group
            names[i] = (f"{group} {name}".strip() if stated_names.count(name) > 1 else name, unit)
    if header_index + 1 < len(preamble) and is_units_row(preamble[header_index + 1]):
        units = [_strip_brackets(preamble[header_index + 1].get_cell(i)) for i in range(len(names))]
        units = ["" if re.fullmatch(_NO_UNIT, unit.lower()) else unit for unit in units]
        return [
            (name, unit or row_unit) for (name, unit), row_unit in zip(names, units, strict=True)
        ], header_index + 2
    return names, header_index + 1
