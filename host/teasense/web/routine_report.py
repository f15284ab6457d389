"""The routine report of a home."""

from os import PathLike
from pathlib import Path

from teasense.homes.event_log import Discovery
from teasense.homes.report.figures import compute_routine_figures
from teasense.web.page import write_page


def write_report(discovery: Discovery, path: str | PathLike[str]) -> None:
    """Write the report as one HTML file, or its figures as JSON if `path` ends in .json."""
    write_page(Path(path), "Daily routine", compute_routine_figures(discovery), "routine")
