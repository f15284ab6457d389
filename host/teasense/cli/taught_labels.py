"""Reads the labels that `--teach` and `--teach-until` give for a recording."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from teasense.core.clock import Clock
from teasense.core.errors import TeasenseError
from teasense.core.labels import Span
from teasense.core.source import Source
from teasense.formats.label_file import read_spans


def read_label_file(
    path: Path, clock: Clock, date_order: str | None, options: Mapping[str, Any]
) -> list[Span]:
    """`clock` and `date_order` are the recording's, and `options` those that it was opened with."""
    return read_spans(path, clock, options["date_order"] or date_order, options["time_zone"])


def select_annotations_until(source: Source, time_text: str, file: Path) -> list[Span]:
    annotations: list[Span] = source.metadata.read_annotations()
    if not annotations:
        raise TeasenseError("there are no annotations for --teach-until: give --teach LABELS", file)
    until = source.clock.parse(time_text)
    if annotations[0].end > until:
        first_end = source.clock.format([annotations[0].end])[0]
        raise TeasenseError(f"no annotation ends by {time_text}: the first ends at {first_end}", file)
    return [span for span in annotations if span.end <= until]
