"""The command that opens the labelling console."""

__lazy_modules__ = ["teasense.console.piped", "teasense.console.terminal", "teasense.daemon.client"]

import io
import sys
from pathlib import Path

import click

from teasense.cli.options import profile_option
from teasense.console.piped import run_piped
from teasense.console.terminal import run_terminal
from teasense.daemon.client import connect


@click.command()
@profile_option
def console(profile: Path) -> None:
    """See and teach contexts, with or without a daemon. Commands may also be piped in."""
    with connect(profile) as call:
        if sys.stdin.isatty() and sys.stdout.isatty():
            run_terminal(call, profile)
        elif not run_piped(call, io.TextIOWrapper(sys.stdin.buffer, "utf-8-sig", "replace")):
            sys.exit(1)
