"""Owner-only file creation: stored data reveals when someone is at home or asleep."""

import os

OWNER_ONLY_MODE = 0o600


def open_owner_only(path: str | os.PathLike[str], flags: int) -> int:
    """An `opener` for `open` that creates files with mode 0600."""
    return os.open(path, flags, OWNER_ONLY_MODE)
