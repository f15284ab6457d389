"""A scikit-learn classifier over arrays of clips.

>>> times = np.arange(100) / 100
>>> clips = np.array([[np.sin(2 * np.pi * hz * times)] for hz in (2, 2.2, 9, 9.5)])
>>> classifier = ContextClassifier(rate_hz=100).fit(clips, ["slow", "slow", "fast", "fast"])
>>> classifier.predict([[np.sin(2 * np.pi * 9.2 * times)]]).tolist()
['fast']
"""

from collections.abc import Sequence
from numbers import Real
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from teasense.core.errors import TeasenseError
from teasense.core.readings import MAX_CHANNELS, MAX_RATE_HZ, Float64Array
from teasense.cues.clips import ClipCueExtractor
from teasense.recognition.clip_model import ClipModel, convert_to_probabilities

try:
    from sklearn.base import BaseEstimator, ClassifierMixin
    from sklearn.utils.multiclass import check_classification_targets
    from sklearn.utils.validation import check_is_fitted, validate_data

    _BASES: tuple[type, ...] = ClassifierMixin, BaseEstimator
except ImportError:
    _BASES = ()

_ARRAY_OPTIONS = {"allow_nd": True, "dtype": [np.float32, np.float64], "ensure_all_finite": False}


class InvalidClipsError(TeasenseError, ValueError):
    """Also a ValueError, as scikit-learn expects."""


class ContextClassifier(*_BASES):  # type: ignore[misc]
    """Classifies clips of shape (clips, channels, samples), or (clips, samples) for one channel.

    NaN is a missing reading. Without scikit-learn, only `fit`, `predict` and `predict_proba` exist.

    Args:
        rate_hz: Samples per second.
        channels: The channels' names, which identify sensors as a file's header does. By default, three
            channels are taken for an accelerometer, six for that and a gyroscope, and others as unrelated.
    """

    classes_: np.ndarray
    channels_: list[str]
    extractor_: ClipCueExtractor
    model_: ClipModel

    def __init__(self, rate_hz: float = 50.0, channels: Sequence[str] | None = None) -> None:
        self.rate_hz = rate_hz
        self.channels = channels

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Learn the context `y` of each clip of `X`, in place of anything learned before."""
        if not (isinstance(self.rate_hz, Real) and 0 < self.rate_hz <= MAX_RATE_HZ):
            raise InvalidClipsError(f"rate_hz must be in (0, {MAX_RATE_HZ:,.0f}], not {self.rate_hz!r}")
        if _BASES:
            X, y = validate_data(self, X, y, **_ARRAY_OPTIONS)
            check_classification_targets(y)
        clips = _convert_clips(X)
        if np.shape(y) != (len(clips),):
            raise InvalidClipsError(f"y must have shape ({len(clips)},), not {np.shape(y)}")
        self.channels_ = self._get_channel_names(clips.shape[1])
        self.classes_, context_indices = np.unique(y, return_inverse=True)
        self.extractor_ = ClipCueExtractor(self.channels_, self.rate_hz, clips.shape[2])
        self.model_ = ClipModel(self.extractor_.window_cues, self.extractor_.compute(clips), context_indices)
        return self

    def predict(self, X: ArrayLike) -> np.ndarray:
        """Return the most probable of `classes_` for each clip."""
        indices = self.predict_proba(X).argmax(axis=1)
        return np.asarray(self.classes_[indices])

    def predict_proba(self, X: ArrayLike) -> Float64Array:
        """Return the probability of each of `classes_`, shape (clips, classes)."""
        if _BASES:
            check_is_fitted(self)
            X = validate_data(self, X, reset=False, **_ARRAY_OPTIONS)
        elif not hasattr(self, "model_"):
            raise InvalidClipsError("this ContextClassifier is not fitted: call fit first")
        clips = _convert_clips(X)
        if clips.shape[1] != len(self.channels_):
            raise InvalidClipsError(f"X has {clips.shape[1]} channels, but fit had {len(self.channels_)}")
        return convert_to_probabilities(self.model_.compute_scores(self.extractor_.compute(clips)))

    def _get_channel_names(self, count: int) -> list[str]:
        if self.channels is None:
            if count in (3, 6):
                return [f"{sensor}_{axis}" for sensor in ("acc", "gyro") for axis in "xyz"][:count]
            return [f"channel_{number}" for number in range(1, count + 1)]
        names = [str(name) for name in self.channels]
        if not len(names) == len({name.casefold() for name in names}) == count:
            raise InvalidClipsError(f"channels must have {count} distinct names, not {self.channels!r}")
        return names

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.three_d_array = tags.input_tags.allow_nan = True
        return tags


def _convert_clips(array_like: ArrayLike) -> np.ndarray:
    try:
        array = np.asarray(array_like)
        array = array if array.dtype.kind == "f" else array.astype(np.float64)
    except (TypeError, ValueError) as error:
        raise InvalidClipsError(f"X must be an array of numbers: {error}") from None
    clips = array[:, None] if array.ndim == 2 else array
    if clips.ndim != 3 or not clips.size or clips.shape[1] > MAX_CHANNELS:
        raise InvalidClipsError(
            f"X must have shape (clips, channels, samples), with 1 to {MAX_CHANNELS} channels, "
            f"not {array.shape}"
        )
    return clips
