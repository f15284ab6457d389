"""The standard output sink: context changes and alerts as text, or decisions and alerts as JSON."""

import json
import logging
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from teasense.core.decisions import Decision
from teasense.core.labels import UNKNOWN
from teasense.homes.alerts.alert import Alert
from teasense.sinks.async_writer import AsyncWriter
from teasense.sinks.base import StatusCallback, StatusSnapshot

MAX_PENDING_DECISIONS = 500  # Per batch of a backlog: formatting this many times costs about the same as one.

log = logging.getLogger("teasense")


@contextmanager
def open_stdout_sink(as_json: bool) -> Iterator[StatusCallback]:
    writer = AsyncWriter(sys.stdout)
    # (decision, novelty, is_changed, is_backlog)
    pending: list[tuple[Decision, float | None, bool, bool]] = []
    last_context = None

    def handle_status(status: StatusSnapshot) -> None:
        nonlocal last_context
        if status.is_new_decision and (decision := status.decision):
            is_changed, last_context = decision.context != last_context, decision.context
            if is_changed or as_json:
                pending.append((decision, status.novelty, is_changed, status.is_backlog))
        alerts = status.alerts.changes if status.alerts else ()
        is_batching = status.is_new_decision and status.is_backlog and len(pending) < MAX_PENDING_DECISIONS
        if pending and (alerts or not is_batching):
            timestamps = status.clock.format([decision.time for decision, *_ in pending])
            for timestamp, (decision, novelty, is_changed, is_backlog) in zip(
                timestamps, pending, strict=True
            ):
                line = f"{timestamp}  {decision.context}"
                if as_json:
                    fields = {
                        "time": timestamp,
                        "context": decision.context,
                        "confidence": decision.confidence,
                        "novelty": novelty,
                    }
                    flags = {"changed": is_changed, "backlog": is_backlog or status.is_superseded}
                    line = json.dumps(fields | flags)
                writer.write(f"{line}\n", wait=is_backlog)
            pending.clear()
        for alert in alerts:
            writer.write(f"{_format_alert(alert, status, as_json)}\n", wait=status.is_backlog)
        if as_json and writer.is_pipe_closed:  # As after `| head`: the pipeline waits for this process.
            signal.raise_signal(signal.SIGTERM)

    try:
        yield handle_status
    finally:
        writer.close()
        if writer.dropped_count and not writer.is_pipe_closed:
            log.warning(
                "%s lines were dropped, as the output was not being read.", f"{writer.dropped_count:,}"
            )


def _format_alert(alert: Alert, status: StatusSnapshot, as_json: bool) -> str:
    """A JSON line also has every key of a decision's line, so that a reader of decisions can ignore it."""
    fields, decision = alert.to_json(status.clock), status.decision
    if not as_json:
        return f"{fields['time']}  {'CLEARED' if alert.is_cleared else 'ALERT'} {alert.kind}: {alert.message}"
    return json.dumps(
        {
            "time": fields.pop("time"),
            "context": decision.context if decision else UNKNOWN,
            "confidence": decision.confidence if decision else 0.0,
            "novelty": status.novelty,
            "changed": False,
            "backlog": status.is_backlog,
            "alert": fields,
        }
    )
