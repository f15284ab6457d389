"""Finds the attached board by USB descriptors. Opening a port could reset an unrelated device."""

__lazy_modules__ = ["serial.tools", "serial.tools.list_ports_common"]

import os
import re
import sys
from collections.abc import Callable, Iterable
from pathlib import Path

from serial.tools import list_ports
from serial.tools.list_ports_common import ListPortInfo

from teasense.core.errors import TeasenseError
from teasense.transport.serial_port import PortError

STABLE_LINK_DIRECTORY = Path("/dev/serial/by-id")  # Linux's links, which persist across replugging.

# Radio sticks use the same USB bridges as boards do, so most are known only by their descriptions.
# The words are from Home Assistant's USB discovery and from names that Linux gives in /dev/serial/by-id.
_OTHER_DEVICE_PATTERN = re.compile(
    r"zigbee|z-?wave|conbee|skyconnect|zigate|zigstar|tubeszb|slzb|hubz|zooz|cc2531|slae\.sh"
    r"|enocean|rfxtrx|\b(?:zbt-\d|zwa-\d|modem|gps|gnss)\b"
)
# As in Linux's drivers/usb/serial/option.c and the output of lsusb.
_MODEM_VENDORS = {0x12D1: "Huawei", 0x19D2: "ZTE", 0x1199: "Sierra", 0x1E0E: "SIMCom", 0x2C7C: "Quectel"}
_UNNAMED_RADIO_IDS = {(0x0658, 0x0200): "Sigma Designs Z-Wave"}
# Makers of boards with their own USB vendor id. Espressif's is on radio sticks too, so its product id counts.
_BOARD_VENDORS = {
    0x2E8A: "Raspberry Pi",
    0x2341: "Arduino",
    0x2A03: "Arduino",
    0x239A: "Adafruit",
    0x2886: "Seeed",
    0x1B4F: "SparkFun",
    0x0D28: "micro:bit",
    0xF055: "MicroPython",
}
_BOARD_IDS = {(0x303A, 0x1001): "ESP32 USB Serial/JTAG", (0x16C0, 0x0483): "Teensy"}
_WINDOWS_PORT_PATTERN = re.compile(r"COM\d+")


def find_board() -> str:
    """Return the port of the one attached board. Raise PortError if there is none yet."""
    ports = sorted(port for port in list_ports.comports() if port.vid is not None)
    other_devices = [port for port in ports if _is_other_device(port)]
    candidates = [port for port in ports if port not in other_devices]
    boards = [port for port in candidates if _has_board_id(port)] or list(
        filter(_has_product_name, candidates)
    )
    if candidates and not boards:
        raise PortError(
            "no port has a board's USB vendor id, and these could be radio sticks, so name the board's: "
            + _format_ports(candidates)
        )
    if not boards:
        skipped_text = (
            f" (skipped as radio sticks or modems: {_format_ports(other_devices)})" if other_devices else ""
        )
        raise PortError(f"no board is attached by USB{skipped_text}: plug one in, or name its port")
    if len(boards) > 1:
        raise TeasenseError(f"several ports could be the board, so name one: {_format_ports(boards)}")
    return _get_stable_name(boards[0].device)


def track_port(name: str) -> Callable[[], str]:
    """Return a function that returns the current name of the device that was last seen at `name`.

    After replugging, /dev/ttyACM0 may be /dev/ttyACM1, and another device may have the old name.
    """
    stable_name = name

    def find_port() -> str:
        nonlocal stable_name
        device = os.path.realpath(name)
        if os.path.exists(stable_name) and os.path.realpath(stable_name) != device:
            return stable_name
        if (link := _get_stable_name(device)) != device:
            stable_name = link
        return name

    return find_port if sys.platform == "linux" else lambda: name


def _has_board_id(port: ListPortInfo) -> bool:
    return port.vid in _BOARD_VENDORS or (port.vid, port.pid) in _BOARD_IDS


def _has_product_name(port: ListPortInfo) -> bool:
    """On Windows, pyserial gives the driver's name, which is the same for a radio stick and a board."""
    return bool(port.product) or not _WINDOWS_PORT_PATTERN.fullmatch(port.name)


def _is_other_device(port: ListPortInfo) -> bool:
    description = f"{port.manufacturer} {port.product} {port.description}".replace("_", " ").casefold()
    has_known_id = port.vid in _MODEM_VENDORS or (port.vid, port.pid) in _UNNAMED_RADIO_IDS
    return has_known_id or _OTHER_DEVICE_PATTERN.search(description) is not None


def _get_stable_name(device: str) -> str:
    links = (link for link in sorted(STABLE_LINK_DIRECTORY.glob("*")) if os.path.realpath(link) == device)
    return str(next(links, device))


def _format_ports(ports: Iterable[ListPortInfo]) -> str:
    return ", ".join(f"{_get_stable_name(port.device)} ({port.description!r})" for port in ports)
