"""The model and the labels in flash. Each is written to a temporary file, then renamed atomically."""

import io
import os

MODEL = "model.bin"
LABEL_VERSION = 1
MAX_LABELS = 16  # Their list fits in one reply, and a fit to them in a Pico's heap.
_LABEL_PREFIX = "label-"
_COLLECTED_PREFIX = "collected-"
_NEW_MODEL = "model.new"


class Storage:
    """A label's id is its sequence number and CRC-32, so a late `drop` cannot delete a newer label.

    `labels` has the ids that wait for a host, and `collected_labels` those that a host has stored.
    """

    def __init__(self, directory: str) -> None:
        self._directory = directory
        self.model_path = self.get_path(MODEL)
        self.new_model_path = self.get_path(_NEW_MODEL)
        try:
            names = os.listdir(directory)
        except OSError:
            names = []
        self.upload: tuple[io.BufferedWriter, int] | None = None  # An incomplete model, and its final size.
        self.has_model = MODEL in names
        self.labels, self.collected_labels = (
            sorted(name[len(prefix) :] for name in names if name.startswith(prefix))
            for prefix in (_LABEL_PREFIX, _COLLECTED_PREFIX)
        )

    def get_label_path(self, label_id: str) -> str:
        return self.get_path(_LABEL_PREFIX + label_id)

    def get_collected_path(self, label_id: str) -> str:
        return self.get_path(_COLLECTED_PREFIX + label_id)

    def create_directory(self) -> None:
        try:
            os.listdir(self._directory)
        except OSError:
            os.mkdir(self._directory)

    def replace_file(self, source: str, target: str) -> None:
        # Only CPython has `replace`, and needs it on Windows.
        getattr(os, "replace", os.rename)(source, target)

    def get_path(self, name: str) -> str:
        return self._directory + "/" + name
