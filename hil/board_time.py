"""A real daemon whose wall clock is the board's virtual time, so results are independent of host speed."""

import fcntl
import json
import os
import termios
import time
from pathlib import Path

import numpy as np
from tests.support.daemon_rig import AcceleratedDaemonProcess, wait_until

from teasense.core.clock import Clock

EPOCH_S = 1_800_000_000  # Any whole second.
# Timestamps advance with the monotonic clock, so HostClock needs both clocks in virtual time.
# Timeouts keep the real monotonic clock.
_PRELUDE = """
import numpy, time
from teasense.transport import host_clock
now = numpy.memmap({path!r}, float, "r")
time.time = lambda: float(now[0])
host_clock._read_clocks = lambda: (time.time(),) * 2
"""


class VirtualTimeDaemon(AcceleratedDaemonProcess):
    def __init__(self, profile: Path, port: str) -> None:
        path = profile.with_name("now")
        self._port = port
        self._now = np.memmap(path, float, "w+", shape=1)
        self.set_time(0)
        super().__init__(profile, port, "--json", prelude=_PRELUDE.format(path=str(path)))

    def set_time(self, time_s: float) -> None:
        self._now[0] = EPOCH_S + time_s

    def wait_until_drained(self) -> None:
        """Wait until the daemon has read all pending bytes from the pty."""
        descriptor = os.open(self._port, os.O_RDONLY | os.O_NOCTTY)
        try:
            time.sleep(0.001)  # A pty delivers written bytes asynchronously.
            wait_until(lambda: fcntl.ioctl(descriptor, termios.FIONREAD, bytes(4)) == bytes(4))
        finally:
            os.close(descriptor)

    def collect_decisions(self) -> list[tuple[float, str]]:
        """Stop the daemon and return each decision's (virtual time in seconds, context)."""
        stdout, stderr = self.stop()
        assert self.process.returncode == 0, stderr
        records = map(json.loads, stdout.splitlines())
        return [(Clock.from_host().parse(record["time"]) - EPOCH_S, record["context"]) for record in records]
