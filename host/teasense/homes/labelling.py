"""Names habits from labels. A habit with conflicting labels is split by a decision tree."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from teasense.core.clock import Clock
from teasense.core.errors import TeasenseError
from teasense.core.labels import Span
from teasense.core.readings import Channel, Float64Array
from teasense.homes.event_log import EventLog
from teasense.homes.event_scores import find_covering_spans
from teasense.homes.habits import Habit
from teasense.homes.visits import VisitFeatures, Visits

MAIN_ROOM_RATIO = 0.5  # Of the events in a label's most frequent room. Fewer indicate passing through.
MIN_GAIN = 0.08  # In Gini impurity. A smaller gain fits label noise.
MAX_DEPTH = 3
MAX_CUTS = 48  # Candidate thresholds for each of time and duration.
CUTS_PER_HOUR = 16  # A power of two, so that the two sides of a cut meet exactly.


@dataclass(frozen=True)
class LabelledVisit:
    name: str
    room: str
    sensor: str
    hour: float
    duration_s: float
    event_count: float


def find_labelled_visits(log: EventLog, visits: Visits, labels: Sequence[Span]) -> list[LabelledVisit]:
    """Return the visits to each label's main rooms that lie mostly in the label or overlap it most."""
    event_labels = find_covering_spans(log.times, labels).astype(np.int64)
    keys = (event_labels * len(visits) + visits.index_by_event)[event_labels >= 0]
    keys, counts = np.unique(keys, return_counts=True)
    if not len(keys):
        raise TeasenseError("no label covers an event of the log: check that they have the same dates")
    label_indices, visit_indices = np.divmod(keys, len(visits))
    room_names, cells = log.room_names, (label_indices, visits.rooms[visit_indices])
    room_counts, max_counts = np.zeros((len(labels), len(room_names))), np.zeros(len(labels))
    np.add.at(room_counts, cells, counts)
    mask = room_counts[cells] >= MAIN_ROOM_RATIO * room_counts.max(axis=1)[label_indices]
    np.maximum.at(max_counts, label_indices, counts * mask)
    mask &= (2 * counts >= visits.event_counts[visit_indices]) | (counts == max_counts[label_indices])
    return [
        LabelledVisit(
            labels[label].context,
            room_names[visits.rooms[visit]],
            log.channels[visits.sensors[visit]].name,
            float(visits.hours[visit]),
            float(visits.durations_s[visit]),
            float(count),
        )
        for label, visit, count in zip(label_indices[mask], visit_indices[mask], counts[mask], strict=True)
    ]


def label_habits(habits: Sequence[Habit], examples: Sequence[LabelledVisit], is_dated: bool) -> list[Habit]:
    """Return labelled habits that cover the same visits as `habits`. One without examples keeps its name."""
    if not examples:
        return list(habits)
    builder = _TreeBuilder(examples, is_dated)
    return [leaf for habit in habits for leaf in builder.build_leaves(habit, MAX_DEPTH)]


class _TreeBuilder:
    def __init__(self, examples: Sequence[LabelledVisit], is_dated: bool) -> None:
        indices = {key: i for i, key in enumerate(dict.fromkeys((e.sensor, e.room) for e in examples))}
        channels = tuple(Channel(sensor, binary=True, room=room) for sensor, room in indices)
        sensors = np.array([indices[e.sensor, e.room] for e in examples], np.int32)
        rows = [(example.hour, example.duration_s, example.event_count) for example in examples]
        hours, durations_s, event_counts = np.array(rows).T
        self._log = EventLog(Clock(is_dated), channels, np.zeros(len(hours)), sensors, event_counts > 0)
        self._features = VisitFeatures(self._log.rooms, sensors, hours, durations_s)
        self._names, self._name_indices = np.unique([e.name for e in examples], return_inverse=True)
        self._weights = np.sqrt(event_counts)

    def build_leaves(self, habit: Habit, depth: int) -> list[Habit]:
        votes = self._count_votes(habit)
        if not votes.any():
            return [habit]
        if depth and np.count_nonzero(votes) > 1:
            # A tie goes to the first split: by sensor, then by time, then by duration.
            splits = self._generate_splits(habit)
            best = max(splits, key=lambda parts: round(self._compute_purity(parts), 9), default=[habit])
            if self._compute_purity(best) - self._compute_purity([habit]) >= MIN_GAIN * votes.sum():
                return [leaf for part in best for leaf in self.build_leaves(part, depth - 1)]
        return [replace(habit, label=str(self._names[votes.argmax()]))]

    def _count_votes(self, habit: Habit) -> np.ndarray:
        mask = habit.match_visits(self._log, self._features)
        return np.bincount(self._name_indices[mask], self._weights[mask], len(self._names))

    def _compute_purity(self, parts: list[Habit]) -> float:
        part_votes = map(self._count_votes, parts)
        return float(sum(votes @ votes / votes.sum() for votes in part_votes if votes.any()))

    def _generate_splits(self, habit: Habit) -> Iterator[list[Habit]]:
        mask = habit.match_visits(self._log, self._features)
        if habit.sensor is None:
            for sensor in np.unique(self._features.sensors[mask]):
                name = self._log.channels[sensor].name
                excluded = (*habit.excluded_sensors, name)
                yield [replace(habit, sensor=name), replace(habit, excluded_sensors=excluded)]
        if self._log.clock.dated:
            hours, (start, end) = np.sort(self._features.hours[mask]), habit.hours
            if start == end:  # Unwrap the 24-hour circle at its longest interval without an example.
                gaps = np.diff(hours, append=hours[0] + 24)
                start = end = _round_hour(hours[gaps.argmax()] + gaps.max() / 2)
            for cut in (_round_hour(start + offset) for offset in _find_midpoints((hours - start) % 24)):
                if cut not in (start, end):
                    yield [replace(habit, hours=(start, cut)), replace(habit, hours=(cut, end))]
        min_s, max_s = habit.durations_s
        for cut in np.expm1(_find_midpoints(np.log1p(self._features.durations_s[mask]))).tolist():
            yield [replace(habit, durations_s=(min_s, cut)), replace(habit, durations_s=(cut, max_s))]


def _find_midpoints(values: Float64Array) -> list[float]:
    midpoints = [(low + high) / 2 for low, high in pairwise(np.unique(values).tolist())]
    return midpoints[:: len(midpoints) // MAX_CUTS + 1]


def _round_hour(hour: float) -> float:
    return round(hour * CUTS_PER_HOUR) / CUTS_PER_HOUR % 24
