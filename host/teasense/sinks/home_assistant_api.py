"""Publishes teasense's entities through Home Assistant's REST API, which needs no broker."""

import logging
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from functools import lru_cache
from time import monotonic
from typing import Any

from teasense.core.labels import UNKNOWN
from teasense.sinks.base import UNAVAILABLE, StatusCallback, StatusSnapshot
from teasense.sinks.entity_states import (
    NO_VALUE,
    SENSOR_ATTRIBUTES,
    DecisionFilter,
    MeasurementThrottle,
    describe_alerts,
    describe_movement,
    get_context_key,
    normalise_device_name,
)
from teasense.sinks.home_assistant_helpers import TeachingHelpers
from teasense.sinks.home_assistant_writer import EntityState, StateWriter
from teasense.sinks.teaching import LabelPresent, Teacher
from teasense.transport.home_assistant_client import (
    Client,
    Connection,
)
from teasense.transport.home_assistant_messages import OWN_ATTRIBUTION
from teasense.transport.home_assistant_server import Server
from teasense.transport.mqtt.topics import to_slug

MAX_SLUG_LENGTH = 100  # Two fit in an entity id.

log = logging.getLogger("teasense")


@contextmanager
def open_api_sink(
    server: Server, name: str | None, label_present: LabelPresent, is_source: bool
) -> Iterator[StatusCallback]:
    """If `server` `is_source` too, the source reports connection errors, and logs in first."""
    title = f"teasense {normalise_device_name(name)}".strip()
    builder, writer = StateBuilder(title), StateWriter(server)
    teacher = Teacher(label_present)
    helpers = TeachingHelpers(f"{title} teach", teacher.enqueue)
    is_started = False

    def run_session(client: Client) -> None:
        writer.rewrite_states()  # They do not survive a restart of Home Assistant.
        connection.mark_connected()
        helpers.follow_changes(client, connection.closing)

    def handle_status(status: StatusSnapshot) -> str | None:
        nonlocal is_started
        if not is_started and (status.is_connected or not is_source):
            is_started = True
            connection.start()
        teacher.handle_status(status)
        helpers.contexts = status.contexts
        if not status.is_superseded:
            writer.set_states(builder.build_states(status))
        return (None if is_source else connection.error) or writer.error

    connection = Connection(server, run_session, logs_errors=not is_source)
    log.info("Publishing in Home Assistant, as sensor.%s_context.", builder.prefix)
    with closing(teacher), closing(connection), closing(writer):
        yield handle_status


class StateBuilder:
    def __init__(self, title: str) -> None:
        self._title, self.prefix = title, to_slug(title)[:MAX_SLUG_LENGTH].rstrip("_")
        self._decisions, self._measurements = DecisionFilter(), MeasurementThrottle()
        self._context: str | None = None

    def build_states(self, status: StatusSnapshot) -> dict[str, EntityState]:
        """Return the states by entity id, with the context after the values that an automation may read."""
        decision = self._decisions.select_decision(status)
        previous_context, self._context = self._context, decision.context if decision else None
        texts = dict.fromkeys(("novelty", "confidence"), UNAVAILABLE)
        extra_attributes: dict[str, dict[str, Any]] = {"context": {"options": [UNKNOWN, *status.contexts]}}
        if decision:
            is_changed = decision.context != previous_context
            self._measurements.update_texts(decision, status.novelty, monotonic(), is_changed)
            texts |= self._measurements.texts
        if alerts := status.alerts:
            extra_attributes["alert"] = describe_alerts(status)
            home_texts = describe_movement(alerts) | {"alert": extra_attributes["alert"]["kind"]}
            is_available = status.has_valid_alerts
            texts |= home_texts if is_available else dict.fromkeys(home_texts, UNAVAILABLE)
            if not is_available:
                del extra_attributes["alert"]
        texts["context"] = self._context or UNAVAILABLE
        states = {
            f"sensor.{self.prefix}_{name}": self._create_state(
                UNKNOWN if text == NO_VALUE else text,
                name.replace("_", " "),
                SENSOR_ATTRIBUTES[name] | extra_attributes.get(name, {}),
            )
            for name, text in texts.items()
        }
        for context, slug in _assign_slugs(status.contexts).items():
            text = UNAVAILABLE if not decision else "on" if context == decision.context else "off"
            entity_id = f"binary_sensor.{self.prefix}_context_{slug}"
            states[entity_id] = self._create_state(text, f"context {context}", {})
        return states

    def _create_state(self, text: str, name: str, attributes: dict[str, Any]) -> EntityState:
        common = {"friendly_name": f"{self._title} {name}", "attribution": OWN_ATTRIBUTION}
        return EntityState(text, attributes | common)


@lru_cache(maxsize=1)
def _assign_slugs(contexts: Sequence[str]) -> dict[str, str]:
    """A context whose slug is empty or is taken by an earlier one gets its key appended."""
    slugs, counts = {}, Counter([""])
    for context in contexts:
        slug = to_slug(context)[:MAX_SLUG_LENGTH].rstrip("_")
        slugs[context] = f"{slug}_{get_context_key(context)}".lstrip("_") if counts[slug] else slug
        counts[slug] += 1
    return slugs
