"""The stored answers to whether a file's column is a label or a sensor."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from teasense.core.readings import Channel, Readings
from teasense.cues.cue import Windows
from teasense.storage.blobs import BlockCodec
from teasense.storage.database import StorageError, translate_decode_errors

FORMAT_VERSION = 1
_METADATA_KEY = "column_roles"


@dataclass(frozen=True)
class ColumnRoles:
    """`is_label` maps a column's name to its answer.

    `excluded_channels` (case-folded) and `excluded_cues` name what label columns contributed to blocks
    that were stored before the answer.
    """

    is_label: Mapping[str, bool] = field(default_factory=dict)
    excluded_channels: frozenset[str] = frozenset()
    excluded_cues: frozenset[str] = frozenset()

    def filter_channels(self, channels: tuple[Channel, ...]) -> tuple[Channel, ...]:
        return tuple(
            c for c in channels if not (c.undeclared and c.name.casefold() in self.excluded_channels)
        )


class FilteringBlockCodec(BlockCodec):
    """Omits label columns while decoding. The stored data keeps them, so an answer can be reversed."""

    @cached_property
    def roles(self) -> ColumnRoles:
        if (stored := self._database.get_metadata(_METADATA_KEY)) is None:
            return ColumnRoles()
        with translate_decode_errors():
            if stored["version"] > FORMAT_VERSION:
                raise StorageError(f"the column roles have format {stored['version']}: upgrade teasense")
            return ColumnRoles(
                dict(stored["is_label"]), frozenset(stored["channels"]), frozenset(stored["cues"])
            )

    def store_roles(self, roles: ColumnRoles) -> None:
        stored: dict[str, Any] = {"version": FORMAT_VERSION, "is_label": roles.is_label}
        stored |= {"channels": sorted(roles.excluded_channels), "cues": sorted(roles.excluded_cues)}
        self._database.set_metadata(_METADATA_KEY, stored)
        self.roles = roles

    @translate_decode_errors()
    def list_channel_layouts(self) -> list[tuple[Channel, ...]]:
        """The channels of every stored block of readings, unfiltered."""
        layouts = (
            self._load_layout(layout) for (layout,) in self._database.fetch_rows("SELECT id FROM layouts")
        )
        return [layout for layout in layouts if isinstance(layout, tuple)]

    def decode_readings(self, layout: int, blob: bytes) -> Readings:
        block = super().decode_readings(layout, blob)
        if not self.roles.excluded_channels:
            return block
        return block.with_channels(self.roles.filter_channels(block.channels))

    def decode_windows(self, layout: int, blob: bytes) -> Windows:
        block = super().decode_windows(layout, blob)
        excluded = self.roles.excluded_cues
        return block.select_cues(lambda cue: cue.name not in excluded) if excluded else block
