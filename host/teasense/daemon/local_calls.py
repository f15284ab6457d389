"""Control API calls on a profile that no daemon has open."""

__lazy_modules__ = ["teasense.api.registry", "teasense.recognition.recogniser"]  # `status` needs neither.

from contextlib import suppress
from pathlib import Path
from typing import Any

from teasense.api.registry import OPERATIONS, Operations
from teasense.daemon.address import remove_address
from teasense.recognition.recogniser import Recogniser
from teasense.storage import Profile, StorageError


def call_locally(directory: Path, write: bool, name: str, arguments: dict[str, Any]) -> Any:
    """Run an operation in this process. Only with `write` may it lock and change the profile."""
    with Profile(directory, write=False) as profile:  # This also keeps a mistyped path from being created.
        if name == "status":
            return {"connected": False, "url": None, "profile": str(directory), **profile.get_status()}
        if not write or name not in OPERATIONS or OPERATIONS[name].read_only:
            return Operations(Recogniser(profile)).call(name, arguments)
    with Profile(directory) as profile:
        remove_address(directory)
        recogniser = Recogniser(profile)
        result = Operations(recogniser).call(name, arguments)
        # The command is already stored, and an unsaved model applies it when the profile is next opened.
        with suppress(StorageError):
            recogniser.save()
        return result
