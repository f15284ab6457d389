"""User settings for channels, cues, maps and transition priors. All are optional."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from itertools import chain
from operator import index
from typing import Any

from teasense.core.errors import TeasenseError
from teasense.core.readings import Channel

DEFAULT_MAP_SIDE = 10  # Holds a few contexts' prototypes and as many clusters. A map grows when needed.
MAX_MAPS = 64
MIN_NOVELTY_THRESHOLD, MAX_NOVELTY_THRESHOLD = 0.01, 1000.0
MIN_SIDE, MAX_SIDE = 2, 100  # The largest has a hundred times the units of a default map.
MAX_UNITS = 4 * MAX_SIDE**2  # Of all maps together: time and memory grow with their sum.
MAX_MEMORY_S = 86_400
MEMORY_DIGITS = 6  # Times are kept to the microsecond.
MAX_TRANSITION_COUNT = 1_000_000


@dataclass(frozen=True)
class MapSettings:
    """A map for the cues whose names match any of the shell-style patterns. With a memory it is an RSOM."""

    name: str
    cues: tuple[str, ...]
    side: int = DEFAULT_MAP_SIDE
    memory_s: float = 0.0


@dataclass(frozen=True)
class Transition:
    """A prior: the supervisor starts with `count` observations of this transition."""

    origin: str
    destination: str
    count: float


@dataclass(frozen=True)
class Settings:
    """`channels` and `cues` are shell-style patterns of the names to use. A cue that none of `maps` takes
    goes to its default map. `renames` pairs a source's name for a channel with the name that all else
    uses, and `units` pairs a pattern with a unit."""

    channels: tuple[str, ...] = ("*",)
    cues: tuple[str, ...] = ("*",)
    maps: tuple[MapSettings, ...] = ()
    transitions: tuple[Transition, ...] = ()
    renames: tuple[tuple[str, str], ...] = ()
    units: tuple[tuple[str, str], ...] = ()
    labeller: str = "knn"
    novelty_threshold: float = 1.0  # Divides the novelty score: a larger value gives fewer `unknown`s.

    def __post_init__(self) -> None:
        """Validate here too, since captures, profiles and programs bypass the settings file's reader."""
        texts = [*self.channels, *self.cues, *chain(*self.renames, *self.units), self.labeller]
        texts += [text for item in self.maps for text in (item.name, *item.cues)]
        texts += [text for item in self.transitions for text in (item.origin, item.destination)]
        limits = {
            f"a novelty_threshold from {MIN_NOVELTY_THRESHOLD:g} to {MAX_NOVELTY_THRESHOLD:g}": (
                MIN_NOVELTY_THRESHOLD <= self.novelty_threshold <= MAX_NOVELTY_THRESHOLD
            ),
            "names and patterns that are text": all(isinstance(text, str) for text in texts),
            f"sides from {MIN_SIDE} to {MAX_SIDE}": all(
                MIN_SIDE <= index(m.side) <= MAX_SIDE for m in self.maps
            ),
            f"at most {MAX_MAPS} maps": len(self.maps) <= MAX_MAPS,
            f"at most {MAX_UNITS:,} units": sum(m.side**2 for m in self.maps) <= MAX_UNITS,
            f"memories of 0, or a microsecond to {MAX_MEMORY_S:,} s": all(
                m.memory_s == 0 or 10**-MEMORY_DIGITS <= m.memory_s <= MAX_MEMORY_S for m in self.maps
            ),
            f"counts from 0 to {MAX_TRANSITION_COUNT:,}": all(
                0 <= item.count <= MAX_TRANSITION_COUNT for item in self.transitions
            ),
        }
        for limit, is_satisfied in limits.items():
            if not is_satisfied:
                raise TeasenseError(f"settings must have {limit}")

    def apply_to_channels(self, channels: tuple[Channel, ...]) -> tuple[Channel, ...]:
        """Return `channels` renamed, and with the configured unit where the source gives none."""
        names = {old.casefold(): new for old, new in self.renames}
        described = []
        for channel in channels:
            name = names.get(channel.name.casefold(), channel.name)
            units = (unit for pattern, unit in self.units if matches_patterns(name, (pattern,)))
            described.append(replace(channel, name=name, unit=channel.unit or next(units, "")))
        return tuple(described)

    def to_json(self) -> dict[str, Any]:
        return {
            "channels": self.channels,
            "cues": self.cues,
            "maps": [
                {"name": m.name, "cues": m.cues, "side": m.side, "memory_s": m.memory_s} for m in self.maps
            ],
            "transitions": [
                {"origin": t.origin, "destination": t.destination, "count": t.count} for t in self.transitions
            ],
            "renames": self.renames,
            "units": self.units,
            "labeller": self.labeller,
            "novelty_threshold": self.novelty_threshold,
        }

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> Settings:
        try:
            return cls(
                tuple(stored["channels"]),
                tuple(stored["cues"]),
                tuple(
                    MapSettings(m["name"], tuple(m["cues"]), m["side"], m["memory_s"]) for m in stored["maps"]
                ),
                tuple(Transition(t["origin"], t["destination"], t["count"]) for t in stored["transitions"]),
                tuple((old, new) for old, new in stored["renames"]),
                tuple((pattern, unit) for pattern, unit in stored["units"]),
                stored["labeller"],
                stored.get("novelty_threshold", 1.0),
            )
        except LookupError, TypeError, ValueError:
            raise TeasenseError("the stored settings are damaged") from None


def matches_patterns(name: str, patterns: tuple[str, ...]) -> bool:
    return any(name == pattern or fnmatchcase(name.casefold(), pattern.casefold()) for pattern in patterns)
