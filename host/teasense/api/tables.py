"""Sources and profiles as tables, for printing."""

import io
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain
from os import PathLike
from typing import Any

import numpy as np

from teasense.api.results import ClusterView, QuestionView
from teasense.core.clock import Clock
from teasense.core.decisions import Decisions
from teasense.core.errors import TeasenseError
from teasense.core.labels import ProfileCommand
from teasense.core.readings import Channel, Float32Array, Readings
from teasense.core.settings import Settings
from teasense.core.source import Source
from teasense.cues import Windows
from teasense.cues.quantities import find_numeric_columns
from teasense.formats.csv_writer import Cells, write_table
from teasense.recognition.cue_extraction import extract_cues
from teasense.storage import Profile

Table = tuple[list[str], Iterator[list[Cells]]]  # a header, and blocks of columns
ROWS_PER_BLOCK = 10_000
CONFIDENCE_STEPS = 1000  # Three decimals exceed a confidence's accuracy.


def build_sample_table(source: Source, path: str | PathLike[str]) -> Table:
    """Return a source's readings as a table that `replay` can read."""
    first, blocks = _peek_first_block((item for item in source if isinstance(item, Readings)), path)
    header = ["time" if source.clock.dated else "time (s)"]
    header += [f"{c.name} ({c.unit})" if c.unit else c.name for c in first.channels]
    return header, _format_columns(source, blocks, path)


def build_cue_table(source: Source, path: str | PathLike[str], settings: Settings | None = None) -> Table:
    first, blocks = _peek_first_block(extract_cues(source, settings), path)
    return ["time", *(cue.name for cue in first.layout.cues)], _format_columns(source, blocks, path)


def build_decision_table(clock: Clock, blocks: Iterable[Decisions], with_novelty: bool = False) -> Table:
    # A table lookup is twenty times faster than formatting each confidence.
    texts = np.array([f"{step / CONFIDENCE_STEPS:g}" for step in range(CONFIDENCE_STEPS + 1)], object)

    def format_block(block: Decisions) -> list[Cells]:
        levels = np.rint(block.confidences * CONFIDENCE_STEPS).astype(int)
        columns: list[Cells] = [clock.format(block.times), block.contexts, texts[levels].tolist()]
        return [*columns, block.novelties.astype(np.float64).round(3)] if with_novelty else columns

    return ["time", "context", "confidence", *["novelty"] * with_novelty], map(format_block, blocks)


def build_context_table(views: Sequence[Mapping[str, Any]]) -> Table:
    """Return one row per context. A context that is too short to validate has an empty recall."""
    rows = (
        [
            view["name"],
            f"{view['seconds']:.1f}".removesuffix(".0"),
            "" if view["recall"] is None else f"{view['recall']:g}",
            view["confused_with"] or "",
        ]
        for view in views
    )
    return ["context", "taught_s", "recall", "confused_with"], _convert_rows(rows)


def build_cluster_table(clusters: Sequence[ClusterView]) -> Table:
    """Return one row per cluster, with the times of its latest visit."""
    rows = (
        [str(c["id"]), c["context"], f"{c['seconds']:.0f}", visit["start"], visit["end"], c["traits"]]
        for c in clusters
        for visit in c["latest_visits"][-1:]
    )
    return ["id", "context", "seconds", "start", "end", "traits"], _convert_rows(rows)


def build_question_table(questions: Sequence[QuestionView]) -> Table:
    """Return one row per question. With its `context` column filled in, the table is a label file."""
    rows = ([q["start"], q["end"], "", q["guess"], f"{q['cluster_s']:.0f}", q["traits"]] for q in questions)
    header = ["start", "end", "context", "guess", "cluster_seconds", "traits"]
    return header, _convert_rows(rows)


def build_label_table(profile: Profile) -> Table:
    clocks = {recording.id: recording.clock for recording in profile.recordings.list_recordings()}
    labels = ((label.span, label.recording) for label in profile.label_store.get_effective_labels())
    rows = ([*clocks[key].format([span.start, span.end]), span.context, str(key)] for span, key in labels)
    return ["start", "end", "context", "recording"], _convert_rows(rows)


def inspect_source(source: Source, items: Iterable[Readings | ProfileCommand]) -> dict[str, Any]:
    """Consume `items`, which come from `source`, and return the statistics that `inspect` prints."""
    channels: dict[str, Channel] = {}
    row_count, numeric_count, start, end = 0, 0, np.inf, -np.inf
    for block in items:
        if isinstance(block, Readings) and len(block):
            channels |= {channel.name: channel for channel in block.channels}
            times = block.times
            if columns := find_numeric_columns(block.channels):
                times = times[np.isfinite(np.delete(block.values, columns, axis=1)).any(axis=1)]
            row_count, numeric_count = row_count + len(times), numeric_count + len(block) - len(times)
            start, end = times.min(initial=start), times.max(initial=end)
    first, last = source.clock.format([start, end]) if row_count else (None, None)
    names = list(channels)
    jumps = [found for found in source.metadata.discontinuities if found.is_jump]
    duration_s = float(end - start) - sum(jump.end - jump.start for jump in jumps) if row_count else 0.0
    return {
        "rows": row_count,
        "channels": list(channels),
        "numeric_channels": [names[column] for column in find_numeric_columns([*channels.values()])],
        "numeric_readings": numeric_count,
        "duration_s": round(duration_s, 6),
        "skipped": sum(source.skipped.counts.values()),
        "skipped_by_cause": dict(source.skipped.counts),
        "skipped_lines": source.skipped.lines,
        "start": first,
        "end": last,
        "rates_hz": {name: channel.rate_hz for name, channel in channels.items()},
        "units": {name: channel.unit for name, channel in channels.items()},
        "ignored": source.metadata.ignored_columns,
        "counted_apart": dict(source.metadata.non_event_counts),
        "steps_back": len(source.metadata.backward_step_lines),
        "clock_jump_lines": [jump.line for jump in jumps],
        "rooms": {name: channel.room for name, channel in channels.items() if channel.room},
        "activities": dict(Counter(span.context for span in source.metadata.read_annotations())),
    }


def format_csv(table: Table) -> str:
    write_table(output := io.StringIO(), *table)
    return output.getvalue()


def _convert_rows(rows: Iterable[Sequence[str]]) -> Iterator[list[Cells]]:
    """Return one block for each row."""
    return ([[cell] for cell in row] for row in rows)


def _peek_first_block[Block: (Readings, Windows)](
    blocks: Iterator[Block], path: str | PathLike[str]
) -> tuple[Block, Iterator[Block]]:
    first = next(blocks, None)
    if first is None:
        raise TeasenseError("the recording has no readings", path)
    return first, chain([first], blocks)


def _format_columns[Block: (Readings, Windows)](
    source: Source, blocks: Iterator[Block], path: str | PathLike[str]
) -> Iterator[list[Cells]]:
    """Yield blocks of columns, matching later blocks to the first one's columns by name."""
    columns: dict[str, int] = {}
    for block in blocks:
        names = [item.name for item in (block.channels if isinstance(block, Readings) else block.layout.cues)]
        columns = columns or {name: column for column, name in enumerate(names)}
        if new_names := [name for name in names if name not in columns]:
            raise TeasenseError(
                f"{new_names[0]!r} appears part of the way through, and one table cannot hold that", path
            )
        for first in range(0, len(block), ROWS_PER_BLOCK):
            part = block[first : first + ROWS_PER_BLOCK]
            values: Float32Array = np.full((len(columns), len(part)), np.nan, np.float32)
            values[[columns[name] for name in names]] = part.values.T
            yield [source.clock.format(part.times), *values]
