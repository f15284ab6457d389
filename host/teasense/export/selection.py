"""The prototypes and inputs that go into a board's model, and the ways to reduce them."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from teasense.core.readings import Float32Array, Float64Array, Int32Array
from teasense.learning.labellers import PrototypeSet
from teasense.learning.labellers.knn import KnnLabeller
from teasense.learning.metric import Metric
from teasense.learning.parameters import ModelParameters
from teasense.learning.prototype_model import NO_REJECTION
from teasense.learning.prototypes import impute_means


@dataclass(frozen=True, eq=False)
class Selection:
    """`prototypes` are scaled, one array per state, with `unknown` first. `inputs` are the columns in use.

    The `score_` fields are those of the novelty score: unscaled, per context, and indexed by cue.
    """

    parameters: ModelParameters
    metric: Metric
    prototypes: list[Float32Array]
    inputs: NDArray[np.intp]
    score_gains: Float64Array
    score_prototypes: list[Float64Array]
    score_inputs: NDArray[np.intp]

    @property
    def prototype_count(self) -> int:
        return sum(map(len, self.prototypes))

    def rank_inputs(self) -> Selection:
        """Order the inputs by descending variance among the prototypes, and drop those with zero gain."""
        inputs = self.inputs[self.metric.gains[self.inputs] > 0]
        if not len(inputs):  # One constant context has no gain, and is recognised by its novelty score alone.
            inputs = self.inputs[:1]
        mean_gains = self.score_gains.mean(axis=0)
        score_inputs = self.score_inputs[mean_gains[self.score_inputs] > 0]
        return replace(
            self,
            inputs=_rank_columns(self.prototypes, self.metric.gains, inputs),
            score_inputs=_rank_columns(self.score_prototypes, mean_gains, score_inputs),
        )

    def sort_prototypes(self) -> Selection:
        """Order each state's prototypes so that any prefix represents the rest."""
        return replace(
            self,
            prototypes=[_sort_rows(rows, self.metric.gains, self.inputs) for rows in self.prototypes],
            score_prototypes=[
                _sort_rows(rows, gains, self.score_inputs)
                for rows, gains in zip(self.score_prototypes, self.score_gains, strict=True)
            ],
        )

    def limit_prototypes(self, max_count: int) -> Selection:
        return replace(
            self,
            prototypes=[rows[:max_count] for rows in self.prototypes],
            score_prototypes=[rows[:max_count] for rows in self.score_prototypes],
        )

    def limit_inputs(self, max_count: int) -> Selection:
        """Keep `max_count` inputs, and the same fraction of the novelty score's."""
        score_count = len(self.score_inputs) * max_count // len(self.inputs)
        return replace(self, inputs=self.inputs[:max_count], score_inputs=self.score_inputs[:score_count])

    def predict_states(self, scaled: Float32Array) -> Int32Array:
        """Return the state that a kNN labeller with only this selection gives each scaled row."""
        rows = np.full_like(scaled, np.nan)
        rows[:, self.inputs] = scaled[:, self.inputs]
        novelty_prototypes, *prototypes = self.prototypes
        labeller = KnnLabeller(
            PrototypeSet(
                prototypes,
                novelty_prototypes if len(novelty_prototypes) else None,
                self.metric,
                self.parameters.sampled.neighbour_count,
                self.parameters,
                NO_REJECTION,
            )
        )
        states: Int32Array = labeller.compute_votes(rows).argmax(axis=1).astype(np.int32)
        return states


def _rank_columns[T: np.floating](
    groups: list[NDArray[T]], gains: Float64Array, columns: NDArray[np.intp]
) -> NDArray[np.intp]:
    """Return `columns` by descending variance of the weighted rows of all `groups`."""
    weighted: Float64Array = np.vstack(groups) * gains
    variances = np.nan_to_num(impute_means(weighted)).var(axis=0)
    ranked: NDArray[np.intp] = columns[np.argsort(-variances[columns], kind="stable")]
    return ranked


def _sort_rows[T: np.floating](
    rows: NDArray[T], gains: Float64Array, columns: NDArray[np.intp]
) -> NDArray[T]:
    return rows[_order_medoids(np.nan_to_num(impute_means(rows[:, columns] * gains[columns])))]


def _order_medoids(rows: Float64Array) -> list[int]:
    """Order the rows greedily: each minimises the total distance from all rows to a selected one."""
    distances = ((rows[:, None] - rows) ** 2).sum(axis=2)
    nearest = np.full(len(rows), np.inf)
    order: list[int] = []
    for _ in rows:
        costs = np.minimum(distances, nearest).sum(axis=1)
        costs[order] = np.inf
        order.append(int(costs.argmin()))
        nearest = np.minimum(nearest, distances[order[-1]])
    return order
