"""Options that choose a profile and match a source's channels to it."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource

SIMULATED_PROFILE_NAME = "simulated"


def add_channel_options[Command: Callable[..., Any]](command: Command) -> Command:
    """Add the `channel_map` and `without_channels` arguments of `Recogniser` to `command`."""
    map_option = click.option(
        "--map-channel",
        "channel_map",
        multiple=True,
        callback=_parse_channel_map,
        metavar="SOURCE=TAUGHT",
        help="Read the source's channel as the profile's.",
    )
    without_option = click.option(
        "--without-channel",
        "without_channels",
        multiple=True,
        metavar="NAME",
        help="Accept a source that lacks this taught channel.",
    )
    return map_option(without_option(command))


def _parse_channel_map(context: click.Context, parameter: click.Parameter, pairs: tuple[str, ...]) -> Any:
    channel_map = {}
    for pair in pairs:
        source_name, _, taught_name = map(str.strip, pair.partition("="))
        if not (source_name and taught_name):
            raise click.BadParameter(f"expected SOURCE=TAUGHT, such as ax=acc_x; got {pair!r}")
        channel_map[source_name] = taught_name
    return channel_map


def get_simulated_profile(directory: Path) -> Path:
    """Return `directory` if --profile named it, or else a separate profile inside the default directory."""
    is_explicit = click.get_current_context().get_parameter_source("profile") is ParameterSource.COMMANDLINE
    return directory if is_explicit else directory / SIMULATED_PROFILE_NAME
