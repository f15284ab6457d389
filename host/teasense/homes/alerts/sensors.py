"""The table of a home's sensors, with the role that each one's name or room implies."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from teasense.core.readings import MAX_CHANNELS, Channel
from teasense.core.room_names import get_room_key
from teasense.core.text_format import escape_controls
from teasense.homes.sensor_roles import classify_sensor

MAX_SENSORS = 4 * MAX_CHANNELS  # Including removed and renamed ones. Further sensors are ignored.


class SensorTable:
    """`rooms` maps each sensor's name to its room. A sensor's position in it is its permanent index."""

    def __init__(self, rooms: dict[str, str]) -> None:
        self.rooms = rooms
        self._build_arrays()

    def register_channels(self, channels: Iterable[Channel]) -> NDArray[np.int16]:
        """Return each channel's sensor index, or -1 unless it reports binary events."""
        names = []
        for channel in channels:
            has_capacity = channel.name in self.rooms or len(self.rooms) < MAX_SENSORS
            if is_sensor := channel.binary and not channel.rate_hz and has_capacity:
                self.rooms[channel.name] = channel.room
            names.append(channel.name if is_sensor else None)
        self._build_arrays()
        indices: dict[str | None, int] = {name: index for index, name in enumerate(self.names)}
        return np.array([indices.get(name, -1) for name in names], np.int16)

    def describe_location(self, sensor: int) -> str:
        name = self.names[sensor]
        room = self.rooms[name] or f"near {name}"
        return escape_controls(room if room.startswith("near ") else f"in {room}")

    def _build_arrays(self) -> None:
        self.names = list(self.rooms)
        classes = [classify_sensor(name, room) for name, room in self.rooms.items()]
        roles = np.array([sensor.role for sensor in classes], str)
        self.is_bathroom, self.is_bedroom = roles == "bathroom", roles == "bedroom"
        self.is_exit_door = np.array([sensor.is_exit_door for sensor in classes], bool)
        is_in_lobby = np.array([sensor.is_in_lobby for sensor in classes], bool)
        self.is_exit = self.is_exit_door | ((roles == "exit") & ~is_in_lobby)
        # A visit to a toilet and the adjacent bathroom is one stay.
        keys = [
            "" if is_bathroom else get_room_key(room or name)
            for (name, room), is_bathroom in zip(self.rooms.items(), self.is_bathroom, strict=True)
        ]
        first_indices: dict[str, int] = {}
        self.room_ids = np.array([first_indices.setdefault(key, i) for i, key in enumerate(keys)], np.intp)
