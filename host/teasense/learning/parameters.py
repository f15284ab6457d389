"""The learner's hyperparameters, and the origin of each value.

"Tuned" means set by hand on the recordings of docs/measurements.md, with no held-out data and no record of a
search for the single value. "Heuristic" means chosen for the stated reason, with no measurement of its own.
"""

from dataclasses import dataclass
from typing import NamedTuple

from teasense.learning.events.parameters import DEFAULT_EVENT_PARAMETERS, EventParameters


class Tolerance(NamedTuple):
    """The terms, added in quadrature, of the deviation at which a cue is novel."""

    within: float  # standard deviations within the context, pooled with that of all contexts
    between: float  # standard deviations of the contexts' means
    relative: float = 0.0  # fraction of the context's mean
    absolute: float = 0.0  # for cues that are ratios


@dataclass(frozen=True)
class NoveltyParameters:
    """Fitted on the six sets of docs/measurements.md, which also gives scores with each set left out."""

    tolerances: tuple[tuple[str, Tolerance], ...] = (
        ("tilt", Tolerance(0, 2, absolute=0.52)),
        ("energy", Tolerance(1.6, 1, relative=0.03)),
        ("amplitude", Tolerance(8, 0.3, relative=0.05)),
        ("invariant", Tolerance(1.6, 2, absolute=0.1)),
        ("level", Tolerance(2, 2.5, relative=0.06)),
        ("brightness", Tolerance(2, 0.3, relative=0.15)),  # heuristic: a factor of about 2 in illuminance
    )
    neighbour_count: int = 3
    # Tuned on `fan` alone, the only set with a rigidly mounted sensor.
    rigid_tilt_deviation: float = 0.001
    rigid_tolerance: float = 0.008  # in units of gravity
    quantisation_step: float = 0.01  # heuristic: of the level of a channel that was constant in a label
    # A score that jumps from 0 to `max_input` or more passes 1 in its second window.
    rise_rate: float = 0.3
    max_input: float = 2.0


@dataclass(frozen=True)
class ContinuationParameters:
    """How far a label extends over the windows next to it. Counts are of windows."""

    # Heuristic.
    max_duration_s: float = 180.0  # on each side
    sufficient_duration_s: float = 120.0  # A context with labels this long gets no further extension.
    row_weight: int = 3  # of a window, against one of a label's eight overlapping windows a second
    # Tuned: docs/measurements.md gives scores with each set left out.
    horizon_count: int = 16  # the windows after a cut that are tested for a change
    change_threshold: float = 0.5  # their mean log ratio of the distances to earlier and to later windows
    distance_floor: float = 0.15  # in reference variances: a smaller change is a shift within the context
    outlier_ratio: float = 2.0  # to the mean nearest-neighbour distance so far
    outlier_lag_count: int = 3  # The latest windows are no neighbours, so a gradual transition is found too.
    min_count: int = 20  # A shorter continuation is mostly the start of a transition.
    margin_count: int = 5  # omitted before a change point


@dataclass(frozen=True)
class SourceParameters:
    """The values that depend on the kind of source. The defaults are tuned on waist, pocket and ambient."""

    prototype_count: int = 64  # per context: motion needs a third of this, single room readings all of it
    neighbour_count: int = 3  # k of the kNN labeller
    # The windows that k-means reduces to prototypes. With no more than `prototype_count`, they are kept.
    candidate_count: int = 512
    uses_novelty_score: bool = True  # in place of the labeller's `rejection_threshold`
    idle_row_weight: float = 1.0  # sampling weight of a row at a multiple of `step_s`; others have weight 1
    # Rows may share a timestamp; and after any interval, staying is at least as probable as switching.
    switch_probability_range: tuple[float, float] = (0.01, 0.5)


@dataclass(frozen=True)
class ModelParameters:
    sampled: SourceParameters = SourceParameters()
    events: SourceParameters = SourceParameters(  # tuned on the two homes
        prototype_count=192,  # One activity has many variants.
        candidate_count=192,
        uses_novelty_score=False,
        neighbour_count=3,  # Some activities produce only two events at a time.
        idle_row_weight=0.02,  # Idle-timer rows are nearly identical.
        switch_probability_range=(0.3, 0.5),  # Any event may start another activity, however early.
    )
    event_classifier: EventParameters = DEFAULT_EVENT_PARAMETERS
    novelty: NoveltyParameters = NoveltyParameters()
    continuation: ContinuationParameters = ContinuationParameters()

    # Prototypes of a windowed source: tuned on the six sets.
    prototypes_per_second: int = 2
    min_prototype_count: int = 8
    # Prototypes per independent window: two per second, each with about half of a window's variance.
    overlap_factor: float = 3.0

    # Maps: heuristic. Contexts arrive in sequence, so a wide neighbourhood would overwrite the previous one.
    sigma_start: float = 1.0
    sigma_floor: float = 0.5
    gamma_floor: float = 0.2
    half_life_steps: float = 100
    use_recurrent_maps: bool = True  # False ignores the cues' `memory_s`

    # Metric: tuned on waist, pocket and ambient. Short labels may contain only noise, so a sensor's amplitude
    # is raised to this fraction of its observed range, but by no more than the factor.
    amplitude_range_fraction: float = 0.15
    max_amplitude_factor: float = 20.0
    min_deviation: float = 0.02  # standard deviation within a context, in amplitudes
    session_deviation: float = 0.08  # of a context's levels between days, in amplitudes
    shrinkage: float = 3.0  # weight of the mean variance against a cue's own, which ten windows leave noisy
    drift_range: tuple[float, float] = (0.25, 0.45)  # responsiveness of a drifting and of a responsive cue
    drift_weight: float = 0.02  # of a cue that only drifts
    chance_margin: float = 1.5  # in sampling variances: a smaller centroid difference is not significant
    min_drift_separation: float = 10.0  # in within-context variances: a drifting cue then separates a pair
    irrelevant_sensor_weight: float = 0.3  # of a sensor that differs between contexts only by chance
    full_relevance_ratio: float = 0.25  # between- to within-context variance that gives a sensor weight 1
    low_noise_fraction: float = 0.25  # of the mean within-context variance: such a cue keeps its weight
    min_reference_variance: float = 0.8  # in squared amplitudes: few cues understate the change between days

    # Rejection of an event source's row as `unknown`, in reference variances: tuned. Derived lower bound:
    # two windows of one context are 2 apart.
    rejection_threshold: float = 6.0
    # Just above an ordinary match: a context taught with a new sensor wins only where that sensor agrees.
    missing_cue_cost: float = 3.0
    novelty_distance_factor: float = 1.05  # favours a named context over a novelty prototype

    # Novel episodes near a label: tuned. Distances are squared, in reference variances.
    episode_threshold: float = 1.3  # minimum from an episode's mean to every centroid
    duplicate_threshold: float = 0.3  # minimum to every stored episode
    visit_threshold: float = 1.1  # Consecutive episodes closer than this form one visit.
    known_visit_threshold: float = 0.9  # A visit that comes this close to a centroid has no novel episode.
    max_stationary_ratio: float = 1.35  # episode variance over first-difference variance; 1 for white noise
    min_episode_novelty: float = 0.21  # of the median novelty score of its windows
    max_novel_episodes: int = 48
    novelty_prototype_count: int = 48

    # Supervisor: tuned on the same recordings.
    dwell_steps: float = 15.0  # expected duration of a context, in the source's `step_s`
    uniform_fraction: float = 0.5  # of the transition probability that is independent of the counts
    count_decay: float = 0.98  # per transition from a context: about the last 50 count
    vote_floor: float = 1e-3  # One window changes the odds by a factor of 1,000 at most.
    # Windows are correlated, so the belief is near 1 even when wrong. The confidence is instead the decided
    # state's vote fraction, smoothed with this factor. Fitted to waist and pocket.
    confidence_decay: float = 0.6
    slow_confidence_factor: float = 0.85  # for sampled sources with no shape cues; fitted to nose and ambient

    # Missing channels. Derived: at d' = 4 between two centroids, the midpoint misclassifies 2% of windows.
    min_separation: float = 4.0
    min_dependence: float = 0.25  # Heuristic: a pair depends on cues with this fraction of its distance.

    def get_source_parameters(self, is_event_source: bool) -> SourceParameters:
        return self.events if is_event_source else self.sampled


DEFAULT_PARAMETERS = ModelParameters()
