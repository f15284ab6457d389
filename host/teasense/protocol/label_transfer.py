"""Downloads the labels that were made at a board's console, in chunks, while the board streams."""

import logging
import math
import re
import time
import zlib
from base64 import b64decode
from collections import deque
from collections.abc import Callable

LABELS_PENDING_REPLY = "ok stream: labels wait"
REQUEST_TIMEOUT_S = 2.0  # A request or its reply may be lost; every request is idempotent.
RETRY_INTERVAL_S = 60.0  # Before retrying labels that could not be stored.
MAX_LABEL_SIZE = 1 << 16  # Five windows of the largest board's cues, and its hello, are a third of this.

_LABEL_ID = r"\d{1,9}-[0-9a-f]{8}"
_CHUNK_REPLY = re.compile(rf"ok fetch ({_LABEL_ID}) (\d{{1,9}}) ?(\S*)")

log = logging.getLogger("teasense")


class LabelDownloader:
    """Passes each complete label to `store`, which returns whether the board may delete it."""

    def __init__(self, write: Callable[[bytes], None], store: Callable[[bytes], bool]) -> None:
        self._write, self._store = write, store
        self._pending_ids: deque[str] = deque()
        self._data = b""
        self._request = ""
        self._request_time = -math.inf

    @property
    def is_busy(self) -> bool:
        return bool(self._request)

    def handle_reply(self, reply: str) -> None:
        command = self._request.partition(" ")[0]
        if reply.startswith("note: "):
            log.warning("The board says %r.", reply.removeprefix("note: "))
        elif reply == LABELS_PENDING_REPLY:
            if time.monotonic() - self._request_time > (REQUEST_TIMEOUT_S if command else RETRY_INTERVAL_S):
                self._send_request(self._request or "labels")
        elif reply == "ok stream":  # No label is pending, so any outstanding request is complete.
            self._request, self._request_time = "", -math.inf
        elif command in ("fetch", "drop") and reply.startswith("error: cannot"):
            self._fetch_next_label()
        elif command == "labels" and reply.startswith("ok labels"):
            self._pending_ids = deque(["", *re.findall(_LABEL_ID, reply)])
            self._fetch_next_label()
        elif command == "drop" and reply.startswith(f"ok {self._request}"):
            self._fetch_next_label()
        elif (chunk := _CHUNK_REPLY.fullmatch(reply)) and self._request == f"fetch {chunk[1]} {chunk[2]}":
            self._append_chunk(chunk[1], chunk[3])

    def _append_chunk(self, label_id: str, base64_text: str) -> None:
        try:
            chunk = b64decode(base64_text)
        except ValueError:
            chunk = b""
        self._data += chunk
        if chunk and len(self._data) <= MAX_LABEL_SIZE:
            self._send_request(f"fetch {label_id} {len(self._data)}")
        elif not label_id.endswith(f"{zlib.crc32(self._data):08x}"):
            log.warning(
                "The board's label %s is damaged. `drop %s` at its console removes it.", label_id, label_id
            )
            self._fetch_next_label()
        elif self._store(self._data):
            self._send_request(f"drop {label_id}")
        else:
            self._fetch_next_label()

    def _fetch_next_label(self) -> None:
        self._pending_ids.popleft()
        self._data, self._request = b"", ""
        if self._pending_ids:
            self._send_request(f"fetch {self._pending_ids[0]} 0")

    def _send_request(self, request: str) -> None:
        self._request, self._request_time = request, time.monotonic()
        self._write(f"{request}\n".encode())
