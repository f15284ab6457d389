"""Labelled spans, contexts, profile commands and the rules for context names."""

import math
import unicodedata
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

from teasense.core.errors import TeasenseError
from teasense.core.text_format import escape_controls

if TYPE_CHECKING:
    from teasense.core.timestamps import Timestamp

UNKNOWN = "unknown"
PRESENCE_CONTEXTS = {-1: "asleep", -2: "out"}  # By id. A home without labels has these contexts.
# `None` is how Home Assistant spells "no value"; the others are its states for a sensor that is away.
RESERVED_NAMES = frozenset({UNKNOWN, "none", "unavailable"})
MAX_CONTEXTS = 256  # In a profile. The supervisor's work grows with the square of this.
MAX_NAME_LENGTH = 64  # Leaves room for figures beside a name on an 80-column terminal.
FORMULA_PREFIXES = "=+-@"


@dataclass(frozen=True, init=False)
class Span:
    """A context from `start` up to but not including `end`, in seconds on the recording's clock.

    Datetimes and timedeltas are converted. Naive datetimes stay `wall_clock` seconds until `resolve_times`.
    """

    start: float
    end: float
    context: str
    line: int | None = field(default=None, compare=False)  # Where a file gave it, for messages.
    recording: int | None = field(default=None, compare=False)  # Its id. None is the latest recording.
    wall_clock: bool = field(default=False, compare=False, repr=False, kw_only=True)

    def __init__(
        self,
        start: Timestamp,
        end: Timestamp,
        context: str,
        line: int | None = None,
        recording: int | None = None,
        *,
        wall_clock: bool = False,
    ) -> None:
        # SQLite would store one of NumPy's numbers as a blob, and JSON would refuse it.
        if type(start) is not float or type(end) is not float:
            from teasense.core.timestamps import is_naive  # Imports NumPy, which some commands never need.

            wall_clock, times = wall_clock or is_naive(start), (start, end)
            start, end = _convert_time(start, "start"), _convert_time(end, "end")
            if is_naive(times[0]) != is_naive(times[1]):
                raise TeasenseError(
                    f"a span's start and end must both be naive datetimes, or neither: {times}"
                )
        vars(self).update(
            start=start, end=end, context=context, line=line, recording=recording, wall_clock=wall_clock
        )

    def resolve_times(self, from_wall: Callable[[float], Any]) -> Span:
        """The span on the clock of a recording, given that clock's `from_wall`."""
        if not self.wall_clock:
            return self
        return replace(self, start=from_wall(self.start), end=from_wall(self.end), wall_clock=False)


def _convert_time(time: Timestamp, name: str) -> float:
    from teasense.core.timestamps import convert_to_seconds

    seconds = convert_to_seconds(time, f"a span's {name}")
    if seconds.ndim:
        raise TeasenseError(f"a span's {name} must be a single time, not an array of shape {seconds.shape}")
    return float(seconds)


@dataclass(frozen=True)
class Context:
    """A name that has labels. `id` survives a rename; `revision` changes whenever its labels do."""

    id: int
    name: str
    revision: int


@dataclass(frozen=True)
class ProfileCommand:
    """A change to a profile as JSON values, which a capture can store and a replay repeat."""

    action: str
    arguments: Mapping[str, Any]


def measure_covered_seconds(spans: Iterable[Span]) -> float:
    """Return the length in seconds of the union of `spans`."""
    total_s, covered_until = 0.0, -math.inf
    for span in sorted(spans, key=lambda span: span.start):
        total_s += max(0.0, span.end - max(span.start, covered_until))
        covered_until = max(covered_until, span.end)
    return total_s


def normalise_context_name(text: str) -> str:
    """Return the normalised context name. Raise TeasenseError if it is invalid."""
    if not isinstance(text, str):
        raise TeasenseError(f"a context's name must be a string, not {text!r}")
    name = unicodedata.normalize("NFC", text).strip()
    if escape_controls(name) != name:  # Joiners are not escaped: Persian and emoji need them.
        raise TeasenseError(f"the name {name!r} has a control character, which terminals would interpret")
    name = " ".join(name.split())
    if all(unicodedata.category(c) == "Cf" for c in name):
        raise TeasenseError("a context needs a name")
    if len(name) > MAX_NAME_LENGTH:
        raise TeasenseError(f"a name has at most {MAX_NAME_LENGTH} characters, and this one has {len(name)}")
    if name.casefold() in RESERVED_NAMES:
        raise TeasenseError(f"the name {name!r} is reserved: it means that no context is recognised")
    if name[0] in FORMULA_PREFIXES:
        raise TeasenseError(f"the name {name!r} starts with {name[0]!r}, which spreadsheets run as a formula")
    return name
