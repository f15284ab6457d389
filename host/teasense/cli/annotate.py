"""`teasense annotate`: the page over a whole recording, to look at it and label it."""

__lazy_modules__ = [
    "tempfile",
    "teasense.api.annotation",
    "teasense.api.label_output",
    "teasense.cli.taught_labels",
    "teasense.core.atomic_file",
    "teasense.core.labels",
    "teasense.core.source",
    "teasense.daemon.http_server",
    "teasense.formats.prefetching",
    "teasense.formats.registry",
    "teasense.formats.settings_file",
    "teasense.recognition.recogniser",
    "teasense.recognition.replay",
    "teasense.storage",
    "teasense.storage.recordings",
]

import math
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import click

from teasense.api.annotation import Annotator
from teasense.api.label_output import LabelOutput, check_label_path
from teasense.cli.options import (
    DIRECTORY,
    FILE,
    RECORDING,
    add_reading_options,
    report_skipped,
    track_progress,
)
from teasense.cli.profile_options import add_channel_options
from teasense.cli.recording_commands import config_option
from teasense.cli.taught_labels import read_label_file, select_annotations_until
from teasense.core.atomic_file import has_content
from teasense.core.errors import TeasenseError
from teasense.core.labels import Span
from teasense.core.source import Source
from teasense.core.stop_signals import install_stop_handlers
from teasense.core.text_format import escape_controls
from teasense.daemon.http_server import serve_http
from teasense.formats.prefetching import PrefetchingSource
from teasense.formats.registry import open_recording
from teasense.formats.settings_file import read_settings
from teasense.recognition.recogniser import Recogniser
from teasense.recognition.replay import replay
from teasense.storage import Profile
from teasense.storage.recordings import Recording

LABEL_FILE_SUFFIX = ".labels.csv"
HISTORY_LIMIT_BYTES = 1 << 60  # Nothing is evicted, so that all of a long recording can be labelled.
SIGNAL_POLL_INTERVAL_S = 0.5  # On Windows, Ctrl-C does not interrupt a wait.


@click.command()
@click.argument("file", type=RECORDING)
@click.option("--profile", type=DIRECTORY, metavar="DIR", help="Start from this profile, and save to it.")
@click.option(
    "--labels",
    "label_path",
    type=FILE,
    metavar="LABELS",
    help=f"Load this label file, and save to it. Default without --profile: FILE{LABEL_FILE_SUFFIX}.",
)
@click.option("--teach", type=RECORDING, metavar="LABELS", help="Start with these labels. It is only read.")
@click.option("--teach-until", metavar="TIME", help="Start with the log's own annotations that end by then.")
@config_option
@add_channel_options
@add_reading_options
def annotate(
    file: Path,
    profile: Path | None,
    label_path: Path | None,
    teach: Path | None,
    teach_until: str | None,
    config: Path | None,
    channel_map: dict[str, str],
    without_channels: tuple[str, ...],
    **reading: Any,
) -> None:
    """Look at a whole recording in the browser, and label it.

    Every change is saved at once, to a label file that `replay --teach` reads or to --profile.
    """
    if teach is not None and teach_until is not None:
        raise click.UsageError("give either --teach or --teach-until")
    settings, source = read_settings(config) if config else None, open_recording(file, **reading)

    def read_labels(path: Path) -> list[Span]:
        return read_label_file(path, source.clock, source.metadata.date_order, reading)

    if label_path is None and profile is None:
        named_file = file if file.name not in ("", "..") else file.resolve()
        label_path = named_file.with_name(named_file.name + LABEL_FILE_SUFFIX)
    saved_labels: list[Span] = []
    if label_path is not None:
        check_label_path(label_path)
        saved_labels = read_labels(label_path) if has_content(label_path) else []
    labels = saved_labels
    if teach is not None or teach_until is not None:
        labels = read_labels(teach) if teach else select_annotations_until(source, teach_until or "", file)
        if saved_labels and labels != saved_labels:
            raise TeasenseError(
                f"it has labels from an earlier run: leave out --teach{'' if teach else '-until'} to "
                "continue with them, or give another path as --labels",
                label_path,
            )

    with Recogniser(
        Profile(profile), settings=settings, channel_map=channel_map, without_channels=without_channels
    ) as recogniser:
        try:
            recordings = _load_recording(recogniser, source, labels)
        except TeasenseError as error:
            raise error.with_file((teach or label_path or file) if labels and error.line else file) from None
        report_skipped(source, file)
        loaded = saved_labels or labels
        output = LabelOutput(label_path, recogniser.profile, recordings, loaded) if label_path else None
        destination = " and ".join(str(path) for path in (label_path, profile) if path)
        with Annotator(recogniser, file, recordings, output) as annotator:
            _serve_page(annotator, profile, destination)
        if output:
            _save_labels(output)


def _load_recording(recogniser: Recogniser, source: Source, labels: list[Span]) -> list[Recording]:
    """Replay `source` in one transaction, and return its recordings, oldest first."""
    profile = recogniser.profile
    profile.readings.limit_bytes = profile.cues.limit_bytes = HISTORY_LIMIT_BYTES
    previous_id = profile.recordings.latest.id if profile.recordings.latest else 0
    with profile.database.transaction():
        for _ in track_progress(replay(recogniser, PrefetchingSource(source), labels), source, "Reading"):
            pass
        if profile.database.directory is None:  # Otherwise Undo would delete labels of an earlier run.
            profile.label_store.journal.erase_commands(math.inf)
        recogniser.save()
    return [
        recording for recording in profile.recordings.list_recordings()[::-1] if recording.id > previous_id
    ]


def _serve_page(annotator: Annotator, profile: Path | None, destination: str) -> None:
    """Serve until SIGINT or SIGTERM."""
    stop = install_stop_handlers()
    with (
        TemporaryDirectory(prefix="teasense-") as temporary_directory,
        serve_http(annotator.call, profile or Path(temporary_directory)) as urls,
    ):
        annotator.url = urls.page
        click.echo(escape_controls(f"Labels are saved to {destination}. Ctrl-C ends this."), err=True)
        if profile is None or sys.stderr.isatty():  # A profile's key outlives this run, so no log gets it.
            click.echo(f"The page: {urls.page}", err=True)
        else:
            click.echo("`teasense status` with the same --profile gives the page's address.", err=True)
        if sys.stdout.isatty():
            click.launch(urls.page)
        while not stop.wait(SIGNAL_POLL_INTERVAL_S):
            pass


def _save_labels(output: LabelOutput) -> None:
    """Retry a failed write. If it fails again, print the labels so that they are not lost."""
    try:
        output.write_changes()
    except TeasenseError as error:
        click.echo(output.format_labels(), nl=False)
        raise TeasenseError(f"{error.cause}, so they were printed instead", output.path) from None
