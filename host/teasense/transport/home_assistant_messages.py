"""The parts of Home Assistant's states and registries that teasense reads."""

from typing import Annotated, Any

from msgspec import Meta, Struct, field

OWN_ATTRIBUTION = "teasense"  # Marks the states that teasense sets, and is the model of its MQTT device.

Timestamp = Annotated[float, Meta(ge=0, le=2**33)]


class Attributes(Struct, frozen=True):
    """An integration may put any JSON value in an attribute."""

    device_class: Any = None
    unit_of_measurement: Any = None
    attribution: Any = None
    restored: Any = None  # The integration does not provide the entity at present.


class State(Struct):
    """A compressed state, or the changed fields of one."""

    text: str | None = field(default=None, name="s")
    attributes: Attributes | None = field(default=None, name="a")
    last_changed: Timestamp | None = field(default=None, name="lc")


class Removal(Struct):
    attributes: list[str] = field(default_factory=list, name="a")


class Difference(Struct):
    added: State = field(default_factory=State, name="+")
    removed: Removal | None = field(default=None, name="-")


class EntitiesEvent(Struct):
    """An event of `subscribe_entities`. The first has every entity in `added`."""

    added: dict[str, State] = field(default_factory=dict, name="a")
    changed: dict[str, Difference] = field(default_factory=dict, name="c")
    removed: list[str] = field(default_factory=list, name="r")


class HistoryRow(Struct, gc=False):
    text: str | None = field(name="s")
    time: Timestamp = field(name="lu")


class Config(Struct):
    state: str = "RUNNING"


class EntityEntry(Struct):
    entity_id: str
    unique_id: Any = None
    platform: str | None = None
    entity_category: str | None = None
    device_id: str | None = None
    area_id: str | None = None
    labels: list[str] = field(default_factory=list)


class DeviceEntry(Struct):
    id: str
    area_id: str | None = None
    parent_device_id: str | None = None
    entry_type: str | None = None
    model: Any = None


class AreaEntry(Struct):
    area_id: str
    name: str
