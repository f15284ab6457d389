"""Channels and blocks of readings: the output of every source."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from teasense.core.errors import TeasenseError
from teasense.core.timestamps import Timestamp, convert_to_seconds

type Float64Array = NDArray[np.float64]
type Float32Array = NDArray[np.float32]
type Int32Array = NDArray[np.int32]

MAX_CHANNELS = 500  # A home has up to 8 cues a sensor, and a map has at most 4,096 dimensions.
MAX_RATE_HZ = 100_000.0  # Above audio rates.
MAX_JITTER_S = 1.0  # A smaller backward step in time is clamped. A larger one starts a new recording.
_GAP_PERIODS = 10  # A longer step is a pause in the recording, not an uneven sample.
_RATE_DIGITS = 3  # As for a file's columns.
_MIN_STEPS_TO_DETECT_EVENTS = 8  # Fewer steps of a sampled channel can be irregular by chance.


class InvalidRateError(TeasenseError, ValueError):
    """Also a ValueError, which decoders of stored channels report as damage."""


@dataclass(frozen=True)
class Channel:
    """One signal of a source. A channel with no rate reports events, whenever they happen."""

    name: str
    rate_hz: float = 0.0
    unit: str = ""
    binary: bool = False
    room: str = ""
    cue: bool = False  # It carries a cue that a board has computed: see `cues.precomputed`.
    undeclared: bool = False  # A file's column of integer codes, which may hold labels.

    def __post_init__(self) -> None:
        # JSON cannot serialise NumPy scalars.
        try:
            object.__setattr__(self, "rate_hz", float(self.rate_hz))
        except TypeError, ValueError:
            raise InvalidRateError(
                f"rate_hz of {self.name!r} must be a number, not {self.rate_hz!r}"
            ) from None
        object.__setattr__(self, "binary", bool(self.binary))

    def to_json(self) -> dict[str, Any]:
        fields = {"name": self.name, "rate_hz": self.rate_hz, "unit": self.unit, "binary": self.binary}
        return fields | {"room": self.room, "cue": self.cue, "undeclared": self.undeclared}

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> Channel:
        """Raise ValueError or KeyError if `fields` is invalid."""
        values = [fields[key] for key in ("name", "rate_hz", "unit", "binary", "room", "cue")]
        channel = cls(*[*values, fields.get("undeclared", False)])
        has_strings = all(isinstance(text, str) for text in (channel.name, channel.unit, channel.room))
        if not (has_strings and 0 <= channel.rate_hz <= MAX_RATE_HZ):
            raise ValueError(f"invalid channel {channel}")
        return channel


@dataclass(frozen=True, eq=False)
class Readings:
    """A block of a recording: one row per moment and one column per channel.

    `times` are seconds on the recording's clock. `values` is C-contiguous, with NaN where a channel has
    no reading, which is how channels of different rates share a block. `until` is a guarantee
    that no later block has a reading before that time: it lets a window close without waiting for the
    next reading, and lets time pass in a block with no rows.
    """

    channels: tuple[Channel, ...]
    times: Float64Array
    values: Float32Array
    until: float = -np.inf
    estimated_rates: frozenset[str] = frozenset()  # The channels whose rate was estimated from this block.

    @classmethod
    def of(
        cls,
        channels: Iterable[Channel | str],
        times: ArrayLike | Timestamp | Sequence[date | timedelta],
        values: ArrayLike,
        until: Timestamp = -np.inf,
    ) -> Readings:
        """A block from anything array-like, checked and copied. One time with one row is a block too.

        A channel given as a name has its rate estimated from `times`, which are seconds, datetimes or
        timedeltas.
        """
        channels = _check_channels(channels)
        seconds, until_s = (
            np.atleast_1d(convert_to_seconds(times, "times")),
            convert_to_seconds(until, "until"),
        )
        if until_s.ndim or np.isnan(until_s):
            raise TeasenseError(f"until must be a single time, not {until!r}")
        try:
            with np.errstate(over="ignore"):
                matrix = np.array(values, np.float32, order="C")
        except (TypeError, ValueError) as error:
            raise TeasenseError(f"values must be an array of numbers: {error}") from None
        shape = (len(seconds), len(channels))
        if matrix.ndim < 2 and min(shape) <= 1 and matrix.size == shape[0] * shape[1]:
            matrix = matrix.reshape(shape)
        if seconds.ndim != 1 or matrix.shape != shape:
            raise TeasenseError(
                f"values need a row for each time and a column for each channel, not {matrix.shape}"
            )
        if not np.isfinite(seconds).all():
            raise TeasenseError("every time must be finite")
        resolved = tuple(
            Channel(str(channel), _estimate_rate(str(channel), seconds, column))
            if isinstance(channel, str)
            else channel
            for channel, column in zip(channels, matrix.T, strict=True)
        )
        names = frozenset(channel for channel in channels if isinstance(channel, str))
        return cls(resolved, seconds, matrix, float(until_s), names)

    @classmethod
    def from_dataframe(
        cls,
        frame: Any,
        *,
        time_column: str | None = None,
        time_unit: str | None = None,
        rate_hz: float | None = None,
    ) -> Readings:
        """A block from a pandas DataFrame. Its numeric columns are channels, except times and labels.

        Args:
            time_column: By default, an index of times, or else a column that is detected as in a file.
            time_unit: Of numeric times: s, ms, us, ns, min, h or days. By default it is detected.
            rate_hz: Of every channel, or 0 for events. Without times, the index counts samples at this rate.
        """
        from teasense.formats.dataframes import read_dataframe  # It imports pandas, which is optional.

        return read_dataframe(frame, time_column, time_unit, rate_hz)

    def __post_init__(self) -> None:
        object.__setattr__(self, "until", float(self.until))  # JSON cannot serialise NumPy scalars.
        # The kernel reads these arrays through bare pointers.
        values = self.values
        has_valid_layout = (
            self.times.dtype == np.float64 and values.dtype == np.float32 and values.flags.c_contiguous
        )
        if not has_valid_layout or values.shape != (len(self.times), len(self.channels)):
            raise TeasenseError(
                "times must be float64, and values C-contiguous float32 with shape (times, channels); "
                f"got {self.times.dtype}, and {values.dtype} with shape {values.shape}: use Readings.of"
            )

    @property
    def is_event_driven(self) -> bool:
        """Whether no channel is sampled."""
        return not any(channel.rate_hz for channel in self.channels)

    def with_channels(self, channels: tuple[Channel, ...]) -> Readings:
        """Return the rows with the columns `channels`, matched by name. An absent one is NaN."""
        if channels == self.channels:
            return self
        columns = {channel.name: column for column, channel in enumerate(self.channels)}
        padded = np.column_stack([self.values, np.full(len(self), np.nan, np.float32)])
        return Readings(
            channels, self.times, padded.take([columns.get(c.name, -1) for c in channels], axis=1), self.until
        )

    def __len__(self) -> int:
        return len(self.times)

    def __getitem__(self, rows: slice) -> Readings:
        """Return a slice of the rows, without `until`."""
        return Readings(self.channels, self.times[rows], self.values[rows], -np.inf, self.estimated_rates)


def _check_channels(channels: object) -> list[Channel | str]:
    if isinstance(channels, Channel | str):
        channels = [channels]
    if not isinstance(channels, Iterable) or (isinstance(channels, set | frozenset) and len(channels) > 1):
        raise TeasenseError(f"channels must be a list of names or Channels, not {type(channels).__name__}")
    checked = list(channels)
    for channel in checked:
        texts = (channel.name, channel.unit, channel.room) if isinstance(channel, Channel) else (channel,)
        if not all(isinstance(text, str) for text in texts):
            raise TeasenseError(
                f"each of channels must be a string, or a Channel whose name and unit are, not {channel!r}"
            )
    return checked


def estimate_period(times: Float64Array) -> float:
    """Return the mean step outside gaps, or NaN if time is constant. Equal timestamps share one step."""
    steps = np.diff(times[np.isfinite(times)])
    if not (steps > 0).any():
        return np.nan
    is_regular = (steps >= 0) & (steps <= _GAP_PERIODS * np.median(steps[steps > 0]))
    return float(steps[is_regular].mean())


def _estimate_rate(name: str, times: Float64Array, values: Float32Array) -> float:
    """In Hz, from the mean step outside pauses. Rows that share a time share its step."""
    present = times[np.isfinite(values)]
    if not (np.diff(present) > 0).any() and len(times):  # At most one reading: the channel is no faster.
        present = np.array([times.min(), times.max()])
    steps = np.diff(present)
    reason = "times has fewer than two distinct values"
    if len(positive := steps[steps > 0]):
        median, period_s = np.median(positive), estimate_period(present)
        is_regular = (np.abs(positive - median) < median / 2).mean() >= 0.5
        if is_regular or period_s < 1 or len(positive) < _MIN_STEPS_TO_DETECT_EVENTS:
            return float(f"{1 / period_s:.{_RATE_DIGITS}g}")
        reason = "times is irregular"
    raise TeasenseError(
        f"cannot estimate the rate of {name!r}, because {reason}: "
        f"give Channel({name!r}, rate_hz=...), with rate_hz=0 for events"
    )
