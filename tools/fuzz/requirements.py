"""Prints the requirements of the fuzzing environment, in which teasense itself cannot be installed."""

import tomllib
from pathlib import Path

if __name__ == "__main__":
    config = tomllib.loads(Path("pyproject.toml").read_text(encoding="utf-8"))
    project, build_requirements = config["project"], config["build-system"]["requires"]
    print(*build_requirements, *project["dependencies"], *project["optional-dependencies"]["fuzz"], sep="\n")
