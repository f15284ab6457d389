"""The profile: labels, model, history and timeline in one SQLite file that only its owner can read."""

import math
from os import PathLike
from pathlib import Path
from typing import Any, Self

from teasense.core.labels import UNKNOWN
from teasense.storage.blobs import append_checksum, pack_blob, unpack_blob, verify_checksum
from teasense.storage.column_roles import FilteringBlockCodec
from teasense.storage.contents import ContentIndex
from teasense.storage.database import (
    LOCK_TIMEOUT_S,
    Database,
    NoProfileError,
    ProfileBusyError,
    StorageError,
    translate_decode_errors,
)
from teasense.storage.history import (
    MAX_CUES_BYTES,
    MAX_EVENTS_BYTES,
    MAX_READINGS_BYTES,
    MAX_UNSAVED_BYTES,
    History,
)
from teasense.storage.label_store import LabelStore
from teasense.storage.recordings import RecordingStore
from teasense.storage.timeline import Timeline

__all__ = ["NoProfileError", "Profile", "ProfileBusyError", "StorageError"]

CONSOLE_HISTORY_NAME = "console-history.txt"
LAST_DECISION_MARGIN_S = 2.0  # A recording may end this long after its last decision, in a partial window.


class Profile:
    """Profile commands are written at once. History, timeline and model are buffered until `save`."""

    def __init__(
        self,
        directory: str | PathLike[str] | None,
        write: bool = True,
        lock_timeout_s: float = LOCK_TIMEOUT_S,
    ) -> None:
        self.database = database = Database(
            None if directory is None else Path(directory), write, lock_timeout_s
        )
        self.blocks = blocks = FilteringBlockCodec(database)
        self.label_store = LabelStore(database, blocks)
        try:
            self.recordings = RecordingStore(database)
        except BaseException:
            database.close()
            raise
        self.contents = ContentIndex(database)
        self.readings = History(database, "readings", MAX_READINGS_BYTES, blocks, blocks.decode_readings)
        # Those of a mixed recording. A home alone has its events in `readings`.
        self.events = History(database, "events", MAX_EVENTS_BYTES, blocks, blocks.decode_readings)
        self.cues = History(database, "cues", MAX_CUES_BYTES, blocks, blocks.decode_windows)
        self.timeline = Timeline(database)

    @property
    def needs_save(self) -> bool:
        return any(h.unsaved_bytes > MAX_UNSAVED_BYTES for h in (self.readings, self.events, self.cues))

    def load_channels(self) -> list[list[str]]:
        """Return the name and unit of each known channel."""
        with translate_decode_errors():
            return [[str(name), str(unit)] for name, unit in self.database.get_metadata("channels", [])]

    def get_status(self) -> dict[str, Any]:
        """Return the stored part of the `status` operation's result."""
        latest = self.recordings.latest
        runs = (
            list(self.timeline.iterate_runs(latest.id, latest.end - LAST_DECISION_MARGIN_S)) if latest else []
        )
        return {
            "context": runs[-1].context if runs else UNKNOWN,
            "confidence": round(runs[-1].confidence, 3) if runs else None,
            "time": latest.clock.format([latest.end])[0] if latest else None,
            "contexts": [context.name for context in self.label_store.get_labelled_contexts()],
            "channels": [name for name, _ in self.load_channels()],
            "samples": self.recordings.count_samples(),
            "frozen": self.database.get_metadata("frozen", False),
        }

    def load_model(self) -> Any:
        stored = self.database.get_metadata("model")
        return None if stored is None else unpack_blob(verify_checksum(stored))

    def save(self, model: Any, metadata: dict[str, Any]) -> None:
        """Write all buffered data with `model` and `metadata`. On StorageError the buffers are kept."""
        buffered_stores = self.recordings, self.readings, self.events, self.cues, self.timeline
        with self.database.transaction():
            for store in buffered_stores:
                store.write()
            for key, value in {"model": append_checksum(pack_blob(model)), **metadata}.items():
                self.database.set_metadata(key, value)
        for store in buffered_stores:
            store.clear_buffer()

    def replace_recording(self, old_id: int, new_id: int) -> None:
        """Keeps the labels of `old_id` under `new_id`, which has the same readings. Call `save` first."""
        with self.database.transaction():
            self.label_store.move_labels(old_id, self.recordings.get_recording(new_id))
            self.database.execute("DELETE FROM history WHERE recording = ?", old_id)
            self.database.execute("DELETE FROM timeline WHERE recording = ?", old_id)
            self.recordings.replace_recording(old_id, new_id)

    def purge(self, timeline: bool = False) -> None:
        """Erase the history, forgotten labels and undo journal, and with `timeline` the timeline too."""
        with self.database.transaction():
            self.database.execute("DELETE FROM history")
            self.database.execute("DELETE FROM facts WHERE key IN ('clusters', 'questions')")
            self.label_store.journal.erase_commands(math.inf)
            self.label_store.erase_former_names()
            if timeline:
                self.database.execute("DELETE FROM timeline")
        self.readings.clear_buffer()
        self.events.clear_buffer()
        self.cues.clear_buffer()
        if timeline:
            self.timeline.discard_unsaved()
        if (directory := self.database.directory) is not None:
            try:
                (directory / CONSOLE_HISTORY_NAME).unlink(missing_ok=True)
            except OSError as error:
                raise StorageError(
                    f"cannot erase {CONSOLE_HISTORY_NAME}: {error.strerror}", directory
                ) from None
        self.database.vacuum()

    def close(self) -> None:
        self.database.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
