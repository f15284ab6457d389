"""InfluxDB's CSV, with or without annotations. Each of a result's tables may have its own header."""

__lazy_modules__ = ["pyarrow", "pyarrow.compute"]

import re
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from teasense.core.errors import TeasenseError
from teasense.formats.csv_recording import CsvRecording
from teasense.formats.read_options import ReadOptions
from teasense.formats.tables.header import classify_column
from teasense.formats.tables.layout import MAX_COLUMNS
from teasense.formats.tables.roles import TIME
from teasense.formats.tables.stated_header import StatedHeader
from teasense.formats.tables.table import Table
from teasense.formats.tables.text import TextChunk, read_chunks

MAX_HEADER_COUNT = 256  # Distinct headers: one for each set of tags.
_ANNOTATIONS = ("#group", "#datatype", "#default")
_ANNOTATION_LINE = re.compile(r'(?m)^"?#(?:group|datatype|default)\b.*')
_HEADER_LINE = re.compile(r"(?m)^((?=.*?\bresult\b)(?=.*?\btable\b).*)")
_EXCLUDED = {"result": "query result", "table": "query result", "_start": TIME, "_stop": TIME}
_MAX_HEADER_ROW = 20


def open_influxdb(table: Table, options: ReadOptions) -> CsvRecording | None:
    rows = table.head[:_MAX_HEADER_ROW]
    annotations = [i for i, row in enumerate(rows) if row.cells[0] in _ANNOTATIONS]
    header_rows = [row for row in rows if {"result", "table", "_time"} <= set(row.cells)] or [
        row
        for row in rows[annotations[0] if annotations else len(rows) :]
        if row.cells[0] not in _ANNOTATIONS
    ]
    if not header_rows:
        return None
    first = header_rows[0]
    headers = {first.cells: None}
    for chunk in read_chunks(table.path):
        if "result" in chunk.text:
            headers |= dict.fromkeys(map(table.split_line, set(_HEADER_LINE.findall(chunk.text))))
    names = first.cells + tuple(sorted({name for cells in headers for name in cells} - set(first.cells)))
    if len(headers) > MAX_HEADER_COUNT or len(names) > MAX_COLUMNS:
        message = f"an InfluxDB result has at most {MAX_HEADER_COUNT} headers and {MAX_COLUMNS} columns"
        raise TeasenseError(message, table.path)
    # Added columns are tags, like the text columns of the first table.
    body = [row for row in table.head if row.line > first.line]
    excluded = {i: _EXCLUDED[name] for i, name in enumerate(names) if name in _EXCLUDED}
    keys = [
        i
        for i, name in enumerate(names)
        if name
        and name not in (*_EXCLUDED, "_time", "_value")
        and ("_value" in names or classify_column(body, i) == "text")
    ]
    header = StatedHeader(first.line + 1, names, excluded, keys)
    read_text = partial(_read_rows, table=table, names=names)
    return CsvRecording(table.path, options, Table(table.path, read_text, stated_header=header))


def _read_rows(path: Path, table: Table, names: Sequence[str]) -> Iterator[TextChunk]:
    """Yield the rows with the columns `names`. Annotations and headers become empty lines."""
    section_names = names
    for chunk in read_chunks(path):
        sections = _HEADER_LINE.split(_ANNOTATION_LINE.sub("", chunk.text))
        for i, section in enumerate(sections):
            if i % 2:
                section_names, sections[i] = table.split_line(section), ""
            elif section_names != names:
                sections[i] = _reorder_columns(section, section_names, names, table.separator)
        yield chunk.replace_text("".join(sections))


def _reorder_columns(text: str, old_names: Sequence[str], names: Sequence[str], separator: str) -> str:
    cell = f'(?:"(?:[^"]|"")*"|[^"{separator}]*)'
    pattern = re.escape(separator).join(f"(?P<c{i}>{cell})" for i in range(len(old_names)))
    lines = pa.array(text.split("\n"))
    groups = pc.extract_regex(lines, f"^{pattern}$")
    columns = [pc.struct_field(groups, old_names.index(name)) if name in old_names else "" for name in names]
    invalid_rows = pc.if_else(pc.equal(lines, ""), "", "?")  # Counted as rows with too few cells.
    return "\n".join(pc.coalesce(pc.binary_join_element_wise(*columns, separator), invalid_rows).to_pylist())
