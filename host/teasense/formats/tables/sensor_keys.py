"""Detects a long-format table: one whose key columns identify the sensor or node of each row."""

import re
from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from teasense.core.node_ids import ID_SUFFIX, MIN_CHANGE_RATE, SENSOR_NAME, find_node_column, is_node_id_name
from teasense.formats.tables.header import Column, Header
from teasense.formats.tables.roles import has_label_like_name
from teasense.formats.tables.table import RowBlock

SENSOR_KEY = "sensor name"
# Unlike `SENSOR_NAME`, these are not keys whenever their value varies.
_POSSIBLE_SENSOR_NAME = re.compile(
    rf"(?:location|room|site|host|source|tag|name|type|key|item|id){ID_SUFFIX}?"
)
_INTEGER = re.compile(r"\d+(?:\.0*)?")
VALUE_NAME = re.compile(r"val(?:ue)?|reading|state|data|payload|measurement|result|mean")


def find_key_columns(header: Header, time: Sequence[Column]) -> list[Column]:
    """Return the columns that may identify a sensor. The whole file decides whether they do."""
    times = [tuple(row.get_cell(column.index) for column in time) for row in header.body]
    return [
        column
        for column in header.columns
        if column.kind in ("text", "number") and column not in time and _may_be_key(column, header, times)
    ]


def find_interleaving_key(header: Header, columns: Sequence[Column], first_block: RowBlock) -> list[Column]:
    """Return the one of `columns` whose values show that it identifies each row's node, if there is one."""
    rows_by_line = {row.line: row for row in header.body}
    indices = np.flatnonzero(np.isin(first_block.lines, list(rows_by_line)) & ~first_block.unreadable)
    samples = {}
    for column in columns:
        if column.index in first_block.numbers:
            samples[column] = first_block.numbers[column.index][indices]
        elif column.kind == "text":
            cells = [
                rows_by_line[line].get_cell(column.index) for line in first_block.lines[indices].tolist()
            ]
            samples[column] = np.unique(cells, return_inverse=True)[1] + 1.0
    names = [get_matching_name(column) for column in samples]
    index = find_node_column(names, np.column_stack(list(samples.values()))) if samples else None
    if index is not None:
        return [list(samples)[index]]
    # A second node may start late. Until then the id is constant.
    numeric = [column for column in samples if column.index in first_block.numbers]
    if not (constants := [c for c in numeric if len(np.unique(samples[c])) == 1]):
        return []
    last_rows = np.column_stack([first_block.numbers[c.index][-len(indices) :] for c in numeric])
    index = find_node_column(list(map(get_matching_name, numeric)), last_rows)
    return [numeric[index]] if index is not None and numeric[index] in constants else []


def get_matching_name(column: Column) -> str:
    """Return the name without separators, or "" if it is only a position, like a serial log's `ch1`."""
    return re.sub(r"^(?:ch)?\d+$", "", "".join(column.words))


def has_sensor_name(column: Column) -> bool:
    return SENSOR_NAME.fullmatch("".join(column.words)) is not None


def _may_be_key(column: Column, header: Header, times: Sequence[tuple[str, ...]]) -> bool:
    name = "".join(column.words)
    is_named = has_sensor_name(column) or _POSSIBLE_SENSOR_NAME.fullmatch(name) is not None
    if has_label_like_name(column) or (column.kind == "number" and name and not is_named):
        return False
    if column.kind == "number" and not all(
        _INTEGER.fullmatch(row.get_cell(column.index)) for row in header.body[:3]
    ):
        return False
    cells = [row.get_cell(column.index) for row in header.body]
    has_value_column = any(VALUE_NAME.fullmatch("".join(c.words)) for c in header.columns if c != column)
    change_rate = sum(a != b for a, b in pairwise(cells)) / len(cells)
    is_recurring = 2 * len(set(cells)) <= len(cells)
    # Each timestamp has several rows, with one row per key.
    shares_times = 1.5 * len(set(times)) <= len(set(zip(times, cells, strict=True))) >= 0.9 * len(cells)
    if column.kind == "number":
        if is_node_id_name(name) or (has_sensor_name(column) and has_value_column):
            return is_recurring
        if name == "id":
            return is_recurring and (change_rate > MIN_CHANGE_RATE or has_value_column)
        return shares_times and is_recurring and len(set(cells)) <= 1.5 * len(times) / len(set(times))
    if is_named:
        return has_sensor_name(column) or is_recurring
    if not name and not has_value_column:
        has_value_column = sum(other.kind == "number" for other in header.columns) <= 2
    return is_recurring and (shares_times or (has_value_column and change_rate > MIN_CHANGE_RATE))
