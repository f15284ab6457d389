"""Other libraries on the same labels. Those that take cues get teasense's, scaled on the teach recording."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from aeon.classification.convolution_based import MiniRocketClassifier
from minisom import MiniSom
from river.neighbors import KNNClassifier, LazySearch
from sklearn.ensemble import ExtraTreesClassifier, RandomForestClassifier
from sklearn.neighbors import KNeighborsClassifier
from sklearn.preprocessing import MinMaxScaler

from teasense import Clock, Readings
from teasense.cues import Windows, create_extractor
from teasense.recognition.evaluation import Evaluation

from .tasks import Task

Array = np.ndarray
MINIROCKET_KERNEL_LENGTH = 9


@dataclass(frozen=True)
class CuePeer:
    """`classify` takes all teach rows, the labelled ones, their contexts, and the test rows."""

    classify: Callable[[Array, Array, Array, Array], Any]
    uses_all_cues: bool

    def __call__(self, task: Task) -> Evaluation:
        teach, test = _extract_windows(task.teach), _extract_windows(task.test)
        columns = [self.uses_all_cues or cue.kind in ("mean", "variance") for cue in teach.layout.cues]
        scaler = MinMaxScaler().fit(teach.values[:, columns])
        teach_rows, test_rows = (scaler.transform(windows.values[:, columns]) for windows in (teach, test))
        indices, contexts = _select_labelled_rows(teach, task)
        predictions = self.classify(teach_rows, teach_rows[indices], contexts, test_rows)
        return task.evaluate_contexts(test.times, list(predictions))


def _extract_windows(readings: Readings) -> Windows:
    return create_extractor(readings.channels, Clock()).feed(readings)


def _select_labelled_rows(windows: Windows, task: Task) -> tuple[Array, Array]:
    midpoints = windows.times - windows.layout.window_s / 2
    rows = [np.flatnonzero((midpoints >= span.start) & (midpoints < span.end)) for span in task.labels]
    return np.concatenate(rows), np.repeat([span.context for span in task.labels], list(map(len, rows)))


def _classify_with_minisom(teach_rows: Array, labelled: Array, contexts: Array, test_rows: Array) -> Any:
    som = MiniSom(20, 20, teach_rows.shape[1], random_seed=0)
    som.train(teach_rows, 5 * len(teach_rows), random_order=True)
    model = KNeighborsClassifier(5, weights="distance").fit(som.quantization(labelled), contexts)
    return model.predict(test_rows)


def _classify_with_river(_: Array, labelled: Array, contexts: Array, test_rows: Array) -> Any:
    model = KNNClassifier(5, engine=LazySearch(window_size=len(labelled)))
    for row, context in zip(labelled.tolist(), contexts.tolist(), strict=True):
        model.learn_one(dict(enumerate(row)), context)
    return [model.predict_one(dict(enumerate(row))) for row in test_rows.tolist()]


def _create_tree_peer(model_type: Any) -> CuePeer:
    def classify(_: Array, labelled: Array, contexts: Array, test_rows: Array) -> Any:
        return model_type(random_state=0).fit(labelled, contexts).predict(test_rows)

    return CuePeer(classify, uses_all_cues=True)


def _evaluate_minirocket(task: Task) -> Evaluation | None:
    """Classify the raw one-second windows. Return None if those are shorter than MiniRocket's kernels."""
    length = round(task.teach.channels[0].rate_hz)
    if length < MINIROCKET_KERNEL_LENGTH:
        return None

    def cut_clips(readings: Readings, end_times: Array) -> Array:
        rows = np.searchsorted(readings.times, end_times - 1)[:, None] + np.arange(length)
        return np.asarray(readings.values[np.minimum(rows, len(readings) - 1)].transpose(0, 2, 1).copy())

    teach, test = _extract_windows(task.teach), _extract_windows(task.test)
    indices, contexts = _select_labelled_rows(teach, task)
    model = MiniRocketClassifier(random_state=0).fit(cut_clips(task.teach, teach.times[indices]), contexts)
    return task.evaluate_contexts(test.times, list(model.predict(cut_clips(task.test, test.times))))


PEERS: dict[str, Callable[[Task], Evaluation | None]] = {
    "MiniSom and kNN, on mean and variance": CuePeer(_classify_with_minisom, uses_all_cues=False),
    "river's kNN, on mean and variance": CuePeer(_classify_with_river, uses_all_cues=False),
    "scikit-learn's random forest, on all teasense's cues": _create_tree_peer(RandomForestClassifier),
    "scikit-learn's extra trees, on all teasense's cues": _create_tree_peer(ExtraTreesClassifier),
    "aeon's MiniRocket, on raw windows": _evaluate_minirocket,
}
