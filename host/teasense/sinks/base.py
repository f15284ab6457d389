"""The sink interface: a context manager that yields a callback, which receives status snapshots."""

from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from teasense.core.clock import Clock
from teasense.core.decisions import Decision
from teasense.homes.alerts.alert import Alert

UNAVAILABLE = "unavailable"  # No context can have this name.
DISCONNECT_TIMEOUT_S = 5.0  # A reset or replugged board reconnects sooner, and triggers no change.


class Movement(NamedTuple):
    time: float
    room: str


@dataclass(frozen=True)
class AlertStatus:
    active: tuple[Alert, ...] = ()  # In descending order of priority.
    changes: tuple[Alert, ...] = ()  # Raised or cleared since the previous snapshot.
    actions: tuple[Alert, ...] = ()  # `changes`, except that a backlog is reduced to its net effect.
    movement: Movement | None = None  # The latest activation of a sensor.
    is_connected: bool = True  # False while a home is disconnected, even if another source is not.


@dataclass(frozen=True)
class StatusSnapshot:
    decision: Decision | None  # The latest, under its context's current name.
    is_new_decision: bool  # Whether `decision` was made since the previous snapshot.
    contexts: tuple[str, ...]  # The named contexts.
    is_connected: bool  # Whether readings are arriving. If not, `decision` is stale.
    is_backlog: bool  # Whether the readings are a backlog, which must trigger no action.
    clock: Clock
    is_superseded: bool = False  # Whether a much later decision follows immediately; also no action.
    novelty: float | None = None  # Of `decision`. None without contexts or readings.
    alerts: AlertStatus | None = None  # None unless the source is a home.

    @property
    def has_valid_alerts(self) -> bool:
        """Whether `alerts` describes the present. An active alert stays valid during an outage."""
        if self.alerts is None or self.is_backlog:
            return False
        return bool(self.alerts.active) or (self.is_connected and self.alerts.is_connected)


class StatusCallback(Protocol):
    def __call__(self, status: StatusSnapshot, /) -> str | None:
        """Handle `status` without blocking, and return the sink's persistent error, if any.

        The daemon's loop calls this at each decision and each iteration: first once the daemon serves
        requests, and then about once a second or more often, with or without a source.
        """


type Sink = AbstractContextManager[StatusCallback]  # Entered when the daemon starts, exited when it stops.
