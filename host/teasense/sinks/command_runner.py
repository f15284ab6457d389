"""Runs a shell command for each queued change, on a worker thread and within a time limit."""

__lazy_modules__ = ["psutil"]

import logging
import math
import os
import signal
import subprocess
import sys
import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress

import psutil

from teasense.core.errors import TeasenseError

SHUTDOWN_TIMEOUT_S = 5.0  # At shutdown: for the running command, and again for the queue.
KILL_TIMEOUT_S = 1.0  # Between SIGTERM and SIGKILL.
POLL_INTERVAL_S = 0.1  # How often the wait for a command checks for shutdown.
WARNING_INTERVAL_S = 600.0  # The minimum time between warnings about failures.
EXCLUDED_VARIABLES = frozenset(
    {
        "TEASENSE_MQTT_PASSWORD",
        "TEASENSE_HA_TOKEN",
        "CREDENTIALS_DIRECTORY",
        "NOTIFY_SOCKET",
        "WATCHDOG_USEC",
        "WATCHDOG_PID",
    }
)

log = logging.getLogger("teasense")


type Variables = dict[str, str]


class CommandRunner[Change]:
    """Runs the command on a worker thread, for one change at a time, unless it has no variables."""

    def __init__(
        self,
        option: str,
        command: str,
        time_limit_s: float,
        get_variables: Callable[[Change], Variables | None],
        max_queued: int,
        max_queued_at_close: int,
    ) -> None:
        _validate_command(command, time_limit_s)
        self._option, self._get_variables, self._max_queued_at_close = (
            option,
            get_variables,
            max_queued_at_close,
        )
        self._command, self._time_limit_s = command, time_limit_s
        self._queue: deque[Change] = deque(maxlen=max_queued)
        self._condition = threading.Condition()
        self._shutdown_deadline, self._is_draining = math.inf, False
        self._failure_count, self._last_warning_time = 0, -math.inf
        self._thread = threading.Thread(target=self._process_queue, name=option.lstrip("-"), daemon=True)
        self._thread.start()

    def enqueue(self, change: Change) -> None:
        with self._condition:
            self._queue.append(change)
            self._condition.notify()

    def close(self) -> None:
        """Keep the latest `max_queued_at_close` changes, and wait for the worker thread."""
        with self._condition:
            self._queue = deque(self._queue, maxlen=self._max_queued_at_close)
            self._shutdown_deadline = time.monotonic() + SHUTDOWN_TIMEOUT_S
            self._condition.notify()
        self._thread.join()

    def _process_queue(self) -> None:
        while change := self._wait_for_change():
            if (variables := self._get_variables(change)) and (error_message := self._run_command(variables)):
                self._log_failure(error_message)

    def _wait_for_change(self) -> Change | None:
        with self._condition:
            self._condition.wait_for(lambda: self._queue or self._shutdown_deadline < math.inf)
            if self._shutdown_deadline < math.inf and not self._is_draining:  # The queue gets a full timeout.
                self._shutdown_deadline, self._is_draining = time.monotonic() + SHUTDOWN_TIMEOUT_S, True
            if time.monotonic() > self._shutdown_deadline:
                return None
            return self._queue.popleft() if self._queue else None

    def _run_command(self, variables: Variables) -> str | None:
        """Run the command with `variables`, and return an error message if it failed."""
        environment = {name: value for name, value in os.environ.items() if name not in EXCLUDED_VARIABLES}
        try:
            process = _start_process(self._command, environment | variables)
        except (OSError, UnicodeError) as error:
            return f"could not be started: {error}"
        deadline = time.monotonic() + self._time_limit_s
        while (remaining_s := min(deadline, self._shutdown_deadline) - time.monotonic()) > 0:
            with suppress(subprocess.TimeoutExpired):
                exit_status = process.wait(min(remaining_s, POLL_INTERVAL_S))
                return f"ended with status {exit_status}" if exit_status else None
        _kill_process_tree(process)
        if self._shutdown_deadline < deadline:
            return "was ended, as teasense is stopping"
        return f"was ended at its time limit of {self._time_limit_s:g} s"

    def _log_failure(self, error_message: str) -> None:
        self._failure_count += 1
        if time.monotonic() - self._last_warning_time >= WARNING_INTERVAL_S:
            count_text = f" It has failed {self._failure_count:,} times." * (self._failure_count > 1)
            log.warning("The %s command %s.%s", self._option, error_message, count_text)
            self._last_warning_time = time.monotonic()


def _start_process(command: str, environment: dict[str, str]) -> subprocess.Popen[bytes]:
    """Start `command` with its output on standard error, since standard output holds only decisions."""
    if sys.platform == "win32":  # /v:on expands !NAME! after the line is parsed, so a value stays text.
        arguments: str | list[str] = f'"{os.environ["COMSPEC"]}" /d /v:on /s /c "{command}"'
    else:
        arguments = ["/bin/sh", "-c", command]
    return subprocess.Popen(
        arguments, stdin=subprocess.DEVNULL, stdout=sys.__stderr__, env=environment, start_new_session=True
    )


def _kill_process_tree(process: subprocess.Popen[bytes]) -> None:
    """Terminate the shell and its descendants."""
    if sys.platform == "win32":
        with suppress(psutil.Error):
            for child in psutil.Process(process.pid).children(recursive=True):
                with suppress(psutil.Error):
                    child.kill()
        process.kill()
    else:
        with suppress(OSError):  # Raised once the process group is empty.
            os.killpg(process.pid, signal.SIGTERM)
            for _ in range(round(KILL_TIMEOUT_S / POLL_INTERVAL_S)):
                time.sleep(POLL_INTERVAL_S)
                process.poll()
                os.killpg(process.pid, 0)
            os.killpg(process.pid, signal.SIGKILL)
    with suppress(subprocess.TimeoutExpired):  # It may belong to another user, as after `exec sudo`.
        process.wait(KILL_TIMEOUT_S)


def _validate_command(command: str, time_limit_s: float) -> None:
    if not time_limit_s > 0:
        raise TeasenseError(f"the time limit must be above 0 seconds; got {time_limit_s}")
    if sys.platform == "win32" and "%TEASENSE_" in command.upper():
        raise TeasenseError("write !TEASENSE_CONTEXT!, not %TEASENSE_CONTEXT%: cmd.exe would execute it")
