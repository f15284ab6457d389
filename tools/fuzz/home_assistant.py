"""Fuzz targets for the messages of Home Assistant's WebSocket API."""

import json

import numpy as np

from teasense import Recogniser, TeasenseError
from teasense.sources.home_assistant.catalog import Registries, build_catalog
from teasense.sources.home_assistant.session import Batch, Change
from teasense.sources.home_assistant.tracker import EntityTracker
from teasense.transport.home_assistant_client import Message, ProtocolError, decode_json
from teasense.transport.home_assistant_messages import (
    AreaEntry,
    DeviceEntry,
    EntitiesEvent,
    EntityEntry,
    HistoryRow,
)
from tools.fuzz.simulated import HOME_CLOCK
from tools.fuzz.target import Target, check_decisions

_NOW = 1_700_000_000.0


def _generate_seeds() -> list[bytes]:
    attributes = {"device_class": "power", "unit_of_measurement": "W"}
    states = {"sensor.kettle": "18.5", "binary_sensor.door": "on", "person.ann": "home", "lock.a": "jammed"}
    added = {key: {"s": state, "a": attributes, "lc": _NOW - 9} for key, state in states.items()}
    return [json.dumps({"id": 1, "type": "event", "event": {"a": added}}).encode()]


def _check_event(data: bytes) -> None:
    try:
        states = decode_json(decode_json(data, Message).event, EntitiesEvent).added
    except ProtocolError:
        return
    tracker = EntityTracker(0.0, {}, {}, {})
    tracker.set_catalog(build_catalog(states, Registries()))
    changes = [Change(state.last_changed or 0, key, state.text or "") for key, state in states.items()]
    readings = tracker.convert_batch(Batch(changes, 0.0, _NOW), _NOW)
    assert (np.diff(readings.times, append=_NOW) >= 0).all()
    assert (np.isfinite(readings.values).sum(axis=1) == 1).all()


def _generate_session_seeds() -> list[bytes]:
    """A seed is one JSON document a line: the three registries, a history, and an event of differences."""
    entity = {"entity_id": "sensor.kettle", "platform": "zha", "device_id": "d", "labels": ["teasense"]}
    history = [{"s": state, "lu": _NOW - 8 + index} for index, state in enumerate(("on", "unavailable", "5"))]
    difference = {"+": {"s": "1900", "lc": _NOW - 1, "a": {"unit_of_measurement": "kW"}}, "-": {"a": ["x"]}}
    documents = (
        [entity],
        [{"id": "d", "area_id": "k", "parent_device_id": "d", "model": "plug"}],
        [{"area_id": "k", "name": "Kitchen"}],
        {"binary_sensor.door": history, "sensor.kettle": history},
        {"c": {"sensor.kettle": difference}, "r": ["lock.a"]},
    )
    return ["\n".join(map(json.dumps, documents)).encode()]


def _check_session(data: bytes) -> None:
    entities, devices, areas, history, event, *_ = *data.split(b"\n"), b"", b"", b"", b""
    try:
        registries = Registries(
            decode_json(entities, list[EntityEntry]),
            decode_json(devices, list[DeviceEntry]),
            decode_json(areas, list[AreaEntry]),
        )
        rows_by_id = decode_json(history, dict[str, list[HistoryRow]])
        differences = decode_json(event, EntitiesEvent).changed
    except ProtocolError as error:
        raise TeasenseError(str(error)) from None
    states = decode_json(decode_json(_generate_seeds()[0], Message).event, EntitiesEvent).added
    tracker = EntityTracker(_NOW - 10, {}, {}, {})
    tracker.set_catalog(build_catalog(states, registries))
    backlog = sorted(
        Change(row.time, key, row.text or "") for key, rows in rows_by_id.items() for row in rows
    )
    live = [Change(d.added.last_changed or _NOW, key, d.added.text or "") for key, d in differences.items()]
    with Recogniser() as recogniser:
        recogniser.begin(HOME_CLOCK)
        for batch in (Batch(backlog, 0.0), Batch(live, 0.0, _NOW, is_live=True)):
            check_decisions([recogniser.feed(tracker.convert_batch(batch, _NOW))])
        list(tracker.take_status_changes())
        recogniser.save()


TARGETS = {
    "home_assistant_events": Target(_generate_seeds, _check_event),
    "home_assistant_session": Target(_generate_session_seeds, _check_session),
}
