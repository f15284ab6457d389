"""The latest room of each of a home's sensors, which replaces the room that a label was stored with."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from teasense.core.readings import Channel
from teasense.core.schema import expect_list, validate_schema
from teasense.storage.label_store import Excerpt


class SensorRooms:
    """`has_changed` is false while every stored reading has its sensor's latest room."""

    def __init__(self) -> None:
        self.has_changed = False
        self._rooms: dict[str, str] = {}
        self._channels: tuple[Channel, ...] = ()

    def update_rooms(self, channels: tuple[Channel, ...], has_labels: bool) -> bool:
        """Take the rooms of a home's `channels`. Return whether the cues of stored labels may change."""
        if channels is self._channels:
            return False
        rooms = {channel.name: channel.room for channel in channels}
        is_changed = any(self._rooms.get(name, room) != room for name, room in rooms.items())
        is_changed |= has_labels and not self._rooms  # The model was stored without rooms.
        self._channels, self._rooms = channels, self._rooms | rooms
        self.has_changed |= is_changed
        return is_changed

    def assign_rooms(self, excerpts: Iterable[Excerpt]) -> list[Excerpt]:
        """Return `excerpts` with the latest rooms."""
        return [
            self._assign_excerpt(e) if self.has_changed and e.readings.is_event_driven else e
            for e in excerpts
        ]

    def _assign_excerpt(self, excerpt: Excerpt) -> Excerpt:
        channels = tuple(replace(c, room=self._rooms.get(c.name, c.room)) for c in excerpt.readings.channels)
        return replace(excerpt, readings=replace(excerpt.readings, channels=channels))

    def get_state(self) -> dict[str, Any]:
        return {"has_changed": self.has_changed, "rooms": [*map(list, self._rooms.items())]}

    def set_state(self, state: Any) -> None:
        validate_schema(state, {"has_changed": bool, "rooms": expect_list((str, str))}, "model.rooms")
        self.has_changed, self._rooms, self._channels = state["has_changed"], dict(state["rooms"]), ()
