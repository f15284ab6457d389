"""The daemon's side of a port lease. It expires unless renewed, so a dead borrower keeps no port."""

import math
import threading
import time
from collections.abc import Callable
from os.path import realpath

from teasense.core.errors import TeasenseError

RELEASE_TIMEOUT_S = 20.0  # The daemon may be saving, or opening a network port.

type PortGetter = Callable[[], str | None]  # Returns a source's port name, or None until it has found one.


class Lease:
    """Clients call `lend` and `take_back`. A source with a port adds it to `ports`, and calls the rest."""

    def __init__(self, duration_s: float) -> None:
        self.ports: list[PortGetter] = []
        self._duration_s = duration_s
        self._condition = threading.Condition()
        self._holder: str | None = None
        self._expiry_time = -math.inf
        self._leased_port: PortGetter | None = None
        self._closed_ports: set[PortGetter | None] = {None}  # Without a port, a borrower need not wait.

    def lend(self, holder: str, port: str | None = None) -> dict[str, bool | str | None]:
        """Start or renew the lease, and return once the port is closed. `port` defaults to the first."""
        with self._condition:
            get_name = self._leased_port
            if holder != self._holder:  # A renewal is not compared: the port's link vanishes during a reset.
                get_name = next((getter for getter in self.ports if _is_same_port(getter(), port)), None)
                if self.ports and get_name is None:
                    return {"lent": False, "port": port}
            port_name = get_name() if get_name else None
            if holder != self._holder and time.monotonic() < self._expiry_time:
                raise TeasenseError("another teasense command has borrowed the port", port_name)
            self._holder, self._leased_port = holder, get_name
            self._expiry_time = time.monotonic() + RELEASE_TIMEOUT_S
            if not self._condition.wait_for(lambda: get_name in self._closed_ports, RELEASE_TIMEOUT_S):
                raise TeasenseError(
                    f"the daemon did not close the port in {RELEASE_TIMEOUT_S:g} s", port_name
                )
            self._expiry_time = time.monotonic() + self._duration_s
        return {"lent": True, "port": port or port_name}

    def take_back(self, holder: str) -> None:
        with self._condition:
            if holder == self._holder:
                self._expiry_time = -math.inf

    def is_requested(self, port: PortGetter) -> bool:
        """If False, the source may use `port` until its next call."""
        with self._condition:
            if port == self._leased_port and time.monotonic() < self._expiry_time:
                return True
            self._closed_ports.discard(port)
            return False

    def confirm_closed(self, port: PortGetter) -> None:
        with self._condition:
            self._closed_ports.add(port)
            self._condition.notify_all()


def _is_same_port(first: str | None, second: str | None) -> bool:
    return not first or not second or realpath(first) == realpath(second)
