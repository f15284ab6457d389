"""Runs the same samples through the host and through the firmware under CPython."""

import io
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from teasense import Channel, Clock, Readings, Recogniser
from teasense.cues import Windows, create_extractor
from teasense.learning.learner import Learner
from teasense.protocol.board_cues import create_firmware_cues
from teasense.protocol.hello import Hello
from teasense.recognition.replay import replay
from teasense_board import recogniser as firmware
from teasense_board.cues import Cues
from teasense_board.framing import MISSING_SAMPLE
from tools.quality.tasks import load_task
from tools.quality.variants import InMemorySource

Samples = NDArray[np.uint16]  # (tick, channel)
FRAME_TICKS = 10


def create_hello(
    names: Sequence[str], tick_hz: int, scales: Sequence[float], offsets: Sequence[float], *dividers: int
) -> Hello:
    dividers = dividers or (1,) * len(names)
    channels = tuple(Channel(name, tick_hz / divider) for name, divider in zip(names, dividers, strict=True))
    return Hello(0, "", tick_hz, channels, dividers, tuple(map(float, scales)), tuple(map(float, offsets)))


def compute_host_windows(hello: Hello, samples: Samples, ticks: NDArray[np.int64] | None = None) -> Windows:
    ticks = np.arange(len(samples)) if ticks is None else ticks
    is_sampled = (samples != MISSING_SAMPLE) & (ticks[:, None] % hello.dividers == 0)
    values = np.where(is_sampled, samples * np.array(hello.scales) + hello.offsets, np.nan)
    readings = Readings.of(hello.channels, ticks / hello.tick_hz, values, (ticks[-1] + 1) / hello.tick_hz)
    return create_extractor(hello.channels, Clock()).feed(readings)


def iterate_board_windows(
    cues: Cues, hello: Hello, samples: Samples, ticks: NDArray[np.int64] | None = None
) -> Iterator[Cues]:
    """Feed `samples` to `cues` in frames, and yield `cues` after each completed window."""
    ticks = np.arange(len(samples)) if ticks is None else ticks
    boundaries = np.flatnonzero((np.diff(ticks) > 1) | (np.arange(1, len(ticks)) % FRAME_TICKS == 0)) + 1
    for rows, frame_ticks in zip(np.split(samples, boundaries), np.split(ticks, boundaries), strict=True):
        frame = bytearray(rows[frame_ticks[:, None] % hello.dividers == 0].astype("<u2").tobytes())
        cues.add_frame(frame, 0, int(frame_ticks[0]), int(frame_ticks[0]), len(frame_ticks))
        while cues.busy:
            if cues.run_step():
                yield cues


def decide_on_board(model: bytes, hello: Hello, samples: Samples, is_frozen: bool = False) -> list[str]:
    """Return each window's context. With `is_frozen`, the supervisor counts no transitions."""
    cues = create_firmware_cues(hello)
    recogniser = firmware.Recogniser(io.BytesIO(model), cues)
    recogniser.supervisor.frozen = is_frozen
    return [
        recogniser.decide(cues.values, cues.after_gap) for _ in iterate_board_windows(cues, hello, samples)
    ]


@dataclass(frozen=True)
class Case:
    """A frozen learner, the windows that it was taught on, and another recording as a board's samples."""

    learner: Learner
    teach_windows: Windows
    hello: Hello
    samples: Samples


def load_case(task_directory: Path) -> Case:
    task = load_task(task_directory)
    with Recogniser() as recogniser:
        list(replay(recogniser, InMemorySource(task.teach), task.labels))
        learner = recogniser.learner
    learner.frozen = True
    hello = fit_hello([task.test])
    teach_windows = create_extractor(task.teach.channels, Clock()).feed(task.teach)
    return Case(learner, teach_windows, hello, quantise_readings(hello, task.test))


def fit_hello(recordings: Sequence[Readings]) -> Hello:
    """Give each triad the smallest power-of-two range that holds its readings, whatever their unit."""
    channels = recordings[0].channels
    peaks = np.max([np.nanmax(np.abs(readings.values), axis=0) for readings in recordings], axis=0)
    scales = 2 ** np.ceil(np.log2(peaks.reshape(-1, 3).max(axis=1).repeat(3).astype(float))) / 32768
    names = [channel.name for channel in channels]
    return create_hello(names, round(channels[0].rate_hz), scales.tolist(), (-32768 * scales).tolist())


def quantise_readings(hello: Hello, readings: Readings) -> Samples:
    samples = np.clip(((readings.values - hello.offsets) / hello.scales).round(), 0, MISSING_SAMPLE - 1)
    return np.asarray(np.nan_to_num(samples, nan=MISSING_SAMPLE), np.uint16)


def decide_on_host(case: Case) -> list[str]:
    return case.learner.decide(compute_host_windows(case.hello, case.samples)).contexts
