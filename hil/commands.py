"""The `teasense` command, run as a user would."""

import subprocess
import sys
from pathlib import Path


def run_teasense(*arguments: str | Path, expected_status: int = 0) -> str:
    """Run the command, assert its exit status, and return stdout and stderr combined."""
    command = [sys.executable, "-m", "teasense", *map(str, arguments)]
    result = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, encoding="utf-8")
    assert result.returncode == expected_status, result.stdout
    assert "Traceback" not in result.stdout, result.stdout
    return result.stdout
