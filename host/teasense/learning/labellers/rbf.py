"""A radial basis function network: a Gaussian on each prototype, and output weights by ridge regression."""

import numpy as np

from teasense.core.readings import Float32Array, Int32Array
from teasense.learning.labellers.base import PrototypeSet
from teasense.learning.labellers.knn import KnnLabeller
from teasense.learning.neighbours import Codebook

KERNEL_WIDTH = 8.0  # in mean reference variances: each Gaussian covers its whole context
RIDGE_PENALTY = 0.1
ACTIVE_KERNEL_COUNT = 64  # Only the nearest Gaussians are evaluated for each row.
OUTPUT_EXPONENT = 4  # Raw outputs are near 0 and 1 only at the prototypes.


class RbfLabeller:
    def __init__(self, prototype_set: PrototypeSet) -> None:
        groups, metric = prototype_set.prototypes, prototype_set.metric
        centres = np.nan_to_num(np.vstack(groups), nan=0.5)
        self._codebook, self._knn = Codebook(centres, metric.gains), KnnLabeller(prototype_set)
        self._width = np.float32(KERNEL_WIDTH * metric.reference_variances.mean())
        design = np.zeros((len(centres), len(centres)))
        np.put_along_axis(design, *self._compute_activations(centres), axis=1)
        targets = np.repeat(np.eye(len(groups)), list(map(len, groups)), axis=0)
        gram = design.T @ design + RIDGE_PENALTY * np.eye(len(centres))
        self._weights = np.linalg.solve(gram, design.T @ targets)

    def compute_votes(self, x: Float32Array) -> Float32Array:
        """Take the vote for `unknown` from kNN, because the network's outputs do not measure novelty."""
        nearest, activations = self._compute_activations(x)
        outputs = np.maximum((activations[:, :, None] * self._weights[nearest]).sum(axis=1), 1e-30)
        votes = self._knn.compute_votes(x)
        max_votes = votes[:, 1:].max(axis=1, keepdims=True)
        votes[:, 1:] = (outputs / outputs.max(axis=1, keepdims=True)) ** OUTPUT_EXPONENT * max_votes
        return votes

    def _compute_activations(self, x: Float32Array) -> tuple[Int32Array, Float32Array]:
        nearest, distances = self._codebook.find_nearest(x, ACTIVE_KERNEL_COUNT)
        return nearest, np.exp(-distances / self._width)
