"""Each installation method gives a package that works outside the repository."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from simulation import teach_contexts
from teasense import Recogniser

pytestmark = pytest.mark.timeout(600)  # Each build downloads its requirements and compiles the kernel.

REPOSITORY_ROOT = Path(__file__).resolve().parents[1]
SMOKE_TEST_SCRIPT = """
import teasense_board
from teasense.device.firmware import read_sources
from teasense import _kernel
from teasense.web.page import render_live_page
from teasense.learning.som import Som

assert {"main.py", "teasense_board/wiring.py", "teasense_board/drivers/adc.py"} <= set(read_sources())
assert "function drawLive" in render_live_page()
som = Som(1, 2, 1)
som.weights = [[[0.0], [1.0]]]
print(som.learn([[0.9], [0.1]]).tolist(), _kernel.__file__, teasense_board.__file__, sep="\\n")
"""


def run_command(*command, cwd, **extra_environment):
    environment = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
    result = subprocess.run(
        command, cwd=cwd, env=environment | extra_environment, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@pytest.fixture
def source_directory(tmp_path):
    """A copy of the working tree, without the files that git ignores."""
    directory = tmp_path / "source"
    file_list = run_command(
        "git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=REPOSITORY_ROOT
    )
    for name in file_list.split("\0"):
        if (REPOSITORY_ROOT / name).is_file():
            (directory / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(REPOSITORY_ROOT / name, directory / name)
    return directory


def assert_installs_and_works(requirement, directory):
    """Install without dependencies, and check that teasense runs from the installation directory."""
    site_directory = directory / "site"
    run_command(
        sys.executable,
        "-m",
        "pip",
        "install",
        "--no-deps",
        "--target",
        site_directory,
        requirement,
        cwd=directory,
    )
    winners, *module_paths = run_command(
        sys.executable, "-c", SMOKE_TEST_SCRIPT, cwd=directory, PYTHONPATH=str(site_directory)
    ).splitlines()
    assert winners == "[1, 0]"
    assert [Path(path).is_relative_to(site_directory) for path in module_paths] == [True, True]
    assert "were recognised" in run_command(
        site_directory / "bin" / "teasense", "demo", cwd=directory, PYTHONPATH=str(site_directory)
    )
    with Recogniser(directory / "profile") as recogniser:
        teach_contexts(recogniser)
    export_command = (
        site_directory / "bin" / "teasense",
        "export",
        "arduino",
        "library",
        "--profile",
        "profile",
    )
    run_command(*export_command, cwd=directory, PYTHONPATH=str(site_directory))
    run_command("cc", "-fsyntax-only", "library/src/teasense_model.c", cwd=directory)


def test_the_wheel_built_from_the_sdist_works(source_directory, tmp_path):
    # sdist, then its wheel
    run_command(sys.executable, "-m", "build", "--outdir", tmp_path / "dist", cwd=source_directory)
    (wheel,) = (tmp_path / "dist").glob("*-cp315-abi3-*.whl")
    assert_installs_and_works(wheel, tmp_path)


def test_an_install_from_git_works(source_directory, tmp_path):
    git_options = ("-c", "user.name=Test", "-c", "user.email=test@example.org", "-c", "commit.gpgsign=false")
    run_command("git", "init", cwd=source_directory)
    run_command("git", "add", ".", cwd=source_directory)
    run_command("git", *git_options, "commit", "--message", "Snapshot", cwd=source_directory)
    assert_installs_and_works(f"git+{source_directory.as_uri()}", tmp_path)
