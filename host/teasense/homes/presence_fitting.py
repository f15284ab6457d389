"""Fits a `PresenceModel` to a home's own log, with no labels, by Viterbi training."""

from dataclasses import replace

import numpy as np

from teasense.core.clock import DAY_S, HOUR_S
from teasense.core.discontinuities import GAP_S
from teasense.core.readings import Float64Array
from teasense.homes.bathroom_silences import match_bathroom_silences
from teasense.homes.event_log import BoolArray, EventLog
from teasense.homes.presence_model import (
    ASLEEP,
    AWAKE,
    BIN_COUNT,
    BIN_S,
    DEFAULT_PARAMETERS,
    LONG_SILENCE_S,
    MAX_EXIT_DWELL_S,
    OUT,
    PresenceModel,
    PresenceParameters,
    SensorModel,
    create_prior_sensor,
)
from teasense.homes.presence_steps import IndexArray, Steps
from teasense.homes.sensor_roles import match_role
from teasense.homes.sequences import compute_remainders

ITERATION_COUNT = 3
MAX_FIT_EVENTS = 200_000  # The latest are used: two months of a busy home.
MIN_HELD_FRACTION = 0.2  # Of a sensor's activations last through a long silence, if it senses occupancy.
MIN_OUTING_S = 3 * HOUR_S  # Few daytime silences at home are as long.
MIN_EXIT_FRACTION = 0.25  # Of such silences border on an event of the exit, if its sensor works.
MIN_MISSED_FRACTION = 0.2  # Of sleep begins in a bathroom, if no sensor covers the way to bed.
MIN_EVIDENCE_COUNT = 3  # Fewer nights or outings may be chance.
USUAL_MIDSLEEP_S, USUAL_SLEEP_S = 3.5 * HOUR_S, 8 * HOUR_S
PRIOR_DAY_COUNT = 2.0  # The weight of the usual hours of sleep.
MIN_PROBABILITY = 0.03  # Of sleep and of waking, at any time of day.
_BIN_CENTRES_S = (np.arange(BIN_COUNT) + 0.5) * BIN_S


def fit_presence_model(log: EventLog, parameters: PresenceParameters = DEFAULT_PARAMETERS) -> PresenceModel:
    """Estimate the exits, the bedroom, the hours of sleep and each sensor's reliability from `log`."""
    log = log.slice_events(-MAX_FIT_EVENTS)
    roles = np.array([match_role(channel) for channel in log.channels], object)
    midsleep_s = _estimate_midsleep(log, roles == "exit")
    if _is_exit_unreliable(log, roles == "exit", midsleep_s):
        roles[roles == "exit"] = ""
    _infer_roles(log, roles, midsleep_s)
    priors = tuple(
        create_prior_sensor(channel.name, role, parameters)
        for channel, role in zip(log.channels, roles, strict=True)
    )
    prior_probabilities = 1 / (
        1 + np.exp((_get_distance_s(_BIN_CENTRES_S, midsleep_s) - USUAL_SLEEP_S / 2) / HOUR_S)
    )
    steps, probabilities, sensors = Steps.of(log), prior_probabilities, priors
    times = log.times[steps.last_events]
    starts, durations_s = log.clock.to_wall(times[:-1]), (steps.get_silence_ends() - times)[:-1]
    durations_s *= durations_s <= GAP_S
    for iteration in range(ITERATION_COUNT + 1):
        clipped = probabilities.clip(MIN_PROBABILITY, 1 - MIN_PROBABILITY)
        model = PresenceModel(sensors, tuple(clipped.round(4).tolist()), parameters)
        if iteration == ITERATION_COUNT:
            break
        states = model.decode_states(steps)
        awake_days, sleep_days = (
            _count_days_by_bin(starts, durations_s * (states[:-1] == state)) for state in (AWAKE, ASLEEP)
        )
        probabilities = (sleep_days + PRIOR_DAY_COUNT * prior_probabilities) / (
            sleep_days + awake_days + PRIOR_DAY_COUNT
        )
        sensors = _fit_sensors(steps, states, durations_s, priors, parameters)
        sleeps = np.flatnonzero((states[:-1] == ASLEEP) & (durations_s > LONG_SILENCE_S))
    is_missed = _is_return_often_missed(model, log, steps.last_events[sleeps], durations_s[sleeps])
    return replace(model, sleeps_after_bathroom=is_missed)


def _is_return_often_missed(
    model: PresenceModel, log: EventLog, events: IndexArray, sleeps_s: Float64Array
) -> bool:
    """Return whether much of the sleep, which lasts `sleeps_s` after `events`, begins in a bathroom."""
    if len(events) < MIN_EVIDENCE_COUNT:
        return not model.match_role(log, "bedroom").any()
    missed_s = sleeps_s[match_bathroom_silences(model, log, events)]
    return len(missed_s) >= MIN_EVIDENCE_COUNT and bool(
        missed_s.sum() >= MIN_MISSED_FRACTION * sleeps_s.sum()
    )


def _fit_sensors(
    steps: Steps,
    states: IndexArray,
    durations_s: Float64Array,
    priors: tuple[SensorModel, ...],
    parameters: PresenceParameters,
) -> tuple[SensorModel, ...]:
    """Set each cost to the log ratio of the sensor's firing rates when awake and in that state."""
    exposures_s = np.bincount(states[:-1], durations_s, 3) + HOUR_S
    step_states = np.where(states == np.append(AWAKE, states[:-1]), states, AWAKE)
    weights = np.where(steps.is_repeat, parameters.repeat_weight, 1.0)
    cells = step_states[steps.firing_steps] * len(priors) + steps.firing_sensors
    counts = np.bincount(cells, weights, 3 * len(priors)).reshape(3, -1)
    prior_costs = np.array([(sensor.sleep_cost, sensor.out_cost) for sensor in priors]).T
    expected = counts[AWAKE] * (exposures_s[[ASLEEP, OUT]] / exposures_s[AWAKE])[:, None]
    prior_count = parameters.prior_firing_count
    costs = np.log((expected + prior_count * np.exp(prior_costs)) / (counts[[ASLEEP, OUT]] + prior_count))
    return tuple(
        replace(prior, sleep_cost=sleep_cost, out_cost=out_cost)
        for prior, (sleep_cost, out_cost) in zip(priors, costs.clip(0).round(4).T.tolist(), strict=True)
    )


def _estimate_midsleep(log: EventLog, is_exit: BoolArray) -> float:
    """Return the time of day in seconds around which long silences that start away from an exit gather."""
    silences_s = log.intervals_s
    events = np.flatnonzero(
        (silences_s > LONG_SILENCE_S / 2) & (silences_s <= DAY_S) & ~is_exit[log.sensors[:-1]]
    )
    quiet_days = _count_days_by_bin(log.clock.to_wall(log.times[events]), silences_s[events])
    in_window = _get_distance_s(_BIN_CENTRES_S[:, None], _BIN_CENTRES_S) <= USUAL_SLEEP_S / 2
    scores = in_window @ quiet_days / in_window.sum(axis=1) + PRIOR_DAY_COUNT
    if log.clock.dated:  # Working hours are as quiet as the night, so the clock breaks the tie.
        scores *= 3 + np.cos(2 * np.pi * (_BIN_CENTRES_S - USUAL_MIDSLEEP_S) / DAY_S)
    return float(_BIN_CENTRES_S[scores.argmax()])


def _is_exit_unreliable(log: EventLog, is_exit: BoolArray, midsleep_s: float) -> bool:
    """Return whether most long daytime silences lack an exit event, as with a dead sensor or another door."""
    times, exit_times = log.times, log.times[is_exit[log.sensors]]
    silences = np.flatnonzero((log.intervals_s > MIN_OUTING_S) & (~log.on | is_exit[log.sensors])[:-1])
    starts, ends = times[silences], times[silences + 1]
    is_daytime = _get_distance_s(log.clock.to_wall((starts + ends) / 2), midsleep_s) > USUAL_SLEEP_S * 0.75
    firsts, stops = np.searchsorted(exit_times, [starts - MAX_EXIT_DWELL_S, ends + MAX_EXIT_DWELL_S])
    has_exit = (stops > firsts)[is_daytime]
    return len(has_exit) >= 2 * MIN_EVIDENCE_COUNT and has_exit.mean() < MIN_EXIT_FRACTION


def _infer_roles(log: EventLog, roles: np.ndarray, midsleep_s: float) -> None:
    """Fill in `roles` for the bedroom and the exit from behaviour, if no name identifies them.

    A sensor that often stays on through a daytime silence, and ends it, gets the role `seat`.
    """
    times, rooms, room_count = log.times, log.rooms, len(log.room_names)
    silences = np.flatnonzero(log.intervals_s > LONG_SILENCE_S)
    midpoints = log.clock.to_wall((times[silences] + times[silences + 1]) / 2)
    is_night = _get_distance_s(midpoints, midsleep_s) < USUAL_SLEEP_S / 2
    night_counts = np.bincount(rooms[silences[is_night]], minlength=room_count)
    # An exit is entered just before a silence, and left just after it.
    silences = silences[~is_night]
    entries = np.flatnonzero(np.diff(rooms, prepend=-1))
    runs = np.searchsorted(entries, silences, side="right") - 1
    last_times = times[np.append(entries[1:], len(times)) - 1]
    dwell_s = np.maximum(times[silences] - times[entries[runs]], last_times[runs] - times[silences + 1])
    is_outing = (dwell_s < MAX_EXIT_DWELL_S) & (rooms[silences] == rooms[silences + 1]) & ~log.on[silences]
    outing_counts = np.bincount(rooms[silences], is_outing, room_count)
    candidates = {
        "bedroom": night_counts * (2 * night_counts > night_counts.sum()),
        "exit": outing_counts * (2 * outing_counts > np.bincount(rooms[silences], minlength=room_count)),
    }
    for role, counts in candidates.items():
        if role not in roles and counts.max() >= MIN_EVIDENCE_COUNT:
            roles[(log.channel_rooms == counts.argmax()) & (roles == "")] = role
    is_held = log.on[silences] & ~log.on[silences + 1] & (log.sensors[silences] == log.sensors[silences + 1])
    held_counts, on_counts = (
        np.bincount(log.sensors[events], minlength=len(roles)) for events in (silences[is_held], log.on)
    )
    roles[(held_counts >= np.maximum(MIN_EVIDENCE_COUNT, MIN_HELD_FRACTION * on_counts)) & (roles == "")] = (
        "seat"
    )


def _count_days_by_bin(wall_starts: Float64Array, durations_s: Float64Array) -> Float64Array:
    """Return how many of the intervals cover each bin's centre, with shape (BIN_COUNT,)."""
    starts_s = compute_remainders(wall_starts, DAY_S)
    firsts, stops = (
        np.ceil(edges_s / BIN_S - 0.5).astype(np.intp) for edges_s in (starts_s, starts_s + durations_s)
    )
    size = BIN_COUNT * (round(GAP_S / DAY_S) + 2)
    counts = np.cumsum(np.bincount(firsts, minlength=size) - np.bincount(stops, minlength=size))
    return np.asarray(counts.reshape(-1, BIN_COUNT).sum(axis=0), np.float64)


def _get_distance_s(times: Float64Array, time: Float64Array | float) -> Float64Array:
    """Return the distance between times of day, around the 24-hour circle."""
    return np.abs((times - time + DAY_S / 2) % DAY_S - DAY_S / 2)
