"""Cues of an event source: one row per event, and one per minute (a tick) during silence."""

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from teasense import kernel
from teasense._kernel import ffi, lib
from teasense.core.clock import DAY_S, Clock
from teasense.core.readings import Channel, Float32Array, Float64Array, Int32Array, Readings
from teasense.cues.cue import Cue, Layout, Windows
from teasense.cues.numeric import NumericCues, create_numeric_cues, find_shared_indices
from teasense.cues.quantities import find_numeric_columns, is_usage
from teasense.cues.ticks import MAX_SILENCE_S as MAX_SILENCE_S
from teasense.cues.ticks import TICK_S as TICK_S
from teasense.cues.ticks import compute_tick_times, insert_ticks

SENSOR_MEMORIES_S = {"activity_1min": 45.0, "activity_5min": 300.0, "activity_20min": 1200.0}
ROOM_MEMORIES_S = 10.0, 1000.0  # of `bustle_10s` and of `room_use`
HOME_GROUP = "home"
_PLACEHOLDER_SENSOR = Channel("no_sensor", binary=True)  # The only sensor of a home that has no binary one.

# Each kind of cue with its weight, in the order in which csrc/event_cues.c writes them. Counts and times are
# taken as logarithms, scaled to about [0, 1].
_SENSOR_CUE_WEIGHTS = {"state": 0.1, "latest": 0.5, "recency": 0.75} | dict(
    zip(SENSOR_MEMORIES_S, (2.0, 1.5, 1.0), strict=True)
)
_ROOM_CUE_WEIGHTS = {"here": 0.9, "bustle_10s": 2.3}
_HOME_CUE_WEIGHTS = {"silence": 1.0, "stay": 1.0, "stay_events": 1.3, "pause_before": 0.8, "room_use": 1.3}
_TIME_OF_DAY_CUE_WEIGHTS = {"sine": 0.75, "cosine": 0.75, "sine_12h": 1.0, "cosine_12h": 1.0}


class EventCueExtractor:
    """Sensor and room activity, the duration of the current stay in a room, and the time of day.

    A sensor without a room is its own room. The readings of a home's numeric sensors give no row. A first row
    with no reading starts the ticks, so that a source can resume its decisions before the next event.
    """

    def __init__(self, channels: tuple[Channel, ...], clock: Clock) -> None:
        self._clock = clock
        self._plan = plan = _create_plan(channels, clock.dated)
        self.layout = plan.layout
        self._numeric = NumericCues(plan.numeric_channels) if plan.numeric_channels else None
        sensor_count, room_count = len(plan.sensor_names), len(plan.room_names)
        self._hold: dict[str, NDArray[Any]] = {
            "times": np.full(sensor_count, -np.inf),
            "values": np.full(sensor_count, np.nan, np.float32),
        }
        self._counts = np.zeros((len(SENSOR_MEMORIES_S), sensor_count), np.float32)
        self._room_counts = np.zeros((len(ROOM_MEMORIES_S), room_count), np.float32)
        self._stay = np.array([0, -np.inf, -np.inf, 1, np.inf])  # as in `teasense_event_state`
        self._last_event = self._last_row = -np.inf
        self._fields = {  # The struct does not keep its buffers alive.
            "sensor_count": sensor_count,
            "room_count": room_count,
            "rooms": kernel.to_int32_pointer(plan.room_indices),
            "memories_s": [*SENSOR_MEMORIES_S.values(), *ROOM_MEMORIES_S],
            "held_values": kernel.to_float32_pointer(self._hold["values"]),
            "held_times": kernel.to_float64_pointer(self._hold["times"]),
            "sensor_counts": kernel.to_float32_pointer(self._counts),
            "room_counts": kernel.to_float32_pointer(self._room_counts),
            "stay": kernel.to_float64_pointer(self._stay),
        }
        self._state = ffi.new("teasense_event_state *", self._fields)

    def feed(self, readings: Readings, start: float = -np.inf) -> Windows:
        """Rows before the time `start` only update the state."""
        times, values, is_output = self._insert_ticks(readings)
        output_times = times[is_output]
        elapsed_s = output_times - np.concatenate([[self._last_row], output_times[:-1]])
        first_row = int(output_times.searchsorted(start))
        cues = np.empty((len(output_times) - first_row, len(self.layout.cues)), np.float32)
        if self._numeric and len(times):
            numeric = values.take(self._plan.numeric_columns, axis=1)
            numeric_cues = self._numeric.compute_cues(times, numeric, is_output, elapsed_s)
            cues[:, cues.shape[1] - numeric_cues.shape[1] :] = numeric_cues[first_row:]
            values = values.take(self._plan.event_columns, axis=1)[is_output]
            if not self._plan.event_columns:
                values = np.full((len(values), 1), np.nan, np.float32)
        if len(output_times):
            self._last_row = output_times[-1]
            wall_times = self._clock.to_wall(output_times) if self._clock.dated else None
            lib.teasense_compute_event_cues(
                self._state,
                kernel.to_float32_pointer(values),
                kernel.to_float64_pointer(output_times),
                kernel.to_float64_pointer(elapsed_s),
                ffi.NULL if wall_times is None else kernel.to_float64_pointer(wall_times),
                len(output_times),
                first_row,
                kernel.to_float32_pointer(cues),
                cues.shape[1],
            )
        return Windows(self.layout, output_times[first_row:], elapsed_s[first_row:], cues)

    def _insert_ticks(self, readings: Readings) -> tuple[Float64Array, Float32Array, NDArray[np.bool_]]:
        """Return the times and values of the ticks and non-empty rows, and the mask of those that decide."""
        is_used = np.isfinite(readings.values).any(axis=1)
        starts_empty = self._last_event == -np.inf and len(readings) > 0 and not is_used[0]
        is_used[:1] |= starts_empty
        times, end = readings.times[is_used], max([readings.until, *readings.times[-1:]])
        ticks = compute_tick_times(times, self._last_event, self._last_row, end)
        self._last_event = times[-1] if len(times) else self._last_event
        times, values, is_tick = insert_ticks(times, readings.values.compress(is_used, axis=0), ticks)
        if not self._numeric:
            return times, values, np.ones(len(times), bool)
        is_output = is_tick | np.isfinite(values.take(self._plan.event_columns, axis=1)).any(axis=1)
        is_output[:1] |= starts_empty
        return times, values, is_output

    def get_state(self) -> dict[str, Any]:
        hold = {key: array.copy() for key, array in self._hold.items()}
        sensors = {"names": self._plan.sensor_names, "counts": self._counts, "hold": hold}
        rooms = {
            "rooms": self._plan.room_names,
            "room_counts": self._room_counts,
            "stays": self._stay.tolist(),
        }
        numeric = {"numeric": self._numeric.get_state()} if self._numeric else {}
        return {"last": [self._last_event, self._last_row]} | sensors | rooms | numeric

    def set_state(self, state: dict[str, Any]) -> None:
        """Match sensors and rooms by name, so that a new sensor leaves the others' state intact."""
        self._last_event, self._last_row = state["last"]
        if self._numeric and "numeric" in state:
            self._numeric.set_state(state["numeric"])
        own_indices, stored_indices = find_shared_indices(self._plan.sensor_names, state["names"])
        self._counts[:, own_indices] = state["counts"][:, stored_indices]
        for key, array in self._hold.items():
            array[own_indices] = state["hold"][key][stored_indices]
        columns = dict(zip(stored_indices, own_indices, strict=True))
        self._stay[:] = [columns.get(int(state["stays"][0]), 0), *state["stays"][1:]]
        own_indices, stored_indices = find_shared_indices(self._plan.room_names, state["rooms"])
        self._room_counts[:, own_indices] = state["room_counts"][:, stored_indices]


class _Plan(NamedTuple):
    """The part of an extractor that depends on its channels alone."""

    layout: Layout
    numeric_columns: list[int]  # of the channels that have numeric cues
    numeric_channels: tuple[Channel, ...]
    event_columns: list[int]
    sensor_names: list[str]
    room_names: list[str]
    room_indices: Int32Array  # by sensor


@lru_cache(maxsize=16)  # Each label constructs an extractor.
def _create_plan(channels: tuple[Channel, ...], dated: bool) -> _Plan:
    numeric_columns = sorted(
        {*find_numeric_columns(channels), *(i for i, c in enumerate(channels) if is_usage(c))}
    )
    event_columns = sorted(set(range(len(channels))).difference(numeric_columns))
    numeric = tuple(channels[column] for column in numeric_columns)
    sensors = tuple(channels[column] for column in event_columns) or (_PLACEHOLDER_SENSOR,)
    rooms = [(sensor.room or sensor.name).casefold() for sensor in sensors]
    room_names = list(dict.fromkeys(rooms))
    room_indices = np.array([room_names.index(room) for room in rooms], np.int32)
    cues = _create_cues(sensors, numeric, tuple(room_names), dated)
    layout = Layout(cues, TICK_S, warmup_s=4 * ROOM_MEMORIES_S[-1], is_event_driven=True)
    sensor_names = [sensor.name for sensor in sensors]
    return _Plan(layout, numeric_columns, numeric, event_columns, sensor_names, room_names, room_indices)


def _create_cues(
    channels: tuple[Channel, ...], numeric: tuple[Channel, ...], rooms: tuple[str, ...], dated: bool
) -> tuple[Cue, ...]:
    sensors = [channel.name for channel in channels]
    subjects = (
        (sensors, _SENSOR_CUE_WEIGHTS),
        (rooms, _ROOM_CUE_WEIGHTS),
        ([HOME_GROUP], _HOME_CUE_WEIGHTS),
        (["day"] * dated, _TIME_OF_DAY_CUE_WEIGHTS),
    )
    cues = [
        Cue(name, kind, HOME_GROUP, HOME_GROUP, weight=weight)
        for names, kinds in subjects
        for kind, weight in kinds.items()
        for name in names
    ]
    for column, channel in enumerate(channels):
        if not channel.binary:  # Its state is a level, with a range of its own.
            cues[column] = Cue(channel.name, "state", channel.name, HOME_GROUP, power=1, weight=0.5)
    return (*cues, *create_numeric_cues(numeric, HOME_GROUP))


def decode_silence(cue: Float32Array) -> Float32Array:
    """Convert values of the cue `home.silence` to seconds."""
    seconds: Float32Array = 5 * np.expm1(cue * np.float32(np.log1p(DAY_S / 5) / 2))
    return seconds
