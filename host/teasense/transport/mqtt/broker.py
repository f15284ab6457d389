"""A broker's address, credentials and TLS settings."""

import os
import re
import ssl
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self
from urllib.parse import unquote

from teasense.core.errors import TeasenseError

PASSWORD_VARIABLE = "TEASENSE_MQTT_PASSWORD"
DEFAULT_PORTS = {"mqtt": 1883, "mqtts": 8883}
MAX_FIELD_BYTES = 65_535  # MQTT gives a string's length in two bytes.
# Not urlsplit: here `#` is a topic's wildcard, and its errors quote the text, which may hold a password.
_URL = re.compile(
    r"(?P<scheme>mqtts?)://(?:(?P<user>[^/]+)@)?"
    r"(?:(?P<host>(?:[\w-]{1,63}\.)*[\w-]{1,63}\.?)|\[(?P<ipv6>[0-9a-f:.]+)\])"
    r"(?::(?P<port>[0-9]{1,5}))?(?:/(?P<path>[^?]*))?",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Broker:
    """The parameters of a `Connection`. Its str() has only the scheme, host and port."""

    host: str
    port: int
    path: str = ""  # Percent-decoded, without the leading slash.
    user: str | None = field(default=None, repr=False)  # Some services take a token as the user's name.
    password: bytes | None = field(default=None, repr=False)
    tls: ssl.SSLContext | None = field(default=None, repr=False, compare=False)

    @classmethod
    def from_url(cls, url: str, password_file: Path | None = None, ca_file: Path | None = None) -> Self:
        """Parse `mqtt[s]://[user@]host[:port][/path]`. No error quotes the URL, which may hold a password."""
        url = url.strip()
        # Up to the last `@`, since a password may itself hold a `/` or an `@`.
        if ":" in url.split("://", 1)[-1].rpartition("@")[0]:
            raise TeasenseError(
                "a password in the broker's URL shows in the list of processes: give it by "
                f"--password-file or ${PASSWORD_VARIABLE} (and write a topic's @ as %40)"
            )
        parts = _URL.fullmatch(url) if url.isprintable() and len(url.encode()) <= MAX_FIELD_BYTES else None
        if not parts:
            raise TeasenseError("a broker's URL is mqtt://[USER@]HOST[:PORT][/TOPIC], or mqtts:// for TLS")
        scheme, user = parts["scheme"].lower(), parts["user"] and unquote(parts["user"])
        port = int(parts["port"] or DEFAULT_PORTS[scheme])
        if not 0 < port < 2**16:
            raise TeasenseError("a broker's port is a number from 1 to 65535")
        if ca_file and scheme == "mqtt":
            raise TeasenseError("--ca-file is for TLS, and mqtt:// is not encrypted: write mqtts://")
        if password_file and not user:
            raise TeasenseError(f"a password needs a user: write {scheme}://USER@HOST")
        return cls(
            parts["host"] or parts["ipv6"],
            port,
            unquote(parts["path"] or ""),
            user,
            _read_password(password_file) if user else None,
            create_tls_context(ca_file) if scheme == "mqtts" else None,
        )

    @classmethod
    def from_urls(cls, urls: Sequence[str], password_file: Path | None, ca_file: Path | None) -> list[Self]:
        """Parse `urls`. Each file applies to the brokers that can use it, and raises only if none can."""
        brokers = [cls.from_url(url) for url in urls]
        has_user, has_tls = any(broker.user for broker in brokers), any(broker.tls for broker in brokers)
        password_files = [password_file if broker.user or not has_user else None for broker in brokers]
        ca_files = [ca_file if broker.tls or not has_tls else None for broker in brokers]
        return list(map(cls.from_url, urls, password_files, ca_files, strict=True))

    def __str__(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return f"{'mqtts' if self.tls else 'mqtt'}://{host}:{self.port}"


def _read_password(file: Path | None) -> bytes | None:
    if file is None:
        return os.fsencode(os.environ.get(PASSWORD_VARIABLE, "").strip("\r\n")) or None
    try:
        with file.open(encoding="utf-8-sig") as text:
            password = text.read(MAX_FIELD_BYTES + 1).strip()
    except OSError as error:
        raise TeasenseError(f"the password cannot be read: {error.strerror}", file) from None
    except UnicodeError:
        raise TeasenseError("save the password as UTF-8 text", file) from None
    if "\0" in password:  # UTF-16 without a byte order mark.
        raise TeasenseError("save the password as UTF-8 text", file)
    if not password or "\n" in password or len(password.encode()) > MAX_FIELD_BYTES:
        raise TeasenseError("the file must hold only the password, on one line", file)
    return password.encode()


class _AutoClosingSocket(ssl.SSLSocket):
    """Closes itself when the handshake fails, because paho does not."""

    def do_handshake(self, block: bool = False) -> None:
        try:
            super().do_handshake(block)
        except OSError:
            self.close()
            raise


def create_tls_context(ca_file: Path | None) -> ssl.SSLContext:
    try:
        context = ssl.create_default_context(cafile=ca_file)
    except ssl.SSLError:
        raise TeasenseError("the file holds no certificate in PEM format", ca_file) from None
    except OSError as error:
        raise TeasenseError(f"the certificate cannot be read: {error.strerror}", ca_file) from None
    # Strict mode requires extensions that a CA made by Mosquitto's instructions lacks. The chain, dates and
    # host name are still verified.
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    context.sslsocket_class = _AutoClosingSocket
    return context
