"""The `teasense` command. Subcommands import their dependencies lazily, so that start-up is fast."""

import gc
import io
import logging
import os
import sys

import click

from teasense.cli import alerts, completion, console, demo, discover, evaluate, flash, push, report, run
from teasense.cli.annotate import annotate
from teasense.cli.clip_commands import classify, teach
from teasense.cli.profile_commands import clusters, contexts, export, label, questions, status
from teasense.cli.recording_commands import cues, inspect, replay
from teasense.core.errors import TeasenseError
from teasense.core.text_format import escape_lines

GC_THRESHOLD = 50_000  # Allocations per collection. At 700, importing NumPy triggers over 30.

COMMAND_SECTIONS = {
    "Try it": (demo.demo,),
    "Recordings": (inspect, annotate, replay, evaluate.evaluate, cues),
    "Clips": (teach, classify),
    "Boards and homes": (run.run, flash.flash, push.push, discover.discover, alerts.alerts),
    "Teaching": (console.console, label, questions, clusters),
    "Looking": (status, contexts, report.report, export),
    "Your shell": (completion.completion,),
}


class _SectionedGroup(click.Group):
    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(map(len, self.commands))
        for title, commands in COMMAND_SECTIONS.items():
            rows = [(f"{c.name:{width}}", c.get_short_help_str(sys.maxsize)) for c in commands]
            with formatter.section(title):
                formatter.write_dl(rows)


@click.group(
    cls=_SectionedGroup,
    commands=[command for commands in COMMAND_SECTIONS.values() for command in commands],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    epilog="`teasense COMMAND --help` has a command's options.",
)
@click.version_option(package_name="teasense")
def teasense() -> None:
    """Makes cheap sensors aware of what is going on. Start with `teasense demo`."""


class _EscapingFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return escape_lines(super().format(record))


class _PandasBlocker:
    """pyarrow imports pandas if it is installed, which takes longer than most commands. None uses it."""

    def find_spec(self, fullname: str, path: object = None, target: object = None, /) -> None:
        if fullname == "pandas":
            raise ModuleNotFoundError("the teasense command does not load pandas", name=fullname)


def main() -> None:
    # teasense multiplies no large matrices, and starting a pool of threads is much of NumPy's import.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    sys.meta_path.insert(0, pandas_blocker := _PandasBlocker())
    gc.set_threshold(GC_THRESHOLD)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    handler = logging.StreamHandler()
    handler.setFormatter(_EscapingFormatter())
    logging.basicConfig(handlers=[handler])
    logging.getLogger("teasense").setLevel(logging.INFO)
    try:
        teasense(prog_name="teasense")
    except TeasenseError as error:
        sys.exit(escape_lines(f"teasense: {error}"))
    except OSError as error:
        sys.exit(f"teasense: {f'{error.filename}: ' if error.filename else ''}{error.strerror or error}")
    finally:
        sys.meta_path.remove(pandas_blocker)
        gc.freeze()  # Skips the garbage collection at exit, which takes a tenth of a command's time.
