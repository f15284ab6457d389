"""Commands that read a recording: replay, cues and inspect."""

__lazy_modules__ = [
    "teasense.api.tables",
    "teasense.core.labels",
    "teasense.core.source",
    "teasense.formats.csv_writer",
    "teasense.formats.label_file",
    "teasense.formats.registry",
    "teasense.formats.settings_file",
    "teasense.recognition.recogniser",
    "teasense.recognition.replay",
    "teasense.storage",
]

import json
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import click

from teasense.api.tables import build_cue_table, build_decision_table, inspect_source
from teasense.cli.options import (
    DIRECTORY,
    FILE,
    RECORDING,
    add_reading_options,
    json_option,
    report_skipped,
    track_output_progress,
    track_progress,
)
from teasense.cli.profile_options import add_channel_options
from teasense.core.errors import TeasenseError
from teasense.core.labels import Span
from teasense.core.source import Source
from teasense.core.text_format import escape_controls, escape_json
from teasense.formats.csv_writer import write_table
from teasense.formats.label_file import read_spans
from teasense.formats.registry import open_recording
from teasense.formats.settings_file import read_settings
from teasense.recognition.recogniser import Recogniser
from teasense.recognition.replay import list_taught_spans
from teasense.recognition.replay import replay as replay_source
from teasense.storage import NoProfileError, Profile

config_option = click.option(
    "--config", type=FILE, metavar="FILE", help="TOML: channels, cues, maps and priors."
)


@click.command()
@click.argument("file", type=RECORDING)
@click.option("--profile", type=DIRECTORY, metavar="DIR", help="Start from this profile, and learn into it.")
@click.option(
    "--teach", type=RECORDING, metavar="LABELS", help="CSV start,end,context. Each counts from its end."
)
@click.option("--teach-until", metavar="TIME", help="Teach the log's own annotations that end by then.")
@click.option("--frozen", is_flag=True, help="Learn nothing from unlabelled readings.")
@click.option("--novelty", is_flag=True, help="Add the column novelty: 1 is the threshold of unknown.")
@config_option
@add_channel_options
@add_reading_options
def replay(
    file: Path,
    profile: Path | None,
    teach: Path | None,
    teach_until: str | None,
    frozen: bool,
    novelty: bool,
    config: Path | None,
    channel_map: dict[str, str],
    without_channels: tuple[str, ...],
    **reading: Any,
) -> None:
    """Recognise a recording at full speed.

    Prints CSV time,context,confidence. Without --profile, nothing that is learned is kept.
    """
    if teach is not None and teach_until is not None:
        raise click.UsageError("give either --teach or --teach-until")
    settings = read_settings(config) if config else None
    source = open_recording(file, **reading)
    labels = []
    if teach is not None:
        date_order = reading["date_order"] or source.metadata.date_order
        labels = read_spans(teach, source.clock, date_order, reading["time_zone"])
    if teach_until is not None:
        labels = select_annotations_until(source, teach_until, file)
    history_for = None if profile else list_taught_spans(source, labels)
    # One transaction: an error anywhere in the files leaves the profile unchanged.
    with (
        _open_replay_profile(profile, must_exist=frozen and not labels) as opened_profile,
        Recogniser(
            opened_profile,
            frozen=frozen,
            history_for=history_for,
            settings=settings,
            channel_map=channel_map,
            without_channels=without_channels,
        ) as recogniser,
        recogniser.profile.database.transaction(),
    ):
        decisions = track_output_progress(replay_source(recogniser, source, labels), source, "Replaying")
        try:
            try:
                write_table(sys.stdout, *build_decision_table(source.clock, decisions, novelty))
                sys.stdout.flush()
            except BrokenPipeError:
                if profile is None:
                    raise
                with open(os.devnull, "wb") as null_device:
                    os.dup2(null_device.fileno(), sys.stdout.fileno())
                for _ in decisions:  # The profile is completed even though the output has no reader.
                    pass
        except TeasenseError as error:
            raise error.with_file(teach if teach and error.line else file) from None
        if not recogniser.decision_contexts:
            click.echo("No context has a name yet: give --teach, or a taught --profile.", err=True)
    report_skipped(source, file)


@contextmanager
def _open_replay_profile(directory: Path | None, must_exist: bool) -> Iterator[Profile]:
    """Yield the profile in `directory`, or a temporary one if it is None."""
    if directory is not None:
        try:
            with Profile(directory, write=False) as existing:
                if existing.recordings.latest is None:
                    raise NoProfileError("this profile has seen no readings yet", directory)
        except NoProfileError:
            if must_exist:
                raise
            click.echo(f"Creating a new profile in {directory}.", err=True)
    with Profile(directory) as profile:
        try:
            yield profile
        except KeyboardInterrupt, OSError:
            if directory is not None:
                click.echo(f"The replay did not finish: the profile in {directory} is unchanged.", err=True)
            raise


def select_annotations_until(source: Source, time_text: str, file: Path) -> list[Span]:
    annotations: list[Span] = source.metadata.read_annotations()
    if not annotations:
        raise TeasenseError("there are no annotations for --teach-until: give --teach LABELS", file)
    until = source.clock.parse(time_text)
    if annotations[0].end > until:
        first_end = source.clock.format([annotations[0].end])[0]
        raise TeasenseError(f"no annotation ends by {time_text}: the first ends at {first_end}", file)
    return [span for span in annotations if span.end <= until]


@click.command()
@click.argument("file", type=RECORDING)
@config_option
@add_reading_options
def cues(file: Path, config: Path | None, **reading: Any) -> None:
    """Print a recording's cues as CSV, one row a window."""
    settings = read_settings(config) if config else None
    source = open_recording(file, **reading)
    header, blocks = build_cue_table(source, file, settings)
    write_table(sys.stdout, header, track_output_progress(blocks, source, "Reading"))
    report_skipped(source, file)


@click.command()
@click.argument("file", type=RECORDING)
@json_option
@add_reading_options
def inspect(file: Path, as_json: bool, **reading: Any) -> None:
    """Show how a recording is read: rows, channels, duration and what is skipped."""
    source = open_recording(file, **reading)
    summary = inspect_source(source, track_progress(source, source, "Reading"))
    if as_json:
        click.echo(escape_json(json.dumps(summary, ensure_ascii=False)))
        return
    time_range = f"from {summary['start']} to {summary['end']}"
    click.echo(f"{summary['rows']:,} rows over {summary['duration_s']:,.15g} s, {time_range}")
    for name in summary["channels"]:
        rate_hz, unit = summary["rates_hz"][name], summary["units"][name]
        unit_or_room = unit or summary["rooms"].get(name)
        kind = (
            f"{rate_hz:g} Hz" if rate_hz else "numeric" if name in summary["numeric_channels"] else "events"
        )
        click.echo(escape_controls(f"  {name}: {kind}{f', in {unit_or_room}' if unit_or_room else ''}"))
    for name, reason in summary["ignored"].items():
        click.echo(escape_controls(f"  {name}: not a channel ({reason})"))
    for kind, count in summary["counted_apart"].items():
        click.echo(f"Not events: {count:,} {kind}")
    if summary["activities"]:
        click.echo(f"Annotated: {', '.join(summary['activities'])}")
    report_skipped(source, file)
