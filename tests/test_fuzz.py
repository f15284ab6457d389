"""Smoke tests of the fuzz targets. `make fuzz` runs the fuzzer itself."""

import shutil
import subprocess
import warnings
from pathlib import Path
from random import Random

import pytest
from tools.fuzz.mutations import mutate_input
from tools.fuzz.target import Target
from tools.fuzz.targets import TARGETS

MUTATION_COUNT = 12
REPOSITORY_ROOT = Path(__file__).resolve().parents[1]
COMPILE_SCRIPT = (
    "import sys, pathlib; [compile(pathlib.Path(p).read_bytes(), p, 'exec') for p in sys.argv[1:]]"
)


@pytest.mark.parametrize("name", TARGETS)
def test_seeds_are_accepted_and_mutations_raise_only_teasense_error(name):
    target, random = TARGETS[name], Random(name)
    seeds = target.generate_seeds()
    for seed in seeds:
        target.run(seed)
    for _ in range(MUTATION_COUNT):
        target.check_input(mutate_input(random.choice(seeds), random))


@pytest.mark.filterwarnings("ignore")
def test_other_exceptions_and_warnings_are_findings():
    with pytest.raises(ValueError, match="invalid literal"):
        Target(list, int).check_input(b"x")
    with pytest.raises(UserWarning):
        Target(list, lambda _: warnings.warn("overflow", stacklevel=1)).check_input(b"")


def test_the_fuzzed_source_compiles_on_python_3_14():
    """Without that interpreter, ruff's `target-version` is the only check."""
    python = shutil.which("python3.14")
    if not python or subprocess.run([python, "--version"], capture_output=True).returncode:
        pytest.skip("python3.14 is not installed")
    paths = [
        path for name in ("host", "board", "tools", "csrc") for path in (REPOSITORY_ROOT / name).rglob("*.py")
    ]
    result = subprocess.run([python, "-I", "-c", COMPILE_SCRIPT, *paths], capture_output=True, text=True)
    assert paths
    assert result.returncode == 0, result.stderr
