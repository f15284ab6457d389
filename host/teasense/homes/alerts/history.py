"""A bounded table of past intervals, from which a rule learns its limits."""

import numpy as np
from numpy.typing import ArrayLike

from teasense.core.clock import DAY_S
from teasense.core.readings import Float64Array
from teasense.homes.alerts.parameters import HISTORY_DAYS, MAX_HISTORY_ROWS

DAY, START, DURATION, SENSOR, WORD = range(5)  # Columns. START is a time of day, in seconds.
_COLUMN_COUNT = 5


class History:
    """`rows` holds whole numbers, oldest first. Raise ValueError if `rows` is not such a table."""

    def __init__(self, rows: ArrayLike = ()) -> None:
        self.rows: Float64Array = np.array(rows, np.float64).reshape(-1, _COLUMN_COUNT)
        if not (np.isfinite(self.rows) & (self.rows >= 0)).all():
            raise ValueError("rows must be finite and non-negative")

    def append(self, day: int, wall_s: float, duration_s: float, sensor: int = 0, word: int = 0) -> None:
        first = max(
            int(self.rows[:, DAY].searchsorted(day - HISTORY_DAYS)), len(self.rows) + 1 - MAX_HISTORY_ROWS
        )
        row = day, int(wall_s % DAY_S), max(0, int(duration_s)), sensor, word
        self.rows = np.concatenate((self.rows[first:], [row]))

    def get_longest_s(self) -> float:
        return float(self.rows[:, DURATION].max(initial=0))

    def compute_time_distances(self, wall_s: float) -> Float64Array:
        """Return the circular seconds between each row's start and the time of day of `wall_s`."""
        distances_s = np.abs(self.rows[:, START] - wall_s % DAY_S)
        return np.minimum(distances_s, DAY_S - distances_s)
