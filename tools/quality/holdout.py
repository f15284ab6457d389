"""Estimates how much of the recall comes from tuning: `python -m tools.quality.holdout SET_DIRECTORY...`.

For each data set in turn, every tuned parameter takes the value that scores best on the other sets, varied
one at a time. The set that was left out is then scored with all of those values together.
"""

import sys
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np

from teasense.learning.parameters import DEFAULT_PARAMETERS, ModelParameters

from .tasks import load_task_sets
from .variants import Variant

# The alternatives to each default. A dotted name is a field of a nested dataclass.
CANDIDATES: dict[str, tuple[float, ...]] = {
    "continuation.horizon_count": (10, 24),
    "continuation.change_threshold": (0.35, 0.7),
    "continuation.distance_floor": (0.07, 0.3),
    "continuation.outlier_ratio": (1.5, 3.0),
    "continuation.min_count": (10, 40),
    "sampled.neighbour_count": (2, 5),
    "prototypes_per_second": (1, 4),
    "shrinkage": (1.0, 9.0),
    "min_deviation": (0.01, 0.04),
    "irrelevant_sensor_weight": (0.15, 0.6),
    "drift_weight": (0.01, 0.1),
    "dwell_steps": (8.0, 30.0),
}


def replace_field(instance: Any, name: str, value: float) -> Any:
    field, _, rest = name.partition(".")
    return replace(
        instance, **{field: replace_field(getattr(instance, field), rest, value) if rest else value}
    )


def main() -> None:
    task_sets = load_task_sets(sys.argv[1:])

    @cache
    def compute_recall(set_name: str, parameters: ModelParameters) -> float:
        return float(np.mean([Variant(parameters=parameters)(t).mean_recall for t in task_sets[set_name]]))

    print("| Set | Defaults | Left out | Values that the other sets chose |\n|---|---|---|---|")
    for left_out in task_sets:
        chosen, changes = DEFAULT_PARAMETERS, []
        for name, values in CANDIDATES.items():
            options = [DEFAULT_PARAMETERS, *(replace_field(DEFAULT_PARAMETERS, name, v) for v in values)]
            totals = [
                sum(compute_recall(s, option) for s in task_sets if s != left_out) for option in options
            ]
            if best := int(np.argmax(totals)):
                chosen = replace_field(chosen, name, values[best - 1])
                changes.append(f"{name}={values[best - 1]}")
        recalls = (f"{compute_recall(left_out, option):.3f}" for option in (DEFAULT_PARAMETERS, chosen))
        print(f"| {left_out} | {' | '.join(recalls)} | {', '.join(changes)} |", flush=True)


if __name__ == "__main__":
    main()
