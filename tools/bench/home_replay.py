"""`teasense replay --teach` on a simulated home, against event counts and a random forest fitted once."""

import sys
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import numpy as np

from .harness import TEASENSE_EXECUTABLE, RateComparison
from .replay import measure_process
from .simulated_home import simulate_event_log, write_event_log

EVENT_COUNT, LABEL_COUNT, LABELLED_FRACTION = 60_000, 340, 0.25
DURATION_S, REPEAT_COUNT = 30 * 86_400, 3
PEER_SCRIPT = Path(__file__).parent / "scripts" / "home_peer.py"
PYTHON_SCRIPT = """import sys, teasense
source = teasense.open_recording(sys.argv[1], rooms=sys.argv[2])
with teasense.Recogniser() as recogniser:
    list(teasense.replay(recogniser, source, teasense.read_spans(sys.argv[3], source.clock)))"""


def run_benchmarks() -> Iterator[RateComparison]:
    if sys.platform == "win32":
        return
    log = simulate_event_log(EVENT_COUNT)
    log = replace(log, times=log.times[0] + (log.times - log.times[0]) * DURATION_S / np.ptp(log.times))
    bounds = np.linspace(0, LABELLED_FRACTION * EVENT_COUNT, LABEL_COUNT + 1).astype(int)
    timestamps = np.datetime_as_string((1e6 * log.times).astype("datetime64[us]"))
    rows = [
        f"{timestamps[start]},{timestamps[stop]},activity {np.bincount(log.sensors[start:stop]).argmax()}"
        for start, stop in pairwise(bounds)
    ]
    with tempfile.TemporaryDirectory() as directory:
        log_path, rooms_path = write_event_log(log, Path(directory))
        labels_path = Path(directory, "labels.csv")
        labels_path.write_text("\n".join(["start,end,context", *rows]))
        peer_cpu_s, _ = measure_process([sys.executable, PEER_SCRIPT, log_path, labels_path], REPEAT_COUNT)
        peer_rates = {"random forest": EVENT_COUNT / peer_cpu_s}
        command = [TEASENSE_EXECUTABLE, "replay", log_path, "--rooms", rooms_path, "--teach", labels_path]
        for suffix, arguments, repeat_count in (
            ("", command, REPEAT_COUNT),
            (", --profile", [*command, "--profile", Path(directory, "profile")], 1),  # It must start empty.
            (
                ", Python",
                [sys.executable, "-c", PYTHON_SCRIPT, log_path, rooms_path, labels_path],
                REPEAT_COUNT,
            ),
        ):
            cpu_s, peak_mb = measure_process(arguments, repeat_count)
            name, note = f"replay a home's month{suffix}", f"{cpu_s:.2f} s, {peak_mb:.0f} MB"
            yield RateComparison(name, "events", EVENT_COUNT / cpu_s, peer_rates, note)
