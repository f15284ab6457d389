"""`teasense replay --teach` of ten simulated hours with 1,500 labels, against the same with 15."""

import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from .harness import TEASENSE_EXECUTABLE, RateComparison
from .replay import CONTEXT_COUNT, DURATIONS_S, LABEL_S, START_S, VISIT_S, measure_process, write_capture

DURATION_S = DURATIONS_S["ten hours"]
FEW_COUNT, MANY_COUNT = 15, 1500
SLOT_S = 20  # A visit has room for three labels.


def run_benchmarks() -> Iterator[RateComparison]:
    if sys.platform == "win32":
        return
    with tempfile.TemporaryDirectory() as directory_name:
        directory = Path(directory_name)
        command = [TEASENSE_EXECUTABLE, "replay", write_capture(directory, "ten hours"), "--teach"]
        few_cpu_s, _ = measure_process([*command, _write_labels(directory, FEW_COUNT)], 3)
        many_cpu_s, peak_mb = measure_process([*command, _write_labels(directory, MANY_COUNT)], 1)
    label_ms = 1e3 * (many_cpu_s - few_cpu_s) / (MANY_COUNT - FEW_COUNT)
    yield RateComparison(
        f"replay 10 h, {MANY_COUNT:,} labels",
        "decisions",
        DURATION_S / many_cpu_s,
        {f"with {FEW_COUNT} labels": DURATION_S / few_cpu_s},
        f"{many_cpu_s:.1f} s against {few_cpu_s:.1f} s: {label_ms:.1f} ms a label; {peak_mb:.0f} MB",
    )


def _write_labels(directory: Path, count: int) -> Path:
    """Write `count` labels that are spread over the recording and over all contexts."""
    offsets_s = (
        index * (DURATION_S - VISIT_S) // (count - 1) // SLOT_S * SLOT_S + 5 for index in range(count)
    )
    rows = [
        f"{START_S + offset_s},{START_S + offset_s + LABEL_S},context {offset_s // VISIT_S % CONTEXT_COUNT}\n"
        for offset_s in offsets_s
    ]
    (path := directory / f"{count}.labels.csv").write_text("".join(["start,end,context\n", *rows]))
    return path
