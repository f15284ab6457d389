"""The command that starts the daemon."""

__lazy_modules__ = [
    "teasense.console.serial_console",
    "teasense.daemon.footprint",
    "teasense.daemon.lifecycle",
    "teasense.daemon.listen_address",
    "teasense.recognition.recogniser",
    "teasense.sinks.command",
    "teasense.sinks.dwell",
    "teasense.sinks.stdout",
    "teasense.sinks.systemd",
    "teasense.sources.arguments",
    "teasense.sources.base",
    "teasense.sources.board",
    "teasense.sources.registry",
    "teasense.sources.timing",
    "teasense.transport.mqtt.broker",
]

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import click

from teasense.cli.completion import complete_source
from teasense.cli.options import (
    FILE,
    date_order_option,
    profile_option,
    reject_options,
    report_skipped,
    time_zone_option,
)
from teasense.cli.profile_options import add_channel_options, get_simulated_profile
from teasense.cli.publishing import is_server_url, open_publishing_sinks, parse_servers
from teasense.console.serial_console import serve_console_in_background
from teasense.core.errors import TeasenseError
from teasense.daemon.footprint import configure_libraries, exclude_openssl
from teasense.daemon.lifecycle import run_daemon
from teasense.daemon.listen_address import ListenAddress
from teasense.recognition.recogniser import Recogniser
from teasense.sinks.command import open_alert_command_sink, open_command_sink
from teasense.sinks.dwell import apply_min_dwell
from teasense.sinks.stdout import open_stdout_sink
from teasense.sinks.systemd import open_systemd_sink
from teasense.sources.arguments import parse_sources
from teasense.sources.base import SourceServices
from teasense.sources.board import VIRTUAL_URL
from teasense.sources.registry import MQTT, SourceOptions
from teasense.sources.timing import DaemonTiming
from teasense.transport.mqtt.broker import Broker


@click.command()
@click.argument("arguments", metavar="[[NAME=]SOURCE]...", nargs=-1, shell_complete=complete_source)
@profile_option
@click.option("--record", type=FILE, metavar="FILE", help="Write a capture, for `replay`, to this new file.")
@click.option("--console", metavar="PORT", help="Serve the labelling console on this serial port.")
@click.option("--config", type=FILE, metavar="FILE", help="Settings. Default: teasense.toml in the profile.")
@click.option("--baud", type=click.IntRange(min=1), metavar="RATE", help="The port's speed. Default: 115200.")
@click.option("--cues", is_flag=True, help="Have the board send its cues, not samples: for a slow link.")
@click.option("--rooms", type=FILE, metavar="ROOMS", help="CSV sensor,room, for a home.")
@date_order_option
@time_zone_option
@click.option("--json", "as_json", is_flag=True, help="Print every decision, as a line of JSON.")
@click.option("--on-change", metavar="CMD", help="Run this at each change, with $TEASENSE_CONTEXT set.")
@click.option("--on-alert", metavar="CMD", help="Run this when a home's alert is raised or cleared.")
@click.option(
    "--time-limit",
    type=click.FloatRange(0, 86_400, min_open=True),
    default=10,
    metavar="SECONDS",
    help="How long CMD may take. Default: 10.",
)
@click.option(
    "--min-dwell",
    type=click.FloatRange(0, 86_400),
    default=0,
    metavar="SECONDS",
    help="Act on a new context, and publish it, only once it has lasted this long.",
)
@click.option("--publish", metavar="URL", help="Show the context in this Home Assistant or MQTT broker.")
@click.option(
    "--token-file", type=FILE, metavar="FILE", help="Home Assistant's. Default: $TEASENSE_HA_TOKEN."
)
@click.option("--name", metavar="NAME", help="What Home Assistant calls the device.")
@click.option(
    "--password-file", type=FILE, metavar="FILE", help="The broker's. Default: $TEASENSE_MQTT_PASSWORD."
)
@click.option("--ca-file", type=FILE, metavar="FILE", help="Trust this certificate authority for TLS.")
@click.option(
    "--listen", metavar="ADDRESS[:PORT]", help="Also serve the page and the push here, with tokens."
)
@click.option("--tls-cert", type=FILE, metavar="FILE", help="A PEM certificate, for HTTPS on --listen.")
@click.option("--tls-key", type=FILE, metavar="FILE", help="Its private key. Default: in --tls-cert.")
@add_channel_options
def run(
    arguments: tuple[str, ...],
    profile: Path,
    record: Path | None,
    console: str | None,
    config: Path | None,
    baud: int | None,
    cues: bool,
    rooms: Path | None,
    date_order: str | None,
    time_zone: str | None,
    as_json: bool,
    on_change: str | None,
    on_alert: str | None,
    time_limit: float,
    min_dwell: float,
    publish: str | None,
    token_file: Path | None,
    name: str | None,
    password_file: Path | None,
    ca_file: Path | None,
    listen: str | None,
    tls_cert: Path | None,
    tls_key: Path | None,
    **channel_options: Any,
) -> None:
    """Recognise boards, a phone and a home live, and serve the page.

    SOURCE is a port, a pyserial URL, `virtual` (a simulated board), `phone` (the app Sensor Logger), an
    mqtt:// URL, homeassistant+http://HOST:8123 or a home's growing log. Without it, the one attached board
    is used. Several sources give one stream of decisions. Each change of context is printed, until Ctrl-C.
    """
    parsed = parse_sources(arguments, has_rooms=bool(rooms))
    kinds = [source.identity.kind for source in parsed]
    broker_urls = [source.url for source in parsed if source.type is MQTT and source.url]
    broker_urls += [] if publish is None or is_server_url(publish) else [publish]
    urls = [source.url for source in parsed]
    servers = parse_servers([*urls, publish], token_file, ca_file)
    if any(server.tls for server in servers.values()) and "mqtts:" not in " ".join(broker_urls).lower():
        ca_file = None  # It is Home Assistant's alone.
    if (name and publish is None and not servers) or ((password_file or ca_file) and not broker_urls):
        raise TeasenseError("--name goes with --publish, and --password-file and --ca-file with a broker")
    brokers = (
        dict(zip(broker_urls, Broker.from_urls(broker_urls, password_file, ca_file), strict=True))
        if broker_urls
        else {}
    )
    if (tls_key and not tls_cert) or (tls_cert and listen is None):
        raise TeasenseError("--tls-key goes with --tls-cert, and --tls-cert with --listen")
    listen_address = None if listen is None else ListenAddress.parse(listen, tls_cert, tls_key)
    if rooms and "home" not in kinds:
        raise TeasenseError("--rooms goes with a home: give its log or its mqtt:// URL")
    if (baud or cues) and "board" not in kinds:
        raise TeasenseError("--baud and --cues are for a board, not for a home or a phone")
    if cues and len(kinds) - kinds.count("home") > 1:
        raise TeasenseError("--cues is for one board, not for several or for a board beside a phone")
    if not any(source.type.parses_dates for source in parsed):
        reject_options(["date_order", "time_zone"], parsed[0].type.description)
    if any(source.url == VIRTUAL_URL and source.type.is_board for source in parsed):
        profile = get_simulated_profile(profile)

    context = click.get_current_context()
    if not (brokers or servers or tls_cert):
        context.with_resource(exclude_openssl())
    configure_libraries()
    services = SourceServices(context.find_object(DaemonTiming))
    options = SourceOptions(
        None,
        baud_rate=baud,
        use_cues=cues,
        rooms=rooms,
        date_order=date_order,
        time_zone=time_zone,
        report_skipped=report_skipped,
    )
    sources = [
        source_type.create(
            replace(
                options,
                url=url,
                name=identity.label,
                broker=brokers.get(url or ""),
                server=servers.get(url or ""),
            ),
            services,
        )
        for url, source_type, identity in parsed
    ]
    sinks = [open_stdout_sink(as_json), open_systemd_sink()]
    if on_change is not None:
        sinks.append(apply_min_dwell(open_command_sink(on_change, time_limit), min_dwell))
    if on_alert is not None:
        sinks.append(open_alert_command_sink(on_alert, time_limit))
    for sink in open_publishing_sinks(publish, urls, brokers, servers, profile, name):
        sinks.append(apply_min_dwell(sink, min_dwell))
    run_daemon(
        sources,
        services,
        profile,
        sinks,
        identities=[source.identity for source in parsed],
        capture_path=record,
        serve_console=partial(serve_console_in_background, console) if console else None,
        settings_path=config,
        open_recogniser=partial(Recogniser, **channel_options),
        listen=listen_address,
    )
