"""The fuzz target type, and the temporary files and assertions that targets share."""

import logging
import warnings
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from teasense import Decisions, Recogniser, TeasenseError, replay
from teasense.core.source import Source


@dataclass(frozen=True)
class Target:
    """A seed generator and a function under test. `run` must accept every seed without an error."""

    generate_seeds: Callable[[], Sequence[bytes]]
    run: Callable[[bytes], object]

    def check_input(self, data: bytes) -> None:
        """Run `data`, with warnings as errors and TeasenseError suppressed. Any exception is a finding."""
        logging.disable()
        try:
            with warnings.catch_warnings(action="error"), suppress(TeasenseError):
                self.run(data)
        finally:
            logging.disable(logging.NOTSET)


@cache
def _get_temporary_directory() -> TemporaryDirectory[str]:
    return TemporaryDirectory(prefix="teasense-fuzz-")


def get_temporary_path(name: str) -> Path:
    """Return a path in the temporary directory, after deleting any file at that path."""
    path = Path(_get_temporary_directory().name, name)
    path.unlink(missing_ok=True)
    return path


def write_input_file(data: bytes) -> Path:
    path = get_temporary_path("input")
    path.write_bytes(data)
    return path


def check_decisions(blocks: Iterable[Decisions]) -> None:
    for block in blocks:
        assert np.isfinite(block.times).all(), "a decision's time is not finite"
        assert ((block.confidences >= 0) & (block.confidences <= 1)).all(), "a confidence is out of range"
        assert set(block.contexts) <= set(block.names)


def replay_and_teach(source: Source) -> None:
    """Replay `source`, label its last span and replay it again, to exercise every stage."""
    with Recogniser() as recogniser:
        check_decisions(replay(recogniser, source))
        with suppress(TeasenseError):
            recogniser.teach([recogniser.latest_span("the end")])
        check_decisions(replay(recogniser, source))
        recogniser.save()
        recogniser.profile.get_status()
