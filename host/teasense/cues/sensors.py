"""Groups channels by name into sensors (sets of axes) and bodies (sensors that move together).

>>> [body.axes for body in find_bodies([Channel(n, 50) for n in ("light", "aX", "aY", "aZ")])]
[(1, 2, 3)]
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from teasense.core.readings import Channel
from teasense.core.text_format import PREFIX_SEPARATOR

MIN_SHAPE_RATE_HZ = 8.0  # At lower rates a window has too few readings for shape cues.
MAX_GROUP_SIZE = 6  # Cues between channels grow with the square of a group's size.

_SEPARATE_AXIS = re.compile(r"(?<![a-z])[xyz](?![a-z])")
# An attached axis letter counts only with a sibling: `ax` with `ay`, but not `lux` alone.
_ATTACHED_AXIS = re.compile(r"(?<=[a-z])[xyz](?![a-z])|^[xyz](?=[a-z])")
_NUMBERED = re.compile(r"\d+$")
_ROTATION = re.compile(r"gyr|rot|angular|(?<![a-z])[gw](?![a-z])")
_ACCELERATION = re.compile(r"acc|(?<![a-z])a(?![a-z])")
LIGHT_PATTERN = re.compile(r"light|lux|ldr|photo|illum")
_WORD = re.compile(r"[a-z]+|\d+")
_SEPARATORS = " _-.:/"


@dataclass(frozen=True)
class Sensor:
    """Channels, by column, that measure one thing. A `triad` has an x, a y and a z, in that order."""

    name: str
    columns: tuple[int, ...]
    is_spatial: bool = False

    @property
    def is_triad(self) -> bool:
        return self.is_spatial and len(self.columns) == 3


@dataclass(frozen=True)
class Body:
    """Sensors whose channels move together: an accelerometer and its gyroscope, or numbered channels."""

    sensors: tuple[Sensor, ...]

    @property
    def name(self) -> str:
        return self.sensors[0].name

    @property
    def axes(self) -> tuple[int, ...]:
        return tuple(column for sensor in self.sensors for column in sensor.columns)


def has_shape(channel: Channel) -> bool:
    return channel.rate_hz >= MIN_SHAPE_RATE_HZ


def is_light(channel: Channel) -> bool:
    return bool(LIGHT_PATTERN.search(channel.name.rpartition(PREFIX_SEPARATOR)[2].casefold()))


def is_accelerometer(sensor: Sensor) -> bool:
    return bool(_ACCELERATION.search(sensor.name.rpartition(PREFIX_SEPARATOR)[2]))


def find_bodies(channels: Sequence[Channel], min_rate_hz: float = MIN_SHAPE_RATE_HZ) -> list[Body]:
    """Return the bodies among channels of at least `min_rate_hz`, independent of column order."""
    names_by_prefix: dict[str, dict[int, str]] = {}  # A body never spans two sources.
    for column, channel in enumerate(channels):
        if channel.rate_hz >= min_rate_hz:
            source, separator, name = channel.name.casefold().rpartition(PREFIX_SEPARATOR)
            names_by_prefix.setdefault(source + separator, {})[column] = name
    return [
        Body(tuple(replace(sensor, name=prefix + sensor.name) for sensor in body.sensors))
        for prefix, names in sorted(names_by_prefix.items())
        for body in _find_source_bodies(names)
    ]


def _find_source_bodies(names: dict[int, str]) -> list[Body]:
    sensors: list[Sensor] = []
    for pattern in (_SEPARATE_AXIS, _ATTACHED_AXIS, _NUMBERED):
        sensors += _extract_sensors(names, pattern)
    gyroscopes = [sensor for sensor in sensors if sensor.is_spatial and _ROTATION.search(sensor.name)]
    bodies = []
    for sensor in [sensor for sensor in sensors if sensor not in gyroscopes]:
        if sensor.is_spatial and gyroscopes and is_accelerometer(sensor):
            partner = max(gyroscopes, key=lambda gyroscope: count_shared_words(sensor.name, gyroscope.name))
            gyroscopes.remove(partner)
            bodies.append(Body((sensor, partner)))
        else:
            bodies.append(Body((sensor,)))
    return bodies + [Body((gyroscope,)) for gyroscope in gyroscopes]


def _extract_sensors(names: dict[int, str], pattern: re.Pattern[str]) -> list[Sensor]:
    """Removes from `names` those that differ from another only in the last match of `pattern`."""
    stems: dict[str, list[tuple[str, int]]] = {}
    for column, name in names.items():
        if matches := list(pattern.finditer(name)):
            stem = (
                name[: matches[-1].start()].strip(_SEPARATORS),
                name[matches[-1].end() :].strip(_SEPARATORS),
            )
            stems.setdefault("_".join(filter(None, stem)), []).append((matches[-1][0].zfill(8), column))
    sensors = []
    for stem_name, members in sorted(stems.items()):
        columns = [column for _, column in sorted(members)]
        for first in range(0, len(columns) - 1, MAX_GROUP_SIZE):
            name = (stem_name or "acc") + (f"#{first // MAX_GROUP_SIZE + 1}" if first else "")
            sensors.append(
                Sensor(name, tuple(columns[first : first + MAX_GROUP_SIZE]), pattern is not _NUMBERED)
            )
            for column in sensors[-1].columns:
                del names[column]
    return sensors


def count_shared_words(a: str, b: str) -> int:
    """Pair `left_acc` with `left_gyro`, and `acc2` with `gyro2`."""
    return len(set(_WORD.findall(a)) & set(_WORD.findall(b)))
