"""Cue extraction against NumPy's mean and variance, on simulated readings, in bulk and in 1 s blocks."""

from collections.abc import Iterator

import numpy as np

from teasense import Channel, Clock, Readings
from teasense.cues import create_extractor

from .harness import RateComparison, measure_rate

MOTION_CHANNEL_NAMES = ("acc_x", "acc_y", "acc_z", "gyro_x", "gyro_y", "gyro_z")
SIZES = ((3, 50), (8, 100), (32, 1000))  # (channel count, rate in Hz)
DURATION_S = 300


def run_benchmarks() -> Iterator[RateComparison]:
    for channel_count, rate_hz in SIZES:
        yield _compare_extraction(channel_count, rate_hz, DURATION_S)
    yield _compare_extraction(8, 100, 1)


def _compare_extraction(channel_count: int, rate_hz: int, block_s: int) -> RateComparison:
    names = [*MOTION_CHANNEL_NAMES, *(f"probe {index} level" for index in range(channel_count))][
        :channel_count
    ]
    channels = tuple(Channel(name, rate_hz) for name in names)
    values = np.random.default_rng(0).standard_normal((DURATION_S * rate_hz, channel_count), np.float32)
    readings, block_row_count = (
        Readings.of(channels, np.arange(len(values)) / rate_hz, values),
        block_s * rate_hz,
    )
    blocks = [readings[start : start + block_row_count] for start in range(0, len(values), block_row_count)]

    def run_teasense() -> None:
        extractor = create_extractor(channels, Clock())
        for block in blocks:
            extractor.feed(block)

    def run_numpy() -> None:
        for block in blocks:
            windows = block.values.reshape(-1, rate_hz, channel_count)
            np.hstack([windows.mean(axis=1), windows.var(axis=1)])

    note = f"{len(create_extractor(channels, Clock()).layout.cues)} cues against {2 * channel_count}"
    title = f"Cues of {channel_count} × {rate_hz} Hz, blocks of {block_s} s"
    return RateComparison(
        title,
        "windows",
        measure_rate(run_teasense, DURATION_S),
        {"NumPy": measure_rate(run_numpy, DURATION_S)},
        note,
    )
