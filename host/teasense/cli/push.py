"""The command that uploads the profile's model to a board."""

__lazy_modules__ = ["teasense.daemon.port_borrowing", "teasense.device.push"]

from pathlib import Path

import click

from teasense.cli.options import profile_option
from teasense.daemon.port_borrowing import borrow_port
from teasense.device.push import push_model as push_model


@click.command()
@click.argument("port", required=False)
@profile_option
@click.option("--baud", type=click.IntRange(min=1), metavar="RATE", help="The port's speed. Default: 115200.")
def push(port: str | None, profile: Path, baud: int | None) -> None:
    """Put the profile's model on the board, which then recognises with or without a host.

    Without PORT, the board of the profile's daemon is used, or else the one attached board.
    """
    result = push_model(profile, borrow_port(profile, port), baud)
    model = result.model
    click.echo(f"Pushed {len(model.data):,} bytes to {result.port}: {', '.join(result.contexts)}.")
    for note in model.notes:
        click.echo(f"{note[0].upper()}{note[1:]}.")
    if model.agreement is None:
        click.echo("The profile has no history on which to compare the board's decisions with the host's.")
    else:
        click.echo(
            f"It decides as the host does on {model.agreement:.1%} "
            f"of the last {model.checked_window_count:,} windows."
        )
