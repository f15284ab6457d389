"""The port and token of a profile's daemon.

Each run has a new token. The page's port and key persist, so that an open page can reconnect.
"""

__lazy_modules__ = ["hmac"]  # OpenSSL is slow to load, and is needed only if there is a daemon.

import hmac
import json
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from teasense.core.errors import TeasenseError
from teasense.core.file_permissions import open_owner_only

FILE_NAME = "daemon.json"
PAGE_FILE_NAME = "page.json"
PUSH_FILE_NAME = "push.json"  # The push token and the latest port of --listen, which a phone stores.
HOST = "127.0.0.1"
API_VERSION = 1
MAX_REQUEST_BYTES = 4 << 20  # 50,000 spans of a label file


@dataclass(frozen=True)
class Address:
    port: int
    token: str

    @property
    def origin(self) -> str:
        return f"http://{HOST}:{self.port}"

    def compute_proof(self, challenge: str) -> str:
        """Return an HMAC that proves possession of the token without revealing it."""
        return hmac.digest(self.token.encode(), f"{self.port} {challenge}".encode(), "sha256").hex()

    def write(self, profile_directory: Path, file_name: str = FILE_NAME) -> None:
        """Write the address file. The caller must hold the profile's lock."""
        try:
            (profile_directory / file_name).unlink(missing_ok=True)
            with open(profile_directory / file_name, "x", opener=open_owner_only) as file:
                json.dump({"version": API_VERSION, "port": self.port, "token": self.token}, file)
        except OSError as error:
            raise TeasenseError(f"cannot use the profile: {error.strerror}", profile_directory) from None


def remove_address(profile_directory: Path) -> None:
    with suppress(OSError):
        (profile_directory / FILE_NAME).unlink()


def read_address(profile_directory: Path, file_name: str = FILE_NAME) -> Address | None:
    """Read the address file, which is stale if the daemon was killed."""
    try:
        fields = json.loads((profile_directory / file_name).read_bytes())
        version, address = int(fields["version"]), Address(int(fields["port"]), str(fields["token"]))
    except FileNotFoundError, NotADirectoryError, ValueError, LookupError, TypeError:
        return None
    if version > API_VERSION:
        raise TeasenseError(
            "a newer teasense is running on this profile: upgrade this one", profile_directory
        )
    return address
