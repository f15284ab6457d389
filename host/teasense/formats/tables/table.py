"""Reads a delimited file as rows and columns with line numbers, without interpreting the columns."""

__lazy_modules__ = ["clevercsv", "pyarrow", "pyarrow.compute", "pyarrow.csv"]

import csv
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from os import PathLike
from pathlib import Path
from typing import Any

import clevercsv
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as arrow_csv
from numpy.typing import NDArray

from teasense.core.errors import TeasenseError
from teasense.formats.tables.numbers import NumberStyle, detect_number_styles, parse_numbers
from teasense.formats.tables.stated_header import StatedHeader
from teasense.formats.tables.text import ParquetChunk, TextChunk, read_chunks
from teasense.formats.tables.typed_rows import convert_typed_rows

HEAD_ROW_COUNT = 200  # Enough for a logger's preamble and a sample of the rows below it.
_HEAD_CHARACTERS = 1 << 18  # Four of the longest lines.
_DIALECT_SAMPLE_CHARACTERS = 2048  # Dialect detection is worse than linear in its sample.
_SEPARATORS = "\t;|,"  # Commas last: where another is as regular, the commas mark decimals.
_SPACES = " "  # As a separator: any run of blanks.
_ARROW_NULL_VALUES = ["", "NA", "N/A", "n/a", "null", "None"]  # Need no string parsing.
_TERMINATOR = re.compile(r";[ \t]*+\n")
_MAX_CACHED_BYTES = 1 << 16  # A file this short is parsed once, for both its layout and its rows.
_MAX_CELL_LINES = 20  # A quote that is open for longer is treated as unmatched.


type ChunkReader = Callable[[Path], Iterator[TextChunk]]
type _Columns = tuple[dict[int, NDArray[np.float64]], dict[int, Any]]  # numbers and texts, by index


@dataclass(frozen=True)
class Row:
    line: int
    cells: tuple[str, ...]

    def get_cell(self, column: int) -> str:
        return self.cells[column] if column < len(self.cells) else ""


@dataclass(frozen=True)
class ColumnSelection:
    """The columns to read, by index, from the rows of `width` cells that begin at `first_line`."""

    first_line: int
    width: int
    number_styles: Mapping[int, NumberStyle] = field(default_factory=dict)
    text_indices: Sequence[int] = ()
    is_dictionary_encoded: bool = False  # The last text column is a dictionary array.
    float32_indices: Sequence[int] = field(default=(), compare=False)  # The reader rounds them to float32.

    @property
    def decimal_mark(self) -> str:
        """The first number column's. A column with another mark, or with a unit, is parsed from text."""
        return next((style.decimal_mark for style in self.number_styles.values()), ".")


@dataclass(frozen=True, eq=False)
class RowBlock:
    """Consecutive rows. A number is NaN where its cell is empty or `unreadable`; texts are Arrow arrays."""

    lines: NDArray[np.int64]
    numbers: Mapping[int, NDArray[np.float64]]
    texts: Mapping[int, Any]
    unreadable: NDArray[np.bool_]  # Rows with other text where a number belongs.
    ragged_lines: NDArray[np.int64]  # Skipped for having too few or too many cells.
    progress: float


class Table:
    """A delimited file. A reader derives a `ColumnSelection` from the rows in `head`, then streams it.

    `read_text` may rewrite the file's lines. The table begins at `first_line`, or where `stated_header` says.
    """

    def __init__(
        self,
        path: str | PathLike[str],
        read_text: ChunkReader = read_chunks,
        first_line: int = 1,
        stated_header: StatedHeader | None = None,
        separator: str | None = None,
    ) -> None:
        self.path, self.stated_header, self._read_text = Path(path), stated_header, read_text
        self._has_terminators = False
        self._cached_block: tuple[bytes, ColumnSelection, RowBlock] | None = None
        first_line = stated_header.first_line if stated_header else first_line
        text = next((chunk.text for chunk in self._iter_chunks(first_line)), "")[:_HEAD_CHARACTERS]
        self.head_text = text = text[: text.rfind("\n") + 1]
        lines = _get_head_lines(text, first_line)
        if _has_terminators([line for _, line in lines]):
            self._has_terminators, text = True, _TERMINATOR.sub("\n", text)
            lines = _get_head_lines(text, first_line)
        self.separator = separator or _find_separator([line for _, line in lines])
        if '"' in text:
            lines = _get_head_lines(_unwrap_cells(text, self.separator), first_line)
        rows = [Row(number, self.split_line(line)) for number, line in lines]
        self.head = [row for row in rows if any(row.cells)]
        if not self.head:
            raise TeasenseError(
                "the file is empty" if first_line == 1 else "no rows follow the header", self.path
            )

    def detect_number_styles(self, rows: Sequence[Row], columns: Sequence[int]) -> dict[int, NumberStyle]:
        styles = detect_number_styles([[row.get_cell(i) for row in rows] for i in columns], self.separator)
        return dict(zip(columns, styles, strict=True))

    def iter_blocks(self, selection: ColumnSelection) -> Iterator[RowBlock]:
        for index, chunk in enumerate(self._iter_chunks(selection.first_line)):
            if index or len(chunk.utf8) > _MAX_CACHED_BYTES:
                yield self._parse_block(chunk, selection)
                continue
            if self._cached_block is None or self._cached_block[:2] != (chunk.utf8, selection):
                self._cached_block = chunk.utf8, selection, self._parse_block(chunk, selection)
            yield self._cached_block[2]

    def sample_blocks(
        self, selection: ColumnSelection, needs_all_rows: Callable[[RowBlock], bool]
    ) -> Iterator[RowBlock]:
        """Yield the first block, then each block's first and last row only, unless `needs_all_rows`."""
        for index, chunk in enumerate(self._iter_chunks(selection.first_line)):
            if index and chunk.line_count > 2:
                end_rows = self._parse_block(chunk.select_end_lines(), selection)
                if len(end_rows.lines) == 2 and not needs_all_rows(end_rows):
                    end_rows.lines[1] += chunk.line_count - 2
                    yield end_rows
                    continue
            yield self._parse_block(chunk, selection)

    def _iter_chunks(self, first_line: int) -> Iterator[TextChunk]:
        for chunk in self._read_text(self.path):
            if self._has_terminators:
                chunk = chunk.replace_text(_TERMINATOR.sub("\n", chunk.text))
            skipped_count = first_line - chunk.first_line
            if skipped_count <= 0:
                yield chunk
            elif skipped_count < chunk.line_count:
                text = chunk.text.split("\n", skipped_count)[-1]
                yield TextChunk(text, first_line, chunk.line_count - skipped_count, chunk.progress)

    def split_line(self, line: str) -> tuple[str, ...]:
        if self.separator == _SPACES:
            line = " ".join(line.split())
        if line and '"' not in line:
            return tuple(map(str.strip, line.split(self.separator)))
        return tuple(
            map(str.strip, next(csv.reader([line], delimiter=self.separator, skipinitialspace=True)))
        )

    def _parse_block(self, chunk: TextChunk, selection: ColumnSelection) -> RowBlock:
        lines = np.arange(chunk.first_line, chunk.first_line + chunk.line_count)
        ragged, unreadable = lines[:0], np.zeros(len(lines), bool)
        if isinstance(chunk, ParquetChunk) and (typed_columns := self._read_typed_columns(chunk, selection)):
            return RowBlock(lines, *typed_columns, unreadable, ragged, chunk.progress)
        columns = (
            None if self.separator == _SPACES else self._read_arrow_table(chunk.utf8, selection, typed=True)
        )
        if (
            columns is None
            or len(columns) != len(lines)
            or _needs_repair(chunk.text, self.separator, columns)
        ):
            text, is_valid, is_ragged = _repair_rows(chunk.text, self.separator, selection)
            lines, ragged = lines[is_valid], lines[is_ragged]
            columns = self._read_arrow_table(text.encode(), selection, typed=True)
            if columns is None:
                columns = self._read_arrow_table(text.encode(), selection, typed=False)
        numbers, unreadable = {}, unreadable[: len(lines)]
        for i, style in selection.number_styles.items():
            column = columns[str(i)]
            if column.type == "string":
                numbers[i], is_unreadable = parse_numbers(column, self._refine_style(column, style))
                unreadable |= is_unreadable
            else:
                numbers[i] = column.to_numpy()
        texts = {i: columns[str(i)] for i in selection.text_indices}
        return RowBlock(lines, numbers, texts, unreadable, ragged, chunk.progress)

    def _read_typed_columns(self, chunk: ParquetChunk, selection: ColumnSelection) -> _Columns | None:
        """Return the numbers and texts of `chunk`, unless `selection` needs them parsed from text."""
        styles = selection.number_styles
        is_aligned = (self.separator, selection.width) == (",", chunk.table.num_columns)
        if not is_aligned or selection.is_dictionary_encoded or {*styles.values()} - {NumberStyle(".")}:
            return None
        return convert_typed_rows(chunk.table, styles, selection.text_indices, selection.float32_indices)

    def _refine_style(self, cells: Any, style: NumberStyle) -> NumberStyle:
        """Detect the decimal mark from `cells` if the head contained only integers."""
        if not style.is_guessed:
            return style
        marked_cells = cells.filter(pc.match_substring_regex(cells, "[.,]"))[:HEAD_ROW_COUNT].to_pylist()
        detected = detect_number_styles([[cell.strip() for cell in marked_cells]], self.separator)[0]
        return replace(style, decimal_mark=detected.decimal_mark)

    def _read_arrow_table(self, utf8: bytes, selection: ColumnSelection, typed: bool) -> Any:
        """Return an Arrow table, or None if a row is invalid. If `typed`, Arrow converts plain numbers."""
        mark = selection.decimal_mark
        types = {
            str(i): pa.float64() if typed and style == NumberStyle(mark) else pa.string()
            for i, style in selection.number_styles.items()
        } | {str(i): pa.string() for i in selection.text_indices}
        if selection.is_dictionary_encoded:
            types[str(selection.text_indices[-1])] = pa.dictionary(pa.int32(), pa.string())
        data = utf8 or b"\n"
        names = [str(i) for i in range(selection.width)]
        try:
            return arrow_csv.read_csv(
                pa.BufferReader(data),
                arrow_csv.ReadOptions(use_threads=False, block_size=len(data) + 1, column_names=names),
                arrow_csv.ParseOptions(delimiter=self.separator),
                arrow_csv.ConvertOptions(
                    check_utf8=False,
                    null_values=_ARROW_NULL_VALUES,
                    column_types=types,
                    include_columns=list(types),
                    decimal_point=mark,
                ),
                pa.system_memory_pool(),  # Arrow's own pool retains tens of megabytes.
            )
        except pa.ArrowInvalid:
            return None


def _has_terminators(lines: Sequence[str]) -> bool:
    """Return whether comma-separated rows end in a semicolon. `0,5;` alone is a decimal comma."""
    rows = [line for line in lines if line.rstrip().endswith(";") and line.count(";") == 1 and "," in line]
    return 2 * len(rows) > len(lines) and not all(re.fullmatch(r"-?\d+,\d+;\s*", row) for row in rows)


def _get_head_lines(text: str, first_line: int) -> list[tuple[int, str]]:
    lines = enumerate(text.split("\n"), first_line)
    return list(islice(((number, line) for number, line in lines if line.strip()), HEAD_ROW_COUNT))


def _find_separator(lines: Sequence[str]) -> str:
    """Detect the separator from the last lines of the head, which are the least likely to be a title."""
    line_count = max(2, _DIALECT_SAMPLE_CHARACTERS // max(map(len, lines), default=1))
    sample = "\n".join(line[:_DIALECT_SAMPLE_CHARACTERS] for line in lines[-line_count:]).replace("\0", "")
    candidates = [mark for mark in _SEPARATORS if 2 * sample.count(mark) > sample.count("\n")]
    dialect = clevercsv.Sniffer().detect(sample, candidates) if len(candidates) > 1 else None
    return str(dialect.delimiter) if dialect and dialect.delimiter else [*candidates, _SPACES][0]


def _needs_repair(text: str, separator: str, columns: Any) -> bool:
    """Return whether rows that Arrow accepted may be blank, or have quotes that it parsed as text."""
    if '"' in text and f'{separator} "' in text:
        return True
    if any(column.type == "double" and not column.null_count for column in columns.columns):
        return False
    # Blank cells sort first, and the minimum is much faster than a text search.
    if any(c.type == "string" and (pc.min(c).as_py() or "") > '"' for c in columns.columns):
        return False
    return re.search(f'\n[ "{separator}]*\n', "\n" + text) is not None


def _unwrap_cells(text: str, separator: str) -> str:
    """Join each row with line breaks in quoted cells into one line, padded to preserve line numbers."""
    delimiter, content = re.escape(separator), r'(?:[^"\n]|"")*+'
    wrapped = rf'(?<![^\n{delimiter}])"{content}(?:\n{content}){{1,{_MAX_CELL_LINES}}}+"(?![^\n{delimiter}])'
    rest_of_row = rf"(?:{wrapped}|[^\n])*+"
    return re.sub(wrapped + rest_of_row, lambda m: m[0].replace("\n", " ") + "\n" * m[0].count("\n"), text)


def _repair_rows(
    text: str, separator: str, selection: ColumnSelection
) -> tuple[str, NDArray[np.bool_], NDArray[np.bool_]]:
    """Return text with one complete row per line, and masks of the included and of the ragged lines."""
    has_quotes = '"' in text
    lines = pa.array((_unwrap_cells(text, separator) if has_quotes else text).split("\n")[:-1], pa.string())
    if separator == _SPACES:
        lines = pc.binary_join(pc.utf8_split_whitespace(pc.utf8_trim_whitespace(lines)), _SPACES)
    unquoted = lines
    if has_quotes:
        delimiter = f"[{separator}]"
        lines = pc.replace_substring_regex(lines, f'(^|{delimiter}) +"', r'\1"')
        cell = f'(?:"(?:[^"]|"")*" *|[^"{separator}]*)'
        is_well_quoted = pc.match_substring_regex(lines, f"^{cell}(?:{delimiter}{cell})*$")
        lines = pc.if_else(is_well_quoted, lines, pc.replace_substring(lines, '"', ""))
        unquoted = pc.replace_substring_regex(lines, '"[^"]*"', "q")
    padding = separator + " "
    cell_counts = np.asarray(pc.count_substring(unquoted, separator)) + 1
    filled_counts = np.asarray(pc.count_substring(pc.utf8_rtrim(unquoted, padding), separator)) + 1
    is_blank = np.asarray(pc.equal(pc.utf8_trim(lines, padding + '\t"\x1a'), ""))
    is_valid = (
        ~is_blank
        & (cell_counts > max([*selection.number_styles, *selection.text_indices]))
        & (filled_counts <= selection.width)
    )
    trailing_separators = pc.binary_repeat(separator, selection.width - filled_counts[is_valid])
    rows = pc.binary_join_element_wise(
        pc.utf8_rtrim(lines.filter(is_valid), padding), trailing_separators, ""
    )
    return "\n".join(rows.to_pylist()), is_valid, ~is_valid & ~is_blank
