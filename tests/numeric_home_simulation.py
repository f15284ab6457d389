"""A simulated home in which only numeric sensors tell cooking from eating, and showering from grooming."""

import numpy as np

from teasense import Channel, Readings
from teasense.core.labels import Span

START_TIME, DAY_S = 1_704_067_200.0, 86_400
MOTION_ROOMS = ("Bedroom", "Bathroom", "Kitchen", "Lounge", "Entrance")
CHANNELS = (
    *(Channel(f"{room.lower()}_motion", binary=True, room=room) for room in MOTION_ROOMS),
    Channel("stove_power", unit="W", room="Kitchen"),
    Channel("plug_1_power", unit="W", room="Kitchen"),  # A fridge.
    Channel("plug_2_power", unit="W", room="Lounge"),  # A television.
    Channel("bathroom_humidity", unit="%", room="Bathroom"),
    Channel("lounge_illuminance", unit="lx", room="Lounge"),
)
ROOMS = {"shower": "Bathroom", "groom": "Bathroom", "cook": "Kitchen", "eat": "Kitchen"}
ROOMS |= {"watch": "Lounge", "read": "Lounge", "sleep": "Bedroom", "out": "Entrance"}
PAIRS = (("shower", "groom"), ("cook", "eat"), ("watch", "read"))


def simulate_spans(day_count, rng):
    """Each pair comes in random order, so the time of day does not identify its members."""
    spans, time = [], START_TIME
    for day in range(day_count):
        for name, end_hour in (("sleep", 7), ("out", 17)):
            spans.append(
                Span(time, time := START_TIME + day * DAY_S + rng.normal(end_hour, 0.3) * 3600, name)
            )
            for pair, minutes in zip(PAIRS, (10, 20, 60), strict=True):
                for member in rng.permutation(pair).tolist():
                    spans.append(Span(time, time := time + 60 * minutes * rng.uniform(0.7, 1.3), member))
    return spans


def simulate_numeric_home(day_count=8, seed=0, period_s=20):
    """Return the readings and the true spans. Numeric sensors report changes, every `period_s` at most."""
    rng = np.random.default_rng(seed)
    spans, parts = simulate_spans(day_count, rng), []
    for span in spans:
        times = np.linspace(span.start + 1, span.end - 9, int((span.end - span.start) / 150) + 2)
        for time in times[[0, -1]] if span.context in ("sleep", "out") else times:
            parts.append(([time, time + 5], MOTION_ROOMS.index(ROOMS[span.context]), [1, 0]))
    grid = np.arange(START_TIME + 3, spans[-1].end, period_s)
    names = np.array([span.context for span in spans])[np.searchsorted([span.end for span in spans], grid)]
    kernel = np.exp(-np.arange(0, 7200, period_s) / 900) * period_s / 900
    steam = np.convolve(names == "shower", kernel)[: len(grid)]
    signals = (
        (names == "cook") * (grid % 120 < 90) * rng.normal(1800, 30, len(grid)),
        (grid % 2900 < 1000) * rng.normal(90, 3, len(grid)) + 1,
        (names == "watch") * rng.normal(70, 5, len(grid)) + 1,
        50 + 6 * np.sin(grid / 50_000) + 60 * steam + rng.normal(0, 0.3, len(grid)),
        np.maximum(0, -np.cos(grid * 2 * np.pi / DAY_S)) * rng.uniform(300, 900, len(grid)),
    )
    for column, signal in enumerate(np.round(signals), len(MOTION_ROOMS)):
        is_change = np.diff(signal, prepend=-1) != 0
        parts.append((grid[is_change], column, signal[is_change]))
    times, values = (np.concatenate([part[index] for part in parts]) for index in (0, 2))
    columns = np.concatenate([np.full(len(part[0]), part[1]) for part in parts])
    matrix = np.full((len(times), len(CHANNELS)), np.nan)
    matrix[np.arange(len(times)), columns] = values
    order = np.argsort(times, kind="stable")
    return Readings.of(CHANNELS, times[order].round(), matrix[order]), spans


def select_channels(readings, channels):
    selected = readings.with_channels(tuple(channels))
    rows = np.isfinite(selected.values).any(axis=1)
    return Readings(selected.channels, selected.times[rows], selected.values[rows])
