"""Opens the tables of an export's directory or zip, within the stated limits."""

import lzma
import re
import shutil
import zipfile
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from teasense.core.clock import Clock
from teasense.core.errors import TeasenseError
from teasense.core.labels import Span
from teasense.core.readings import Float64Array
from teasense.core.source import SkippedInput
from teasense.formats.phone.detection import find_roots, list_directory, open_zip
from teasense.formats.phone.quantities import Quantity, Series
from teasense.formats.tables.table import ColumnSelection, Table
from teasense.formats.tables.text import MAX_COMPRESSION_RATIO, MIN_RATIO_CHECK_BYTES, read_chunks

MAX_TABLE_COUNT = 256
MAX_EXPORT_BYTES = 4 << 30  # Of CSV: a day of five sensors at 100 Hz. The readings are held in memory.
_SECONDS_UNIT = re.compile(r"[(\[（](?:s|sec|с|秒)[)\]）]$", re.IGNORECASE)
_ZIP_ERRORS = (zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, ValueError, NotImplementedError)


@dataclass
class ExportContent:
    """What an app's reader extracts. `ignored` gives the reason for each unused table or column."""

    sensors: dict[Quantity, Series] = field(default_factory=dict)
    clock: Clock = field(default_factory=Clock)
    annotations: list[Span] = field(default_factory=list)
    ignored: dict[str, str] = field(default_factory=dict)
    skipped: SkippedInput = field(default_factory=SkippedInput)


@dataclass(frozen=True)
class Member:
    """One table of an export. `extract` returns the path of a regular file with its content."""

    location: Path
    extract: Callable[[], Path]

    @property
    def name(self) -> str:
        return self.location.name

    @contextmanager
    def open_table(self) -> Iterator[Table | None]:
        """Yield None if the table has no row below its header. Errors in the block name this member."""
        try:
            path = self.extract()
            first_chunk = next(read_chunks(path), None)
            table = Table(path) if first_chunk and first_chunk.text.strip() else None
            if table:  # Skip the lines that a spreadsheet or its user added above the header.
                indices = (i for i, row in enumerate(table.head) if any(map(is_time_title, row.cells)))
                table.head = table.head[next(indices, 0) :]
            yield table if table and len(table.head) > 1 else None
        except TeasenseError as error:
            raise TeasenseError(error.cause, self.location, error.line) from None


def is_time_title(title: str) -> bool:
    return title.casefold() in ("time", "seconds_elapsed") or bool(_SECONDS_UNIT.search(title))


@contextmanager
def open_members(path: Path) -> Iterator[dict[str, Member]]:
    """Yield the tables of the one export in a directory or zip, by `get_table_key`."""
    with ExitStack() as stack:
        if path.is_dir():
            names = _select_export(list_directory(path))
            _check_size(sum((path / name).stat().st_size for name in names.values()))
            yield {key: Member(path / name, (path / name).absolute) for key, name in names.items()}
            return
        with _report_zip_errors():
            archive = stack.enter_context(open_zip(path))
        names = _select_export(archive.namelist())
        _check_size(size := sum(archive.getinfo(name).file_size for name in names.values()))
        if size > max(MIN_RATIO_CHECK_BYTES, MAX_COMPRESSION_RATIO * path.stat().st_size):
            raise TeasenseError(f"unpacks to over {MAX_COMPRESSION_RATIO} times its size: unpack it first")
        # One file is reused, so a member's name is never a path on disk.
        temporary_path = Path(stack.enter_context(TemporaryDirectory(prefix="teasense-")), "table")

        def create_member(name: str) -> Member:
            def extract_member() -> Path:
                if archive.getinfo(name).flag_bits & 1:
                    raise TeasenseError("the zip is encrypted: unpack it first")
                with _report_zip_errors(), archive.open(name) as source, temporary_path.open("wb") as target:
                    shutil.copyfileobj(source, target)
                return temporary_path

            return Member(path / name.lstrip("/"), extract_member)

        yield {key: create_member(name) for key, name in names.items()}


def read_columns(table: Table, indices: Sequence[int], name: str, skipped: SkippedInput) -> Float64Array:
    """Return the numbers in the columns `indices`, of shape (row, column), and count the damaged rows."""
    header, *rows = table.head
    styles = table.detect_number_styles(rows, indices)
    parts = [np.empty((0, len(indices)))]
    for block in table.iter_blocks(ColumnSelection(header.line + 1, len(header.cells), styles)):
        skipped.add_lines(f"too few or too many cells in {name}", block.ragged_lines)
        skipped.add_lines(f"text in place of a number in {name}", block.lines[block.unreadable])
        parts.append(np.column_stack([block.numbers[index] for index in indices])[~block.unreadable])
    return np.concatenate(parts)


def sort_series(series: Series, name: str, skipped: SkippedInput) -> Series:
    ordered = Series.concatenate([series])
    skipped.add(f"repeated time in {name}", len(series) - len(ordered))
    return ordered


def _select_export(names: Sequence[str]) -> Mapping[str, str]:
    roots = find_roots(names)
    if len(roots) != 1:
        raise TeasenseError(f"expected 1 phone export, found {len(roots)}: unpack it, and give one directory")
    [tables] = roots.values()
    if len(tables) > MAX_TABLE_COUNT:
        raise TeasenseError(f"an export has at most {MAX_TABLE_COUNT} tables, not {len(tables):,}")
    return tables


def _check_size(size: int) -> None:
    if size > MAX_EXPORT_BYTES:
        raise TeasenseError(f"an export has at most {MAX_EXPORT_BYTES >> 30} GB of CSV, not {size:,} bytes")


@contextmanager
def _report_zip_errors() -> Iterator[None]:
    try:
        yield
    except _ZIP_ERRORS as error:
        raise TeasenseError(f"the zip is damaged or truncated ({error}): export it again") from None
