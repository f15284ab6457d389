"""Assigns a home's sensors to rooms, from a room map or by inference from the events."""

from teasense.core.room_names import normalise_room_names
from teasense.formats.rooms.inference import assign_rooms
from teasense.formats.rooms.room_map import get_sensor_key, read_rooms

__all__ = ["assign_rooms", "get_sensor_key", "normalise_room_names", "read_rooms"]
