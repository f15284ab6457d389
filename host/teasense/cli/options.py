"""Options and reporting that several commands share."""

__lazy_modules__ = [
    "platformdirs",
    "teasense.core.readings",
    "teasense.core.source",
    "teasense.formats.csv_writer",
]

import logging
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import click
from platformdirs import user_data_path

from teasense.core.errors import TeasenseError
from teasense.core.readings import Channel
from teasense.core.source import MAX_REPORTED_LINES, Source
from teasense.formats.csv_writer import write_table

FILE = click.Path(dir_okay=False, path_type=Path)
RECORDING = click.Path(path_type=Path)  # A phone's export may be a directory.
DIRECTORY = click.Path(file_okay=False, path_type=Path)

log = logging.getLogger("teasense")


profile_option = click.option(
    "--profile",
    type=DIRECTORY,
    default=lambda: user_data_path("teasense", appauthor=False),
    envvar="TEASENSE_PROFILE",
    metavar="DIR",
    help="What has been learned. Default: $TEASENSE_PROFILE, or else your data directory.",
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
date_order_option = click.option(
    "--date-order",
    type=click.Choice(["dmy", "mdy", "ymd"], case_sensitive=False),
    help="How to read a date like 01/02/2024.",
)
time_zone_option = click.option(
    "--time-zone", metavar="ZONE", help="Where the dates are from, like Europe/Berlin."
)
label_column_option = click.option(
    "--label-column", "label_columns", multiple=True, metavar="NAME", help="A column to leave out."
)
sensor_column_option = click.option(
    "--sensor-column", "sensor_columns", multiple=True, metavar="NAME", help="A column to keep."
)


def add_reading_options[Command: Callable[..., Any]](command: Command) -> Command:
    """Add the keyword arguments of `open_recording` to `command` as options."""
    options = (
        click.option(
            "--rate", "rate_hz", type=float, metavar="HZ", help="Rows a second, if the file has no times."
        ),
        click.option("--time-column", metavar="NAME", help="The time column, by name or by number from 1."),
        click.option(
            "--time-unit", metavar="UNIT", help="The time column's unit: s, ms, us, ns, min, h or days."
        ),
        date_order_option,
        time_zone_option,
        label_column_option,
        sensor_column_option,
        click.option("--rooms", type=FILE, metavar="ROOMS", help="CSV sensor,room, for a home's log."),
    )
    for option in reversed(options):
        command = option(command)
    return command


def reject_options(names: Iterable[str], usage: str) -> None:
    """Raise an error if any option in `names` was given, since it has no effect with `usage`."""
    context, rejected_names = click.get_current_context(), set(names)
    for option in context.command.params:
        if option.name in rejected_names and context.params[option.name] not in (None, ()):
            raise TeasenseError(f"{option.opts[0]} does not go with {usage}")


def track_output_progress[Item](items: Iterable[Item], source: Source, title: str) -> Iterator[Item]:
    """Show a progress bar for `source`, unless it would mix with the results or go to a file."""
    is_visible = sys.stderr.isatty() and not sys.stdout.isatty()
    return track_progress(items, source, title) if is_visible else iter(items)


def track_progress[Item](items: Iterable[Item], source: Source, title: str) -> Iterator[Item]:
    steps = 1000
    with click.progressbar(length=steps, label=title, file=sys.stderr, hidden=not sys.stderr.isatty()) as bar:
        for item in items:
            bar.update(round(source.progress * steps) - bar.pos)
            yield item


def report_skipped(source: Source, path: Path) -> None:
    """Log the data in `source` that was skipped, reordered or inferred."""
    for reason, count in source.skipped.counts.items():
        location = _format_line_numbers(source.skipped.lines.get(reason, []), count)
        log.warning("%s: skipped %s: %s%s", path, f"{count:,}", reason, location)
    for name, reason in source.metadata.uncertain_columns.items():
        log.warning("%s: %s %s, so it is left out. To keep it: --sensor-column %s", path, name, reason, name)
    if steps := source.metadata.backward_step_lines:
        location = _format_line_numbers(steps[:MAX_REPORTED_LINES], len(steps))
        log.warning("%s: time steps back%s, so the events were put in order", path, location)
    discontinuities = source.metadata.discontinuities
    for gap in discontinuities[:MAX_REPORTED_LINES]:
        log.warning("%s, line %s: %s", path, gap.line, gap.format_warning(source.clock))
    if len(discontinuities) > MAX_REPORTED_LINES:
        log.warning("%s: %s more gaps or clock jumps", path, len(discontinuities) - MAX_REPORTED_LINES)
    if inferred := source.metadata.inferred_room_sensors:
        _report_inferred_rooms(source.metadata.channels, inferred, path)


def _format_line_numbers(lines: Sequence[int], count: int) -> str:
    numbers = f"{', '.join(map(str, lines))}{', ...' * (count > len(lines))}"
    return f" (line{'s' * (count > 1)} {numbers})" if lines else ""


def _report_inferred_rooms(channels: Sequence[Channel], inferred: Sequence[str], path: Path) -> None:
    names = "the sensors" if len(inferred) == len(channels) else ", ".join(inferred)
    log.warning("%s: no room is given for %s. Correct this guess, and pass it as --rooms:", path, names)
    by_room = sorted(channels, key=lambda channel: (channel.room, channel.name))
    write_table(sys.stderr, ["sensor", "room"], [[[c.name for c in by_room], [c.room for c in by_room]]])
