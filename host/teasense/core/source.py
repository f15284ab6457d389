"""The interface of every source of readings. No later stage depends on a source's type."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from teasense.core.clock import Clock
from teasense.core.discontinuities import Discontinuity
from teasense.core.labels import ProfileCommand, Span
from teasense.core.readings import Channel, Readings

# Per reason: enough to locate the damage, and bounded for a source that runs for months.
MAX_REPORTED_LINES = 10


INVALID_TIME, TIME_OUTLIER = "unreadable time", "time out of order"  # Reasons in `SkippedInput`.
# The action of a recorded command that starts a recording. For a mixed one, its argument "mix" holds the
# arguments of `Pipeline.start_mix`.
BEGIN_ACTION = "begin"


@dataclass
class SkippedInput:
    """Counts of the input that a source discarded, by reason, with the first line numbers of each."""

    counts: Counter[str] = field(default_factory=Counter)
    lines: dict[str, list[int]] = field(default_factory=dict)

    def add(self, reason: str, count: int = 1, lines: Sequence[int] = ()) -> None:
        if count:
            self.counts[reason] += count
            stored_lines = self.lines.setdefault(reason, [])
            stored_lines.extend(int(line) for line in lines[: MAX_REPORTED_LINES - len(stored_lines)])

    def add_lines(self, reason: str, lines: NDArray[np.int64]) -> None:
        self.add(reason, len(lines), lines[:MAX_REPORTED_LINES].tolist())


@dataclass(frozen=True)
class SourceMetadata:
    """What a source determined when it was opened. The defaults describe a live source."""

    is_file: bool = False  # Every iteration yields the same items.
    channels: tuple[Channel, ...] = ()  # Empty if they are unknown before iteration.
    date_order: str | None = None  # Given or detected.
    ignored_columns: Mapping[str, str] = field(default_factory=dict)  # Title -> why it is not a channel.
    uncertain_columns: Mapping[str, str] = field(default_factory=dict)  # Those ignored on weak evidence.
    declared_columns: Mapping[str, bool] = field(default_factory=dict)  # Named by an option -> is a label.
    non_event_counts: Mapping[str, int] = field(default_factory=dict)  # A log's other valid lines, by kind.
    backward_step_lines: Sequence[int] = ()  # The lines at which a log's time decreases.
    discontinuities: Sequence[Discontinuity] = ()
    inferred_room_sensors: Sequence[str] = ()  # Sensors that have no room in the room map or the log.
    read_annotations: Callable[[], list[Span]] = list  # Labels in the source itself, sorted and disjoint.
    # The profile commands that iteration will yield.
    read_commands: Callable[[], list[ProfileCommand]] = list
    # Only for a table. Applies stored roles (title -> is a label), and replaces the source's metadata.
    apply_column_roles: Callable[[Mapping[str, bool]], None] | None = None


class Source(Protocol):
    """Yields blocks of readings in order. A capture also yields the profile commands that it recorded."""

    @property
    def clock(self) -> Clock: ...

    @property
    def skipped(self) -> SkippedInput: ...

    @property
    def metadata(self) -> SourceMetadata: ...

    @property
    def progress(self) -> float:
        """The fraction of a file read so far, from 0 to 1. Always 0 for a live source."""

    def __iter__(self) -> Iterator[Readings | ProfileCommand]: ...
