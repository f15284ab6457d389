"""The network thread's part: one connection's catalog, history and live changes, as ordered updates."""

import math
import time
from collections.abc import Callable, Collection
from datetime import UTC, datetime
from typing import Any, NamedTuple

from msgspec import structs

from teasense.core.clock import DAY_S, HOUR_S
from teasense.sources.home_assistant.catalog import Catalog, Registries, build_catalog
from teasense.transport.home_assistant_client import (
    COMMAND_TIMEOUT_S,
    Client,
    CommandError,
    Connection,
    ProtocolError,
    decode_json,
)
from teasense.transport.home_assistant_messages import (
    AreaEntry,
    Attributes,
    Config,
    DeviceEntry,
    Difference,
    EntitiesEvent,
    EntityEntry,
    HistoryRow,
    State,
)

MAX_HISTORY_S = 10 * DAY_S  # The recorder's default retention.
RECORDER_COMMIT_S = 6.0  # The recorder commits every 5 s.
OVERLAP_S = 5.0  # History is read from this long before the resume time, which is on another clock.
MAX_OUTAGE_S = 300.0  # Longer than a restart of Home Assistant. More time without data is a gap.
MAX_SEED_AGE_S = HOUR_S  # Without history, a recording starts at most this long ago.
MIN_QUERY_SPAN_S, MAX_QUERY_SPAN_S, TARGET_QUERY_ROWS = 600.0, 4 * HOUR_S, 20_000
MAX_BATCH_SIZE = 500  # Changes per update, so that a backlog blocks neither calls nor shutdown.
PING_INTERVAL_S = 2.0  # Time advances only when Home Assistant answers, so a dead link is not silence.


class Change(NamedTuple):
    time: float  # On Home Assistant's clock.
    entity_id: str
    state: str


class Batch(NamedTuple):
    changes: list[Change]  # In order. They may repeat earlier ones.
    clock_offset_s: float
    until: float = -math.inf  # On the host's clock.
    is_live: bool = False


class Outage(NamedTuple):
    """There is no data from the previous batch up to `end`, on the host's clock."""

    end: float


type Update = Catalog | Batch | Outage


class SessionRunner:
    """`resume_time` is the host time up to which every change has been passed to `put_update`."""

    def __init__(
        self,
        put_update: Callable[[Update], None],
        resume_time: float,
        known_ids: Collection[str],
        is_selected: Callable[[str], bool],
    ) -> None:
        self._put_update, self._resume_time = put_update, resume_time
        self._known_ids, self._is_selected = set(known_ids), is_selected
        self._states: dict[str, State] = {}
        self._is_catalog_stale = False

    def run_session(self, client: Client, connection: Connection) -> None:
        self._client = client
        if client.call_command("get_config", Config).state != "RUNNING":  # Entities are still being added.
            raise ProtocolError("is starting")
        client.call_command("subscribe_entities", object)
        if not (message := client.receive_message(COMMAND_TIMEOUT_S)):
            raise TimeoutError
        self._states, snapshot_time = decode_json(message.event, EntitiesEvent).added, time.time()
        self._load_catalog()
        self._read_backlog(snapshot_time, connection)
        self._follow_changes(connection)

    def _load_catalog(self) -> None:
        call_command = self._client.call_command
        registries = Registries(
            call_command("config/entity_registry/list", list[EntityEntry]),
            call_command("config/device_registry/list", list[DeviceEntry]),
            call_command("config/area_registry/list", list[AreaEntry]),
        )
        self._catalog = build_catalog(self._states, registries, self._known_ids, self._is_selected)
        self._known_ids.update(self._catalog.channels)
        self._is_catalog_stale = False
        self._put_update(self._catalog)

    def _read_backlog(self, snapshot_time: float, connection: Connection) -> None:
        """Pass on the history up to `snapshot_time`, and then the current states."""
        offset_s = self._client.clock_offset_s
        binary_times = [
            self._states[entity_id].last_changed or 0
            for entity_id, entry in self._catalog.channels.items()
            if entry.entity_class.role == "binary"
        ]
        last_change_time = min(max(binary_times, default=0) + offset_s, snapshot_time)
        # Every state is created at start-up, so the oldest dates Home Assistant's own start.
        boot_time = min((state.last_changed or math.inf for state in self._states.values()), default=0)
        start, span_s = max(self._resume_time - OVERLAP_S, snapshot_time - MAX_HISTORY_S), MIN_QUERY_SPAN_S
        self._skip_to(start)
        follows_data = False
        while start < snapshot_time:
            end = min(start + span_s, snapshot_time)
            connection.closing.wait(min(end, last_change_time) + RECORDER_COMMIT_S - time.time())
            if (changes := self._query_history(start - offset_s, end - offset_s)) is None:
                break
            if not connection.is_connected:
                connection.mark_connected()
            if changes and not follows_data:  # The recorder's data begins here.
                self._skip_to(changes[0].time + offset_s)
            if follows_data := bool(changes):  # Otherwise it has not even the states at `start`.
                self._put_history(changes, start, end, boot_time + offset_s)
            growth = min(TARGET_QUERY_ROWS / (len(changes) + 1), 2)
            start, span_s = end, min(max(span_s * growth, MIN_QUERY_SPAN_S), MAX_QUERY_SPAN_S)
        # No binary channel has changed since `last_change_time`, so the current states are complete from it.
        if snapshot_time - self._resume_time > MAX_OUTAGE_S:
            self._put_update(Outage(max(last_change_time, snapshot_time - MAX_SEED_AGE_S)))
        self._put_changes(self._list_current_states(), snapshot_time)
        if not connection.is_connected:
            connection.mark_connected()

    def _query_history(self, start: float, end: float) -> list[Change] | None:
        """Return the states at `start` and the changes up to `end`, or None without a recorder."""
        try:
            history = self._client.call_command(
                "history/history_during_period",
                dict[str, list[HistoryRow]],
                start_time=datetime.fromtimestamp(start, UTC).isoformat(),
                end_time=datetime.fromtimestamp(end, UTC).isoformat(),
                entity_ids=list(self._catalog.channels),
                minimal_response=True,
                no_attributes=True,
            )
        except CommandError:
            return None
        return sorted(Change(row.time, key, row.text or "") for key, rows in history.items() for row in rows)

    def _put_history(self, changes: list[Change], start: float, end: float, boot_time: float) -> None:
        offset_s = self._client.clock_offset_s
        if start < boot_time:
            earlier = [change for change in changes if change.time + offset_s < boot_time]
            # Home Assistant may have been stopped since the last change before its start.
            has_change = bool(earlier) and earlier[-1].time + offset_s > start + 1
            self._put_changes(earlier, earlier[-1].time + offset_s if has_change else -math.inf)
            if end < boot_time:
                return
            self._skip_to(boot_time)
            changes = changes[len(earlier) :]
        self._put_changes(changes, end)

    def _skip_to(self, host_time: float) -> None:
        if host_time - self._resume_time > MAX_OUTAGE_S:
            self._put_update(Outage(host_time))
            self._resume_time = host_time

    def _list_current_states(self) -> list[Change]:
        states = ((key, self._states.get(key)) for key in self._catalog.channels | self._catalog.batteries)
        return sorted(
            Change(state.last_changed or 0, key, state.text or "") for key, state in states if state
        )

    def _put_changes(self, changes: list[Change], until: float, is_live: bool = False) -> None:
        offset_s = self._client.clock_offset_s
        while len(changes) > MAX_BATCH_SIZE:
            self._put_update(Batch(changes[:MAX_BATCH_SIZE], offset_s))
            changes = changes[MAX_BATCH_SIZE:]
        self._put_update(Batch(changes, offset_s, until, is_live))
        self._resume_time = max(self._resume_time, until)

    def _follow_changes(self, connection: Connection) -> None:
        """The changes that were buffered during the backlog precede the first pong, and belong to it."""
        client, is_live = self._client, False
        ping_time, ping_deadline, is_pong_pending = 0.0, -math.inf, False
        while not connection.closing.is_set():
            if not is_pong_pending and time.monotonic() >= ping_deadline:
                if self._is_catalog_stale:
                    self._load_catalog()
                    self._put_changes(self._list_current_states(), -math.inf, is_live)
                client.send_command("ping")
                ping_time, is_pong_pending = time.time(), True
                ping_deadline = time.monotonic() + PING_INTERVAL_S
            timeout_s = PING_INTERVAL_S if is_pong_pending else ping_deadline - time.monotonic()
            if not (message := client.receive_message(timeout_s)):
                continue
            if message.type == "pong":
                if abs(ping_time - self._resume_time) > MAX_OUTAGE_S and is_live:  # The host's clock stepped.
                    self._put_update(Outage(ping_time))
                    self._resume_time = ping_time
                    raise ProtocolError("has to be read again, since this computer's clock has stepped")
                is_live, is_pong_pending = True, False
                self._put_changes([], ping_time, is_live)
            elif message.type == "event" and (
                changes := self._apply_event(decode_json(message.event, EntitiesEvent))
            ):
                self._put_changes(changes, -math.inf, is_live)

    def _apply_event(self, event: EntitiesEvent) -> list[Change]:
        """Update the states, and return the changes of the catalog's entities."""
        self._states |= event.added
        self._is_catalog_stale |= bool(event.added)
        changed_ids = [*event.added]
        for entity_id, difference in event.changed.items():
            if state := self._states.get(entity_id):
                self._apply_attributes(state, difference)
                if difference.added.text is not None:
                    state.text, state.last_changed = difference.added.text, difference.added.last_changed
                    changed_ids.append(entity_id)
        now = time.time() - self._client.clock_offset_s
        changes = [
            Change(self._states[key].last_changed or now, key, self._states[key].text or "")
            for key in changed_ids
        ]
        changes += [Change(now, key, "unavailable") for key in event.removed if self._states.pop(key, None)]
        catalog = self._catalog
        return [c for c in changes if c.entity_id in catalog.channels or c.entity_id in catalog.batteries]

    def _apply_attributes(self, state: State, difference: Difference) -> None:
        if not (difference.added.attributes or difference.removed):
            return
        fields: dict[str, Any] = structs.asdict(difference.added.attributes or Attributes())
        updates = {name: value for name, value in fields.items() if value is not None}
        removed_names = difference.removed.attributes if difference.removed else ()
        if updates := updates | dict.fromkeys(fields.keys() & removed_names):
            state.attributes = structs.replace(state.attributes or Attributes(), **updates)
            self._is_catalog_stale = True
