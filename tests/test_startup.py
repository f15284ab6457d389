"""A command does not import heavy libraries that it does not use."""

import subprocess
import sys

SCRIPT = """import atexit, sys
from teasense.cli import main
atexit.register(lambda: print("imported:", *filter(sys.modules.get, ("pandas", "chardet"))))
main()"""


def test_ascii_csv_needs_neither_pandas_nor_chardet(tmp_path):
    path = tmp_path / "recording.csv"
    path.write_text(
        "time,light\n"
        + "".join(f"2024-03-13 14:30:{second:02},{second * 7 % 11}.5\n" for second in range(30))
    )
    output = subprocess.check_output([sys.executable, "-c", SCRIPT, "replay", path], text=True)
    assert output.splitlines()[-1] == "imported:"
