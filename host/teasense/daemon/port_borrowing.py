"""Exclusive access to a board's port while a daemon may be reading it."""

__lazy_modules__ = ["teasense.transport.port_discovery"]

import os
import secrets
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from teasense.core.errors import TeasenseError
from teasense.daemon.client import NoDaemonError, call_daemon
from teasense.transport.port_discovery import find_board

RENEWAL_INTERVAL_S = 1.0


@contextmanager
def borrow_port(profile: str | os.PathLike[str], port: str | None = None) -> Iterator[str]:
    """Yield a port name that the profile's daemon keeps closed until the block or this process ends.

    `port` defaults to the daemon's, or else to that of the one attached board. No daemon is required.
    """
    profile_directory, holder, finished = Path(profile), secrets.token_hex(8), threading.Event()
    if port and os.path.lexists(port):
        port = os.path.abspath(port)  # The daemon has another working directory.
    with suppress(NoDaemonError):
        port = call_daemon(profile_directory, "lend", {"holder": holder, "port": port})["port"]

    def renew_lease() -> None:
        while not finished.wait(RENEWAL_INTERVAL_S):
            with suppress(TeasenseError):
                call_daemon(profile_directory, "lend", {"holder": holder, "port": port})

    renewal_thread = threading.Thread(target=renew_lease, name="lease", daemon=True)
    renewal_thread.start()
    try:
        yield find_board() if port is None else port
    finally:
        finished.set()
        renewal_thread.join()
        with suppress(TeasenseError):
            call_daemon(profile_directory, "take_back", {"holder": holder})
