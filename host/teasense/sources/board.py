"""A board as a live source, which reconnects whenever its port fails."""

__lazy_modules__ = ["teasense.sources.virtual_board"]

import logging
import math
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from teasense.core.clock import Clock
from teasense.core.errors import TeasenseError
from teasense.protocol.link import Link
from teasense.protocol.sketch_lines import LineFormat
from teasense.sources.base import Checkpoint, Gap, SourceEvent, SourceServices, SourceStatus
from teasense.sources.serial_board import StreamSession
from teasense.sources.virtual_board import VirtualPort
from teasense.transport.port_discovery import find_board, track_port
from teasense.transport.serial_port import (
    BAUD_RATE,
    Port,
    PortBusyError,
    PortError,
    PortSettingError,
    SerialPort,
)

VIRTUAL_URL = "virtual"
HEADER_KEY = "sketch_header"

log = logging.getLogger("teasense")


class LiveBoard:
    """`url` is a port, a pyserial URL or `virtual`. None selects the one attached board."""

    checkpoint_keys = (HEADER_KEY,)
    has_backlog = False

    def __init__(
        self,
        url: str | None,
        services: SourceServices,
        baud_rate: int | None = None,
        use_cues: bool = False,
        name: str = "",
    ) -> None:
        if url and url != VIRTUAL_URL and (Path(url).is_file() or Path(url).is_dir()):
            raise TeasenseError("is not a serial port: `teasense replay` reads recordings", url)
        self.name, self.clock = name, Clock.from_host()
        self._services, self._baud_rate, self._use_cues = services, baud_rate or BAUD_RATE, use_cues
        self._find_port: Callable[[], str] = track_port(url) if url else find_board
        self._min_open_interval_s = 0.0 if url else services.timing.port_search_interval_s
        self._link = Link()
        self._port: Port | None = None
        self._session: StreamSession | None = None
        self._port_name: str | None = None
        self._error: str | None = None
        self._has_readings = False  # since the port was opened
        self._open_time, self._open_count = -math.inf, 0
        services.lease.ports.append(self._get_port_name)

    def open(self, checkpoint: Checkpoint) -> list[SourceEvent]:
        """An absent board is not an error: `poll` retries."""
        if header := checkpoint.values.get(HEADER_KEY):
            self._link.header = LineFormat.from_json(header)
        try:
            self._open_port()
        except PortBusyError, PortSettingError:
            raise  # Only here: after replugging, a port is often busy while the system probes it.
        except PortError as error:
            self._report_error(f"{error}. Waiting for it.")
        return [Gap()]

    def get_checkpoint(self, end_time: float | None) -> dict[str, Any]:
        """Return a sketch's header: a board that does not reset when its port opens prints it only once."""
        link = self._link
        if link.header and any(link.header.names) and link.channels and link.is_sketch:
            return {HEADER_KEY: link.header.to_json()}
        return {}

    def poll(self, due: float) -> list[SourceEvent]:
        services = self._services
        if services.lease.is_requested(self._get_port_name):
            return self._lend_port()
        if self._port is None:
            self._reconnect()
            return []
        if self._session is None:
            store_label = partial(services.store_label, self.name) if services.store_label else None
            self._session = StreamSession(
                self._port,
                self._link,
                services.capture,
                self._use_cues,
                store_label,
                services.timing,
                services.release_lock,
            )
        timeout_s = services.timing.read_timeout_s
        try:
            blocks = self._session.poll(due)
            if self._link.channels and self._session.has_timed_out(timeout_s, count_bytes=True):
                raise PortError(f"the board has sent no data for {timeout_s:g} s", self._port_name)
        except PortError as error:
            self._report_error(f"{error}. Waiting for it.")
            return self.close()
        if blocks:
            if self._error or not self._has_readings:
                log.info("Reading %s.", self._port_name)
            self._error, self._has_readings = None, True
        elif self._link.decode_error:
            self._report_error(f"{self._port_name}: {self._link.decode_error.cause}")
        elif not self._has_readings and self._session.has_timed_out(timeout_s):
            advice = "Is the firmware running, and the baud rate right?"
            self._report_error(f"{self._port_name}: no readings yet. {advice}")
        return [*blocks]

    def drain(self) -> list[SourceEvent]:
        return [*self._session.drain()] if self._session else []

    def close(self) -> list[SourceEvent]:
        session, port = self._session, self._port
        self._session, self._port, self._has_readings = None, None, False
        if session:
            return [*session.close()]
        if port:
            port.close()
        return []

    def get_status(self) -> SourceStatus:
        skipped_counts, reconnection_count = dict(self._link.skipped.counts), max(0, self._open_count - 1)
        return SourceStatus(
            self._has_readings, self._port_name, self._error, skipped_counts, reconnection_count
        )

    def _get_port_name(self) -> str | None:
        return self._port_name

    def _open_port(self) -> None:
        self._open_time = time.monotonic()
        self._port_name = url = self._find_port()
        wait_s = self._services.timing.port_wait_s
        self._port = VirtualPort() if url == VIRTUAL_URL else SerialPort(url, self._baud_rate, wait_s=wait_s)
        self._open_count += 1

    def _lend_port(self) -> list[SourceEvent]:
        self._report_error("The port is lent to another teasense command.")
        blocks = self.close()
        self._services.lease.confirm_closed(self._get_port_name)
        with self._services.release_lock():
            time.sleep(self._services.timing.reconnect_interval_s)
        return blocks

    def _reconnect(self) -> None:
        try:
            with self._services.release_lock():
                time.sleep(self._services.timing.reconnect_interval_s)
                if time.monotonic() - self._open_time >= self._min_open_interval_s:
                    self._open_port()
        except TeasenseError as error:
            self._report_error(f"{error}. Waiting for it.")

    def _report_error(self, message: str) -> None:
        if message != self._error:
            log.warning("%s", message)
        self._error = message
