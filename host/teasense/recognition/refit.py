"""Refit compensation: rotates the readings of a reattached motion sensor into the frame of the labels.

The history keeps unrotated readings. A label stores its excerpts in the taught frame, so all labels agree.
"""

import logging
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from teasense.core.readings import Channel, Readings
from teasense.core.schema import (
    Schema,
    add_constraints,
    expect_array,
    expect_list,
    expect_number,
    validate_schema,
)
from teasense.cues.sensors import MIN_SHAPE_RATE_HZ, count_shared_words, find_bodies, is_accelerometer
from teasense.kernel import MAX_VALUE
from teasense.recognition.refit_reference import ROW_COUNT, ReferenceCache
from teasense.recognition.refit_tracker import RotationTracker
from teasense.recognition.rotations import IDENTITY, Rotations, is_identity, measure_angle_deg, rotate_triads
from teasense.storage.label_store import Excerpt, LabelStore
from teasense.storage.model_schema import ID_SCHEMA, MAX_SECONDS, TIME_SCHEMA

MAX_CHANGE_COUNT = 256  # for each body: older readings are labelled unrotated

log = logging.getLogger("teasense")

_ROTATION = add_constraints(
    expect_array("float64", 3, 3, low=-2, high=2),
    {
        "a rotation matrix": lambda matrix: (
            np.allclose(matrix @ matrix.T, IDENTITY) and np.linalg.det(matrix) > 0
        )
    },
)
_BODY_SCHEMA = add_constraints(
    {
        "names": expect_list(str, "axis"),
        "recording": ID_SCHEMA,
        "changes": expect_list((ID_SCHEMA, TIME_SCHEMA, _ROTATION)),
        "rotation": _ROTATION,
        "windows": expect_array("float32", "window", ROW_COUNT, "axis", low=-MAX_VALUE, high=MAX_VALUE),
        "times": expect_array("float64", "window", low=-MAX_SECONDS, high=MAX_SECONDS),
        "batch": expect_array("float32", "sample", ROW_COUNT, "axis", nan=True),
        "schedule": (TIME_SCHEMA, TIME_SCHEMA, TIME_SCHEMA),
        "search": (TIME_SCHEMA, expect_number(0, math.inf), ID_SCHEMA),
    },
    {
        "3 or 6 axes": lambda state: len(state["names"]) in (3, 6),
        "a schedule in order": lambda state: state["schedule"] == sorted(state["schedule"]),
        "a finite schedule, unless nothing is sampled": lambda state: (
            math.isfinite(state["schedule"][0])
            or not (len(state["batch"]) or state["schedule"][2] > -math.inf)
        ),
    },
)
_STATE_SCHEMA: Schema = expect_list(_BODY_SCHEMA)


class RigidBody(NamedTuple):
    names: tuple[str, ...]  # of the accelerometer's channels, then the gyroscope's
    axes: tuple[int, ...]  # their columns
    triads: list[tuple[int, ...]]  # the columns of every sensor that rotates with them


class Change(NamedTuple):
    """A rotation that applies from `start` until the next change, which may be in a later recording."""

    recording_id: int
    start: float
    rotation: Rotations


@dataclass
class _BodyState:
    tracker: RotationTracker
    recording_id: int = 0  # of the tracker's evidence
    changes: list[Change] = field(default_factory=list)

    def record_change(self, start: float, rotation: Rotations) -> None:
        earlier = [change for change in self.changes if change[:2] < (self.recording_id, start)]
        self.changes = [*earlier, Change(self.recording_id, start, rotation)][-MAX_CHANGE_COUNT:]


class RefitStage:
    """`get_recording_id` returns the id of the recording to which the next readings belong."""

    def __init__(self, label_store: LabelStore, get_recording_id: Callable[[], int]) -> None:
        self._label_store, self._get_recording_id = label_store, get_recording_id
        self._bodies: dict[tuple[str, ...], _BodyState] = {}

    def rotate_readings(self, readings: Readings, now: float, frozen: bool) -> Readings:
        """Return `readings` (sorted, complete up to `now`) in the taught frame, or unchanged if `frozen`."""
        for body in find_rigid_bodies(readings.channels):
            state = self._get_body_state(body.names)
            if (recording_id := self._get_recording_id()) != state.recording_id or frozen:
                state.recording_id = recording_id
                state.tracker.clear_evidence()
            rotation = IDENTITY if frozen else state.tracker.rotation
            recorded = state.changes[-1].rotation if state.changes else IDENTITY
            if len(readings) and (rotation != recorded).any():
                state.record_change(float(readings.times[0]), rotation)
            if frozen:
                continue
            segments = [(-math.inf, rotation)]
            for time, estimate in state.tracker.feed(readings, body.axes, now):
                segments.append((time, estimate.rotation))
                state.record_change(estimate.start, estimate.rotation)
                if not estimate.is_adjustment:
                    _log_rotation(body.names[0], estimate.rotation)
            readings = _rotate_segments(readings, body, segments)
        return readings

    def rotate_excerpt(self, excerpt: Excerpt, recording_id: int) -> Excerpt:
        """Return an excerpt of the history in the taught frame."""
        readings = excerpt.readings
        for body in find_rigid_bodies(readings.channels):
            if state := self._bodies.get(body.names):
                segments = [
                    (change.start if change.recording_id == recording_id else -math.inf, change.rotation)
                    for change in state.changes
                    if change.recording_id <= recording_id
                ]
                readings = _rotate_segments(readings, body, segments)
        return replace(excerpt, readings=readings)

    def clear_rotations(self) -> None:
        """Make the next label's frame the taught frame. For a profile without labels."""
        self._bodies.clear()

    def clear_evidence(self) -> None:
        """Erase all sampled readings, but keep the rotations."""
        for state in self._bodies.values():
            state.tracker.clear_evidence()

    def get_state(self) -> list[dict[str, Any]]:
        return [
            {"names": list(names), "recording": state.recording_id, "changes": list(map(list, state.changes))}
            | state.tracker.get_state()
            for names, state in self._bodies.items()
        ]

    def set_state(self, stored_bodies: list[dict[str, Any]]) -> None:
        validate_schema(stored_bodies, _STATE_SCHEMA, "model.refit")
        for stored in stored_bodies:
            state = self._get_body_state(tuple(stored["names"]))
            state.recording_id, state.changes = (
                stored["recording"],
                list(map(Change._make, stored["changes"])),
            )
            state.tracker.set_state(stored)

    def _get_body_state(self, names: tuple[str, ...]) -> _BodyState:
        if names not in self._bodies:
            references = ReferenceCache(self._label_store, names)
            self._bodies[names] = _BodyState(RotationTracker(references, len(names)))
        return self._bodies[names]


@lru_cache(maxsize=16)
def find_rigid_bodies(channels: tuple[Channel, ...]) -> list[RigidBody]:
    """Return each accelerometer's body. Any other triad belongs to the one with the nearest name."""
    if any(channel.cue for channel in channels):  # The board has computed the cues already.
        return []
    triads = [s for body in find_bodies(channels, math.ulp(0)) for s in body.sensors if s.is_triad]
    bodies: dict[str, RigidBody] = {}
    for body in find_bodies(channels, MIN_SHAPE_RATE_HZ):
        if body.sensors[0].is_triad and is_accelerometer(body.sensors[0]):
            columns = [sensor.columns for sensor in body.sensors if sensor.is_triad]
            axes = sum(columns, ())
            bodies[body.name] = RigidBody(tuple(channels[axis].name for axis in axes), axes, columns)
    assigned = {axis for body in bodies.values() for axis in body.axes}
    for sensor in triads:
        if bodies and assigned.isdisjoint(sensor.columns):
            nearest = max(bodies, key=lambda name: count_shared_words(name, sensor.name))
            bodies[nearest].triads.append(sensor.columns)
    return list(bodies.values())


def _rotate_segments(
    readings: Readings, body: RigidBody, segments: Sequence[tuple[float, Rotations]]
) -> Readings:
    """Apply each rotation of `segments` from its start time to the next one's."""
    if all(is_identity(rotation) for _, rotation in segments):
        return readings
    values = readings.values.copy()
    edges = readings.times.searchsorted([*(start for start, _ in segments), math.inf])
    for (_, rotation), first, stop in zip(segments, edges, edges[1:], strict=False):
        if first < stop and not is_identity(rotation):
            rotate_triads(values[first:stop], body.triads, rotation)
    return replace(readings, values=values)


def _log_rotation(channel_name: str, rotation: Rotations) -> None:
    if is_identity(rotation):
        log.info("The sensor of %r is in its taught orientation again.", channel_name)
    else:
        angle_deg = measure_angle_deg(rotation)
        log.info("The sensor of %r is rotated by %.0f degrees: compensating.", channel_name, angle_deg)
