"""Soak test: runs the daemon's loop for simulated days, and prints memory and disk use after each stage."""

import os
import sys
import tempfile
import time
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
from tests.support.daemon_rig import CHANNEL_NAMES, RATE_HZ, SCENE_S, generate_scenes, get_resident_mb

from teasense.core.clock import DAY_S, Clock
from teasense.core.readings import Channel, Readings
from teasense.daemon import loop
from teasense.daemon.source_state import open_sources
from teasense.recognition.recogniser import Recogniser
from teasense.sources.arguments import SourceIdentity
from teasense.sources.base import Checkpoint, Gap, SourceEvent, SourceServices, SourceStatus
from teasense.sources.timing import DaemonTiming

from .live import EVENT_RATE_HZ, ROOM_COUNT, SENSOR_COUNT

START_S = 1_700_000_000.0
STAGE_COUNT = 30


class UnthrottledSource:
    """A live source that returns the next block immediately on each poll."""

    name = ""
    checkpoint_keys = ()
    has_backlog = False

    def __init__(self, block_s: int) -> None:
        self.clock = Clock.from_host()
        self.current_time = START_S
        self._block_s = block_s
        self._channels = tuple(Channel(name, RATE_HZ) for name in CHANNEL_NAMES)
        row_count = (4 * SCENE_S + block_s) * RATE_HZ
        self._values = generate_scenes(row_count, len(CHANNEL_NAMES)).astype(np.float32)
        self._offsets_s = np.arange(block_s * RATE_HZ) / RATE_HZ

    def open(self, checkpoint: Checkpoint) -> list[SourceEvent]:
        return [Gap()]

    def get_checkpoint(self, end_time: float | None) -> dict[str, Any]:
        return {}

    def poll(self, due: float) -> list[SourceEvent]:
        start, first_row = self.current_time, int(self.current_time - START_S) % (4 * SCENE_S) * RATE_HZ
        self.current_time += self._block_s
        values = self._values[first_row : first_row + len(self._offsets_s)].copy()
        return [Readings(self._channels, start + self._offsets_s, values, self.current_time)]

    def drain(self) -> list[SourceEvent]:
        return []

    close = drain

    def get_status(self) -> SourceStatus:
        return SourceStatus(True, "simulated")


class UnthrottledHome(UnthrottledSource):
    """A home whose time follows that of `board`."""

    name = "home"

    def __init__(self, board: UnthrottledSource) -> None:
        self.clock, self.current_time, self._board = board.clock, START_S, board
        self._channels = tuple(
            Channel(f"sensor_{index}", binary=True, room=f"room_{index % ROOM_COUNT}")
            for index in range(SENSOR_COUNT)
        )
        self._random = np.random.default_rng(0)

    def poll(self, due: float) -> list[SourceEvent]:
        start, self.current_time = self.current_time, self._board.current_time
        count = self._random.poisson((self.current_time - start) * EVENT_RATE_HZ)
        times = np.sort(self._random.uniform(start, self.current_time, count))
        values = np.full((count, SENSOR_COUNT), np.nan, np.float32)
        values[np.arange(count), self._random.integers(SENSOR_COUNT, size=count)] = self._random.integers(
            2, size=count
        )
        return [Readings(self._channels, times, values, self.current_time)]


def main(day_count: float, block_s: int, has_home: bool) -> None:
    source = UnthrottledSource(block_s)
    with (
        tempfile.TemporaryDirectory() as directory,
        Recogniser(directory) as recogniser,
        patch("time.time", lambda: source.current_time),
    ):
        sources = [source, UnthrottledHome(source)][: 1 + has_home]
        identities = [SourceIdentity("", kind, kind, kind) for kind in ("board", "home")[: len(sources)]]
        states, services = open_sources(sources, identities, recogniser), SourceServices()
        save_always, save_never = DaemonTiming(save_interval_s=0), DaemonTiming(save_interval_s=DAY_S)
        daemon = loop.Daemon(recogniser, states, services)
        for stage in range(1, STAGE_COUNT + 1):
            while source.current_time < START_S + day_count * DAY_S * stage / STAGE_COUNT:
                is_save_due = (source.current_time + block_s - START_S) % 30 == 0
                for state in states:
                    services.timing = save_always if is_save_due and state is states[0] else save_never
                    daemon.poll_source(state)
            cycle_start = source.current_time - (source.current_time - START_S) % (4 * SCENE_S)
            start = cycle_start - SCENE_S * (4 - stage % 4)
            daemon.call("label", {"name": f"scene {stage % 4}", "start": start, "end": start + SCENE_S})
            disk_mb = sum(path.stat().st_size for path in Path(directory).iterdir()) / 1e6
            resident_mb, peak_mb = (get_resident_mb(os.getpid(), field) for field in ("VmRSS", "VmHWM"))
            print(f"{resident_mb:.1f} {disk_mb:.0f} {peak_mb:.1f} {time.process_time():.0f}", flush=True)


if __name__ == "__main__":
    main(float(sys.argv[1]), int(sys.argv[2]), "home" in sys.argv[3:])
