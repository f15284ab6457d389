"""The interface between the daemon and its live sources."""

import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, Protocol

from teasense.core.clock import Clock
from teasense.core.readings import Channel, Readings
from teasense.core.settings import Settings, matches_patterns
from teasense.formats.capture import CaptureWriter
from teasense.sources.port_lease import Lease
from teasense.sources.timing import DaemonTiming

BACKLOG_POLL_INTERVAL_S = 0.001  # Between the blocks of a backlog, so that other threads get the lock.
NOT_SELECTED = "not selected by the settings"  # A reason in `SourceStatus.excluded`.


@dataclass(frozen=True)
class Gap:
    """The readings after it start a new recording. Otherwise the cues would treat the gap as inactivity."""


@dataclass(frozen=True)
class SensorStatus:
    """A channel's health, as its source states it. None leaves a value unchanged."""

    sensor: str
    is_available: bool | None = None
    is_battery_low: bool | None = None


type SourceEvent = Readings | Gap | SensorStatus


@dataclass(frozen=True)
class Checkpoint:
    """The state from which a source resumes. The default is that of a first run."""

    values: Mapping[str, Any] = field(default_factory=dict)  # as stored from `get_checkpoint`
    clock: Clock = field(default_factory=Clock)  # of the latest recording
    end_time: float | None = None  # of the latest recording
    settings: Settings = field(default_factory=Settings)
    channel_names: Sequence[str] = ()  # of earlier runs
    load_rooms: Callable[[], Mapping[str, str]] = dict  # by channel name. It decodes the stored model.

    def is_selected(self, name: str) -> bool:
        """Return whether `settings` select the source's channel `name`."""
        [renamed] = self.settings.apply_to_channels((Channel(name),))
        return matches_patterns(renamed.name, self.settings.channels)


@dataclass(frozen=True)
class SourceStatus:
    is_connected: bool
    location: str | None  # a port, path or URL
    error: str | None = None
    skipped_counts: Mapping[str, int] = field(default_factory=dict)  # by reason
    reconnection_count: int = 0
    excluded: Mapping[str, Sequence[str]] = field(default_factory=dict)  # the sensors left out, by reason


class SourceServices:
    """What one daemon provides to all its sources. `capture` and `store_label` are set before any poll."""

    def __init__(self, timing: DaemonTiming | None = None) -> None:
        self.timing = timing or DaemonTiming()
        self.lock = threading.RLock()
        self.lease = Lease(self.timing.lease_duration_s)
        self.capture: CaptureWriter | None = None
        # Takes a source's name and a label from its board, and returns whether the label was stored.
        self.store_label: Callable[[str, bytes], bool] | None = None

    @contextmanager
    def release_lock(self) -> Iterator[None]:
        self.lock.release()
        try:
            yield
        finally:
            self.lock.acquire()


class LiveSource(Protocol):
    """Every method is called under `SourceServices.lock`, which the source must release while it waits."""

    name: str  # Unique within a daemon.
    clock: Clock

    @property
    def checkpoint_keys(self) -> Sequence[str]:
        """The keys that `get_checkpoint` may return. They are part of the profile format."""

    @property
    def has_backlog(self) -> bool:
        """Whether the latest readings are older than the present."""

    def open(self, checkpoint: Checkpoint) -> list[SourceEvent]:
        """Return a `Gap` unless the latest recording continues. Raise for errors that the user must fix."""

    def poll(self, due: float) -> list[SourceEvent]:
        """Wait for under a second. Transient errors go to `get_status`, and are not raised.

        Readings that cannot reach the time `due` may be buffered.
        """

    def drain(self) -> list[SourceEvent]:
        """Return the buffered readings. Another thread may call this while `poll` waits."""

    def get_checkpoint(self, end_time: float | None) -> dict[str, Any]:
        """Return JSON values for the next `open`. `end_time` is that of the latest recording."""

    def get_status(self) -> SourceStatus: ...

    def close(self) -> list[SourceEvent]:
        """Return the last readings. It may be called repeatedly, and without `open`."""
