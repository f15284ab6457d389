"""The recogniser's output."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from teasense.core.clock import Clock
from teasense.core.readings import Float32Array, Float64Array, Int32Array

if TYPE_CHECKING:
    import pandas as pd


class Decision(NamedTuple):
    time: float  # the end of its window, in seconds on the recording's clock
    context: str
    confidence: float


@dataclass(frozen=True, eq=False)
class Decisions:
    """A block of decisions. `context_indices` index `names`, whose first entry is `unknown`."""

    names: tuple[str, ...]
    times: Float64Array
    context_indices: Int32Array
    confidences: Float32Array
    novelties: Float32Array  # above 1 for a window unlike every context; NaN without contexts or readings

    @property
    def contexts(self) -> list[str]:
        return list(np.array(self.names, object)[self.context_indices].tolist())

    @classmethod
    def create_empty(cls, names: tuple[str, ...]) -> Decisions:
        return cls(
            names, np.empty(0), np.empty(0, np.int32), np.empty(0, np.float32), np.empty(0, np.float32)
        )

    @classmethod
    def concatenate(cls, blocks: Sequence[Decisions]) -> Decisions:
        """Concatenate one or more blocks, whose `names` may differ."""
        if len(blocks) == 1:
            return blocks[0]
        if any(block.names != blocks[0].names for block in blocks):
            names = tuple(dict.fromkeys(name for block in blocks for name in block.names))
            blocks = [block._reindex(names) for block in blocks]
        columns = zip(*(block._get_columns() for block in blocks), strict=True)
        return cls(blocks[0].names, *map(np.concatenate, columns))

    def _reindex(self, names: tuple[str, ...]) -> Decisions:
        indices = np.array([names.index(name) for name in self.names], np.int32)
        return replace(self, names=names, context_indices=indices[self.context_indices])

    def to_dataframe(self, clock: Clock | None = None) -> pd.DataFrame:
        """Return the columns `time`, `context`, `confidence` and `novelty`. It needs pandas.

        Times are seconds, or UTC datetimes if `clock` is dated.
        """
        import pandas as pd

        is_dated = clock is not None and clock.dated
        times = pd.to_datetime(np.rint(self.times * 1e6), unit="us", utc=True) if is_dated else self.times
        contexts = np.array(self.names, object)[self.context_indices]
        return pd.DataFrame(
            {"time": times, "context": contexts, "confidence": self.confidences, "novelty": self.novelties}
        )

    def insert_unknown(self, times: Float64Array) -> Decisions:
        """Return a copy with an `unknown` decision of confidence 0 at each of the sorted `times`."""
        if not len(times):
            return self
        indices = np.searchsorted(self.times, times, side="right")
        pairs: Iterator[tuple[np.ndarray, ArrayLike]] = zip(
            self._get_columns(), (times, 0, 0, np.nan), strict=True
        )
        return Decisions(self.names, *(np.insert(column, indices, value) for column, value in pairs))

    def _get_columns(self) -> tuple[np.ndarray, ...]:
        return self.times, self.context_indices, self.confidences, self.novelties

    def __getitem__(self, row: int) -> Decision:
        return Decision(
            float(self.times[row]), self.names[self.context_indices[row]], float(self.confidences[row])
        )

    def __len__(self) -> int:
        return len(self.times)

    def __iter__(self) -> Iterator[Decision]:
        return map(Decision, self.times.tolist(), self.contexts, self.confidences.tolist(), strict=True)
