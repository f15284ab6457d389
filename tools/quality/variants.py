"""Ablations: teasense with one component changed at a time."""

from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from teasense import Clock, Readings, Recogniser, replay
from teasense.core.readings import Float32Array, Float64Array, Int32Array
from teasense.core.settings import MapSettings, Settings
from teasense.core.source import SkippedInput, SourceMetadata
from teasense.learning.labellers import LABELLERS
from teasense.learning.learner import DEFAULT_STAGES, Stages
from teasense.learning.metric import Metric
from teasense.learning.parameters import (
    DEFAULT_PARAMETERS,
    ContinuationParameters,
    ModelParameters,
    NoveltyParameters,
    SourceParameters,
)
from teasense.learning.supervisor import MarkovSupervisor
from teasense.recognition.evaluation import Evaluation

from .tasks import Task, add_noise_channels


@dataclass(frozen=True)
class InMemorySource:
    readings: Readings
    clock: Clock = field(default_factory=Clock)
    skipped: SkippedInput = field(default_factory=SkippedInput)
    progress: float = 0.0
    metadata: SourceMetadata = field(default_factory=SourceMetadata)

    def __iter__(self) -> Iterator[Readings]:
        yield self.readings


@dataclass(frozen=True)
class Variant:
    settings: Settings = field(default_factory=Settings)
    parameters: ModelParameters = DEFAULT_PARAMETERS
    stages: Stages = DEFAULT_STAGES
    frozen: bool = False
    has_noise_channels: bool = False

    def __call__(self, task: Task) -> Evaluation:
        task = add_noise_channels(task) if self.has_noise_channels else task
        with Recogniser(
            settings=self.settings, frozen=self.frozen, parameters=self.parameters, stages=self.stages
        ) as recogniser:
            deque(replay(recogniser, InMemorySource(task.teach), task.labels), 0)
            [decisions] = replay(recogniser, InMemorySource(task.test))
        return task.evaluate_contexts(decisions.times, decisions.contexts)


def _fit_euclidean_metric(_cues: object, groups: Sequence[np.ndarray], *_: object) -> Metric:
    centroids = np.array([rows.mean(axis=0) for rows in groups], float)
    variances = np.array([rows.var(axis=0) for rows in groups], float)
    return Metric(np.ones(centroids.shape[1]), centroids, np.nan_to_num(variances) + 1e-6, 1e-6)


class _MemorylessSupervisor(MarkovSupervisor):
    """Treats every window as the first after a gap."""

    def filter_votes(
        self,
        votes: Float32Array,
        steps: Float64Array,
        frozen: bool = False,
        source: SourceParameters | None = None,
    ) -> tuple[Int32Array, Float32Array]:
        return super().filter_votes(votes, np.full(len(steps), np.inf), frozen, source)


_BASIC_CUES = ("*.mean", "*.variance")
_PER_AXIS_CUES = (*_BASIC_CUES, "*.roughness", "*.skew", "*.echo_160ms", "*.lead_*")
_SINGLE_MAP = (MapSettings("all", ("*",), side=20),)
_NO_WEIGHTS = Stages(fit_metric=_fit_euclidean_metric)
_NO_SUPERVISOR = Stages(create_filter=_MemorylessSupervisor)
_NO_KMEANS = ModelParameters(SourceParameters(candidate_count=64), min_prototype_count=64)
_NO_EXTENSION = ModelParameters(continuation=ContinuationParameters(sufficient_duration_s=0))
_NO_UNKNOWN = ModelParameters(episode_threshold=np.inf, novelty=NoveltyParameters(max_input=1))

VARIANTS = {
    "The thesis's set-up: mean and variance, one 20 × 20 SOM, no sensor weights": Variant(
        Settings(cues=_BASIC_CUES, maps=_SINGLE_MAP), _NO_UNKNOWN, _NO_WEIGHTS
    ),
    "**teasense**": Variant(),
    "with mean and variance alone": Variant(Settings(cues=_BASIC_CUES)),
    "without the cues of a whole body": Variant(Settings(cues=_PER_AXIS_CUES)),
    "without sensor weights": Variant(stages=_NO_WEIGHTS),
    "without the weights from drift": Variant(parameters=ModelParameters(drift_weight=1.0)),
    "without memory (SOM for RSOM)": Variant(parameters=ModelParameters(use_recurrent_maps=False)),
    "without the supervisor": Variant(stages=_NO_SUPERVISOR),
    "without k-means (sampled prototypes)": Variant(parameters=_NO_KMEANS),
    "without label extension": Variant(parameters=_NO_EXTENSION),
    "without novelty prototypes": Variant(parameters=ModelParameters(episode_threshold=np.inf)),
    "never answering `unknown`": Variant(parameters=_NO_UNKNOWN),
    "with one 20 × 20 SOM for the small maps": Variant(Settings(maps=_SINGLE_MAP)),
    "without unlabelled learning (`--frozen`)": Variant(frozen=True),
    "with eight simulated channels of noise and drift added": Variant(has_noise_channels=True),
    **{
        f"with the labeller `{name}`": Variant(Settings(labeller=name)) for name in LABELLERS if name != "knn"
    },
}
