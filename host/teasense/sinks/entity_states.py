"""The states of teasense's entities, which the MQTT sink and the Home Assistant API sink share."""

import hashlib
import math
from datetime import UTC, datetime
from typing import Any

from teasense.core.decisions import Decision
from teasense.core.errors import TeasenseError
from teasense.core.labels import UNKNOWN
from teasense.homes.alerts.alert import KINDS
from teasense.sinks.base import AlertStatus, StatusSnapshot

NO_VALUE = "None"  # The MQTT payload that makes a sensor `unknown`.
NO_ALERT = "ok"
NO_SELECTION = "-"  # No context's name begins with this.
MAX_LISTED_ALERTS = 40  # Home Assistant does not record attributes of over 16 KiB.
MAX_TEXT_LENGTH = 200  # Of a topic prefix, a device name or a room. Home Assistant's limit is 255.
# Each value adds a database row, so within a context only a large change is sent, once a minute.
MEASUREMENT_INTERVAL_S = 60
MIN_STEPS = {"novelty": 0.05, "confidence": 5}

SENSOR_ATTRIBUTES: dict[str, dict[str, Any]] = {
    "context": {"device_class": "enum", "icon": "mdi:tea"},
    "confidence": {"unit_of_measurement": "%", "icon": "mdi:gauge"},
    "novelty": {"state_class": "measurement", "icon": "mdi:radar"},
    "alert": {"device_class": "enum", "options": [NO_ALERT, *KINDS], "icon": "mdi:alert"},
    "room": {"icon": "mdi:floor-plan"},
    "last_movement": {"device_class": "timestamp", "icon": "mdi:motion-sensor"},
}


class DecisionFilter:
    """Selects the decision that describes the present."""

    def __init__(self) -> None:
        self._has_decision = False  # Whether one was made since the source connected.

    def select_decision(self, status: StatusSnapshot) -> Decision | None:
        """A home's decision holds until the next, which may be a minute away."""
        self._has_decision = status.is_connected and (self._has_decision or status.is_new_decision)
        if status.is_backlog or not status.is_connected:
            return None
        if status.alerts:
            return status.decision or Decision(math.nan, UNKNOWN, 0.0)
        return status.decision if self._has_decision else None


class MeasurementThrottle:
    def __init__(self) -> None:
        self.texts: dict[str, str] = {}  # The values to show, by sensor.
        self._times: dict[str, float] = {}

    def update_texts(self, decision: Decision, novelty: float | None, now: float, is_forced: bool) -> None:
        """Take a value if `is_forced`, or if it is due and has moved by its minimum step."""
        novelty_text = NO_VALUE if novelty is None else f"{novelty:.2f}"
        for name, text in (("novelty", novelty_text), ("confidence", str(round(100 * decision.confidence)))):
            previous = self.texts.get(name, NO_VALUE)
            if not is_forced and NO_VALUE not in (previous, text):
                is_due = now - self._times[name] >= MEASUREMENT_INTERVAL_S
                if not is_due or round(abs(float(text) - float(previous)), 2) < MIN_STEPS[name]:
                    continue
            self.texts[name], self._times[name] = text, now


def describe_alerts(status: StatusSnapshot) -> dict[str, Any]:
    """Return the first alert's `kind`, `message` and `time`, and all under `alerts`."""
    active = status.alerts.active if status.alerts else ()
    listed = [alert.to_json(status.clock) for alert in active[:MAX_LISTED_ALERTS]]
    first = {key: listed[0][key] if listed else "" for key in ("kind", "message", "time")}
    return first | {"kind": first["kind"] or NO_ALERT, "alerts": listed}


def describe_movement(alerts: AlertStatus) -> dict[str, str]:
    """Return the states of `room` and `last_movement`. The time is rounded down to the minute."""
    if not alerts.movement:
        return {"room": NO_VALUE, "last_movement": NO_VALUE}
    time = alerts.movement.time // MEASUREMENT_INTERVAL_S * MEASUREMENT_INTERVAL_S
    return {
        "room": alerts.movement.room[:MAX_TEXT_LENGTH] or NO_VALUE,
        "last_movement": datetime.fromtimestamp(time, UTC).isoformat(),
    }


def get_context_key(context: str) -> str:
    """Return hexadecimal digits that stand for `context` in a topic, an id or a template."""
    return hashlib.sha256(context.encode()).hexdigest()[:12]


def normalise_device_name(name: str | None) -> str:
    if len(name := " ".join((name or "").split())) > MAX_TEXT_LENGTH:
        raise TeasenseError(f"--name has at most {MAX_TEXT_LENGTH} characters")
    return name
