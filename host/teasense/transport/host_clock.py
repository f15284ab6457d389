"""Timestamps for live sources: they advance with the monotonic clock and track the wall clock."""

import logging
import time
from typing import NamedTuple

MIN_STEP_S = 2.0  # A smaller offset from the wall clock is slewed out. Equal to STEP_US in csrc/timing.c.
MAX_SLEW_RATE = 0.005  # Ten times NTP's limit, and below the drift that csrc/timing.c follows.
MAX_READ_DURATION_S = 0.1  # A slower read of the two clocks was preempted, and is repeated.

log = logging.getLogger("teasense")


class Timestamp(NamedTuple):
    time: float  # Unix time in seconds.
    step_s: float  # The wall clock's step since the previous timestamp, already included in `time`, or 0.


class HostClock:
    """A suspend is a forward step on systems whose monotonic clock stops during it."""

    def __init__(self) -> None:
        wall, self._monotonic = _read_clocks()
        self._offset_s = wall - self._monotonic

    def read_timestamp(self) -> Timestamp:
        wall, monotonic = _read_clocks()
        error_s = wall - monotonic - self._offset_s
        max_slew_s = MAX_SLEW_RATE * (monotonic - self._monotonic)
        step_s = error_s if abs(error_s) > MIN_STEP_S else 0.0
        if step_s:
            log.info("The host's clock stepped by %s s.", f"{step_s:+,.0f}")
        self._offset_s += step_s or max(-max_slew_s, min(error_s, max_slew_s))
        self._monotonic = monotonic
        return Timestamp(monotonic + self._offset_s, step_s)


def _read_clocks() -> tuple[float, float]:
    """Return simultaneous wall and monotonic times."""
    while True:
        start_time, wall, monotonic = time.monotonic(), time.time(), time.monotonic()
        if monotonic - start_time < MAX_READ_DURATION_S:
            return wall, monotonic
