"""The input and the interface of a labeller."""

from dataclasses import dataclass
from typing import Protocol

from teasense.core.readings import Float32Array
from teasense.learning.metric import Metric
from teasense.learning.parameters import DEFAULT_PARAMETERS, ModelParameters


@dataclass(frozen=True, eq=False)
class PrototypeSet:
    prototypes: list[Float32Array]  # per context, shape (prototypes, inputs); NaN where a label lacks a cue
    novelty_prototypes: Float32Array | None  # the prototypes of `unknown`
    metric: Metric
    neighbour_count: int = DEFAULT_PARAMETERS.sampled.neighbour_count
    parameters: ModelParameters = DEFAULT_PARAMETERS
    rejection_threshold: float = DEFAULT_PARAMETERS.rejection_threshold  # in reference variances


class Labeller(Protocol):
    def compute_votes(self, x: Float32Array) -> Float32Array:
        """Return votes in [0, 1], shape (rows, 1 + contexts), `unknown` first. Rows are independent."""
