"""Multinomial logistic regression, fitted by Nesterov's method with a fixed bound on the Hessian."""

import numpy as np
from numpy.typing import DTypeLike

from teasense.core.readings import Float32Array, Int32Array
from teasense.learning.events.parameters import EventParameters

CURVATURE = 0.3  # of the softmax loss. Its supremum, 0.5, is reached only at a tie of two classes.
MIN_LOG_ODDS = -30.0  # Avoids denormal probabilities.


class LogisticRegression:
    """`gains` scale the columns of `examples`, and so their penalties. A gain of 0 excludes a column."""

    def __init__(
        self,
        examples: Float32Array,
        classes: Int32Array,
        weights: Float32Array,
        gains: Float32Array,
        parameters: EventParameters,
    ) -> None:
        columns, penalty = np.flatnonzero(gains), parameters.l2_penalty
        x = np.ones((len(examples), len(columns) + 1), np.float32)
        x[:, :-1] = examples.take(columns, axis=1)
        means = x[:, :-1].mean(axis=0)
        x[:, :-1] -= means
        x[:, :-1] *= gains[columns]
        scaled = x * np.sqrt(CURVATURE * weights)[:, None]
        hessian = scaled.T @ scaled
        hessian.ravel()[:: len(hessian) + 1] += penalty
        inverse = np.linalg.inv(hessian)
        solution = lookahead = np.zeros((x.shape[1], classes.max() + 1), np.float32)
        errors = np.empty((solution.shape[1], len(x)), np.float32)
        true_cells = classes.astype(np.intp) * len(x) + np.arange(len(x))
        for iteration in range(parameters.iteration_count):
            _apply_softmax(np.matmul(lookahead.T, x.T, out=errors))
            errors.ravel()[true_cells] -= 1
            errors *= weights
            updated = lookahead - inverse @ ((errors @ x).T + penalty * lookahead)
            solution, lookahead = updated, updated + iteration / (iteration + 3) * (updated - solution)
        # In float64, so that the rounding of BLAS, which depends on the row count, is lost in float32.
        self._coefficients = np.zeros((solution.shape[1], len(gains)))
        self._coefficients[:, columns] = solution[:-1].T.astype(np.float64) * gains[columns]
        self._intercepts = solution[-1] - self._coefficients[:, columns] @ means

    def predict_probabilities(self, rows: Float32Array) -> Float32Array:
        """Return shape (rows, classes) for finite `rows`."""
        scores = self._coefficients @ rows.astype(np.float64).T
        scores += self._intercepts[:, None]
        return _apply_softmax(scores.astype(np.float32), np.float64).T


def _apply_softmax(scores: Float32Array, sum_dtype: DTypeLike = np.float32) -> Float32Array:
    """Convert `scores`, shape (classes, rows), to probabilities in place.

    NumPy sums a single row in another order, so only a float64 `sum_dtype` is independent of the row count.
    """
    scores -= scores.max(axis=0)
    np.maximum(scores, MIN_LOG_ODDS, out=scores)
    np.exp(scores, out=scores)
    scores /= scores.sum(axis=0, dtype=sum_dtype).astype(np.float32)
    return scores
