"""Formats the status, for the `status` command and the console's status line."""

from collections.abc import Mapping
from typing import Any

from teasense.console.text_layout import format_time
from teasense.core.durations import format_duration
from teasense.core.labels import UNKNOWN
from teasense.core.text_format import PREFIX_SEPARATOR, escape_controls, format_count, format_excluded

RATE_TOLERANCE = 0.02  # Channels whose rates differ by less than this fraction are listed together.


def format_status_rows(status: Mapping[str, Any]) -> list[tuple[str, str]]:
    """Return (title, text) rows. `status` has the health keys only while a daemon runs."""
    skipped = status.get("skipped", {})
    time_suffix = f", at {format_time(status['time'])}" if status["time"] else ""
    rows = {
        "Context": _format_context(status) + time_suffix,
        "Contexts": ", ".join(status["contexts"]) or "none yet",
        "Learning": "frozen: only labels change the model" if status["frozen"] else "on",
        "Source": "" if "sources" in status else _format_source(status),
        **{f"Source {name}": _format_health(source) for name, source in status.get("sources", {}).items()},
        "Channels": _format_rates(status.get("rates_hz", {})) or ", ".join(status["channels"]),
        "Dead": ", ".join(status.get("dead_channels", [])),
        "Stuck": ", ".join(status.get("stuck_channels", [])),
        "Samples": f"{status['samples']:,}",
        "Faults": _format_error_counts(status) if "gaps" in status else "",
        "Skipped": ", ".join(f"{reason}: {count:,}" for reason, count in skipped.items() if count),
        "Problem": "; ".join(_list_errors(status)),
        "Capture": status.get("capture"),
        "Page": status["url"],
        "Push URL": status.get("push_url"),
        "Profile": status["profile"]
        and status["profile"] + " (it has seen no readings)" * (not status["time"]),
    }
    alerts = [("Alert:", alert["message"]) for alert in status.get("alerts", [])]
    excluded = [("Left out:", line) for line in format_excluded(status.get("excluded", {}))]
    return alerts + [(f"{title}:", text) for title, text in rows.items() if text] + excluded


def format_status_line(status: Mapping[str, Any]) -> str:
    dead, stuck = status.get("dead_channels"), status.get("stuck_channels")
    parts = [
        *(f"ALERT: {alert['message']}" for alert in status.get("alerts", [])[:1]),
        _format_context(status) if status["connected"] else "",
        *_list_errors(status),
        _format_source(status),
        f"dead: {', '.join(dead)}" if dead else "",
        f"stuck: {', '.join(stuck)}" if stuck else "",
        "frozen" if status["frozen"] else "",
        format_count(len(status["contexts"]), "context"),
    ]
    return escape_controls(" | ".join(filter(None, parts)))


def _format_context(status: Mapping[str, Any]) -> str:
    has_confidence = status["confidence"] is not None and status["context"] != UNKNOWN
    return str(status["context"]) + (f" ({status['confidence']:.0%})" if has_confidence else "")


def _format_source(status: Mapping[str, Any]) -> str:
    if status["url"] is None:
        return "no daemon is running (`teasense run` starts one)"
    if sources := status.get("sources"):
        return "; ".join(f"{name}: {_format_state(source)}" for name, source in sources.items())
    return _format_state(status, has_location=True)


def _format_health(source: Mapping[str, Any]) -> str:
    prefix = f"; channels {source['prefix']}{PREFIX_SEPARATOR}*" if source["prefix"] else ""
    return f"{_format_state(source, has_location=True)}; {_format_error_counts(source)}{prefix}"


def _format_state(status: Mapping[str, Any], has_location: bool = False) -> str:
    state = "connected" if status["connected"] else status.get("source_fault") or "waiting for readings"
    source = status.get("source")
    return f"{source}: {state}" if has_location and source and source not in state else state


def _format_rates(rates_hz: Mapping[str, float]) -> str:
    groups: dict[float, list[str]] = {}
    for name, rate_hz in rates_hz.items():
        similar_rates = (other for other in groups if abs(other - rate_hz) <= RATE_TOLERANCE * other)
        groups.setdefault(float(f"{next(similar_rates, rate_hz):.3g}"), []).append(name)
    return "; ".join(f"{', '.join(names)} at {rate_hz:g} Hz" for rate_hz, names in groups.items())


def _format_error_counts(status: Mapping[str, Any]) -> str:
    duration = f" ({format_duration(status['gap_s'])})" if status["gaps"] else ""
    gaps = format_count(status["gaps"], "gap") + duration
    damaged = format_count(status.get("damaged_frames", 0), "damaged frame")
    return f"{gaps}, {damaged}, {format_count(status.get('reconnections', 0), 'reconnection')}"


def _list_errors(status: Mapping[str, Any]) -> list[str]:
    lost_bytes = status.get("capture_lost_bytes")
    errors = [status.get("storage_fault"), status.get("publish_fault")]
    errors.append(lost_bytes and f"the capture has lost {format_count(lost_bytes, 'byte')}")
    return list(filter(None, errors))
