"""Converts between a recording's seconds and wall-clock times, and formats and parses them."""

__lazy_modules__ = ["zoneinfo"]

import math
import os
import time
from bisect import bisect_left
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from functools import cached_property, lru_cache
from typing import Any, Literal, get_args
from zoneinfo import ZoneInfo

import numpy as np
from numpy.typing import ArrayLike

from teasense.core.errors import TeasenseError
from teasense.core.readings import Float64Array

MICROSECONDS_PER_SECOND = 1_000_000
HOUR_S = 3600
DAY_S = 86_400
MAX_DELAY_S = 60.0  # A smaller backward step is a delayed line. A larger one is a clock adjustment.
# 2000 to 2100. No count of seconds gets this far (30 years), so such a number is a date.
EPOCH_RANGE_S = (946_684_800, 4_102_444_800)
MAX_TIME_S = 2.0**33  # The year 2242. Beyond it, a float no longer holds microseconds.
_MIN_RANGE_CHECK_COUNT = 1000
_ZONE_STEP_S = 900  # Every zone changes its offset on a quarter of an hour.
_SHORTEST_SEASON_S = 14 * DAY_S  # No zone keeps an offset for less.
_SECOND_SUFFIXES = np.array([f":{second:02}" for second in range(60)], object)
_FORMAT_VERSION = 2
_VERSION_1_ZONES = ("none", "stated", "host")

type Zone = Literal["none", "stated", "host", "local", "file"]


@dataclass(frozen=True)
class Clock:
    """A recording counts plain seconds, or is `dated`: its seconds then run evenly from 1970.

    `offsets` holds (from this time on, seconds that the wall clock is ahead), in order. The first also
    covers all earlier times. Seconds are true UTC for every `zone` but "none":

    - "host": a live source. The host's current rules apply, and `offsets` is empty.
    - "stated": `offsets` are the rules of `--time-zone`, or of the host's zone.
    - "local": likewise, but times are formatted with no offset, as the file has them.
    - "file": `offsets` are those in the file's timestamps. They apply to output only.
    - "none": the first timestamp is taken as UTC. Version 1 stored this in place of "local".
    """

    dated: bool = False
    zone: Zone = "none"
    offsets: tuple[tuple[float, int], ...] = ()

    @classmethod
    def from_host(cls) -> Clock:
        """The clock of a live source: true UTC, shown in the host's zone."""
        return cls(dated=True, zone="host")

    @classmethod
    def from_zone(cls, name: str | None) -> Clock:
        """True UTC, with the offsets up to 2100 of a zone like Europe/Berlin. None is the host's zone."""
        return cls._tabulate_zone(name, (os.environ.get("TZ"), time.tzname))

    @classmethod
    @lru_cache(maxsize=4)
    def _tabulate_zone(cls, name: str | None, _host_zone: object) -> Clock:
        """`_host_zone` is only part of the cache's key."""
        get_offset = _create_offset_function(name)
        offsets = [(0.0, get_offset(DAY_S))]
        for end in range(DAY_S, EPOCH_RANGE_S[1], _SHORTEST_SEASON_S):
            if (offset := get_offset(end)) != offsets[-1][1]:
                season = range(end - _SHORTEST_SEASON_S, end + 1, _ZONE_STEP_S)
                since = season[bisect_left(season, True, key=lambda instant: get_offset(instant) == offset)]
                offsets.append((float(since), offset))
        return cls(True, "stated", tuple(offsets))

    @classmethod
    def from_local_timestamps(cls) -> Clock:
        """The clock of timestamps that have no offset, and so are in the host's zone."""
        return replace(cls.from_zone(None), zone="local")

    def get_input_clock(self, time_zone: str | None = None) -> Clock:
        """The clock on which a typed time with no offset is read. It counts the same seconds as this one."""
        if not time_zone:
            return Clock.from_host() if self.zone == "file" else self
        if not self.dated:
            raise TeasenseError("--time-zone goes with dates, and this recording counts seconds")
        if self.zone == "none":
            raise TeasenseError("the recording was stored with no time zone: leave out --time-zone")
        return Clock.from_zone(time_zone)

    def to_wall(self, times: ArrayLike) -> Float64Array:
        """Return wall-clock seconds since 1970: modulo a day, the local time of day."""
        seconds = np.asarray(times, np.float64)
        return seconds + self._get_offsets(seconds)

    def from_wall(self, wall: ArrayLike, second_pass: bool = False) -> Float64Array:
        """Invert `to_wall`. An ambiguous time is its first occurrence, unless `second_pass`."""
        wall_s = np.asarray(wall, np.float64)
        # The result for a wall-clock time that was skipped.
        times = wall_s - self._get_offsets(wall_s - DAY_S)
        nearby = self._get_offsets(np.stack([wall_s - DAY_S, wall_s + DAY_S])).ravel()
        offsets = {*nearby[np.diff(nearby, prepend=np.inf) != 0].tolist(), *(s for _, s in self.offsets)}
        for offset in sorted(offsets, reverse=second_pass):
            times = np.where(self._get_offsets(wall_s - offset) == offset, wall_s - offset, times)
        return times

    def from_wall_in_order(
        self, wall: Float64Array, after: float = -math.inf, late_s: float = MAX_DELAY_S
    ) -> Float64Array:
        """Like `from_wall`, for consecutive timestamps that follow the time `after`.

        Within a repeated hour, a backward step of over `late_s` starts the second occurrence.
        """
        if not len(wall) or not self._has_change_between(wall.min() - DAY_S, wall.max() + DAY_S):
            return wall - self._get_offsets(wall[:1])
        first, second = self.from_wall(wall), self.from_wall(wall, second_pass=True)
        decreases = np.append(after, first[:-1]) - first
        repeated, rows = second > first, np.arange(len(wall))
        last_decrease = np.maximum.accumulate(
            np.where((decreases > late_s) & (decreases < 2 * HOUR_S), rows, -1)
        )
        latest_outside = np.maximum.accumulate(np.where(repeated, -1, rows))
        return np.where(last_decrease > latest_outside, second, first)

    def format(self, times: ArrayLike) -> list[str]:
        """Format as seconds or ISO date-times, to the microsecond, without trailing zeros."""
        seconds = np.asarray(times, np.float64).ravel()
        if not len(seconds):
            return []
        if not self.dated:
            return [f"{t:.6f}".rstrip("0").rstrip(".") for t in (seconds.round(6) + 0.0).tolist()]
        offsets = self._get_offsets(seconds)
        microseconds = (
            np.rint(seconds * MICROSECONDS_PER_SECOND).astype(np.int64)
            + offsets.astype(np.int64) * MICROSECONDS_PER_SECOND
        )
        if (microseconds % MICROSECONDS_PER_SECOND).any():
            encoded = microseconds.astype("datetime64[us]").astype("S30")  # Bytes take half the time.
            texts = np.strings.rstrip(np.strings.rstrip(encoded, b"0"), b".").astype(np.str_).astype(object)
        else:  # The common case: a fast source's decisions.
            minutes, remainders_s = np.divmod(microseconds // MICROSECONDS_PER_SECOND, 60)
            distinct, indices = np.unique(minutes, return_inverse=True)
            texts = np.datetime_as_string(distinct.astype("datetime64[m]")).astype(object)
            texts = texts[indices] + _SECOND_SUFFIXES[remainders_s]
        if self.zone not in ("none", "local"):
            distinct, indices = np.unique(offsets, return_inverse=True)
            texts = texts + np.array([_format_offset(int(s)) for s in distinct], object)[indices]
        return list(texts.tolist())

    def parse(self, text: str) -> float:
        """Parse seconds or an ISO date-time, whichever this clock uses."""
        text = text.strip()
        try:
            number = float(text)
        except ValueError:
            return self._parse_date_time(text)
        if not abs(number) < MAX_TIME_S:
            raise TeasenseError(f"{text!r} is not a time that a recording can reach")
        if self.dated and not EPOCH_RANGE_S[0] <= number < EPOCH_RANGE_S[1]:
            raise TeasenseError(
                f"{text!r} is a number, but the recording is dated: give a time like 2024-03-09T14:30:00"
            )
        return number

    def to_json(self) -> dict[str, Any]:
        offsets = [list(change) for change in self.offsets]
        version = 1 if self.zone in _VERSION_1_ZONES else _FORMAT_VERSION  # The lowest that can hold it.
        return {"version": version, "dated": self.dated, "zone": self.zone, "offsets": offsets}

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> Clock:
        if stored["version"] > _FORMAT_VERSION:
            raise TeasenseError("this clock was stored by a newer teasense: upgrade to read it")
        offsets = tuple((float(since), int(offset)) for since, offset in stored["offsets"])
        is_valid = all(abs(since) < MAX_TIME_S and abs(offset) < DAY_S for since, offset in offsets)
        if not is_valid or stored["zone"] not in get_args(Zone.__value__):
            raise ValueError("invalid clock zone or offsets")
        return cls(bool(stored["dated"]), stored["zone"], offsets)

    def _parse_date_time(self, text: str) -> float:
        try:
            instant = datetime.fromisoformat(text.upper().replace("/", "-"))
        except ValueError:
            expected = "a date-time like 2024-03-09T14:30:00" if self.dated else "seconds, like 90 or 12.5"
            raise TeasenseError(f"{text!r} is not a time: give {expected}") from None
        if not self.dated:
            raise TeasenseError(f"{text!r} is a date, but the recording counts seconds: give a number")
        if instant.tzinfo is None:
            return float(self.get_input_clock().from_wall((instant - datetime(1970, 1, 1)).total_seconds()))
        if self.zone == "none":
            raise TeasenseError(f"{text!r} has a time zone, but the recording has none: leave it out")
        return instant.timestamp()

    @cached_property
    def _offset_table(self) -> Float64Array:
        return np.array(self.offsets, np.float64).T.copy()

    def _has_change_between(self, start: float, end: float) -> bool:
        return self.zone == "host" or any(start <= since <= end for since, _ in self.offsets[1:])

    def _get_offsets(self, times: Float64Array) -> Float64Array:
        if self.zone == "host":
            # Windows has no local time before 1970.
            clipped = np.clip(np.nan_to_num(times), DAY_S, EPOCH_RANGE_S[1])
            steps, indices = np.unique(clipped // _ZONE_STEP_S, return_inverse=True)
            offsets_s = [time.localtime(step * _ZONE_STEP_S).tm_gmtoff for step in steps.tolist()]
            return np.array(offsets_s, np.float64)[indices].reshape(np.shape(times))
        if not self.offsets:
            return np.zeros(np.shape(times))
        since, offsets = self._offset_table
        if np.size(times) > _MIN_RANGE_CHECK_COUNT:  # Consecutive times mostly have one offset.
            first, last = since[1:].searchsorted([np.fmin.reduce(times, None), times.max()], "right")
            if first == last:
                return np.full(times.shape, offsets[first])
        return np.asarray(offsets[np.searchsorted(since[1:], times, side="right")])


def _create_offset_function(name: str | None) -> Callable[[int], int]:
    if name is None:
        return lambda instant: time.localtime(instant).tm_gmtoff
    try:
        zone = ZoneInfo(name)
    except KeyError, ValueError, OSError:
        raise TeasenseError(f"--time-zone {name!r} is unknown: give one like Europe/Berlin or UTC") from None
    return lambda instant: (
        (datetime.fromtimestamp(instant, zone).utcoffset() or timedelta()) // timedelta(seconds=1)
    )


def _format_offset(offset_s: int) -> str:
    hours, minutes = divmod(abs(offset_s) // 60, 60)
    return f"{'-' if offset_s < 0 else '+'}{hours:02}:{minutes:02}"
