"""Converts a Parquet file to CSV text, so that every reader of tables accepts it."""

__lazy_modules__ = ["pyarrow", "pyarrow.compute", "pyarrow.csv", "pyarrow.parquet"]

import io
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import accumulate
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as arrow_csv
import pyarrow.parquet as pq

from teasense.core.errors import TeasenseError

PARQUET_MAGIC = b"PAR1"
_BATCH_CELL_COUNT = 1 << 17  # About a megabyte of text.
_MAX_DECODED_BYTES = 4 << 20
_MAX_DELTA_BYTES = 128 << 20  # Of one batch, if every row is as long as it can be.
_MIN_BATCH_SIZE = 4
_UNITS_PER_SECOND = {"s": 1.0, "ms": 1e3, "us": 1e6, "ns": 1e9}
_UNNAMED_INDEX_PREFIX = "__index_level_"  # From pandas.


def read_parquet_tables(path: Path, max_text_bytes: int) -> Iterator[tuple[Any, float]]:
    """Yield Arrow tables for `format_csv`, each with the fraction of the rows read.

    Text columns may decompress to `max_text_bytes` in each row group. Lists and binary values are not read.
    """
    with _translate_errors(path):
        metadata = pq.read_metadata(path)
        fields = [child for field in metadata.schema.to_arrow_schema() for child in field.flatten()]
        row_count = 0
        for table in _read_tables(path, metadata, _list_readable_leaves(fields), max_text_bytes):
            row_count += len(table)
            yield _convert_table(table, fields), row_count / max(row_count, metadata.num_rows, 1)


def format_csv(table: Any, path: Path, include_header: bool) -> str:
    """Return CSV text with one line per row."""
    with _translate_errors(path):
        arrow_csv.write_csv(
            table, sink := io.BytesIO(), arrow_csv.WriteOptions(include_header=include_header)
        )
    return sink.getvalue().decode(errors="replace")


@contextmanager
def _translate_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except TeasenseError as error:
        raise error.with_file(path) from None
    except (pa.ArrowException, OSError, ValueError) as error:
        raise TeasenseError(f"the Parquet file is damaged or unsupported: {error}", path) from None


def _is_text(data_type: Any) -> bool:
    return data_type in (pa.string(), pa.large_string(), pa.string_view())


def _is_readable(data_type: Any) -> bool:
    data_type = data_type.value_type if pa.types.is_dictionary(data_type) else data_type
    return bool(_is_text(data_type) or pa.types.is_primitive(data_type) or pa.types.is_decimal(data_type))


def _count_leaves(data_type: Any) -> int:
    data_type = getattr(data_type, "storage_type", data_type)
    return sum(_count_leaves(data_type.field(i).type) for i in range(data_type.num_fields)) or 1


def _list_readable_leaves(fields: Sequence[Any]) -> list[int]:
    """Return the indices of the Parquet columns that hold the readable `fields`."""
    starts = accumulate((_count_leaves(field.type) for field in fields), initial=0)
    return [start for field, start in zip(fields, starts, strict=False) if _is_readable(field.type)]


def _read_tables(path: Path, metadata: Any, leaves: list[int], max_text_bytes: int) -> Iterator[Any]:
    """Yield flat tables of at most about `_MAX_DECODED_BYTES`, or of one row."""
    if not leaves:
        raise TeasenseError("no column holds numbers or text: give each channel its own column, not a list")
    groups = [metadata.row_group(i) for i in range(metadata.num_row_groups)]
    text_leaves = [i for i in leaves if metadata.schema.column(i).physical_type == "BYTE_ARRAY"]
    sizes = [sum(group.column(i).total_uncompressed_size for i in text_leaves) for group in groups]
    if (text_bytes := max(sizes, default=0)) > max_text_bytes:
        raise TeasenseError(
            f"a row group's text decompresses to {text_bytes:,} bytes, and the limit for a file of this "
            f"size is {max_text_bytes:,}: drop the text columns, or save it without compression"
        )
    encodings = {i: "".join(name for g in groups for name in g.column(i).encodings) for i in text_leaves}
    max_row_count = batch_size = max(1, _BATCH_CELL_COUNT // metadata.num_columns)
    dictionary_leaves = [i for i in text_leaves if "DICTIONARY" in encodings[i]]
    # Arrow reads no delta encoding as a dictionary. Each row may repeat a value as long as its column chunk.
    if any("DELTA_BYTE" in encodings[i] for i in text_leaves) or any(
        "DELTA" in encodings[i] for i in dictionary_leaves
    ):
        dictionary_leaves = []
        batch_size = min(batch_size, max(_MIN_BATCH_SIZE, _MAX_DELTA_BYTES // max(1, text_bytes)))
    names = [metadata.schema.column(i).path for i in dictionary_leaves]
    with pq.ParquetFile(
        path, metadata=metadata, read_dictionary=names, pre_buffer=False, buffer_size=1 << 16
    ) as file:
        # Unlike the file, its reader selects columns by index, and names may repeat.
        batches = file.reader.iter_batches(batch_size, range(len(groups)), leaves, use_threads=False)
        for table in _join_batches(batches, max_row_count):
            step = max(1, _MAX_DECODED_BYTES // max(1, sum(map(_get_max_text_size, table.columns))))
            yield from (table.slice(first, step) for first in range(0, len(table), step))


def _join_batches(batches: Iterator[Any], max_row_count: int) -> Iterator[Any]:
    """Join small batches, since converting a table has a fixed cost."""
    pending, row_count, byte_count = [], 0, 0
    for batch in batches:
        pending.append(batch)
        row_count, byte_count = row_count + len(batch), byte_count + batch.get_total_buffer_size()
        if row_count >= max_row_count or byte_count >= _MAX_DECODED_BYTES:
            yield pa.Table.from_batches(pending).flatten()
            pending, row_count, byte_count = [], 0, 0
    if row_count:
        yield pa.Table.from_batches(pending).flatten()


def _get_max_text_size(column: Any) -> int:
    if pa.types.is_dictionary(column.type):
        column = pa.chunked_array([chunk.dictionary for chunk in column.chunks])
    if not _is_text(column.type):
        return 0
    return int(pc.max(pc.binary_length(column.cast("large_string"))).as_py() or 0)


def _convert_table(table: Any, fields: Sequence[Any]) -> Any:
    """`table` has the readable `fields`. Any other becomes text, so that it is listed as ignored."""
    names, columns, readable_columns = [], [], iter(table.columns)
    for field in fields:
        name = "" if field.name.startswith(_UNNAMED_INDEX_PREFIX) else " ".join(field.name.split())
        names.append(f"{name or 'time'} (s)" if pa.types.is_duration(field.type) else name)
        if _is_readable(field.type):
            columns.append(_convert_column(next(readable_columns)))
        else:
            columns.append(pa.repeat(str(field.type).partition("<")[0], len(table)))
    return pa.table(columns, names).combine_chunks()


def _convert_column(column: Any) -> Any:
    if pa.types.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    data_type = column.type
    if pa.types.is_timestamp(data_type):  # The fast date parser accepts at most microseconds.
        return column.cast(pa.timestamp("us", data_type.tz), safe=False)
    if pa.types.is_duration(data_type):
        return pc.divide(column.cast("int64").cast("float64", safe=False), _UNITS_PER_SECOND[data_type.unit])
    if _is_text(data_type):
        return pc.replace_substring_regex(column.cast("string"), "[\r\n]", " ")
    return column
