"""Randomised decision trees (after Geurts, Ernst and Wehenkel, 2006), which the kernel grows on demand.

Construction only copies, so a new forest after each label costs no more than the rows that it classifies.
"""

from collections.abc import Sequence

import numpy as np

from teasense import kernel
from teasense._kernel import ffi, lib
from teasense.core.readings import Float32Array, Int32Array
from teasense.learning.events.parameters import EventParameters


class Forest:
    """Class i has `examples[i]`, shape (examples, cues), and `weights[i]`.

    `cue_pool` repeats each column to be tried. `spare_count` more examples can be inserted.
    """

    def __init__(
        self,
        examples: Sequence[Float32Array],
        weights: Sequence[Float32Array],
        cue_pool: Int32Array,
        parameters: EventParameters,
        spare_count: int = 0,
    ) -> None:
        self.example_count = count = sum(map(len, examples))
        self._examples = np.empty((count + spare_count, examples[0].shape[1]), np.float32)
        self._weights = np.empty(count + spare_count, np.float32)
        self._classes = np.repeat(
            np.arange(len(examples) + 1, dtype=np.int32), [*map(len, examples), spare_count]
        )
        np.concatenate(examples, out=self._examples[:count])
        np.concatenate(weights, out=self._weights[:count])
        tree_count, member_count = parameters.tree_count, min(count, parameters.max_member_count)
        capacity, self._candidate_count = member_count + spare_count, parameters.candidate_count
        nodes = np.empty(2 * tree_count * capacity, kernel.get_struct_dtype("teasense_forest_node"))
        self._fields = {  # The struct does not keep its buffers alive.
            "example_count": count,
            "cue_count": self._examples.shape[1],
            "class_count": len(examples),
            "tree_count": tree_count,
            "member_count": member_count,
            "capacity": capacity,
            "min_split_count": parameters.min_split_count,
            "examples": kernel.to_float32_pointer(self._examples),
            "weights": kernel.to_float32_pointer(self._weights),
            "classes": kernel.to_int32_pointer(self._classes),
            "members": kernel.to_int32_pointer(np.empty(tree_count * capacity, np.int32)),
            "nodes": ffi.from_buffer("teasense_forest_node[]", nodes),
            "node_counts": ffi.new("int32_t[]", tree_count),
            "scratch": kernel.to_int32_pointer(np.empty(capacity, np.int32)),
        }
        self._forest = ffi.new("teasense_forest *", self._fields)
        self.set_cue_pool(cue_pool)

    @property
    def spare_count(self) -> int:
        return len(self._examples) - self.example_count

    def get_examples(self) -> tuple[Float32Array, Int32Array, Float32Array]:
        """Return views of all examples, their classes and their weights."""
        count = self.example_count
        return self._examples[:count], self._classes[:count], self._weights[:count]

    def set_cue_pool(self, cue_pool: Int32Array) -> None:
        """Replace the columns that later splits try."""
        self._forest.cue_pool = self._fields["cue_pool"] = kernel.to_int32_pointer(cue_pool)
        self._forest.pool_size = len(cue_pool)
        self._forest.candidate_count = self._candidate_count if len(cue_pool) else 0

    def insert_examples(self, class_index: int, examples: Float32Array, weights: Float32Array) -> None:
        """Add examples of a class, or of the next new one, to the leaves of all trees, keeping the splits."""
        if len(examples) > self.spare_count or not 0 <= class_index <= self._forest.class_count:
            raise ValueError(
                f"cannot insert {len(examples)} examples of class {class_index}: "
                f"spare_count is {self.spare_count}, and there are {self._forest.class_count} classes"
            )
        rows = slice(self.example_count, self.example_count + len(examples))
        self._examples[rows], self._weights[rows], self._classes[rows] = examples, weights, class_index
        lib.teasense_insert_forest_examples(self._forest, rows.start, rows.stop)
        self.example_count = rows.stop
        self._forest.class_count = max(self._forest.class_count, class_index + 1)

    def predict_probabilities(self, rows: Float32Array) -> Float32Array:
        """Return shape (rows, classes) for C-contiguous `rows`."""
        forest = self._forest
        if rows.shape[1:] != (forest.cue_count,):
            raise ValueError(f"rows must have {forest.cue_count} columns, not shape {rows.shape}")
        votes = np.zeros((len(rows), forest.class_count), np.float32)
        lib.teasense_add_forest_votes(
            forest, kernel.to_float32_pointer(rows), len(rows), kernel.to_float32_pointer(votes)
        )
        votes /= forest.tree_count
        return votes
