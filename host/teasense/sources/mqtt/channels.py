"""MQTT sensors as channels: first those of earlier runs, then each new one."""

import logging
from collections.abc import Mapping, Sequence

import numpy as np

from teasense.core.readings import MAX_CHANNELS, Channel, Readings
from teasense.core.room_names import INFERRED_PREFIX
from teasense.core.text_format import escape_controls, format_count
from teasense.formats.rooms import assign_rooms
from teasense.sources.base import Checkpoint
from teasense.sources.mqtt.event_queue import EventBatch
from teasense.sources.mqtt.zigbee_properties import is_numeric_entity
from teasense.transport.mqtt.topics import SENSOR_DOMAINS, to_slug

ROOMS_KEY = "sensor_rooms"
MAX_LOGGED_SENSORS = 5  # More new sensors than this are only counted: `teasense status` lists them.

log = logging.getLogger("teasense")


class SensorChannels:
    """Converts batches of events to readings. `user_rooms` override the rooms of earlier runs.

    The sensors of earlier runs are channels from the start, even before their first message. The channels
    of a board or of another kind of log are not, so their profile rejects this source.
    """

    def __init__(self, checkpoint: Checkpoint, user_rooms: Mapping[str, str]) -> None:
        self.channels: tuple[Channel, ...] = ()
        self._user_rooms = {to_slug(sensor): room for sensor, room in user_rooms.items()}
        self._stored_rooms = {**checkpoint.values.get(ROOMS_KEY, {}), **checkpoint.load_rooms()}
        original_names = {new.casefold(): old for old, new in checkpoint.settings.renames}
        self._stored_names = {
            original_names.get(name.casefold(), name).casefold(): name for name in checkpoint.channel_names
        }
        has_entities = any(name.rpartition(".")[0] in SENSOR_DOMAINS for name in self._stored_names)
        self.known_names = list(self._stored_names)[:MAX_CHANNELS] if has_entities else []

    def to_readings(self, batch: EventBatch) -> list[Readings]:
        if len(batch.sensors) > len(self.channels):
            self._add_channels(batch.sensors)
        if not self.channels:
            return []
        columns = {name: column for column, name in enumerate(batch.sensors)}
        values = np.full((len(batch.events), len(columns)), np.nan, np.float32)
        for row, event in enumerate(batch.events):
            if event.sensor:
                values[row, columns[event.sensor]] = event.value
        times = np.array([event.time for event in batch.events], np.float64)
        return [Readings(self.channels, times, values, batch.until)]

    def get_rooms(self) -> dict[str, str]:
        """Return each channel's room, by its stored name."""
        return {self._stored_names.get(channel.name, channel.name): channel.room for channel in self.channels}

    def _add_channels(self, names: Sequence[str]) -> None:
        """An existing channel keeps its room, since the cues of its labels depend on that."""
        old_count = len(self.channels)
        rooms = [*(channel.room for channel in self.channels), *map(self._find_room, names[old_count:])]
        rooms = list(assign_rooms(names, rooms, np.empty(0), np.empty(0, np.int32), np.empty(0, bool)))
        self.channels = tuple(
            Channel(name, binary=not is_numeric_entity(name), room=room)
            for name, room in zip(names, rooms, strict=True)
        )
        new_channels = [
            channel for channel in self.channels[old_count:] if channel.name not in self._stored_names
        ]
        if len(new_channels) > MAX_LOGGED_SENSORS:
            log.info("%s: `teasense status` lists them.", format_count(len(new_channels), "new sensor"))
            return
        for channel in new_channels:
            room = "a room of its own" if channel.room == INFERRED_PREFIX + channel.name else channel.room
            log.info("A new sensor: %s, in %s.", channel.name, escape_controls(room))

    def _find_room(self, name: str) -> str:
        """A room map's key may be an entity id, with or without its domain, or a device name."""
        stored_name, words = self._stored_names.get(name, name), name.partition(".")[2].split("_")
        keys = [
            to_slug(name),
            to_slug(stored_name),
            *("_".join(words[:end]) for end in range(len(words), 0, -1)),
        ]
        rooms = (self._user_rooms[key] for key in keys if key in self._user_rooms)
        return next(rooms, self._stored_rooms.get(stored_name, ""))
