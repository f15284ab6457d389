"""A task is a directory with teach.csv.gz, teach.labels.csv, test.csv.gz and test.truth.csv."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from teasense import Channel, Clock, Readings, Span, open_recording, read_spans
from teasense.core.readings import Float64Array
from teasense.formats.label_file import ContextChanges
from teasense.recognition.evaluation import Evaluation, evaluate_decisions
from teasense.storage.history import merge_blocks

NOISE_CHANNEL_NAMES = ("hiss", "hum", "walk", "wander", "ramp", "slope", "murmur", "rumble")


@dataclass(frozen=True)
class Task:
    teach: Readings
    labels: list[Span]
    test: Readings
    truth: list[Span]
    teach_truth: Sequence[Span] = ()

    def evaluate_contexts(self, times: Float64Array, contexts: Sequence[str]) -> Evaluation:
        names, indices = np.unique(contexts, return_inverse=True)
        changes = ContextChanges(
            Clock(), times, indices.astype(np.int32), tuple(names.tolist()), float(times[-1])
        )
        return evaluate_decisions(changes, self.truth)


def load_task(directory: Path) -> Task:
    def read_recording(name: str) -> Readings:
        blocks = [item for item in open_recording(directory / name) if isinstance(item, Readings)]
        return replace(next(merge_blocks(blocks)), until=blocks[-1].until)

    labels, truth = (read_spans(directory / name, None) for name in ("teach.labels.csv", "test.truth.csv"))
    teach_truth = read_spans(path, None) if (path := directory / "teach.truth.csv").exists() else labels
    return Task(read_recording("teach.csv.gz"), labels, read_recording("test.csv.gz"), truth, teach_truth)


def load_task_sets(directories: Sequence[str]) -> dict[str, list[Task]]:
    """Return each directory's tasks by its name. Exit if one has none."""
    task_sets = {
        directory.name: [load_task(path.parent) for path in sorted(directory.rglob("teach.csv.gz"))]
        for directory in map(Path, directories)
    }
    if not task_sets or not all(task_sets.values()):
        sys.exit("give the directories of data sets, each of which holds TASK/teach.csv.gz")
    return task_sets


def add_noise_channels(task: Task) -> Task:
    """Add eight simulated channels: two each of white noise, random walk, ramp, and noise that drifts."""
    rng = np.random.default_rng(len(task.teach))

    def append_channels(readings: Readings) -> Readings:
        noise = rng.normal(size=(5, len(readings), 2))
        ramps = np.linspace(0, 3, len(readings))[:, None] * rng.normal(size=2) + rng.normal(size=2)
        drifting = noise[3] + 0.03 * noise[4].cumsum(axis=0)
        values = np.hstack(
            [readings.values, noise[0], noise[1].cumsum(axis=0), ramps + 0.05 * noise[2], drifting]
        )
        added = (Channel(name, readings.channels[0].rate_hz) for name in NOISE_CHANNEL_NAMES)
        return Readings.of([*readings.channels, *added], readings.times, values, readings.until)

    return replace(task, teach=append_channels(task.teach), test=append_channels(task.test))
