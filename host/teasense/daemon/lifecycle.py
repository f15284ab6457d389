"""Daemon start-up and shutdown."""

__lazy_modules__ = ["teasense.formats.settings_file"]

import logging
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from teasense.api.registry import Operation
from teasense.api.requests import Request, Text
from teasense.core.labels import ProfileCommand
from teasense.core.stop_signals import install_stop_handlers
from teasense.daemon.footprint import configure_allocator
from teasense.daemon.http_handler import Call
from teasense.daemon.http_server import serve_http
from teasense.daemon.listen_address import ListenAddress
from teasense.daemon.loop import Daemon, select_clock
from teasense.daemon.source_state import SourceState, open_sources
from teasense.daemon.startup_message import log_startup
from teasense.formats.settings_file import read_settings
from teasense.recognition.recogniser import Recogniser
from teasense.sinks.async_writer import AsyncWriter
from teasense.sinks.base import Sink
from teasense.sources.arguments import SourceIdentity
from teasense.sources.base import LiveSource, SourceServices
from teasense.sources.phone_receiver import PushReceiver
from teasense.sources.port_lease import Lease
from teasense.sources.recorder import BufferedCaptureWriter
from teasense.storage import Profile

SETTINGS_FILE_NAME = "teasense.toml"
# How long a busy thread may delay recognition. Python's default of 5 ms is the whole latency budget.
SWITCH_INTERVAL_S = 0.0002
_LONE_BOARD = SourceIdentity("", "board", "", "board")

log = logging.getLogger("teasense")


def run_daemon(
    sources: Sequence[LiveSource],
    services: SourceServices,
    profile_directory: Path,
    sinks: Sequence[Sink] = (),
    *,
    identities: Sequence[SourceIdentity] = (),
    capture_path: Path | None = None,
    serve_console: Callable[[Call], AbstractContextManager[None]] | None = None,
    settings_path: Path | None = None,
    on_serving: Callable[[str], object] = lambda url: None,
    open_recogniser: Callable[[Profile], Recogniser] = Recogniser,
    listen: ListenAddress | None = None,
) -> None:
    """Run until SIGINT or SIGTERM, then save. `on_serving` receives the page's URL.

    `identities` parallel `sources`. A lone board needs none.
    """
    receivers = [source for source in sources if isinstance(source, PushReceiver)]
    stop = install_stop_handlers()
    sys.setswitchinterval(SWITCH_INTERVAL_S)
    configure_allocator()
    if settings_path is None and (profile_directory / SETTINGS_FILE_NAME).exists():
        settings_path = profile_directory / SETTINGS_FILE_NAME
    settings = read_settings(settings_path) if settings_path else None

    with ExitStack() as stack:
        stack.enter_context(_log_asynchronously())
        profile = Profile(profile_directory, lock_timeout_s=services.timing.profile_lock_timeout_s)
        recogniser = stack.enter_context(open_recogniser(profile))
        for source in sources:
            stack.callback(source.close)
        with services.lock:
            states = open_sources(sources, identities or [_LONE_BOARD], recogniser, settings)
        recorder = None
        if capture_path:
            is_raw = len(states) == 1 and states[0].is_board and not states[0].prefix
            writer = BufferedCaptureWriter(capture_path, select_clock(states), is_decoded=not is_raw)
            recorder = stack.enter_context(writer)
        if settings and settings != recogniser.learner.settings:
            log.info("%s: %s.", settings_path, recogniser.configure(settings))
            if recorder:
                recorder.write_command(ProfileCommand("configure", {"settings": settings.to_json()}))
        daemon = Daemon(recogniser, states, services, list(map(stack.enter_context, sinks)), recorder)
        stack.callback(daemon.close)
        daemon.operations.registry |= _build_lease_operations(services.lease)
        wait = daemon.client_lock.wait_for_due_decision
        for state in states:
            if isinstance(state.source, PushReceiver):
                stack.enter_context(state.source.attach(partial(_call_on_host_clock, daemon.call, state)))
        receive_push = receivers[0].receive_push if receivers else None
        urls = stack.enter_context(serve_http(daemon.call, profile_directory, wait, listen, receive_push))
        daemon.push_url, daemon.url = urls.push, urls.page
        if serve_console:
            stack.enter_context(serve_console(daemon.call))
        log_startup(profile_directory, urls, is_listening=listen is not None)
        on_serving(urls.page)
        daemon.run(stop)


def _call_on_host_clock(call: Call, state: SourceState, operation: str, arguments: dict[str, Any]) -> Any:
    """Shift the spans of a phone's annotation as the mixer shifts its readings."""
    offset_s = state.mixing.clock_offset_s
    spans = [[start + offset_s, end + offset_s, *rest] for start, end, *rest in arguments["spans"]]
    return call(operation, arguments | {"spans": spans})


class TakeBackRequest(Request):
    holder: Text


class LendRequest(TakeBackRequest):
    port: Text | None = None


def _build_lease_operations(lease: Lease) -> dict[str, Operation]:
    def lend_port(_: object, request: LendRequest) -> object:
        return lease.lend(request.holder, request.port)

    def take_port_back(_: object, request: TakeBackRequest) -> None:
        lease.take_back(request.holder)

    return {
        "lend": Operation(lend_port, LendRequest),
        "take_back": Operation(take_port_back, TakeBackRequest),
    }


@contextmanager
def _log_asynchronously() -> Iterator[None]:
    with closing(AsyncWriter(sys.stderr)) as printer:
        log.addHandler(handler := logging.StreamHandler(printer))
        log.propagate = False
        try:
            yield
        finally:
            log.propagate = True
            log.removeHandler(handler)
