"""Builds the emulated Pico once per recipe, in the user's cache directory, which all checkouts share."""

import hashlib
import json
import shutil
import subprocess
import sys
from pathlib import Path

import platformdirs

RECIPE = Path(__file__).with_name("recipe")
BUILD_TOOLS = ("apt-get", "dpkg-source", "arm-none-eabi-gcc", "cmake", "make", "npm")


class BuildError(Exception):
    pass


def build_emulator() -> Path:
    """Build if needed; return the directory of micropython.bin, rom.bin and node_modules."""
    recipe = b"".join(path.read_bytes() for path in sorted(RECIPE.iterdir()))
    build_directory = (
        platformdirs.user_cache_path("teasense") / f"pico-{hashlib.sha256(recipe).hexdigest()[:12]}"
    )
    marker_path = build_directory / "done"
    required_tools = ("node",) if marker_path.exists() else ("node", *BUILD_TOOLS)
    if missing_tools := [tool for tool in required_tools if not shutil.which(tool)]:
        raise BuildError(f"it needs {', '.join(missing_tools)}: see docs/hil.md")
    _check_node_version()

    import fcntl  # Not on Windows, where the tool check has already failed.

    build_directory.mkdir(parents=True, exist_ok=True)
    with (build_directory / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not marker_path.exists():
            _run_build_script(build_directory)
            marker_path.touch()
    return build_directory


def _check_node_version() -> None:
    required_major = int(
        json.loads((RECIPE / "package.json").read_bytes())["engines"]["node"].removeprefix(">=")
    )
    version = subprocess.check_output(["node", "--version"], text=True).strip().removeprefix("v")
    if int(version.partition(".")[0]) < required_major:
        raise BuildError(f"it needs Node.js {required_major} or later, not {version}: see docs/hil.md")


def _run_build_script(build_directory: Path) -> None:
    print("Building the emulated Pico. This takes a few minutes, once.", file=sys.stderr)
    with (build_directory / "build.log").open("w") as log:
        if subprocess.call(["sh", RECIPE / "build.sh"], cwd=build_directory, stdout=log, stderr=log):
            raise BuildError(f"its build failed: see {log.name}")


if __name__ == "__main__":
    try:
        print(build_emulator())
    except BuildError as error:
        sys.exit(f"There is no emulated Pico, because {error}")
