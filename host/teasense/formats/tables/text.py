"""Reads a plain, gzipped or Parquet file as chunks of complete text lines."""

__lazy_modules__ = ["chardet", "pyarrow"]

import gzip
import io
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any

import chardet
import numpy as np
import pyarrow as pa

from teasense.core.allocator import retain_heap
from teasense.core.errors import TeasenseError
from teasense.formats.tables.parquet import PARQUET_MAGIC, format_csv, read_parquet_tables

CHUNK_CHARACTERS = 1 << 20  # Amortises per-call overhead, and still fits the CPU cache.
MAX_LINE_CHARACTERS = 1 << 16  # 256 characters for each of 256 channels.
MAX_DECOMPRESSED_BYTES = 64 << 30  # A hundred days of 8 channels at 100 Hz.
MAX_COMPRESSION_RATIO = 200  # Recordings compress 3 to 30 times; gzip can reach 1,000.
MIN_RATIO_CHECK_BYTES = 16 << 20  # Smaller files are fast to read at any compression ratio.
# The first non-ASCII byte may be late: this covers about 50,000 labels or events.
_ENCODING_SAMPLE_BYTES = 1 << 21
# Given all 8-bit code pages, chardet misclassifies the few accents of a label file.
_ENCODINGS = ["ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"]
_MIN_CELL_BYTES = 2  # A digit and a separator.
_GZIP_MAGIC = b"\x1f\x8b"
_ZIP_MAGIC = b"PK\x03\x04"


class TextChunk:
    """`line_count` LF-terminated lines. `progress` is the fraction of the file read at their end."""

    def __init__(self, text: str, first_line: int, line_count: int, progress: float) -> None:
        self._text, self.first_line, self.line_count, self.progress = text, first_line, line_count, progress

    @property
    def text(self) -> str:
        return self._text

    @cached_property
    def utf8(self) -> bytes:
        return self.text.encode()

    def replace_text(self, text: str) -> TextChunk:
        """Return this chunk with `text`, which has as many lines."""
        return TextChunk(text, self.first_line, self.line_count, self.progress)

    def select_end_lines(self) -> TextChunk:
        """Return the first and the last of at least two lines."""
        text = self.text[: self.text.find("\n")] + self.text[self.text.rfind("\n", 0, -1) :]
        return TextChunk(text, self.first_line, 2, self.progress)


class ParquetChunk(TextChunk):
    """The rows of the Arrow `table`. They are formatted only on demand, which is slower than parsing them."""

    def __init__(self, table: Any, path: Path, first_line: int, progress: float) -> None:
        super().__init__("", first_line, len(table), progress)
        self.table, self._path = table, path

    @property
    def text(self) -> str:
        if not self._text:
            self._text = format_csv(self.table, self._path, include_header=False)
            _check_line_lengths(self._text, self.first_line, self._path)
        return self._text

    def select_end_lines(self) -> TextChunk:
        end_rows = pa.concat_tables([self.table[:1], self.table[-1:]])
        return ParquetChunk(end_rows, self._path, self.first_line, self.progress)


@contextmanager
def add_error_path(path: str | PathLike[str]) -> Iterator[None]:
    """Add `path` to any `TeasenseError` raised in the block."""
    try:
        yield
    except TeasenseError as error:
        raise TeasenseError(error.cause, path, error.line) from None


def read_chunks(path: Path) -> Iterator[TextChunk]:
    retain_heap()
    line = 1
    try:
        if path.exists() and not path.is_file():
            raise TeasenseError("this is a directory or a pipe, not a file", path)
        size = path.stat().st_size
        with path.open("rb") as raw:
            if raw.peek().startswith(PARQUET_MAGIC):
                yield from _read_parquet_chunks(path, size)
                return
            decompressed = gzip.GzipFile(fileobj=raw) if raw.peek().startswith(_GZIP_MAGIC) else raw
            encoding = _detect_encoding(decompressed.read(_ENCODING_SAMPLE_BYTES), path)
            decompressed.seek(0)
            with io.TextIOWrapper(decompressed, encoding, errors="replace") as stream:
                while text := stream.read(CHUNK_CHARACTERS):
                    text += stream.readline(MAX_LINE_CHARACTERS + 1)
                    text = text.removeprefix("\ufeff") + ("" if text.endswith("\n") else "\n")
                    _check_size(max(size, decompressed.tell()), decompressed.tell() / raw.tell(), path)
                    _check_line_lengths(text, line, path)
                    chunk = TextChunk(text, line, 0, min(1.0, raw.tell() / max(size, 1)))
                    chunk.line_count = int(np.count_nonzero(np.frombuffer(chunk.utf8, np.uint8) == ord("\n")))
                    yield chunk
                    line += chunk.line_count
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        problem = "cut short" if isinstance(error, EOFError) else "damaged"
        raise TeasenseError(f"the gzip file is {problem} at or after this line", path, line) from None
    except OSError as error:
        raise TeasenseError(f"cannot be read: {error.strerror}", path) from None


def _read_parquet_chunks(path: Path, file_size: int) -> Iterator[TextChunk]:
    line, text_size = 1, 0
    max_text_bytes = max(MIN_RATIO_CHECK_BYTES, MAX_COMPRESSION_RATIO * file_size)
    for table, progress in read_parquet_tables(path, max_text_bytes):
        text_size += sum(c.nbytes if c.type == "string" else _MIN_CELL_BYTES * len(c) for c in table.columns)
        _check_size(text_size, text_size / file_size, path, "save it as CSV")
        chunk: TextChunk = ParquetChunk(table, path, line, progress)
        if line == 1:
            _check_line_lengths(text := format_csv(table, path, include_header=True), line, path)
            chunk = TextChunk(text, line, text.count("\n"), progress)
        yield chunk
        line += chunk.line_count


def _detect_encoding(sample: bytes, path: Path) -> str:
    if sample.startswith(_ZIP_MAGIC):
        raise TeasenseError("this is a workbook or a zip archive: save or unpack it as CSV", path)
    # Importing chardet takes longer than reading a short file. NUL bytes are those of UTF-16 or UTF-32.
    if sample.isascii() and b"\0" not in sample:
        return "utf-8"
    result = chardet.detect(sample, max_bytes=_ENCODING_SAMPLE_BYTES, include_encodings=_ENCODINGS)
    # None is binary, as serial-line noise is classified. UTF-8 may follow an ASCII sample.
    return "utf-8" if result["encoding"] in (None, "ascii") else str(result["encoding"])


def _check_size(size: int, compression_ratio: float, path: Path, remedy: str = "unpack it first") -> None:
    if size > MAX_DECOMPRESSED_BYTES:
        raise TeasenseError(f"a table holds at most {MAX_DECOMPRESSED_BYTES >> 30} GB: split it", path)
    if size > MIN_RATIO_CHECK_BYTES and compression_ratio > MAX_COMPRESSION_RATIO:
        raise TeasenseError(f"unpacks to over {MAX_COMPRESSION_RATIO} times its size: {remedy}", path)


def _check_line_lengths(text: str, first_line: int, path: Path) -> None:
    start = 0
    while start < len(text):
        end = text.rfind("\n", start, start + MAX_LINE_CHARACTERS + 1)
        if end < 0:
            line = first_line + text.count("\n", 0, start)
            raise TeasenseError(f"a line has at most {MAX_LINE_CHARACTERS:,} characters", path, line)
        start = end + 1
