"""The types of live source, by URL scheme."""

__lazy_modules__ = [
    "teasense.sources.board",
    "teasense.sources.followed_log",
    "teasense.sources.growing_log",
    "teasense.sources.home_assistant.source",
    "teasense.sources.mqtt.home",
    "teasense.sources.phone",
]

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from teasense.sources.base import LiveSource, SourceServices
from teasense.sources.board import LiveBoard
from teasense.sources.followed_log import FollowedLog
from teasense.sources.growing_log import GrowingLog
from teasense.sources.home_assistant.source import HomeAssistantSource
from teasense.sources.mqtt.home import MqttSource
from teasense.sources.phone import PhoneSource

if TYPE_CHECKING:  # A dataclass evaluates its annotations, which would resolve a lazy import.
    from teasense.transport.home_assistant_server import Server
    from teasense.transport.mqtt.broker import Broker


@dataclass(frozen=True)
class SourceOptions:
    url: str | None  # None selects the one attached board.
    name: str = ""
    baud_rate: int | None = None
    use_cues: bool = False
    rooms: Path | None = None
    date_order: str | None = None
    time_zone: str | None = None
    broker: Broker | None = None  # `url` with its credentials
    server: Server | None = None  # likewise
    report_skipped: Callable[[Any, Path], None] = lambda log, path: None


@dataclass(frozen=True)
class SourceType:
    description: str
    create: Callable[[SourceOptions, SourceServices], LiveSource]
    is_board: bool = False  # It accepts --baud and --cues.
    parses_dates: bool = False  # It accepts --date-order and --time-zone.


def _create_board(options: SourceOptions, services: SourceServices) -> LiveSource:
    return LiveBoard(options.url, services, options.baud_rate, options.use_cues, options.name)


def _create_log(options: SourceOptions, services: SourceServices) -> LiveSource:
    assert options.url
    log = GrowingLog(options.url, options.rooms, options.date_order, options.time_zone)
    options.report_skipped(log, log.path)
    return FollowedLog(log, services, options.name)


def _create_mqtt(options: SourceOptions, services: SourceServices) -> LiveSource:
    assert options.broker
    return MqttSource(options.broker, options.rooms, services, options.name)


def _create_home_assistant(options: SourceOptions, services: SourceServices) -> LiveSource:
    assert options.server
    return HomeAssistantSource(options.server, options.rooms, services, options.name)


BOARD = SourceType("a board", _create_board, is_board=True)
LOG = SourceType("a log", _create_log, parses_dates=True)
MQTT = SourceType("a broker", _create_mqtt)
HOME_ASSISTANT = SourceType("Home Assistant", _create_home_assistant)
PHONE = SourceType("a phone", lambda options, services: PhoneSource(services, options.name))
PHONE_URL = "phone"
SOURCE_TYPES = {
    "mqtt": MQTT,
    "mqtts": MQTT,
    "homeassistant+http": HOME_ASSISTANT,
    "homeassistant+https": HOME_ASSISTANT,
}


def get_source_type(url: str | None) -> SourceType:
    """Without a registered scheme, a file is a log, and the rest goes to pyserial."""
    if url == PHONE_URL and not Path(url).is_file():
        return PHONE
    scheme, separator, _ = (url or "").lower().partition("://")
    if separator and scheme in SOURCE_TYPES:
        return SOURCE_TYPES[scheme]
    return LOG if url and Path(url).is_file() else BOARD
