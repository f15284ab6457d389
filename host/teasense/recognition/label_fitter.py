"""Fits a learner to the labels, and to the unlabelled windows around the latest one.

Those windows are scanned for extensions of the labels, and for novel episodes.
"""

import math
from collections.abc import Collection, Mapping, Sequence
from functools import partial
from itertools import takewhile

from teasense.core.labels import Span
from teasense.cues import Windows
from teasense.learning.learner import Learner
from teasense.recognition.deferred_labels import DeferredLabels
from teasense.recognition.label_batch import TeachingResult
from teasense.recognition.label_data import LabelWindowCache
from teasense.recognition.label_extension import LabelExtensions
from teasense.storage import Profile
from teasense.storage.history import merge_blocks

SCAN_RADIUS_S = 900.0  # Within 15 minutes of a label, the sensor's placement rarely changes.
SCAN_INTERVAL_S = 300.0  # For the time after a label.


class LabelFitter:
    def __init__(self, profile: Profile, label_windows: LabelWindowCache) -> None:
        self._profile, self._label_windows = profile, label_windows
        self.extensions = LabelExtensions(profile)
        self._recording_id = 0
        self._label_time = -math.inf
        self.next_scan_time = math.inf
        """The time of the next scan, in seconds on the recording's clock."""
        self.deferred_labels: DeferredLabels | None = None
        """Set during a replay. With None, every label is fitted at once."""

    def fit_new_labels(self, learner: Learner, result: TeachingResult, now: float) -> None:
        """Fit `learner` to the labels just stored, and scan their surroundings up to time `now`."""
        recording_id = result.recordings[-1].id
        can_wait = recording_id == self._recording_id and self._can_scan_wait(learner, result.spans, now)
        self._recording_id, self._label_time = recording_id, result.spans[-1].end
        if can_wait:
            self._defer_confirmation(learner, result)
            self.fit_contexts(learner, result.windows)
            return
        self.next_scan_time = -math.inf
        self._fit_prototypes(learner, result.windows)
        self._scan_windows(learner, self._take_pending_windows(now), set(result.label_ids))

    def _can_scan_wait(self, learner: Learner, spans: Sequence[Span], now: float) -> bool:
        """Return whether a scheduled scan covers `spans`, which get no extension and correct no inference."""
        if not now <= self.next_scan_time < math.inf:
            return False
        sufficient_s = learner.parameters.continuation.sufficient_duration_s
        return all(
            span.start > now - SCAN_INTERVAL_S
            and (
                (self.deferred_labels is not None and self.deferred_labels.has_deferral(span.context))
                or self._get_labelled_duration(span.context) >= sufficient_s
            )
            and not self.extensions.has_extension_in(span.start, span.end)
            and not learner.novelty_detector.has_episode_in(span.start, span.end)
            for span in spans
        )

    def _get_labelled_duration(self, name: str) -> float:
        return sum(self._profile.label_store.get_labelled_durations(name).values())

    def _defer_confirmation(self, learner: Learner, result: TeachingResult) -> None:
        deferred, span = self.deferred_labels, result.spans[0]
        fitted = next((context for context in learner.contexts if context.name == span.context), None)
        if deferred is None or fitted is None or len(result.spans) > 1 or not deferred.is_confirmation(span):
            return
        if not deferred.has_deferral(span.context):
            deferred.start_deferral(fitted, self._get_labelled_duration(span.context))
        deferred.add_label(span, self._profile.label_store.get_context(span.context), result.windows)

    def run_scan(self, learner: Learner, now: float) -> None:
        """Scan the windows up to time `now`, if a scan is pending."""
        if blocks := self._take_pending_windows(now):
            self._scan_windows(learner, blocks)

    def _scan_windows(
        self, learner: Learner, blocks: Sequence[Windows], new_ids: Collection[int] = ()
    ) -> None:
        start = self._label_time - SCAN_RADIUS_S
        pairs = [
            (windows, self.extensions.update(learner, self._recording_id, windows, start, new_ids))
            for windows in blocks
            if learner.contexts
        ]
        self._fit_prototypes(learner)
        # Channels without shape cues change over hours, so proximity to a label means little there.
        learner.update_novelty_prototypes([pair for pair in pairs if pair[0].layout.has_shape_cues])

    def fit_contexts(self, learner: Learner, new_windows: Mapping[int, list[Windows]] | None = None) -> None:
        """Fit `learner` to the stored labels. `new_windows` has those of new labels, by label id."""
        if self._fit_prototypes(learner, new_windows):
            learner.update_novelty_prototypes()

    def _fit_prototypes(
        self, learner: Learner, new_windows: Mapping[int, list[Windows]] | None = None
    ) -> bool:
        """Return whether a context has changed, which outdates the novelty prototypes."""
        contexts, windows = self._profile.label_store.list_contexts(), dict(new_windows or {})
        if self.deferred_labels is not None:
            contexts, deferred_windows = self.deferred_labels.select_contexts(contexts)
            windows |= deferred_windows
        if learner.is_fitted_to(contexts):
            return False
        load_examples = partial(self._label_windows, new_windows=windows)
        learner.fit_contexts(contexts, load_examples, self.extensions.load_windows)
        return True

    def _take_pending_windows(self, now: float) -> list[Windows]:
        if self.next_scan_time == math.inf:
            return []
        end = min(now, self._label_time + SCAN_RADIUS_S)
        blocks = self._profile.cues.read_range(
            self._recording_id, self._label_time - SCAN_RADIUS_S, math.nextafter(end, math.inf)
        )
        windowed_blocks = list(merge_blocks(list(takewhile(lambda block: block.layout.window_s, blocks))))
        self.next_scan_time = (
            now + SCAN_INTERVAL_S if windowed_blocks and now < self._label_time + SCAN_RADIUS_S else math.inf
        )
        return windowed_blocks

    def get_state(self) -> list[float]:
        return [self._recording_id, self._label_time, self.next_scan_time]

    def set_state(self, state: list[float]) -> None:
        self._recording_id, self._label_time, self.next_scan_time = int(state[0]), state[1], state[2]
