"""Commands that work on a profile: label, contexts, clusters, questions, status and export."""

__lazy_modules__ = [
    "shutil",
    "teasense.api.tables",
    "teasense.console",
    "teasense.console.maintenance_commands",
    "teasense.core.clock",
    "teasense.daemon.client",
    "teasense.export.arduino",
    "teasense.formats.csv_writer",
    "teasense.formats.label_file",
    "teasense.formats.registry",
]

import json
import shutil
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import click

from teasense.api.tables import build_sample_table
from teasense.cli.completion import complete_context
from teasense.cli.options import (
    RECORDING,
    add_reading_options,
    date_order_option,
    json_option,
    label_column_option,
    profile_option,
    reject_options,
    report_skipped,
    sensor_column_option,
    time_zone_option,
    track_output_progress,
)
from teasense.console import Console
from teasense.console.maintenance_commands import fetch_csv_pages
from teasense.core.clock import Clock
from teasense.core.errors import TeasenseError
from teasense.core.text_format import escape_controls, escape_json, escape_lines
from teasense.daemon.client import connect
from teasense.export.arduino import export_library
from teasense.formats.csv_writer import write_table
from teasense.formats.label_file import read_spans
from teasense.formats.registry import open_recording

TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".gz")  # A NAME with such a suffix means that --file is missing.


class _SecondsRange(click.FloatRange):
    name = "number of seconds"


@click.command(context_settings={"allow_extra_args": True})
@click.argument("name", required=False, shell_complete=complete_context)
@click.option(
    "--last", type=_SecondsRange(min=0, min_open=True), metavar="SECONDS", help="Name the latest seconds."
)
@click.option("--cluster", type=int, metavar="ID", help="Name a cluster that `clusters` has listed.")
@click.option("--from", "start", metavar="TIME", help="Name a span of the latest recording, with --to.")
@click.option("--to", "end", metavar="TIME", help="Its end. A time is like 14:05, '10 min ago' or 90.")
@click.option(
    "--file", type=RECORDING, metavar="LABELS", help="Name every span of a CSV file start,end,context."
)
@click.option("--recording", type=int, metavar="N", help="The recording that --file or --from refers to.")
@date_order_option
@time_zone_option
@label_column_option
@sensor_column_option
@profile_option
def label(
    name: str | None,
    last: float | None,
    cluster: int | None,
    start: str | None,
    end: str | None,
    file: Path | None,
    recording: int | None,
    date_order: str | None,
    time_zone: str | None,
    label_columns: tuple[str, ...],
    sensor_columns: tuple[str, ...],
    profile: Path,
) -> None:
    """Name the present, or a moment of the past.

    With NAME alone, it names the last 5 s.
    """
    if click.get_current_context().args:
        raise click.UsageError(
            'put a name of several words in quotes, and a time in an option: label "at my desk" --last 30'
        )
    if name and name.lower().endswith(TABLE_SUFFIXES):
        raise click.UsageError("NAME is a context's name: give a label file as --file LABELS")
    if (name is None) == (file is None):
        raise click.UsageError("give either a NAME or --file")
    if (start is None) != (end is None):
        raise click.UsageError("--from and --to go together")
    if sum(choice is not None for choice in (last, cluster, start, file)) > 1:
        raise click.UsageError("choose one of --last, --cluster, --from and --file")
    if recording is not None and file is None and start is None:
        raise click.UsageError("--recording goes with --file or --from")
    if file is None:
        reject_options(["date_order"], "a NAME: it is for --file")
    if file is None and start is None:
        reject_options(["time_zone"], "a NAME alone: it is for --from and --file")
    with connect(profile) as call:
        if label_columns or sensor_columns:
            call("declare_columns", {"label_columns": [*label_columns], "sensor_columns": [*sensor_columns]})
        if file is None:
            span = {"last_s": last, "cluster": cluster, "start": start, "end": end, "recording": recording}
            result = call("label", {"name": name, "time_zone": time_zone, **span})
        else:
            try:
                result = call("teach", _read_label_file(call, file, date_order, time_zone, recording))
            except TeasenseError as error:
                raise error.with_file(file) from None
    for line in (result["summary"], *(f"warning: {warning}" for warning in result["warnings"])):
        click.echo(escape_controls(line), err=True)


def _read_label_file(
    call: Callable[[str, dict[str, Any]], Any],
    file: Path,
    date_order: str | None,
    time_zone: str | None,
    recording: int | None,
) -> dict[str, Any]:
    """Return the arguments of `teach`. Answers to questions may use an earlier recording's clock."""

    def read_rows(clock: dict[str, Any]) -> list[list[Any]]:
        spans = read_spans(file, Clock.from_json(clock), date_order, time_zone)
        return [[span.start, span.end, span.context, span.line] for span in spans]

    clock = call("clock", {"recording": recording})
    try:
        return {"spans": read_rows(clock), "recording": recording}
    except TeasenseError:
        for question_clock in call("list_question_clocks", {}) if recording is None else ():
            rows = []
            with suppress(TeasenseError):
                rows = read_rows(question_clock)
            if recording_id := call("find_asked_recording", {"spans": rows}):
                return {"spans": rows, "recording": recording_id}
        raise


@click.command()
@profile_option
def contexts(profile: Path) -> None:
    """List the contexts and their recall, as CSV.

    Recall is cross-validated on the profile's own labels. It is empty if they are too short.
    """
    _print_table(profile, "context_table")


@click.command()
@profile_option
def clusters(profile: Path) -> None:
    """List the clusters of the remembered past, as CSV."""
    _print_table(profile, "cluster_table")


@click.command()
@click.option("--count", type=int, default=5, show_default=True, metavar="N", help="How many to ask.")
@profile_option
def questions(count: int, profile: Path) -> None:
    """List the moments most worth naming, as CSV.

    Save them, fill in `context`, delete the rows that you cannot answer, and give the file to
    `label --file`. Each answer also labels its cluster's longest visits.
    """
    _print_table(profile, "question_table", count=count)


def _print_table(profile: Path, operation: str, **arguments: Any) -> None:
    with connect(profile) as call:
        click.echo(escape_lines(call(operation, arguments)["csv"]), nl=False)


@click.command()
@json_option
@profile_option
def status(as_json: bool, profile: Path) -> None:
    """Show the context, what is learned, and how readings arrive."""
    with connect(profile, write=False) as call:
        if as_json:
            click.echo(escape_json(json.dumps(call("status", {}), ensure_ascii=False)))
            return
        console = Console(call)
        console.width = max(console.width, shutil.get_terminal_size().columns)
        click.echo("\n".join(console.run_line("status")))


@click.command()
@click.argument("what", default="timeline", metavar="[timeline|labels|FILE|arduino DIR]")
@click.argument("directory", required=False, type=click.Path(path_type=Path), metavar="")
@profile_option
@add_reading_options
def export(what: str, directory: Path | None, profile: Path, **read_options: Any) -> None:
    """Print the timeline, the labels or a file's samples as CSV, or write an Arduino library.

    The timeline and the labels are the profile's. FILE is a capture or any other recording.
    `arduino DIR` writes the profile's recogniser as a library, whose src/ is plain C for any toolchain.
    """
    if what == "arduino" and (directory or not Path(what).is_file()):
        if directory is None:
            raise click.UsageError("`export arduino` needs the library's directory, such as TeasenseModel")
        reject_options(read_options, "`export arduino`")
        model = export_library(profile, directory)
        contexts, channels = model.learner.names[1:], (channel.name for channel in model.channels)
        click.echo(escape_controls(f"Exported to {directory}: {', '.join(contexts)}."))
        click.echo(
            escape_controls(f"Push samples at {model.rate_hz:g} Hz, in the order {', '.join(channels)}.")
        )
        return
    if directory is not None:
        raise click.UsageError(f"Got unexpected extra argument ({directory})")
    if what in ("timeline", "labels"):
        reject_options(read_options, f"`export {what}`")
        with connect(profile, write=False) as call:
            sys.stdout.writelines(fetch_csv_pages(call, what))
        return
    if not Path(what).exists():
        raise TeasenseError("there is no such file: give `timeline`, `labels` or a recording", what)
    source = open_recording(what, **read_options)
    header, blocks = build_sample_table(source, what)
    write_table(sys.stdout, header, track_output_progress(blocks, source, "Exporting"))
    report_skipped(source, Path(what))
