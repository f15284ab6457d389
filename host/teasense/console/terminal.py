"""The console in a terminal, with completion, history and a live status line."""

import os
import shutil
import sys
import threading
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from prompt_toolkit import PromptSession
from prompt_toolkit.completion import CompleteEvent, Completer, Completion
from prompt_toolkit.document import Document
from prompt_toolkit.history import History

from teasense.console.base import Call
from teasense.console.interpreter import COMMAND_LIST, COMMANDS, Console
from teasense.console.label_commands import quote_name
from teasense.console.piped import run_and_print
from teasense.console.status_text import format_status_line
from teasense.core.errors import TeasenseError
from teasense.core.file_permissions import open_owner_only
from teasense.core.text_format import escape_controls

HISTORY_FILE_NAME = "console-history.txt"
MAX_HISTORY_LINES = 1000
REFRESH_INTERVAL_S = 1.0  # the interval between decisions
MIN_COLUMNS = 20
GREETING = "Type `label NAME` to name what is going on now, or `help`. Tab completes; Ctrl-D leaves."


def run_terminal(call: Call, profile_directory: Path) -> None:
    history, poller = _PrivateHistory(profile_directory / HISTORY_FILE_NAME), _StatusPoller(call)

    def call_operation(name: str, arguments: dict[str, Any]) -> Any:
        result = call(name, arguments)
        if name == "purge":
            history.delete_file()
        return result

    console = Console(call_operation, colour=not os.environ.get("NO_COLOR"), writes_files=True)
    session: PromptSession[str] = PromptSession(
        history=history,
        completer=NameCompleter(poller.contexts),
        complete_while_typing=False,
        bottom_toolbar=lambda: poller.status_text,
        refresh_interval=REFRESH_INTERVAL_S / 4,
        reserve_space_for_menu=4,
    )
    poller.start()
    console.width = max(MIN_COLUMNS, shutil.get_terminal_size().columns)
    print(*console.render_line(GREETING), sep="\n")
    while not console.finished:
        try:
            line = session.prompt(console.prompt)
            console.width = max(MIN_COLUMNS, shutil.get_terminal_size().columns)
            for input_line in line.splitlines() or [""]:  # Several lines may be pasted at once.
                if not run_and_print(console, input_line) or console.finished:
                    break
            poller.refresh_event.set()
        except KeyboardInterrupt:
            console.pending_prompt = None
        except EOFError:
            break
    poller.stop_polling()


class NameCompleter(Completer):
    """Completes commands, their keywords, and names, which may be several words."""

    def __init__(self, contexts: list[str]) -> None:
        self._contexts = contexts

    def get_completions(self, document: Document, complete_event: CompleteEvent) -> Iterator[Completion]:
        first_word, space, rest = document.text_before_cursor.lstrip().partition(" ")
        command = COMMANDS.get(first_word.casefold())
        if not space or (command and command.name == "help"):
            prefix = rest if space else first_word
            for candidate in COMMAND_LIST:
                if candidate.name.startswith(prefix.casefold()):
                    yield Completion(candidate.name, -len(prefix), display_meta=candidate.summary)
            return
        if command is None:
            return
        words = rest.lstrip().split(" ")
        after_keyword = [index + 1 for index, word in enumerate(words[:-1]) if word in command.keywords]
        for index in [0, *after_keyword * (command.name == "merge")] if command.takes_names else []:
            prefix = " ".join(words[index:])
            for name in self._contexts:
                if name.casefold().startswith(prefix.removeprefix('"').casefold()):
                    yield Completion(quote_name(name), -len(prefix), display=name)
        if len(words) > 1 or not command.takes_names:
            prefix = words[-1]
            yield from (Completion(key, -len(prefix)) for key in command.keywords if key.startswith(prefix))


class _StatusPoller(threading.Thread):
    """Polls the status in the background, so that a busy daemon never blocks typing."""

    def __init__(self, call: Call) -> None:
        super().__init__(name="status", daemon=True)
        self.status_text = ""
        self.contexts: list[str] = []
        self.refresh_event = threading.Event()
        self._call = call
        self._finished = False

    def run(self) -> None:
        while not self._finished:
            self.refresh_event.clear()
            try:
                status = self._call("status", {})
                self.status_text, self.contexts[:] = format_status_line(status), status["contexts"]
            except (TeasenseError, OSError) as error:
                self.status_text = escape_controls(str(error))
            self.refresh_event.wait(REFRESH_INTERVAL_S)

    def stop_polling(self) -> None:
        self._finished = True
        self.refresh_event.set()
        self.join(REFRESH_INTERVAL_S)


class _PrivateHistory(History):
    """Input history. It reveals a user's activities, so the file is owner-only. I/O errors are ignored."""

    def __init__(self, path: Path) -> None:
        super().__init__()
        self._path = path

    def load_history_strings(self) -> Iterable[str]:
        try:
            lines = self._path.read_text("utf-8", "replace").splitlines()
        except OSError:
            return []
        if len(lines) > 2 * MAX_HISTORY_LINES:
            self._write_line("w", "\n".join(lines[-MAX_HISTORY_LINES:]))
        return reversed(lines[-MAX_HISTORY_LINES:])

    def store_string(self, string: str) -> None:
        if string.strip().casefold() != "yes":  # Recalled by accident, it would confirm a purge.
            self._write_line("a", string)

    def delete_file(self) -> None:
        try:
            self._path.unlink(missing_ok=True)
        except OSError as error:
            print(f"warning: the console's own history stays: {error.strerror}", file=sys.stderr)

    def _write_line(self, mode: str, text: str) -> None:
        with (
            suppress(OSError),
            open(self._path, mode, encoding="utf-8", errors="replace", opener=open_owner_only) as file,
        ):
            file.write(text + "\n")
