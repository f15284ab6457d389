"""The handlers' access to a recogniser that runs on another thread.

Recognition waits on `lock`, so handlers hold it only to copy state or to store a profile command. Slow work
uses the copy and a second, read-only connection to the profile.
"""

import math
import sys
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from teasense.api.map_views import MapSnapshot
from teasense.api.recent_signals import RecentSignals
from teasense.core.clock import Clock
from teasense.core.labels import ProfileCommand
from teasense.learning.clusters import ClusteringResult, cluster_windows
from teasense.learning.learner import Learner
from teasense.recognition.clusters import load_recent_windows
from teasense.recognition.recogniser import Recogniser
from teasense.storage import Profile
from teasense.storage.signal_pyramid import SignalPyramid
from teasense.storage.timeline import RUN_DTYPE

RUNS_PER_LOCK = 500  # Timeline runs read per acquisition of the lock: under a millisecond.


@dataclass(eq=False)
class ProfileAccess:
    """The state that all handlers share. The three callbacks run under `lock`."""

    recogniser: Recogniser
    lock: AbstractContextManager[Any]
    get_health: Callable[[], Mapping[str, Any]]  # Its result is merged into the status.
    on_command: Callable[[ProfileCommand], object]
    before_command: Callable[[], object]
    command_count: int = 0
    map_snapshot: MapSnapshot | None = None

    def __post_init__(self) -> None:
        self.profile: Profile = self.recogniser.profile
        self.clustering_lock = threading.Lock()  # One clustering or validation at a time bounds memory use.
        self.recent_signals = RecentSignals(self.profile)
        self.signal_pyramid = SignalPyramid()

    @property
    def revision(self) -> str:
        """A value that changes with every profile command, whatever its origin."""
        return str(hash((self.command_count, *self.recogniser.learner.contexts)))

    def copy_learner(self) -> Learner:
        with self.lock:
            return self.recogniser.learner.copy()

    @contextmanager
    def open_reader(self) -> Iterator[Profile]:
        """Yield a consistent view of the stored data. An in-memory profile has no file to open twice."""
        if (directory := self.profile.database.directory) is None:
            with self.lock:
                yield self.profile
        else:
            with Profile(directory, write=False) as profile, profile.database.transaction():
                yield profile

    def read_runs(self, recording_id: int, since: float, limit: int = sys.maxsize) -> np.ndarray:
        """Return up to `limit` timeline runs of dtype RUN_DTYPE, releasing the lock between batches."""
        batches = [np.empty(0, RUN_DTYPE)]
        for offset in range(0, limit, RUNS_PER_LOCK):
            with self.lock:
                count = min(RUNS_PER_LOCK, limit - offset)
                batches.append(
                    runs := self.profile.timeline.load_run_array(recording_id, since, math.inf, count)
                )
            if len(runs) < RUNS_PER_LOCK:
                break
            since = float(runs["end"][-1])
        return np.concatenate(batches)

    def get_context_names(self) -> dict[int, str]:
        """Return the context names by id, for all runs that have been read so far."""
        with self.lock:
            return self.profile.timeline.get_context_names()

    def cluster_history(self) -> tuple[Learner, ClusteringResult | None, Clock]:
        """Cluster the stored and unsaved windows on a copy of the learner. Hold `clustering_lock`."""
        with self.open_reader() as profile:
            blocks, stored = load_recent_windows(profile), profile.recordings.latest
        with self.lock:
            latest, clock = self.profile.recordings.latest, self.recogniser.clock
            if not (blocks and stored and latest and stored.time_base == latest.time_base):
                blocks = []
            elif latest.id != stored.id:  # The clock may have been set back.
                blocks = [older for block in blocks if len(older := block[block.times < latest.start])]
            blocks += load_recent_windows(self.profile, blocks[-1].times[-1] if blocks else -math.inf)
        learner = self.copy_learner()
        return learner, cluster_windows(learner, blocks) if blocks else None, clock
