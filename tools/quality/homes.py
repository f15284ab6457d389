"""Selects the constants of home discovery with one home left out at a time, and prints the left-out scores.

Usage: python -m tools.quality.homes HOMES_DIRECTORY

Each home has `events.txt`, `rooms.csv`, `diary.csv` (start,end,context) and `truth.csv.gz` (a row per event).
"""

import csv
import gzip
import sys
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from functools import cache
from pathlib import Path

import numpy as np

from teasense import EventLog, Span
from teasense.homes.event_scores import find_covering_spans, score_clustering
from teasense.homes.habits import discover_habits
from teasense.homes.locations import SMOOTHING_S, HomeModel
from teasense.homes.presence import PresenceTracker
from teasense.homes.presence_model import DEFAULT_PARAMETERS, STATE_NAMES, PresenceParameters
from teasense.homes.sensor_roles import match_role
from tools.quality.home_logs import load_event_log, read_diary

DIARY_NAMES = {
    "asleep": ("sleep", "sleeping", "go-to-bed"),
    "out": ("out", "leaving", "leave-house", "going_out"),
}
COLUMNS = "FM over rooms", "error", "fragments", "asleep", "out"
FACTORS = 0.5, 2.0  # Each constant in turn is tried at these multiples.
MIN_GAIN = 0.004  # A smaller gain in the objective is noise.
MAX_FRAGMENTS, MAX_ERROR = 1.5, 0.075

type Constants = tuple[PresenceParameters, float]


@dataclass(frozen=True, eq=False)
class Home:
    log: EventLog
    event_names: np.ndarray  # Empty for an event without an annotation.
    minutes: np.ndarray  # Those that the diary covers.
    minute_names: np.ndarray


def load_home(directory: Path) -> Home:
    log = load_event_log(directory)
    with gzip.open(directory / "truth.csv.gz", "rt") as file:
        event_names = np.array([row[1] for row in csv.reader(file)][1:])
    spans = [Span(*row) for row in read_diary(directory, log)]
    minutes = np.arange(np.ceil(log.times[0] / 60) * 60 + 60, log.times[-1], 60)
    indices = find_covering_spans(minutes - 1e-3, spans)
    names = np.array([span.context for span in spans])[indices]
    return Home(log, event_names, minutes[indices >= 0], names[indices >= 0])


def remove_role(home: Home, role: str) -> Home:
    log, is_kept = home.log, np.array([match_role(channel) != role for channel in home.log.channels])
    channels = tuple(channel for channel in log.channels if match_role(channel) != role)
    rows, indices = is_kept[log.sensors], np.cumsum(is_kept, dtype=np.int32) - 1
    log = EventLog(log.clock, channels, log.times[rows], indices[log.sensors[rows]], log.on[rows])
    return replace(home, log=log, event_names=home.event_names[rows])


def remove_names(home: Home) -> Home:
    pairs = enumerate(zip(home.log.channels, home.log.channel_rooms, strict=True))
    channels = tuple(replace(c, name=f"M{index}", room=f"R{room}") for index, (c, room) in pairs)
    return replace(home, log=replace(home.log, channels=channels))


def score_minutes(home: Home, predicted: np.ndarray) -> list[float]:
    """Return F1 for each of `DIARY_NAMES`, or NaN where the diary lacks it."""
    pairs = ((np.isin(home.minute_names, names), predicted == state) for state, names in DIARY_NAMES.items())
    return [2 * (a & b).sum() / (a.sum() + b.sum()) if a.any() else np.nan for a, b in pairs]


@cache
def score_discovery(home: Home, constants: Constants) -> list[float]:
    discovery = discover_habits(home.log, HomeModel.fit(home.log, *constants))
    segments, is_annotated = discovery.segments(), home.event_names != ""
    expected = np.unique(home.event_names[is_annotated], return_inverse=True)[1].astype(np.int32)
    event_activities, minute_activities = (
        segments.activities[np.searchsorted(segments.starts, times, side="right") - 1]
        for times in (home.log.times[is_annotated], home.minutes)
    )
    fm, error, fragments = score_clustering(event_activities, expected)
    gain = fm - score_clustering(home.log.rooms[is_annotated], expected).fowlkes_mallows
    return [gain, error, fragments, *score_minutes(home, np.array(discovery.names)[minute_activities])]


def score_tracker(home: Home, constants: Constants) -> list[float]:
    tracker = PresenceTracker(home.log.clock, constants[0])
    tracker.append_events(home.log)
    states = tracker.estimate_probabilities(home.minutes).argmax(axis=0)
    return [np.nan] * 3 + score_minutes(home, np.array(STATE_NAMES)[states])


def select_constants(homes: list[Home]) -> Constants:
    """Run one pass of coordinate ascent from the defaults."""

    def compute_objective(constants: Constants) -> float:
        gain, error, fragments, asleep, out = np.nanmean(
            [score_discovery(h, constants) for h in homes], axis=0
        )
        penalty = max(0, error - MAX_ERROR) + 0.1 * max(0, fragments - MAX_FRAGMENTS)
        return float(gain + (asleep + out) / 2 - penalty)

    best = DEFAULT_PARAMETERS, SMOOTHING_S
    for name, value in (*asdict(DEFAULT_PARAMETERS).items(), ("", SMOOTHING_S)):
        candidates = [
            (replace(best[0], **{name: value * factor}), best[1]) if name else (best[0], value * factor)
            for factor in FACTORS
        ]
        if (
            compute_objective(candidate := max(candidates, key=compute_objective))
            > compute_objective(best) + MIN_GAIN
        ):
            best = candidate
    return best


def print_row(title: str, scores: list[list[float]]) -> None:
    means = np.ma.masked_invalid(scores).mean(axis=0).filled(np.nan)
    print(f"| {title} | {' | '.join(f'{mean:.3f}'.replace('nan', '') for mean in means)} |", flush=True)


def main() -> None:
    paths = sorted(Path(sys.argv[1]).glob("*/diary.csv")) if len(sys.argv) == 2 else []
    if len(paths) < 2:
        sys.exit(__doc__)
    homes = {path.parent.name: load_home(path.parent) for path in paths}
    print(f"| | {' | '.join(COLUMNS)} |\n|---|{'---|' * len(COLUMNS)}")
    selected = {
        home: select_constants([h for h in homes.values() if h is not home]) for home in homes.values()
    }
    for name, home in homes.items():
        print_row(f"{name}, left out", [score_discovery(home, selected[home])])
    variants: dict[str, Callable[[Home], Home]] = {
        "all sensors": lambda home: home,
        "no exit sensor": lambda home: remove_role(home, "exit"),
        "no bedroom sensor": lambda home: remove_role(home, "bedroom"),
        "no meaningful name": remove_names,
    }
    for title, transform in variants.items():
        for mode, score in (("whole log", score_discovery), ("live", score_tracker)):
            print_row(f"Left out, {title}, {mode}", [score(transform(h), c) for h, c in selected.items()])
    print_row("Defaults", [score_discovery(home, (DEFAULT_PARAMETERS, SMOOTHING_S)) for home in selected])
    print(f"Selected on all homes: {select_constants(list(selected))}", file=sys.stderr)


if __name__ == "__main__":
    main()
