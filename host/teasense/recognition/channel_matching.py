"""Matches a source's channels to a profile's by name."""

from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

from teasense.core.clock import Clock
from teasense.core.errors import TeasenseError
from teasense.core.readings import MAX_CHANNELS, MAX_RATE_HZ, Channel, Readings
from teasense.core.settings import Settings, matches_patterns
from teasense.cues import create_extractor
from teasense.cues.precomputed import rename_cues
from teasense.formats.sensor_files import has_unit_conflict, merge_units

MAX_LISTED_NAMES = 6


class RefusedSourceError(TeasenseError):
    """The source's channels are incompatible with the profile. No state has changed."""


class _Match(NamedTuple):
    offered: tuple[Channel, ...]
    columns: list[int]  # indices into `offered`
    selected: tuple[Channel, ...]  # under the profile's names


class ChannelMatcher:
    """Matches names case-insensitively. `known` has the name and unit of each of the profile's channels."""

    def __init__(self, known: list[list[str]], settings: Settings) -> None:
        self._known = {name.casefold(): (name, unit) for name, unit in known}
        self._settings = settings
        self._matches: list[_Match] = []  # the latest two: a mixed recording alternates between them

    def match_channels(self, readings: Readings, may_be_new: bool = False) -> Readings:
        """Return the selected channels of a block under the profile's names, or raise RefusedSourceError.

        With `may_be_new`, the block need have no channel in common with the profile.
        """
        match = next((match for match in self._matches if match.offered == readings.channels), None)
        if match is None:
            match = self._match_channels(readings.channels, may_be_new)
            self._matches = [match, *self._matches[:1]]
        is_complete = len(match.columns) == len(readings.channels)
        values = readings.values if is_complete else readings.values.take(match.columns, axis=1)
        return Readings(match.selected, readings.times, values, readings.until)

    def find_missing(self, offered: tuple[Channel, ...], names: Iterable[str]) -> list[str]:
        """Return those of `names` that the settings select and that are not among the `offered` channels."""
        present = set(self._resolve_keys(self._settings.apply_to_channels(offered)))
        absent = (name for name in names if name.casefold() not in present)
        return [name for name in absent if matches_patterns(name, self._settings.channels)]

    def to_json(self) -> list[list[str]]:
        return [list(name_and_unit) for name_and_unit in self._known.values()]

    def _resolve_keys(self, channels: Iterable[Channel]) -> list[str]:
        """Return each channel's key. A file has `_` where a live sketch has a space, so those match too."""
        keys = [channel.name.casefold() for channel in channels]
        unmatched = {key.replace(" ", "_"): key for key in sorted(self._known.keys() - keys)}
        return [key if key in self._known else unmatched.pop(key.replace(" ", "_"), key) for key in keys]

    def _match_channels(self, offered: tuple[Channel, ...], may_be_new: bool) -> _Match:
        raw_channels = tuple(channel for channel in offered if not channel.cue)
        channels = list(self._settings.apply_to_channels(raw_channels))
        _validate_channels(channels)
        names = _format_names(channel.name for channel in channels)
        columns = [
            index for index, c in enumerate(channels) if matches_patterns(c.name, self._settings.channels)
        ]
        if not columns:
            raise RefusedSourceError(f"the settings choose none of the channels {names}")
        keys = self._resolve_keys(channels)
        is_new = self._known.keys().isdisjoint(keys[column] for column in columns)
        if self._known and is_new and not may_be_new:
            known_names = _format_names(name for name, _ in self._known.values())
            raise RefusedSourceError(
                f"the source ({names}) has no channel in common with the profile ({known_names}): "
                "map them with --map-channel SOURCE=TAUGHT, or use another --profile"
            )
        known = dict(self._known)
        for column in columns:
            channel, key = channels[column], keys[column]
            name, unit = known.get(key, (channel.name, ""))
            if has_unit_conflict(unit, channel.unit):
                raise RefusedSourceError(
                    f"the channel {name!r} is in {channel.unit}, but the profile learned it in {unit}: "
                    "convert it, rename it or use another --profile"
                )
            known[key] = name, merge_units(unit if key in known else None, channel.unit)
            channels[column] = replace(channel, name=name)
        selected = {column: channels[column] for column in columns}
        if cue_channels := offered[len(raw_channels) :]:
            # A cue that was computed from an unselected channel must not be stored either.
            cue_names = {cue.name for cue in create_extractor(tuple(selected.values()), Clock()).layout.cues}
            by_column = enumerate(rename_cues(cue_channels, raw_channels, channels), len(raw_channels))
            selected |= {column: cue for column, cue in by_column if cue and cue.name in cue_names}
        self._known = known
        return _Match(offered, list(selected), tuple(selected.values()))


def _validate_channels(channels: list[Channel]) -> None:
    if not 1 <= len(channels) <= MAX_CHANNELS:
        raise RefusedSourceError(f"a source has 1 to {MAX_CHANNELS} channels, not {len(channels)}")
    if len({channel.name.casefold() for channel in channels}) < len(channels):
        names = _format_names(channel.name for channel in channels)
        raise RefusedSourceError(f"two channels have the same name: {names}")
    for channel in channels:
        if not 0 <= channel.rate_hz <= MAX_RATE_HZ:
            raise RefusedSourceError(
                f"the rate of {channel.name!r} must be 0 to {MAX_RATE_HZ:,.0f} Hz; got {channel.rate_hz:g}"
            )


def _format_names(names: Iterable[str]) -> str:
    listed = list(names)
    return ", ".join(listed[:MAX_LISTED_NAMES]) + (", ..." if len(listed) > MAX_LISTED_NAMES else "")
