"""Reads from the history the earlier events on which a home's cues depend."""

from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from teasense.core.readings import Readings
from teasense.cues.events import MAX_SILENCE_S
from teasense.storage.history import History

MAX_BUFFERED_VALUE_COUNT = 1 << 18


class _Result(NamedTuple):
    key: tuple[int, int]  # the history's version and the recording's id
    end: float
    events: Readings


# Consecutive labels read nearly the same day, so each search resumes from the result of the previous one.
_previous_results: WeakKeyDictionary[History[Readings], _Result] = WeakKeyDictionary()


def find_last_event_rows(readings: Readings) -> NDArray[np.intp]:
    """Return the sorted indices of the rows that hold a sensor's last event."""
    if not len(readings):
        return np.empty(0, np.intp)
    has_event = np.isfinite(readings.values[::-1].T, order="C")  # An argmax along rows stops at the first.
    offsets = has_event.argmax(axis=1)
    offsets = offsets[has_event[np.arange(len(offsets)), offsets]]
    return np.array(sorted({*(len(readings) - 1 - offsets).tolist()}), np.intp)


def read_last_events(history: History[Readings], recording_id: int, end: float) -> list[Readings]:
    """Return the row of each sensor's last event in the day before `end`, in bounded memory."""
    start, blocks, value_count = end - MAX_SILENCE_S, list[Readings](), 0
    read_start, previous = start, _previous_results.get(history)
    if previous and previous.key == (history.version, recording_id) and previous.end <= end:
        blocks = [previous.events[int(previous.events.times.searchsorted(start)) :]]
        read_start = max(start, float(previous.events.times[-1]))
    for block in history.read_range(recording_id, read_start, end):
        blocks.append(block)
        value_count += block.values.size
        if value_count > MAX_BUFFERED_VALUE_COUNT:
            blocks, value_count = _select_last_events(blocks), 0
    if blocks := _select_last_events(blocks):
        _previous_results[history] = _Result((history.version, recording_id), end, blocks[0])
    return blocks


def _select_last_events(blocks: list[Readings]) -> list[Readings]:
    if not blocks:
        return []
    channels = blocks[-1].channels
    times = np.concatenate([block.times for block in blocks])
    values = np.concatenate([block.with_channels(channels).values for block in blocks])
    rows = find_last_event_rows(Readings(channels, times, values))
    return [Readings(channels, times[rows], values[rows])] if len(rows) else []
