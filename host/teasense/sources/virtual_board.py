"""The virtual board: the firmware's own code under CPython, with simulated sensors and a simulated clock."""

import math
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate, chain, cycle

from teasense.core.clock import Clock
from teasense.core.errors import TeasenseError
from teasense.core.labels import Span
from teasense.core.readings import Readings
from teasense.core.source import SkippedInput, SourceMetadata
from teasense.protocol.link import KEEP_ALIVE_S, STREAM_COMMAND, Link
from teasense.protocol.timing import SECOND_US
from teasense.sources.simulated_sensors import CONTEXTS, TICK_HZ, create_simulated_sensors, get_scene
from teasense_board.board import Board
from teasense_board.link import HostLink
from teasense_board.sensors import Sensor

DEFAULT_VISITS = tuple((context, 30.0) for context in CONTEXTS)
_CLOCK_RANGE_US = 1 << 30  # As on a real board, where it wraps every 18 minutes.
_BATCH_S = 10  # Simulated at a time: short enough for a progress bar to move.
_POLL_INTERVAL_S = 0.02  # A fifth of the time between frames.


class FirmwareSimulator:
    """Runs the firmware in simulated time, and acts as its clock and its serial port."""

    def __init__(
        self,
        sensors: list[Sensor],
        on_context: Callable[[str], object] | None = None,
        directory: str | None = None,
    ) -> None:
        self.now_us = 0
        self._last_step_us = 0
        self._input: deque[int] = deque()
        self._output: list[tuple[bytes, float]] = []
        self.board = Board(sensors, self, self, HostLink, on_context, directory)

    def send_input(self, data: bytes) -> None:
        self._input.extend(data)

    def run_until(self, end_us: int) -> list[tuple[bytes, float]]:
        """Run up to but not including `end_us`. Return the board's writes as (data, seconds) pairs."""
        while self.now_us < end_us:
            self._last_step_us = self.now_us
            wait_us = self.board.step()
            self.now_us += wait_us
        output, self._output = self._output, []
        return output

    def stop(self) -> list[tuple[bytes, float]]:
        """Stop the stream before the next tick, and return the writes of the buffered samples."""
        self.board.stop_stream()
        return [(data, self._last_step_us / SECOND_US) for data, _ in self.run_until(self.now_us)]

    def ticks_us(self) -> int:
        return self.now_us % _CLOCK_RANGE_US

    def read_byte(self) -> int:
        return self._input.popleft() if self._input else -1

    def write(self, data: bytes | bytearray | memoryview, /) -> None:
        self._output.append((bytes(data), self.now_us / SECOND_US))


def _convert_to_ticks(visits: Sequence[tuple[str, float]]) -> list[tuple[str, int]]:
    if not visits:
        raise TeasenseError("the virtual board needs at least one visit")
    for context, seconds in visits:
        get_scene(context)
        if not 1 / TICK_HZ <= seconds < math.inf:
            raise TeasenseError(f"a visit lasts at least {1 / TICK_HZ} seconds, not {seconds}")
    return [(context, round(seconds * TICK_HZ)) for context, seconds in visits]


class VirtualBoard:
    """A source that simulates `visits`, a sequence of (context, seconds), at full speed."""

    def __init__(self, visits: Sequence[tuple[str, float]] = DEFAULT_VISITS, seed: int = 0) -> None:
        self.clock = Clock()
        self.skipped = SkippedInput()
        self.metadata = SourceMetadata()
        self.progress = 0.0
        self._visits = _convert_to_ticks(visits)
        self._seed = seed
        ends = list(accumulate(ticks for _, ticks in self._visits))
        self._end_us = ends[-1] * SECOND_US // TICK_HZ
        self.truth = [
            Span((end - ticks) / TICK_HZ, end / TICK_HZ, context)
            for (context, ticks), end in zip(self._visits, ends, strict=True)
        ]

    def generate_reads(self) -> Iterator[tuple[bytes, float]]:
        """Return the board's output as (data, arrival time) pairs, as a host would record it."""
        return chain.from_iterable(self._generate_read_batches())

    def __iter__(self) -> Iterator[Readings]:
        link = Link(self.skipped)
        for batch in self._generate_read_batches():
            yield from link.receive_reads(batch)

    def _generate_read_batches(self) -> Iterator[list[tuple[bytes, float]]]:
        firmware = FirmwareSimulator(create_simulated_sensors(self._visits, self._seed))
        step_us = round(KEEP_ALIVE_S * SECOND_US)
        batch = []
        for start_us in range(0, self._end_us, step_us):
            end_us = min(start_us + step_us, self._end_us)
            firmware.send_input(STREAM_COMMAND)
            batch += firmware.run_until(end_us)
            if end_us == self._end_us:
                batch += firmware.stop()
            if end_us == self._end_us or end_us % (_BATCH_S * SECOND_US) == 0:
                self.progress = end_us / self._end_us
                yield batch
                batch = []


class VirtualPort:
    """A serial port to the virtual board, which repeats `visits` indefinitely in real time."""

    def __init__(self, visits: Sequence[tuple[str, float]] = DEFAULT_VISITS, seed: int = 0) -> None:
        self._firmware = FirmwareSimulator(create_simulated_sensors(cycle(_convert_to_ticks(visits)), seed))
        self._start_time = time.monotonic()

    def read(self) -> bytes:
        """Sleep briefly, and return the bytes that the board has sent, which may be none."""
        time.sleep(_POLL_INTERVAL_S)
        writes = self._firmware.run_until(round((time.monotonic() - self._start_time) * SECOND_US))
        return b"".join(data for data, _ in writes)

    def write(self, data: bytes) -> None:
        self._firmware.send_input(data)

    def close(self) -> None:
        """Do nothing: the port holds no resources."""
