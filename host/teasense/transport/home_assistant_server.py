"""A Home Assistant's address, token and TLS settings."""

import os
import re
import ssl
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from teasense.core.errors import TeasenseError
from teasense.transport.mqtt.broker import create_tls_context

TOKEN_VARIABLE = "TEASENSE_HA_TOKEN"
MAX_TOKEN_LENGTH = 4096  # A long-lived access token has about 180 characters.
_URL = re.compile(
    r"homeassistant\+(?P<scheme>https?)://"
    r"(?:(?P<host>(?:[\w-]{1,63}\.){0,16}[\w-]{1,63}\.?)|\[(?P<ipv6>[0-9a-f:.]{2,45})\])"
    r"(?::(?P<port>[0-9]{1,5}))?(?P<path>(?:/[\w-]{1,63}){0,8})/?",
    re.IGNORECASE | re.ASCII,
)


@dataclass(frozen=True)
class Server:
    """Neither its str() nor its repr() has the token."""

    host: str
    port: int
    path: str  # A reverse proxy's prefix, or empty.
    token: str = field(repr=False)
    tls: ssl.SSLContext | None = field(default=None, repr=False, compare=False)

    @classmethod
    def from_url(cls, url: str, token_file: Path | None = None, ca_file: Path | None = None) -> Self:
        """Parse `homeassistant+http[s]://host[:port]`. No error quotes the URL, which may hold a token."""
        if not (parts := _URL.fullmatch(url.strip())):
            raise TeasenseError(
                "Home Assistant's URL is homeassistant+http://HOST:8123, or +https for TLS, "
                f"and its token goes in ${TOKEN_VARIABLE} or --token-file"
            )
        has_tls = parts["scheme"].lower() == "https"
        port = int(parts["port"] or (443 if has_tls else 80))
        if not 0 < port < 2**16:
            raise TeasenseError(f"Home Assistant's port must be from 1 to 65535, not {port}")
        tls = create_tls_context(ca_file) if has_tls else None
        return cls(parts["host"] or parts["ipv6"], port, parts["path"], _read_token(token_file), tls)

    def __str__(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return f"{'https' if self.tls else 'http'}://{host}:{self.port}{self.path}"


def _read_token(file: Path | None) -> str:
    try:
        if file is None:
            token = os.environ.get(TOKEN_VARIABLE, "").strip()
        else:
            with file.open(encoding="utf-8-sig", errors="replace") as text:
                token = text.read(MAX_TOKEN_LENGTH + 1).strip()
    except OSError as error:  # The path is not quoted: it may be the token, given in its place.
        raise TeasenseError(f"--token-file cannot be read: {error.strerror}") from None
    if not token and file is None:
        raise TeasenseError(
            "Home Assistant needs a long-lived access token: create one under Security in your user profile, "
            f"and give it in ${TOKEN_VARIABLE} or --token-file"
        )
    if not re.fullmatch(rf"[!-~]{{1,{MAX_TOKEN_LENGTH}}}", token):
        origin = "the file" if file else f"${TOKEN_VARIABLE}"
        raise TeasenseError(f"{origin} must hold only the token, on one line of UTF-8 text", file)
    return token
