"""Prints, for each task, the fraction of windows on which the firmware and the frozen host decide alike."""

import argparse
from pathlib import Path

import numpy as np

from teasense.export import BUDGET_BYTES, build_model

from .playback import decide_on_board, decide_on_host, load_case


def main() -> None:
    parser = argparse.ArgumentParser("python -m tools.onboard", description=__doc__)
    parser.add_argument("directory", type=Path, help="contains TASK/teach.csv.gz")
    parser.add_argument("budgets", type=int, nargs="*", default=[BUDGET_BYTES], help="model sizes in bytes")
    parser.add_argument("--frozen", action="store_true", help="freeze the board's supervisor too")
    arguments = parser.parse_args()
    task_directories = sorted(path.parent for path in arguments.directory.glob("*/teach.csv.gz"))
    if not task_directories:
        parser.error(f"{arguments.directory} contains no TASK/teach.csv.gz")
    matches: dict[int, list[bool]] = {budget: [] for budget in arguments.budgets}
    print("| Task |" + "".join(f" Within {budget:,} bytes |" for budget in matches))
    print("|---|" + "---|" * len(matches))
    for task_directory in task_directories:
        case = load_case(task_directory)
        expected, cells = np.array(decide_on_host(case)), []
        for budget, budget_matches in matches.items():
            model = build_model(case.learner, case.hello, budget, [case.teach_windows])
            is_equal = expected == decide_on_board(model.data, case.hello, case.samples, arguments.frozen)
            budget_matches += is_equal.tolist()
            sizes = f"{model.cue_count} cues, {model.prototype_count} prototypes, {len(model.data):,} bytes"
            cells.append(f"{is_equal.mean():.1%} ({sizes})")
        print(f"| {task_directory.name} | {' | '.join(cells)} |", flush=True)
    print("| All |" + "".join(f" {np.mean(flags):.2%} of {len(flags):,} |" for flags in matches.values()))


main()
