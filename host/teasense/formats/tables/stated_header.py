"""What a device's layout states about a table, so that the generic reader does not have to infer it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field


@dataclass(frozen=True)
class StatedTiming:
    """The timing that a file states outside its rows."""

    rate_hz: float | None = None  # Applies if no column is a time.
    start: str = ""  # The date and time of second zero, as text.
    date_order: str | None = None
    utc_offset_s: float | None = None  # Of the dates in the rows.
    tick_s: float | None = None  # The time column is a 32-bit counter with this period.


@dataclass(frozen=True)
class StatedHeader:
    """`cells` are the columns' names, each with any unit in brackets. Rows begin at `first_line`."""

    first_line: int
    cells: Sequence[str]
    excluded: Mapping[int, str] = field(default_factory=dict)  # Column index -> why it is not a channel.
    key_indices: Sequence[int] = ()  # The columns that identify each row's sensor.
