"""The commands by which a host fetches the labels and pushes a model, in base64."""

import binascii
import gc
import os

from teasense_board import labels
from teasense_board.board import Board
from teasense_board.storage import Storage

MAX_MODEL_SIZE = 1 << 16  # Bounds the time of a decision, which reads the prototypes.
CHUNK_SIZE = 384  # Half a second of a line at 9600 baud.


def execute_transfer(board: Board, command: str, arguments: list[str]) -> str:
    """Run a transfer command, and return the text that follows `ok COMMAND` in the reply."""
    storage = board.storage
    if not storage:
        raise ValueError("this board keeps no model and no labels")
    signature = command, len(arguments)
    if signature == ("labels", 0):
        entries = storage.labels
        if not board.streaming:  # With the names, they might not fit in a frame.
            entries = [label_id + " " + labels.read_label_name(storage, label_id) for label_id in entries]
        return ": " + (", ".join(entries) or "none")
    if signature == ("fetch", 2):
        if arguments[0] not in storage.labels:
            raise ValueError("cannot find that label")
        with open(storage.get_label_path(arguments[0]), "rb") as file:
            file.seek(_parse_size(arguments[1]))
            chunk = binascii.b2a_base64(file.read(CHUNK_SIZE)).decode().strip()
        return f" {arguments[0]} {arguments[1]} {chunk}"
    if signature == ("drop", 1):
        was_waiting = labels.mark_collected(storage, arguments[0])
        return " " + arguments[0] + ("" if was_waiting else ": there is no such label now")
    if signature == ("model", 1):
        size = _parse_size(arguments[0])
        _close_upload(storage)
        storage.create_directory()
        storage.upload = open(storage.new_model_path, "wb"), size  # noqa: SIM115
    elif signature == ("put", 2):
        _write_chunk(storage, _parse_size(arguments[0]), binascii.a2b_base64(arguments[1]))
    elif signature == ("commit", 0):
        _commit_upload(board, storage)
    else:
        raise ValueError(f"{command} takes other arguments")
    return ""


def _write_chunk(storage: Storage, offset: int, chunk: bytes) -> None:
    upload = storage.upload
    if not upload or offset != upload[0].tell() or offset + len(chunk) > upload[1]:
        raise ValueError("that piece of the model is out of place")
    upload[0].write(chunk)


def _commit_upload(board: Board, storage: Storage) -> None:
    if not storage.upload or storage.upload[0].tell() != storage.upload[1]:
        raise ValueError("the model is not complete")
    _close_upload(storage)
    board.start_inference()
    try:
        if not board.inference:
            raise ValueError(board.last_error)
        board.inference.install_model(storage)
    except Exception:
        os.remove(storage.new_model_path)
        raise
    labels.delete_collected_labels(storage, storage.collected_labels)
    board.last_error = ""
    gc.collect()


def _close_upload(storage: Storage) -> None:
    upload, storage.upload = storage.upload, None
    if upload:
        upload[0].close()


def _parse_size(word: str) -> int:
    if not (word.isdigit() and int(word) <= MAX_MODEL_SIZE):
        raise ValueError(f"a size or an offset is from 0 to {MAX_MODEL_SIZE}")
    return int(word)
