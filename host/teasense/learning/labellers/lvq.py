"""Kohonen's learning vector quantisation: a few prototypes per context, moved to sharpen the boundaries.

LVQ 1 moves the nearest prototype towards an example of its own context, and away from any other.
LVQ 2 (as 2.1) moves the two nearest only if exactly one is correct and the example is near their boundary.
LVQ 3 also attracts both weakly when both are correct, which keeps them from diverging.
"""

from dataclasses import replace

import numpy as np

from teasense.learning.labellers.base import Labeller, PrototypeSet
from teasense.learning.labellers.knn import KnnLabeller

EXAMPLES_PER_PROTOTYPE = 4  # A prototype is initialised to the mean of this many examples.
EPOCH_COUNT, LEARNING_RATE = 5, 0.05
MIN_DISTANCE_RATIO = (0.7 / 1.3) ** 2  # of the two squared distances, for a relative window width of 0.3
LVQ3_EPSILON = 0.2


def fit_lvq(prototype_set: PrototypeSet, rule: int) -> Labeller:
    """Train LVQ `rule` (1, 2 or 3) with the vectors of `prototype_set` as examples."""
    groups = prototype_set.prototypes
    splits = [np.array_split(rows, max(1, len(rows) // EXAMPLES_PER_PROTOTYPE)) for rows in groups]
    prototypes = np.array([part.mean(axis=0) for parts in splits for part in parts])
    examples = np.vstack(groups)
    classes, targets = (np.repeat(range(len(groups)), list(map(len, rows))) for rows in (splits, groups))
    order = np.random.default_rng(0).permutation(EPOCH_COUNT * len(examples)) % len(examples)
    for rate, example in zip(np.linspace(LEARNING_RATE, 0, len(order)), order, strict=True):
        offsets = np.nan_to_num(examples[example] - prototypes)
        distances = ((offsets * prototype_set.metric.gains) ** 2).sum(axis=1)
        nearest = np.argsort(distances)[: 1 if rule == 1 else 2]
        signs = np.where(classes[nearest] == targets[example], 1.0, -1.0)
        if rule == 3 and signs.min() > 0:
            signs *= LVQ3_EPSILON
        elif rule > 1 and (
            signs.sum() or distances[nearest[0]] < MIN_DISTANCE_RATIO * distances[nearest[-1]]
        ):
            continue
        prototypes[nearest] += rate * signs[:, None] * offsets[nearest]
    trained = [prototypes[classes == context] for context in range(len(groups))]
    return KnnLabeller(replace(prototype_set, prototypes=trained), k=1)
