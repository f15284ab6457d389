"""The interface between the daemon's HTTP server and a source that receives a phone's push."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any, Protocol, runtime_checkable

from teasense.core.errors import TeasenseError


class PushDeferredError(TeasenseError):
    """The message was not stored, and may be sent again."""


@runtime_checkable
class PushReceiver(Protocol):
    def receive_push(self, body: bytes) -> None:
        """Buffer one message, or raise TeasenseError. It is called on HTTP threads, without the lock."""

    def attach(self, call: Callable[[str, dict[str, Any]], Any]) -> AbstractContextManager[None]:
        """Teach annotations through the control API's `call`. On exit, teach those that are still open."""
