"""Describes a set of windows in a few words, such as "dark, still"."""

import re
from collections.abc import Sequence

import numpy as np

from teasense.core.clock import DAY_S
from teasense.core.readings import Float32Array, Float64Array
from teasense.cues.cue import Cue
from teasense.cues.sensors import LIGHT_PATTERN

MAX_WORD_COUNT = 3
LOW, HIGH = 0.25, 0.6  # of the range that a cue has covered
MIN_IMPORTANCE_RATIO = 0.3  # A cue is omitted below this fraction of the largest importance.
_MOTION = r"acc|gyr|motion|pir|infrared|^[ag]_?[xyz]?$"
# (channel pattern, cue kind, word for low values, word for high values), in output order.
_WORDS = (
    (LIGHT_PATTERN.pattern, "brightness", "dark", "bright"),
    (LIGHT_PATTERN.pattern, "mean", "dark", "bright"),
    (_MOTION, "variance", "still", "moving"),
    (r"mic|sound|noise|audio", "variance", "quiet", "noisy"),
    (r"sound|noise", "mean", "quiet", "noisy"),
    (r"temp", "mean", "cool", "warm"),
)
_DAY_PARTS = ("at night", "in the morning", "in the afternoon", "in the evening")  # six hours each, from 0:00
_HOME_PHRASES = {  # cue kind: (phrase for low values, phrase for high values)
    "silence": ("shorter silences", "longer silences"),
    "stay": ("shorter stays", "longer stays"),
    "stay_events": ("fewer events", "more events"),
    "room_use": ("less activity", "more activity"),
    "pause_before": ("after a shorter pause", "after a longer pause"),
} | dict.fromkeys(
    ("state", "latest", "recency", "activity_5min", "here", "bustle_10s"), ("less {}", "more {}")
)
_GENERIC_WORDS = {"mean": ("low {}", "high {}"), "variance": ("steady {}", "restless {}")}


def describe_cues(cues: Sequence[Cue], positions: Float32Array, importance: Float32Array) -> str:
    """`positions` is the mean within each cue's range (0 to 1); `importance` is the range's width."""
    candidates: dict[tuple[str, str], tuple[int, list[int]]] = {}
    for column, cue in enumerate(cues):
        known_words = (
            (rank, (low_word, high_word))
            for rank, (pattern, kind, low_word, high_word) in enumerate(_WORDS)
            if cue.kind == kind and re.search(pattern, cue.sensor.casefold())
        )
        if known := next(known_words, None):
            rank, pair = known
        elif cue.kind in _GENERIC_WORDS:
            low_word, high_word = (word.format(cue.subject) for word in _GENERIC_WORDS[cue.kind])
            rank, pair = len(_WORDS), (low_word, high_word)
        else:
            continue
        candidates.setdefault(pair, (rank, []))[1].append(column)

    max_importance = max((importance[columns].max() for _, columns in candidates.values()), default=0)
    ranked = []
    for (low_word, high_word), (rank, columns) in candidates.items():
        column = columns[int(np.argmax(importance[columns]))]
        word = low_word if positions[column] < LOW else high_word if positions[column] > HIGH else ""
        if word and importance[column] > MIN_IMPORTANCE_RATIO * max_importance:
            ranked.append((rank, -importance[column] * abs(positions[column] - 0.5), word))
    return ", ".join(word for *_, word in sorted(ranked)[:MAX_WORD_COUNT]) or "middling"


def describe_location(cues: Sequence[Cue], centre: Float32Array) -> str:
    """Name the room and the sensor of a home's mean scaled row. Return "" for other sources."""
    names = {}
    for kind in ("here", "latest"):
        if columns := [column for column, cue in enumerate(cues) if cue.kind == kind]:
            subject = cues[columns[int(centre[columns].argmax())]].subject
            names[subject.casefold()] = subject
    return ", ".join(names.values())


def describe_time_of_day(wall_times: Float64Array) -> str:
    """Name the part of the day in which most of `wall_times` lie."""
    parts = (wall_times % DAY_S * len(_DAY_PARTS) // DAY_S).astype(np.intp)
    counts = np.bincount(parts, minlength=len(_DAY_PARTS))
    return f"mostly {_DAY_PARTS[counts.argmax()]}" if 2 * counts.max() > len(parts) else "at various times"


def distinguish_descriptions(
    descriptions: Sequence[str], cues: Sequence[Cue], centres: Float32Array
) -> list[str]:
    """Extend equal descriptions by the cues in which their weighted `centres` differ most."""
    extended = list(descriptions)
    for description in dict.fromkeys(descriptions):
        indices = [index for index, other in enumerate(descriptions) if other == description]
        if len(indices) < 2:
            continue
        offsets = (centres[indices] - centres[indices].mean(axis=0)) * [cue.subject != "day" for cue in cues]
        phrases = [
            f"{description}, {_describe_offset(cues[column], offset[column] > 0)}"
            for offset, column in zip(offsets, np.abs(offsets).argmax(axis=1), strict=True)
        ]
        if len(set(phrases)) > 1:
            for index, text in zip(
                indices, distinguish_descriptions(phrases, cues, centres[indices]), strict=True
            ):
                extended[index] = text
    return extended


def _describe_offset(cue: Cue, is_higher: bool) -> str:
    if phrases := _HOME_PHRASES.get(cue.kind):
        return phrases[int(is_higher)].format(cue.subject)
    kind = "" if cue.kind == "mean" else f" {cue.kind.replace('_', ' ')}"
    return f"{'higher' if is_higher else 'lower'} {cue.subject}{kind}"
