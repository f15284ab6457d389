"""Algorithm 1 of Chen, Diethe and Flach (2016): cut at a change of room, once longer than a threshold."""

import math
from bisect import bisect_right

import numpy as np

from teasense.core.discontinuities import split_at_gaps
from teasense.core.readings import Float64Array, Int32Array

THRESHOLD_S = 40.0  # The paper's value.


class DocumentCutter:
    """The online algorithm. It also cuts a document after `max_duration_s`, which bounds the latency."""

    def __init__(self, threshold_s: float = THRESHOLD_S, max_duration_s: float = math.inf) -> None:
        self._threshold_s, self._max_duration_s = threshold_s, max_duration_s
        self._start = self._last_time = math.nan
        self._room = -1

    def feed(self, times: Float64Array, rooms: Int32Array) -> list[int]:
        """Return the indices of the events that start a document."""
        if not len(times):
            return []
        cuts = []
        if math.isnan(self._start):
            cuts, self._start, self._last_time, self._room = [0], times[0], times[0], rooms[0]
        room_changes = np.flatnonzero(np.diff(rooms, prepend=self._room))
        exit_times = np.append(self._last_time, times)[room_changes].tolist()  # Last event in each room.
        candidates = [*room_changes.tolist(), len(times)]
        while True:
            cut = candidates[bisect_right(exit_times, self._start + self._threshold_s)]
            if self._max_duration_s < math.inf:
                cut = min(cut, int(np.searchsorted(times, self._start + self._max_duration_s, side="right")))
            if cut == len(times):
                break
            cuts.append(cut)
            self._start = float(times[cut])
        self._last_time, self._room = times[-1], rooms[-1]
        return cuts


def cut_documents(times: Float64Array, rooms: Int32Array, threshold_s: float = THRESHOLD_S) -> Int32Array:
    """Return each event's document index. No document crosses a gap or a clock jump.

    As in the paper, a final document no longer than `threshold_s` is merged into the previous one.
    """
    cuts: list[int] = []
    for part in split_at_gaps(times):
        part_cuts = DocumentCutter(threshold_s).feed(times[part], rooms[part])
        if len(part_cuts) > 1 and times[part][-1] - times[part][part_cuts[-1]] <= threshold_s:
            part_cuts.pop()
        cuts += [part.start + cut for cut in part_cuts]
    return np.repeat(np.arange(len(cuts), dtype=np.int32), np.diff(cuts, append=len(times)))
