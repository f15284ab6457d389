"""Splits lines that begin with a date and a time into the timestamp and the suffix."""

__lazy_modules__ = ["pyarrow", "pyarrow.compute"]

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from teasense.formats.tables.datetimes import Timestamps, parse_timestamps
from teasense.formats.tables.zone_abbreviations import KNOWN_ABBREVIATIONS, resolve_offsets

# Five digits are a spreadsheet's day number: matched, so that it is reported as unreadable.
DATE_PATTERN = r"\w{1,9}[-/. ]\w{1,9}[-/., ] ?\d{1,4}|\d{5}"
TIME_PATTERN = r"\d\d?:\d\d?(?::\d\d?(?:[.,]\d+)?)?(?: ?[AaPp][Mm]\b)?(?:Z|[+-]\d\d:?\d\d)?"
TIMESTAMPED_LINE = re.compile(
    rf'^[\s"]*(?P<date>{DATE_PATTERN})[\s",;T]+(?P<time>{TIME_PATTERN})"?(?P<rest>[\s,;].*|)$', re.ASCII
)
# A zone, and then at least a sensor and its state.
_ZONE_PREFIX = re.compile(r' ([A-Z]{3,4})"?((?=[\s,;])[\s,;"]+([^\s,;"]+)[\s,;"]+[^\s,;"].*)')
_WORD_ZONES = ("cat", "eat", "wet", "west")  # These also name sensors and rooms.
_MIN_ZONE_SUFFIXES = 4  # If this many distinct suffixes all begin with such a word, it is a zone.
_DATE_LENGTH = len("2024-03-09")
_SECONDS_LENGTH = len("2024-03-09 14:30:00")
_MAX_TIMESTAMP_LENGTH = len("2024-03-09 14:30:00.123456")
_IS_CELL_END = np.isin(np.arange(256), list(b" \t,;"))
_IS_DATE_END = _IS_CELL_END | (np.arange(256) == ord("T"))


@dataclass(frozen=True, eq=False)
class TimestampedLines:
    """`suffix_indices` maps lines to `suffixes`. A line with no timestamp has a NaN time and is all suffix.

    A log has few distinct suffixes, so a Python loop over them is fast enough.
    """

    timestamps: Timestamps
    suffixes: list[str]
    suffix_indices: NDArray[np.int32]


def split_timestamps(
    text: str, date_order: str | None = None, time_zone: str | None = None
) -> TimestampedLines:
    """Split `text`, which consists of complete, LF-terminated lines."""
    text = text.replace("\xa0", " ")  # Lines pasted from a web page have no-break spaces.
    data = np.frombuffer(bytearray(text + "\0" * (_MAX_TIMESTAMP_LENGTH + 1), "utf-8", "replace"), np.uint8)
    ends = np.flatnonzero(data == ord("\n")).astype(np.int32) + 1
    starts = np.append(np.int32(0), ends)[:-1]
    split_offsets, is_iso = _find_iso_ends(data, starts, ends)
    timestamps = Timestamps(np.full(len(ends), np.nan), np.full(len(ends), np.nan))
    suffixes: list[str] = []
    suffix_indices = np.zeros(len(ends), np.int32)
    if is_iso.any():
        rows = slice(None) if is_iso.all() else is_iso
        data[starts[rows] + _DATE_LENGTH] = ord(" ")
        timestamps.wall_times[rows] = parse_timestamps(
            _slice_cells(data, starts[rows], split_offsets[rows]), date_order
        ).wall_times
        encoded = _view_cells(data, split_offsets[rows], ends[rows] - 1).dictionary_encode()
        suffixes = encoded.dictionary.to_pylist()
        suffix_indices[rows] = np.frombuffer(encoded.indices.buffers()[1], np.int32)[: len(encoded) : 2]
    if not is_iso.all():
        timestamp_texts, other_suffixes = _split_with_regex(
            _slice_cells(data, starts[~is_iso], ends[~is_iso] - 1)
        )
        parsed = parse_timestamps(timestamp_texts, date_order)
        timestamps.wall_times[~is_iso], timestamps.offsets[~is_iso] = parsed.wall_times, parsed.offsets
        encoded = other_suffixes.dictionary_encode()
        suffix_indices[~is_iso] = encoded.indices.to_numpy() + len(suffixes)
        suffixes += encoded.dictionary.to_pylist()
    zones, suffixes = split_zones(suffixes)
    for zone in filter(None, sorted(set(zones))):
        has_zone = (np.array(zones) == zone)[suffix_indices] & np.isfinite(timestamps.wall_times)
        if (has_zone := has_zone & np.isnan(timestamps.offsets)).any():
            timestamps.offsets[has_zone] = resolve_offsets(zone, timestamps.wall_times[has_zone], time_zone)
    return TimestampedLines(timestamps, suffixes, suffix_indices)


def split_zones(suffixes: Sequence[str]) -> tuple[list[str], list[str]]:
    """Return each suffix's leading zone abbreviation in lower case, or "", and the suffixes without it."""
    matches = [
        m if (m := _ZONE_PREFIX.fullmatch(s)) and m[1].lower() in KNOWN_ABBREVIATIONS else None
        for s in suffixes
    ]
    match_count = sum(map(bool, matches))
    if match_count < max(_MIN_ZONE_SUFFIXES, 0.9 * len(suffixes)):
        matches = [
            m if m and (m[1].lower() not in _WORD_ZONES or m[3][-1].isdigit()) else None for m in matches
        ]
    return (
        [match[1].lower() if match else "" for match in matches],
        [match[2] if match else suffix for match, suffix in zip(matches, suffixes, strict=True)],
    )


def extract_timestamp_texts(text: str) -> Any:
    """Return each line's timestamp as an Arrow string array, empty where there is none."""
    return _split_with_regex(pa.array(text.split("\n")[:-1], pa.string()))[0]


def _find_iso_ends(
    data: NDArray[np.uint8], starts: NDArray[np.int32], ends: NDArray[np.int32]
) -> tuple[NDArray[np.int32], NDArray[np.bool_]]:
    """Return each timestamp's end offset, and whether it is like 2024-03-09 14:30:00.123 (T allowed)."""
    width = _MAX_TIMESTAMP_LENGTH + 1
    prefixes = np.ndarray(len(data) - width + 1, f"V{width}", data, strides=(1,))[starts]
    columns = prefixes.view(np.uint8).reshape(-1, width)
    in_fraction = columns[:, _SECONDS_LENGTH] == ord(".")
    split_offsets = starts + _SECONDS_LENGTH + in_fraction
    for offset in range(_SECONDS_LENGTH + 1, _MAX_TIMESTAMP_LENGTH):
        in_fraction &= columns[:, offset] - ord("0") < 10
        split_offsets += in_fraction
    is_iso = (columns[:, 4] == ord("-")) & (columns[:, 16] == ord(":")) & (split_offsets < ends)
    is_iso &= _IS_DATE_END.take(columns[:, _DATE_LENGTH]) & _IS_CELL_END.take(data.take(split_offsets))
    # A decimal comma, or AM and PM, would be taken for the start of the suffix.
    after, second, third = (data.take(split_offsets + step, mode="clip") for step in (1, 2, 3))
    is_iso &= (after - ord("0") >= 10) & ~((second | 0x20 == ord("m")) & _IS_CELL_END.take(third))
    return split_offsets, is_iso


def _slice_cells(data: NDArray[np.uint8], starts: NDArray[np.int32], ends: NDArray[np.int32]) -> Any:
    return _view_cells(data, starts, ends).take(np.arange(0, 2 * len(starts), 2, dtype=np.int32))


def _view_cells(data: NDArray[np.uint8], starts: NDArray[np.int32], ends: NDArray[np.int32]) -> Any:
    """Return a zero-copy Arrow array of the cells in `data`, with a null between each two."""
    bounds = np.column_stack([starts, ends]).ravel()
    validity_bitmap = np.full(len(bounds) // 8 + 1, 0b01010101, np.uint8)
    return pa.StringArray.from_buffers(len(bounds) - 1, *map(pa.py_buffer, (bounds, data, validity_bitmap)))


def _split_with_regex(lines: Any) -> tuple[Any, Any]:
    groups = pc.extract_regex(lines, TIMESTAMPED_LINE.pattern)
    date, time, suffix = (pc.struct_field(groups, name) for name in ("date", "time", "rest"))
    return pc.binary_join_element_wise(date, time, " ").fill_null(""), pc.coalesce(suffix, lines)
