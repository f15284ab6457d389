"""`ContextClassifier`, `teach` and `classify` against MiniRocket and extra trees, on simulated clips."""

import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from aeon.classification.convolution_based import MiniRocketClassifier
from sklearn.ensemble import ExtraTreesClassifier

from teasense import ContextClassifier

from .harness import TEASENSE_EXECUTABLE, RateComparison, measure_rate
from .replay import measure_process

CLIP_COUNTS = (100, 10_000)  # In Python, half are fitted and half predicted.
# Beyond this, MiniRocket takes minutes. A subset favours it: its ridge regression grows faster than linearly.
MAX_MINIROCKET_COUNT = 2000
RATE_HZ, CHANNEL_COUNT, CONTEXT_COUNT = 100, 6, 6
CSV_HEADER = "timestamp,accX,accY,accZ,gyrX,gyrY,gyrZ"
PEER_SCRIPT = Path(__file__).parent / "scripts" / "clips_peer.py"


def run_benchmarks() -> Iterator[RateComparison]:
    for clip_count in CLIP_COUNTS:
        rng, contexts = np.random.default_rng(0), np.arange(clip_count) % CONTEXT_COUNT
        frequencies_hz = rng.uniform(1, 4, (CONTEXT_COUNT, CHANNEL_COUNT, 1))[contexts]
        cycles = frequencies_hz * rng.uniform(0.7, 1.3, (clip_count, 1, 1)) * np.arange(RATE_HZ) / RATE_HZ
        clips = np.sin(2 * np.pi * (cycles + rng.random((clip_count, 1, 1)))) + rng.normal(size=cycles.shape)
        yield from _compare_classifiers(clips, contexts)
        if sys.platform != "win32":
            yield from _compare_commands(clips, contexts)


def _compare_classifiers(clips: np.ndarray, contexts: np.ndarray) -> Iterator[RateComparison]:
    (taught, tested), taught_contexts = np.split(clips, 2), contexts[: len(clips) // 2]
    compute_cues = ContextClassifier(RATE_HZ).fit(taught, taught_contexts).extractor_.compute
    subset = slice(MAX_MINIROCKET_COUNT // 2)

    def run_minirocket() -> None:
        MiniRocketClassifier(random_state=0).fit(taught[subset], taught_contexts[subset]).predict(
            tested[subset]
        )

    def run_extra_trees() -> None:
        model = ExtraTreesClassifier(random_state=0).fit(compute_cues(taught), taught_contexts)
        model.predict(compute_cues(tested))

    teasense_rate = measure_rate(
        lambda: ContextClassifier(RATE_HZ).fit(taught, taught_contexts).predict(tested), len(clips)
    )
    for name, run_peer, clip_count in (
        ("MiniRocket", run_minirocket, min(len(clips), MAX_MINIROCKET_COUNT)),
        ("extra trees, same cues", run_extra_trees, len(clips)),
    ):
        peer_rates = {name: measure_rate(run_peer, clip_count, repeat_count=1)}
        note = f"the peer is timed on {clip_count:,} of them" if clip_count < len(clips) else ""
        title = f"ContextClassifier, {len(clips):,} clips"
        yield RateComparison(title, "clips", teasense_rate, peer_rates, note)


def _compare_commands(clips: np.ndarray, contexts: np.ndarray) -> Iterator[RateComparison]:
    times_ms = np.arange(RATE_HZ) * 1000 // RATE_HZ
    with tempfile.TemporaryDirectory() as directory:
        clip_directory, profile, model_path = (
            Path(directory, name) for name in ("clips", "profile", "model")
        )
        for index, (clip, context) in enumerate(zip(clips, contexts, strict=True)):
            (path := clip_directory / f"context {context}" / f"{index}.csv").parent.mkdir(
                parents=True, exist_ok=True
            )
            np.savetxt(path, np.column_stack([times_ms, clip.T]), "%.4g", ",", header=CSV_HEADER, comments="")
        for command in ("teach", "classify"):
            peer_cpu_s, _ = measure_process(
                [sys.executable, PEER_SCRIPT, command, clip_directory, model_path], 1
            )
            cpu_s, peak_mb = measure_process(
                [TEASENSE_EXECUTABLE, command, clip_directory, "--profile", profile], 1
            )
            peer_rates = {"extra trees script": len(clips) / peer_cpu_s}
            title, note = f"{command}, {len(clips):,} clip files", f"{cpu_s:.2f} s, {peak_mb:.0f} MB"
            yield RateComparison(title, "files", len(clips) / cpu_s, peer_rates, note)
