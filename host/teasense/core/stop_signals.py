"""Turns SIGINT and SIGTERM into an event, so that a long-running command can finish its work first."""

import signal
import threading


def install_stop_handlers() -> threading.Event:
    """Return an event that either signal sets. Call it on the main thread."""
    stop_event = threading.Event()
    for signal_number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(signal_number, lambda *_: stop_event.set())
    return stop_event
