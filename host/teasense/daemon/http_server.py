"""Serves the page, the control API and a phone's push, on loopback and on `--listen` (docs/daemon.md)."""

import logging
import os
import secrets
import socket
import socketserver
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

from teasense.core.errors import TeasenseError
from teasense.daemon.address import (
    HOST,
    PAGE_FILE_NAME,
    PUSH_FILE_NAME,
    Address,
    read_address,
    remove_address,
)
from teasense.daemon.http_handler import PUSH_PATH, Call, RequestHandler, Service
from teasense.daemon.listen_address import WILDCARD_HOSTS, ListenAddress

TOKEN_BYTES = 24
MAX_CONNECTIONS = 16
# Threads share one interpreter with recognition, so at most 100 connections are accepted per second.
ACCEPT_INTERVAL_S = 0.01
SHUTDOWN_TIMEOUT_S = 10.0  # for the calls in progress when the daemon stops

log = logging.getLogger("teasense")


class Urls(NamedTuple):
    page: str
    push: str | None


@contextmanager
def serve_http(
    call: Call,
    profile_directory: Path,
    wait_before_accept: Callable[[], None] = lambda: None,
    listen: ListenAddress | None = None,
    receive_push: Callable[[bytes], None] | None = None,
) -> Iterator[Urls]:
    """Serve `call` on other threads, on loopback and on `listen`, and write the address to the profile.

    `wait_before_accept` blocks until a new connection may be accepted.
    """
    stored_page, stored_push = (read_address(profile_directory, n) for n in (PAGE_FILE_NAME, PUSH_FILE_NAME))
    push = stored_push or Address(0, secrets.token_urlsafe(TOKEN_BYTES))
    with ExitStack() as stack:
        network_server = stack.enter_context(_bind_network_server(listen, push.port)) if listen else None
        servers = [stack.enter_context(_bind_preferred_port(HOST, stored_page.port if stored_page else 0))]
        page = stored_page
        if page is None or page.port != servers[0].port:  # The port's new owner may have seen the key.
            page = Address(servers[0].port, secrets.token_urlsafe(TOKEN_BYTES))
        run_id = secrets.token_hex(16)
        address = Address(page.port, page.compute_proof(run_id))
        origin, page_url = page.origin, f"{page.origin}/#{page.token}"  # Browsers never send a fragment.
        if listen and network_server:
            servers.append(network_server)
            push, origin = Address(network_server.port, push.token), listen.format_origin(network_server.port)
            page_url = f"{origin}/?token={address.token}"
        stack.callback(remove_address, profile_directory)
        service = Service(call, wait_before_accept, address, run_id, receive_push, push.token)
        for server in servers:
            stack.enter_context(server.serve_in_background(service))
        address.write(profile_directory)
        if page != stored_page:
            page.write(profile_directory, PAGE_FILE_NAME)
        if (listen or receive_push) and push != stored_push:
            push.write(profile_directory, PUSH_FILE_NAME)
        yield Urls(page_url, f"{origin}{PUSH_PATH}{push.token}" if receive_push else None)


def _bind_preferred_port(host: str, port: int, listen: ListenAddress | None = None) -> Listener:
    try:
        return Listener(host, port, listen)
    except OSError, OverflowError:
        return Listener(host, 0, listen)


def _bind_network_server(listen: ListenAddress, previous_port: int) -> Listener:
    try:
        if listen.port is not None:
            return Listener(listen.host, listen.port, listen)
        server = _bind_preferred_port(listen.host, previous_port, listen)
    except (OSError, UnicodeError, TypeError) as error:  # The last two: a name that cannot be encoded.
        target = listen.host + (f", port {listen.port}" if listen.port else "")
        raise TeasenseError(
            f"cannot listen on {target}: {getattr(error, 'strerror', None) or error}. "
            "Give --listen an address of this computer, or 0.0.0.0, and a free port"
        ) from None
    if previous_port not in (0, server.port):
        log.warning("Port %s is in use, so the URLs now have port %s.", previous_port, server.port)
    return server


class Listener(socketserver.ThreadingTCPServer):
    """One listener, with its own limits. With `listen`, every request needs a token."""

    daemon_threads = True
    allow_reuse_address = os.name == "posix"  # On Windows it would let two programs share the port.
    request_queue_size = 128
    service: Service

    def __init__(self, host: str, port: int, listen: ListenAddress | None) -> None:
        self.address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        super().__init__((host, port), RequestHandler)
        self.listen, self.port = listen, self.server_address[1]
        self.has_refused_push = False
        self._condition = threading.Condition()
        self._is_busy: dict[socket.socket, bool] = {}  # by connection, oldest first
        self._is_stopping = False

    def server_bind(self) -> None:
        if self.server_address[0] == "::":  # Accept IPv4 too, on every platform.
            self.socket.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY, 0)
        super().server_bind()

    @contextmanager
    def serve_in_background(self, service: Service) -> Iterator[None]:
        self.service = service
        (listener := threading.Thread(target=self._accept_connections, name="control", daemon=True)).start()
        try:
            yield
        finally:
            self._stop()
            listener.join()

    def get_request(self) -> tuple[socket.socket, Any]:
        """The TLS handshake occurs at the first read, so that a stalled one blocks only its own thread."""
        connection, client_address = super().get_request()
        if self.listen and (context := self.listen.tls_context):
            connection = context.wrap_socket(connection, server_side=True, do_handshake_on_connect=False)
        return connection, client_address

    def _accept_connections(self) -> None:
        while not self._is_stopping:
            self.handle_request()
            time.sleep(ACCEPT_INTERVAL_S)

    def _stop(self) -> None:
        with self._condition:
            self._is_stopping = True
            self._condition.wait_for(lambda: not any(self._is_busy.values()), SHUTDOWN_TIMEOUT_S)
            for connection in list(self._is_busy):
                self._drop_connection(connection)
        host = self.socket.getsockname()[0]
        with suppress(OSError):  # Unblocks the listener's accept().
            socket.create_connection((HOST if host in WILDCARD_HOSTS else host, self.port), 1).close()

    def verify_request(self, request: Any, client_address: Any) -> bool:
        """At the limit, drop the oldest idle connection, so that stalled ones cannot block clients."""
        self.service.wait_before_accept()
        with self._condition:
            idle_connections = [connection for connection, is_busy in self._is_busy.items() if not is_busy]
            if len(self._is_busy) >= MAX_CONNECTIONS and idle_connections:
                self._drop_connection(idle_connections[0])
            if self._is_stopping or len(self._is_busy) >= MAX_CONNECTIONS:
                return False
            self._is_busy[request] = False
            return True

    def mark_busy(self, connection: socket.socket) -> bool:
        """Protect the connection until its response is sent. Return False if it was already dropped."""
        with self._condition:
            if self._is_stopping or connection not in self._is_busy:
                return False
            self._is_busy[connection] = True
            return True

    def shutdown_request(self, request: Any) -> None:
        with self._condition:
            self._is_busy.pop(request, None)
            self._condition.notify_all()
        super().shutdown_request(request)

    def _drop_connection(self, connection: socket.socket) -> None:
        del self._is_busy[connection]
        with suppress(OSError):
            connection.shutdown(socket.SHUT_RDWR)
