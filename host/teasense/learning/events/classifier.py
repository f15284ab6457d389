"""Decides the rows of an event source: model votes, then the supervisor, then a debouncer."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from teasense import kernel
from teasense._kernel import ffi, lib
from teasense.core.decisions import Decisions
from teasense.core.readings import Float32Array, Float64Array, Int32Array
from teasense.core.settings import Settings
from teasense.cues import Cue, Windows
from teasense.learning.events.examples import Examples, FeatureMap, get_silences, select_examples
from teasense.learning.events.logistic import LogisticRegression
from teasense.learning.events.model import ContextFeatures, EventModel
from teasense.learning.parameters import ModelParameters
from teasense.learning.supervisor import MarkovSupervisor

BATCH_ROW_COUNT = 1024  # Their features and votes stay in the CPU cache.
MIN_DEFERRED_EXAMPLE_COUNT = 500  # A smaller regression is fitted in a few milliseconds.
PAUSE_FRACTION = 0.25  # Of `refit_interval_s`: after this long without a label, the fit is exact.
MIN_INSERTED_COUNT = 8  # Of a label's events, and of its ticks, however many labels its context has.


class EventClassifier:
    """The model is a function of the examples alone, so undo, forget and a restart reproduce it.

    A `refit_interval_s` above 0 approximates a large model while labels keep arriving: each label takes
    effect at once through the leaves of the forest, and the rest is fitted that often, in the source's time.
    """

    _model: EventModel | None
    _regression: LogisticRegression | None  # the latest, which may predate `_model`

    def __init__(self, parameters: ModelParameters, settings: Settings) -> None:
        self._model_parameters, self._parameters = parameters, parameters.event_classifier
        self.min_duration_s = 0.0  # Overrides a lower one in `parameters`.
        self._is_enabled = settings.labeller == Settings().labeller
        self._novelty_threshold = np.float32(settings.novelty_threshold)
        self.refit_interval_s = 0.0
        self._examples: dict[int, Examples | None] = {}  # None until they are selected from `_blocks`
        self._blocks: dict[int, list[Windows]] = {}
        self._decided_id, self._age_s = 0, 0.0
        self._reset_model(())

    @property
    def has_examples(self) -> bool:
        return bool(self._examples)

    def has_context(self, context_id: int) -> bool:
        return context_id in self._examples

    def set_examples(self, context_id: int, blocks: list[Windows]) -> list[Windows]:
        """Replace a context's examples by the event rows of `blocks`. Return the blocks for the maps."""
        event_blocks = [b for b in blocks if self._is_enabled and b.layout.is_event_driven and len(b)]
        if not event_blocks and context_id not in self._examples:
            return blocks
        model, self._model, self._has_new_label = self._model, None, True
        previous_blocks = self._blocks.pop(context_id, [])
        is_next_class = context_id > max(self._examples, default=0) and len(event_blocks) == 1
        is_extension = is_next_class or _is_label_appended(previous_blocks, event_blocks)
        self._features.pop(context_id, None)
        if not event_blocks or context_id not in self._examples:
            self._regression = None
        if not event_blocks:
            del self._examples[context_id]
            return blocks
        self._examples[context_id], self._blocks[context_id] = None, event_blocks
        if model and self._is_deferrable(model) and is_extension:
            added = self._select_newest_examples(event_blocks)
            if len(added.weights) <= model.spare_count:
                model.insert_examples(sorted(self._examples).index(context_id), added)
                self._model = model
        others = [block for block in blocks if not block.layout.is_event_driven]
        return others + _sample_blocks(event_blocks, self._parameters.prototype_count)

    def decide(
        self,
        windows: Windows,
        cues: tuple[Cue, ...],
        names: tuple[str, ...],
        supervisor: MarkovSupervisor,
        frozen: bool,
    ) -> Decisions:
        """`cues` are those to use. `names` parallel the supervisor's states."""
        blocks, start = [], 0
        while start < len(windows):
            model, row_count = self._schedule_fit(cues, windows.times[start : start + BATCH_ROW_COUNT])
            stop = start + row_count
            columns = self._decide_batch(model, windows[start:stop], supervisor, frozen)
            blocks.append(Decisions(names, windows.times[start:stop], *columns))
            start = stop
        return Decisions.concatenate(blocks)

    def classify_rows(self, rows: Float32Array, cues: tuple[Cue, ...], context_ids: list[int]) -> Int32Array:
        """Return, without filtering, an index into `context_ids` for each of `rows`, shape (rows, cues)."""
        model, names = self._get_model(cues), tuple(cue.name for cue in cues)
        features = self._feature_map.compute_features(rows, names)
        votes = model.compute_votes(features, get_silences(rows, names))
        is_known = votes.any(axis=1) & (model.compute_novelties(features) <= self._novelty_threshold)
        return np.where(is_known, self._find_states(context_ids)[votes.argmax(axis=1)], np.int32(0))

    def _decide_batch(
        self, model: EventModel, windows: Windows, supervisor: MarkovSupervisor, frozen: bool
    ) -> tuple[Int32Array, Float32Array, Float32Array]:
        """Return each row's state, confidence and novelty."""
        parameters, context_ids = self._parameters, supervisor.context_ids
        cue_names = windows.layout.cue_names
        features = self._feature_map.compute_features(windows.values, cue_names)
        silences_s, class_states = get_silences(windows.values, cue_names), self._find_states(context_ids)
        votes = np.zeros((len(windows), len(context_ids)), np.float32)
        is_in_order = context_ids[1:] == sorted(self._examples)  # A slice is assigned several times as fast.
        votes[:, slice(1, None) if is_in_order else class_states] = model.compute_votes(features, silences_s)
        switch_range = parameters.tick_switch_probability, model.switch_probability
        source = replace(self._model_parameters.events, switch_probability_range=switch_range)
        steps = np.where(silences_s > 0, 0.0, self._model_parameters.dwell_steps)  # the ends of that range
        steps[np.isinf(windows.elapsed_s)] = np.inf
        states, _ = supervisor.filter_votes(votes, steps, frozen, source)
        novelties = model.compute_novelties(features) / self._novelty_threshold
        states[novelties > 1] = 0

        limits_s = np.zeros(len(context_ids), np.float32)
        entry_limits_s = np.zeros((len(context_ids), self._feature_map.room_count), np.float32)
        limits_s[0], limits_s[class_states] = np.inf, model.silence_limits_s
        entry_limits_s[0], entry_limits_s[class_states] = parameters.min_entry_limit_s, model.entry_limits_s
        row_limits_s = entry_limits_s[states, self._feature_map.find_rooms(features)]
        fields = {
            "state": context_ids.index(self._decided_id) if self._decided_id in self._examples else 0,
            "age_s": self._age_s,
            "min_duration_s": max(parameters.min_duration_s, self.min_duration_s),
            "silence_limits_s": kernel.to_float32_pointer(limits_s),
        }
        debouncer = ffi.new("teasense_debouncer *", fields)
        lib.teasense_debounce_states(
            debouncer,
            kernel.to_float64_pointer(np.ascontiguousarray(windows.elapsed_s)),
            kernel.to_float32_pointer(silences_s),
            kernel.to_float32_pointer(row_limits_s),
            len(states),
            kernel.to_int32_pointer(states),
        )
        self._decided_id, self._age_s = context_ids[debouncer.state], debouncer.age_s

        # A silence gives `unknown` once it exceeds the limit of the context that it began with.
        limits_s[0] = parameters.min_silence_limit_s
        novelties = np.maximum(novelties, silences_s / limits_s[states])
        votes[:, 0] = 1 - 0.5 / np.maximum(novelties, 1)
        return states, votes[np.arange(len(states)), states], novelties

    def _get_examples(self, context_id: int) -> Examples:
        if (examples := self._examples[context_id]) is None:
            count, exponent = self._parameters.max_example_count, self._parameters.count_exponent
            examples = self._examples[context_id] = select_examples(self._blocks[context_id], count, exponent)
        return examples

    def _select_newest_examples(self, blocks: list[Windows]) -> ContextFeatures:
        """Return the last block's share of a context's examples and weight, if all `blocks` were like it."""
        count, exponent = self._parameters.max_example_count, self._parameters.count_exponent
        examples = select_examples(blocks[-1:], max(count // len(blocks), MIN_INSERTED_COUNT), exponent)
        examples.weights[:] *= len(blocks) ** (exponent - 1)
        return ContextFeatures.from_examples(examples, self._feature_map)

    def _find_states(self, context_ids: list[int]) -> Int32Array:
        """Return the index in `context_ids` of each of the model's classes."""
        return np.array([context_ids.index(context_id) for context_id in sorted(self._examples)], np.int32)

    def _reset_model(self, cues: tuple[Cue, ...]) -> None:
        self._cues, self._feature_map = cues, FeatureMap(cues)
        self._features: dict[int, ContextFeatures] = {}
        self._model = self._regression = None
        self._fit_time = self._label_time = -math.inf
        self._has_new_label = False  # since the latest decision

    def _get_model(self, cues: tuple[Cue, ...]) -> EventModel:
        if cues is not self._cues:
            self._reset_model(cues)
        if self._model is None or (self._model.is_approximate and not self.refit_interval_s):
            for context_id in self._examples.keys() - self._features.keys():
                examples = self._get_examples(context_id)
                self._features[context_id] = ContextFeatures.from_examples(examples, self._feature_map)
            contexts = [self._features[context_id] for context_id in sorted(self._examples)]
            self._model = EventModel(contexts, self._feature_map, self._parameters)
        return self._model

    def _is_deferrable(self, model: EventModel) -> bool:
        return self.refit_interval_s > 0 and model.example_count >= MIN_DEFERRED_EXAMPLE_COUNT

    def _schedule_fit(self, cues: tuple[Cue, ...], times: Float64Array) -> tuple[EventModel, int]:
        """Return the model for the first of `times`, and how many of them it serves."""
        model, now = self._get_model(cues), float(times[0])
        if self._has_new_label:
            self._label_time, self._has_new_label = now, False
        if model.has_current_regression:
            return model, len(times)
        exact_time = self._label_time + self.refit_interval_s * PAUSE_FRACTION
        due_time = min(exact_time, self._fit_time + self.refit_interval_s)
        is_deferrable = self._is_deferrable(model)
        if is_deferrable and self._fit_time <= now < due_time:
            self._regression = self._regression or model.fit_regression(is_provisional=True)
            model.regression = self._regression
            return model, max(1, int(times.searchsorted(due_time)))
        if model.has_inserted_examples:
            self._model = None
            model = self._get_model(cues)
        is_provisional = is_deferrable and self._label_time <= now < exact_time
        self._regression, self._fit_time = model.fit_regression(is_provisional), now
        return self._schedule_fit(cues, times)

    def get_state(self) -> dict[str, Any]:
        examples = [
            [context_id, list(item.names), item.values, item.weights, item.label_count, item.event_count]
            for context_id in sorted(self._examples)
            for item in [self._get_examples(context_id)]
        ]
        return {"examples": examples, "decided": self._decided_id, "age_s": self._age_s}

    def set_state(self, state: dict[str, Any]) -> None:
        self._examples = {
            context_id: Examples(tuple(names), *fields) for context_id, names, *fields in state["examples"]
        }
        self._blocks = {}
        self._decided_id, self._age_s = state["decided"], state["age_s"]
        self._reset_model(())


def _is_label_appended(previous: list[Windows], blocks: list[Windows]) -> bool:
    """Return whether `blocks` add one label. A large sample of labels drops its previous newest for it."""
    if not (previous and blocks):
        return False
    if blocks[:-1] == previous:
        return True
    return blocks[:-1] == previous[:-1] and bool(blocks[-1].times[0] > previous[-1].times[-1])


def _sample_blocks(blocks: Sequence[Windows], count: int) -> list[Windows]:
    """Return about `count` rows of `blocks`, with a block for each layout so that no cue is lost."""
    by_layout: dict[int, list[Windows]] = {}
    for block in blocks:
        by_layout.setdefault(id(block.layout), []).append(block)
    samples = []
    for group in by_layout.values():
        positions = (np.arange(count) + 0.5) * len(group) / count
        rows = sorted({(int(p), int(p % 1 * len(group[int(p)]))) for p in positions.tolist()})
        times = np.array([group[index].times[row] for index, row in rows])
        values = np.array([group[index].values[row] for index, row in rows])
        samples.append(Windows(group[0].layout, times, np.full(len(rows), np.inf), values))
    return samples
