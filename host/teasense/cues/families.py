"""The cues of a one-second window. To add some, write a `Family` and list it in `create_families`."""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import combinations
from typing import Protocol

import numpy as np

from teasense._kernel import lib
from teasense.core.readings import Channel, Int32Array
from teasense.cues.cue import Cue
from teasense.cues.sensors import Body, find_bodies, has_shape, is_light
from teasense_board import descriptors
from teasense_board.descriptors import CHANNEL_CUES, ECHO_LAG, LEAD_LAGS

type Descriptor = tuple[str, int, float, int]  # kind, root, power, fraction bits

MIN_VARIANCE_RATE_HZ = 2.0  # A variance needs two readings.
UNGROUPED_CHANNELS_PER_MAP = 8
# A tenth of each window carries into the next. A longer memory adds more latency than stability.
MOTION_MEMORY_S = 0.43


class Family(Protocol):
    """Describes cues that the kernel computes: see `teasense_cues_family` in its header."""

    cues: list[Cue]
    operation: int
    arguments: Int32Array


@lru_cache(maxsize=16)  # Called for every label. A family is stateless.
def create_families(channels: tuple[Channel, ...]) -> list[Family]:
    bodies = find_bodies(channels)
    # Axes too slow to have a shape still share a scale.
    spatial_bodies = [
        body for body in find_bodies(channels, MIN_VARIANCE_RATE_HZ) if body.sensors[0].is_spatial
    ]
    means = create_mean_cues(channels, [*spatial_bodies, *bodies])
    rigid_bodies = [body for body in bodies if body.sensors[0].is_triad]
    return [
        MomentCues(channels, means, rigid_bodies),
        CorrelationCues(channels, means, bodies),
        *(GravityAlignedCues(body, means) for body in rigid_bodies),
    ]


def create_mean_cues(channels: Sequence[Channel], bodies: Sequence[Body] = ()) -> list[Cue]:
    """Return each channel's mean cue, from which its other cues take their sensor and their map."""
    # Means spread twice as widely as the other cues do, and shift most when a sensor is reattached.
    templates = (Cue(channel.name, "", channel.name, "light") for channel in channels)
    means = [_derive_cue(template, CHANNEL_CUES[descriptors.MEAN], 0.5) for template in templates]
    ungrouped = set(range(len(channels)))
    for body in bodies:
        ungrouped -= set(body.axes)
        for sensor in body.sensors:
            for column in sensor.columns:
                sensor_name = sensor.name if sensor.is_spatial else channels[column].name
                means[column] = replace(
                    means[column], sensor=sensor_name, group=body.name, memory_s=MOTION_MEMORY_S
                )
    lights = {column for column in ungrouped if has_shape(channels[column]) and is_light(channels[column])}
    for column in lights:
        means[column] = replace(means[column], memory_s=MOTION_MEMORY_S)
    for rank, column in enumerate(sorted(ungrouped - lights, key=lambda column: channels[column].name)):
        map_index = rank // UNGROUPED_CHANNELS_PER_MAP
        means[column] = replace(means[column], group="ambient" + (f"#{map_index + 1}" if map_index else ""))
    return means


def _derive_cue(template: Cue, descriptor: Descriptor, weight: float) -> Cue:
    """Return the cue of `descriptor` that has the subject, sensor and map of `template`."""
    kind, root, power, _ = descriptor
    return replace(template, kind=kind, root=root, power=power, weight=weight)


class MomentCues:
    """Mean, variance, roughness (the mean step between readings) and skew of each channel."""

    AXIS_MEAN_WEIGHT = 0.3  # A rigid body's posture is mostly captured by its tilt cues.
    AXIS_SKEW_WEIGHT = 0.7

    def __init__(
        self, channels: Sequence[Channel], means: Sequence[Cue], rigid_bodies: Sequence[Body]
    ) -> None:
        # With a gyroscope, the skews along gravity are more informative than those along each axis.
        axes = {column for body in rigid_bodies if len(body.axes) > 3 for column in body.axes}
        triad_axes = {column for body in rigid_bodies for column in body.axes}
        tilt_columns = {column for body in rigid_bodies for column in body.sensors[0].columns}
        self.cues: list[Cue] = []
        moment_indices = []
        for column, (channel, mean) in enumerate(zip(channels, means, strict=True)):
            mean_weight = self.AXIS_MEAN_WEIGHT if column in tilt_columns else mean.weight
            skew_weight = self.AXIS_SKEW_WEIGHT if column in triad_axes else 0.6
            for is_available, moment, slot, weight in (
                (True, lib.TEASENSE_MOMENT_MEAN, descriptors.MEAN, mean_weight),
                # Light spans decades: compared with daylight, a lamp and darkness have nearly the same mean.
                (is_light(channel), lib.TEASENSE_MOMENT_MEAN, descriptors.BRIGHTNESS, 3.0),
                (
                    channel.rate_hz >= MIN_VARIANCE_RATE_HZ,
                    lib.TEASENSE_MOMENT_VARIANCE,
                    descriptors.VARIANCE,
                    1.0,
                ),
                (has_shape(channel), lib.TEASENSE_MOMENT_ROUGHNESS, descriptors.ROUGHNESS, 1.0),
                (
                    has_shape(channel) and column not in axes,
                    lib.TEASENSE_MOMENT_SKEW,
                    descriptors.SKEW,
                    skew_weight,
                ),
            ):
                if is_available:
                    self.cues.append(_derive_cue(mean, CHANNEL_CUES[slot], weight))
                    moment_indices.append(column * lib.TEASENSE_MOMENT_COUNT + moment)
        self.operation: int = lib.TEASENSE_FAMILY_MOMENTS
        self.arguments = np.array(moment_indices, np.int32)


class CorrelationCues:
    """Each channel's autocorrelation (echo), and the lead between each pair of a body's channels."""

    WEIGHT = 0.7  # These cues are numerous, and change when a sensor is rotated.

    def __init__(self, channels: Sequence[Channel], means: Sequence[Cue], bodies: Sequence[Body]) -> None:
        terms = [(column, column, ECHO_LAG) for column, channel in enumerate(channels) if has_shape(channel)]
        self.cues = [
            _derive_cue(means[column], CHANNEL_CUES[descriptors.ECHO], self.WEIGHT) for column, *_ in terms
        ]
        for first, second in (pair for body in bodies for pair in combinations(body.axes, 2)):
            pair = replace(means[first], subject=f"{channels[first].name}~{channels[second].name}")
            terms += [(first, second, lag) for lag in LEAD_LAGS]
            self.cues += [_derive_cue(pair, descriptors.describe_lead(lag), self.WEIGHT) for lag in LEAD_LAGS]
        # Without a gyroscope, two more lags of each axis make up for part of its cues.
        for body in bodies:
            if len(body.sensors) == 1 and body.sensors[0].is_triad:
                for column in body.axes:
                    terms += [(column, column, lag) for lag in descriptors.AXIS_ECHO_LAGS]
                    self.cues += [
                        _derive_cue(means[column], cue, self.WEIGHT) for cue in descriptors.AXIS_CUES
                    ]
        self.operation: int = lib.TEASENSE_FAMILY_CORRELATIONS
        self.arguments = np.array(terms, np.int32)


class GravityAlignedCues:
    """A body's motion along and across gravity. These cues are invariant to the sensor's orientation."""

    WEIGHT = 1.5  # These cues are fewer than those of single axes, and more reliable.
    # Tilt is each axis's unsigned inclination, so it identifies posture with a sensor worn upside down.
    TILT_WEIGHT = 1.0

    def __init__(self, body: Body, means: Sequence[Cue]) -> None:
        triads = [sensor for sensor in body.sensors if sensor.is_triad]
        self.operation: int = lib.TEASENSE_FAMILY_BODY
        self.arguments = np.array([sensor.columns for sensor in triads], np.int32)
        triad_templates = [replace(means[sensor.columns[0]], subject=sensor.name) for sensor in triads]
        self.cues = [
            _derive_cue(means[axis], descriptors.TILT, self.TILT_WEIGHT) for axis in triads[0].columns
        ]
        self.cues += [
            _derive_cue(template, cue, self.WEIGHT)
            for template in triad_templates
            for cue in descriptors.TRIAD_CUES
        ]
        if len(triad_templates) == 2:
            cross_template = replace(triad_templates[0], subject=f"{triads[0].name}~{triads[1].name}")
            for slot, descriptor in enumerate(descriptors.CROSS_CUES):
                weight = self.WEIGHT if slot == descriptors.TWIST else 2 * self.WEIGHT
                self.cues.append(_derive_cue(cross_template, descriptor, weight))
