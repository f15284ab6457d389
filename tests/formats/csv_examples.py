"""Builds and reads small CSV recordings."""

import numpy as np


def read_all(source):
    blocks = list(source)
    return source, np.concatenate([b.times for b in blocks]), np.vstack([b.values for b in blocks])


def build_timed_csv(name, timestamps):
    return "\n".join([f"{name},a", *(f"{timestamp},{i % 3}.5" for i, timestamp in enumerate(timestamps))])
