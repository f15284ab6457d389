"""Prints Markdown tables of planted incidents or, with --cross-validate, of leave-one-home-out scores."""

from itertools import product
from pathlib import Path

import click
import numpy as np

from teasense.core.readings import Float64Array
from teasense.homes.alerts.parameters import AlertParameters

from . import incidents
from .scoring import measure_delays, measure_false_rate

MAX_FALSE_RATE = 1.7  # Per week, on the training homes. It leaves a margin below the target of 2.
GRID = [
    AlertParameters(
        silence_margin=margin,
        min_bathroom_silence_s=minimum_s,
        other_room_weight=other,
        tail_weight_per_week=tail,
    )
    for margin, minimum_s, other, tail in product((1.1, 1.2), (5400.0, 9000.0), (0.15, 0.3), (0.15, 0.3))
]


def format_delays(delays_s: Float64Array) -> str:
    alerted_s = delays_s[np.isfinite(delays_s)]
    median = f", {np.median(alerted_s) / 60:.0f} min" if len(alerted_s) else ""
    return f"{len(alerted_s)} of {len(delays_s)}{median}"


def print_planted_incidents(homes: list[incidents.Home]) -> None:
    titles = "Silence | Late rising | Bathroom, still | Bathroom, moving | Night exit | False a week"
    print(f"| Alerted, median delay | {titles} |\n|{'---|' * 7}")
    parameters, table = AlertParameters(), []
    for home in homes:
        scenarios = (
            incidents.plant_silences(home),
            incidents.plant_late_risings(home),
            incidents.plant_bathroom_stays(home, is_moving=False),
            incidents.plant_bathroom_stays(home, is_moving=True),
            incidents.plant_night_exits(home),
        )
        table.append([measure_delays(home, scenario, parameters) for scenario in scenarios])
        cells = " | ".join(map(format_delays, table[-1]))
        print(f"| {home.name} | {cells} | {measure_false_rate(home, parameters):.1f} |", flush=True)
    totals = (format_delays(np.concatenate(column)) for column in zip(*table, strict=True))
    print(f"| All | {' | '.join(totals)} | |")


def select_parameters(scores: Float64Array) -> int:
    """Return the index in `GRID` with the best recall within the false rate. Axes: home, grid, measure."""
    recalls, false_rates = scores.mean(axis=0).T
    return int((recalls - np.maximum(0, false_rates - MAX_FALSE_RATE)).argmax())


def print_cross_validation(homes: list[incidents.Home]) -> None:
    scores = np.empty((len(homes), len(GRID), 2))
    for row, home in zip(scores, homes, strict=True):
        silences = incidents.plant_silences(home)
        row[:, 0] = [np.isfinite(measure_delays(home, silences, option)).mean() for option in GRID]
        row[:, 1] = [measure_false_rate(home, option) for option in GRID]
    left_out = np.array(
        [row[select_parameters(np.delete(scores, i, axis=0))] for i, row in enumerate(scores)]
    )
    print("| Left out | Within 3 h | False a week |\n|---|---|---|")
    names = [*(home.name for home in homes), "Mean"]
    for name, (recall, false_rate) in zip(names, [*left_out, left_out.mean(axis=0)], strict=True):
        print(f"| {name} | {recall:.2f} | {false_rate:.2f} |")
    print(f"\nSelected on all homes: {GRID[select_parameters(scores)]}")


@click.command()
@click.argument("directory", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--cross-validate", is_flag=True, help="Select the parameters with each home left out.")
def main(directory: Path, cross_validate: bool) -> None:
    """DIRECTORY holds HOME/events.txt, HOME/rooms.csv and HOME/diary.csv."""
    homes = [incidents.load_home(path.parent) for path in sorted(directory.glob("*/diary.csv"))]
    if len(homes) < 1 + cross_validate:
        raise click.UsageError(f"{directory} has {len(homes)} homes with a diary.csv")
    (print_cross_validation if cross_validate else print_planted_incidents)(homes)


main()
