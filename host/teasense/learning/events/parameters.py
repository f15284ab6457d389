"""The hyperparameters of `EventClassifier`. docs/measurements.md has the scores with each home left out."""

from dataclasses import dataclass


@dataclass(frozen=True)
class EventParameters:
    max_example_count: int = 128  # per context, for events and for ticks each
    count_exponent: float = 0.5  # A context's total weight is its row count to this power.
    prototype_count: int = 8  # per context, pinned in the maps for display

    # One label shows a context at one time of day, after one other activity. Cues of such circumstances get
    # their full weight only with this many labels per context, and `min_circumstance_weight` with one.
    sufficient_label_count: float = 5.0
    min_circumstance_weight: float = 0.25

    tree_count: int = 24
    max_member_count: int = 2048  # examples per tree
    candidate_count: int = 16  # splits tried per node
    min_split_count: int = 4

    l2_penalty: float = 0.6
    iteration_count: int = 20
    provisional_example_count: int = 32  # per context, while the labels of a replay keep arriving

    # A vote is the product of the two models' (probability + floor) ** exponent.
    vote_exponent: float = 0.75
    probability_floor: float = 0.01
    # An event changes the context with probability `switch_gain` * (labels per labelled event) ** 2. That is
    # below the plain ratio where sensors fire often, because consecutive votes then repeat the same evidence.
    switch_gain: float = 50.0
    max_switch_probability: float = 0.6
    tick_switch_probability: float = 0.02  # also the minimum for an event
    min_duration_s: float = 1.0  # of a context: sensors in adjacent rooms fire milliseconds apart

    # A context explains this multiple of its longest labelled silence, and at least `min_silence_limit_s`.
    silence_factor: float = 3.0
    min_silence_limit_s: float = 1800.0
    # After a longer silence, a context can begin only if it explains that silence in the current room.
    min_entry_limit_s: float = 600.0


DEFAULT_EVENT_PARAMETERS = EventParameters()
