"""Each file command on ten simulated minutes or less, against a Python process that only imports NumPy."""

import tempfile
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from .commands import compare_command
from .harness import RateComparison
from .replay import write_labels, write_recordings

CLIP_LINE_COUNT = 300
RUN_COUNT = 3


def run_benchmarks() -> Iterator[RateComparison]:
    with tempfile.TemporaryDirectory() as directory_name:
        directory = Path(directory_name)
        labels, (capture, recording) = write_labels(directory), write_recordings(directory, "minutes")
        with recording.open() as file:
            (clip := directory / "context 0.csv").write_text("".join(islice(file, CLIP_LINE_COUNT)))
        profile: list[str | Path] = ["--profile", directory / "profile"]
        commands: list[list[str | Path]] = [
            ["inspect", clip],
            ["cues", clip],
            ["replay", capture],
            ["replay", capture, "--teach", labels, *profile],
            ["classify", clip, *profile],
            ["teach", clip, *profile],
            ["contexts", *profile],
            ["clusters", *profile],
        ]
        for arguments in commands:
            name = " ".join(
                argument.name if isinstance(argument, Path) else argument for argument in arguments
            )
            yield compare_command(name, list(map(str, arguments)), directory, run_count=RUN_COUNT)
