"""Fuzz targets for the daemon's HTTP requests, and for the control API's arguments. No socket is opened."""

import io
import json
import re
from contextlib import suppress
from types import SimpleNamespace
from typing import Any

from teasense import TeasenseError
from teasense.api import Operations
from teasense.daemon.address import Address
from teasense.daemon.http_handler import PUSH_PATH, RequestHandler, Service
from teasense.daemon.listen_address import ListenAddress
from tools.fuzz.simulated import create_taught_board_recogniser, create_taught_home_recogniser
from tools.fuzz.target import Target

_PORT, _TOKEN, _PUSH_TOKEN = 8765, "a-token", "push-token"
_PRIVATE_RESULT = "profile data"
_MAX_CALL_COUNT = 10
_CALLS: tuple[dict[str, dict[str, Any]], ...] = (
    {
        "label": {"name": "tea", "last_s": 3},
        "edit_label": {"id": 1, "start": 1, "end": 4.5},
        "undo": {"step": None},
    },
    {"teach": {"spans": [[1, 3, "tea", 2]], "recording": 1, "exact": True}, "labels": {"id": 1}},
    {"label": {"name": "tea", "start": "2", "end": "4", "time_zone": "Europe/Paris", "recording": 1}},
    {"clusters": {}, "label": {"name": "tea", "cluster": 1}, "delete_label": {"id": 2}},
    {"timeline": {"span_s": 600, "end": 12, "bins": 50}, "signals": {"span_s": 9, "end": 12, "bins": 50}},
    {"preview": {"spans": [[1, 4]], "recording": 1}, "explain": {"time": 3, "recording": 1}},
    {"export": {"what": "timeline", "page": [1, 2.5]}, "history": {"count": 5}, "clock": {"recording": 1}},
    {"questions": {"count": 2}, "find_asked_recording": {"spans": [[1, 3, "tea", None]]}},
    {"declare_columns": {"label_columns": ["light"], "sensor_columns": ["acc_x"]}, "live": {}},
)


def _generate_request_seeds() -> list[bytes]:
    headers = f"HTTP/1.1\r\nHost: localhost:{_PORT}\r\nOrigin: http://localhost:{_PORT}\r\n"
    body = 'Content-Length: 12\r\n\r\n{"count": 5}'
    call = f"POST /api/history {headers}Authorization: Bearer {_TOKEN}\r\n{body}"
    requests = (
        call,
        f"GET /proof/challenge {headers}\r\n{call}",
        f"GET /run?token={_TOKEN}&a=%20 {headers}\r\n",
        f"POST {PUSH_PATH}{_PUSH_TOKEN} {headers}Expect: 100-continue\r\n{body}",
    )
    return [request.encode() for request in requests]


def _check_request(data: bytes) -> None:
    service = Service(
        lambda *_: _PRIVATE_RESULT, lambda: None, Address(_PORT, _TOKEN), "run", lambda _: None, _PUSH_TOKEN
    )
    for listen in (None, ListenAddress("localhost")):
        response = bytearray()
        connection: Any = SimpleNamespace(
            makefile=lambda *_: io.BytesIO(data),
            sendall=response.extend,
            settimeout=lambda _: None,
            setsockopt=lambda *_: None,
        )
        server: Any = SimpleNamespace(
            service=service, listen=listen, port=_PORT, has_refused_push=False, mark_busy=lambda _: True
        )
        RequestHandler(connection, ("localhost", 0), server)
        assert not re.search(rb"HTTP/1.1 500 Internal Server Error\r\n", response), bytes(response)
        assert _TOKEN.encode() in data or f'"{_PRIVATE_RESULT}"'.encode() not in response, "no token"


def _generate_call_seeds() -> list[bytes]:
    return [
        "".join(f"{name} {json.dumps(arguments)}\n" for name, arguments in calls.items()).encode()
        for calls in _CALLS
    ]


def _check_calls(data: bytes) -> None:
    """Each line is an operation's name and its arguments as JSON."""
    for create_recogniser in (create_taught_board_recogniser, create_taught_home_recogniser):
        with create_recogniser() as recogniser:
            operations = Operations(recogniser)
            for line in data.decode(errors="replace").split("\n")[:_MAX_CALL_COUNT]:
                name, _, text = line.partition(" ")
                try:
                    arguments = json.loads(text)
                except ValueError, RecursionError:
                    continue
                if isinstance(arguments, dict):
                    with suppress(TeasenseError):
                        json.dumps(operations.call(name, arguments), allow_nan=False)


TARGETS = {
    "http-request": Target(_generate_request_seeds, _check_request),
    "api-arguments": Target(_generate_call_seeds, _check_calls),
}
