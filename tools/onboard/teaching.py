"""Prints the recall of a board that is taught by `label NAME` alone, with no pushed model, beside the host's.

The whole firmware runs under CPython: its console takes the labels, and it is reset before the test.
"""

import argparse
import tempfile
from array import array
from pathlib import Path

import numpy as np

from teasense import Readings, Recogniser
from teasense.protocol.hello import Hello
from teasense.protocol.timing import SECOND_US
from teasense.recognition.replay import replay
from teasense.sources.virtual_board import FirmwareSimulator
from teasense_board.framing import MISSING_SAMPLE
from teasense_board.sensors import Channel, Sensor
from tools.quality.tasks import Task, load_task
from tools.quality.variants import InMemorySource

from .playback import fit_hello, quantise_readings

LABEL_S = 5
FIT_US = 800_000  # A fit pauses the sampling for about this long on the emulated Pico.
REPLY_S = 0.15  # The board polls its input ten times a second.


class ReplayBoard(FirmwareSimulator):
    """A board whose sensor plays `readings` from `start_s` on. A gap in them gives missing samples."""

    def __init__(self, hello: Hello, readings: Readings, directory: str, start_s: float = 0) -> None:
        ticks = np.round((readings.times - readings.times[0]) * hello.tick_hz).astype(int)
        samples = np.full((ticks[-1] + 1, len(hello.channels)), MISSING_SAMPLE, np.uint16)
        samples[ticks] = quantise_readings(hello, readings)
        self._samples, self._tick_hz = samples[round(start_s * hello.tick_hz) :], hello.tick_hz
        calibrations = zip(hello.channels, hello.scales, hello.offsets, strict=True)
        channels = [Channel(channel.name, "", scale, offset) for channel, scale, offset in calibrations]
        super().__init__([Sensor(channels, hello.tick_hz, self._read)], None, directory)

    def run_to(self, time_s: float) -> bytes:
        return b"".join(data for data, _ in self.run_until(round(time_s * SECOND_US)))

    def _read(self, samples: array[int], offset: int) -> bool:
        tick = round(self.now_us * self._tick_hz / SECOND_US)
        row = self._samples[min(tick, len(self._samples) - 1)].tolist()
        samples[offset : offset + len(row)] = array("H", row)
        return MISSING_SAMPLE in row


def measure_board_recall(task: Task, is_single_label: bool) -> float:
    """Give a label every 5 s of each labelled span, or with `is_single_label` only at its end."""
    hello = fit_hello([task.teach, task.test])
    with tempfile.TemporaryDirectory() as directory:
        for span in task.labels:
            board = ReplayBoard(hello, task.teach, directory, span.start - task.teach.times[0])
            ends_s = range(LABEL_S, round(span.end - span.start) + 1, LABEL_S)
            for end_s in ends_s[-1:] if is_single_label else ends_s:
                board.run_to(end_s + REPLY_S)
                board.send_input(f"label {span.context}\n".encode())
                if not (reply := board.run_to(end_s + 2 * REPLY_S)).startswith(b"ok label"):
                    raise SystemExit(f"the board refused the label {span.context!r}: {reply!r}")
                board.now_us += FIT_US
        board = ReplayBoard(hello, task.test, directory)
        times = np.arange(1, task.test.times[-1] - task.test.times[0])
        contexts = []
        for time_s in times:
            board.run_to(time_s + REPLY_S)
            contexts.append(board.board.inference.context or "unknown" if board.board.inference else "")
    return task.evaluate_contexts(times + task.test.times[0], contexts).mean_recall


def measure_host_recall(task: Task) -> float:
    with Recogniser() as recogniser:
        list(replay(recogniser, InMemorySource(task.teach), task.labels))
        decisions = list(replay(recogniser, InMemorySource(task.test)))
    times = np.concatenate([block.times for block in decisions])
    return task.evaluate_contexts(
        times, [context for block in decisions for context in block.contexts]
    ).mean_recall


def main() -> None:
    parser = argparse.ArgumentParser("python -m tools.onboard.teaching", description=__doc__)
    parser.add_argument("tasks", type=Path, nargs="+", help="directories that contain teach.csv.gz")
    print("| Task | Host | Board, a label every 5 s | Board, one label a context |\n|---|---|---|---|")
    rows = []
    for directory in parser.parse_args().tasks:
        task = load_task(directory)
        rows.append(
            [measure_host_recall(task), *(measure_board_recall(task, flag) for flag in (False, True))]
        )
        print(f"| {directory.name} |" + "".join(f" {recall:.3f} |" for recall in rows[-1]), flush=True)
    print("| Mean |" + "".join(f" {recall:.3f} |" for recall in np.mean(rows, axis=0)))


if __name__ == "__main__":
    main()
