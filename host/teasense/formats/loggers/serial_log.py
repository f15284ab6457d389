"""A sketch's output as a serial monitor or a terminal saves it, parsed as it is live (docs/sketches.md)."""

__lazy_modules__ = [
    "pyarrow",
    "pyarrow.compute",
    "pyarrow.csv",
    "teasense.protocol.sketch_columns",
    "teasense.protocol.sketch_nodes",
]

import io
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, pairwise
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as arrow_csv
from numpy.typing import NDArray

from teasense.core.errors import TeasenseError
from teasense.core.readings import Float64Array, Readings
from teasense.formats.csv_recording import CsvRecording, ParsedRows
from teasense.formats.read_options import ReadOptions
from teasense.formats.tables.datetimes import parse_elapsed, parse_wall_times
from teasense.formats.tables.stated_header import StatedHeader
from teasense.formats.tables.table import RowBlock, Table
from teasense.formats.tables.text import TextChunk, read_chunks
from teasense.protocol.sketch_columns import Columns, infer_columns, map_named_fields
from teasense.protocol.sketch_lines import (
    INVALID_LINES,
    MAX_LINE_SIZE,
    LineFormat,
    detect_line_formats,
    select_common_formats,
)
from teasense.protocol.sketch_nodes import fill_ids, find_named_id_column
from teasense.protocol.sketch_timing import RowTimestamper

_TIME_OF_DAY = r"\d\d?:\d\d?:\d\d?(?:[.,:]\d+)?(?: [AP]M)?"
_TIME = rf"(?:\d{{1,4}}[-/.]\d\d?[-/.]\d{{1,4}}[ T])?{_TIME_OF_DAY}(?:Z|[+-]\d\d:?\d\d)?"
# What each program writes before a line. The patterns are valid for both `re` and Arrow's RE2.
_PREFIXES = (
    rf"(?P<time>{_TIME}) ?-?> ?",  # The Arduino IDE, PlatformIO.
    rf"\[(?P<time>{_TIME})\]:? ?",  # Tera Term, minicom, tio.
    rf"\[(?P<time>\w{{3}} \w{{3}} +\d\d? {_TIME_OF_DAY} \d{{4}})\] ?",  # Tera Term before 4.96.
    rf"\[\d+ (?P<time>{_TIME_OF_DAY})\] ?",  # Tera Term's elapsed days and time.
    r"\[ *(?P<time>\d+\.\d+)(?: +\d+\.\d+)?\] ?",  # Seconds: grabserial.
)
# CoolTerm, `ts`, or the sketch's own clock.
_PLAIN_PREFIX = (
    rf"""(?:\{{?"?(?i:time|timestamp|date)"? ?[:=] ?"?)?(?P<time>{_TIME})"""
    r"""(?:[ \t]+[-|] |: |",|[ \t,;]+)"""
)
_COMMA_VALUES = re.compile(r"[-\d]+(?:, ?[-\d]+){2,},?|-?\d+(?:, ?-?\d+)*, ?-?\d+\.\d.*|-?\d+\.\d+, ?-?\d.*")
_COLOUR_CODE = r"\x1b\[[0-9;]*[A-Za-z]"
_DETECTION_LINES = 200
_SAMPLE_LINES = 2000  # Several seconds of a fast sketch.
_MIN_RISING_SHARE = 0.95  # Of a clock's steps. The others are restarts and damaged lines.
_MIN_RETIMED_RATE_HZ = 10.0  # Slower lines do not share a USB transfer.


@dataclass(frozen=True)
class _LogFormat:
    prefix: str  # Empty if the lines have no timestamp.
    columns: Columns
    id_index: int | None  # Of the column that identifies the node.

    def read_rows(self, path: Path) -> Iterator[TextChunk]:
        """Yield the log as CSV, line for line. A line that is not readings becomes a single cell."""
        pending: list[str] = []  # The lines of an incomplete cycle.
        node_id = np.nan
        for chunk, next_chunk in pairwise(chain(read_chunks(path), [None])):
            assert chunk is not None
            times, lines = _split_prefixes(chunk.text.split("\n")[:-1], self.prefix)
            first_line, lines = chunk.first_line - len(pending), pending + lines
            is_valid, rows = self.columns.parse(lines)
            if self.id_index is not None and len(rows):
                rows[:, self.id_index] = fill_ids(rows[:, self.id_index], node_id)
                node_id = rows[-1, self.id_index]
            texts = np.where(np.fromiter(map(bool, map(str.strip, lines)), bool), "?", "").astype(object)
            if not self.prefix and len(self.columns.mappings) > 1:
                texts[is_valid] = ""
                is_valid, rows = self._merge_cycles(lines, is_valid, rows)
                if next_chunk and len(rows) > 1:
                    end = int(np.flatnonzero(is_valid)[-1])
                    pending, texts, is_valid, rows = lines[end:], texts[:end], is_valid[:end], rows[:-1]
                else:
                    pending = []
            columns = [pa.array(column, from_pandas=True) for column in rows.T]
            texts[is_valid] = _format_rows([times.filter(is_valid), *columns] if self.prefix else columns)
            text = "\n".join(texts) + "\n"
            yield TextChunk(text, first_line, len(texts), chunk.progress)

    def _merge_cycles(
        self, lines: Sequence[str], is_valid: NDArray[np.bool_], rows: Float64Array
    ) -> tuple[NDArray[np.bool_], Float64Array]:
        """Merge the lines that one pass of the sketch's loop prints into one row, on the first of them."""
        is_first = self.columns.mappings[0].line_format.parse(lines)[0][is_valid]
        is_first[:1] = True
        is_start = is_valid.copy()
        is_start[is_valid] = is_first
        return is_start, np.fmax.reduceat(rows, np.flatnonzero(is_first)) if len(rows) else rows


class SerialLog(CsvRecording):
    """A recording whose timestamps are arrival times. Bursts of lines are spread evenly, as they are live."""

    _ragged_reason = INVALID_LINES

    def __init__(self, table: Table, options: ReadOptions, columns: Columns) -> None:
        self._columns = columns
        self._is_retimed = not options.rate_hz and columns.line_rate_hz >= _MIN_RETIMED_RATE_HZ
        super().__init__(table.path, options, table)

    def _estimate_period(self, rows: ParsedRows, first_block: RowBlock) -> float:
        if self._is_retimed:
            return 1 / self._columns.line_rate_hz
        return super()._estimate_period(rows, first_block)

    def _estimate_channel_rate(self, times: Float64Array, head: ParsedRows) -> float:
        if self._is_retimed and len(times):
            return float(f"{self._columns.line_rate_hz * len(times) / len(head.times):.3g}")
        return super()._estimate_channel_rate(times, head)

    def _iter_readings(self) -> Iterator[Readings]:
        blocks = super()._iter_readings()
        return _spread_bursts(blocks, self._period_s) if self._is_retimed else blocks


def _spread_bursts(blocks: Iterator[Readings], period_s: float) -> Iterator[Readings]:
    """Timestamp each second's rows as one batch. A block's last second may continue in the next block."""
    timestamper, last_time = RowTimestamper[np.float32](), -np.inf
    pending: Readings | None = None
    for block in blocks:
        arrivals = np.concatenate([pending.times, block.times]) if pending else block.times
        values = np.concatenate([pending.values, block.values]) if pending else block.values
        is_backward = np.diff(arrivals, prepend=last_time) < 0
        bounds = np.flatnonzero(is_backward | (np.diff(arrivals // 1, prepend=np.inf) != 0)).tolist()
        if np.isfinite(block.until) or len(bounds) < 2:
            bounds.append(len(arrivals))
        times = np.empty(bounds[-1])
        for start, stop in pairwise(bounds):
            timestamper = RowTimestamper() if is_backward[start] else timestamper
            timestamper.add_rows(arrivals[start:stop], values[start:stop])
            if timed_rows := timestamper.pop_rows(period_s, can_defer=False):
                times[start:stop], last_time = timed_rows[0], arrivals[stop - 1]
        pending = Readings(block.channels, arrivals[len(times) :], values[len(times) :])
        yield Readings(block.channels, times.round(6), values[: len(times)], block.until)
    if pending:
        yield pending


def open_serial_log(table: Table, options: ReadOptions) -> CsvRecording | None:
    """Open a log whose lines have a terminal's timestamps or named values. Others are plain tables."""
    prefix = _detect_prefix(table.head_text.split("\n", _DETECTION_LINES)[:-1])
    if prefix is None:
        return None
    times, lines = _split_prefixes(table.head_text.split("\n", _SAMPLE_LINES)[:-1], prefix)
    is_filled = [bool(line.strip()) for line in lines]
    times, lines = times.filter(is_filled), [line for line in lines if line.strip()]
    line_formats = detect_line_formats(lines)
    formats = select_common_formats(line_formats)
    if prefix:
        columns = infer_columns(formats, lines, _estimate_arrivals(times), None, is_final=True)
    else:
        patterns = [line_format and line_format.pattern for line_format in line_formats]
        formats.sort(key=lambda line_format: patterns.index(line_format.pattern))
        columns = map_named_fields([_name_leading_clock(f, lines) for f in formats]) if formats else None
    if columns is None:
        message = "a serial log needs three lines of readings in one format, and timestamps that advance"
        if invalid := [line for line, known in zip(lines, line_formats, strict=True) if not known]:
            message += f"; {invalid[len(invalid) // 2][:80]!r} is not numbers or `name: value` pairs"
        raise TeasenseError(message, table.path)
    time_cells = ["time (s)" if ":" not in pc.max(times).as_py() else "time"] if prefix else []
    cells = [*time_cells, *(f"{c.name} ({c.unit})" if c.unit else c.name for c in columns.channels)]
    has_id_lines = prefix and len(columns.mappings) > 1
    id_index = find_named_id_column(columns.channels, columns.parse(lines)[1]) if has_id_lines else None
    read_text = _LogFormat(prefix, columns, id_index).read_rows
    return SerialLog(
        Table(table.path, read_text, stated_header=StatedHeader(1, cells), separator=","), options, columns
    )


def _detect_prefix(lines: Sequence[str]) -> str | None:
    """Return the lines' prefix, "" for named values with none, or None if they are not a serial log."""
    lines = [line for line in lines if line.strip()]
    lines = [line[:MAX_LINE_SIZE] for line in lines[len(lines) // 2 :][-30:]]
    if not any(":" in line or "=" in line or "]" in line for line in lines):
        return None
    for prefix in _PREFIXES:
        if 2 * sum(re.match(rf'\s*"?{prefix}', line) is not None for line in lines) > len(lines):
            return prefix
    matches = [match for line in lines if (match := re.match(rf"\s*{_PLAIN_PREFIX}", line))]
    prefix = _PLAIN_PREFIX if 2 * len(matches) > len(lines) else ""
    if prefix:
        lines = [match.string[match.end() :] for match in matches]
        is_mixed = (m[0][-1] in " \t" and not {*",;"} & {*m[0]} for m in matches)
        if all(is_mixed) and 2 * sum(_is_comma_separated(line) for line in lines) > len(lines):
            return prefix
    elif 2 * sum(re.search(_TIME_OF_DAY, line) is not None for line in lines) > len(lines):
        return None  # The time is not at the start, so only the table reader can find it.
    formats = detect_line_formats([line for line in lines if re.search("[:=]", re.sub(_TIME, "", line))])
    return prefix if 3 * sum(bool(f and any(f.names)) for f in formats) > len(lines) else None


def _name_leading_clock(line_format: LineFormat, lines: Sequence[str]) -> LineFormat:
    """Name a rising bare value before the named ones, as in `1200 temp: 21.5`, so that it is no channel."""
    if line_format.names[0] or not len(steps := np.diff(line_format.parse(lines)[1][:, 0])):
        return line_format
    if np.mean(steps > 0) < _MIN_RISING_SHARE:
        return line_format
    name = "index" if np.median(steps) == 1 else "timestamp"
    return replace(line_format, names=(name, *line_format.names[1:]))


def _is_comma_separated(line: str) -> bool:
    return "\t" not in line and _COMMA_VALUES.fullmatch(line.strip()) is not None


def _split_prefixes(lines: Sequence[str], prefix: str) -> tuple[Any, list[str]]:
    """Return an Arrow array of the timestamps, empty where a line has none, and the sketch's lines."""
    texts = pc.replace_substring_regex(pa.array(lines, pa.string()), _COLOUR_CODE, "")
    groups = pc.extract_regex(texts, rf'^\s*"?{prefix or "(?P<time>)"}(?P<rest>.*?)"?$')
    times, rests = pc.struct_field(groups, "time"), pc.coalesce(pc.struct_field(groups, "rest"), texts)
    rests = pc.if_else(pc.greater(pc.binary_length(rests), MAX_LINE_SIZE), "?", rests)
    return times.fill_null(""), rests.to_pylist()


def _estimate_arrivals(cells: Any) -> Float64Array:
    """Return non-decreasing seconds, for estimating rates: steps across midnight or a restart are zero."""
    is_number = pc.match_substring_regex(cells, r"^\d+\.\d+$")
    candidates = (
        parse_elapsed(cells),
        *(parse_wall_times(cells, order) for order in ("dmy", "mdy")),
        np.asarray(pc.if_else(is_number, cells, "nan").cast("float64")),
    )
    times = max(candidates, key=lambda times: int(np.isfinite(times).sum()))
    steps, is_known = np.zeros(len(times)), np.isfinite(times)
    steps[np.flatnonzero(is_known)[1:]] = np.diff(times[is_known]).clip(0)
    return steps.cumsum()


def _format_rows(columns: Sequence[Any]) -> list[str]:
    sink = io.BytesIO()
    table = pa.table(list(columns), [str(i) for i in range(len(columns))])
    arrow_csv.write_csv(table, sink, arrow_csv.WriteOptions(include_header=False))
    return sink.getvalue().decode().split("\n")[:-1]
