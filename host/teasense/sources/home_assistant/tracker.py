"""Converts the changes of entities to readings and sensor health. It uses no I/O and no clock."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from teasense.core.readings import MAX_CHANNELS, Channel, Readings
from teasense.core.sensor_health import OFFLINE_DELAY_S, classify_battery_level
from teasense.formats.casas import INVALID_STATE
from teasense.formats.home_assistant_entities import UNAVAILABLE_STATES
from teasense.formats.rooms import assign_rooms, get_sensor_key
from teasense.sources.base import SensorStatus
from teasense.sources.home_assistant.catalog import Catalog
from teasense.sources.home_assistant.session import Batch, Change


class _Row(NamedTuple):
    time: float
    entity_id: str
    value: float


class EntityTracker:
    """`time` is the host time that the readings have reached. `stored` is from `get_checkpoint`.

    A room comes from `user_rooms`, else the area, else `stored_rooms`, else the entity id.
    """

    def __init__(
        self,
        time: float,
        stored: Mapping[str, Any],
        user_rooms: Mapping[str, str],
        stored_rooms: Mapping[str, str],
    ) -> None:
        self.time = time
        self.channels: tuple[Channel, ...] = ()
        self.catalog = Catalog({}, {}, {})
        self.skipped: Counter[str] = Counter()
        self._user_rooms, self._stored_rooms = user_rooms, stored_rooms
        self._columns: dict[str, int] = {}
        self._change_times: dict[str, float] = {key: entry[0] for key, entry in stored.items()}
        self._values: dict[str, float] = {key: entry[1] for key, entry in stored.items()}
        self._needs_seed, self._has_rows = False, True
        self._unavailable_times: dict[str, float] = {}
        self._low_batteries: dict[str, bool] = {}
        self._reported: dict[str, SensorStatus] = {}

    def get_checkpoint(self) -> dict[str, list[float]]:
        return {
            key: [self._change_times[key], self._values[key]] for key in self._columns.keys() & self._values
        }

    def set_catalog(self, catalog: Catalog) -> None:
        """An existing channel keeps its room and column, since the cues depend on them."""
        self.catalog = catalog
        new_ids = [key for key in catalog.channels if key not in self._columns]
        if not (new_ids := new_ids[: MAX_CHANNELS - len(self.channels)]):
            return
        names = [*self._columns, *new_ids]
        rooms = [*(channel.room for channel in self.channels), *map(self._find_room, new_ids)]
        rooms = assign_rooms(names, rooms, np.empty(0), np.empty(0, np.int32), np.empty(0, bool))
        for entity_id, room in zip(new_ids, rooms[len(self.channels) :], strict=True):
            entry = catalog.channels[entity_id]
            is_binary = entry.entity_class.role == "binary"
            self.channels += (Channel(entity_id, 0, "" if is_binary else entry.unit, is_binary, room),)
        self._columns = {name: column for column, name in enumerate(names)}

    def start_recording(self, time: float) -> None:
        """The next batch begins with the known states, since a new recording has none."""
        self.time, self._needs_seed, self._has_rows = time, True, False

    def convert_batch(self, batch: Batch, now: float) -> Readings:
        """`now` is the host's time, which no reading may pass."""
        rows: list[_Row] = []
        for change in batch.changes:
            time = min(change.time + batch.clock_offset_s, now)
            if self._needs_seed and time > self.time:
                rows += self._take_seed_rows()
            if (
                value := self._apply_change(change, time, batch.is_live)
            ) is not None and not self._needs_seed:
                self.time = max(self.time, time)
                rows.append(_Row(self.time, change.entity_id, value))
        if self._needs_seed and batch.until >= self.time:
            rows += self._take_seed_rows()
        if batch.is_live and not (self._has_rows or rows):  # The first decision needs a reading.
            rows += [_Row(self.time, key, self._values[key]) for key in self._list_by_change_time()[-1:]]
        self._has_rows |= bool(rows)
        self.time = max(self.time, batch.until)
        values = np.full((len(rows), len(self.channels)), np.nan, np.float32)
        values[range(len(rows)), [self._columns[row.entity_id] for row in rows]] = [row.value for row in rows]
        return Readings(self.channels, np.array([row.time for row in rows], np.float64), values, self.time)

    def take_status_changes(self) -> Iterator[SensorStatus]:
        """Yield each channel's health, if it has changed. A device's battery goes with its first channel."""
        batteries, low_devices = self.catalog.batteries, dict[str | None, bool]()
        for entity_id in batteries.keys() & self._low_batteries:
            device_id = batteries[entity_id].device_id
            low_devices[device_id] = low_devices.get(device_id, False) or self._low_batteries[entity_id]
        for entity_id, entry in self.catalog.channels.items():
            unavailable_s = self.time - self._unavailable_times.get(entity_id, math.inf)
            is_available = None if 0 <= unavailable_s < OFFLINE_DELAY_S else unavailable_s < 0
            status = SensorStatus(entity_id, is_available, low_devices.pop(entry.device_id, None))
            if self._reported.get(entity_id) != status:
                self._reported[entity_id] = status
                yield status

    def _apply_change(self, change: Change, time: float, is_live: bool) -> float | None:
        """Return the reading that `change` gives, if any. A repeated state or an initial `off` gives none."""
        entity_id, state = change.entity_id, change.state
        if battery := self.catalog.batteries.get(entity_id):
            self._update_battery(entity_id, battery.entity_class.parse_state(state))
        entry, previous_time = self.catalog.channels.get(entity_id), self._change_times.get(entity_id, 0)
        if not entry or entity_id not in self._columns:
            return None
        if (value := entry.entity_class.parse_state(state)) is None and state == "unavailable":
            self._unavailable_times.setdefault(entity_id, time)
            return None
        self._unavailable_times.pop(entity_id, None)
        if change.time < previous_time and not is_live:  # History overlaps what was read before.
            return None
        self._change_times[entity_id] = change.time
        if value is None:
            self.skipped[INVALID_STATE] += state not in UNAVAILABLE_STATES and change.time > previous_time
            return None
        previous = self._values.get(entity_id, 0.0 if entry.entity_class.role == "binary" else None)
        self._values[entity_id] = value
        return None if value == previous else value

    def _update_battery(self, entity_id: str, value: float | None) -> None:
        if value is None:
            return
        if entity_id.startswith("binary_sensor."):
            self._low_batteries[entity_id] = bool(value)
        elif (is_low := classify_battery_level(value)) is not None:
            self._low_batteries[entity_id] = is_low

    def _take_seed_rows(self) -> list[_Row]:
        self._needs_seed = False
        return [
            _Row(self.time, key, self._values[key])
            for key in self._list_by_change_time()
            if self._values[key] or not self.channels[self._columns[key]].binary
        ]

    def _list_by_change_time(self) -> list[str]:
        return sorted(
            (key for key in self._columns if key in self._values), key=self._change_times.__getitem__
        )

    def _find_room(self, entity_id: str) -> str:
        keys = map(get_sensor_key, (entity_id, entity_id.partition(".")[2]))
        user_room = next((self._user_rooms[key] for key in keys if key in self._user_rooms), "")
        return user_room or self.catalog.channels[entity_id].area or self._stored_rooms.get(entity_id, "")
