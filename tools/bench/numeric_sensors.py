"""Resampling and usage detection for simulated power meters that report every second."""

from collections.abc import Iterator

import numpy as np

from teasense import Channel, Readings
from teasense.cues.numeric_stage import NumericStage

from .harness import RateComparison, measure_rate

READING_COUNT, METER_COUNT = 100_000, 4


def simulate_meters(reading_count: int) -> Readings:
    channels = [Channel(f"plug_{index}_power", unit="W", room="Kitchen") for index in range(METER_COUNT)]
    times = np.arange(reading_count // METER_COUNT, dtype=float)
    noise = np.random.default_rng(0).normal(0, 2, (len(times), METER_COUNT))
    return Readings.of(channels, times, noise + 90 * (times[:, None] % 2900 < 1000))


def measure_stage(reading_count: int) -> float:
    readings = simulate_meters(reading_count)
    return measure_rate(lambda: NumericStage().convert_readings(readings), reading_count, 2)


def run_benchmarks() -> Iterator[RateComparison]:
    """No peer library does this job."""
    small_rate, large_rate = measure_stage(READING_COUNT), measure_stage(10 * READING_COUNT)
    yield RateComparison("numeric sensors", "readings", large_rate, {"teasense at 1/10 size": small_rate})
