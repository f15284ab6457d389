"""Merges the readings of several sources into one stream in order of time."""

import math
from collections import deque
from dataclasses import dataclass, field, replace

import numpy as np

from teasense.core.readings import Channel, Readings


@dataclass
class _Input:
    channels: tuple[Channel, ...] = ()
    blocks: deque[Readings] = field(default_factory=deque)
    until: float = -math.inf  # No later block of this source has an earlier reading.


class StreamMerger:
    """The stream's columns are those of each source in turn. A source that drops out keeps its columns."""

    def __init__(self, source_count: int) -> None:
        self.inputs = [_Input() for _ in range(source_count)]
        self.channels: tuple[Channel, ...] = ()
        self.released_until = -math.inf

    @property
    def latest_time(self) -> float:
        return max(item.until for item in self.inputs)

    def add_readings(self, index: int, readings: Readings) -> None:
        """Buffer a block of source `index`. A reading from before `released_until` gets that time."""
        item = self.inputs[index]
        if readings.channels != item.channels:
            item.channels = readings.channels
            item.blocks = deque(block.with_channels(item.channels) for block in item.blocks)
            self.channels = tuple(channel for other in self.inputs for channel in other.channels)
        if len(readings):
            times = np.maximum.accumulate(np.maximum(readings.times, self.released_until))
            if item.blocks:
                times = np.maximum(times, item.blocks[-1].times[-1])
            item.blocks.append(replace(readings, times=times))
            item.until = max(item.until, float(times[-1]))
        item.until = max(item.until, readings.until)

    def count_rows(self, index: int) -> int:
        return sum(map(len, self.inputs[index].blocks))

    def release_readings(self, until: float) -> Readings:
        """Remove and return the buffered rows up to and including the time `until`."""
        self.released_until = until = max(until, self.released_until)
        parts: list[tuple[int, Readings]] = []
        column = 0
        for item in self.inputs:
            while item.blocks and item.blocks[0].times[0] <= until:
                block = item.blocks.popleft()
                if (row_count := int(block.times.searchsorted(until, "right"))) < len(block):
                    item.blocks.appendleft(block[row_count:])
                parts.append((column, block[:row_count]))
            column += len(item.channels)
        times = np.concatenate([np.empty(0), *(block.times for _, block in parts)])
        values, row = np.full((len(times), len(self.channels)), np.nan, np.float32), 0
        for column, block in parts:
            values[row : row + len(block), column : column + len(block.channels)] = block.values
            row += len(block)
        order = times.argsort(kind="stable") if len(parts) > 1 else slice(None)
        return Readings(self.channels, times[order], values[order], until)

    def restart(self) -> None:
        """Accept earlier times again. Call it with nothing buffered."""
        self.released_until = -math.inf
        for item in self.inputs:
            item.until = -math.inf
