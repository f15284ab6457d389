"""Compares ContextClassifier with extra trees and MiniRocket, by cross-validation. It needs scikit-learn.

python examples/compare_classifiers.py              simulated gestures
python examples/compare_classifiers.py clips.npz    your arrays `clips`, `contexts` and `rate_hz`
"""

import sys
import time

import numpy as np
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from teasense import ContextClassifier


def simulate_gestures() -> tuple[np.ndarray, np.ndarray, float]:
    """Return 120 clips of 1 s and 3 axes: four bursts, each at a random time and speed, in noise."""
    rng, contexts = np.random.default_rng(0), np.arange(120) % 4
    times = (np.arange(100) / 100 - rng.uniform(0.3, 0.7, (120, 1, 1))) * rng.uniform(0.8, 1.2, (120, 1, 1))
    frequencies_hz, phases = rng.uniform(1, 4, (4, 3, 1)), rng.uniform(0, 2 * np.pi, (4, 3, 1))
    bursts = np.exp(-((times / 0.2) ** 2)) * np.sin(
        2 * np.pi * frequencies_hz[contexts] * times + phases[contexts]
    )
    return bursts + rng.normal(0, 0.3, bursts.shape), contexts, 100.0


def compute_statistics(clips: np.ndarray) -> np.ndarray:
    """Return each channel's mean, deviation, extremes and band powers."""
    spectrum = np.abs(np.fft.rfft(clips)[:, :, 1:]) ** 2
    bands = np.add.reduceat(
        spectrum, np.unique(np.geomspace(1, spectrum.shape[2], 8).astype(int) - 1), axis=2
    )
    return np.hstack([clips.mean(2), clips.std(2), clips.min(2), clips.max(2), bands.reshape(len(clips), -1)])


def main(path: str | None = None) -> None:
    if path:
        with np.load(path) as arrays:
            clips, contexts, rate_hz = arrays["clips"], arrays["contexts"], float(arrays["rate_hz"])
    else:
        print("The data is simulated.", file=sys.stderr)
        clips, contexts, rate_hz = simulate_gestures()
    classifiers = {
        "teasense": ContextClassifier(rate_hz=rate_hz),
        "extra trees": make_pipeline(
            FunctionTransformer(compute_statistics), ExtraTreesClassifier(random_state=0)
        ),
    }
    try:
        from aeon.classification.convolution_based import MiniRocketClassifier

        classifiers["MiniRocket"] = MiniRocketClassifier(random_state=0).fit(clips, contexts)  # compiles it
    except ImportError:
        print("Install aeon to include MiniRocket.", file=sys.stderr)
    print("classifier,accuracy,cpu_s")
    for name, classifier in classifiers.items():
        start_s = time.process_time()
        accuracy = cross_val_score(classifier, clips, contexts, cv=3, error_score="raise").mean()
        print(f"{name},{accuracy:.3f},{time.process_time() - start_s:.2f}")


if __name__ == "__main__":
    try:
        main(*sys.argv[1:2])
    except (OSError, KeyError, ValueError) as error:
        sys.exit(str(error))
