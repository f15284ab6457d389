"""Resolves the abbreviation of a time zone, such as CET, to a UTC offset."""

__lazy_modules__ = ["zoneinfo"]

import time
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np

from teasense.core.clock import DAY_S, HOUR_S, Clock
from teasense.core.errors import TeasenseError
from teasense.core.readings import Float64Array

ABBREVIATION_PATTERN = r"[a-z]{2,3}t|msk|mes?z"
# Abbreviations with one meaning in current use. AST, BST, CDT, CST, GST, IST and PST each have several.
_OFFSETS_H = (
    {"utc": 0, "gmt": 0}
    | {"wet": 0, "west": 1, "cet": 1, "cest": 2, "mez": 1, "mesz": 2, "eet": 2, "eest": 3, "msk": 3}
    | {"est": -5, "edt": -4, "mst": -7, "mdt": -6, "pdt": -7, "akst": -9, "akdt": -8, "hst": -10, "brt": -3}
    | {"wat": 1, "cat": 2, "sast": 2, "eat": 3, "pkt": 5, "hkt": 8, "sgt": 8, "jst": 9, "kst": 9}
    | {"awst": 8, "acst": 9.5, "acdt": 10.5, "aest": 10, "aedt": 11, "nzst": 12, "nzdt": 13}
)
KNOWN_ABBREVIATIONS = frozenset({*_OFFSETS_H, "ast", "adt", "bst", "cdt", "cst", "gst", "idt", "ist", "pst"})
_SEASON_SHIFTS_S = tuple(days * DAY_S for days in (270, 180, 90, 0))  # The last has precedence.


def resolve_offsets(
    abbreviation: str, wall_times: Float64Array, time_zone: str | None, line: int | None = None
) -> Float64Array:
    """Like `resolve_abbreviation`, but raise TeasenseError at `line` if `abbreviation` is ambiguous."""
    if (offsets := resolve_abbreviation(abbreviation, wall_times, time_zone)) is None:
        raise TeasenseError(
            f"the time zone {abbreviation.upper()!r} is ambiguous or unknown, and is not that of "
            f"{time_zone or 'this computer'}: give --time-zone with its name, like America/Chicago",
            line=line,
        )
    return offsets


def resolve_abbreviation(
    abbreviation: str, wall_times: Float64Array, time_zone: str | None
) -> Float64Array | None:
    """Return the UTC offset in seconds at each time, or None if the lower-case `abbreviation` is ambiguous.

    Its meaning in `time_zone`, by default the host's zone, has precedence.
    """
    start = max(float(wall_times[0]), DAY_S)  # Windows has no local time before 1970.
    zone_offsets = dict(_get_name_and_offset(start + shift_s, time_zone) for shift_s in _SEASON_SHIFTS_S)
    if abbreviation in zone_offsets:
        return np.full(len(wall_times), zone_offsets[abbreviation])
    if abbreviation in _OFFSETS_H:
        return np.full(len(wall_times), _OFFSETS_H[abbreviation] * HOUR_S)
    if time_zone and not any(map(str.isalpha, zone_offsets)):  # The database names Asia/Dubai's time "+04".
        return (wall_times - Clock.from_zone(time_zone).from_wall_in_order(wall_times)).round()
    return None


def _get_name_and_offset(instant: float, time_zone: str | None) -> tuple[str, float]:
    if time_zone is None:
        fields = time.localtime(instant)
        return fields.tm_zone.lower(), fields.tm_gmtoff
    local = datetime.fromtimestamp(instant, UTC).astimezone(ZoneInfo(time_zone))
    return (local.tzname() or "").lower(), (local.utcoffset() or timedelta()).total_seconds()
