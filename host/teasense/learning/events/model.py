"""The model that is fitted to the examples of all contexts."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from teasense.core.readings import Float32Array, Int32Array
from teasense.learning.events.examples import Examples, FeatureMap, get_silences
from teasense.learning.events.forest import Forest
from teasense.learning.events.logistic import LogisticRegression
from teasense.learning.events.parameters import EventParameters

LATEST_EVENT_WEIGHT = 1e-3  # in the novelty, against `activity_1min`, which decays to 0 in a silence
SPARE_EXAMPLE_COUNT = 1024  # After this many insertions the forest is grown again.


class ContextFeatures(NamedTuple):
    """The part of the fit that depends on one context alone."""

    features: Float32Array
    weights: Float32Array
    bounds: Float32Array  # each feature's minimum and maximum
    longest_silences_s: Float32Array  # by room; -1 where it has no example
    label_count: int
    event_count: int

    @classmethod
    def from_examples(cls, examples: Examples, feature_map: FeatureMap) -> ContextFeatures:
        features = feature_map.compute_features(examples.values, examples.names)
        longest_s = np.full(feature_map.room_count, -1, np.float32)
        np.maximum.at(
            longest_s, feature_map.find_rooms(features), get_silences(examples.values, examples.names)
        )
        bounds = np.array([features.min(axis=0), features.max(axis=0)])
        return cls(features, examples.weights, bounds, longest_s, examples.label_count, examples.event_count)


class EventModel:
    """Class i is `contexts[i]`. `regression` is None until `fit_regression`, or until it is assigned."""

    def __init__(
        self, contexts: Sequence[ContextFeatures], feature_map: FeatureMap, parameters: EventParameters
    ) -> None:
        self._feature_map, self._parameters = feature_map, parameters
        features, weights, bounds, silences_s, label_counts, event_counts = zip(*contexts, strict=True)
        ratio = sum(label_counts) / max(1, sum(event_counts))
        probability = min(parameters.switch_gain * ratio**2, parameters.max_switch_probability)
        self.switch_probability = max(probability, parameters.tick_switch_probability)
        """The probability that an event changes the context."""
        self._low, self._high = np.concatenate(bounds).min(axis=0), np.concatenate(bounds).max(axis=0)
        self._is_excluded = np.zeros(len(self._low), bool)
        if feature_map.has_trends:  # Labels that predate a numeric sensor must not differ by that.
            columns = np.flatnonzero(feature_map.is_numeric)
            known_fraction = np.min([(rows[:, columns] != 0).mean(axis=0) for rows in features], axis=0)
            self._is_excluded[columns[known_fraction <= 0.5]] = True
            self._low[self._is_excluded] = self._high[self._is_excluded] = 0
        circumstance_weight = np.interp(
            np.mean(label_counts),
            (1, parameters.sufficient_label_count),
            (parameters.min_circumstance_weight, 1),
        )
        self._feature_weights = np.where(feature_map.is_circumstance, circumstance_weight, 1).astype(
            np.float32
        )
        repeats = np.where(feature_map.is_circumstance, 1, round(1 / circumstance_weight))
        self._split_frequencies = feature_map.split_frequencies * repeats
        self._forest = Forest(features, weights, self._create_cue_pool(), parameters, SPARE_EXAMPLE_COUNT)
        self.regression: LogisticRegression | None = None
        self.has_current_regression = self.has_inserted_examples = False
        self._longest_silences_s = np.array(silences_s)
        self._update_limits()

    @property
    def example_count(self) -> int:
        return self._forest.example_count

    @property
    def spare_count(self) -> int:
        """The number of examples that can still be inserted."""
        return self._forest.spare_count

    @property
    def is_approximate(self) -> bool:
        """Whether it differs from a model that is fitted to all examples at once."""
        return self.has_inserted_examples or bool(self.regression and not self.has_current_regression)

    def insert_examples(self, class_index: int, added: ContextFeatures) -> None:
        """Extend all but the regression by a label's examples, of a known class or of the next new one."""
        np.minimum(self._low, added.bounds[0], out=self._low, where=~self._is_excluded)
        np.maximum(self._high, added.bounds[1], out=self._high, where=~self._is_excluded)
        self._forest.set_cue_pool(self._create_cue_pool())
        self._forest.insert_examples(class_index, added.features, added.weights)
        if class_index == len(self._longest_silences_s):
            self._longest_silences_s = np.vstack([self._longest_silences_s, added.longest_silences_s])
        longest_s = self._longest_silences_s[class_index]
        np.maximum(longest_s, added.longest_silences_s, out=longest_s)
        self._update_limits()
        self.regression, self.has_current_regression, self.has_inserted_examples = None, False, True

    def _create_cue_pool(self) -> Int32Array:
        frequencies = self._split_frequencies * (self._high > self._low)
        return np.arange(len(frequencies), dtype=np.int32).repeat(frequencies)

    def _update_limits(self) -> None:
        parameters = self._parameters
        limits_s = parameters.silence_factor * self._longest_silences_s
        self.entry_limits_s = np.maximum(limits_s, parameters.min_entry_limit_s)  # [class, room]
        self.silence_limits_s = np.maximum(limits_s.max(axis=1), parameters.min_silence_limit_s)
        self._is_room_labelled = limits_s.max(axis=0) >= 0

    def fit_regression(self, is_provisional: bool = False) -> LogisticRegression:
        """A provisional fit uses an even sample of each class, and does not count as current."""
        spans = self._high - self._low
        gains = self._feature_map.gains * self._feature_weights * (spans > 0)
        np.divide(gains, spans, out=gains, where=self._feature_map.is_numeric & (spans > 0))
        examples, classes, weights = self._forest.get_examples()
        if is_provisional:
            counts = np.bincount(classes)
            strides = -(-counts // self._parameters.provisional_example_count)
            indices = np.arange(len(classes)) - (counts.cumsum() - counts).repeat(counts)  # within a class
            is_sampled = indices % strides.repeat(counts) == (strides // 2).repeat(counts)
            rows = classes.argsort(kind="stable")[is_sampled]
            examples, classes = examples[rows], classes[rows]
            weights = weights[rows] * strides[classes].astype(np.float32)
        self.regression = LogisticRegression(examples, classes, weights, gains, self._parameters)
        self.has_current_regression = not (is_provisional or self.has_inserted_examples)
        return self.regression

    def compute_votes(self, features: Float32Array, silences_s: Float32Array) -> Float32Array:
        """Return shape (rows, classes). A row sums to 1, or to 0 if no class explains its silence."""
        if self._feature_map.has_numeric:  # One spike must not decide the regression.
            features = np.where(
                self._feature_map.is_numeric, np.clip(features, self._low, self._high), features
            )
        floor = self._parameters.probability_floor
        votes = self._forest.predict_probabilities(features) + floor
        votes *= (self.regression or self.fit_regression()).predict_probabilities(features) + floor
        np.exp(self._parameters.vote_exponent * np.log(votes), out=votes)  # `**` is seldom vectorised.
        if len(rows := (silences_s > self.silence_limits_s.min()).nonzero()[0]):
            votes[rows] *= silences_s[rows, None] <= self.silence_limits_s
        votes /= np.maximum(votes.sum(axis=1, keepdims=True), 1e-30)
        return votes

    def compute_novelties(self, features: Float32Array) -> Float32Array:
        """Return the share of recent events from sensors in no example, doubled in a room with no example."""
        counts, latest = self._feature_map.count_columns, self._feature_map.latest_columns
        columns = np.concatenate([counts, latest])
        is_unlabelled = self._high[columns] == 0
        if len(counts) == len(latest):  # A sensor's count also rises by events before a label.
            is_unlabelled[: len(counts)] = is_unlabelled[len(counts) :]
        novelties = np.zeros(len(features), np.float32)
        if len(rows := features.T[columns[is_unlabelled]].any(axis=0).nonzero()[0]):
            features = features[rows]
            activity = features.take(columns, axis=1)
            activity[:, len(counts) :] *= LATEST_EVENT_WEIGHT
            shares = (activity * is_unlabelled).sum(axis=1) / np.maximum(activity.sum(axis=1), 1e-30)
            is_room_labelled = self._is_room_labelled[self._feature_map.find_rooms(features)]
            novelties[rows] = np.where(is_room_labelled, shares, 2 * shares)
        return novelties
