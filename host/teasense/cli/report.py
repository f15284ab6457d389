"""`teasense report`: a profile as one HTML file."""

__lazy_modules__ = ["teasense.daemon.client", "teasense.web.page"]

import sys
from pathlib import Path

import click

from teasense.cli.options import FILE, profile_option
from teasense.daemon.client import connect
from teasense.web.page import render_page, write_page

TITLE = "Contexts"
DEFAULT_FILE_NAME = "teasense-report.html"


@click.command()
@click.argument("file", type=FILE, required=False)
@profile_option
def report(file: Path | None, profile: Path) -> None:
    """Write a profile's timeline, days and maps as one HTML file.

    A FILE that ends in .json gets the figures alone. Without FILE it goes to standard output or, from a
    terminal, to teasense-report.html.
    """
    with connect(profile, write=False) as call:
        report_data = call("report", {})
    if file is None and not sys.stdout.isatty():
        click.echo(render_page(TITLE, report_data, "report"), nl=False)
        return
    write_page(file := file or Path(DEFAULT_FILE_NAME), TITLE, report_data, "report")
    click.echo(f"Wrote {file}.", err=True)
