"""Converts the time types of Python, NumPy and pandas to seconds.

>>> convert_to_seconds(np.array(["1970-01-01T00:01:30"], "datetime64[ns]"), "times")
array([90.])
"""

from datetime import UTC, date, datetime, timedelta
from typing import Any

import numpy as np
from numpy.typing import NDArray

from teasense.core.errors import TeasenseError

type Timestamp = float | date | timedelta | np.datetime64 | np.timedelta64

_SECOND = np.timedelta64(1, "s")


def convert_to_seconds(times: Any, parameter: str) -> NDArray[np.float64]:
    """A new array of the same shape. Dates count from 1970, naive ones as if in UTC. NaT becomes NaN."""
    try:
        # Without the dtype, a pandas array with a time zone would convert to one object per element.
        is_datetime = getattr(getattr(times, "dtype", None), "kind", "") == "M"
        array = np.asarray(times, "datetime64[us]" if is_datetime else None)
        if array.dtype.kind == "M":
            array = array.astype("datetime64[us]") - np.datetime64(0, "us")
        if array.dtype.kind == "m":
            return np.asarray(array / _SECOND, np.float64)
        if array.dtype.kind == "O":
            return _convert_objects(array.ravel().tolist()).reshape(array.shape)
        return array.astype(np.float64, casting="unsafe" if array.dtype.kind in "US" else "same_kind")
    except (TypeError, ValueError, OverflowError) as error:
        raise TeasenseError(
            f"{parameter} must be given as seconds, datetimes or timedeltas: {error}"
        ) from None


def is_naive(time: object) -> bool:
    """Whether `time` is a date without a UTC offset."""
    return isinstance(time, date | np.datetime64) and getattr(time, "tzinfo", None) is None


def _convert_objects(times: list[Any]) -> NDArray[np.float64]:
    if len({(isinstance(time, date | np.datetime64), is_naive(time)) for time in times}) > 1:
        raise ValueError("naive datetimes, aware datetimes and other values cannot be mixed")
    return np.fromiter(map(_convert_object, times), np.float64, len(times))


def _convert_object(time: Any) -> float:
    if isinstance(time, datetime):
        return (time if time.tzinfo else time.replace(tzinfo=UTC)).timestamp()
    if isinstance(time, date | np.datetime64):
        return float((np.datetime64(time) - np.datetime64(0, "us")) / _SECOND)
    if isinstance(time, timedelta):
        return time.total_seconds()
    return float(time / _SECOND if isinstance(time, np.timedelta64) else time)
