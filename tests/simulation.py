"""Small simulated recordings, and helpers that feed them to a recogniser."""

import subprocess
import sys
from itertools import pairwise

import numpy as np

from teasense import Channel, Clock, Decisions, Readings
from teasense.core.source import SkippedInput, SourceMetadata

RATE_HZ = 50
CHANNEL_NAMES = ("acc_x", "acc_y", "acc_z", "light")
# Each context's gravity, step frequency in hertz, step amplitude and light.
SCENES = {
    "desk": ((0, 0, 1), 0, 0, 300),
    "walk": ((0, 1, 0), 2, 0.4, 320),
    "run": ((0, 1, 0), 3, 1.2, 310),
    "bed": ((1, 0, 0), 0, 0, 5),
}


def simulate_readings(visits, seed=0, start=0.0, names=CHANNEL_NAMES):
    """Return readings for (context, seconds) `visits`. A name that is not in NAMES is a noise channel."""
    rng = np.random.default_rng(seed)
    parts = []
    for context, seconds in visits:
        gravity, step_hz, amplitude, light = SCENES[context]
        phase = 2 * np.pi * step_hz * np.arange(seconds * RATE_HZ) / RATE_HZ + rng.uniform(0, 6)
        signals = {n: gravity[i] + amplitude * np.sin(phase + i) for i, n in enumerate(CHANNEL_NAMES[:3])}
        signals["light"] = np.full(len(phase), light)
        parts.append(np.column_stack([signals.get(name, 0 * phase) for name in names]))
    values = np.vstack(parts)
    values += rng.normal(size=values.shape) * [2 if name == "light" else 0.02 for name in names]
    times = start + np.arange(len(values)) / RATE_HZ
    return Readings.of(
        [Channel(name, RATE_HZ) for name in names], times, values, start + len(values) / RATE_HZ
    )


def replace_readings(readings, times=None, values=None):
    times = readings.times if times is None else times
    return Readings.of(
        readings.channels, times, readings.values if values is None else values, readings.until
    )


def split_blocks(readings, cuts):
    edges = [0, *sorted(cuts), len(readings)]
    yield from (readings[first:stop] for first, stop in pairwise(edges))
    yield Readings.of(readings.channels, [], [], readings.until)


class BlockSource:
    """A source that yields `blocks` of readings."""

    def __init__(self, blocks, clock=None, metadata=None):
        self.clock, self.metadata = clock or Clock(), metadata or SourceMetadata()
        self.skipped = SkippedInput()
        self._blocks = list(blocks)

    def __iter__(self):
        return iter(self._blocks)


def feed_all(recogniser, parts):
    return list(Decisions.concatenate([recogniser.feed(part) for part in parts]))


def teach_contexts(recogniser, contexts=("desk", "walk", "run"), **options):
    recogniser.begin()
    recogniser.feed(simulate_readings([(context, 15) for context in contexts], **options))
    for index, context in enumerate(contexts):
        recogniser.label(context, 15 * index + 2, 15 * index + 12)


def measure_accuracy(recogniser, contexts=("run", "desk", "walk"), **options):
    """Return the fraction of a new recording's seconds that are classified correctly."""
    recogniser.begin()
    predicted = recogniser.feed(
        simulate_readings([(context, 20) for context in contexts], seed=9, **options)
    ).contexts
    return np.mean(np.array(predicted) == np.repeat(contexts, 20))


def write_csv(path, readings):
    header = ",".join(["time", *(channel.name for channel in readings.channels)])
    np.savetxt(
        path, np.column_stack([readings.times, readings.values]), "%.4f", ",", header=header, comments=""
    )
    return path


def run_teasense(*arguments, expected_status=0, **options):
    """Run the command in a subprocess; assert exit status `code` and that there is no traceback."""
    command = [sys.executable, "-m", "teasense", *map(str, arguments)]
    result = subprocess.run(command, capture_output=True, encoding="utf-8", **options)
    assert "Traceback" not in result.stderr, result.stderr
    assert result.returncode == expected_status, result.stderr
    return result
