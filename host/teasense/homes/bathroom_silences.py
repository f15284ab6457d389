"""Decides whether a silence that begins in a bathroom may be sleep. Otherwise the resident may need help."""

import numpy as np

from teasense.core.clock import HOUR_S
from teasense.core.discontinuities import MAX_COVERED_INTERVAL_S
from teasense.core.readings import Float64Array
from teasense.homes.event_log import BoolArray, EventLog
from teasense.homes.presence_model import PresenceModel
from teasense.homes.presence_steps import IndexArray
from teasense.homes.sensor_roles import match_fixture

MAX_WAKING_OVERLAP_S = 1.5 * HOUR_S  # Of a night's sleep with the home's usual waking hours.
MAX_APPROACH_S = 300.0  # From the last event elsewhere to the activation in the bathroom.


def match_bathroom_silences(model: PresenceModel, log: EventLog, events: IndexArray) -> BoolArray:
    """Return the mask of the `events` at which the resident was last detected in a bathroom.

    An off event is no detection, since it can follow after a delay, unless it closes a door. Nor is an
    activation while a bed or a seat remains occupied, with no sign of anybody on the way to the bathroom.
    """
    is_bathroom = model.match_role(log, "bathroom")
    is_door = np.array([match_fixture(channel) == "door" for channel in log.channels])
    detections = _find_latest(log.on | is_door.take(log.sensors), events)
    mask: BoolArray = is_bathroom[log.sensors[detections]] & (detections >= 0)
    if len(detections := detections[mask]):
        approaches = _find_latest(~is_bathroom.take(log.sensors), detections)
        is_isolated = log.times[detections] - log.times[approaches] > MAX_APPROACH_S
        is_isolated |= _match_furniture(model, log)[log.sensors[approaches]] & log.on[approaches]
        mask[mask] = ~(is_isolated & _match_occupied(model, log, events[mask]))
    return mask


def match_implausible_sleep(
    model: PresenceModel, log: EventLog, events: IndexArray, ends: Float64Array
) -> BoolArray:
    """Return the mask of the silences, from `events` to `ends`, that earlier events show not to be sleep."""
    mask = match_bathroom_silences(model, log, events)
    if model.sleeps_after_bathroom:
        mask &= model.measure_waking_overlaps_s(log, events, ends) > MAX_WAKING_OVERLAP_S
    return mask


def match_refuted_sleep(model: PresenceModel, log: EventLog, events: IndexArray) -> BoolArray:
    """Like `match_implausible_sleep`, for complete silences, whose next event is evidence too.

    One in the bedroom shows a return to bed that no sensor detected. One at the exit may be a carer.
    """
    ends, next_sensors = log.times[events] + log.intervals_s[events], log.sensors[events + 1]
    mask = match_implausible_sleep(model, log, events, ends)
    if model.sleeps_after_bathroom:
        mask |= model.match_role(log, "exit")[next_sensors] & match_bathroom_silences(model, log, events)
    is_vacated = _match_furniture(model, log)[next_sensors] & ~log.on[events + 1]
    return mask & ~(model.match_role(log, "bedroom")[next_sensors] | is_vacated)


def _match_furniture(model: PresenceModel, log: EventLog) -> BoolArray:
    """Return the mask of the channels that sense the occupancy of a bed or a seat."""
    is_named = np.array([match_fixture(channel) in ("bed", "seat") for channel in log.channels])
    return (is_named | model.match_role(log, "seat")) & ~model.match_role(log, "bathroom")


def _match_occupied(model: PresenceModel, log: EventLog, events: IndexArray) -> BoolArray:
    """Return the mask of the `events` at which a bed or a seat is on, and not stuck."""
    is_occupied = np.zeros(len(events), bool)
    for sensor in np.flatnonzero(_match_furniture(model, log)).tolist():
        latest = _find_latest(log.sensors == sensor, events)
        is_recent = log.times[events] - log.times[latest] < MAX_COVERED_INTERVAL_S
        is_occupied |= (latest >= 0) & log.on[latest] & is_recent
    return is_occupied


def _find_latest(mask: BoolArray, events: IndexArray) -> IndexArray:
    """Return the index of the latest true entry of `mask` up to each of `events`, or -1."""
    indices = np.append(-1, np.flatnonzero(mask))
    latest: IndexArray = indices[indices.searchsorted(events, "right") - 1]
    return latest
