"""Labels the present with the names that arrive from Home Assistant, on a thread of its own."""

import logging
import queue
import threading
from collections.abc import Callable
from contextlib import suppress

from teasense.core.errors import TeasenseError
from teasense.core.text_format import escape_controls
from teasense.sinks.base import StatusSnapshot
from teasense.sinks.entity_states import NO_SELECTION

MAX_QUEUED_NAMES = 4  # More at once come from a faulty automation, and are dropped.
MAX_NAME_LENGTH = 255  # Of a state. The label operation applies the lower limit of a context's name.

type LabelPresent = Callable[[str], str]  # Takes a context's name, and returns a summary.

log = logging.getLogger("teasense")


class Teacher:
    def __init__(self, label_present: LabelPresent) -> None:
        self._label_present, self._is_current = label_present, False
        self._names: queue.Queue[str] = queue.Queue(MAX_QUEUED_NAMES)
        threading.Thread(target=self._process_queue, name="teach", daemon=True).start()

    def handle_status(self, status: StatusSnapshot) -> None:
        self._is_current = status.is_connected and not status.is_backlog

    def enqueue(self, text: str) -> None:
        if (name := text[:MAX_NAME_LENGTH].strip()) and name != NO_SELECTION:
            with suppress(queue.Full, queue.ShutDown):
                self._names.put_nowait(name)

    def close(self) -> None:
        self._names.shutdown(immediate=True)

    def _process_queue(self) -> None:
        with suppress(queue.ShutDown):
            while name := self._names.get():
                try:
                    if not self._is_current:
                        raise TeasenseError("there are no present readings")
                    log.info("From Home Assistant: %s.", escape_controls(self._label_present(name)))
                except TeasenseError as error:
                    log.warning("%.80r, from Home Assistant, was not taught: %s.", name, error)
