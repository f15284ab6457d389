"""Resamples a home's numeric sensors, and derives a binary usage channel from those that can show a use.

A numeric sensor's output is its latest value at each tick and binary event, if that has changed. So the
output's size does not depend on how often the sensor reports. It is independent of block boundaries.
"""

__lazy_modules__ = ["msgspec"]

from collections.abc import Iterator
from dataclasses import asdict, dataclass
from itertools import pairwise
from typing import Any, NamedTuple

import msgspec
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from teasense.core.clock import DAY_S, HOUR_S
from teasense.core.readings import MAX_CHANNELS, MAX_JITTER_S, Channel, Float32Array, Float64Array, Readings
from teasense.cues.quantities import USAGE_SUFFIX, find_numeric_columns, get_min_rise, is_manual, is_usage
from teasense.cues.sample_hold import SampleHold
from teasense.cues.ticks import TICK_S, compute_tick_times, insert_ticks
from teasense.cues.usage import NEVER, UsageModel

RISE_TICK_COUNT = 20  # A rise is over the minimum at this many ticks: a shower's length, too short for drift.
REPEAT_INTERVAL_S = HOUR_S  # Unchanged values are repeated, so that a label's warm-up contains each.


# The rows of the state matrix, which has a column per sensor. The values at the latest ticks follow.
_LATEST, _EMITTED, _DAILY_RISE, _IS_HIGH, _FIRST_TICK = range(5)
_STATE_ROW_COUNT = _FIRST_TICK + RISE_TICK_COUNT

type BoolArray = NDArray[np.bool_]


class _UsageSensor(NamedTuple):
    column: int  # Among the numeric sensors.
    model: UsageModel
    min_rise: float
    is_manual: bool
    is_elsewhere: BoolArray  # For each binary sensor, whether it is in another room.


@dataclass
class _Times:
    now: float = NEVER
    last_reading: float = NEVER
    last_event: float = NEVER  # Of a binary sensor.
    day: float = NEVER  # The index of the day that `_DAILY_RISE` covers.


class NumericStage:
    """What it has learned of each sensor is kept by name, across recordings."""

    def __init__(self) -> None:
        self.latest_output: Readings | None = None  # None if the latest block was not converted.
        self._models: dict[str, UsageModel] = {}
        self._names: list[str] = []
        self._state = np.empty((_STATE_ROW_COUNT, 0), np.float32)
        self._times = _Times()
        self._input_channels: tuple[Channel, ...] = ()
        self._columns: list[int] = []

    def reset_recording(self) -> None:
        self._state[np.arange(_STATE_ROW_COUNT) != _DAILY_RISE] = np.nan
        self._times = _Times(day=self._times.day)
        for model in self._models.values():
            model.end_attendance()
            model.fall_time = model.threshold_time = NEVER

    def convert_readings(self, readings: Readings) -> Readings:
        """A block without numeric sensors, or one that already has usage channels, is returned unchanged."""
        self.latest_output = None
        if readings.channels[:1] and readings.channels[0].rate_hz:
            return readings
        if readings.channels != self._input_channels:
            self._set_channels(readings.channels)
        if not self._columns:
            return readings
        steps_s = np.diff(readings.times, prepend=self._times.now)
        times, values = [], []
        starts = np.flatnonzero(steps_s < -MAX_JITTER_S).tolist()
        for index, (start, stop) in enumerate(pairwise([0, *starts, len(readings)])):
            if index:
                self.reset_recording()
            part = self._convert_part(readings[start:stop], readings.until if index == len(starts) else NEVER)
            times.append(part[0])
            values.append(part[1])
        until = self._times.now if self._times.now > NEVER else -np.inf
        output = Readings(self._output_channels, np.concatenate(times), np.concatenate(values), until)
        self.latest_output = output
        return output

    def get_state(self) -> dict[str, Any]:
        return {
            "names": self._names,
            "values": self._state.copy(),
            "times": asdict(self._times),
            "models": [[name, asdict(model)] for name, model in self._models.items()],
        }

    def set_state(self, state: dict[str, Any]) -> None:
        """Raise LookupError, TypeError or ValueError if `state` is invalid."""
        if names := [*map(str, state["names"])]:
            self._state = np.array(state["values"], np.float32).reshape(_STATE_ROW_COUNT, len(names))
            self._names, self._input_channels = names, ()
            self._times = msgspec.convert(state["times"], _Times)
            self._models = dict(msgspec.convert(state["models"], list[tuple[str, UsageModel]]))

    def _set_channels(self, channels: tuple[Channel, ...]) -> None:
        self._input_channels = channels
        self._columns = [] if any(map(is_usage, channels)) else find_numeric_columns(channels)
        if not self._columns:
            return
        numeric = [channels[column] for column in self._columns]
        indices = {name: index for index, name in enumerate(self._names)}
        self._names = [channel.name for channel in numeric]
        padded = np.column_stack([self._state, np.full(_STATE_ROW_COUNT, np.nan, np.float32)])
        self._state = padded.take([indices.get(name, -1) for name in self._names], axis=1)
        self._binary_columns = [column for column, channel in enumerate(channels) if channel.binary]
        rooms = np.array([channels[column].room.casefold() for column in self._binary_columns], str)
        self._sensors = [
            _UsageSensor(
                index,
                self._models.setdefault(channel.name, UsageModel()),
                min_rise,
                is_manual(channel),
                rooms != channel.room.casefold(),
            )
            for index, channel in enumerate(numeric)
            if (min_rise := get_min_rise(channel)) is not None
        ][: max(0, MAX_CHANNELS - len(channels))]
        self._thresholds = np.full(len(numeric), np.inf, np.float32)
        self._update_thresholds()
        self._output_channels = channels + tuple(
            Channel(numeric[sensor.column].name + USAGE_SUFFIX, binary=True, room=numeric[sensor.column].room)
            for sensor in self._sensors
        )

    def _convert_part(self, readings: Readings, until: float) -> tuple[Float64Array, Float32Array]:
        clock, width = self._times, len(self._output_channels)
        times = np.maximum.accumulate(np.maximum(readings.times, clock.now))
        start, clock.now = clock.now, max(clock.now, until, *times[-1:].tolist())
        if not len(times) and start // TICK_S == clock.now // TICK_S:
            return times, np.empty((0, width), np.float32)
        ticks = compute_tick_times(times, clock.last_reading, start, clock.now)
        clock.last_reading = max([clock.last_reading, *times[-1:].tolist()])
        times, values, is_tick = insert_ticks(times, readings.values, ticks)
        if not len(times):
            return times, np.empty((0, width), np.float32)
        numeric, binary = values.take(self._columns, axis=1), values.take(self._binary_columns, axis=1)
        has_event, held = np.isfinite(binary).any(axis=1), self._hold_values(_LATEST, times, numeric)
        changes = self._detect_level_changes(times, held, is_tick)
        usage_events = list(self._find_usage_events(times, changes, binary > 0, has_event))

        rows = np.flatnonzero(has_event | ~np.isfinite(numeric).any(axis=1))  # This includes the ticks.
        output = np.full((len(rows) + len(usage_events), width), np.nan, np.float32)
        own_rows = slice(len(usage_events), None)
        output[own_rows, self._binary_columns] = binary[rows]
        is_repeated = is_tick[rows] & (times[rows] % REPEAT_INTERVAL_S == 0)
        output[own_rows, self._columns] = self._mask_unchanged(held[rows], is_repeated)
        for index, (_, column, is_on) in enumerate(usage_events):
            output[index, column] = is_on
        rows = np.append(np.array([row for row, _, _ in usage_events], np.intp), rows)
        order = np.argsort(rows, kind="stable")
        order = order[~is_tick[rows[order]] | np.isfinite(output).any(axis=1)[order]]
        # The cues' tick precedes a simultaneous row, and must see these values.
        times = np.where(is_tick, np.nextafter(times, -np.inf), times)
        return times[rows[order]], output[order]

    def _hold_values(self, state_row: int, times: Float64Array, values: Float32Array) -> Float32Array:
        """Return `values` with each NaN replaced by the previous value of its column."""
        hold = SampleHold(np.full(values.shape[1], np.inf))
        hold.set_state({"times": times[0], "values": self._state[state_row]})
        held, _ = hold.get_latest(times, values)
        self._state[state_row] = held[-1]
        return held

    def _mask_unchanged(self, held: Float32Array, is_repeated: BoolArray) -> Float32Array:
        previous = np.concatenate([self._state[_EMITTED, None], held])
        self._state[_EMITTED] = previous[-1]
        return np.where((held != previous[:-1]) | is_repeated[:, None], held, np.float32(np.nan))

    def _detect_level_changes(
        self, times: Float64Array, held: Float32Array, is_tick: BoolArray
    ) -> Float32Array:
        """Return 1 where a sensor's rise passes its threshold, -1 at the first tick below it, and else 0."""
        grid = np.concatenate([self._state[_FIRST_TICK:], held[is_tick]])
        self._state[_FIRST_TICK:] = grid[-RISE_TICK_COUNT:]
        minima = np.fmin.reduce(sliding_window_view(grid, RISE_TICK_COUNT, axis=0), axis=2)
        rises, days = held - minima[np.cumsum(is_tick)], times // DAY_S
        is_high = np.empty(held.shape, bool)
        for start, stop in pairwise([0, *(np.flatnonzero(np.diff(days)) + 1).tolist(), len(days)]):
            if days[start] != self._times.day:
                self._start_day(float(days[start]))
            is_high[start:stop] = rises[start:stop] > self._thresholds
            self._state[_DAILY_RISE] = np.fmax(self._state[_DAILY_RISE], np.fmax.reduce(rises[start:stop]))
        initial = np.nan_to_num(self._state[_IS_HIGH, None])
        levels = np.where(is_high | is_tick[:, None], is_high, np.float32(np.nan))
        return np.diff(np.nan_to_num(self._hold_values(_IS_HIGH, times, levels)), axis=0, prepend=initial)

    def _start_day(self, day: float) -> None:
        for sensor in self._sensors:
            rise = float(self._state[_DAILY_RISE, sensor.column])
            sensor.model.add_daily_rise(rise, sensor.min_rise, day * DAY_S)
        self._state[_DAILY_RISE], self._times.day = np.nan, day
        self._update_thresholds()

    def _update_thresholds(self) -> None:
        for sensor in self._sensors:
            self._thresholds[sensor.column] = sensor.model.compute_threshold(sensor.min_rise)

    def _find_usage_events(
        self, times: Float64Array, changes: Float32Array, is_on: BoolArray, has_event: BoolArray
    ) -> Iterator[tuple[int, int, bool]]:
        """Yield each event's row, output column and state. An event in another room ends a use."""
        last_events = np.maximum.accumulate(np.where(has_event, times, self._times.last_event))
        self._times.last_event = float(last_events[-1])
        has_changes, on_rows = changes.any(axis=0).tolist(), np.flatnonzero(is_on.any(axis=1))
        for column, sensor in enumerate(self._sensors, len(self._input_channels)):
            model = sensor.model
            if not (has_changes[sensor.column] or (model.is_attended and len(on_rows))):
                continue
            change_rows = np.flatnonzero(changes[:, sensor.column])
            exit_rows = on_rows[is_on[on_rows][:, sensor.is_elsewhere].any(axis=1)]
            # Only the first such event after each change can have an effect.
            firsts = exit_rows.searchsorted(np.append(-1, change_rows), "right")
            firsts = firsts[firsts < len(exit_rows)]
            first_exit_rows = exit_rows[firsts]
            for row in np.union1d(change_rows, first_exit_rows).tolist():
                was_in_use, time, change = model.is_in_use, float(times[row]), changes[row, sensor.column]
                if change > 0:
                    model.process_rise(time, time - float(last_events[row]), sensor.is_manual)
                elif change < 0:
                    model.process_fall(time)
                else:
                    model.end_attendance()
                if model.is_in_use != was_in_use:
                    yield row, column, model.is_in_use
