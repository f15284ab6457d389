# mypy: disable-error-code="import-not-found, import-untyped"
"""Event counts and a random forest fitted once: `home_peer.py LOG LABELS` prints a context for each event."""

import sys

import numpy as np
import pandas as pd
from sklearn.ensemble import RandomForestClassifier


def main() -> None:
    events = pd.read_csv(sys.argv[1], sep="\t", names=["time", "sensor", "state"], parse_dates=["time"])
    labels = pd.read_csv(sys.argv[2], parse_dates=["start", "end"])
    fired = pd.get_dummies(events["sensor"]).astype("float32").set_index(events["time"])
    counts = [fired.rolling(window).sum() for window in ("60s", "600s")]
    features = np.column_stack([fired, *counts, events["time"].dt.hour])
    indices = labels["start"].searchsorted(events["time"], "right") - 1
    is_labelled = (indices >= 0) & (events["time"].to_numpy() < labels["end"].to_numpy()[indices])
    contexts = labels["context"].to_numpy()[indices]
    forest = RandomForestClassifier(random_state=0).fit(features[is_labelled], contexts[is_labelled])
    events.assign(context=forest.predict(features))[["time", "context"]].to_csv(sys.stdout, index=False)


if __name__ == "__main__":
    main()
