"""Simple association: a winner votes for the context whose prototype is at or next to it on the grid."""

from collections.abc import Sequence

import numpy as np

from teasense.core.readings import Float32Array, Int32Array
from teasense.learning.hierarchy import Hierarchy
from teasense.learning.neighbours import Codebook

MAX_GRID_DISTANCE = 2.0  # squared: includes the eight adjacent units


class AssociationLabeller:
    def __init__(self, hierarchy: Hierarchy, context_ids: Sequence[int]) -> None:
        self._maps, self._state_count = hierarchy.maps, 1 + len(context_ids)
        self._unit_states = []
        for index, cue_map in enumerate(self._maps):
            units = list(map(hierarchy.get_pinned_units(index).__getitem__, context_ids))
            grid = np.stack(np.divmod(np.arange(cue_map.som.unit_count), cue_map.som.rows), axis=1)
            states = np.repeat(np.arange(1, self._state_count), list(map(len, units)))
            nearest, distances = Codebook(grid[np.concatenate(units)]).find_nearest(grid, 1)
            is_near, nearest_states = distances[:, 0] <= MAX_GRID_DISTANCE, states[nearest[:, 0]]
            self._unit_states.append(np.where(is_near, nearest_states, 0))

    def compute_votes(self, x: Float32Array) -> Float32Array:
        winners = [cue_map.som.winners(x[:, cue_map.columns]) for cue_map in self._maps]
        return self.count_votes(np.stack(winners, axis=1))

    def count_votes(self, winners: Int32Array) -> Float32Array:
        """Return the votes of `winners`, shape (rows, maps). All maps have equal weight."""
        votes = np.zeros((len(winners), self._state_count), np.float32)
        for states, units in zip(self._unit_states, winners.T, strict=True):
            votes[np.arange(len(units)), states[units]] += 1 / len(self._maps)
        return votes
