"""The alert type, and the formatting of the times in its messages."""

from dataclasses import dataclass
from typing import Literal, get_args

from teasense.core.clock import DAY_S, Clock
from teasense.core.durations import format_duration

type Kind = Literal[
    "silence",
    "long_stay",
    "night_exit",
    "late_rising",
    "night_wandering",
    "long_absence",
    "sensor_offline",
    "sensor_quiet",
    "low_battery",
]
KINDS: tuple[Kind, ...] = get_args(Kind.__value__)  # In descending order of priority.


@dataclass(frozen=True)
class Alert:
    """An alert is raised at `time` or, with `is_cleared`, cleared. `sensor` is empty for the resident."""

    time: float
    kind: Kind
    message: str = ""
    sensor: str = ""
    is_cleared: bool = False

    @property
    def key(self) -> tuple[Kind, str]:
        """At most one alert with a given key is active."""
        return self.kind, self.sensor

    def to_json(self, clock: Clock) -> dict[str, str]:
        return {
            "time": clock.format([self.time])[0],
            "kind": self.kind,
            "state": "cleared" if self.is_cleared else "raised",
            "message": self.message,
            "sensor": self.sensor,
        }


def format_time_of_day(wall_s: float) -> str:
    hour, minute = divmod(int(wall_s % DAY_S // 60), 60)
    return f"{hour:02}:{minute:02}"


def format_minutes(duration_s: float) -> str:
    return format_duration(60 * round(duration_s / 60))
