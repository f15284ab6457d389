"""Readiness and a watchdog for a systemd unit of Type=notify, as in sd_notify(3).

No STATUS is sent, since every user of the computer can read it.
"""

import logging
import math
import os
import socket
import time
from collections.abc import Iterator
from contextlib import contextmanager

from teasense.sinks.base import StatusCallback, StatusSnapshot

log = logging.getLogger("teasense")


@contextmanager
def open_systemd_sink() -> Iterator[StatusCallback]:
    """Yield a callback that sends readiness and watchdog messages to $NOTIFY_SOCKET, if that is set."""
    if not (address := os.environ.get("NOTIFY_SOCKET")):
        yield lambda status: None
        return
    address = f"\0{address[1:]}" if address.startswith("@") else address
    ping_interval_s, last_ping_time = _get_watchdog_timeout_s() / 2, time.monotonic()
    is_ready = has_warned = False

    def send_message(message: bytes) -> bool:
        nonlocal has_warned
        try:
            notify_socket.sendto(message, address)
        except OSError as error:
            if not has_warned:
                log.warning("systemd cannot be reached at $NOTIFY_SOCKET: %s.", error.strerror or error)
            has_warned = True
            return False
        return True

    def handle_status(status: StatusSnapshot) -> None:
        nonlocal is_ready, last_ping_time
        is_ready = is_ready or send_message(b"READY=1")  # The next call retries a failed send.
        if (now := time.monotonic()) - last_ping_time >= ping_interval_s and send_message(b"WATCHDOG=1"):
            last_ping_time = now

    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as notify_socket:
        notify_socket.setblocking(False)
        try:
            yield handle_status
        finally:
            send_message(b"STOPPING=1")


def _get_watchdog_timeout_s() -> float:
    """Return the watchdog timeout in seconds; infinite if it is unset or belongs to another process."""
    microseconds, pid = os.environ.get("WATCHDOG_USEC", ""), str(os.getpid())
    if microseconds.isdecimal() and os.environ.get("WATCHDOG_PID", pid) == pid:
        return int(microseconds) / 1e6 or math.inf
    return math.inf
