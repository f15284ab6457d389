"""Writes and reads the labels in flash. Imported only when there is a label."""

import binascii
import gc
import os
import sys
from array import array

from teasense_board.storage import LABEL_VERSION, MAX_LABELS, Storage

TYPE_CHECKING = False  # MicroPython has no `typing`.
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator

    from teasense_board.cues import Cues
    from teasense_board.recogniser import Recogniser

_NEW_LABEL = "label.new"


def write_label(
    storage: Storage, name: str, checksum: int, timestamp_us: int, hello: bytearray, rows: "list[array[int]]"
) -> None:
    """Store a label. `timestamp_us` distinguishes two labels with equal cues from a retransmission."""
    if len(storage.labels) >= MAX_LABELS:
        raise ValueError(
            f"{MAX_LABELS} labels are waiting already: let teasense run collect them, or forget some"
        )
    header = f"{LABEL_VERSION} {checksum} {timestamp_us} {name}\n".encode()
    storage.create_directory()
    crc = 0
    with open(storage.get_path(_NEW_LABEL), "wb") as file:
        for part in (header, hello, b"\n", b"".join(bytes(row) for row in rows)):
            file.write(part)
            crc = binascii.crc32(part, crc)
    label_ids = list_label_ids(storage)
    sequence = _get_sequence(label_ids[-1]) + 1 if label_ids else 1
    label_id = f"{sequence:04d}-{crc:08x}"
    os.rename(storage.get_path(_NEW_LABEL), storage.get_label_path(label_id))
    storage.labels.append(label_id)
    if len(label_ids) >= MAX_LABELS:  # The host has this one.
        delete_collected_labels(storage, storage.collected_labels[:1])


def list_label_ids(storage: Storage) -> list[str]:
    """Return the ids of the waiting and the collected labels, oldest first."""
    return sorted(set(storage.labels + storage.collected_labels), key=_get_sequence)


def _get_sequence(label_id: str) -> int:
    return int(label_id.split("-")[0])


def _get_path(storage: Storage, label_id: str) -> str:
    is_waiting = label_id in storage.labels
    return storage.get_label_path(label_id) if is_waiting else storage.get_collected_path(label_id)


def read_label_name(storage: Storage, label_id: str) -> str:
    with open(_get_path(storage, label_id), "rb") as file:
        try:
            return file.readline().decode().strip().split(" ", 3)[-1]
        except UnicodeError:
            return "?"


def _read_label(storage: Storage, label_id: str, cues: "Cues") -> "tuple[str, array[int]]":
    """Return the name, and the cue vectors end to end. Raise ValueError if the label is unusable."""
    with open(_get_path(storage, label_id), "rb") as file:
        content = file.read(file.seek(0, 2) - file.seek(0))  # Without a size, MicroPython reallocates often.
    if not label_id.endswith(f"{binascii.crc32(content):08x}"):
        raise ValueError("it is damaged")
    header, _, data = content.split(b"\n", 2)
    version, checksum, _, name = header.decode().split(" ", 3)
    if int(version) != LABEL_VERSION or int(checksum) not in (cues.checksum, cues.base_checksum):
        raise ValueError("it is of other channels")
    if int(checksum) != cues.checksum:  # The cues beyond a base vector are missing.
        size, padding = 2 * cues.base_size, b"\xff\xff" * (len(cues.values) - cues.base_size)
        data = b"".join(data[start : start + size] + padding for start in range(0, len(data), size))
    return name, array("H", data)


def _iterate_labels(
    storage: Storage, label_ids: list[str], cues: "Cues", report_error: "Callable[[str], None]"
) -> "Iterator[tuple[str, array[int]]]":
    for index, label_id in enumerate(label_ids):
        if index % 4 == 3 and sys.implementation.name == "micropython":
            gc.collect()  # Keeps the cue vectors together, so that the heap has a free block for the model.
        try:
            yield _read_label(storage, label_id, cues)
        except (ValueError, OSError) as error:
            if label_id in storage.labels:
                report_error(f"the label {label_id} has no effect here: {error}")


def apply_labels(
    storage: Storage,
    label_ids: list[str],
    recogniser: "Recogniser",
    cues: "Cues",
    report_error: "Callable[[str], None]",
) -> None:
    """Add the labels to a pushed model."""
    width = len(cues.values)
    for name, rows in _iterate_labels(storage, label_ids, cues, report_error):
        try:
            for start in range(0, len(rows), width):
                recogniser.teach(name, rows[start : start + width])
        except ValueError as error:
            report_error(f"the label {name} has no effect here: {error}")


def read_examples(
    storage: Storage, cues: "Cues", report_error: "Callable[[str], None]"
) -> "tuple[list[str], list[array[int]]]":
    """Return the contexts' names, and each one's cue vectors end to end. Letter case does not matter."""
    names: list[str] = []
    examples: list[array[int]] = []
    for name, rows in _iterate_labels(storage, list_label_ids(storage), cues, report_error):
        lower_names = [existing.lower() for existing in names]
        if name.lower() in lower_names:
            examples[lower_names.index(name.lower())].extend(rows)
        else:
            names.append(name)
            examples.append(rows)
    return names, examples


def mark_collected(storage: Storage, label_id: str) -> bool:
    """Take a label off the waiting list. It stays in effect until a push, whose model has learned it."""
    if label_id not in storage.labels:
        return False
    storage.replace_file(storage.get_label_path(label_id), storage.get_collected_path(label_id))
    storage.labels.remove(label_id)
    if label_id not in storage.collected_labels:
        storage.collected_labels.append(label_id)
    return True


def delete_collected_labels(storage: Storage, label_ids: list[str]) -> None:
    for label_id in list(label_ids):
        os.remove(storage.get_collected_path(label_id))
        storage.collected_labels.remove(label_id)


def delete_labels(storage: Storage, name: str) -> int:
    """Delete the waiting and the collected labels of the context `name`, and return their count."""
    label_ids = [
        label_id
        for label_id in list_label_ids(storage)
        if read_label_name(storage, label_id).lower() == name.lower()
    ]
    delete_collected_labels(storage, [other for other in storage.collected_labels if other in label_ids])
    for label_id in label_ids:
        if label_id in storage.labels:
            os.remove(storage.get_label_path(label_id))
            storage.labels.remove(label_id)
    return len(label_ids)
