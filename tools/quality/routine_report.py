"""Compares the routine report's nights and outings with each home's diary.

Usage: python -m tools.quality.routine_report HOMES_DIRECTORY
"""

import sys
from collections import Counter
from pathlib import Path
from statistics import median

from teasense.core.clock import DAY_S, HOUR_S
from teasense.homes.discovery import discover
from teasense.homes.report.figures import compute_routine_figures

from .home_logs import load_event_log, read_diary
from .homes import DIARY_NAMES

DAY_START_S = 16 * HOUR_S  # A sleep whose midpoint is earlier belongs to the previous night.
MIN_OUTING_S, TOLERANCE_S = 1800, 900


def format_row(directory: Path) -> str:
    log = load_event_log(directory)
    diary, figures = read_diary(directory, log), compute_routine_figures(discover(log))
    expected_sleeps_s: Counter[int] = Counter()
    for start, end, name in diary:
        if name in DIARY_NAMES["asleep"]:
            expected_sleeps_s[int(((start + end) / 2 - DAY_START_S) // DAY_S)] += round(end - start)
    errors_min = [
        abs(night["sleep_s"] - expected_sleeps_s[night["day"]]) / 60
        for night in figures["nights"]
        if night["day"] in expected_sleeps_s
    ]
    if not errors_min:
        return f"| {directory.name} | no sleep in the diary | | | |"
    found = list(zip(figures["outings"]["start"], figures["outings"]["end"], strict=True))
    absences = [(start, end) for start, end, name in diary if name in DIARY_NAMES["out"]]
    matches = [
        any(max(abs(start - first), abs(end - last)) < TOLERANCE_S for first, last in found)
        for start, end in absences
        if end - start >= MIN_OUTING_S
    ]
    extra_count = sum(not any(start < sum(outing) / 2 < end for start, end in absences) for outing in found)
    nights = f"{len(errors_min)} of {len(expected_sleeps_s)} | {median(errors_min):.0f} min"
    return f"| {directory.name} | {nights} | {sum(matches)} of {len(matches)} | {extra_count} |"


def main() -> None:
    print("| Home | Nights found | Median error of a night's sleep | Outings found | Not in the diary |")
    print("|---|---|---|---|---|")
    for path in sorted(Path(sys.argv[1]).glob("*/diary.csv")):
        print(format_row(path.parent))


if __name__ == "__main__":
    main()
