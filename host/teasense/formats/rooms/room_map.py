"""Reads a room map: a CSV file with the columns sensor and room."""

import re
import unicodedata
from itertools import dropwhile
from os import PathLike

from teasense.core.errors import TeasenseError
from teasense.core.labels import FORMULA_PREFIXES, RESERVED_NAMES
from teasense.core.room_names import get_room_key, validate_room_name
from teasense.core.text_format import escape_controls
from teasense.formats.tables.numbers import is_missing
from teasense.formats.tables.table import ColumnSelection, Table

MAX_ROWS = 10_000  # A map may list every entity of a large installation, binary or not.
_SENSOR_TITLES = ("sensor", "sensors", "sensor id", "sensor name", "entity", "entity id", "device")
_ROOM_TITLES = ("room", "rooms", "room name", "area", "location", "place")


def get_sensor_key(name: str) -> str:
    """Return a key that ignores letter case and Unicode normalisation form."""
    return unicodedata.normalize("NFKC", escape_controls(name)).casefold()


def read_rooms(path: str | PathLike[str]) -> dict[str, str]:
    """Return rooms by `get_sensor_key`, each in its first spelling. Empty and reserved names are omitted."""
    table = Table(path)
    selection = _select_columns(table)
    rooms: dict[str, str] = {}
    spellings: dict[str, str] = {}
    row_count = 0
    for block in table.iter_blocks(selection):
        row_count += len(block.lines)
        if row_count > MAX_ROWS:
            raise TeasenseError(f"a room map has at most {MAX_ROWS:,} rows", path)
        if len(block.ragged_lines):
            raise TeasenseError("this row needs one sensor and one room", path, int(block.ragged_lines[0]))
        columns = (
            map(_unescape_formula, block.texts[column].to_pylist()) for column in selection.text_indices
        )
        for line, sensor, room in zip(block.lines.tolist(), *columns, strict=True):
            if sensor and not is_missing(room) and room.casefold() not in RESERVED_NAMES:
                try:
                    room = validate_room_name(re.sub(r"[\t\r\n]", " ", room))
                except TeasenseError as error:
                    raise TeasenseError(f"invalid room for {sensor!r}: {error.cause}", path, line) from None
                room = spellings.setdefault(get_room_key(room), room)
                if (previous_room := rooms.setdefault(get_sensor_key(sensor), room)) != room:
                    raise TeasenseError(f"{sensor!r} is in both {previous_room!r} and {room!r}", path, line)
    return rooms


def _select_columns(table: Table) -> ColumnSelection:
    for row in table.head:
        titles = [cell.lower().replace("_", " ") for cell in row.cells]
        sensors = [i for i, title in enumerate(titles) if title in _SENSOR_TITLES]
        rooms = [i for i, title in enumerate(titles) if title in _ROOM_TITLES]
        if sensors and rooms:
            return ColumnSelection(row.line + 1, len(titles), text_indices=(sensors[0], rooms[0]))
    rows = list(dropwhile(lambda row: len(row.cells) == 1, table.head))  # Without a title.
    if rows and all(len(row.cells) == 2 for row in rows):
        return ColumnSelection(rows[0].line, 2, text_indices=(0, 1))
    raise TeasenseError("a room map needs the columns sensor and room", table.path, table.head[0].line)


def _unescape_formula(cell: str) -> str:
    """Remove the apostrophe that stops a spreadsheet from evaluating `cell`."""
    cell = cell.strip()
    return cell[1:] if cell.startswith(tuple("'" + start for start in FORMULA_PREFIXES)) else cell
