"""Everything that derives from the pinned prototypes at one scale. Each part is built on first use."""

from collections.abc import Collection, Iterator, Sequence
from functools import cached_property
from itertools import compress

import numpy as np
from numpy.typing import NDArray

from teasense.core.readings import Float32Array
from teasense.core.settings import Settings
from teasense.cues import Windows
from teasense.cues.dependencies import find_dependent_cues
from teasense.cues.events import HOME_GROUP
from teasense.learning.cue_space import CueSpace
from teasense.learning.labellers import Labeller, PrototypeSet, create_labeller
from teasense.learning.labellers.knn import KnnLabeller
from teasense.learning.metric import Metric
from teasense.learning.novelty import NOVELTY_EPISODE_LENGTH, merge_episodes
from teasense.learning.novelty_score import NoveltyScorer, select_contexts
from teasense.learning.parameters import ModelParameters
from teasense.learning.separability import Separability

UNKNOWN_ID = 0  # the context id of the novelty prototypes
NO_REJECTION = 1e6  # A rejection threshold that only a row without any cue exceeds.


class PrototypeModel:
    """Valid until the prototypes change, or the version of `space` differs from `space_version`."""

    def __init__(
        self, space: CueSpace, context_ids: list[int], settings: Settings, parameters: ModelParameters
    ) -> None:
        self._space, self._context_ids = space, context_ids
        self._settings, self._parameters = settings, parameters
        self.space_version = space.version
        is_home = not len(space.mean_columns) and any(cue.group == HOME_GROUP for cue in space.cues)
        self.source_parameters = parameters.get_source_parameters(is_home)
        prototypes = space.hierarchy.get_prototypes()
        self._prototypes = [prototypes[context_id] for context_id in context_ids]
        self._novelty_prototypes = prototypes.get(UNKNOWN_ID)
        self._ambiguous_states: dict[bytes, NDArray[np.bool_]] = {}  # by mask of missing channels

    @cached_property
    def metric(self) -> Metric:
        return self._space.fit_metric(self._prototypes)

    @cached_property
    def knn(self) -> KnnLabeller:
        return KnnLabeller(self._prototype_set)

    @cached_property
    def labeller(self) -> Labeller:
        if (name := self._settings.labeller) == "knn":
            return self.knn
        return create_labeller(name, self._prototype_set, self._space.hierarchy, self._context_ids)

    @cached_property
    def separability(self) -> Separability:
        return Separability(self._prototype_set)

    @cached_property
    def novelty_scorer(self) -> NoveltyScorer:
        space, parameters = self._space, self._parameters
        prototypes = list(map(space.unscale_rows, self._prototypes))
        is_drifting = space.scaling.responsiveness < parameters.drift_range[1]
        return NoveltyScorer(space.cues, prototypes, is_drifting, parameters.novelty)

    @cached_property
    def _prototype_set(self) -> PrototypeSet:
        source = self.source_parameters
        threshold = self._parameters.rejection_threshold * self._settings.novelty_threshold
        return PrototypeSet(
            self._prototypes,
            self._novelty_prototypes,
            self.metric,
            source.neighbour_count,
            self._parameters,
            NO_REJECTION if source.uses_novelty_score else threshold,
        )

    def score_novelty(self, x: Float32Array, smoothed: Float32Array, votes: Float32Array) -> Float32Array:
        """Return the novelty of the compressed rows `x`, each relative to its nearest context."""
        scores = votes if self.labeller is self.knn else -self.knn.compute_distances(smoothed)
        return self.novelty_scorer.compute_scores(
            x, select_contexts(scores), self._settings.novelty_threshold
        )

    def select_distant_episodes(self, episodes: Sequence[Windows]) -> list[Windows]:
        """Return the episodes that the novelty score also finds unlike their nearest context."""
        medians: list[float] = []
        for windows in merge_episodes(episodes):
            x, shape = self._space.compress_windows(windows), (-1, NOVELTY_EPISODE_LENGTH)
            distances = self.knn.compute_distances(self._space.scale_rows(x))[:, 1:]
            nearest = distances.reshape(*shape, distances.shape[1]).mean(axis=1).argmin(axis=1)
            scores = self.novelty_scorer.compute_scores(
                x, nearest.repeat(NOVELTY_EPISODE_LENGTH), self._settings.novelty_threshold
            )
            medians += np.median(scores.reshape(shape), axis=1).tolist()
        return list(compress(episodes, (median > self._parameters.min_episode_novelty for median in medians)))

    def find_ambiguous_rows(
        self, x: Float32Array, offset: int
    ) -> Iterator[tuple[NDArray[np.intp], NDArray[np.bool_]]]:
        """For each set of sampled channels that rows of `x` lack, yield those rows' indices plus `offset`,
        and the result of `find_ambiguous_states`."""
        cues, mean_columns = self._space.cues, self._space.mean_columns
        missing = np.isnan(x.take(mean_columns, axis=1))
        if not missing.any():
            return
        patterns, pattern_indices = np.unique(missing, axis=0, return_inverse=True)
        for index, pattern in enumerate(patterns):
            if (key := pattern.tobytes()) not in self._ambiguous_states:
                names = [cues[column].subject for column in mean_columns[pattern]]
                self._ambiguous_states[key] = self.find_ambiguous_states(names)
            yield np.flatnonzero(pattern_indices == index) + offset, self._ambiguous_states[key]

    def find_ambiguous_states(self, channel_names: Collection[str]) -> NDArray[np.bool_]:
        """Return a mask, `unknown` first, of the contexts that cannot be identified without the channels."""
        missing = find_dependent_cues(self._space.inputs, channel_names)
        return np.append(False, self.separability.find_ambiguous(missing))
