"""The command that installs the firmware on a Pico."""

__lazy_modules__ = [
    "teasense.daemon.port_borrowing",
    "teasense.device.install",
    "teasense.device.uf2",
    "teasense.device.wiring_file",
]

from pathlib import Path

import click

from teasense.cli.options import DIRECTORY, FILE, profile_option
from teasense.daemon.port_borrowing import borrow_port
from teasense.device.install import install_firmware
from teasense.device.uf2 import install_micropython
from teasense.device.wiring_file import read_drivers, read_wiring


@click.command()
@click.argument("port", required=False)
@click.option(
    "--config",
    type=FILE,
    metavar="FILE",
    help="Install this wiring file and its drivers. Default: keep the board's.",
)
@click.option(
    "--uf2", type=FILE, metavar="FILE", help="First put this MicroPython on a Pico in BOOTSEL mode."
)
@click.option("--drive", type=DIRECTORY, metavar="DIR", help="That Pico's drive. Default: look for it.")
@profile_option
def flash(port: str | None, config: Path | None, uf2: Path | None, drive: Path | None, profile: Path) -> None:
    """Install the firmware on a Raspberry Pi Pico. Its wiring, drivers, model and labels are kept.

    Without PORT, the board of the profile's daemon is used, or else the one attached board.
    """
    if drive and not uf2:
        raise click.UsageError("--drive goes with --uf2.")
    wiring = read_wiring(config) if config else None
    drivers = read_drivers(wiring, config.parent) if config and wiring else {}
    if uf2:
        port = install_micropython(uf2, drive, port)
    with borrow_port(profile, port) as board_port:
        hello = install_firmware(board_port, wiring, drivers, is_new_micropython=bool(uf2))
    channels = ", ".join(channel.name for channel in hello.channels)
    click.echo(f"teasense {hello.firmware} runs on {board_port}, with the channels {channels}.")
