"""Reads the optional settings file (docs/settings.md)."""

import difflib
import os
import re
import tomllib
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from teasense.core import settings
from teasense.core.errors import TeasenseError
from teasense.core.labels import FORMULA_PREFIXES, MAX_NAME_LENGTH, normalise_context_name
from teasense.core.settings import MAX_MAPS, MAX_UNITS, MapSettings, Settings, Transition
from teasense.formats.tables.text import read_chunks
from teasense.learning.labellers import LABELLERS

# Several times the size of a file that renames 256 channels and gives each a unit.
MAX_CHARACTERS = 100_000
MAX_LINES = 3000

_VALUE_TERMINATORS = ("", "]", "]]", "]}", "]}}", "]}]", '"""', "'''")  # Close a truncated value.
_ERROR_POSITION = re.compile(r" \(at (?:line (\d+), column \d+|end of document)\)")


def read_settings(path: str | os.PathLike[str]) -> Settings:
    try:
        text = _read_text(Path(path))
        return _parse_settings(_Entry(_parse_toml(text), (), text))
    except TeasenseError as error:
        raise error.with_file(path) from None


def _read_text(path: Path) -> str:
    text = ""
    for chunk in read_chunks(path):
        text += chunk.text
        if len(text) > MAX_CHARACTERS or text.count("\n") > MAX_LINES:
            raise TeasenseError(
                f"settings have at most {MAX_LINES:,} lines and {MAX_CHARACTERS:,} characters"
            )
    return text


def _parse_toml(text: str) -> dict[str, Any]:
    try:
        return tomllib.loads(text)
    except RecursionError:
        raise TeasenseError("the TOML is nested deeper than any setting") from None
    except ValueError as error:
        position = _ERROR_POSITION.search(str(error))
        line = int(position[1]) if position and position[1] else None
        message = f"this is not TOML: {_ERROR_POSITION.sub('', str(error))}"
        if line and "\xa0" in text.split("\n")[line - 1]:
            message += (
                " (the line has a no-break space, as text pasted from a web page may: retype its spaces)"
            )
        elif message.endswith("Invalid value"):
            message += ' (text goes in straight quotes, "like this", and a number is written like 2.5)'
        raise TeasenseError(message, line=line) from None


@dataclass(frozen=True)
class _Entry:
    """A TOML value with its key path, from which an error's line number is computed."""

    value: Any
    keys: tuple[str | int, ...]
    document: str

    def build_error(self, message: str) -> TeasenseError:
        return TeasenseError(message, line=_find_key_line(self.keys, self.document))

    def build_value_error(self, expected: str) -> TeasenseError:
        name = ".".join(key for key in self.keys if isinstance(key, str))
        actual = "a table" if isinstance(self.value, dict) else f"{self.value!r:.70}"
        return self.build_error(f"{name!r} must be {expected}, not {actual}")

    def parse_table(self) -> dict[str, _Entry]:
        """Parse a table with user-defined keys."""
        if not isinstance(self.value, dict):
            raise self.build_value_error("a table")
        entries = {key: _Entry(value, (*self.keys, key), self.document) for key, value in self.value.items()}
        seen = set()
        for key, entry in entries.items():
            if key.casefold() in seen:
                raise entry.build_error(f"{key!r} is given twice: letter case makes no difference")
            seen.add(key.casefold())
        return entries

    def parse_fields(self, required: Sequence[str] = (), **defaults: Any) -> dict[str, _Entry]:
        """Parse a table with the fixed keys in `required` and `defaults`."""
        valid_keys = [*required, *defaults]
        fields = {key: _Entry(value, self.keys, self.document) for key, value in defaults.items()}
        for key, entry in self.parse_table().items():
            if key.casefold() not in valid_keys:
                close_matches = difflib.get_close_matches(key.casefold(), valid_keys, 1)
                advice = (
                    f"did you mean {close_matches[0]!r}?"
                    if close_matches
                    else f"the keys here are {', '.join(valid_keys)}"
                )
                raise entry.build_error(f"unknown key {key!r}: {advice}")
            fields[key.casefold()] = entry
        for key in required:
            if key not in fields:
                raise self.build_error(f"the key {key!r} is missing here")
        return fields

    def parse_list(self) -> list[_Entry]:
        """Return the items of a list. Any other value is treated as a list of one."""
        if not isinstance(self.value, list):
            return [self]
        return [_Entry(value, (*self.keys, index), self.document) for index, value in enumerate(self.value)]

    def parse_text(self) -> str:
        if not isinstance(self.value, str) or not self.value.strip() or not self.value.isprintable():
            raise self.build_value_error("printable text in quotes")
        return self.value.strip()

    def parse_name(self) -> str:
        if len(self.parse_text()) > MAX_NAME_LENGTH or self.parse_text()[0] in FORMULA_PREFIXES:
            raise self.build_value_error(
                f"at most {MAX_NAME_LENGTH} characters, the first none of {FORMULA_PREFIXES}"
            )
        return self.parse_text()

    def parse_context(self) -> str:
        if not isinstance(self.value, str):
            raise self.build_value_error("a context's name in quotes")
        try:
            return normalise_context_name(self.value)
        except TeasenseError as error:
            raise self.build_error(error.cause) from None

    def parse_patterns(self) -> tuple[str, ...]:
        if not self.parse_list():
            raise self.build_value_error("a list of at least one name")
        return tuple(item.parse_text() for item in self.parse_list())

    def parse_number(self, minimum: float, maximum: float, is_integer: bool = False) -> float:
        number = self.value
        if (
            type(number) not in (int, float)
            or not minimum <= number <= maximum
            or (is_integer and number % 1)
        ):
            raise self.build_value_error(
                f"a {'whole ' * is_integer}number from {minimum:,.10g} to {maximum:,.10g}"
            )
        return float(number)


def _parse_settings(root: _Entry) -> Settings:
    fields = root.parse_fields(
        channels={},
        cues={},
        maps={},
        transitions=[],
        labeller=Settings.labeller,
        novelty_threshold=Settings.novelty_threshold,
    )
    channels = fields["channels"].parse_fields(use="*", rename={}, units={})
    maps = fields["maps"].parse_table()
    if len(maps) > MAX_MAPS:
        raise fields["maps"].build_error(f"there are at most {MAX_MAPS} maps, not {len(maps)}")
    map_settings = tuple(_parse_map(name, entry) for name, entry in maps.items())
    if (unit_count := sum(item.side**2 for item in map_settings)) > MAX_UNITS:
        raise fields["maps"].build_error(
            f"the maps have at most {MAX_UNITS:,} units in all, not {unit_count:,}"
        )
    return Settings(
        channels=channels["use"].parse_patterns(),
        cues=fields["cues"].parse_fields(use="*")["use"].parse_patterns(),
        maps=map_settings,
        transitions=_parse_transitions(fields["transitions"]),
        labeller=_parse_labeller(fields["labeller"]),
        novelty_threshold=fields["novelty_threshold"].parse_number(
            settings.MIN_NOVELTY_THRESHOLD, settings.MAX_NOVELTY_THRESHOLD
        ),
        renames=_parse_renames(channels["rename"]),
        units=tuple(
            (name.casefold(), unit.parse_name()) for name, unit in channels["units"].parse_table().items()
        ),
    )


def _parse_labeller(entry: _Entry) -> str:
    if (name := entry.parse_name().casefold()) not in LABELLERS:
        raise entry.build_error(f"there is no labeller {name!r}: choose from {', '.join(LABELLERS)}")
    return name


def _parse_renames(table: _Entry) -> tuple[tuple[str, str], ...]:
    renames: dict[str, tuple[str, str]] = {}
    for old_name, entry in table.parse_table().items():
        new_name = entry.parse_name()
        if new_name.casefold() in renames:
            raise entry.build_error(f"two channels cannot both be renamed {new_name!r}")
        renames[new_name.casefold()] = old_name.casefold(), new_name
    return tuple(sorted(renames.values()))


def _parse_map(name: str, entry: _Entry) -> MapSettings:
    if not isinstance(entry.value, dict):
        raise entry.build_error("each map is a table with a name of its own, such as [maps.motion]")
    fields = entry.parse_fields(["cues"], side=settings.DEFAULT_MAP_SIDE, memory_s=0)
    return MapSettings(
        _Entry(name.casefold(), entry.keys, entry.document).parse_name(),
        fields["cues"].parse_patterns(),
        int(fields["side"].parse_number(settings.MIN_SIDE, settings.MAX_SIDE, is_integer=True)),
        round(fields["memory_s"].parse_number(0, settings.MAX_MEMORY_S), settings.MEMORY_DIGITS),
    )


def _parse_transitions(entries: _Entry) -> tuple[Transition, ...]:
    transitions: dict[tuple[str, str], Transition] = {}
    for entry in entries.parse_list():
        fields = entry.parse_fields(["from", "to", "count"])
        origin, destination = fields["from"].parse_context(), fields["to"].parse_context()
        pair = origin.casefold(), destination.casefold()
        if pair in transitions:
            raise entry.build_error(f"the transition from {origin!r} to {destination!r} is given twice")
        transitions[pair] = Transition(
            origin, destination, fields["count"].parse_number(0, settings.MAX_TRANSITION_COUNT)
        )
    return tuple(transitions.values())


def _find_key_line(keys: Sequence[str | int], text: str) -> int:
    """Return the first line that defines the path `keys`, by bisection: tomllib records no positions."""
    lines = text.split("\n")

    def is_defined_before(end: int) -> bool:
        return any(_has_key_path([*lines[:end], terminator], keys) for terminator in _VALUE_TERMINATORS)

    return max(1, bisect_left(range(len(lines)), True, key=is_defined_before))


def _has_key_path(lines: list[str], keys: Sequence[str | int]) -> bool:
    try:
        value: Any = tomllib.loads("\n".join(lines))
        for key in keys:
            value = value[key]
    except ValueError, LookupError:
        return False
    return True
