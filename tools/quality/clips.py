"""Prints the accuracy of `ContextClassifier` and its peers on clips cut from tasks, as a Markdown table."""

import sys
import time
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from aeon.classification.convolution_based import MiniRocketClassifier
from sklearn.ensemble import ExtraTreesClassifier

from teasense import ContextClassifier, Readings, Span
from teasense.cues.clips import ClipCueExtractor

from .tasks import Task, load_task_sets

DURATIONS_S, MIN_SAMPLE_COUNT = (1, 4), 10  # MiniRocket's kernels have 9 samples.
SMALL_TASK_COUNT, SMALL_COUNTS = 3, (12, 30)  # Taught and tested clips of each context.
MIN_GROUP_TASK_COUNT, GROUP_COUNTS = 4, (4000, 6000)  # Taught and tested clips of all contexts.
TAUGHT_TASK_FRACTION = 0.75


class Clips(NamedTuple):
    values: np.ndarray  # (clips, channels, samples)
    contexts: np.ndarray


type Recording = tuple[Readings, Sequence[Span]]
type Classifier = Callable[[Clips, np.ndarray, float], np.ndarray]


def cut_clips(recordings: Sequence[Recording], sample_count: int, count_per_context: int) -> Clips:
    """Return clips at random positions within the spans. They may overlap."""
    rng, candidates = np.random.default_rng(0), dict[str, list[np.ndarray]]()
    row_offset = 0
    for readings, spans in recordings:
        for span in spans:
            first, stop = readings.times.searchsorted([span.start, span.end]) + row_offset
            candidates.setdefault(span.context, []).append(np.arange(first, stop - sample_count + 1))
        row_offset += len(readings)
    starts = [rng.permutation(np.concatenate(rows))[:count_per_context] for rows in candidates.values()]
    values = np.concatenate([readings.values for readings, _ in recordings])
    clips = values[np.concatenate(starts)[:, None] + np.arange(sample_count)].transpose(0, 2, 1)
    return Clips(np.ascontiguousarray(clips), np.repeat([*candidates], [len(rows) for rows in starts]))


def classify_with_teasense(taught: Clips, tested: np.ndarray, rate_hz: float) -> np.ndarray:
    return ContextClassifier(rate_hz).fit(*taught).predict(tested)


def classify_with_extra_trees(taught: Clips, tested: np.ndarray, rate_hz: float) -> np.ndarray:
    names = ContextClassifier(rate_hz).fit(taught.values[:1], taught.contexts[:1]).channels_
    compute_cues = ClipCueExtractor(names, rate_hz, tested.shape[2]).compute
    model = ExtraTreesClassifier(random_state=0).fit(compute_cues(taught.values), taught.contexts)
    return np.asarray(model.predict(compute_cues(tested)))


def classify_with_minirocket(taught: Clips, tested: np.ndarray, _: float) -> np.ndarray:
    return np.asarray(MiniRocketClassifier(random_state=0).fit(*taught).predict(tested))


CLASSIFIERS: dict[str, Classifier] = {
    "teasense": classify_with_teasense,
    "Extra trees, same cues": classify_with_extra_trees,
    "MiniRocket": classify_with_minirocket,
}


def create_rows(tasks: Sequence[Task], rate_hz: float) -> Iterator[tuple[str, list[tuple[Clips, Clips]]]]:
    """Yield a row's title, and its pairs of taught and tested clips."""
    lengths = sorted({max(MIN_SAMPLE_COUNT, round(duration_s * rate_hz)) for duration_s in DURATIONS_S})
    pairs = [((task.teach, task.teach_truth), (task.test, task.truth)) for task in tasks]
    yield (
        f"{SMALL_COUNTS[0]} clips a context",
        [
            (cut_clips([teach], length, SMALL_COUNTS[0]), cut_clips([test], length, SMALL_COUNTS[1]))
            for teach, test in pairs[:SMALL_TASK_COUNT]
            for length in lengths
        ],
    )
    if len(tasks) >= MIN_GROUP_TASK_COUNT:
        split, context_count = (
            int(TAUGHT_TASK_FRACTION * len(tasks)),
            len({s.context for s in tasks[0].truth}),
        )
        taught, tested = (
            cut_clips([recording for pair in group for recording in pair], lengths[0], count // context_count)
            for group, count in zip((pairs[:split], pairs[split:]), GROUP_COUNTS, strict=True)
        )
        yield f"{GROUP_COUNTS[0]:,} clips of other people", [(taught, tested)]


def format_cell(classify: Classifier, pairs: Sequence[tuple[Clips, Clips]], rate_hz: float) -> str:
    start_s = time.process_time()
    accuracies = [
        np.mean(classify(taught, tested.values, rate_hz) == tested.contexts) for taught, tested in pairs
    ]
    return f"{np.mean(accuracies):.3f} ({(time.process_time() - start_s) / len(pairs):.2f})"


def main() -> None:
    task_sets = load_task_sets(sys.argv[1:])
    print(f"| Accuracy (CPU, s) | {' | '.join(CLASSIFIERS)} |\n|---|{'---|' * len(CLASSIFIERS)}")
    for name, tasks in task_sets.items():
        rate_hz = tasks[0].teach.channels[0].rate_hz
        for title, pairs in create_rows(tasks, rate_hz):
            for classify in CLASSIFIERS.values():  # Excludes imports and compilation from the times.
                classify(
                    taught := Clips(*(array[:: len(array) // 20 + 1] for array in pairs[0][0])),
                    taught.values,
                    rate_hz,
                )
            cells = (format_cell(classify, pairs, rate_hz) for classify in CLASSIFIERS.values())
            print(f"| {name}, {title} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
