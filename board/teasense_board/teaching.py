"""Adds and forgets labels on the board, for the console and for app.py."""

from teasense_board import labels
from teasense_board.board import Board

MIN_LABEL_S = 3  # A shorter label does not capture a context's variance.
MAX_NAME_LENGTH = 64  # These three are the host's rules for names.
RESERVED_NAMES = ("unknown", "none", "unavailable")
FORMULA_PREFIXES = "=+-@"


def label_recent_cues(board: Board, name: str) -> str:
    """Store and apply a label, and return the confirmation. Raise ValueError or OSError if none is stored."""
    name = " ".join(name.split())
    if not 0 < len(name) <= MAX_NAME_LENGTH or min(name) < " ":
        raise ValueError(f"give a name of up to {MAX_NAME_LENGTH} printable characters, as in: label walking")
    if name.lower() in RESERVED_NAMES or name[0] in FORMULA_PREFIXES:
        raise ValueError(
            f"a name is not {', '.join(RESERVED_NAMES)} and starts with none of {FORMULA_PREFIXES}"
        )
    storage, inference = board.storage, board.inference
    rows = inference.get_recent_cues(board.sampler.tick) if inference else []
    if not storage:
        raise ValueError("this board keeps no labels")
    if not inference or len(rows) < MIN_LABEL_S:
        raise ValueError(f"a label needs the cues of the last {MIN_LABEL_S} s: wait a moment")
    labels.write_label(
        storage, name, inference.cues.checksum, board.clock.ticks_us(), board.encode_hello(), rows
    )
    confirmation = f"named the last {len(rows)} s {name}"
    try:
        if inference.recogniser and not inference.is_fitted:
            for row in rows:
                inference.recogniser.teach(name, row)
        else:
            inference.fit_labels(storage)
    except (ValueError, MemoryError) as error:
        return f"{confirmation}, for the host only: {error}"
    if inference.recogniser:  # Decide the last second again, without the belief from before the label.
        inference.recogniser.start_decision(rows[-1], True)
        inference.busy = True
    return confirmation


def forget_labels(board: Board, name: str) -> str:
    """Delete the board's labels of the context `name`, and return the confirmation."""
    storage = board.storage
    deleted_count = labels.delete_labels(storage, name) if storage else 0
    if not deleted_count:
        raise ValueError(f"the board has no label named {name}")
    if inference := board.inference:
        inference.load_stored_model()
        if not inference.recogniser and inference.context != "unknown":
            inference.notify_context("unknown")
    return f"labels deleted: {deleted_count}"
