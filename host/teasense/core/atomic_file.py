"""Replaces a file in one step, so that a failed write leaves the previous content intact."""

import os
import tempfile
from pathlib import Path


def has_content(path: Path) -> bool:
    """Whether writing to `path` would replace data. A device, a pipe and an empty file have none."""
    return path.is_file() and path.stat().st_size > 0


def write_atomically(path: Path, data: bytes) -> None:
    """Only the owner may read the new file. A symbolic link is followed, and a device is written in place."""
    if path.exists() and not path.is_file():
        path.write_bytes(data)
        return
    target = path.resolve()
    descriptor, temporary_path = tempfile.mkstemp(".tmp", ".teasense-", target.parent)
    try:
        with open(descriptor, "wb") as file:
            file.write(data)
            file.flush()
            os.fsync(descriptor)
        os.replace(temporary_path, target)
    except BaseException:
        Path(temporary_path).unlink(missing_ok=True)
        raise
