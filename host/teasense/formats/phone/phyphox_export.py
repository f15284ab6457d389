"""Reads phyphox's CSV export. Columns are identified by unit and axis, since titles may be translated.

phyphox gives Android's signs on both platforms. Its time is the experiment's, which omits pauses.
"""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from teasense.formats.phone import quantities
from teasense.formats.phone.quantities import STANDARD_GRAVITY, Quantity, Series, create_series
from teasense.formats.phone.tables import ExportContent, Member, is_time_title, read_columns, sort_series
from teasense.formats.tables.numbers import is_missing, is_number
from teasense.formats.tables.table import Table
from teasense.formats.tables.timeline import is_valid_time

_TITLE = re.compile(r"(.*?)\s*[(\[]([^()\[\]]*)[)\]]")
_BRACKETS = str.maketrans("（）", "()")
_AXIS = re.compile(r"(?<![a-z])[xyz](?![a-z])")
_LINEAR = re.compile(r"lin[eé]|without|ohne")
_GRAVITY = re.compile(r"grav|schwer")
# By unit, after NFKC normalisation, in lower case and without `^`.
_QUANTITIES = {
    "m/s2": quantities.ACCELERATION,
    "rad/s": quantities.ROTATION,
    "μt": quantities.MAGNETIC_FIELD,
    "ut": quantities.MAGNETIC_FIELD,
    "hpa": quantities.PRESSURE,
    "lx": quantities.LIGHT,
    "lux": quantities.LIGHT,
    "cm": quantities.PROXIMITY,
}


class _Column(NamedTuple):
    number: int
    title: str
    name: str
    unit: str

    @property
    def is_time(self) -> bool:
        return bool(self.unit) and is_time_title(self.title)

    @property
    def unit_key(self) -> str:
        return unicodedata.normalize("NFKC", self.unit).lower().replace("^", "")


def has_time_column(table: Table) -> bool:
    return any(column.is_time for column in _parse_header(table))


def read_export(members: Mapping[str, Member]) -> ExportContent:
    content = ExportContent()
    for member in members.values():
        with member.open_table() as table:
            if table is None:
                content.ignored[member.name] = "has no readings"
            elif not has_time_column(table) or any(c.unit == "°" for c in _parse_header(table)):
                content.ignored[member.name] = "not a supported sensor"  # A spectrum, location or attitude.
            else:
                _read_table(table, member.name, content)
    order = [quantities.ACCELERATION, quantities.ROTATION, quantities.LINEAR_ACCELERATION]
    content.sensors = {q: content.sensors[q] for q in (*order, *content.sensors) if q in content.sensors}
    return content


def _parse_header(table: Table) -> list[_Column]:
    matches = ((title, _TITLE.fullmatch(title.translate(_BRACKETS))) for title in table.head[0].cells)
    return [
        _Column(index, title, (match[1] if match else title).casefold(), match[2] if match else "")
        for index, (title, match) in enumerate(matches)
    ]


def _read_table(table: Table, file_name: str, content: ExportContent) -> None:
    """A column's time is the nearest time column on its left. Short columns are padded with NaN."""
    columns = _parse_header(table)
    for column in [column for column in columns if not column.is_time]:
        cells = (row.get_cell(column.number) for row in table.head[1:])
        if (texts := [cell for cell in cells if not is_missing(cell)]) and not any(map(is_number, texts)):
            content.ignored[f"{file_name}: {column.title}"] = "text"
            columns.remove(column)
    numbers = read_columns(table, [column.number for column in columns], file_name, content.skipped)
    columns = [column._replace(number=index) for index, column in enumerate(columns)]
    time_index = next(column.number for column in columns if column.is_time)
    groups: dict[tuple[int, str, str], list[_Column]] = {}
    for column in columns:
        if column.is_time:
            time_index = column.number
        elif column.title:
            groups.setdefault((time_index, _AXIS.sub("", column.name), column.unit), []).append(column)
    for (time_index, _, _), group in groups.items():
        group.sort(key=lambda column: column.name)
        times = np.where(is_valid_time(numbers[:, time_index]), numbers[:, time_index], np.nan)
        for part in [group] if _is_vector(group) else [[column] for column in group]:
            series = create_series(times, numbers[:, [column.number for column in part]])
            quantity = _identify_quantity(part, series, file_name) if len(series) else None
            if quantity and quantity not in content.sensors:
                content.sensors[quantity] = sort_series(series, file_name, content.skipped)
            else:
                reason = "repeats another sensor" if len(series) else "has no readings"
                content.ignored |= {f"{file_name}: {column.title}": reason for column in part}


def _is_vector(columns: Sequence[_Column]) -> bool:
    return [_AXIS.findall(column.name) for column in columns] == [["x"], ["y"], ["z"]]


def _identify_quantity(columns: Sequence[_Column], series: Series, file_name: str) -> Quantity | None:
    """Return None for the magnitude of a vector. An unknown quantity keeps its title and unit."""
    first, is_vector = columns[0], len(columns) == 3
    quantity = _QUANTITIES.get(first.unit_key)
    if quantity and quantity.is_vector and not is_vector and not _AXIS.search(first.name):
        return None
    if quantity is None or quantity.is_vector != is_vector:
        name = _AXIS.sub("", first.name) if is_vector else first.name
        words = re.findall(r"\w+", name) or re.findall(r"\w+", file_name.casefold())[:-1]
        return Quantity("_".join(words) or "value", first.unit, is_vector)
    if quantity is not quantities.ACCELERATION:
        return quantity
    text = f"{file_name.casefold()} {first.name}"
    is_weightless = "accelerat" not in text and series.get_median_norm() < STANDARD_GRAVITY / 2
    if _LINEAR.search(text) or is_weightless:
        return quantities.LINEAR_ACCELERATION
    return quantities.GRAVITY if _GRAVITY.search(text) else quantity
