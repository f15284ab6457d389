"""The address of `--listen`, and the user's TLS certificate."""

__lazy_modules__ = ["psutil", "ssl"]

import ipaddress
import socket
import ssl
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn
from urllib.parse import urlsplit

import psutil

from teasense.core.errors import TeasenseError

if TYPE_CHECKING:  # A dataclass evaluates its annotations, which would resolve a lazy import.
    from ssl import SSLContext

WILDCARD_HOSTS = ("0.0.0.0", "::")
_VIRTUAL_INTERFACES = (
    "docker",
    "br-",
    "veth",
    "virbr",
    "vmnet",
    "vEthernet",
    "tun",
    "utun",
    "tailscale",
    "wg",
)


@dataclass(frozen=True)
class ListenAddress:
    host: str
    port: int | None = None  # None selects the previous run's, or else a free one.
    tls_context: SSLContext | None = None

    @classmethod
    def parse(cls, text: str, certificate: Path | None = None, key: Path | None = None) -> ListenAddress:
        """Parse ADDRESS[:PORT]. An IPv6 address needs brackets only before a port."""
        authority = f"[{text}]" if text.count(":") > 1 and "[" not in text else text
        try:
            parts = urlsplit(f"//{authority}")
            host, port = parts.hostname, parts.port
            if not host or host.isdigit() or parts.netloc != authority or "@" in text:
                raise ValueError
        except ValueError:
            raise TeasenseError(
                f"--listen must be ADDRESS[:PORT], like 0.0.0.0 or 192.168.1.20:8765, not {text!r}"
            ) from None
        return cls(host, port, _load_certificate(certificate, key) if certificate else None)

    @property
    def scheme(self) -> str:
        return "https" if self.tls_context else "http"

    def format_origin(self, port: int) -> str:
        """Return the origin that another device can use. For a wildcard, it has the LAN's address."""
        host = _find_lan_address() if self.host in WILDCARD_HOSTS else self.host
        return f"{self.scheme}://{f'[{host}]' if ':' in host else host}:{port}"


def _load_certificate(certificate: Path, key: Path | None) -> SSLContext:
    def refuse_passphrase() -> NoReturn:
        raise TeasenseError("the TLS key is encrypted: save it with no passphrase", key or certificate)

    for path in filter(None, (certificate, key)):
        if not path.is_file():
            raise TeasenseError("there is no such file", path)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    try:
        context.load_cert_chain(certificate, key, refuse_passphrase)
    except ssl.SSLError:
        message = (
            "--tls-cert must be a PEM certificate, with its private key in the same file or in --tls-key"
        )
        raise TeasenseError(message, certificate) from None
    except OSError as error:
        raise TeasenseError(
            f"cannot read the certificate or its key: {error.strerror}", certificate
        ) from None
    return context


def _find_lan_address() -> str:
    """Return an IPv4 address of an active interface, preferring a private one on a physical interface."""
    statistics = psutil.net_if_stats()
    candidates = [
        (
            address.is_loopback,
            address.is_link_local,
            name.startswith(_VIRTUAL_INTERFACES),
            address.is_global,
            address,
        )
        for name, entries in psutil.net_if_addrs().items()
        if name in statistics and statistics[name].isup
        for address in (ipaddress.IPv4Address(e.address) for e in entries if e.family == socket.AF_INET)
    ]
    return str(min(candidates)[-1]) if candidates else socket.gethostname()
