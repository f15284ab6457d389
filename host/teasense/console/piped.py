"""The console on standard input and output, for scripts."""

import sys
from typing import TextIO

from teasense.console.base import Call
from teasense.console.interpreter import MAX_LINE_LENGTH, Console
from teasense.core.errors import TeasenseError


def run_piped(call: Call, lines: TextIO) -> bool:
    """Return whether all lines succeeded. Stop at a failure: a later `undo` would revert another command."""
    console, line_number = Console(call, writes_files=True), 0
    while not console.finished and (line := lines.readline(MAX_LINE_LENGTH + 1)):
        line_number += 1
        if not run_and_print(console, line.removesuffix("\n"), line_number):
            return False
    if console.pending_prompt:
        print("error: the input ended without an answer, so nothing more was done", file=sys.stderr)
    return not console.pending_prompt


def run_and_print(console: Console, line: str, line_number: int | None = None) -> bool:
    try:
        for row in console.run_line(line):
            print(row)
    except TeasenseError as error:
        sys.stdout.flush()
        print(*console.format_error(TeasenseError(str(error), line=line_number)), sep="\n", file=sys.stderr)
        return False
    sys.stdout.flush()
    return True
