"""The standard channels of a phone, and the merging of its sensors into blocks of readings."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from teasense.core.readings import MAX_RATE_HZ, Channel, Float64Array, Readings, estimate_period
from teasense.cues import MIN_FAST_RATE_HZ
from teasense.cues.sample_hold import TIMEOUT_PERIODS

STANDARD_GRAVITY = 9.80665  # m/s²
TIME_DECIMALS = 6  # Float seconds since 1970 resolve microseconds.


@dataclass(frozen=True)
class Quantity:
    """What one sensor measures. A vector has a channel for each axis, with Android's signs."""

    name: str
    unit: str
    is_vector: bool = False
    reports_on_change: bool = False

    def create_channels(self, rate_hz: float) -> list[Channel]:
        names = [f"{self.name}_{axis}" for axis in "xyz"] if self.is_vector else [self.name]
        return [Channel(name, rate_hz, self.unit) for name in names]


# `cues.sensors` pairs `acc` with `gyro`, and `wrist_acc` with `wrist_gyro`, by these names.
ACCELERATION = Quantity("acc", "m/s²", is_vector=True)
LINEAR_ACCELERATION = Quantity("linear_acc", "m/s²", is_vector=True)
GRAVITY = Quantity("gravity", "m/s²", is_vector=True)
ROTATION = Quantity("gyro", "rad/s", is_vector=True)
MAGNETIC_FIELD = Quantity("mag", "µT", is_vector=True)
WRIST_ACCELERATION = Quantity("wrist_acc", "m/s²", is_vector=True)
WRIST_ROTATION = Quantity("wrist_gyro", "rad/s", is_vector=True)
PRESSURE = Quantity("pressure", "hPa")
LIGHT = Quantity("light", "lx", reports_on_change=True)
PROXIMITY = Quantity("proximity", "cm", reports_on_change=True)
SOUND = Quantity("sound", "dBFS")
HEART_RATE = Quantity("heart_rate", "bpm", reports_on_change=True)


@dataclass(frozen=True, eq=False)
class Series:
    """One sensor's rows: `times` in seconds, and `values` of shape (row, field)."""

    times: Float64Array
    values: Float64Array

    def __len__(self) -> int:
        return len(self.times)

    def __getitem__(self, rows: slice | NDArray[np.bool_] | NDArray[np.intp]) -> Series:
        return Series(self.times[rows], self.values[rows])

    @classmethod
    def concatenate(cls, parts: Sequence[Series]) -> Series:
        """Return the rows of `parts` in order of time, with the first row of each timestamp."""
        times = np.concatenate([part.times for part in parts]).round(TIME_DECIMALS)
        unique_times, rows = np.unique(times, return_index=True)
        return cls(unique_times, np.concatenate([part.values for part in parts])[rows])

    def select_interval(self, start: float, end: float) -> Series:
        """Return the rows after `start`, up to and including `end`."""
        return self[slice(*np.searchsorted(self.times, [start, end], side="right"))]

    def get_median_norm(self) -> float:
        return float(np.median(np.linalg.norm(self.values, axis=1)))


def create_series(times: Float64Array, values: Float64Array) -> Series:
    """Return the rows whose time is not NaN and whose values all fit in float32."""
    is_valid = ~np.isnan(times) & (np.abs(values) <= np.finfo(np.float32).max).all(axis=1)
    return Series(times, values)[is_valid]


def estimate_rates(sensors: Mapping[Quantity, Series], is_complete: bool = True) -> dict[Quantity, float]:
    """Return each rate in Hz, to 3 significant digits. A rate of 0 holds a value until the next reading.

    Beside a fast sensor, one that reports on change has a rate only if its complete series has no pause.
    """
    rates_hz = {
        quantity: min(float(f"{1 / estimate_period(series.times):.3g}"), MAX_RATE_HZ)
        for quantity, series in sensors.items()
        if len(series) > 1
    }
    has_fast_sensor = any(
        rate_hz >= MIN_FAST_RATE_HZ
        for quantity, rate_hz in rates_hz.items()
        if not quantity.reports_on_change
    )
    for quantity, rate_hz in rates_hz.items():
        if quantity.reports_on_change and has_fast_sensor:
            end = max(series.times[-1] for series in sensors.values())
            if (
                not is_complete
                or np.diff(sensors[quantity].times, append=end).max() * rate_hz > TIMEOUT_PERIODS
            ):
                rates_hz[quantity] = 0.0
    return {quantity: rates_hz.get(quantity, 0.0) for quantity in sensors}


def align_slow_sensors(sensors: Mapping[Quantity, Series], max_rate_hz: float) -> Mapping[Quantity, Series]:
    """Move nearly simultaneous readings to the latest of their times: a slow source decides at every row."""
    if not 0 < max_rate_hz < MIN_FAST_RATE_HZ:
        return sensors
    times = np.unique(np.concatenate([series.times for series in sensors.values()]))
    ends = times[np.diff(times, append=np.inf) > 0.5 / len(sensors) / max_rate_hz]
    aligned = {q: Series(ends[np.searchsorted(ends, s.times)], s.values) for q, s in sensors.items()}
    return aligned if all(np.diff(series.times).all() for series in aligned.values()) else sensors


def create_channels(rates_hz: Mapping[Quantity, float]) -> tuple[Channel, ...]:
    return tuple(
        channel for quantity, rate_hz in rates_hz.items() for channel in quantity.create_channels(rate_hz)
    )


def merge_series(sensors: Mapping[Quantity, Series], rates_hz: Mapping[Quantity, float]) -> Readings:
    """Return a row for each distinct time, and the columns of `rates_hz`, with NaN for absent readings."""
    channels = create_channels(rates_hz)
    times = np.unique(np.concatenate([np.empty(0), *(series.times for series in sensors.values())]))
    values, column = np.full((len(times), len(channels)), np.nan, np.float32), 0
    for quantity in rates_hz:
        width = 3 if quantity.is_vector else 1
        if series := sensors.get(quantity):
            with np.errstate(over="ignore"):
                values[np.searchsorted(times, series.times), column : column + width] = series.values
        column += width
    values[np.isinf(values)] = np.nan
    return Readings(channels, times, values)
