"""Authorises and answers one HTTP connection's requests: the page, the control API and a phone's push."""

__lazy_modules__ = ["teasense.web.page"]

import hmac
import json
import logging
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from typing import TYPE_CHECKING, Any
from urllib.parse import parse_qs

from teasense.core.errors import TeasenseError
from teasense.daemon.address import HOST, MAX_REQUEST_BYTES, Address
from teasense.sources.phone_receiver import PushDeferredError
from teasense.web.page import render_live_page

if TYPE_CHECKING:
    from teasense.daemon.http_server import Listener

Call = Callable[[str, dict[str, Any]], Any]

PUSH_PATH = "/push/"
MAX_HEADER_BYTES = 16 << 10  # Allows for a browser's cookies from other programs on localhost.
SOCKET_TIMEOUT_S = 5.0

log = logging.getLogger("teasense")


@dataclass(frozen=True)
class Service:
    """What the loopback listener and that of `--listen` both serve."""

    call: Call
    wait_before_accept: Callable[[], None]
    address: Address  # The loopback port, and this run's token.
    run_id: str  # The page derives the token from its key and this, so a leaked token expires with the run.
    receive_push: Callable[[bytes], None] | None
    push_token: str


class _HttpError(Exception):
    def __init__(self, status: HTTPStatus, message: str) -> None:
        super().__init__(message)
        self.status = status


def _check_token(token: str, expected: str) -> None:
    if not hmac.compare_digest(token.encode(errors="replace"), expected.encode()):
        raise _HttpError(HTTPStatus.UNAUTHORIZED, "the token is missing or wrong")


class _HeaderReader:
    """Limits the size of a request's headers. The standard library would accept 6 MB."""

    def __init__(self, stream: Any) -> None:
        self._stream = stream
        self._remaining_bytes = MAX_HEADER_BYTES

    def readline(self, size: int) -> bytes:
        line: bytes = self._stream.readline(min(size, self._remaining_bytes + 1))
        self._remaining_bytes -= len(line)
        if self._remaining_bytes < 0:
            raise ConnectionAbortedError
        return line


class RequestHandler(BaseHTTPRequestHandler):
    server: Listener
    protocol_version = "HTTP/1.1"
    timeout = SOCKET_TIMEOUT_S
    disable_nagle_algorithm = True

    def handle(self) -> None:
        """A connection carries one request, or a proof and then one request."""
        self._body_stream = self.rfile
        self._has_sent_proof = self._has_read_body = False
        self.rfile = _HeaderReader(self._body_stream)  # type: ignore[assignment]
        try:
            with suppress(OSError):
                self.handle_one_request()
                if self._has_sent_proof:
                    self.handle_one_request()
        finally:
            self.rfile = self._body_stream

    def do_GET(self) -> None:
        self._send_response(self._handle_get)

    def do_POST(self) -> None:
        self._has_sent_proof = False
        self._send_response(self._handle_push if self.path.startswith(PUSH_PATH) else self._handle_post)
        if not self._has_read_body:  # Closing with unread data resets the connection, and loses the response.
            with suppress(ValueError):
                remaining = min(int(self.headers.get("Content-Length", "0")), 2 * MAX_REQUEST_BYTES)
                while remaining > 0 and (data := self._body_stream.read(min(remaining, 1 << 16))):
                    remaining -= len(data)

    def log_message(self, format: str, *args: Any) -> None:
        """Requests are not logged: a flood would fill the disk."""

    def _handle_get(self) -> dict[str, Any] | bytes:
        """On loopback these responses need no token, so they contain no profile data."""
        self._check_origin()
        service, (path, _, query) = self.server.service, self.path.partition("?")
        if path.startswith(PUSH_PATH):
            self._check_push_token()
            return b"<!doctype html><p>Copy this page's address into Sensor Logger, as its push URL."
        if self.server.listen:
            _check_token(parse_qs(query).get("token", [self._get_bearer_token()])[0], service.address.token)
        if path == "/":
            return render_live_page().encode()
        if path == "/run":
            return {"run": service.run_id}
        if not path.startswith("/proof/") or self._has_sent_proof:
            raise _HttpError(HTTPStatus.NOT_FOUND, "the page is at /")
        self._has_sent_proof = True
        return {"proof": service.address.compute_proof(self.path.removeprefix("/proof/"))}

    def _handle_post(self) -> dict[str, Any]:
        self._check_origin()
        _check_token(self._get_bearer_token(), self.server.service.address.token)
        if not self.path.startswith("/api/"):
            raise _HttpError(HTTPStatus.NOT_FOUND, "calls go to /api/NAME")
        arguments = self._read_arguments()
        self._mark_busy()
        return {"result": self.server.service.call(self.path.removeprefix("/api/"), arguments)}

    def _handle_push(self) -> dict[str, Any]:
        self._check_push_token()
        if (receive_push := self.server.service.receive_push) is None:
            raise _HttpError(HTTPStatus.NOT_FOUND, "this daemon has no phone: start `teasense run phone`")
        body = self._read_body()
        self._mark_busy()
        try:
            receive_push(body)
        except PushDeferredError as error:
            raise _HttpError(HTTPStatus.TOO_MANY_REQUESTS, error.cause) from None
        except TeasenseError as error:
            raise _HttpError(HTTPStatus.BAD_REQUEST, error.cause) from None
        return {"result": None}

    def _check_push_token(self) -> None:
        try:
            _check_token(self.path.removeprefix(PUSH_PATH).strip("/"), self.server.service.push_token)
        except _HttpError:
            if not self.server.has_refused_push:
                self.server.has_refused_push = True
                log.warning("A push had a wrong token. `teasense status` gives the push URL.")
            raise

    def _get_bearer_token(self) -> str:
        scheme, _, token = self.headers.get("Authorization", "").partition(" ")
        return token if scheme == "Bearer" else ""

    def _mark_busy(self) -> None:
        if not self.server.mark_busy(self.connection):
            raise _HttpError(HTTPStatus.SERVICE_UNAVAILABLE, "the daemon is stopping")

    def _read_body(self) -> bytes:
        length = self.headers.get("Content-Length", "0")
        if "Transfer-Encoding" in self.headers or not (length.isascii() and length.isdigit()):
            raise _HttpError(HTTPStatus.LENGTH_REQUIRED, "a call needs a Content-Length")
        if float(length) > MAX_REQUEST_BYTES:
            message = f"a call has at most {MAX_REQUEST_BYTES:,} bytes"
            raise _HttpError(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, message)
        size, self._has_read_body = int(float(length)), True
        body: bytes = self._body_stream.read(size)
        if len(body) < size:
            raise ConnectionAbortedError
        return body

    def _read_arguments(self) -> dict[str, Any]:
        body = self._read_body()
        with suppress(ValueError, RecursionError):
            if isinstance(arguments := json.loads(body or b"{}"), dict):
                return arguments
        raise _HttpError(HTTPStatus.BAD_REQUEST, "the arguments must be a JSON object")

    def _check_origin(self) -> None:
        """Any web page can make a browser call loopback, but not with the daemon's Host and Origin."""
        listen, host = self.server.listen, self.headers.get("Host", "").lower()
        # With `listen`, any name may resolve to this computer, and every response needs a token.
        is_own_host = listen or host in [f"{name}:{self.server.port}" for name in (HOST, "localhost")]
        origin = f"{listen.scheme if listen else 'http'}://{host}"
        if not is_own_host or self.headers.get("Origin", origin) != origin:
            raise _HttpError(HTTPStatus.FORBIDDEN, "the request's Host or Origin is not the daemon's")

    def _send_response(self, handle_request: Callable[[], dict[str, Any] | bytes]) -> None:
        """`handle_request` returns a JSON object, or HTML as bytes."""
        status = HTTPStatus.OK
        try:
            response = handle_request()
        except _HttpError as error:
            status, response = error.status, {"error": str(error)}
        except TeasenseError as error:
            location = {"file": error.file and str(error.file), "line": error.line}
            status, response = HTTPStatus.UNPROCESSABLE_ENTITY, {"error": error.cause, **location}
        except OSError:
            raise
        except Exception as error:
            log.exception("A call failed.")
            status, response = HTTPStatus.INTERNAL_SERVER_ERROR, {"error": f"the daemon failed: {error!r}"}
        if isinstance(response, bytes):
            content_type, body = "text/html; charset=utf-8", response
        else:
            content_type, body = "application/json", json.dumps(response, separators=(",", ":")).encode()
        self.send_response_only(status)
        self.send_header("Content-Type", content_type)
        self.send_header("Content-Length", str(len(body)))
        self.send_header("Cache-Control", "no-store")
        self.send_header("Referrer-Policy", "strict-origin")  # A URL may contain a token.
        self.send_header("X-Content-Type-Options", "nosniff")
        self.send_header("Content-Security-Policy", "frame-ancestors 'none'")
        self.send_header("Cross-Origin-Resource-Policy", "same-origin")
        self.send_header("Cross-Origin-Opener-Policy", "same-origin")
        if not self._has_sent_proof:
            self.send_header("Connection", "close")
        self.end_headers()
        self.wfile.write(body)
