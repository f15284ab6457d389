"""The operations of `teasense annotate`: those of a daemon, over a file that has been replayed."""

import threading
from collections.abc import Mapping, Sequence
from itertools import takewhile
from pathlib import Path
from typing import Any, Self

from teasense.api.label_output import LabelOutput
from teasense.api.registry import Operations
from teasense.api.revised_timeline import read_windows
from teasense.core.errors import TeasenseError
from teasense.core.labels import Context
from teasense.recognition.recogniser import Recogniser
from teasense.recognition.retrospection import recompute_runs
from teasense.storage.recordings import Recording


class Annotator:
    """Writes each change of labels to `output`, then decides `recordings` again in the background."""

    def __init__(
        self, recogniser: Recogniser, file: Path, recordings: Sequence[Recording], output: LabelOutput | None
    ) -> None:
        self.url: str | None = None
        self._recogniser, self._file, self._recordings, self._output = recogniser, file, recordings, output
        self._condition = threading.Condition()  # Its lock is the recogniser's.
        self._operations = Operations(recogniser, self._condition, self._get_health)
        self._decided_contexts: list[Context] = []  # as of the stored timeline, with their revisions
        self._decision_revision = 0
        self._faults: dict[str, str] = {}  # by the task that failed
        self._is_stopping = False
        self._worker = threading.Thread(target=self._keep_decisions_current, name="decisions")

    def __enter__(self) -> Self:
        self._worker.start()
        return self

    def __exit__(self, *_: object) -> None:
        with self._condition:
            self._is_stopping = True
            self._condition.notify()
        self._worker.join()

    def call(self, name: str, arguments: Mapping[str, Any] | None = None) -> Any:
        """Run an operation. The label file is on disk when this returns, or else the status has a fault."""
        result = self._operations.call(name, arguments)
        with self._condition:
            if self._output and ("labels" in self._faults or not self._operations.registry[name].read_only):
                try:
                    self._output.write_changes()
                    self._faults.pop("labels", None)
                except TeasenseError as error:
                    self._faults["labels"] = str(error)
            self._condition.notify()
        return result

    def _get_health(self) -> dict[str, Any]:
        directory = self._recogniser.profile.database.directory
        annotating = {
            "file": self._file.resolve().name,
            "saved_to": [str(path) for path in (self._output and self._output.path, directory) if path],
            "parts": [{"recording": r.id, "start": r.start, "end": r.end} for r in self._recordings],
            "is_deciding": self._is_timeline_stale(),
            "decision_revision": self._decision_revision,
        }
        link = {"gaps": 0, "damaged_frames": 0, "reconnections": 0, "rates_hz": {}}
        channels: dict[str, list[str]] = {"dead_channels": [], "stuck_channels": []}
        health = {"source": str(self._file), "storage_fault": "; ".join(self._faults.values()) or None}
        return {"annotating": annotating, "url": self.url, **health, **link, **channels}

    def _is_timeline_stale(self) -> bool:
        return self._recogniser.learner.contexts != self._decided_contexts

    def _keep_decisions_current(self) -> None:
        while True:
            with self._condition:
                self._condition.wait_for(lambda: self._is_stopping or self._is_timeline_stale())
                if not self._is_timeline_stale():  # A profile gets its final decisions before the exit.
                    return
                contexts = self._recogniser.learner.contexts
            try:
                self._replace_decisions(contexts)
            except TeasenseError as error:
                with self._condition:
                    self._decided_contexts, self._faults["decisions"] = contexts, str(error)
            if self._is_stopping and self._recogniser.profile.database.directory is None:
                return

    def _replace_decisions(self, contexts: list[Context]) -> None:
        """Store new decisions, unless a later command makes `contexts` obsolete first."""
        access, profile = self._operations.access, self._recogniser.profile

        def is_current(_: object = None) -> bool:
            is_abandoned = self._is_stopping and profile.database.directory is None
            return self._recogniser.learner.contexts == contexts and not is_abandoned

        learner = access.copy_learner()
        runs = {
            recording.id: recompute_runs(learner, takewhile(is_current, read_windows(access, recording.id)))
            for recording in self._recordings
        }
        with self._condition, profile.database.transaction():
            if is_current():
                for recording_id, recording_runs in runs.items():
                    profile.timeline.replace_runs(recording_id, recording_runs)
                self._decided_contexts = contexts
                self._decision_revision += 1
                self._faults.pop("decisions", None)
