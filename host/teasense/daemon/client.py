"""The control API's client. Calls go to the profile's daemon if it has one, and then load no NumPy."""

__lazy_modules__ = ["hmac", "http.client", "teasense.daemon.local_calls"]  # Most commands need only some.

import hmac
import json
import os
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from http.client import HTTPConnection, HTTPException
from pathlib import Path
from typing import Any

from teasense.core.errors import TeasenseError
from teasense.daemon.address import HOST, MAX_REQUEST_BYTES, Address, read_address
from teasense.daemon.local_calls import call_locally

Call = Callable[[str, dict[str, Any]], Any]

PROOF_TIMEOUT_S = 3.0  # A daemon sends its proof at once, however busy, so a timeout means it is absent.
CALL_TIMEOUT_S = 600.0  # Covers a purge of a full history on an SD card.
MAX_PROOF_BYTES = 256


class NoDaemonError(TeasenseError):
    """No daemon is running, so no request was sent."""


@contextmanager
def connect(profile_dir: str | os.PathLike[str], write: bool = True) -> Iterator[Call]:
    """Yield `call(name, arguments)`. No state is kept, so a daemon may start or stop between calls.

    With no daemon, `status` reads the profile without its lock or model, as every call does without `write`.
    """
    directory = Path(profile_dir)

    def call(name: str, arguments: dict[str, Any]) -> Any:
        with suppress(NoDaemonError):
            return call_daemon(directory, name, arguments)
        return call_locally(directory, write, name, arguments)

    yield call


def call_daemon(directory: Path, name: str, arguments: dict[str, Any]) -> Any:
    address = read_address(directory)
    if not (address and (connection := _open_verified_connection(address))):
        raise NoDaemonError("no daemon is running on this profile", directory)
    with closing(connection):
        return _post_request(connection, address, name, arguments)


def _open_verified_connection(address: Address) -> HTTPConnection | None:
    """Connect, and verify that the peer is the daemon and not a process that has reused its port."""
    connection = HTTPConnection(HOST, address.port, PROOF_TIMEOUT_S)  # Unlike urllib, it ignores proxies.
    connection.auto_open = 0  # The proof is valid for this connection only.
    challenge = os.urandom(16).hex()
    with suppress(OSError, HTTPException, ValueError, LookupError, TypeError, OverflowError):
        connection.connect()
        connection.request("GET", f"/proof/{challenge}")
        with connection.getresponse() as response:
            proof = json.loads(response.read(MAX_PROOF_BYTES))["proof"]
        if hmac.compare_digest(proof, address.compute_proof(challenge)) and connection.sock:
            connection.sock.settimeout(CALL_TIMEOUT_S)
            return connection
    connection.close()
    return None


def _post_request(connection: HTTPConnection, address: Address, name: str, arguments: dict[str, Any]) -> Any:
    body = json.dumps(arguments).encode()
    if len(body) > MAX_REQUEST_BYTES:
        raise TeasenseError(f"the daemon takes at most {MAX_REQUEST_BYTES:,} bytes at once: send it in parts")
    try:
        connection.request("POST", f"/api/{name}", body, {"Authorization": f"Bearer {address.token}"})
        with connection.getresponse() as response:
            reply = json.load(response)
    except OSError, HTTPException, ValueError:
        raise TeasenseError("the daemon gave no answer, so this may or may not have been done") from None
    if "error" in reply:
        raise TeasenseError(reply["error"], reply.get("file"), reply.get("line"))
    return reply["result"]
