"""The options of `run` that connect it to Home Assistant and MQTT, and the sink that they select."""

__lazy_modules__ = [
    "teasense.daemon.client",
    "teasense.sinks.home_assistant",
    "teasense.sinks.home_assistant_api",
    "teasense.transport.home_assistant_server",
]

import re
from collections.abc import Iterable, Mapping
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from teasense.core.errors import TeasenseError
from teasense.daemon.client import connect
from teasense.sinks.home_assistant import open_home_assistant_sink
from teasense.sinks.home_assistant_api import open_api_sink
from teasense.transport.home_assistant_server import Server

if TYPE_CHECKING:
    from teasense.sinks.base import Sink
    from teasense.transport.mqtt.broker import Broker


def is_server_url(url: str | None) -> bool:
    return bool(re.match(r"homeassistant[+\w]*://", url or "", re.IGNORECASE))


def parse_servers(
    urls: Iterable[str | None], token_file: Path | None, ca_file: Path | None
) -> dict[str, Server]:
    """Return the Home Assistant among `urls`, by URL. One token cannot serve two."""
    servers = {url: Server.from_url(url, token_file, ca_file) for url in urls if url and is_server_url(url)}
    if len(set(servers.values())) > 1:
        raise TeasenseError("a daemon connects to one Home Assistant: give the same URL each time")
    if token_file and not servers:
        raise TeasenseError("--token-file goes with a homeassistant+http:// URL")
    return servers


def open_publishing_sinks(
    publish: str | None,
    source_urls: Iterable[str | None],
    brokers: Mapping[str, Broker],
    servers: Mapping[str, Server],
    profile: Path,
    name: str | None,
) -> list[Sink]:
    """Without `publish`, a Home Assistant that is a source gets the result."""
    label_present = partial(_label_present, profile)
    if publish and publish in brokers:
        return [open_home_assistant_sink(brokers[publish], profile, name, label_present)]
    is_source = any(url in servers for url in source_urls)
    return [open_api_sink(server, name, label_present, is_source) for server in set(servers.values())]


def _label_present(profile: Path, name: str) -> str:
    with connect(profile) as call:
        result = call("label", {"name": name})
    return "; ".join([result["summary"], *result["warnings"]])
