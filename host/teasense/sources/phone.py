"""A phone that runs Sensor Logger as a live source. The daemon's HTTP server delivers its push."""

import logging
import math
import threading
import time
from collections import Counter, deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from teasense.core.clock import MAX_DELAY_S, Clock
from teasense.core.errors import TeasenseError
from teasense.core.labels import Span
from teasense.core.readings import Readings
from teasense.formats.phone.push import LATE, Message, PushSession, decode_message
from teasense.sources.base import (
    BACKLOG_POLL_INTERVAL_S,
    Checkpoint,
    Gap,
    SourceEvent,
    SourceServices,
    SourceStatus,
)
from teasense.sources.phone_receiver import PushDeferredError

POSITION_KEY = "phone_position"
POLL_TIMEOUT_S = 0.5
DEVICE_TIMEOUT_S = 10.0  # After this long with no message, another phone may take over.
MAX_BUFFERED_ROW_COUNT = 500_000  # Ten minutes of eight sensors at 100 Hz.
MAX_ENDED_SESSIONS = 16
MALFORMED, REFUSED_LABELS = "malformed messages", "refused annotations"

log = logging.getLogger("teasense")


class PhoneSource:
    """A `LiveSource` and a `PushReceiver`. Its own lock guards the state that HTTP threads share."""

    checkpoint_keys = (POSITION_KEY,)
    has_backlog = False

    def __init__(self, services: SourceServices, name: str = "") -> None:
        self.name, self.clock = name, Clock.from_host()
        self._services = services
        self._lock, self._has_message = threading.Lock(), threading.Event()
        self._call: Callable[[str, dict[str, Any]], Any] | None = None
        self._session: PushSession | None = None
        self._ended_session_ids: deque[str] = deque(maxlen=MAX_ENDED_SESSIONS)
        self._output: deque[SourceEvent | Span] = deque()
        self._skipped: Counter[str] = Counter()
        self._device_id, self._receive_time = "", -math.inf
        self._error: str | None = None
        self._delivered_until = -math.inf
        self._is_open = False

    def open(self, checkpoint: Checkpoint) -> list[SourceEvent]:
        """Resume the app's session, so that a message that is repeated after a restart is not read twice."""
        self._is_open = True
        if position := checkpoint.values.get(POSITION_KEY):
            session_id, self._delivered_until = position
            # The readings that `close` flushed were stored after the last checkpoint.
            if checkpoint.end_time and 0 < checkpoint.end_time - self._delivered_until < MAX_DELAY_S:
                self._delivered_until = checkpoint.end_time
            self._session = PushSession(session_id, self._skipped, self._delivered_until)
        return [Gap()]

    def get_checkpoint(self, end_time: float | None) -> dict[str, Any]:
        if self._session is None or self._output or not math.isfinite(self._session.released_until):
            return {}
        return {POSITION_KEY: [self._session.session_id, self._delivered_until]}

    @contextmanager
    def attach(self, call: Callable[[str, dict[str, Any]], Any]) -> Iterator[None]:
        self._call = call
        yield
        self._collect_output(math.inf)
        for span in [item for item in self._output if isinstance(item, Span)]:
            self._teach_label(span)

    def receive_push(self, body: bytes) -> None:
        try:
            message = decode_message(body)
        except TeasenseError as error:
            with self._lock:
                if not self._skipped[MALFORMED]:
                    log.warning("A push was refused: %s. `teasense status` shows the count.", error)
                self._skipped[MALFORMED] += 1
                self._error = str(error)
            raise
        with self._lock:
            self._add_message(message, time.monotonic())
        self._has_message.set()

    def _add_message(self, message: Message, now: float) -> None:
        session = self._session
        buffered_count = sum(len(item) for item in self._output if isinstance(item, Readings))
        if (
            not self._is_open
            or buffered_count + (session.pending_row_count if session else 0) > MAX_BUFFERED_ROW_COUNT
        ):
            raise PushDeferredError("the daemon is busy or stopping: send the message again later")
        if session is None or session.session_id != message.session_id or session.is_backward_step(message):
            if not message.row_count:  # The app's test push.
                return
            if message.session_id in self._ended_session_ids:
                self._skipped[LATE] += message.row_count
                return
            if message.device_id != self._device_id and now - self._receive_time < DEVICE_TIMEOUT_S:
                raise TeasenseError("another phone is pushing to this daemon: stop its recording first")
            session = self._start_session(message)
        session.add_message(message, now)
        self._device_id, self._receive_time, self._error = message.device_id, now, None

    def _start_session(self, message: Message) -> PushSession:
        if self._session:
            self._output.extend(self._session.take_output(math.inf))
            if self._session.session_id != message.session_id:
                self._ended_session_ids.append(self._session.session_id)
        if math.isfinite(self._receive_time):
            self._output.append(Gap())
        log.info("The phone has started a recording.")
        if MAX_DELAY_S < abs(offset_s := message.end_time - time.time()) < math.inf:
            log.warning(
                "The phone's timestamps differ from this computer's clock by %s s.", f"{offset_s:+,.0f}"
            )
        self._session = PushSession(message.session_id, self._skipped)
        return self._session

    def poll(self, due: float) -> list[SourceEvent]:
        with self._services.release_lock():
            time.sleep(BACKLOG_POLL_INTERVAL_S)
            self._teach_next_label()
            self._has_message.wait(0 if self._output else POLL_TIMEOUT_S)
            self._has_message.clear()
        return self.drain()

    def drain(self) -> list[SourceEvent]:
        """Return the events before the next label, which is taught once they have been processed."""
        self._collect_output(time.monotonic())
        events: list[SourceEvent] = []
        with self._lock:
            while self._output and not isinstance(event := self._output[0], Span):
                events.append(event)
                self._output.popleft()
                if isinstance(event, Readings):
                    self._delivered_until = float(event.times[-1])
        return events

    def _collect_output(self, now: float) -> None:
        with self._lock:
            if self._session:
                self._output.extend(self._session.take_output(now))

    def _teach_next_label(self) -> None:
        with self._lock:
            head = self._output[0] if self._output else None
        if isinstance(head, Span):
            self._teach_label(head)

    def _teach_label(self, span: Span) -> None:
        """The daemon first drains this source, which yields the readings up to `span` and no later event."""
        try:
            if self._call:
                result = self._call("teach", {"spans": [[span.start, span.end, span.context, None]]})
                log.info("From the phone: %s.", "; ".join([result["summary"], *result["warnings"]]))
        except TeasenseError as error:
            log.warning("The annotation %r was not taught: %s.", span.context, error)
            with self._lock:
                self._skipped[REFUSED_LABELS] += 1
        with self._lock:
            self._output.remove(span)

    def close(self) -> list[SourceEvent]:
        self._is_open = False
        self._collect_output(math.inf)
        with self._lock:
            self._output = deque(item for item in self._output if not isinstance(item, Span))
        return self.drain()

    def get_status(self) -> SourceStatus:
        with self._lock:
            is_connected = time.monotonic() - self._receive_time < DEVICE_TIMEOUT_S
            return SourceStatus(is_connected, "phone", self._error, dict(+self._skipped))
