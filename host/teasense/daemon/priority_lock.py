"""Clients share the interpreter and the lock with recognition, so they pause while a decision is due."""

import math
import threading
import time

from teasense.cues.cue import WINDOW_S
from teasense.sources.timing import DaemonTiming


class PriorityLock:
    """The daemon's lock, acquired at a lower priority than recognition."""

    def __init__(self, lock: threading.RLock, timing: DaemonTiming) -> None:
        self._lock, self._timing = lock, timing
        self._next_decision = -math.inf, threading.Event()  # its expected time, and its completion

    def notify_decision(self) -> None:
        _, completed = self._next_decision
        self._next_decision = time.monotonic() + WINDOW_S, threading.Event()
        completed.set()

    def wait_for_due_decision(self) -> None:
        expected_time, completed = self._next_decision
        remaining_s = expected_time - time.monotonic()
        if -self._timing.priority_after_s < remaining_s < self._timing.priority_before_s:
            completed.wait(remaining_s + self._timing.priority_after_s)

    def __enter__(self) -> None:
        self.wait_for_due_decision()
        self._lock.acquire()

    def __exit__(self, *_: object) -> None:
        self._lock.release()
