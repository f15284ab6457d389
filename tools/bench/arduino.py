"""The exported library on an emulated Cortex-M4F, beside emlearn's random forest on the same cues."""

import tempfile
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import emlearn
import numpy as np
from sklearn.ensemble import RandomForestClassifier

from teasense import Recogniser
from teasense.export.arduino import export_library
from teasense.recognition.label_windows import LabelWindowCache
from tools.bench.harness import Measurement
from tools.cortex_m import EmulationResult, run_on_emulator
from tools.quality.tasks import Task, load_task

DATA_DIRECTORY = Path(__file__).resolve().parents[3] / "shared" / "data"
DATA_SETS = "waist", "arm", "fan", "nose"
TREE_COUNTS = 10, 100  # a size for a microcontroller, and scikit-learn's default
# The library's window buffer and cues, with the forest in place of all later stages. The linker drops those.
FOREST_SOURCE = """
#define teasense_push_sample replaced_push_sample
#include "../library/src/teasense_model.c"
#undef teasense_push_sample
#include "forest.h"

int teasense_push_sample(teasense_state *state, const float *values) {
    float cues[CUE_COUNT];
    memcpy(state->window + state->row_count++ * CHANNELS, values, CHANNELS * sizeof *values);
    if (state->row_count < TEASENSE_RATE_HZ) return 0;
    compute_window_cues(state, cues);
    state->context = 1 + forest_predict(cues, CUE_COUNT);
    state->row_count = 0;
    return 1;
}
"""


def run_benchmarks() -> Iterator[Measurement]:
    for data_set in DATA_SETS:
        if not (DATA_DIRECTORY / data_set).is_dir():
            yield Measurement(f"C export, {data_set}", f"not run: {DATA_DIRECTORY / data_set} is missing")
            continue
        rows = defaultdict(list)
        for task in map(load_task, sorted((DATA_DIRECTORY / data_set).glob("*/"))):
            with tempfile.TemporaryDirectory() as directory:
                for name, result in _run_classifiers(task, Path(directory)):
                    times = np.floor(task.test.times[result.sample_indices]) + 1
                    recall = task.evaluate_contexts(times, result.contexts).mean_recall
                    rows[name].append(
                        (recall, result.flash_bytes, result.ram_bytes, result.instructions_per_decision)
                    )
        for name, figures in rows.items():
            _, flash_bytes, ram_bytes, instruction_count = np.max(figures, axis=0)
            yield Measurement(
                f"C export, {data_set}: {name}",
                f"mean recall {np.mean(figures, axis=0)[0]:.3f}; at most {flash_bytes:,.0f} B of flash, "
                f"{ram_bytes:,.0f} B of RAM, {instruction_count:,.0f} instructions/s",
            )


def _run_classifiers(task: Task, directory: Path) -> Iterator[tuple[str, EmulationResult]]:
    """The forest learns from the same label windows, one every 1/8 s."""
    with Recogniser(directory / "profile") as recogniser:
        recogniser.feed(task.teach)
        recogniser.teach(task.labels)
        recogniser.scan_for_novelty()
        get_windows = LabelWindowCache(recogniser.profile)
        examples = [np.vstack([w.values for w in get_windows(c)]) for c in recogniser.learner.contexts]
    export_library(directory / "profile", directory / "library")
    yield "teasense", run_on_emulator(directory / "library/src", task.test.values)
    (directory / "forest").mkdir()
    (directory / "forest/forest.c").write_text(FOREST_SOURCE, encoding="utf-8")
    targets = np.repeat(np.arange(len(examples)), list(map(len, examples)))
    include_flags = f"-I{directory / 'library/src'}", f"-I{emlearn.includedir}"
    for tree_count in TREE_COUNTS:
        forest = RandomForestClassifier(tree_count, random_state=0).fit(np.vstack(examples), targets)
        source = emlearn.convert(forest, method="inline", dtype="float").save("forest", include_proba=False)
        (directory / "forest/forest.h").write_text(source, encoding="utf-8")
        yield (
            f"emlearn, {tree_count} trees",
            run_on_emulator(directory / "forest", task.test.values, include_flags),
        )
