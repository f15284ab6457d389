"""Parses and formats durations."""

import re

from teasense.core.errors import TeasenseError

_UNITS_S = {
    spelling: seconds
    for seconds, spellings in {
        1: "s sec secs second seconds",
        60: "m min mins minute minutes",
        3600: "h hr hrs hour hours",
        86_400: "d day days",
    }.items()
    for spelling in spellings.split()
}
_PART = re.compile(r"(\d{1,10}(?:\.\d+|,\d\d?(?!\d))?|an? ) ?([a-z]*) ?")


def parse_duration(text: str) -> float:
    """Return the seconds in `90`, `1.5 min`, `1h 30m`, `an hour` or `minute`."""
    normalised = " ".join(text.lower().split())
    if normalised in _UNITS_S:
        return _UNITS_S[normalised]
    parts = _PART.findall(normalised)
    if len(parts) == 1 and not parts[0][1] and not parts[0][0].startswith("a"):
        parts = [(parts[0][0], "s")]
    if not parts or _PART.sub("", normalised) or any(unit not in _UNITS_S for _, unit in parts):
        raise TeasenseError(f"{text.strip()!r} is not a length of time: give one like 30 s, 10 min or 2 h")
    return sum(
        (1 if number.startswith("a") else float(number.replace(",", "."))) * _UNITS_S[unit]
        for number, unit in parts
    )


def format_duration(seconds: float) -> str:
    """Format `seconds` in its two largest units."""
    minutes, second = divmod(round(seconds), 60)
    hours, minute = divmod(minutes, 60)
    days, hour = divmod(hours, 24)
    parts = [(days, "d"), (hour, "h"), (minute, "min"), (second, "s")]
    first = next((index for index, (count, _) in enumerate(parts) if count), 3)
    return " ".join(f"{count} {unit}" for count, unit in parts[first : first + 2] if count) or "0 s"
