"""Finds the files of a data set, and the context that each one's location or `info.labels` gives."""

__lazy_modules__ = ["teasense.formats.edge_impulse", "teasense.formats.edge_impulse_schema"]

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import islice
from pathlib import Path
from typing import Literal

from teasense.core.errors import TeasenseError
from teasense.formats.edge_impulse import read_info_labels
from teasense.formats.edge_impulse_schema import FileEntry
from teasense.formats.phone.detection import is_export_directory

type Split = Literal["training", "testing"]

INFO_NAME = "info.labels"
MAX_FILE_COUNT = 1_000_000
_SPLITS = {"training": "training", "train": "training", "testing": "testing", "test": "testing"}
_CLIP_NAME = re.compile(
    r"(?!readme|licen[cs]e|.*\.labels\.csv$).*\.(?:csv|tsv|txt|log|json|cbor|parquet|tea|zip)(?:\.gz)?", re.I
)
_NUMBERED_NAME = re.compile(r"[^.]*\d\.\w+(?:\.gz)?")  # As in clip_07.csv, unlike walk.07.csv.
# Sensor Logger and phyphox append the start to a recording's name.
_DATE_SUFFIX = re.compile(r"(?<=[^-_ ])[-_ ]+\d{4}-\d\d-\d\d[-_ T]\d\d-\d\d-\d\d\b.*")


@dataclass(frozen=True)
class ClipPath:
    path: Path
    implied_context: str  # from the name of its directory or file
    entry: FileEntry | None = None  # in `info.labels`
    split: str = ""


def list_clip_paths(paths: Sequence[Path], split: Split) -> list[ClipPath]:
    """Return each file in `paths` once. A directory that has both splits gives only `split`."""
    read_entries = cache(_read_entries)

    @cache
    def list_entry_tables(directory: str, ancestor_count: int) -> list[dict[Path, FileEntry]]:
        directories = Path(directory), *Path(directory).parents[:ancestor_count]
        return list(filter(None, map(read_entries, directories)))

    has_several_directories = sum(path.is_dir() for path in paths) > 1
    clips: dict[str, ClipPath] = {}
    for root in paths:
        if not root.exists():
            raise TeasenseError("there is no such file or directory", root)
        files, root_depth = list(islice(_walk_files(root), MAX_FILE_COUNT + 1)), len(root.parts)
        if len(clips) + len(files) > MAX_FILE_COUNT:
            raise TeasenseError(f"a data set has at most {MAX_FILE_COUNT:,} files", root)
        found = []
        for path in files:
            absolute, parents = Path(os.path.abspath(path)), path.parts[root_depth:-1]
            # The data set's root may be above a directory `training` that was given.
            tables = list_entry_tables(os.path.dirname(absolute), len(parents) + 1)
            entry = next(filter(None, (entries.get(absolute) for entries in tables)), None)
            splits = [entry.category if entry else "", *parents]
            file_split = next(filter(None, (_SPLITS.get(name.casefold()) for name in splits)), "")
            context = _DATE_SUFFIX.sub("", _infer_context(absolute, parents, has_several_directories))
            found.append(ClipPath(path, context, entry, file_split))
        if not found:
            raise TeasenseError("the directory has no recordings, such as CSV or JSON files", root)
        if any(clip.split == split for clip in found):
            found = [clip for clip in found if clip.split == split or (clip.entry and not clip.split)]
        clips |= {os.path.abspath(clip.path): clip for clip in found}
    return list(clips.values())


def _walk_files(root: Path) -> Iterator[Path]:
    if not root.is_dir():
        yield root
        return
    visited = set()
    for directory, subdirectories, names in root.walk(on_error=_raise_error, follow_symlinks=True):
        is_export = is_export_directory(directory, names)
        if (resolved := directory.resolve()) in visited or is_export:
            subdirectories.clear()
            yield from [directory] * is_export
            continue
        visited.add(resolved)
        subdirectories[:] = sorted(name for name in subdirectories if not name.startswith((".", "__")))
        yield from (directory / n for n in sorted(names) if n[0] != "." and _CLIP_NAME.fullmatch(n))


def _raise_error(error: OSError) -> None:
    raise TeasenseError(f"cannot be read: {error.strerror}", error.filename)


def _infer_context(path: Path, parents: Sequence[str], has_several_directories: bool) -> str:
    """`parents` are the directories between the given one and the file."""
    if names := [name for name in parents if name.casefold() not in _SPLITS]:
        return names[-1]
    stem = path.name.partition(".")[0]
    is_serial_number = _NUMBERED_NAME.fullmatch(path.name) and (has_several_directories or stem.isdigit())
    return path.parent.name if is_serial_number and path.parent.name.casefold() not in _SPLITS else stem


def _read_entries(directory: Path) -> dict[Path, FileEntry]:
    """The entries only describe files that were found: their paths are never opened."""
    if not os.path.isfile(path := directory / INFO_NAME):
        return {}
    return {Path(os.path.normpath(directory / e.path.replace("\\", "/"))): e for e in read_info_labels(path)}
