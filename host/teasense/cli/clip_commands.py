"""Commands over data sets of clips: teach and classify."""

__lazy_modules__ = [
    "numpy",
    "teasense.core.readings",
    "teasense.formats.clips",
    "teasense.formats.clips.listing",
    "teasense.formats.csv_writer",
    "teasense.recognition.clip_scoring",
    "teasense.recognition.clip_teaching",
    "teasense.recognition.recogniser",
    "teasense.storage",
]

import logging
import sys
import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import click
import numpy as np

from teasense.cli.options import add_reading_options, profile_option, report_skipped
from teasense.cli.profile_options import add_channel_options
from teasense.core.labels import UNKNOWN, normalise_context_name
from teasense.core.readings import Readings
from teasense.core.text_format import escape_controls
from teasense.formats.clips import ClipFile, ClipPath, LayoutCache, list_clip_paths, read_clip_file
from teasense.formats.csv_writer import write_table
from teasense.recognition.clip_scoring import ClipScorer
from teasense.recognition.clip_teaching import match_clip_channels, select_rows, teach_clips
from teasense.recognition.recogniser import Recogniser
from teasense.storage import Profile

BATCH_VALUE_COUNT = 1 << 21  # Readings that are held in memory before they are classified.

log = logging.getLogger("teasense")

paths_argument = click.argument(
    "paths", nargs=-1, required=True, type=click.Path(path_type=Path), metavar="PATH..."
)
context_option = click.option("--context", metavar="NAME", help="The context of all clips.")


class _Clip(NamedTuple):
    file: str
    expected: str
    is_implied: bool


@click.command()
@paths_argument
@context_option
@profile_option
@add_channel_options
@add_reading_options
def teach(
    paths: tuple[Path, ...],
    context: str | None,
    profile: Path,
    channel_map: dict[str, str],
    without_channels: tuple[str, ...],
    **reading: Any,
) -> None:
    """Teach whole recordings, as one undoable step.

    A clip's context is --context, the first --label-column, Edge Impulse's info.labels, its subdirectory's
    name, or its file name up to the first dot. Of training/ and testing/, only the first is taught.
    """
    context = None if context is None else normalise_context_name(context)
    clip_paths = list_clip_paths(paths, "training")
    with (
        Recogniser(profile, channel_map=channel_map, without_channels=without_channels) as recogniser,
        recogniser.profile.database.transaction(),
    ):
        summary = teach_clips(recogniser, _read_files(clip_paths, context, recogniser.profile, reading))
    click.echo(summary)


@click.command()
@paths_argument
@context_option
@profile_option
@add_channel_options
@add_reading_options
def classify(
    paths: tuple[Path, ...],
    context: str | None,
    profile: Path,
    channel_map: dict[str, str],
    without_channels: tuple[str, ...],
    **reading: Any,
) -> None:
    """Name the context of each clip, without changing the profile.

    Prints CSV file,context,confidence,expected. Where clips carry contexts, as for `teach`, recall and the
    confusion matrix go to standard error. Of training/ and testing/, only the second is classified.
    """
    clip_paths = list_clip_paths(paths, "testing")
    clips: list[_Clip] = []
    results: list[tuple[str, float]] = []
    pending: list[Readings] = []
    value_count = 0
    with Profile(profile, write=False) as opened:
        scorer = ClipScorer(opened)
        recogniser = Recogniser(opened, channel_map=channel_map, without_channels=without_channels)
        for name in sorted(set(recogniser.contexts) - set(scorer.contexts)):
            log.warning("%r has no label with sampled readings, so no clip is classified as it", name)
        files = _read_files(clip_paths, context, opened, reading)
        for file, readings in match_clip_channels(recogniser, files):
            clips += [_Clip(str(file.path), span.context, file.is_context_implied) for span in file.spans]
            pending += [select_rows(readings, span.start, span.end) for span in file.spans]
            if (value_count := value_count + readings.values.size) > BATCH_VALUE_COUNT:
                results += scorer.classify_clips(pending)
                pending, value_count = [], 0
        results += scorer.classify_clips(pending)
    expected, contexts = _resolve_expected(clips, scorer.contexts), [name for name, _ in results]
    confidences = np.round([confidence for _, confidence in results], 3)
    columns = [clip.file for clip in clips], contexts, confidences, expected
    write_table(sys.stdout, ["file", "context", "confidence", "expected"], [columns])
    sys.stdout.flush()
    _print_confusion(Counter(pair for pair in zip(expected, contexts, strict=True) if pair[0]))


def _read_files(
    paths: Sequence[ClipPath], context: str | None, profile: Profile, options: dict[str, Any]
) -> Iterator[ClipFile]:
    layouts, column_roles = LayoutCache(), profile.blocks.roles.is_label
    with click.progressbar(paths, label="Reading", file=sys.stderr, hidden=not sys.stderr.isatty()) as bar:
        for path in bar:
            file = read_clip_file(path, context, column_roles, layouts, **options)
            report_skipped(file.source, file.path)
            yield file


def _resolve_expected(clips: Sequence[_Clip], contexts: Sequence[str]) -> list[str]:
    """Spell each clip's context as the profile does. File names count only if one is a taught context."""
    spellings = {name.casefold(): name for name in contexts}
    texts = [" ".join(unicodedata.normalize("NFC", clip.expected).split()) for clip in clips]
    pairs = list(zip(clips, texts, strict=True))
    has_context_names = any(clip.is_implied and text.casefold() in spellings for clip, text in pairs)
    return [
        spellings.get(text.casefold(), text) if has_context_names or not clip.is_implied else ""
        for clip, text in pairs
    ]


def _print_confusion(counts: Counter[tuple[str, str]]) -> None:
    """`counts` has the number of clips for each pair of expected and decided context."""
    if not counts:
        return
    expected_names = sorted({expected for expected, _ in counts})
    decided_names = {decided for _, decided in counts}
    # Only decided contexts get a column, so that thousands of untaught names cost no more than their rows.
    names = [*expected_names, *sorted(decided_names - {*expected_names, UNKNOWN})]
    columns = {name: number for number, name in enumerate(names, 1) if name in decided_names}
    columns |= {UNKNOWN: len(names) + 1} if UNKNOWN in decided_names else {}
    titles = {name: escape_controls(f"{number} {name}") for number, name in enumerate(names, 1)}
    width, cell_width = max(8, *map(len, titles.values())), len(str(max(counts.total(), len(names)))) + 2
    lines = [f"{'expected':<{width}} recall" + "".join(f"{n:>{cell_width}}" for n in columns.values())]
    recalls = []
    for name in expected_names:
        row = [counts[name, decided] for decided in columns]
        recalls.append(counts[name, name] / sum(row))
        cells = "".join(f"{count or '.':>{cell_width}}" for count in row)
        lines.append(f"{titles[name]:<{width}} {recalls[-1]:6.3f}{cells}")
    if others := [f"{n} {name}" for name, n in columns.items() if name not in expected_names]:
        lines.append(f"Also answered: {', '.join(others)}")
    correct_count = sum(counts[name, name] for name in expected_names)
    lines.append(f"Mean recall {np.mean(recalls):.3f}, {correct_count:,} of {counts.total():,} clips correct")
    click.echo("\n".join(lines), err=True)
