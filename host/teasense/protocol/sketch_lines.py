"""Parses the line formats in which a sketch prints readings (docs/sketches.md).

>>> detect_line_format("Humidity: 40.5 %, light:512")
LineFormat(names=('Humidity', 'light'), units=('%', ''))
"""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from itertools import chain, pairwise, tee
from operator import methodcaller
from typing import Any

import numpy as np
from numpy.typing import NDArray

from teasense.core.readings import MAX_CHANNELS
from teasense.protocol.decimal_commas import has_decimal_commas

INVALID_LINES = "lines that are not readings"
MAX_LINE_SIZE = 4096  # Bytes: 16 for each of 256 channels.
MIN_LINES = 3  # Two lines may share a format by chance, and give only one interval.

_SEPARATOR = r"[ \t,;|]"
_DELIMITER = r"""[ \t,;|"'(){}\[\]]"""  # Brackets and quotes too, as in JSON and Python's tuples.
_LINE_START = rf"{_DELIMITER}*+>?+"  # Teleplot prints `>name:value`.
# Arduino's print gives nan, inf and ovf where it has no number. They leave the group empty.
_NO_NUMBER = r"-?(?i:nan|inf|ovf|null)"
_VALUE = rf"(?:([-+]?+(?:[0-9]++\.?+[0-9]*+|\.[0-9]++)(?:[eE][-+]?[0-9]++)?+)|{_NO_NUMBER})"
_COMMA_VALUE = rf"(?:([-+]?+[0-9]++(?:,[0-9]++)?+)|{_NO_NUMBER})"
_STATES = {"on": 1.0, "true": 1.0, "off": 0.0, "false": 0.0}
_STATE = rf"((?i:{'|'.join(_STATES)}))"
_NAME = r"[^\W\d][\w .()/%°\[\]-]{0,63}"
_ASSIGNMENT = r"""["']?+[ \t]*+[:=][ \t]*+["'(\[{]{0,2}+"""
# Only a known unit can be distinguished from the first word of the next name.
_UNIT = (
    r"%(?:RH|rH)?|(?:[°*º]|deg)? ?[CF]|[hk]?Pa|[Ll]ux|lx|m?[VAgW]|[cm]?m|m/s\^?[2²]?|m/s|(?:rad|deg|°)/s|dps"
    r"|pp[mb]|PPM|dBm?|[uµ]T|[muµ]?s|°|deg(?:rees)?|[kK]?(?:Ohms?|Hz)|[uµ]g/m\^?[3³]|m?bar|mmHg|kg|km/h"
    r"|inch(?:es)?|bpm|BPM|rpm|RPM"
)
# A sketch's own date or time of day. The line's arrival gives the time.
_CLOCK = (
    rf"(?:(?i:date|time|timestamp){_ASSIGNMENT})?"
    r"(?:(?:\d{1,4}[-/]\d\d?[-/]\d{1,4}|\d\d?\.\d\d?\.\d{4})T?|\d\d?:\d\d?:\d\d?(?:\.\d+)?Z?){1,2}"
    rf"(?: -|:)?{_DELIMITER}++"
)
_CLOCKS = re.compile(rf"(?:{_CLOCK}){{1,2}}")
_EXCEPTION = re.compile(r"\w+Error: ")  # MicroPython's `OSError: 19` is not a reading.
_HEADER_FIELD = re.compile(rf"(?P<name>{_NAME}?)(?: ?[(\[](?P<unit>[^()\[\]]{{1,16}})[)\]])?:?")
_SENSOR_WORD = re.compile(
    r"(?i)(?!ok$|hi$|go$)\w\w?|(?:[agm]|\w+_)[xyz]|[a-z]{1,6}_?\d\d?|roll|pitch|yaw"
    r"|(?:acc|gyr|mag|temp|hum|press|light|lux|sound|time|millis)\w*"
)


@dataclass(frozen=True)
class LineFormat:
    """The names and units of a line's fields. An unnamed value has an empty name."""

    names: tuple[str, ...]
    units: tuple[str, ...]
    pattern: str = field(default="", repr=False)  # With a group for each value. A header has none.

    def to_json(self) -> dict[str, list[str]]:
        return {"names": list(self.names), "units": list(self.units)}

    @classmethod
    def from_json(cls, fields: Mapping[str, Sequence[str]]) -> LineFormat:
        names, units = tuple(fields["names"]), tuple(fields["units"])
        if len(names) != len(units) or not all(str.isprintable(text) for text in names + units):
            raise ValueError("a header needs one printable name and unit for each column")
        return cls(names, units)

    @cached_property
    def _regex(self) -> re.Pattern[str]:
        return re.compile(self.pattern)

    def parse(self, lines: Sequence[str]) -> tuple[NDArray[np.bool_], NDArray[np.float64]]:
        """Return a mask of the matching lines, and one row of values for each. All loops run in C."""
        matches = list(map(self._regex.fullmatch, lines))
        texts: Iterable[Any] = chain.from_iterable(map(methodcaller("groups", "nan"), filter(None, matches)))
        if _COMMA_VALUE in self.pattern:
            texts = map(methodcaller("replace", ",", "."), texts)
        if _STATE in self.pattern:
            texts = map(_STATES.get, *tee(map(str.lower, texts)), strict=True)
        values = np.fromiter(map(float, texts), np.float64).reshape(-1, len(self.names))
        return np.fromiter(map(bool, matches), bool, len(matches)), values


def detect_line_formats(lines: Sequence[str]) -> list[LineFormat | None]:
    """Return the format of each line. Whether a comma is a decimal mark shows only in all of them."""
    value_pattern = _COMMA_VALUE if has_decimal_commas(lines, _UNIT) else _VALUE
    return [detect_line_format(line, value_pattern) for line in lines]


def detect_line_format(line: str, value_pattern: str = _VALUE) -> LineFormat | None:
    """Return the format of `line`, or None unless the entire line is readings."""
    if _EXCEPTION.match(line.lstrip()):
        return None
    if line_format := _match_fields(line, value_pattern, _NAME, _ASSIGNMENT):
        return line_format
    # Names with no colon, as in `ypr 1 2 3`. A word and a single number are more likely a message.
    line_format = _match_fields(line, value_pattern, r"[^\W\d]\w{0,63}+", f"{_SEPARATOR}++")
    return line_format if line_format and line_format.names[0] and len(line_format.names) > 1 else None


@cache
def _compile_field(value_pattern: str, name_pattern: str, assignment: str) -> re.Pattern[str]:
    return re.compile(
        rf"(?:(?:(?P<tag>{name_pattern}){_ASSIGNMENT})??(?P<name>{name_pattern}){assignment})?"
        rf"(?:{value_pattern}|(?(name)(?P<state>{_STATE})|(?!)))"
        rf"(?: ?(?P<unit>{_UNIT})(?!{_ASSIGNMENT}))?(?:{_DELIMITER}++|$)"
    )


def _match_fields(line: str, value_pattern: str, name_pattern: str, assignment: str) -> LineFormat | None:
    """A tag, as in `Gyro: x=1 y=2`, qualifies the names up to the next tag."""
    position = start.end() if (start := re.match(_LINE_START, line)) else 0
    clock_pattern, tag = "", ""
    if clocks := _CLOCKS.match(line, position):
        position, clock_pattern = clocks.end(), _CLOCKS.pattern
    regex, patterns = _compile_field(value_pattern, name_pattern, assignment), []
    names: list[str] = []
    units = []
    while len(names) < MAX_CHANNELS and (match := regex.match(line, position)):
        new_tag, name, unit = ((match[group] or "").strip() for group in ("tag", "name", "unit"))
        tag = new_tag or tag
        names.append(name and f"{tag} {name}".strip())
        units.append(unit)
        patterns.append(
            (new_tag and re.escape(new_tag) + _ASSIGNMENT)
            + (name and re.escape(name) + assignment)
            + (_STATE if match["state"] else value_pattern)
            + (unit and f" {{0,2}}{re.escape(unit)}")
        )
        position = match.end()
        tag = "" if "}" in match[0] else tag
    if not names or position != len(line):
        return None
    pattern = f"{_LINE_START}{clock_pattern}{f'{_DELIMITER}++'.join(patterns)}{_DELIMITER}*+"
    return LineFormat(tuple(names), tuple(units), pattern)


def select_common_formats(formats: Sequence[LineFormat | None]) -> list[LineFormat]:
    """Return the most common format still in use, then any other recurring formats that begin with a name."""
    recent = set(formats[len(formats) // 2 :])
    counts = Counter(candidate for candidate in formats if candidate and candidate in recent).most_common()
    if not counts or counts[0][1] < MIN_LINES:
        return []
    selected = [counts[0][0]]
    for candidate, count in counts[1:]:
        if all(selected[0].names) and all(candidate.names):
            is_selected = count > 1
        else:  # Bare values have no name that would show a truncated or merged line.
            is_new = all(other.names[0] not in ("", candidate.names[0]) for other in selected)
            is_selected = is_new and bool(candidate.names[0]) and count > max(1, counts[0][1] // 20)
        selected += [candidate] * is_selected
    return selected if len(selected) == 1 else list(map(_qualify_names, selected))


def _qualify_names(line_format: LineFormat) -> LineFormat:
    """Name the values of `Gyro: 1, 2, 3` or `Gyro X: 1, Y: 2` apart from those of another sensor's line."""
    names = list(line_format.names)
    for start, stop in pairwise([*(i for i, name in enumerate(names) if name), len(names)]):
        if stop - start > 1:
            suffixes = "xyz" if stop - start == 3 else range(1, stop - start + 1)
            names[start:stop] = [f"{names[start]} {suffix}" for suffix in suffixes]
        elif start and names[start] in (*"yzYZ",) and (stem := re.fullmatch("(.+)[xyXY]", names[start - 1])):
            names[start] = stem[1] + names[start]
    return replace(line_format, names=tuple(names))


def find_header(preceding_lines: Sequence[str], first_line: str, field_count: int) -> LineFormat | None:
    """Return the header of `field_count` unnamed values among `preceding_lines`, or None."""
    separator = re.search(r" *[\t,;|] *", first_line.strip())
    for line in reversed(preceding_lines):
        words = re.split(r" *[\t,;|] *" if re.search("[\t,;|]", line) else " +", line.strip(" \t,;"))
        fields = [match for word in words if (match := _HEADER_FIELD.fullmatch(word))]
        names = tuple(match["name"].strip() for match in fields)
        if not len(words) == len({name.casefold() for name in names}) == field_count:
            continue
        # A banner may have as many words as there are columns, so the count is not sufficient.
        if (separator and line.strip().split(separator[0]) == words) or all(
            map(_SENSOR_WORD.fullmatch, names)
        ):
            units = (match["unit"] or "" for match in fields)
            return LineFormat(names, tuple(unit if unit.isprintable() else "" for unit in units))
    return None
