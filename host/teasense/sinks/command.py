"""Runs a shell command at each context change or alert. Text is passed only in its environment."""

import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from typing import NamedTuple

from teasense.sinks.base import DISCONNECT_TIMEOUT_S, UNAVAILABLE, StatusCallback, StatusSnapshot
from teasense.sinks.command_runner import CommandRunner, Variables

MAX_QUEUED_CHANGES = 16  # Fits a burst. Beyond it the oldest are dropped, so that a slow command catches up.
MAX_QUEUED_ALERTS = 1024  # Four for each sensor of the largest home.


class ContextChange(NamedTuple):
    context: str
    confidence: str = ""
    time: str = ""


@contextmanager
def open_command_sink(command: str, time_limit_s: float) -> Iterator[StatusCallback]:
    previous = ""

    def get_variables(change: ContextChange) -> Variables | None:
        nonlocal previous
        if change.context == previous:  # The changes in between were dropped.
            return None
        variables = {
            "TEASENSE_CONTEXT": change.context,
            "TEASENSE_PREVIOUS": previous,
            "TEASENSE_CONFIDENCE": change.confidence,
            "TEASENSE_TIME": change.time,
        }
        previous = change.context
        return variables

    runner = CommandRunner("--on-change", command, time_limit_s, get_variables, MAX_QUEUED_CHANGES, 1)
    with closing(runner):
        yield _create_change_detector(runner.enqueue)


@contextmanager
def open_alert_command_sink(command: str, time_limit_s: float) -> Iterator[StatusCallback]:
    def get_variables(fields: dict[str, str]) -> Variables:
        return {f"TEASENSE_ALERT_{key.upper()}": value for key, value in fields.items()}

    def handle_status(status: StatusSnapshot) -> None:
        for alert in status.alerts.actions if status.alerts else ():
            runner.enqueue(alert.to_json(status.clock))

    runner = CommandRunner(
        "--on-alert", command, time_limit_s, get_variables, MAX_QUEUED_ALERTS, MAX_QUEUED_ALERTS
    )
    with closing(runner):
        yield handle_status


def _create_change_detector(on_change: Callable[[ContextChange], None]) -> StatusCallback:
    last_context, last_connected_time, is_stale = UNAVAILABLE, time.monotonic(), False

    def handle_status(status: StatusSnapshot) -> None:
        nonlocal last_context, last_connected_time, is_stale
        if status.is_connected or status.is_backlog:
            last_connected_time = time.monotonic()
            # A home's decision holds until the next.
            is_stale &= not (status.is_new_decision or status.alerts)
        elif time.monotonic() - last_connected_time >= DISCONNECT_TIMEOUT_S:
            is_stale = True
            if last_context != UNAVAILABLE:
                on_change(ContextChange(last_context := UNAVAILABLE))
        is_actionable = status.is_connected and not (status.is_backlog or status.is_superseded or is_stale)
        if is_actionable and (decision := status.decision) and decision.context != last_context:
            last_context, timestamp = decision.context, status.clock.format([decision.time])[0]
            on_change(ContextChange(last_context, f"{decision.confidence:.3f}", timestamp))

    return handle_status
