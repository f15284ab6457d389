"""Prints mean recall for the peers and for each ablation of teasense, as a Markdown table."""

import sys

import numpy as np

from teasense.recognition.evaluation import Evaluation

from .peers import PEERS
from .tasks import load_task_sets
from .variants import VARIANTS


def format_cell(evaluations: list[Evaluation]) -> str:
    if not evaluations:
        return ""
    delay_s = np.nanmedian(np.concatenate([evaluation.delays_s for evaluation in evaluations]))
    return f"{np.mean([evaluation.mean_recall for evaluation in evaluations]):.3f} ({delay_s:.1f})"


def main() -> None:
    task_sets = load_task_sets(sys.argv[1:])
    names = " | ".join(task_sets)
    print(f"| Mean recall (median delay, s) | {names} |\n|---|{'---|' * len(task_sets)}")
    for title, evaluate in (PEERS | VARIANTS).items():
        cells = (format_cell(list(filter(None, map(evaluate, tasks)))) for tasks in task_sets.values())
        print(f"| {title} | {' | '.join(cells)} |", flush=True)


main()
