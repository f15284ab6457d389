"""The learner: turns cue windows into decisions through scaling, maps, labeller and supervisor. No I/O."""

from collections.abc import Callable, Collection, Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from teasense.core.decisions import Decisions
from teasense.core.errors import TeasenseError
from teasense.core.labels import UNKNOWN, Context
from teasense.core.readings import Float32Array, Float64Array, Int32Array
from teasense.core.settings import Settings
from teasense.cues import Cue, Windows
from teasense.cues.dependencies import find_dependent_cues
from teasense.cues.events import HOME_GROUP
from teasense.learning.cue_space import CueSpace, MetricFitter
from teasense.learning.events.classifier import EventClassifier
from teasense.learning.hierarchy import Hierarchy
from teasense.learning.labellers import LABELLERS, Labeller
from teasense.learning.labellers.association import AssociationLabeller
from teasense.learning.labellers.knn import VOTE_EXPONENT
from teasense.learning.metric import Metric, fit_metric
from teasense.learning.novelty import NoveltyDetector
from teasense.learning.novelty_score import NoveltyFilter, NoveltyScorer, reject_novel
from teasense.learning.parameters import DEFAULT_PARAMETERS, ModelParameters
from teasense.learning.prototype_fitter import PrototypeFitter
from teasense.learning.prototype_model import UNKNOWN_ID, PrototypeModel
from teasense.learning.scaling import Scaling
from teasense.learning.supervisor import MarkovSupervisor

BATCH_ROW_COUNT = 1024  # Rows that pass through all stages together, so that they stay in the CPU cache.


@dataclass(frozen=True)
class Stages:
    """The replaceable stages of a `Learner`."""

    fit_metric: MetricFitter = fit_metric
    create_novelty_detector: Callable[[ModelParameters], NoveltyDetector] = NoveltyDetector
    create_filter: Callable[[Sequence[int], Float64Array, ModelParameters], MarkovSupervisor] = (
        MarkovSupervisor
    )


DEFAULT_STAGES = Stages()


class Learner:
    """`parameters` and `stages` are not part of the stored state."""

    def __init__(
        self,
        settings: Settings | None = None,
        parameters: ModelParameters = DEFAULT_PARAMETERS,
        stages: Stages = DEFAULT_STAGES,
    ) -> None:
        self.settings, self.parameters, self._stages = settings or Settings(), parameters, stages
        if (name := self.settings.labeller) not in LABELLERS:
            raise TeasenseError(f"there is no labeller {name!r}: choose from {', '.join(LABELLERS)}")
        self.contexts: list[Context] = []
        self._fitted_contexts: list[Context] = []  # also those whose windows have all been relabelled
        self.frozen = False
        self.trains_maps = True
        """False skips the training of free units, which only `AssociationLabeller` uses for decisions."""
        self.updates_home_maps = True
        """False skips the maps where `event_classifier` decides, since they then serve only for display."""
        self.novelty_detector = stages.create_novelty_detector(parameters)
        self._novelty_filter = NoveltyFilter(parameters.novelty)
        self.event_classifier = EventClassifier(parameters, self.settings)
        self._space = CueSpace(self.settings, parameters, stages.fit_metric)
        self._prototype_fitter = PrototypeFitter(self._space, parameters)
        self._model: PrototypeModel | None = None  # None after the prototypes have changed
        self.supervisor = self._create_supervisor()

    @property
    def names(self) -> tuple[str, ...]:
        return (UNKNOWN, *(context.name for context in self.contexts))

    @property
    def cues(self) -> tuple[Cue, ...]:
        return self._space.cues

    @property
    def inputs(self) -> list[Cue]:
        """The cue of each column of a scaled row."""
        return self._space.inputs

    @property
    def scaling(self) -> Scaling:
        return self._space.scaling

    @property
    def hierarchy(self) -> Hierarchy:
        return self._space.hierarchy

    def decide(self, windows: Windows) -> Decisions:
        """Return one decision per window, and learn from each unless `frozen`."""
        if not len(windows):
            return Decisions.create_empty(self.names)
        space = self._space
        uses_event_classifier = windows.layout.is_event_driven and self.event_classifier.has_examples
        if uses_event_classifier and not self.updates_home_maps:
            space.register_cues(windows.layout.cues)
            return self.event_classifier.decide(windows, self.cues, self.names, self.supervisor, self.frozen)
        votes = np.ones((len(windows), 1 + len(self.contexts)), np.float32)
        novelties = np.full(len(windows), np.nan, np.float32)
        source = self.parameters.get_source_parameters(windows.layout.is_event_driven)
        ambiguous_rows: list[tuple[NDArray[np.intp], NDArray[np.bool_]]] = []
        x, start = space.compress_windows(windows), 0
        while start < len(x):
            rows, is_scale_stale = slice(start, min(start + BATCH_ROW_COUNT, len(x))), False
            if not self.frozen:
                row_count, is_scale_stale = self.scaling.track_ranges(x[rows], windows.elapsed_s[rows])
                rows = slice(start, start + row_count)
            scaled = space.scale_rows(x[rows])
            smoothed = self.hierarchy.apply_memory(scaled, windows.elapsed_s[rows])
            if self.trains_maps or self.settings.labeller == "association":
                winners = self.hierarchy.learn(scaled, windows.elapsed_s[rows], self.frozen)
            if self.contexts and not uses_event_classifier:
                model = self._get_model()
                if isinstance(labeller := model.labeller, AssociationLabeller):
                    votes[rows] = labeller.count_votes(winners)  # These depend on the maps' memory.
                else:
                    votes[rows] = labeller.compute_votes(smoothed)
                if source.uses_novelty_score:
                    novelties[rows] = model.score_novelty(x[rows], smoothed, votes[rows])
                ambiguous_rows += model.find_ambiguous_rows(x[rows], start)
            if is_scale_stale:
                space.rescale_maps(self.scaling.update_scale())
            start = rows.stop
        if uses_event_classifier:
            return self.event_classifier.decide(windows, self.cues, self.names, self.supervisor, self.frozen)
        steps = windows.elapsed_s / windows.layout.step_s
        states, confidences = self.supervisor.filter_votes(votes, steps, self.frozen, source)
        if self.contexts:
            if source.uses_novelty_score:
                # Applied after the supervisor: as a vote it would delay the return to a context.
                self._novelty_filter.filter_scores(novelties, windows.elapsed_s)
                reject_novel(novelties, states, confidences)
                if not windows.layout.has_shape_cues:
                    confidences *= self.parameters.slow_confidence_factor
            # The distance of the nearest context over that of `unknown` has the threshold 1 too.
            vote_ratios = votes[:, 0] / np.maximum(votes[:, 1:].max(axis=1), np.float32(1e-30))
            novelties = np.fmax(novelties, vote_ratios ** np.float32(1 / VOTE_EXPONENT))
        for indices, is_ambiguous in ambiguous_rows:
            rejected = indices[is_ambiguous[states[indices]]]
            states[rejected], confidences[rejected] = 0, 0
        return Decisions(self.names, windows.times, states, confidences, novelties)

    def get_novelty_scorer(self) -> NoveltyScorer:
        """Return the scorer for root-compressed rows with one column for each of `cues`."""
        return self._get_model().novelty_scorer

    def find_ambiguous_states(self, channel_names: Collection[str]) -> NDArray[np.bool_]:
        """Return a mask over `names` of the contexts that cannot be identified without the named channels."""
        return self._get_model().find_ambiguous_states(channel_names)

    def depends_on(self, channel_names: Collection[str]) -> bool:
        """Return whether recognising the taught contexts depends on the named sampled channels."""
        missing = find_dependent_cues(self.inputs, channel_names)
        return bool(self.contexts) and self._get_model().separability.is_required(missing)

    @property
    def has_only_event_labels(self) -> bool:
        """Whether there are contexts, and none has a prototype with a sampled channel."""
        if not self.contexts:
            return False
        columns = self._space.input_indices[self._space.mean_columns]
        return all(np.isnan(rows[:, columns]).all() for rows in self.get_prototypes())

    def fit_contexts(
        self,
        contexts: Sequence[Context],
        load_examples: Callable[[Context], list[Windows]],
        load_extensions: Callable[[Context], list[Windows]] = lambda context: [],
    ) -> None:
        """Replace the contexts.

        `load_examples` returns one block per label, and `load_extensions` the unlabelled windows that
        continue the labels. Both are called only for new or revised contexts. Follow this with
        `update_novelty_prototypes`.
        """
        revisions = {context.id: context.revision for context in self._fitted_contexts}
        self._fitted_contexts = list(contexts)
        for removed_id in revisions.keys() - {context.id for context in contexts}:
            self.hierarchy.remove_prototypes(removed_id)
            self.event_classifier.set_examples(removed_id, [])
        for context in contexts:
            if revisions.get(context.id) != context.revision:
                had_examples = self.event_classifier.has_context(context.id)
                blocks = self.event_classifier.set_examples(context.id, load_examples(context))
                if self.updates_home_maps or not (had_examples and blocks):
                    self._prototype_fitter.fit_context(context.id, blocks, load_extensions(context))
        self._update_contexts()

    def is_fitted_to(self, contexts: Sequence[Context]) -> bool:
        return list(contexts) == self._fitted_contexts

    def update_novelty_prototypes(self, blocks: Sequence[tuple[Windows, NDArray[np.bool_]]] = ()) -> None:
        """Detect novel episodes in `blocks`, and refit the prototypes of `unknown`.

        Each block has windows near a label, and a mask of those that belong to a taught context.
        """
        episodes = []
        if self.contexts and (blocks or self.novelty_detector):
            for windows, _ in blocks:
                self.register_cues(windows.layout.cues)
            model = self._get_model()
            for windows, is_taught in blocks:
                self.novelty_detector.add_windows(windows, is_taught, self.scale_windows, model.metric)
            episodes = self.novelty_detector.get_novel_episodes(self.scale_windows, model.metric)
            episodes = model.select_distant_episodes([e for e in episodes if e.layout.has_shape_cues])
        if episodes or self.get_novelty_prototypes() is not None:
            self.hierarchy.remove_prototypes(UNKNOWN_ID)
            self._model = None
        if episodes:
            rows = self._prototype_fitter.sample_blocks(episodes, self.parameters.novelty_prototype_count)
            self.hierarchy.set_prototypes(UNKNOWN_ID, rows)

    def score_novelty(self, windows: Windows, context_index: int) -> Float32Array:
        """Return the unfiltered novelty of `windows` relative to one of `contexts`. The threshold is 1."""
        x, indices = self._space.compress_windows(windows), np.full(len(windows), context_index)
        return self.get_novelty_scorer().compute_scores(x, indices, self.settings.novelty_threshold)

    def project_windows(self, windows: Windows) -> tuple[Float64Array, Metric]:
        """Return consecutive `windows` in the space of the contexts' metric, and that metric."""
        smoothed = self.hierarchy.smooth_rows(self.scale_windows(windows), windows.elapsed_s)
        metric = self._get_model().metric
        is_used = ~np.isnan(smoothed).all(axis=0)  # A joined window has few of a home's cues.
        return smoothed[:, is_used] * metric.gains[is_used], metric

    def invalidate_prototypes(self, names: Collection[str] | None = None) -> None:
        """Make the next `fit_contexts` recompute the prototypes of the named contexts, or of all."""
        self._fitted_contexts = [
            replace(context, revision=-1) if names is None or context.name in names else context
            for context in self._fitted_contexts
        ]

    def register_cues(self, cues: tuple[Cue, ...]) -> None:
        """Add those of a source's `cues` that are new to the model, without losing learned state."""
        self._space.register_cues(cues)

    def scale_windows(self, windows: Windows) -> Float32Array:
        """Return `windows` at the current scale, shape (windows, inputs)."""
        return self._space.scale_windows(windows)

    def classify_rows(self, scaled: Float32Array) -> Int32Array:
        """Return each scaled row's index into `names`, without filtering or learning."""
        if not self.contexts:
            return np.zeros(len(scaled), np.int32)
        model, x = self._get_model(), self._space.unscale_rows(scaled).astype(np.float32)
        if self.event_classifier.has_examples and all(cue.group == HOME_GROUP for cue in self.cues):
            return self.event_classifier.classify_rows(x, self.cues, self.supervisor.context_ids)
        votes = model.labeller.compute_votes(scaled)
        states: Int32Array = votes.argmax(axis=1).astype(np.int32)
        if model.source_parameters.uses_novelty_score:
            states[model.score_novelty(x, scaled, votes) > 1] = 0
        return states

    def compute_distances(self, scaled: Float32Array) -> Float32Array:
        """Return the kNN squared distances, shape (rows, names), whichever labeller is set.

        Column 0 is the distance at which `unknown` wins. At least one context must be fitted.
        """
        return self._get_model().knn.compute_distances(scaled)

    def fit_metric(self, groups: Sequence[Float32Array]) -> Metric:
        """Fit the metric that separates `groups` of scaled rows, such as the contexts' prototypes."""
        return self._space.fit_metric(groups)

    def get_prototypes(self) -> list[Float32Array]:
        """Return the scaled prototypes of each of `contexts`."""
        prototypes = self.hierarchy.get_prototypes()
        return [prototypes[context.id] for context in self.contexts]

    def get_novelty_prototypes(self) -> Float32Array | None:
        """Return the scaled prototypes of `unknown`, if it has any."""
        return self.hierarchy.get_prototypes().get(UNKNOWN_ID)

    def get_labeller(self) -> Labeller:
        """Return the labeller. It is rebuilt after a change, so a daemon calls this between decisions."""
        return self._get_model().labeller

    def _get_model(self) -> PrototypeModel:
        if self._model is None or self._model.space_version != self._space.version:
            context_ids = [context.id for context in self.contexts]
            self._model = PrototypeModel(self._space, context_ids, self.settings, self.parameters)
        return self._model

    def _update_contexts(self, supervisor_state: dict[str, Any] | None = None) -> None:
        previous = [(context.id, context.name) for context in self.contexts]
        pinned_units = self.hierarchy.get_pinned_units(0)
        self.contexts = [context for context in self._fitted_contexts if context.id in pinned_units]
        self._model = None
        if supervisor_state or previous != [(context.id, context.name) for context in self.contexts]:
            state = supervisor_state or self.supervisor.get_state()
            self.supervisor = self._create_supervisor()
            self.supervisor.set_state(state)

    def _create_supervisor(self) -> MarkovSupervisor:
        states = {name.casefold(): state for state, name in enumerate(self.names)}
        priors = np.zeros((len(states), len(states)))
        for transition in self.settings.transitions:
            origin, destination = transition.origin.casefold(), transition.destination.casefold()
            if origin in states and destination in states:
                priors[states[origin], states[destination]] = transition.count
        context_ids = [UNKNOWN_ID, *(context.id for context in self.contexts)]
        return self._stages.create_filter(context_ids, priors, self.parameters)

    def copy(self) -> Learner:
        """Return a learner that shares no mutable state with this one."""
        duplicate = Learner(self.settings, self.parameters, self._stages)
        duplicate.set_state(deepcopy(self.get_state()))
        return duplicate

    def get_state(self) -> dict[str, Any]:
        """Return the learned state. Its keys and field orders are part of the profile format."""
        return {
            "cues": [list(cue.to_json().values()) for cue in self.cues],
            "contexts": [[context.id, context.name, context.revision] for context in self._fitted_contexts],
            "strangers": self.novelty_detector.get_state(),
            "events": self.event_classifier.get_state(),
            "novelty_level": self._novelty_filter.level,
            "scaling": self.scaling.get_state(),
            "hierarchy": self.hierarchy.get_state(),
            "supervisor": self.supervisor.get_state(),
        }

    def set_state(self, state: dict[str, Any]) -> None:
        self._space.reset(tuple(Cue(*fields) for fields in state["cues"]))
        self.scaling.set_state(state["scaling"])
        self.hierarchy.set_state(state["hierarchy"])
        self.novelty_detector.set_state(state["strangers"])
        self.event_classifier.set_state(state["events"])
        self._novelty_filter.level = state.get("novelty_level", 0.0)
        self._fitted_contexts = [Context(*fields) for fields in state["contexts"]]
        self._update_contexts(state["supervisor"])
