"""CPU timing, and the row types of the benchmark table."""

import math
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

TEASENSE_EXECUTABLE = Path(sys.executable).with_name("teasense")
REPEAT_COUNT = 5
MIN_CPU_S = 0.05  # Several ticks of the coarsest process clock (16 ms on Windows).


@dataclass(frozen=True)
class RateComparison:
    """Rates in `unit`s per second of CPU: higher is better."""

    name: str
    unit: str
    teasense_rate: float
    peer_rates: Mapping[str, float]
    note: str = ""

    def format_cells(self) -> tuple[str, ...]:
        teasense_cell = f"{_format_si(self.teasense_rate)} {self.unit}/s"
        if not self.peer_rates:
            return self.name, teasense_cell, "", "", self.note
        peer_name, peer_rate = max(self.peer_rates.items(), key=lambda item: item[1])
        return (
            self.name,
            teasense_cell,
            f"{_format_si(peer_rate)} {peer_name}",
            f"{self.teasense_rate / peer_rate:.2f}",
            self.note,
        )


@dataclass(frozen=True)
class Measurement:
    """A result that is not a rate."""

    name: str
    note: str

    def format_cells(self) -> tuple[str, ...]:
        return self.name, "", "", "", self.note


def measure_rate(
    function: Callable[[], object], item_count: float, repeat_count: int = REPEAT_COUNT
) -> float:
    """Return the best of `repeat_count` rates, in items per CPU second. One call processes `item_count`.

    An untimed warm-up call excludes a peer's JIT compilation.
    """
    function()
    best_s = math.inf
    for _ in range(repeat_count):
        call_count, start_s = 0, time.process_time()
        while (elapsed_s := time.process_time() - start_s) < MIN_CPU_S:
            function()
            call_count += 1
        best_s = min(best_s, elapsed_s / call_count)
    return item_count / best_s


def measure_interleaved_rates(functions: Sequence[Callable[[], object]], item_count: float) -> list[float]:
    """Return each function's rate. Runs are interleaved, so that machine load affects all equally."""
    rounds = [
        [measure_rate(function, item_count, repeat_count=1) for function in functions]
        for _ in range(2 * REPEAT_COUNT)
    ]
    return list(map(max, zip(*rounds, strict=True)))


def _format_si(value: float) -> str:
    for scale, prefix in ((1e9, " G"), (1e6, " M"), (1e3, " k")):
        if value >= scale:
            return f"{value / scale:.4g}{prefix}"
    return f"{value:.4g}"
