# mypy: disable-error-code="import-not-found, import-untyped"
"""Extra trees on the statistics and band powers of CSV clips: `clips_peer.py teach|classify CLIPS MODEL`."""

import pickle
import sys
from pathlib import Path

import numpy as np
from sklearn.ensemble import ExtraTreesClassifier

BAND_STARTS = (1, 2, 3, 5, 8, 13, 21)


def main() -> None:
    command, paths, model_path = sys.argv[1], sorted(Path(sys.argv[2]).rglob("*.csv")), Path(sys.argv[3])
    clips = np.array([np.loadtxt(path, delimiter=",", skiprows=1)[:, 1:] for path in paths])
    powers = np.add.reduceat(np.abs(np.fft.rfft(clips, axis=1)) ** 2, BAND_STARTS, axis=1)
    statistics = [function(clips, axis=1) for function in (np.mean, np.std, np.min, np.max)]
    features = np.hstack([*statistics, powers.reshape(len(clips), -1)])
    if command == "teach":
        model = ExtraTreesClassifier().fit(features, [path.parent.name for path in paths])
        model_path.write_bytes(pickle.dumps(model))
        return
    for path, context in zip(paths, pickle.loads(model_path.read_bytes()).predict(features), strict=True):
        print(path, context, sep=",")


if __name__ == "__main__":
    main()
