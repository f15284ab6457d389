"""`teasense discover`: unsupervised activity discovery in a home's log."""

__lazy_modules__ = [
    "numpy",
    "teasense.cli.home_events",
    "teasense.cli.taught_labels",
    "teasense.formats.csv_writer",
    "teasense.formats.registry",
    "teasense.homes.comparison",
    "teasense.homes.discovery",
    "teasense.homes.routine",
    "teasense.homes.tracker",
    "teasense.recognition.discovered_contexts",
    "teasense.sources.growing_log",
    "teasense.web.routine_report",
]

import sys
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

import click
import numpy as np

from teasense.cli.home_events import load_events
from teasense.cli.options import (
    DIRECTORY,
    FILE,
    add_reading_options,
    reject_options,
    report_skipped,
)
from teasense.cli.taught_labels import read_label_file
from teasense.core.errors import TeasenseError
from teasense.core.stop_signals import install_stop_handlers
from teasense.formats.csv_writer import write_table
from teasense.formats.registry import open_recording
from teasense.homes.comparison import compare_models
from teasense.homes.discovery import discover as discover_activities
from teasense.homes.routine import Routine
from teasense.homes.tracker import RoutineTracker
from teasense.recognition.discovered_contexts import teach_discovery
from teasense.sources.growing_log import POLL_INTERVAL_S, GrowingLog
from teasense.web.routine_report import write_report

_COLUMNS = ["start", "end", "context"]
_CONFLICTING_OPTIONS = {
    "compare": ("model", "report", "save", "load", "teach", "follow", "profile"),
    "follow": ("model", "topics", "threshold", "report", "teach", "profile"),
    **dict.fromkeys(("save", "load", "teach"), ("model", "topics", "threshold")),
}


@click.command()
@click.argument("log", type=FILE)
@click.option("--report", type=FILE, metavar="FILE", help="Write the routine report: .html or .json.")
@click.option("--profile", type=DIRECTORY, metavar="DIR", help="Make the activities this profile's contexts.")
@click.option("--teach", type=FILE, metavar="LABELS", help="CSV start,end,context, to name activities by.")
@click.option("--save", type=FILE, metavar="MODEL", help="Write the model, as JSON.")
@click.option("--overwrite", is_flag=True, help="Let --save discard the labels or other content of its file.")
@click.option("--load", type=FILE, metavar="MODEL", help="Name the activities by a saved model.")
@click.option("--follow", is_flag=True, help="Go on as the log grows, and update the model daily.")
@click.option("--compare", is_flag=True, help="Print every model's scores on an annotated log.")
@click.option("--model", metavar="NAME", help="habits (the default), adl-tm, lda, btm, or rooms alone.")
@click.option("--topics", type=int, metavar="K", help="For adl-tm, lda and btm. Default: the rooms, plus 3.")
@click.option("--threshold", type=float, metavar="SECONDS", help="Their shortest document. Default: 40.")
@click.option("--seed", type=click.IntRange(min=0), default=0, metavar="N", help="For their sampler.")
@add_reading_options
def discover(
    log: Path,
    report: Path | None,
    profile: Path | None,
    teach: Path | None,
    save: Path | None,
    overwrite: bool,
    load: Path | None,
    follow: bool,
    compare: bool,
    model: str | None,
    topics: int | None,
    threshold: float | None,
    seed: int,
    **read_options: Any,
) -> None:
    """Find the activities in a home's log, with no labels.

    LOG is a CASAS log or a Home Assistant history. Prints CSV start,end,context: segments that cover
    every event.
    """
    _validate_options(click.get_current_context().params)
    if follow:
        reject_options(read_options.keys() - {"rooms", "date_order", "time_zone"}, "--follow")
    routine = Routine.load(load) if load else None
    if follow:
        _follow_log(log, read_options, routine, save, overwrite)
        return
    source = open_recording(log, **read_options)
    try:
        events = load_events(source)
        report_skipped(source, log)
        if compare:
            rows = list(compare_models(events, source.metadata.read_annotations(), topics, threshold, seed))
            click.echo(f"{'model':<10} {'FM':>6} {'error':>6} {'fragments':>10}")
            for name, scores in rows:
                click.echo("{:<10} {:6.3f} {:6.3f} {:10.2f}".format(name, *scores))
            return
    except TeasenseError as error:
        raise error.with_file(log) from None
    date_order = source.metadata.date_order
    del source  # It is three times the size of `events`.
    if routine or teach or save:
        routine = routine or Routine.of(events)
        if teach:
            try:
                routine = routine.taught(
                    events, read_label_file(teach, events.clock, date_order, read_options)
                )
            except TeasenseError as error:
                raise error.with_file(teach) from None
        result = routine.assign(events)
        if save:
            routine.save(save, overwrite=overwrite)
    else:
        result = discover_activities(events, model, topics, threshold, seed)
    if profile:
        contexts = teach_discovery(profile, open_recording(log, **read_options), result)
        click.echo(f"{profile} now recognises: {'; '.join(contexts)}.", err=True)
    if report:
        write_report(result, report)
        click.echo(f"Wrote {report}.", err=True)
    segments = result.segments()
    # Most segments end where the next starts, so each time is formatted once.
    edges, indices = np.unique([segments.starts, segments.ends], return_inverse=True)
    times = np.array(events.clock.format(edges), object)[indices].tolist()
    write_table(
        sys.stdout, _COLUMNS, [[*times, np.array(result.names, object)[segments.activities].tolist()]]
    )


def _validate_options(options: dict[str, Any]) -> None:
    given = {name for name, value in options.items() if value is not None and value is not False}
    for name, others in _CONFLICTING_OPTIONS.items():
        for other in others:
            if {name, other} <= given:
                raise TeasenseError(f"--{name} does not go with --{other}")
    if "overwrite" in given and "save" not in given:
        raise TeasenseError("--overwrite requires --save")
    input_paths = [options[name].resolve() for name in ("log", "teach", "rooms") if name in given]
    for name, others in (("save", ()), ("report", ("load", "save"))):
        used_paths = input_paths + [options[other].resolve() for other in others if other in given]
        if name in given and options[name].resolve() in used_paths:
            raise TeasenseError(f"--{name} would overwrite this file", options[name])


def _follow_log(
    path: Path, options: dict[str, Any], routine: Routine | None, model_path: Path | None, overwrite: bool
) -> None:
    """Print segments as they complete, until SIGINT or SIGTERM. The open segment is not printed."""
    stop_event = install_stop_handlers()
    source = GrowingLog(path, options["rooms"], options["date_order"], options["time_zone"])
    report_skipped(source, path)
    tracker = RoutineTracker(source.clock, routine)

    def generate_blocks() -> Iterator[list[list[str]]]:
        saved_routine = None
        while not stop_event.wait(POLL_INTERVAL_S * source.is_caught_up):
            sys.stdout.flush()
            spans = [span for readings in source.poll() for span in tracker.feed(readings)]
            if model_path and tracker.routine is not saved_routine:
                tracker.routine.save(model_path, overwrite=overwrite and saved_routine is None)
                saved_routine = tracker.routine
            if spans:
                times = [span.start for span in spans], [span.end for span in spans]
                yield [*map(source.clock.format, times), [span.context for span in spans]]

    with closing(source):
        write_table(sys.stdout, _COLUMNS, generate_blocks())
