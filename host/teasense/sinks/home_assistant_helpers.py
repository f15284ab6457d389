"""A dropdown and a text helper in Home Assistant, through which the user teaches without a broker."""

import logging
import threading
from collections.abc import Callable
from typing import Any

from msgspec import Struct

from teasense.core.labels import MAX_NAME_LENGTH
from teasense.sinks.entity_states import NO_SELECTION
from teasense.transport.home_assistant_client import Client, CommandError, decode_json
from teasense.transport.home_assistant_messages import EntitiesEvent, EntityEntry

POLL_TIMEOUT_S = 1.0  # How long a new context may take to become an option.
_SELECT, _TEXT = "input_select", "input_text"
# With `initial`, a helper does not restore its last state, which would be taught again.
_CREATION_FIELDS: dict[str, dict[str, Any]] = {
    _SELECT: {"options": [NO_SELECTION], "initial": NO_SELECTION},
    _TEXT: {"min": 0, "max": MAX_NAME_LENGTH, "initial": ""},
}

log = logging.getLogger("teasense")


class _Item(Struct):
    id: str
    name: str


class TeachingHelpers:
    """Both helpers are called `name`, and are created if absent. Each is reset after it is used."""

    def __init__(self, name: str, on_name: Callable[[str], None]) -> None:
        self.contexts: tuple[str, ...] = ()
        self._name, self._on_name, self._has_warned = name, on_name, False

    def follow_changes(self, client: Client, closing: threading.Event) -> None:
        """Run until `closing` is set, or raise when the connection ends."""
        entity_ids, sent_contexts = self._find_helpers(client), None
        if entity_ids:
            client.call_command("subscribe_entities", object, entity_ids=list(entity_ids.values()))
        while not closing.is_set():
            if _SELECT in entity_ids and sent_contexts != (contexts := self.contexts):
                _call_service(client, entity_ids[_SELECT], "set_options", options=[NO_SELECTION, *contexts])
                sent_contexts = contexts
            if (message := client.receive_message(POLL_TIMEOUT_S)) and message.type == "event":
                for entity_id, difference in decode_json(message.event, EntitiesEvent).changed.items():
                    self._handle_state(client, entity_id, difference.added.text)

    def _handle_state(self, client: Client, entity_id: str, text: str | None) -> None:
        if text in (None, "", NO_SELECTION, "unknown", "unavailable"):
            return
        self._on_name(str(text))
        if entity_id.startswith(_SELECT):
            _call_service(client, entity_id, "select_first")
        else:
            _call_service(client, entity_id, "set_value", value="")

    def _find_helpers(self, client: Client) -> dict[str, str]:
        """Return the entity ids by domain. The user may have changed them."""
        item_ids = {}
        for domain, fields in _CREATION_FIELDS.items():
            try:
                items = [
                    i for i in client.call_command(f"{domain}/list", list[_Item]) if i.name == self._name
                ]
                items = items or [client.call_command(f"{domain}/create", _Item, name=self._name, **fields)]
                item_ids[domain] = items[0].id
            except CommandError as error:
                if not self._has_warned and error.code != "unauthorized":  # The state writer reports that.
                    log.warning("There is no helper for teaching: Home Assistant %s.", error)
                self._has_warned = True
        return {
            entry.platform: entry.entity_id
            for entry in client.call_command("config/entity_registry/list", list[EntityEntry])
            if entry.platform and entry.platform in item_ids and item_ids[entry.platform] == entry.unique_id
        }


def _call_service(client: Client, entity_id: str, service: str, **data: Any) -> None:
    domain, target = entity_id.partition(".")[0], {"entity_id": entity_id}
    client.send_command("call_service", domain=domain, service=service, target=target, service_data=data)
