"""Fuzz targets for addresses on the command line, a serial terminal's keys, and UF2 images.

Addresses are only parsed: nothing connects to them.
"""

from contextlib import suppress
from pathlib import Path

from teasense import TeasenseError
from teasense.console.line_editor import LineEditor
from teasense.daemon.listen_address import ListenAddress
from teasense.device import uf2
from teasense.sources.arguments import parse_sources
from teasense.transport.home_assistant_server import Server
from teasense.transport.mqtt.broker import Broker
from tools.fuzz.target import Target, get_temporary_path

_ADDRESSES = (
    b"mqtt://ann%40home@localhost:1883/zigbee2mqtt/%2B\nwrist=virtual\nphone",
    b"home=homeassistant+http://localhost:8123/prefix\nhomeassistant+http://[::1]",
    b"localhost:8765\n[::1]:80\n::1",
)
_KEYS = "label thé 茶\x08\x17tea\x1b[1;5D\x1bOP\x1b]0;title\x07\r\nundo\x15\x03".encode()


def _check_addresses(data: bytes) -> None:
    """Each line is one argument, which cannot contain a NUL."""
    arguments = data.replace(b"\0", b"").decode(errors="surrogateescape").split("\n")
    (token_path := get_temporary_path("token")).write_text("token")
    for argument in arguments:
        with suppress(TeasenseError):
            str(Broker.from_url(argument))
        with suppress(TeasenseError):
            str(Server.from_url(argument, token_path))
        with suppress(TeasenseError):
            ListenAddress.parse(argument)
    parse_sources(arguments)


def _check_keys(data: bytes) -> None:
    editor = LineEditor()
    for start in range(0, len(data), 3):
        list(editor.feed_bytes(data[start : start + 3]))
        assert "\x1b" not in editor.render_echo("> "), "the echo contains a terminal escape character"


def _generate_image_seeds() -> list[bytes]:
    first_magic, second_magic, end_magic = uf2.MAGIC
    family = next(iter(uf2.CHIPS_BY_FAMILY))
    blocks = (
        uf2.BLOCK.pack(first_magic, second_magic, uf2.HAS_FAMILY, 0, 256, index, 2, family, text, end_magic)
        for index, text in enumerate((b"boot", b"MicroPython"))
    )
    return [b"".join(blocks)]


TARGETS = {
    "addresses": Target(lambda: _ADDRESSES, _check_addresses),
    "terminal-keys": Target(lambda: [_KEYS], _check_keys),
    "uf2": Target(_generate_image_seeds, lambda data: uf2._identify_image_chip(data, Path("image"))),
}
