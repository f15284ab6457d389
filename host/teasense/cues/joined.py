"""Joins a home's cues to the windows of sampled channels, by sample and hold."""

from dataclasses import replace

import numpy as np

from teasense.cues.cue import Layout, Windows
from teasense.cues.events import TICK_S

# A connected home has a row at least every tick. This also allows for one late tick.
HOLD_TIMEOUT_S = 2.5 * TICK_S
# The other kinds describe how long ago something happened, or the time of day. Those differ between any two
# short labels, so they would outweigh the sampled channels.
JOINED_KINDS = frozenset({"state", "here"})


class WindowJoiner:
    """Caches the joined layout, because later stages compare layouts by identity."""

    def __init__(self) -> None:
        self._layouts: tuple[Layout, Layout, Layout] | None = None  # sampled, home and joined
        self._columns = np.empty(0, np.intp)

    def join_windows(self, windows: Windows, home_rows: Windows) -> Windows:
        """Append to each window the latest of the one or more `home_rows`, or NaN if that has timed out."""
        layout = self._get_layout(windows.layout, home_rows.layout)
        rows = np.maximum(home_rows.times.searchsorted(windows.times, "right") - 1, 0)
        held = home_rows.values.take(self._columns, axis=1)[rows]
        held[np.abs(windows.times - home_rows.times[rows]) > HOLD_TIMEOUT_S] = np.nan
        return replace(windows, layout=layout, values=np.concatenate([windows.values, held], axis=1))

    def _get_layout(self, sampled: Layout, home: Layout) -> Layout:
        if self._layouts is None or self._layouts[0] is not sampled or self._layouts[1] is not home:
            cues = {column: cue for column, cue in enumerate(home.cues) if cue.kind in JOINED_KINDS}
            self._columns = np.array(list(cues), np.intp)
            self._layouts = sampled, home, replace(sampled, cues=(*sampled.cues, *cues.values()))
        return self._layouts[2]
