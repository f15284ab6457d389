"""Puts MicroPython on a Pico in BOOTSEL mode, where it is a drive that takes a UF2 file.

The format is Microsoft's; the families are those of the RP2350 datasheet, section 5.5.3.
"""

import logging
import os
import re
import struct
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import psutil
from serial.tools import list_ports

from teasense.core.errors import TeasenseError
from teasense.transport.serial_port import PortBusyError, PortError, SerialPort

# Two magic numbers, flags, address, payload size, block number, block count, family, payload, magic number.
BLOCK = struct.Struct("<8I476sI")
MAGIC = (0x0A324655, 0x9E5D5157, 0x0AB16F30)
HAS_FAMILY = 0x2000
MAX_IMAGE_SIZE = 32 << 20  # 16 MB of flash, at 256 bytes to a block.
CHIPS_BY_FAMILY = {0xE48BFF56: "RP2040", 0xE48BFF59: "RP2350", 0xE48BFF5A: "RP2350"}
CHIPS_BY_BOARD_ID = {b"RPI-RP2": "RP2040", b"RP2350": "RP2350"}
RASPBERRY_PI_VENDOR_ID = 0x2E8A
BOOT_TIMEOUT_S = 60.0  # Windows may look for a driver first.
RETRY_INTERVAL_S = 0.25

log = logging.getLogger("teasense")


def install_micropython(path: Path, drive: Path | None, port: str | None) -> str:
    """Copy the image at `path`. Return the board's port: `port`, or else the newly appeared one."""
    with path.open("rb") as file:
        image = file.read(MAX_IMAGE_SIZE + 1)
    chip = _identify_image_chip(image, path)
    drive = drive or _find_drive()
    if (drive_chip := _identify_drive_chip(drive)) is None:
        raise TeasenseError("is not the drive of a Pico in BOOTSEL mode", drive)
    if chip != drive_chip:
        raise TeasenseError(f"is for the {chip}, but the board has an {drive_chip}", path)

    existing_ports = _list_pico_ports()
    log.info("Copying %s to %s.", path.name, drive)
    with (drive / "firmware.uf2").open("wb", buffering=0) as file:
        if file.write(image) != len(image):
            raise TeasenseError("did not take the whole file", drive)
        with suppress(OSError):  # The drive vanishes with the last block, before it can acknowledge that.
            os.fsync(file.fileno())
    return _wait_for_port(lambda: port or min(_list_pico_ports() - existing_ports, default=None))


def _identify_image_chip(image: bytes, path: Path) -> str:
    if len(image) > MAX_IMAGE_SIZE or not image.startswith(struct.pack("<2I", *MAGIC[:2])):
        raise TeasenseError("is not a UF2 file", path)
    damage_error = TeasenseError("is cut short or damaged: download it again", path)
    if len(image) % BLOCK.size:
        raise damage_error
    payloads: dict[int, bytes] = {}
    chip, block_count = None, 0
    for (
        first_magic,
        second_magic,
        flags,
        _,
        size,
        block_index,
        count,
        family,
        payload,
        end_magic,
    ) in BLOCK.iter_unpack(image):
        if (first_magic, second_magic, end_magic) != MAGIC:
            raise damage_error
        if flags & HAS_FAMILY and family in CHIPS_BY_FAMILY:  # The boot ROM skips other blocks too.
            chip, block_count, payloads[block_index] = CHIPS_BY_FAMILY[family], count, payload[:size]
    if chip is None:
        raise TeasenseError("is for another kind of board than a Pico", path)
    if len(payloads) != block_count:
        raise damage_error
    if b"MicroPython" not in b"".join(payloads.values()):
        raise TeasenseError("holds another program than MicroPython", path)
    return chip


def _identify_drive_chip(drive: Path) -> str | None:
    with suppress(OSError):
        if match := re.search(rb"Board-ID: (RPI-RP2|RP2350)", (drive / "INFO_UF2.TXT").read_bytes()):
            return CHIPS_BY_BOARD_ID[match[1]]
    return None


def _find_drive() -> Path:
    drives = [Path(partition.mountpoint) for partition in psutil.disk_partitions()]
    pico_drives = [drive for drive in drives if _identify_drive_chip(drive)]
    if not pico_drives:
        raise TeasenseError("no Pico's drive is mounted: hold its BOOTSEL button while you plug it in")
    if len(pico_drives) > 1:
        raise TeasenseError(
            f"several Picos are in BOOTSEL mode, so give --drive: {', '.join(map(str, pico_drives))}"
        )
    return pico_drives[0]


def _list_pico_ports() -> set[str]:
    return {port.device for port in list_ports.comports() if port.vid == RASPBERRY_PI_VENDOR_ID}


def _wait_for_port(find_port: Callable[[], str | None]) -> str:
    deadline, reason = time.monotonic() + BOOT_TIMEOUT_S, "no new port has appeared"
    while time.monotonic() < deadline:
        if port := find_port():
            try:
                SerialPort(port).close()
                return port
            except PortBusyError:  # A daemon that was waiting for it will lend it.
                return port
            except PortError as error:
                reason = str(error)
        time.sleep(RETRY_INTERVAL_S)
    raise TeasenseError(f"MicroPython was copied, but {reason}")
