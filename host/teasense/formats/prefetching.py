"""Reads a file's next block on another thread. Parsing releases the GIL, so it overlaps with learning."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from copy import copy

from teasense.core.clock import Clock
from teasense.core.labels import ProfileCommand
from teasense.core.readings import Readings
from teasense.core.source import SkippedInput, Source, SourceMetadata


class PrefetchingSource:
    """A `Source` with the items of `source`."""

    def __init__(self, source: Source) -> None:
        self._source = source

    @property
    def clock(self) -> Clock:
        return self._source.clock

    @property
    def skipped(self) -> SkippedInput:
        return self._source.skipped

    @property
    def metadata(self) -> SourceMetadata:
        return self._source.metadata

    @property
    def progress(self) -> float:
        return self._source.progress

    def __copy__(self) -> Source:
        """Return a copy of the wrapped source, whose `skipped` can be replaced."""
        return copy(self._source)

    def __iter__(self) -> Iterator[Readings | ProfileCommand]:
        items = iter(self._source)
        with ThreadPoolExecutor(1) as executor:
            pending = executor.submit(next, items, None)
            while (item := pending.result()) is not None:
                pending = executor.submit(next, items, None)
                yield item
