"""The supervisor: a forward filter of the labeller's votes over a first-order Markov chain.

It counts the transitions that it decides, so a frequent transition needs less evidence than a rare one.
No transition has probability zero, so sustained evidence always wins.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from teasense import kernel
from teasense._kernel import ffi, lib
from teasense.core.readings import Float32Array, Float64Array, Int32Array
from teasense.learning.parameters import DEFAULT_PARAMETERS, ModelParameters, SourceParameters


class MarkovSupervisor:
    """States are indexed like the votes. `context_ids` identify them when contexts are added or removed."""

    def __init__(
        self,
        context_ids: Sequence[int],
        priors: Float64Array | None = None,
        parameters: ModelParameters = DEFAULT_PARAMETERS,
    ) -> None:
        self.context_ids, self._parameters = list(context_ids), parameters
        state_count = len(context_ids)
        self.counts = np.zeros((state_count, state_count))
        self.priors = np.zeros_like(self.counts) if priors is None else priors * (1 - np.eye(state_count))
        self._belief = np.full(state_count, 1 / state_count)
        self._fields = {  # The struct does not keep its buffers alive.
            "state_count": state_count,
            "belief": kernel.to_float64_pointer(self._belief),
            "counts": kernel.to_float64_pointer(self.counts),
            "priors": kernel.to_float64_pointer(self.priors),
            "scratch": kernel.to_float64_pointer(np.zeros(2 * state_count)),
            "last_state": -1,
            "uniform_fraction": parameters.uniform_fraction,
            "count_decay": parameters.count_decay,
            "vote_floor": parameters.vote_floor,
            "confidence_decay": parameters.confidence_decay,
            "dwell_steps": parameters.dwell_steps,
        }
        self._chain = ffi.new("teasense_markov_chain *", self._fields)

    def filter_votes(
        self,
        votes: Float32Array,
        steps: Float64Array,
        frozen: bool = False,
        source: SourceParameters | None = None,
    ) -> tuple[Int32Array, Float32Array]:
        """Return the most probable state after each row of `votes`, and its confidence.

        `steps` is the time since the previous row, in units of `step_s`. Infinity marks a gap, which resets
        the belief and counts no transition. `source` defaults to the parameters of sampled sources.
        """
        if votes.shape != (expected_shape := (len(steps), len(self.context_ids))):
            raise ValueError(f"votes must have shape {expected_shape}, not {votes.shape}")
        self._chain.min_switch_probability, self._chain.max_switch_probability = (
            source or self._parameters.sampled
        ).switch_probability_range
        states, confidences = np.empty(len(votes), np.int32), np.empty(len(votes), np.float32)
        inputs = (
            kernel.to_float32_pointer(np.ascontiguousarray(votes, np.float32)),
            len(votes),
            kernel.to_float64_pointer(np.ascontiguousarray(steps, np.float64)),
        )
        outputs = kernel.to_int32_pointer(states), kernel.to_float32_pointer(confidences)
        lib.teasense_filter_markov(self._chain, *inputs, frozen, *outputs)
        return states, confidences

    def get_state(self) -> dict[str, Any]:
        return {
            "keys": self.context_ids,
            "counts": self.counts,
            "belief": self._belief,
            "decided": self._chain.last_state,
            "support": self._chain.support,
        }

    def set_state(self, state: dict[str, Any]) -> None:
        """Load the counts between shared contexts, and the belief if all contexts are the same."""
        shared_ids = [context_id for context_id in self.context_ids if context_id in state["keys"]]
        targets, sources = (list(map(ids.index, shared_ids)) for ids in (self.context_ids, state["keys"]))
        self.counts[np.ix_(targets, targets)] = state["counts"][np.ix_(sources, sources)]
        if state["keys"] == self.context_ids:
            self._belief[:], self._chain.support = state["belief"], state["support"]
            self._chain.last_state = max(-1, min(state["decided"], len(self.context_ids) - 1))
