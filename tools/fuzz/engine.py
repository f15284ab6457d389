"""Fuzzes each target in a forked process: `python -m tools.fuzz.engine SECONDS TARGET...`.

It continues after an exception, and saves the shortest input for each source line that raised one. On a
crash, a timeout or the memory limit, libFuzzer saves the input and exits.
"""

import io
import multiprocessing
import os
import re
import shutil
import sys
import tempfile
import traceback
from contextlib import redirect_stderr
from pathlib import Path
from random import Random

import atheris  # type: ignore[import-not-found,import-untyped,unused-ignore]
import click

from tools.fuzz.mutations import mutate_input

OUTPUT_DIRECTORY = Path("build/fuzz")  # Each target's corpus persists here between runs.
INPUT_TIMEOUT_S = 20  # The slowest seed takes a few tenths of a second under the sanitizers.
MAX_MEMORY_MB = 1500  # Libraries and ASan's quarantine use half of it. An input is a few kilobytes.
INSTRUMENTED_PACKAGES = ["teasense", "teasense_board"]
SEED_PROBABILITY = 0.4  # The corpus fills with invalid inputs, which would outnumber the valid ones.
BYTE_MUTATION_PROBABILITY = 0.3  # libFuzzer's mutations learn the constants that the code compares with.


def main(seconds: str, *target_names: str) -> None:
    # Instrumentation is slow, so it is done once. It prints a line for each module.
    with (
        redirect_stderr(io.StringIO()) as import_log,
        atheris.instrument_imports(include=INSTRUMENTED_PACKAGES),
    ):
        import tools.fuzz.targets  # noqa: F401
    results = [_run_target_process(name, int(seconds), import_log.getvalue()) for name in target_names]
    sys.exit(not all(results))


def _run_target_process(name: str, seconds: int, import_log: str) -> bool:
    """Fuzz the target in a child process, print its findings, and return whether it passed."""
    directory = OUTPUT_DIRECTORY / name
    shutil.rmtree(directory / "findings", ignore_errors=True)
    for subdirectory in ("corpus", "findings"):
        (directory / subdirectory).mkdir(parents=True, exist_ok=True)
    (log_path := directory / "log.txt").write_text(import_log, "utf-8")
    with tempfile.TemporaryDirectory(prefix="teasense-fuzz-") as temporary_directory:
        arguments = name, seconds, directory, temporary_directory
        process = multiprocessing.get_context("fork").Process(target=_fuzz_target, args=arguments)
        process.start()
        process.join()
    log = log_path.read_bytes()
    execution_count, edge_count = (
        max(map(int, re.findall(pattern, log)), default=0)
        for pattern in (rb"number_of_executed_units: (\d+)", rb" cov: (\d+)")
    )
    findings = sorted(path for path in (directory / "findings").iterdir() if not path.suffix)
    click.echo(f"{name}: {execution_count:,} executions, {edge_count:,} edges, {len(findings)} findings")
    for finding in findings:
        click.echo(f"  {finding}")
    if process.exitcode:
        click.echo(f"  The fuzzer exited with code {process.exitcode}: see {log_path}")
    elif not edge_count:
        click.echo(f"  The fuzzer received no coverage: see {log_path}")
    return bool(edge_count) and not findings and not process.exitcode


def _fuzz_target(target_name: str, seconds: int, directory: Path, temporary_directory: str) -> None:
    tempfile.tempdir = temporary_directory  # libFuzzer exits without Python's clean-up.
    with (directory / "log.txt").open("ab") as log_file:
        for stream in (sys.stdout, sys.stderr):
            os.dup2(log_file.fileno(), stream.fileno())
    corpus_directory, findings_directory = directory / "corpus", directory / "findings"
    with atheris.instrument_imports(include=INSTRUMENTED_PACKAGES):
        from tools.fuzz.targets import TARGETS

        target = TARGETS[target_name]
        seeds = target.generate_seeds()
        for index, seed in enumerate(seeds):
            target.run(seed)  # Also triggers the lazy imports while instrumentation is active.
            (corpus_directory / f"seed-{index}").write_bytes(seed)

    def run_input(data: bytes) -> None:
        try:
            target.check_input(data)
        except Exception as error:
            frames = traceback.extract_tb(error.__traceback__)
            origin_frame = [frame for frame in frames if "site-packages" not in frame.filename][-1]
            location = f"{Path(origin_frame.filename).stem}-{origin_frame.lineno}"
            finding_path = findings_directory / f"{type(error).__name__}-{location}"
            if not finding_path.exists() or len(data) < finding_path.stat().st_size:
                finding_path.write_bytes(data)
                finding_path.with_suffix(".txt").write_text(
                    traceback.format_exc(), "utf-8", "backslashreplace"
                )

    def apply_mutation(data: bytes, max_size: int, random_seed: int) -> bytes:
        random = Random(random_seed)
        if random.random() < SEED_PROBABILITY:
            data = random.choice(seeds)
        if random.random() < BYTE_MUTATION_PROBABILITY:
            return bytes(atheris.Mutate(data, max_size))
        return mutate_input(data, random)[:max_size]

    atheris.Setup(
        [
            target_name,
            str(corpus_directory),
            f"-artifact_prefix={findings_directory}/",
            "-mutate_depth=1",
            f"-max_total_time={seconds}",
            f"-timeout={INPUT_TIMEOUT_S}",
            f"-rss_limit_mb={MAX_MEMORY_MB}",
            "-print_final_stats=1",
        ],
        run_input,
        custom_mutator=apply_mutation,
    )
    atheris.Fuzz()


if __name__ == "__main__":
    main(*sys.argv[1:])
