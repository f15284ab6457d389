"""The device ID, which distinguishes daemons on a broker and is stable across restarts."""

import hashlib
import os
import secrets
from contextlib import suppress
from pathlib import Path

from teasense.core.errors import TeasenseError
from teasense.core.file_permissions import open_owner_only

FILE_NAME = "mqtt-id"
VERSION = 1
ID_DIGITS = 12  # After "teasense", this fits the 23 characters that every broker accepts in a client ID.
# A Raspberry Pi's serial number comes first: a cloned SD card keeps the machine-id and the host's name.
MACHINE_ID_FILES = (Path("/sys/firmware/devicetree/base/serial-number"), Path("/etc/machine-id"))


def get_device_id(profile: Path) -> str:
    """Hash a random token in `profile` with the machine ID and the path, so that a copy gets a new ID."""
    file = profile / FILE_NAME
    try:
        if not file.exists():
            with open(file, "w", opener=open_owner_only) as token_file:
                print(VERSION, secrets.token_hex(16), file=token_file, flush=True)
                os.fsync(token_file.fileno())
        parts = [file.read_bytes().strip(), _read_machine_id(), os.fsencode(profile.resolve())]
    except OSError as error:
        raise TeasenseError(f"cannot use the profile: {error.strerror}", file) from None
    return hashlib.sha256(b"\0".join(parts)).hexdigest()[:ID_DIGITS]


def _read_machine_id() -> bytes:
    for file in MACHINE_ID_FILES:
        with suppress(OSError):
            return file.read_bytes()
    return b""
