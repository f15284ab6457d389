"""Detects a new context that resembles an existing one, in its cues or in its spelling."""

__lazy_modules__ = ["difflib"]

import unicodedata
from collections.abc import Sequence
from difflib import SequenceMatcher

import numpy as np

from teasense.learning.learner import Learner

MIN_SPELLING_RATIO = 0.82  # One typo in six letters exceeds this; "walking" and "working" do not.
CONFUSABLE_SCRIPTS = frozenset({"LATIN", "CYRILLIC", "GREEK"})  # They share homoglyphs.
# The expected squared distance between two windows of one context is twice its variance.
MAX_DISTANCE_RATIO = 2.0


def format_similarity_warnings(learner: Learner, new_names: Sequence[str]) -> list[str]:
    """Return warnings for those of the newly created contexts that resemble another."""
    all_names = list(learner.names[1:])
    warnings = []
    for name in (name for name in new_names if name in all_names):
        if other := _find_similar_context(learner, all_names.index(name)):
            warnings.append(
                f"the sensors can hardly tell {name!r} from {other!r}: merge them if they are one"
            )
        warnings += format_spelling_warnings(name, all_names)
    return warnings


def format_spelling_warnings(name: str, all_names: Sequence[str]) -> list[str]:
    return [
        f"{name!r} is spelt almost like {other!r}: merge them if they are one"
        for other in all_names
        if other != name and is_similar_spelling(name, other)
    ][:1]


def is_similar_spelling(first: str, second: str) -> bool:
    a, b = _normalise_name(first), _normalise_name(second)
    if [c for c in a if c.isdigit()] != [c for c in b if c.isdigit()]:  # "room 1" and "room 2" are distinct
        return False
    is_transposed = len(a) > 3 and any(a[:i] + a[i + 1] + a[i] + a[i + 2 :] == b for i in range(len(a) - 1))
    ratio = SequenceMatcher(None, a, b).ratio()
    return is_transposed or _is_homoglyph_variant(a, b) or ratio >= MIN_SPELLING_RATIO


def _find_similar_context(learner: Learner, index: int) -> str | None:
    """Return the context whose prototypes are as close to those of context `index` as to each other."""
    prototypes = learner.get_prototypes()
    metric = learner.fit_metric(prototypes)
    variances = metric.variances.sum(axis=1)
    ratios = np.full(len(prototypes), np.inf)
    for other, other_prototypes in enumerate(prototypes):
        if other != index:
            squares = np.nansum(((prototypes[index][:, None] - other_prototypes) * metric.gains) ** 2, axis=2)
            # Symmetric, or a few mislabelled windows would make two contexts seem identical.
            distance = max(np.median(squares.min(axis=axis)) for axis in (0, 1))
            ratios[other] = distance / max(min(variances[index], variances[other]), 1e-12)
    return learner.names[1 + int(ratios.argmin())] if ratios.min() < MAX_DISTANCE_RATIO else None


def _normalise_name(name: str) -> str:
    """Remove case, accents, spaces, punctuation and invisible characters."""
    letters = unicodedata.normalize("NFKD", name.casefold())
    visible = (c for c in letters if unicodedata.category(c)[0] not in "PZC")
    return "".join(c for c in visible if not unicodedata.combining(c)) or name


def _is_homoglyph_variant(a: str, b: str) -> bool:
    """Return whether a few letters differ only by script, as after switching keyboard layouts."""
    differing = [(x, y) for x, y in zip(a, b, strict=False) if x != y]
    is_minority = len(a) == len(b) and 2 * len(differing) <= len(a)
    return is_minority and all(
        _get_script(x) != _get_script(y) and {_get_script(x), _get_script(y)} <= CONFUSABLE_SCRIPTS
        for x, y in differing
    )


def _get_script(letter: str) -> str:
    return unicodedata.name(letter, "").partition(" ")[0]
