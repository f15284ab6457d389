"""Keeps a label file equal to a profile's labels on some recordings, in the form that `replay` teaches."""

import os
from collections.abc import Sequence
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

from teasense.api.tables import format_csv
from teasense.core.atomic_file import has_content, write_atomically
from teasense.core.errors import TeasenseError
from teasense.core.labels import Span
from teasense.recognition.label_data import has_label_data
from teasense.storage import Profile
from teasense.storage.recordings import Recording

HEADER = ("start", "end", "context")


def check_label_path(path: Path) -> None:
    """Raise TeasenseError unless a label file can be written to `path` with no loss of other data."""
    if not os.access(path.resolve().parent, os.W_OK) or (path.exists() and not os.access(path, os.W_OK)):
        raise TeasenseError("cannot write labels here: give another path as --labels", path)
    if has_content(path):
        with path.open(encoding="utf-8-sig", errors="replace") as file:
            if file.readline(100).strip() != ",".join(HEADER):
                raise TeasenseError(
                    f"its header is not {','.join(HEADER)}, so saving would lose data: "
                    "give another path as --labels. --teach loads labels from a file without changing it",
                    path,
                )


class LabelOutput:
    """`loaded` has the file's labels at the start. Those that could not be taught stay in it."""

    def __init__(
        self, path: Path, profile: Profile, recordings: Sequence[Recording], loaded: Sequence[Span]
    ) -> None:
        self.path, self._profile, self._recordings = path, profile, recordings
        self._has_label_data = cache(partial(has_label_data, profile))
        self._untaught = [
            span
            for span in loaded
            if not any(profile.label_store.find_labels(r.id, span.start, span.end) for r in recordings)
        ]
        self._written_text = self._format_spans(loaded)
        self._file_version = self._get_file_version()

    def list_spans(self) -> list[Span]:
        spans: dict[Span, None] = {}
        for recording in self._recordings:
            store, extent = self._profile.label_store, (recording.start, recording.end)
            originals = {label.span for label in store.find_labels(recording.id, *extent)}
            for span in store.find_spans(recording.time_base, *extent):
                # What a correction leaves of a label may be too short for `replay` to teach.
                if span in originals or self._has_label_data(replace(span, recording=recording.id)):
                    spans[span] = None
        untaught = (
            old for old in self._untaught if all(s.end <= old.start or s.start >= old.end for s in spans)
        )
        return [*spans, *untaught]

    def format_labels(self) -> str:
        return self._format_spans(self.list_spans())

    def write_changes(self) -> None:
        """Replace the file if the labels differ from it. Another program's changes are kept in a copy."""
        if (text := self.format_labels()) == self._written_text:
            return
        try:
            if self._get_file_version() not in (None, self._file_version):
                backup = self.path.with_name(f"{self.path.name}.{self.path.stat().st_mtime_ns}.bak")
                write_atomically(backup, self.path.read_bytes())
            write_atomically(self.path, text.encode())
        except OSError as error:
            raise TeasenseError(f"the labels are not saved: {error.strerror}", self.path) from None
        self._written_text, self._file_version = text, self._get_file_version()

    def _get_file_version(self) -> tuple[int, int] | None:
        return (self.path.stat().st_mtime_ns, self.path.stat().st_size) if self.path.is_file() else None

    def _format_spans(self, spans: Sequence[Span]) -> str:
        spans, clock = sorted(spans, key=lambda span: span.start), self._recordings[0].clock
        starts, ends = clock.format([s.start for s in spans]), clock.format([s.end for s in spans])
        return format_csv((list(HEADER), iter([[starts, ends, [span.context for span in spans]]])))
