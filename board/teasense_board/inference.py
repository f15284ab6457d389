"""The per-second task: computes and buffers the cues and, with a model, decides the context."""

import gc
import io
import sys
from array import array

from teasense_board import unload_modules
from teasense_board.cues import Cues
from teasense_board.framing import TICK_MASK

if sys.implementation.name != "micropython":
    from teasense_board.cpython import const, micropython, ptr16

TYPE_CHECKING = False  # MicroPython has no `typing`.
if TYPE_CHECKING:
    from collections.abc import Callable

    from teasense_board.recogniser import Recogniser
    from teasense_board.sampling import Sampler
    from teasense_board.storage import Storage

_HISTORY_S = const(5)  # The host's default length of a label for the present.


@micropython.viper
def _copy_row(row: ptr16, values: ptr16, size: int) -> int:
    for index in range(size):
        row[index] = values[index]
    return size


def _open_model(path: str) -> "io.BufferedIOBase":
    """Open the model. CPython reads it into memory instead, since an open file may be locked."""
    if sys.implementation.name == "micropython":
        return open(path, "rb")
    with open(path, "rb") as file:
        return io.BytesIO(file.read())


class InferenceTask:
    def __init__(
        self,
        cues: Cues,
        storage: "Storage | None",
        on_cues: "Callable[[InferenceTask], None]",
        on_context: "Callable[[str], object] | None",
        report_error: "Callable[[str], None]",
    ) -> None:
        self.cues = cues
        self.recogniser: Recogniser | None = None
        self.is_fitted = False  # The recogniser's model was fitted on the board, not pushed.
        self.context = ""
        self.busy = False
        self._storage = storage
        self._on_cues = on_cues
        self._on_context = on_context
        self._report_error = report_error
        self.checksum_words = array("H", (self.cues.checksum & 0xFFFF, self.cues.checksum >> 16))
        self._rows = [array("H", self.cues.values) for _ in range(_HISTORY_S)]  # Oldest first.
        self._row_count = 0

    def restart(self) -> None:
        self.cues.restart()
        self._row_count = 0

    def add_frame(self, sampler: "Sampler") -> None:
        self.cues.add_frame(sampler.packed, 0, sampler.tick, sampler.phase, sampler.buffered_ticks)
        self.busy = self.busy or self.cues.busy

    def run_step(self) -> None:
        """Run one step, of a millisecond or two. Call it while `busy`."""
        cues = self.cues
        recogniser = self.recogniser
        if recogniser and recogniser.busy:
            if recogniser.run_step() and recogniser.context != self.context:
                self.notify_context(recogniser.context)
        elif cues.run_step():
            self._store_window()
            if recogniser:
                recogniser.start_decision(cues.values, cues.after_gap)
        self.busy = cues.busy or bool(recogniser and recogniser.busy)

    def get_recent_cues(self, tick: int) -> "list[array[int]]":
        """Return the cue vectors since the last gap, oldest first, or none if they are stale at `tick`."""
        is_stale = (tick - self.cues.tick) & TICK_MASK > 2 * self.cues.tick_hz
        return [] if is_stale else self._rows[_HISTORY_S - self._row_count :]

    def load_stored_model(self) -> None:
        """Load the pushed model with the labels. Without a usable one, fit a model to the labels."""
        storage = self._storage
        self._unload_model()
        if storage and storage.has_model:
            try:
                self._load_model(storage, storage.model_path, storage.collected_labels + storage.labels)
            except (ValueError, OSError, MemoryError) as error:
                self._report_error(f"the model cannot be used: {error}")
        if storage and not self.recogniser and (storage.labels or storage.collected_labels):
            try:
                self.fit_labels(storage)
            except (ValueError, MemoryError) as error:
                self._report_error(f"the labels cannot be used: {error}")

    def install_model(self, storage: "Storage") -> None:
        """Replace the stored model if the uploaded one loads. Only one is in the heap at a time."""
        try:
            recogniser = self._load_model(storage, storage.new_model_path, storage.labels)
            recogniser.file.close()  # An open file does not follow its new name.
            storage.replace_file(storage.new_model_path, storage.model_path)
            storage.has_model = True
            recogniser.file = _open_model(storage.model_path)
        except Exception:
            self.load_stored_model()
            raise

    def fit_labels(self, storage: "Storage") -> None:
        """Replace the recogniser with one that is fitted to the stored labels alone."""
        self._unload_model()
        gc.collect()
        from teasense_board import labels, recogniser, training

        names, examples = labels.read_examples(storage, self.cues, self._report_error)
        if names:
            file = training.fit_model(self.cues, names, examples)
            del examples
            gc.collect()
            self.recogniser = recogniser.Recogniser(file, self.cues)
            self.is_fitted = True

    def _unload_model(self) -> None:
        if self.recogniser:
            self.recogniser.file.close()
        self.recogniser = None
        self.is_fitted = False

    def _load_model(self, storage: "Storage", path: str, label_ids: list[str]) -> "Recogniser":
        """Load the model at `path` and apply the labels. After an exception there is no model."""
        self._unload_model()
        gc.collect()
        from teasense_board import recogniser

        file = _open_model(path)
        try:
            self.recogniser = loaded = recogniser.Recogniser(file, self.cues)
            if label_ids:
                from teasense_board import labels

                labels.apply_labels(storage, label_ids, loaded, self.cues, self._report_error)
        except Exception:
            self.recogniser = None
            file.close()
            raise
        finally:
            unload_modules("model", "training", "metrics", "cue_statistics")
        return loaded

    def _store_window(self) -> None:
        cues = self.cues
        rows = self._rows
        size = len(cues.values)
        oldest = rows[0]
        for index in range(_HISTORY_S - 1):
            rows[index] = rows[index + 1]
        rows[-1] = oldest
        _copy_row(oldest, cues.values, size)
        self._row_count = 1 if cues.after_gap else min(self._row_count + 1, _HISTORY_S)
        self._on_cues(self)

    def notify_context(self, context: str) -> None:
        self.context = context
        if self._on_context:
            try:
                self._on_context(context)
            except (Exception, SystemExit) as error:
                self._report_error(f"on_context failed: {type(error).__name__}: {error}")
