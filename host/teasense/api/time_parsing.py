"""Parses times as users type them, on a recording's clock."""

import re
import time

from teasense.api.requests import MAX_NUMBER
from teasense.core.clock import DAY_S, Clock
from teasense.core.durations import parse_duration
from teasense.core.errors import TeasenseError

_TIME_OF_DAY = re.compile(
    r"(?:(today|yesterday) )?(?:at )?(\d{1,2})(?:[:.h](\d\d)(?::(\d\d))?)? ?(?:([ap])\.?m\.?)?"
    r"(?: (today|yesterday))?"
)


def get_current_time(clock: Clock, recording_end: float) -> float:
    """Return the time that "10 min ago" counts from. A live clock advances while the board is offline."""
    return max(recording_end, time.time()) if clock.zone == "host" else recording_end


def parse_span(start: str | float, end: str | float, clock: Clock, now: float) -> tuple[float, float]:
    """Return seconds. A time of day is its latest occurrence or, as `end`, the first one after `start`."""
    start_s = parse_time(start, clock, now)
    end_s = parse_time(end, clock, now, start_s)
    for value, seconds in ((start, start_s), (end, end_s)):
        if abs(seconds) > MAX_NUMBER:
            raise TeasenseError(f"{value!r} is not a time within {MAX_NUMBER:.0e} s of zero")
    return start_s, end_s


def parse_time(value: str | float, clock: Clock, now: float, span_start: float | None = None) -> float:
    if not isinstance(value, str):
        return value
    text = " ".join(value.lower().split())
    if text == "now":
        return now
    if text.endswith("ago"):
        return now - parse_duration(text.removesuffix("ago"))
    if not clock.dated:
        return _parse_seconds(text, clock)
    if (match := _TIME_OF_DAY.fullmatch(text)) and (match[3] or match[5]):
        return _resolve_time_of_day(match, clock, now, span_start)
    try:
        return clock.parse(text)
    except TeasenseError as error:
        if "time zone" in error.cause:
            raise
        raise TeasenseError(
            f"{value!r} is not a time: give one like 14:05, 10 min ago or 2024-03-09T14:30"
        ) from None


def _parse_seconds(text: str, clock: Clock) -> float:
    if _TIME_OF_DAY.fullmatch(text) and ":" in text:
        raise TeasenseError(f"{text!r} is a time of day, but the recording counts seconds: give a number")
    try:
        return parse_duration(text)
    except TeasenseError:
        return clock.parse(text)


def _resolve_time_of_day(match: re.Match[str], clock: Clock, now: float, span_start: float | None) -> float:
    hour, minute, second = (int(match[group] or 0) for group in (2, 3, 4))
    meridiem, day = match[5], match[1] or match[6]
    if hour > (12 if meridiem else 23) or minute > 59 or second > 59:
        raise TeasenseError(f"{match[0]!r} is not a time of day")
    if meridiem:
        hour = hour % 12 + 12 * (meridiem == "p")
    day_offset_s = 3600 * hour + 60 * minute + second

    def resolve_on_day(timestamp: float, days_later: int = 0) -> float:
        return float(clock.from_wall((clock.to_wall(timestamp) // DAY_S + days_later) * DAY_S + day_offset_s))

    if day:
        return resolve_on_day(now, -(day == "yesterday"))
    if span_start is None:
        return resolve_on_day(now, -(resolve_on_day(now) > now))
    # An end before its start is on the next day only if that time has passed and the span is under 12 h.
    next_day = resolve_on_day(span_start, 1)
    past_midnight = (
        resolve_on_day(span_start) <= span_start
        and next_day <= now + 60
        and next_day - span_start < DAY_S / 2
    )
    return next_day if past_midnight else resolve_on_day(span_start)
