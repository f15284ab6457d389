"""Runs the selected fuzz targets sequentially, and lists their findings."""

import os
import sys
import sysconfig
from pathlib import Path
from typing import BinaryIO

import click

from tools.fuzz.targets import TARGETS


@click.command()
@click.argument("targets", nargs=-1, type=click.Choice(list(TARGETS)))
@click.option("--seconds", default=30, type=click.IntRange(1), show_default=True, help="Duration per target.")
@click.option("--input", "input_file", type=click.File("rb"), help="Run only this input, such as a finding.")
def main(targets: tuple[str, ...], seconds: int, input_file: BinaryIO | None) -> None:
    """Fuzz TARGETS (default: all). Each finding is saved as an input file and a .txt traceback."""
    if input_file:
        data = input_file.read()
        for name in targets:
            TARGETS[name].check_input(data)
    else:
        command = [sys.executable, "-m", "tools.fuzz.engine", str(seconds), *(targets or TARGETS)]
        os.execve(sys.executable, command, _build_engine_environment())


def _build_engine_environment() -> dict[str, str]:
    """Preload libFuzzer before ASan, whose empty coverage hooks would otherwise replace libFuzzer's.

    ASan aborts at a C++ exception, such as Arrow's, unless libstdc++ is loaded at start-up too.
    """
    environment = dict(os.environ)
    if asan_path := environment.get("LD_PRELOAD"):
        fuzzer_path = Path(sysconfig.get_path("platlib"), "ubsan_with_fuzzer.so")
        environment["LD_PRELOAD"] = f"{fuzzer_path} {asan_path} libstdc++.so.6"
        options = (
            environment.get("ASAN_OPTIONS", ""),
            "verify_asan_link_order=0",
            "malloc_context_size=0",  # Otherwise each of Python's allocations records a stack trace.
            "allocator_may_return_null=1",  # A MemoryError is then saved as a finding.
        )
        environment["ASAN_OPTIONS"] = ":".join(options)
    return environment


main()
