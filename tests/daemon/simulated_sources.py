"""Simulated boards and homes, and a driver that runs a real daemon over them on a simulated clock."""

import time
from contextlib import ExitStack, closing, contextmanager

import numpy as np
from tests.support.daemon_rig import ACCELERATED_TIMING

from teasense import Channel, Readings, Recogniser
from teasense.core.clock import Clock
from teasense.daemon.loop import Daemon
from teasense.daemon.source_state import open_sources
from teasense.sources.arguments import SourceIdentity
from teasense.sources.base import Gap, SourceServices, SourceStatus
from teasense.sources.recorder import BufferedCaptureWriter

START_S = 1_700_000_000.0
RATE_HZ = 50


class SimulatedSource:
    """Delivers its readings up to the present at each poll, unless it `is_stalled`."""

    checkpoint_keys, has_backlog, is_stalled = (), False, False

    def __init__(self, name, kind):
        self.name, self.clock = name, Clock.from_host()
        self.identity = SourceIdentity("", name, name, kind)
        self.random = np.random.default_rng(list(name.encode()))

    def open(self, checkpoint):
        self.end_time = time.time()
        return [Gap()]

    def poll(self, due):
        start, self.end_time = self.end_time, time.time()
        return [] if self.is_stalled or start >= self.end_time else [self.generate(start, self.end_time)]

    def drain(self):
        return []

    close = drain

    def get_checkpoint(self, end_time):
        return {}

    def get_status(self):
        return SourceStatus(not self.is_stalled, self.name)


class Board(SimulatedSource):
    amplitude, clock_error_s = 0.02, 0.0

    def __init__(self, name="board", kind="board"):
        super().__init__(name, kind)

    def generate(self, start, end):
        times = start + np.arange((end - start) * RATE_HZ) / RATE_HZ + self.clock_error_s
        values = self.random.normal([0, 0, 1], self.amplitude, (len(times), 3))
        channels = [Channel(f"acc_{axis}", RATE_HZ) for axis in "xyz"]
        return Readings.of(channels, times, values, end + self.clock_error_s)


class Home(SimulatedSource):
    """The 20 sensors of `room` fire at `rate_hz` in all. A backlog arrives an hour at a time."""

    channels = tuple(Channel(f"M{index}", binary=True, room=f"room {index // 20}") for index in range(300))
    room, rate_hz = 0, 0.5

    def __init__(self, name="home", backlog_s=0.0):
        super().__init__(name, "home")
        self._backlog_s = backlog_s

    def open(self, checkpoint):
        self.end_time = checkpoint.end_time or time.time() - self._backlog_s
        self.has_backlog = self.end_time < time.time() - 60
        return [] if checkpoint.end_time else [Gap()]

    def poll(self, due):
        if self.is_stalled:
            return []
        start, self.end_time = self.end_time, min(time.time(), self.end_time + 3600)
        count = self.random.poisson((self.end_time - start) * (0.01 if self.has_backlog else self.rate_hz))
        self.has_backlog = self.end_time < time.time()
        values = np.full((count, len(self.channels)), np.nan)
        values[np.arange(count), 20 * self.room + self.random.integers(20, size=count)] = (
            self.random.integers(2, size=count)
        )
        times = np.sort(self.random.uniform(start, self.end_time, count))
        return [Readings.of(self.channels, times, values, self.end_time)]


class Driver:
    def __init__(self, profile):
        self.profile, self.now = profile, START_S
        self.services = SourceServices(ACCELERATED_TIMING)

    @contextmanager
    def start_daemon(self, *sources, capture_path=None):
        self.decisions, self.snapshots = [], []
        with ExitStack() as stack:
            self.recogniser = stack.enter_context(Recogniser(self.profile))
            self._states = open_sources(sources, [source.identity for source in sources], self.recogniser)
            recorder = capture_path and stack.enter_context(
                BufferedCaptureWriter(capture_path, Clock.from_host(), True)
            )
            daemon = Daemon(self.recogniser, self._states, self.services, [self._record_decision], recorder)
            self.daemon = stack.enter_context(closing(daemon))
            yield
            self.daemon._save_checkpoints()

    def _record_decision(self, snapshot):
        self.snapshots.append(snapshot)
        if snapshot.is_new_decision:
            self.decisions.append(snapshot.decision)

    def run_for(self, duration_s):
        """Return the decisions of that time."""
        first_index = len(self.decisions)
        for _ in range(duration_s):
            self.now += 1
            for state in self._states:
                self.daemon.poll_source(state)
        return self.decisions[first_index:]

    def teach_context(self, name):
        self.run_for(20)
        self.daemon.call("label", {"name": name, "last_s": 10})

    def recognise_context(self):
        self.run_for(15)
        return {decision.context for decision in self.run_for(10)}

    def get_status(self):
        return self.daemon.call("status")


def teach_board(driver, board):
    for name, board.amplitude in ("still", 0.02), ("shaken", 0.5):
        driver.teach_context(name)


def get_steps(decisions):
    return set(np.diff([decision.time for decision in decisions]).tolist())
