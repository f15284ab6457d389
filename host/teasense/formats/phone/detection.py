"""Finds a phone's export in a directory, a zip or a JSON file, without parsing any table."""

__lazy_modules__ = ["zipfile"]

import io
import os
import re
import zipfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path, PurePosixPath

from teasense.core.errors import TeasenseError

ZIP_MAGIC = b"PK\x03\x04"
MAX_DIRECTORY_DEPTH = 3  # Of enclosing directories that hold nothing else.
MAX_MEMBER_COUNT = 50_000  # Sensor Logger's camera writes a file for each frame.
_MAX_INDEX_BYTES = 320 * MAX_MEMBER_COUNT  # An entry has 46 bytes, its name and its extra fields.
_HEAD_BYTES = 4096
_JSON_START = re.compile(
    rb'(?:\xef\xbb\xbf)?\s*\[\s*\{(?=.*"sensor"\s*:).*"(?:seconds_elapsed|appVersion)"', re.S
)
_TABLE_NAME = re.compile(r"(.*)\.csv(?:\.gz)?")
_SENSOR_STEM = re.compile(
    r"(?:(?:linear|total)?accel(?:erometer|eration)|gyroscope|magnetometer)(?:uncalibrated)?"
    r"|gravity|barometer|microphone|wristmotion|rawdata"
)


class _BoundedZipFile(io.FileIO):
    """`zipfile` reads the central directory in one call, and parses all of it before it can be counted."""

    def read(self, size: int | None = -1, /) -> bytes:
        if (size or 0) > _MAX_INDEX_BYTES:
            message = f"a zip has at most {MAX_MEMBER_COUNT:,} members, listed in {_MAX_INDEX_BYTES:,} bytes"
            raise TeasenseError(f"{message}: unpack it first", str(self.name))
        return super().read(size)


@contextmanager
def open_zip(path: str | os.PathLike[str]) -> Iterator[zipfile.ZipFile]:
    with _BoundedZipFile(path) as file, zipfile.ZipFile(file) as archive:
        if (count := len(archive.infolist())) > MAX_MEMBER_COUNT:
            message = f"a zip has at most {MAX_MEMBER_COUNT:,} members, not {count:,}: unpack it first"
            raise TeasenseError(message, path)
        yield archive


def is_phone_export(path: str | os.PathLike[str]) -> bool:
    """Return whether `path` is a Sensor Logger or phyphox export; False if it is unreadable."""
    with suppress(OSError, ValueError, NotImplementedError):
        if os.path.isdir(path):
            return bool(find_roots(list_directory(Path(path))))
        if not os.path.isfile(path):  # Reading a pipe would consume its first bytes.
            return False
        with open(path, "rb") as file:
            if not (head := file.read(_HEAD_BYTES)).startswith(ZIP_MAGIC):
                return bool(_JSON_START.match(head))
            with suppress(zipfile.BadZipFile), open_zip(path) as archive:
                return bool(find_roots(archive.namelist()))
            return b".csv" in head  # A truncated export, which the reader reports.
    return False


def is_export_directory(directory: Path, file_names: Iterable[str]) -> bool:
    """Return whether `directory` is an export, and not a data set that has a file named like a sensor."""
    keys = {get_table_key(match[1]) for name in file_names if (match := _TABLE_NAME.fullmatch(name.lower()))}
    sensor_count = sum(map(bool, map(_SENSOR_STEM.fullmatch, keys)))
    return (sensor_count > 0 and (sensor_count + ("metadata" in keys) > 1 or keys == {"rawdata"})) or (
        directory / "meta/device.csv"
    ).is_file()


def list_directory(directory: Path) -> list[str]:
    """Return the relative paths of the files that may belong to an export at or just below `directory`."""
    root = directory
    for _ in range(MAX_DIRECTORY_DEPTH):
        entries = [entry for entry in root.iterdir() if not _is_hidden(entry.name)]
        if len(entries) != 1 or not entries[0].is_dir():
            break
        root = entries[0]
    return [path.relative_to(directory).as_posix() for path in (*root.glob("*"), *root.glob("meta/*"))]


def find_roots(names: Iterable[str]) -> dict[PurePosixPath, dict[str, str]]:
    """Return each directory that holds an export, with the names of its tables by `get_table_key`."""
    tables: dict[PurePosixPath, dict[str, str]] = {}
    for name in sorted(names):
        path = PurePosixPath(name.replace("\\", "/"))
        if (match := _TABLE_NAME.fullmatch(path.name.lower())) and not any(map(_is_hidden, path.parts)):
            tables.setdefault(path.parent, {}).setdefault(get_table_key(match[1]), name)
    return {
        root: members
        for root, members in tables.items()
        if any(map(_SENSOR_STEM.fullmatch, members))
        or members.keys() >= {"metadata", "annotation"}
        or tables.get(root / "meta", {}).keys() & {"time", "device"}
    }


def get_table_key(sensor_name: str) -> str:
    return sensor_name.lower().replace(" ", "")


def _is_hidden(name: str) -> bool:
    return name == "__MACOSX" or name.startswith(".")
