"""A hidden semi-Markov model of whether the resident is awake at home, asleep or out.

The state changes only at a step, and holds through the silence after it. Costs are negative log scores.
"""

from dataclasses import dataclass

import numpy as np

from teasense.core.clock import DAY_S, HOUR_S
from teasense.core.discontinuities import GAP_S
from teasense.core.readings import Float64Array
from teasense.homes.event_log import BoolArray, EventLog
from teasense.homes.presence_steps import IndexArray, Steps
from teasense.homes.sensor_roles import match_fixture, match_role
from teasense.homes.sequences import compute_remainders, count_cumulatively
from teasense.homes.viterbi import scan_backward, scan_forward

STATE_NAMES = ("awake", "asleep", "out")
AWAKE, ASLEEP, OUT = range(3)
BIN_COUNT = 48
BIN_S = DAY_S / BIN_COUNT
MIN_RELIABLE_COST = 2.0  # A sensor with a higher cost in a state rarely fires in that state.
MIN_RELIABLE_BATHROOM_COST = 1.0  # Lower, since a fall there must not be taken for an outing.
MIN_DEPARTURE_S = 900.0  # An activation sooner after a use of the exit shows that somebody is inside.
LONG_SILENCE_S = 1800.0
MAX_EXIT_DWELL_S = 180.0  # The longest time that a resident spends at the exit.
SHOWER_COST = 4.0  # Of sleep or an outing that starts with a shower running.
MAX_WAKING_PROBABILITY = 0.15  # Of sleep, in the hours in which the resident is usually awake.


@dataclass(frozen=True)
class PresenceParameters:
    """The constants that all homes share. `tools.quality.homes` selects them."""

    silence_cost: float = 3.0  # Awake, times log(1 + silence / silence_scale_s).
    silence_scale_s: float = 1200.0
    active_s: float = 60.0  # The first part of a silence, which is free unless sleep is plausible.
    hour_weight: float = 1.5  # Per hour, times the log probability of the state at that time of day.
    exit_cost: float = 0.75  # Of leaving or returning through an exit.
    missed_exit_cost: float = 8.0  # The same with no event at an exit.
    no_exit_cost: float = 2.5  # The same in a home with no exit sensor.
    sleep_cost: float = 2.0  # Of falling asleep or waking.
    missed_bedroom_cost: float = 2.5  # Added if no bedroom sensor fires.
    occupancy_cost: float = 2.0  # Per hour of a state that an occupied seat or bed contradicts.
    out_firing_cost: float = 2.0  # Prior cost of a firing while out.
    sleep_firing_cost: float = 2.0  # Prior cost of a firing outside the bedroom while asleep.
    repeat_weight: float = 0.125  # Of a repeated firing, since false triggers come in bursts.
    sleep_repeat_weight: float = 0.06  # Replaces `repeat_weight` in sleep, where repeats are usual.
    prior_firing_count: float = 3.0  # The weight of the two prior costs.


DEFAULT_PARAMETERS = PresenceParameters()


@dataclass(frozen=True)
class SensorModel:
    """A sensor's role, and the cost of its firing in each state in which the resident is not expected to."""

    name: str
    role: str
    sleep_cost: float
    out_cost: float


@dataclass(frozen=True)
class PresenceModel:
    """`sleep_probabilities` has, for each half hour of the day, the probability of sleep when at home.

    `sleeps_after_bathroom` is true if the sensors often miss the return from a bathroom to bed.
    """

    sensors: tuple[SensorModel, ...]
    sleep_probabilities: tuple[float, ...]
    parameters: PresenceParameters = DEFAULT_PARAMETERS
    sleeps_after_bathroom: bool = False

    @property
    def initial_scores(self) -> Float64Array:
        """The resident is awake before the first event."""
        return np.array([0.0, -np.inf, -np.inf])

    @property
    def midsleep_hour(self) -> float:
        """The circular mean of the hours of sleep."""
        phasors = np.exp(2j * np.pi * (np.arange(BIN_COUNT) + 0.5) / BIN_COUNT)
        return float(np.angle(phasors @ self.sleep_probabilities) / (2 * np.pi) * 24 % 24)

    def get_sensors(self, log: EventLog) -> list[SensorModel]:
        """Return a model for each channel of `log`. An unknown sensor gets the prior for its name."""
        known = {sensor.name: sensor for sensor in self.sensors}
        return [
            known.get(c.name) or create_prior_sensor(c.name, match_role(c), self.parameters)
            for c in log.channels
        ]

    def match_role(self, log: EventLog, role: str) -> BoolArray:
        """Return the mask of the channels of `log` that have `role`."""
        return np.array([sensor.role == role for sensor in self.get_sensors(log)])

    def match_indoor_silences(self, steps: Steps, previous_states: IndexArray) -> BoolArray:
        """Return the mask of the steps after which the resident was last seen inside, and used no exit.

        However long such a silence lasts, it is no evidence of an outing: the resident may need help.
        `previous_states` has the state before each step.
        """
        log, is_exit = steps.log, self.match_role(steps.log, "exit")
        activations, is_exit_event = find_last_activations(log, steps.last_events), is_exit.take(log.sensors)
        exit_times = np.append(-np.inf, log.times.compress(is_exit_event))
        exit_counts = count_cumulatively(is_exit_event)[steps.last_events]
        delays_s, sensors = log.times[activations] - exit_times[exit_counts], log.sensors[activations]
        is_bathroom = self.match_role(log, "bathroom")
        is_inside = delays_s > np.where(is_bathroom[sensors], 0, MAX_EXIT_DWELL_S)
        # In a home that seems empty, an activation is false after a clear departure or from a noisy sensor.
        activation_times = np.append(log.times.compress(log.on & ~is_exit_event), np.inf)
        stillness_s = activation_times[np.searchsorted(activation_times, exit_times)] - exit_times
        min_costs = np.where(is_bathroom, MIN_RELIABLE_BATHROOM_COST, MIN_RELIABLE_COST)
        is_unreliable = np.array([sensor.out_cost for sensor in self.get_sensors(log)]) < min_costs
        has_departed = ((stillness_s > MIN_DEPARTURE_S) & np.isfinite(exit_times))[exit_counts]
        is_false = (previous_states == OUT) & (has_departed | is_unreliable[sensors])
        return np.asarray(is_inside & is_exit.any() & ~is_false)

    def decode_states(self, steps: Steps) -> IndexArray:
        """Return the most probable state after each step."""
        transitions = self.score_steps(steps)
        scores = scan_forward(self.initial_scores, transitions)
        scores += scan_backward(np.zeros(len(STATE_NAMES)), transitions)
        return np.asarray(scores.argmax(axis=0)[1:])

    def count_settled_events(self, log: EventLog) -> int:
        """Return the number of leading events whose state no later event can change."""
        transitions = self.score_steps(steps := Steps.of(log))
        transitions = transitions[:, :, :-1]  # The last step is incomplete.
        forward = scan_forward(self.initial_scores, transitions)
        finals = np.where(np.eye(len(STATE_NAMES)), 0, -np.inf)
        paths = np.array([(forward + scan_backward(final, transitions)).argmax(axis=0) for final in finals])
        return int(steps.first_events[np.flatnonzero((paths == paths[0]).all(axis=0)).max(initial=0)])

    def score_steps(self, steps: Steps) -> Float64Array:
        """Return the result of `score_firings` plus the score of the silence after each step."""
        scores = self.score_firings(steps)
        scores += self.score_silences(steps.log, steps.last_events, steps.get_silence_ends())
        resumed = np.minimum(steps.find_outage_steps() + 1, len(steps) - 1)
        scores[:, :, resumed] = scores[AWAKE][:, resumed]  # Any state can end unobserved during an outage.
        return scores

    def score_silences(self, log: EventLog, events: IndexArray, ends: Float64Array) -> Float64Array:
        """Return each state's score from each of `events` up to its entry in `ends`, as (states, events)."""
        parameters, durations_s = self.parameters, np.minimum(ends - log.times[events], GAP_S)
        sensors, is_on = log.sensors[events].astype(np.intp), log.on[events]
        start_bins, end_bins = _convert_to_bins(log, events, ends)
        probabilities = np.array(self.sleep_probabilities)
        # Few outings span the usual hours of sleep, but those that do last all night: hence a quarter.
        rates = np.log([1 - probabilities, probabilities, (1 - probabilities) ** 0.25])
        scores = _integrate_bins(rates * (parameters.hour_weight * BIN_S / HOUR_S), start_bins, end_bins)
        start_probabilities = probabilities.take(start_bins.astype(np.intp), mode="wrap")
        is_waking_hour = start_probabilities < MAX_WAKING_PROBABILITY
        is_reliable = np.array([sensor.sleep_cost > MIN_RELIABLE_COST for sensor in self.get_sensors(log)])
        is_active = is_waking_hour | is_reliable[sensors]
        idle_s = np.maximum(durations_s - parameters.active_s * is_active, 0)
        fixtures = np.array([match_fixture(channel) for channel in log.channels])
        fixtures = np.where(self.match_role(log, "seat"), "seat", fixtures)
        # An occupied seat explains a silence, except in the hours of sleep, when it may serve as a bed.
        seated = np.flatnonzero(is_on & (fixtures == "seat")[sensors])
        idle_s[seated] *= start_probabilities[seated]
        scores[AWAKE] -= parameters.silence_cost * np.log1p(idle_s / parameters.silence_scale_s)
        for fixture, states in (("seat", [ASLEEP, OUT]), ("bed", [AWAKE, OUT])):
            occupied = np.flatnonzero(is_on & (fixtures == fixture)[sensors])
            scores[np.ix_(states, occupied)] -= parameters.occupancy_cost * durations_s[occupied] / HOUR_S
        scores[np.ix_([ASLEEP, OUT], is_on & (fixtures == "shower")[sensors])] -= SHOWER_COST
        return scores

    def measure_waking_overlaps_s(
        self, log: EventLog, events: IndexArray, ends: Float64Array
    ) -> Float64Array:
        """Return the seconds of the usual waking hours from each of `events` up to its entry in `ends`."""
        is_waking = np.array([self.sleep_probabilities]) < MAX_WAKING_PROBABILITY
        return np.asarray(_integrate_bins(is_waking * BIN_S, *_convert_to_bins(log, events, ends))[0])

    def score_firings(self, steps: Steps) -> Float64Array:
        """Return the scores of each step's events, with shape (previous state, next state, steps)."""
        log, parameters, sensors = steps.log, self.parameters, self.get_sensors(steps.log)
        sensor_costs = np.array([(sensor.sleep_cost, sensor.out_cost) for sensor in sensors]).T
        is_exit, is_bedroom = self.match_role(log, "exit"), self.match_role(log, "bedroom")
        has_exit = steps.match_sensors(is_exit)
        missed_cost = parameters.missed_exit_cost if is_exit.any() else parameters.no_exit_cost
        # An exit that fires amid other sensors is weaker evidence than one next to the silence.
        leave_costs, return_costs = (
            np.where(is_exit[log.sensors[events]], 1, 2) * parameters.exit_cost * has_exit
            + missed_cost * ~has_exit
            for events in (steps.last_events, steps.first_events)
        )
        bed_costs = parameters.sleep_cost + parameters.missed_bedroom_cost * ~steps.match_sensors(is_bedroom)
        costs = np.zeros((len(STATE_NAMES), len(STATE_NAMES), len(steps)))
        repeat_weights = parameters.sleep_repeat_weight, parameters.repeat_weight
        for state, firing_costs, weight in zip((ASLEEP, OUT), sensor_costs, repeat_weights, strict=True):
            weights = np.where(steps.is_repeat, weight, 1.0)
            costs[state, state] = steps.sum_firings(weights * firing_costs[steps.firing_sensors])
        is_cooking = steps.is_sustained & self.match_role(log, "kitchen")[steps.firing_sensors]
        costs[ASLEEP, ASLEEP] += steps.sum_firings(is_cooking * sensor_costs[1][steps.firing_sensors])
        if not is_exit.any():  # With no outing confirmed by an exit, no firing is known to be false.
            costs[OUT, OUT] = parameters.out_firing_cost * steps.sum_firings(np.ones(len(weights)))
        costs[AWAKE, ASLEEP] = costs[ASLEEP, AWAKE] = bed_costs
        costs[AWAKE, OUT], costs[OUT, AWAKE] = leave_costs, return_costs
        costs[ASLEEP, OUT], costs[OUT, ASLEEP] = bed_costs + leave_costs, bed_costs + return_costs
        return np.negative(costs, out=costs)


def _convert_to_bins(
    log: EventLog, events: IndexArray, ends: Float64Array
) -> tuple[Float64Array, Float64Array]:
    """Return each silence's start and end, in bins since the midnight before it. It lasts at most `GAP_S`."""
    starts = log.times[events]
    start_bins = compute_remainders(log.clock.to_wall(starts), DAY_S) / BIN_S
    return start_bins, start_bins + np.minimum(ends - starts, GAP_S) / BIN_S


def _integrate_bins(values: Float64Array, starts: Float64Array, ends: Float64Array) -> Float64Array:
    """Integrate each row of `values`, a daily step function, from bin `starts` to bin `ends`."""
    values = np.tile(values, round(GAP_S / DAY_S) + 2)
    firsts, lasts, totals = starts.astype(np.intp), ends.astype(np.intp), np.cumsum(values, axis=1) - values
    integrals = values.take(firsts, axis=1)
    integrals *= ends - starts
    rows = np.flatnonzero(firsts != lasts)  # Most intervals are within one bin.
    start_totals, end_totals = (
        totals[:, bins[rows]] + values[:, bins[rows]] * (edges[rows] - bins[rows])
        for bins, edges in ((firsts, starts), (lasts, ends))
    )
    integrals[:, rows] = end_totals - start_totals
    return integrals


def find_last_activations(log: EventLog, events: IndexArray) -> IndexArray:
    """Return the latest on event up to each of `events`, or 0. An off event can follow after a delay."""
    activations = np.append(0, np.flatnonzero(log.on))
    return np.asarray(activations[count_cumulatively(log.on)[events]])


def create_prior_sensor(name: str, role: str, parameters: PresenceParameters) -> SensorModel:
    sleep_cost = parameters.sleep_firing_cost * {"bedroom": 0.0, "bathroom": 0.5, "exit": 2.0}.get(role, 1.0)
    return SensorModel(name, role, sleep_cost, parameters.out_firing_cost)
