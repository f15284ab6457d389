"""Finds the intervals in which all of a home's sensors are offline. Time without data is not silence."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from teasense.core.readings import Channel, Float64Array, Int32Array
from teasense.core.sensor_health import OFFLINE_DELAY_S, AvailabilityChange
from teasense.core.text_format import PREFIX_SEPARATOR
from teasense.cues.quantities import USAGE_SUFFIX

MAX_SHORT_OUTAGE_S = 1800.0  # After a longer outage, the resident's last room is no longer assumed.


class Outages(NamedTuple):
    """The silence after each of `events` is observed only up to its entry in `starts`."""

    events: NDArray[np.intp]
    starts: Float64Array


def _get_sensor_name(channel: Channel) -> str:
    """Return the name under which a source reports the availability of `channel`."""
    return channel.name.removesuffix(USAGE_SUFFIX)


def group_essential_sensors(channels: Iterable[Channel]) -> dict[str, set[str]]:
    """Return, by a source's prefix, the sensors without all of which that source is offline.

    A person, a media player or a plug stays available when the binary sensors' radio fails.
    """
    groups: dict[str, set[str]] = {}
    for name in (_get_sensor_name(channel) for channel in channels if channel.binary and not channel.rate_hz):
        groups.setdefault(name.rpartition(PREFIX_SEPARATOR)[0], set()).add(name)
    return {prefix: {n for n in names if "binary_sensor." in n} or names for prefix, names in groups.items()}


def find_outages(
    channels: Sequence[Channel],
    times: Float64Array,
    sensors: Int32Array,
    changes: Sequence[AvailabilityChange],
) -> Outages:
    """Return the silences between the sorted `times` that overlap an outage of over `MAX_SHORT_OUTAGE_S`.

    `sensors` has each event's index in `channels`. A sensor counts as offline before its first event.
    """
    if not changes:
        return Outages(np.empty(0, np.intp), np.empty(0))
    first_times = np.full(len(channels), np.inf)
    np.minimum.at(first_times, sensors, times)
    additions = (
        AvailabilityChange(time, _get_sensor_name(channel), True)
        for time, channel in zip(first_times.tolist(), channels, strict=True)
        if time < np.inf
    )
    essential = set[str]().union(*group_essential_sensors(channels).values())
    available, start, intervals = set[str](), -np.inf, []
    for time, sensor, is_available in sorted([*additions, *changes]):
        if sensor in essential and is_available:
            if not available and time - start > MAX_SHORT_OUTAGE_S:
                intervals.append((start, time))
            available.add(sensor)
        elif sensor in available:
            available.remove(sensor)
            start = time - OFFLINE_DELAY_S
    starts, ends = np.array([*intervals, (np.inf if available else start, np.inf)]).T
    # The first outage that ends after each event.
    next_starts = starts[ends.searchsorted(times[:-1], "right")]
    events = np.flatnonzero((next_starts < times[1:]) & (times[:-1] < times[1:]))
    return Outages(events, np.maximum(next_starts[events], times[events]))
