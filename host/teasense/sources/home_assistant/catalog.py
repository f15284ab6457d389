"""Selects the entities that become channels, from Home Assistant's states and registries."""

import re
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from teasense.core.readings import MAX_CHANNELS
from teasense.core.text_format import escape_controls
from teasense.formats.home_assistant_entities import Entity, EntityClass, classify_entity
from teasense.sources.base import NOT_SELECTED
from teasense.transport.home_assistant_messages import (
    OWN_ATTRIBUTION,
    AreaEntry,
    Attributes,
    DeviceEntry,
    EntityEntry,
    State,
)

INCLUDE_LABEL = "teasense"
MAX_UNIT_LENGTH = 20
NOT_PROVIDED = "not provided by its integration at present"
TOO_MANY = f"over the limit of {MAX_CHANNELS} channels"
_ENTITY_ID = re.compile(r"[a-z0-9_]{1,64}\.[a-z0-9_]{1,255}")
_NO_DEVICE = DeviceEntry("")


class CatalogEntry(NamedTuple):
    entity_class: EntityClass
    unit: str
    area: str
    device_id: str | None


@dataclass(frozen=True)
class Catalog:
    channels: dict[str, CatalogEntry]  # By entity id, as is `batteries`.
    batteries: dict[str, CatalogEntry]  # Only those of the channels' devices.
    excluded: dict[str, list[str]]  # Entity ids, by reason.


class Registries(NamedTuple):
    entities: Iterable[EntityEntry] = ()
    devices: Iterable[DeviceEntry] = ()
    areas: Iterable[AreaEntry] = ()


def build_catalog(
    states: Mapping[str, State],
    registries: Registries,
    known_ids: Collection[str] = (),
    is_selected: Callable[[str], bool] = lambda _: True,
) -> Catalog:
    """Past `MAX_CHANNELS`, `known_ids` take precedence, then binary sensors, then other binary channels."""
    entries = {entry.entity_id: entry for entry in registries.entities}
    devices = {device.id: device for device in registries.devices}
    areas = {area.area_id: area.name for area in registries.areas}
    candidates: dict[str, CatalogEntry] = {}
    batteries: dict[str, CatalogEntry] = {}
    excluded: dict[str, list[str]] = {}
    for entity_id in sorted(filter(_ENTITY_ID.fullmatch, states)):
        attributes = states[entity_id].attributes or Attributes()
        entry = entries.get(entity_id) or EntityEntry(entity_id)
        device = devices.get(entry.device_id or "", _NO_DEVICE)
        entity = _describe_entity(entry, device, attributes)
        entity_class = classify_entity(entity)
        parent = devices.get(device.parent_device_id or "", _NO_DEVICE)
        area = areas.get(entry.area_id or device.area_id or parent.area_id or "", "")
        item = CatalogEntry(entity_class, entity.unit, area, entry.device_id)
        if entity_class.role == "battery":
            batteries[entity_id] = item
        if not entity_class.is_channel:
            excluded.setdefault(entity_class.reason, []).append(entity_id)
        elif not is_selected(entity_id):
            excluded.setdefault(NOT_SELECTED, []).append(entity_id)
        elif attributes.restored and entity_id not in known_ids:
            excluded.setdefault(NOT_PROVIDED, []).append(entity_id)
        else:
            candidates[entity_id] = item

    def get_priority(entity_id: str) -> tuple[bool, bool, bool]:
        is_numeric = candidates[entity_id].entity_class.role == "numeric"
        return entity_id not in known_ids, not entity_id.startswith("binary_sensor."), is_numeric

    ranked = sorted(candidates, key=get_priority)
    if ranked[MAX_CHANNELS:]:
        excluded[TOO_MANY] = ranked[MAX_CHANNELS:]
    channels = {entity_id: candidates[entity_id] for entity_id in sorted(ranked[:MAX_CHANNELS])}
    device_ids = {item.device_id for item in channels.values() if item.device_id}
    return Catalog(channels, {k: v for k, v in batteries.items() if v.device_id in device_ids}, excluded)


def _describe_entity(entry: EntityEntry, device: DeviceEntry, attributes: Attributes) -> Entity:
    device_class, unit = attributes.device_class, attributes.unit_of_measurement
    is_own = OWN_ATTRIBUTION in (attributes.attribution, device.model)
    return Entity(
        entry.entity_id,
        device_class if isinstance(device_class, str) else "",
        escape_controls(unit[:MAX_UNIT_LENGTH]) if isinstance(unit, str) else "",
        entry.entity_category or "",
        "teasense" if is_own else entry.platform or "",
        is_service=device.entry_type == "service",
        is_requested=INCLUDE_LABEL in entry.labels,
    )
