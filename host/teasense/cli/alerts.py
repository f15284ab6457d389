"""`teasense alerts`: back-tests the alerts on a home's log."""

__lazy_modules__ = [
    "teasense.cli.home_events",
    "teasense.formats.csv_writer",
    "teasense.formats.registry",
    "teasense.homes.alerts.backtest",
    "teasense.homes.alerts.detector",
    "teasense.homes.alerts.parameters",
]

import sys
from pathlib import Path
from typing import Any

import click

from teasense.cli.home_events import load_events
from teasense.cli.options import FILE, add_reading_options, report_skipped
from teasense.core.errors import TeasenseError
from teasense.formats.csv_writer import write_table
from teasense.formats.registry import open_recording
from teasense.homes.alerts.backtest import backtest_alerts
from teasense.homes.alerts.detector import AlertDetector
from teasense.homes.alerts.parameters import LEARNING_DAYS


@click.command()
@click.argument("log", type=FILE)
@click.option("--until", metavar="TIME", help="The log is complete up to this time. Default: its last event.")
@add_reading_options
def alerts(log: Path, until: str | None, **read_options: Any) -> None:
    """List the alerts that a home's log would have raised.

    Prints CSV time,kind,message. Each alert depends on earlier events alone, as in `teasense run`.
    teasense is not a medical or emergency device.
    """
    source = open_recording(log, **read_options)
    try:
        events = load_events(source)
        if not events.clock.dated:
            raise TeasenseError("alerts need dates and times of day, and this log counts seconds")
    except TeasenseError as error:
        raise error.with_file(log) from None
    report_skipped(source, log)
    del source  # It is three times the size of `events`.
    try:
        end_time = float(events.times[-1]) if until is None else events.clock.parse(until)
    except TeasenseError as error:
        raise TeasenseError(f"--until: {error}") from None
    detector = AlertDetector(events.clock)
    raised = [alert for alert in backtest_alerts(detector, events, end_time) if not alert.is_cleared]
    if (day_count := detector.state.presence.latest.day) < LEARNING_DAYS:
        click.echo(f"Most alerts need {LEARNING_DAYS} days with events; the log has {day_count}.", err=True)
    times = events.clock.format([alert.time for alert in raised])
    columns = [times, [str(alert.kind) for alert in raised], [alert.message for alert in raised]]
    write_table(sys.stdout, ["time", "kind", "message"], [columns])
