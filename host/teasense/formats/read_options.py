"""The options that resolve what a file leaves ambiguous (docs/files.md)."""

from collections.abc import Sequence
from dataclasses import dataclass
from os import PathLike


@dataclass(frozen=True)
class ReadOptions:
    """The options of `open_recording`. A column is identified by its name or its 1-based number."""

    rate_hz: float | None = None
    time_column: str | None = None
    time_unit: str | None = None
    date_order: str | None = None
    rooms: str | PathLike[str] | None = None
    time_zone: str | None = None
    label_columns: Sequence[str] = ()
    sensor_columns: Sequence[str] = ()

    def get_flags(self) -> list[str]:
        """Return the command-line flags of the options that are set."""
        values = {
            "--rate": self.rate_hz,
            "--time-column": self.time_column,
            "--time-unit": self.time_unit,
            "--date-order": self.date_order,
            "--rooms": self.rooms,
            "--time-zone": self.time_zone,
            "--label-column": self.label_columns,
            "--sensor-column": self.sensor_columns,
        }
        return [flag for flag, value in values.items() if value]
