import numpy as np
import pytest

from teasense import open_recording
from teasense.core.readings import MAX_CHANNELS
from teasense.formats import home_assistant_entities as reasons
from teasense.formats.home_assistant_entities import Entity, classify_entity
from teasense.sources.home_assistant.catalog import TOO_MANY, Registries, build_catalog
from teasense.transport.home_assistant_messages import AreaEntry, Attributes, DeviceEntry, EntityEntry, State


@pytest.mark.parametrize(
    ("entity", "state", "expected_value"),
    [
        (Entity("binary_sensor.hall"), "on", 1),
        (Entity("binary_sensor.sun_room_motion"), "off", 0),
        (Entity("binary_sensor.test", "occupancy"), "on", 1),
        (Entity("sensor.kettle_power"), "1800.5", 1800.5),
        (Entity("sensor.bad_feuchte", "humidity", "%"), "71", 71),
        (Entity("sensor.office_co2"), "nan", None),
        (Entity("sensor.radar_target_distance"), "unavailable", None),
        (Entity("media_player.tv"), "playing", 1),
        (Entity("media_player.tv"), "paused", 0),
        (Entity("media_player.tv"), "unavailable", 0),
        (Entity("lock.front"), "unlocked", 1),
        (Entity("lock.front"), "jammed", None),
        (Entity("person.ann"), "Work", 0),
        (Entity("person.ann"), "unknown", None),
        (Entity("cover.blind"), "opening", 1),
        (Entity("light.desk", is_requested=True), "on", 1),
    ],
)
def test_state_of_a_channel_gives_its_reading(entity, state, expected_value):
    entity_class = classify_entity(entity)
    assert (entity_class.is_channel, entity_class.parse_state(state)) == (True, expected_value)


@pytest.mark.parametrize(
    ("entity", "expected_reason"),
    [
        (Entity("binary_sensor.workday_sensor"), reasons.NOT_ACTIVITY),
        (Entity("binary_sensor.pixel_is_charging"), reasons.PHONE),
        (Entity("binary_sensor.handy", "battery_charging"), reasons.PHONE),
        (Entity("binary_sensor.hall_motion_tamper"), reasons.DIAGNOSTIC),
        (Entity("binary_sensor.hall_battery_low"), reasons.BATTERY),
        (Entity("binary_sensor.desk_context_motion"), reasons.OWN),
        (Entity("binary_sensor.desk_context"), reasons.OWN),
        (Entity("sensor.desk_context"), reasons.OWN),
        (Entity("sensor.teasense_room"), reasons.OWN),
        (Entity("sensor.radio", "power", "W", category="diagnostic"), reasons.DIAGNOSTIC),
        (Entity("sensor.home", "humidity", "%", is_service=True), reasons.NOT_ACTIVITY),
        (Entity("sensor.solar_power"), reasons.NOT_ACTIVITY),
        (Entity("sensor.kettle_power_factor"), reasons.OTHER_QUANTITY),
        (Entity("sensor.kettle_power", "energy", "kWh"), reasons.OTHER_QUANTITY),
        (Entity("light.desk", ""), reasons.ACTUATOR),
        (Entity("automation.lamp", is_requested=True), reasons.OTHER_DOMAIN),
    ],
)
def test_irrelevant_entity_is_left_out_with_its_reason(entity, expected_reason):
    entity_class = classify_entity(entity)
    assert (entity_class.is_channel, entity_class.reason) == (False, expected_reason)


def test_room_is_the_area_of_the_entity_then_its_device_then_the_parent():
    entries = [
        EntityEntry("lock.a", device_id="child", area_id="1"),
        EntityEntry("lock.b", device_id="parent"),
        EntityEntry("lock.c", device_id="child"),
    ]
    devices = [DeviceEntry("parent", area_id="2"), DeviceEntry("child", parent_device_id="parent")]
    states = {f"lock.{name}": State("locked", Attributes(device_class=[1])) for name in "abcd"}
    catalog = build_catalog(states, Registries(entries, devices, [AreaEntry("1", "A"), AreaEntry("2", "B")]))
    assert [entry.area for entry in catalog.channels.values()] == ["A", "B", "B", ""]


def test_known_and_binary_entities_take_precedence_at_the_channel_limit():
    names = [f"binary_sensor.m{i}" for i in range(MAX_CHANNELS - 1)] + ["sensor.a_power", "sensor.b_power"]
    states = dict.fromkeys(names, State("0", Attributes(unit_of_measurement="W")))
    assert build_catalog(states, Registries(), ["sensor.b_power"]).excluded == {TOO_MANY: ["sensor.a_power"]}


def test_history_export_has_numeric_and_enumerated_channels(tmp_path):
    states = {
        "sensor.kettle_power": ["0", "1800.5", "1800.5", "unavailable", "3"],
        "media_player.tv": ["playing", "paused", "idle"],
        "sensor.gate": ["open", "closed"],
        "binary_sensor.workday_sensor": ["on", "off"],
    }
    lines = [f"{key},{s},2024-03-19T12:00:0{i}Z\n" for key in states for i, s in enumerate(states[key])]
    (path := tmp_path / "history.csv").write_text("entity_id,state,last_changed\n" + "".join(lines))
    (block,) = source = open_recording(path)
    columns = zip(block.channels, block.values.T, strict=True)
    assert {c.name: (c.binary, c.rate_hz, v[np.isfinite(v)].tolist()) for c, v in columns} == {
        "sensor.kettle_power": (False, 0, [0, 1800.5, 3]),
        "media_player.tv": (True, 0, [1, 0]),
        "sensor.gate": (True, 0, [1, 0]),
    }
    assert source.metadata.non_event_counts[f"states left out ({reasons.NOT_ACTIVITY})"] == 2
