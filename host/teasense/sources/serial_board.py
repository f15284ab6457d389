"""The stream of readings from a board on a port."""

import math
import time
from collections.abc import Callable, Generator
from contextlib import AbstractContextManager, nullcontext, suppress

from teasense.core.clock import Clock
from teasense.core.errors import TeasenseError
from teasense.core.readings import Readings
from teasense.core.source import SkippedInput, SourceMetadata
from teasense.formats.capture import CaptureWriter
from teasense.protocol.label_transfer import LabelDownloader
from teasense.protocol.link import CUES_COMMAND, HELLO_COMMAND, STOP_COMMAND, STREAM_COMMAND, Link
from teasense.sources.timing import DaemonTiming
from teasense.transport.host_clock import HostClock
from teasense.transport.serial_port import READ_TIMEOUT_S, Port, PortError, SerialPort

JITTER_S = 0.02  # Upper bound on arrival jitter: USB serial adapters buffer for up to 16 ms.


class StreamSession:
    """Keeps the board on an open port streaming, and decodes and records its output.

    With `use_cues`, the board sends cues instead of samples. With `store_label`, its labels are collected.
    Each blocking read runs inside `read_context()`.
    """

    def __init__(
        self,
        port: Port,
        link: Link,
        capture: CaptureWriter | None = None,
        use_cues: bool = False,
        store_label: Callable[[bytes], bool] | None = None,
        timing: DaemonTiming | None = None,
        read_context: Callable[[], AbstractContextManager[None]] = nullcontext,
    ) -> None:
        self._port, self._link, self._capture, self._read_context = port, link, capture, read_context
        self._timing = timing or DaemonTiming()
        self._command = CUES_COMMAND if use_cues else STREAM_COMMAND
        self._collector = LabelDownloader(port.write, store_label) if store_label else None
        if capture and link.header:
            capture.write_header(link.header)
        self._clock = HostClock()
        self._request_time, self._request_interval_s = -math.inf, self._timing.keep_alive_s
        self._buffer: list[tuple[bytes, float]] = []  # undecoded reads, with their arrival times
        self._lead_s = math.inf  # The latest readings' `until` minus their arrival time.
        self._no_bytes_s = self._no_readings_s = 0.0  # Only time within `poll` counts: a caller may be slow.

    def poll(self, due: float = -math.inf) -> list[Readings]:
        """Read the port once, and defer decoding until the readings can reach the time `due`.

        With `due` at the end of the open window, a second's reads are decoded together at no added latency.
        """
        start_time = time.monotonic()
        # The caller has consumed all earlier readings, so a label has the same position as in a replay.
        while self._collector and self._link.replies and self._lead_s < math.inf:
            self._collector.handle_reply(self._link.replies.popleft())
        if self._collector and self._collector.is_busy:
            due = -math.inf
        self._request_stream()
        with self._read_context():
            data = self._port.read()
        arrival, step_s = self._clock.read_timestamp()
        blocks = self._apply_clock_step(step_s) if step_s else []
        if self._capture:
            self._capture.write_received(data, arrival)
        if data:
            self._buffer.append((data, arrival))
        is_early = arrival + self._lead_s + JITTER_S < due
        if self._buffer and not (is_early and 0 <= arrival - self._buffer[0][1] < self._timing.max_buffer_s):
            blocks += self.drain()
        elapsed_s = time.monotonic() - start_time
        self._no_bytes_s = 0.0 if data else self._no_bytes_s + elapsed_s
        self._no_readings_s = 0.0 if blocks else self._no_readings_s + elapsed_s
        return blocks

    def has_timed_out(self, timeout_s: float, *, count_bytes: bool = False) -> bool:
        """Return whether no readings (or bytes) came for `timeout_s` plus a slow sketch's line interval."""
        return (
            self._no_bytes_s if count_bytes else self._no_readings_s
        ) > timeout_s + self._link.timeout_margin_s

    def _request_stream(self) -> None:
        if not self._link.may_be_sketch:
            self._request_interval_s = self._timing.keep_alive_s
        if not self._link.is_sketch and time.monotonic() - self._request_time >= self._request_interval_s:
            # A board that is already streaming would take seconds to send its hello unrequested.
            self._port.write(self._command if self._link.hello else self._command + HELLO_COMMAND)
            self._request_time = time.monotonic()
            # Back off while this may be a sketch: few read their port, and a full port blocks the write.
            self._request_interval_s *= 2

    def _apply_clock_step(self, step_s: float) -> list[Readings]:
        """Decode the reads from before the step first, as a replay does."""
        blocks = self.drain()
        self._link.apply_clock_step(step_s)
        if self._capture:
            self._capture.write_clock_step(step_s)
        return blocks

    def drain(self) -> list[Readings]:
        """Decode the buffered reads. Call it before a profile command, to keep the order of a replay."""
        reads, self._buffer = self._buffer, []
        blocks = self._link.receive_reads(reads) if reads else []
        if blocks:
            self._lead_s = max(0.0, blocks[-1].until - reads[-1][1])
        return blocks

    def close(self) -> list[Readings]:
        """Switch the board to its text console, close the port, and return the last readings."""
        if not self._link.is_sketch:
            with suppress(PortError):
                self._port.write(STOP_COMMAND)
        self._port.close()
        blocks = self.drain() + self._link.disconnect()
        if self._capture:
            self._capture.write_disconnect()
        return blocks


class SerialBoard:
    """Yields a board's readings. Raises PortError on disconnection, or after `timeout_s` without any."""

    def __init__(
        self, url: str, capture: CaptureWriter | None = None, timeout_s: float = READ_TIMEOUT_S
    ) -> None:
        self.url = url
        self.clock = Clock.from_host()
        self.skipped = SkippedInput()
        self.metadata = SourceMetadata()
        self.progress = 0.0
        self.link = Link(self.skipped)
        self._capture, self._timeout_s = capture, timeout_s

    def __iter__(self) -> Generator[Readings]:
        session = StreamSession(SerialPort(self.url), self.link, self._capture)
        try:
            while True:
                if blocks := session.poll():
                    yield from blocks
                elif self.link.decode_error:
                    raise TeasenseError(self.link.decode_error.cause, self.url)
                elif session.has_timed_out(self._timeout_s):
                    message = (
                        f"no readings for {self._timeout_s:g} s: is the teasense firmware running there?"
                    )
                    raise PortError(message, self.url)
        except PortError as error:
            port_error = error
        finally:
            last_blocks = session.close()
        yield from last_blocks
        raise port_error
