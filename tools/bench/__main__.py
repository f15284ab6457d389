"""Runs the selected benchmark areas and prints one table."""

import importlib
import os
import pkgutil
from pathlib import Path

import click
from rich import box
from rich.console import Console
from rich.table import Column, Table

MODULES = {module.name for module in pkgutil.iter_modules([str(Path(__file__).parent)])}
AREAS = sorted(MODULES - {"__main__", "harness", "simulated_home"})
OPT_IN_AREAS = ("annotate", "daemon", "mqtt", "page", "year")  # They have no peers, and take minutes each.
THREAD_POOLS = ("OMP", "OPENBLAS", "MKL", "NUMBA")
TABLE_WIDTH = 200  # Wide enough that no row wraps, in a terminal or in a file.


@click.command()
@click.argument("areas", nargs=-1, type=click.Choice(AREAS))
def main(areas: tuple[str, ...]) -> None:
    """Benchmark teasense and its peers in AREAS (default: all areas that have peers)."""
    # Libraries read these variables at import, so the areas are imported afterwards.
    os.environ.update({f"{pool}_NUM_THREADS": "1" for pool in THREAD_POOLS}, POLARS_MAX_THREADS="1")
    ratio_column = Column("ratio", justify="right")
    table = Table("benchmark", "teasense", "fastest peer", ratio_column, "note", box=box.MARKDOWN)
    for area in areas or [area for area in AREAS if area not in OPT_IN_AREAS]:
        with Console(stderr=True).status(f"Timing {area}"):
            for result in importlib.import_module(f"{__package__}.{area}").run_benchmarks():
                table.add_row(*result.format_cells())
    Console(width=TABLE_WIDTH, markup=False).print(table)


main()
