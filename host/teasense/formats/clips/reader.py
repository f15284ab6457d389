"""Reads one file of a data set, and divides it into clips."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from teasense.core.errors import TeasenseError
from teasense.core.labels import RESERVED_NAMES, Span
from teasense.core.readings import Float64Array, Readings
from teasense.core.source import Source
from teasense.formats.clips.label_column import read_label_column
from teasense.formats.clips.layout_cache import LayoutCache
from teasense.formats.clips.listing import INFO_NAME, ClipPath
from teasense.formats.csv_recording import CsvRecording
from teasense.formats.loggers.long_format import LongRecording
from teasense.formats.registry import open_recording

MAX_VALUE_COUNT = 1 << 27  # of one file, which is held in memory: two days of 8 channels at 100 Hz
MAX_JITTER_S = 0.25  # A larger step back in time is the start of another clip.
GAP_S, GAP_PERIODS = 1.0, 3.5  # A step that exceeds both is a gap, as in a recording.
_TIME_OPTIONS = "rate_hz", "time_column", "time_unit"
_TIMESTAMP_HEADER = b"timestamp,"

type _Run = tuple[int, int, str]  # first row, end row, context


@dataclass(frozen=True, eq=False)
class ClipFile:
    """`readings` have non-decreasing times. Each of `spans` is a clip; its context is empty if unlabelled."""

    path: Path
    source: Source  # An earlier file's if this one has its layout, clock and metadata.
    readings: Readings
    spans: list[Span]
    is_context_implied: bool  # by the name of a file or directory


def read_clip_file(
    clip: ClipPath,
    context: str | None,
    column_roles: Mapping[str, bool],
    layouts: LayoutCache | None = None,
    **options: Any,
) -> ClipFile:
    """Read with the `options` of `open_recording`, and a profile's `column_roles` (title -> is a label).

    `layouts` speeds up a series of calls that have the same `options` and `column_roles`.
    """
    if clip.path.suffix.casefold() == ".cbor":
        raise TeasenseError("CBOR is not supported: export the data set as JSON or CSV", clip.path)
    if clip.entry and _has_timestamp_header(clip.path) and not any(map(options.get, _TIME_OPTIONS)):
        options["time_unit"] = "ms"  # Edge Impulse's format states it, so it need not be inferred.
    label_columns, time_unit, is_implied = options.get("label_columns"), options.get("time_unit"), False
    layouts = None if label_columns else layouts
    cached = layouts.read_file(clip.path, time_unit) if layouts else None
    source = cached.source if cached else open_recording(clip.path, **options)
    if not cached and source.metadata.apply_column_roles:
        source.metadata.apply_column_roles(column_roles)
    try:
        if cached:
            readings = cached.readings
        else:
            readings, lines, boundaries = _read_rows(source)
            if layouts:
                layouts.add_source(clip.path, time_unit, source, readings)
        if context is not None:
            runs = [(0, len(readings), context)]
        elif label_columns:
            recording = source.recording if isinstance(source, LongRecording) else source
            assert isinstance(recording, CsvRecording)  # No other reader accepts the option.
            labels = read_label_column(recording, label_columns[0], lines)
            if recording is not source:
                _check_sorted_labels(labels, lines)
            runs = _find_runs(labels, boundaries)
        elif clip.entry:
            runs = _get_entry_runs(clip, len(readings))
        elif annotated := _find_annotated_runs(source, readings):
            runs = annotated
        else:
            runs, is_implied = [(0, len(readings), clip.implied_context)], True
    except TeasenseError as error:
        raise error.with_file(clip.path) from None
    # A data set may have a class `unknown`, which is no valid context.
    runs = [(first, stop, "_" * (name.casefold() in RESERVED_NAMES) + name) for first, stop, name in runs]
    starts, period_s = readings.times, readings.until - readings.times[-1]
    ends = np.append(starts[1:], np.inf)
    ends = np.minimum(starts + period_s, np.where(ends > starts, ends, np.inf))
    spans = [Span(float(starts[first]), float(ends[stop - 1]), name) for first, stop, name in runs]
    return ClipFile(clip.path, source, readings, spans, is_implied)


def _has_timestamp_header(path: Path) -> bool:
    with suppress(OSError), path.open("rb") as file:  # `open_recording` reports an unreadable file.
        return file.read(len(_TIMESTAMP_HEADER)) == _TIMESTAMP_HEADER
    return False


def _read_rows(source: Source) -> tuple[Readings, np.ndarray, np.ndarray]:
    """Return all rows, their lines in a CSV recording, and a mask of those that follow a discontinuity."""
    blocks, lines, value_count = [], [np.empty(0, np.int64)], 0
    for block in source:
        if isinstance(block, Readings) and len(block):
            blocks.append(block)
            if isinstance(source, CsvRecording):
                lines.append(source.block_lines)
            if (value_count := value_count + block.values.size) > MAX_VALUE_COUNT:
                raise TeasenseError(f"a file of clips has at most {MAX_VALUE_COUNT:,} readings: split it")
    if isinstance(source, LongRecording):
        lines.append(source.row_lines)
    if not blocks:
        raise TeasenseError("the file has no readings")
    channels = tuple({channel.name: channel for block in blocks for channel in block.channels}.values())
    period_s = 1 / (max(channel.rate_hz for channel in channels) or 1)
    times, boundaries = _unwrap_times(np.concatenate([block.times for block in blocks]), period_s)
    values = np.concatenate([block.with_channels(channels).values for block in blocks])
    return Readings(channels, times, values, times[-1] + period_s), np.concatenate(lines), boundaries


def _unwrap_times(times: Float64Array, period_s: float) -> tuple[Float64Array, np.ndarray]:
    """Turn each restart of the clock into a gap. Also return the mask of the rows that follow a gap."""
    steps, gap_s = np.diff(times, prepend=times[0]), max(GAP_S, GAP_PERIODS * period_s)
    is_restart = steps < -MAX_JITTER_S
    offsets = np.cumsum(np.where(is_restart, np.ceil(2 * gap_s - steps), 0))
    return np.maximum.accumulate(times + offsets), is_restart | (steps > gap_s)


def _check_sorted_labels(labels: np.ndarray, lines: np.ndarray) -> None:
    """A table with a row for each sensor is sorted by time, which interleaves clips that share times."""
    written, change_count = labels[np.argsort(lines)], np.count_nonzero(labels[1:] != labels[:-1])
    if change_count > 2 * np.count_nonzero(written[1:] != written[:-1]):
        raise TeasenseError(
            "clips with a row for each sensor must not overlap in time: write a file for each"
        )


def _find_runs(labels: np.ndarray, boundaries: np.ndarray) -> list[_Run]:
    starts = np.flatnonzero(boundaries[1:] | (labels[1:] != labels[:-1])) + 1
    return [(first, stop, labels[first]) for first, stop in pairwise([0, *starts.tolist(), len(labels)])]


def _find_annotated_runs(source: Source, readings: Readings) -> list[_Run]:
    spans = source.metadata.read_annotations()
    bounds = readings.times.searchsorted([(span.start, span.end) for span in spans]).tolist()
    return [
        (first, stop, span.context) for (first, stop), span in zip(bounds, spans, strict=True) if first < stop
    ]


def _get_entry_runs(clip: ClipPath, row_count: int) -> list[_Run]:
    assert clip.entry is not None
    label = clip.entry.label
    if label.type in ("label", "unlabeled"):
        return [(0, row_count, label.label if label.type == "label" else "")]
    if label.type != "multi-label" or not isinstance(label.labels, list):
        raise TeasenseError(f"{INFO_NAME} has a label of type {label.type!r}, which names no single context")
    for item in label.labels:
        if not item.start_index <= min(item.end_index, row_count - 1):
            raise TeasenseError(
                f"{INFO_NAME} labels samples {item.start_index:,} to {item.end_index:,} {item.label!r}, "
                f"but the file has {row_count:,}"
            )
    runs = [(item.start_index, min(item.end_index + 1, row_count), item.label) for item in label.labels]
    return runs or [(0, row_count, "")]
