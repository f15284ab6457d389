import json
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from teasense import TeasenseError
from teasense.core.readings import MAX_CHANNELS
from teasense.sources.base import SensorStatus
from teasense.sources.mqtt import message_decoder
from teasense.sources.mqtt.message_decoder import MessageDecoder
from teasense.transport.mqtt.topics import Topics

MOTION = b'{"occupancy": true}'
HALL = "binary_sensor.hall_occupancy"
STATESTREAM_TOPIC = "ha/binary_sensor/hall_occupancy/state"
seeded = settings(derandomize=True, deadline=None, database=None, max_examples=150)


@pytest.fixture
def decoder():
    return MessageDecoder(Topics())


def test_each_property_decodes_to_a_sensor(decoder):
    payload = b'{"contact": false, "vibration": true, "battery_low": true, "tamper": true, "battery": 1}'
    assert decoder.decode_message("zigbee2mqtt/Küche/Back door", payload) == [
        ("binary_sensor.kuche_back_door_contact", True),
        ("binary_sensor.kuche_back_door_vibration", True),
    ]


@pytest.mark.parametrize(
    ("topic", "payload"),
    [
        *(
            (f"zigbee2mqtt/{suffix}", MOTION)
            for suffix in ("bridge/event", "a/set", "a/get", "a/b/availability")
        ),
        ("zigbee2mqtt/a/set/occupancy", b"true"),
        ("zigbee2mqtt/bridge/devices", b"[" * 10**6),
        ("zigbee2mqtt/a", b'{"update_available": true, "motion_indicator": true, "occupancy": null}'),
        ("zigbee2mqtt/a", b'{"state": "ON", "update": {"occupancy": true}, "presence": 1}'),
        ("zigbee2mqtt/a/action", b"single"),
        ("zigbee2mqtt/a", b""),
        ("ha/binary_sensor/door_battery_low/state", b"on"),
        ("ha/binary_sensor/door_tamper_2/state", b"on"),
        ("ha/binary_sensor/door/state", b"unavailable"),
        ("ha/binary_sensor/door/state", b'"unknown"'),
        ("ha/binary_sensor/door/config", MOTION),
        ("ha/light/door/state", b"on"),
        ("teasense/binary_sensor/home/state", b"on"),
        ("ha/sensor/teasense_home_context/state", b"on"),
        ("zigbee2mqtt/0a1b/context", MOTION),
    ],
    ids=lambda value: repr(value[:40]),
)
def test_non_sensor_messages_are_ignored(decoder, topic, payload):
    assert (decoder.decode_message(topic, payload), decoder.sensors, decoder.skipped) == ([], {}, {})


@pytest.mark.parametrize(
    ("topic", "payload", "expected"),
    [
        ("zigbee2mqtt/a", b'{"occupancy_alarm_1": true}', ("binary_sensor.a_occupancy_alarm_1", 1)),
        ("zigbee2mqtt/a", b'{"contact_alarm_1": false}', ("binary_sensor.a_contact_alarm_1", 1)),
        ("zigbee2mqtt/a", b'{"presence_state": "sensor_close"}', ("binary_sensor.a_presence_state", 1)),
        ("zigbee2mqtt/a", b'{"motion_state": "none", "moving": true}', ("binary_sensor.a_moving", 1)),
        ("zigbee2mqtt/a", b'{"lock_state": "unlocked"}', ("lock.a", 1)),
        ("zigbee2mqtt/a", b'{"power": 0, "detection_distance": 4}', ("sensor.a_power", 0)),
        ("zigbee2mqtt/a", b'{"power": NaN, "co2": 1e99, "power_l2": 7}', ("sensor.a_power_l2", 7)),
        ("zigbee2mqtt/a/humidity", b"51.5", ("sensor.a_humidity", 51.5)),
        ("ha/sensor/a_illuminance/state", b'"120"', ("sensor.a_illuminance", 120)),
        ("ha/media_player/tv/state", b"playing", ("media_player.tv", 1)),
    ],
)
def test_numeric_and_enumerated_values_are_read_once(decoder, topic, payload, expected):
    assert decoder.decode_message(topic, payload) + decoder.decode_message(topic, payload) == [expected]


def test_excluded_sensors_have_reasons(decoder):
    decoder.decode_message("zigbee2mqtt/blind", b'{"moving": true, "position": 4}')
    decoder.decode_message("zigbee2mqtt/outdoor", b'{"humidity": 80}')
    decoder.decode_message("ha/binary_sensor/workday_sensor/state", b"on")
    assert not decoder.sensors
    assert decoder.get_excluded_sensors() == {
        "blind_moving": "a motor's movement",
        "blind_position": "not a known sensor property",
        "outdoor_humidity": "not the resident's activity",
        "binary_sensor.workday_sensor": "not the resident's activity",
    }


def test_statestream_reports_sensor_health(decoder):
    decoder.decode_message(STATESTREAM_TOPIC, b"off")
    decoder.decode_message("ha/sensor/hall_battery/state", b"5")
    decoder.decode_message(STATESTREAM_TOPIC, b"unavailable")
    assert [*decoder.health.take_status_changes(0)] == [SensorStatus(HALL, None, True)]
    assert [*decoder.health.take_status_changes(600)] == [SensorStatus(HALL, False, True)]
    decoder.decode_message("ha/sensor/hall_battery/state", b"100")
    decoder.decode_message(STATESTREAM_TOPIC, b"off")
    assert [*decoder.health.take_status_changes(601)] == [SensorStatus(HALL, True, False)]


@pytest.mark.parametrize("payload", [b"on", b'"on"', b"ON\n"])
def test_states_may_be_quoted_or_bare(decoder, payload):
    assert decoder.decode_message(STATESTREAM_TOPIC, payload) == [(HALL, True)]


def test_known_sensors_bypass_the_filters():
    known_sensors = ["light.desk", "binary_sensor.door_tamper"]
    decoder = MessageDecoder(Topics(), known_sensors)
    assert "+/light/+/state" in Topics().get_filters(known_sensors)
    events = decoder.decode_message("ha/light/desk/state", b"on") + decoder.decode_message(
        "zigbee2mqtt/door", b'{"tamper":true}'
    )
    assert events == [(name, True) for name in known_sensors]


def test_delayed_duplicate_is_not_an_event(decoder):
    messages = [("zigbee2mqtt/hall", MOTION), ("zigbee2mqtt/hall/occupancy", b"true")]
    messages += [
        ("zigbee2mqtt/hall", b'{"occupancy": false}'),
        (STATESTREAM_TOPIC, b"on"),
        (STATESTREAM_TOPIC, b"off"),
    ]
    assert [event for message in messages for event in decoder.decode_message(*message)] == [
        (HALL, True),
        (HALL, False),
    ]


def test_colliding_device_names_produce_one_event(decoder):
    messages = [("zigbee2mqtt/a b", b'{"occupancy": false}'), ("zigbee2mqtt/a/b", MOTION)] * 3
    assert sum(len(decoder.decode_message(*message)) for message in messages) == 1


@pytest.mark.parametrize(
    ("path", "expected_filter", "topic", "name"),
    [
        ("home/z2m/", "home/z2m/#", "home/z2m/up/hall", "up_hall_occupancy"),
        ("zigbee2mqtt/up", "zigbee2mqtt/up/#", "zigbee2mqtt/up/hall", "up_hall_occupancy"),
        ("z2m/+/hall", "z2m/+/hall", "z2m/up/hall", "up_hall_occupancy"),
        ("#", "#", "zigbee2mqtt_2/hall", "hall_occupancy"),
    ],
)
def test_topic_path_does_not_change_sensor_names(path, expected_filter, topic, name):
    assert Topics(path).get_filters() == [expected_filter]
    assert MessageDecoder(Topics(path)).decode_message(topic, MOTION) == [(f"binary_sensor.{name}", True)]


@pytest.mark.parametrize("path", ["a/#/b", "a#", "a+/b", "a\0"])
def test_invalid_topic_path_is_rejected(path):
    with pytest.raises(TeasenseError, match="is no topic"):
        Topics(path)


@pytest.mark.parametrize(
    ("topic", "payload", "cause"),
    [
        ("zigbee2mqtt/a", b'{"occupancy": true, "x": "' + b"x" * 70_000 + b'"}', message_decoder.TOO_LARGE),
        ("zigbee2mqtt/a", b'{"a":' * 5000, message_decoder.TOO_LARGE),
        ("zigbee2mqtt/" + "a" * 600, MOTION, message_decoder.TOO_LARGE),
        ("zigbee2mqtt/a", b'{"occupancy": tr', message_decoder.UNREADABLE),
        ("zigbee2mqtt/a", b'{"a": ' + b"9" * 9000 + b"}", message_decoder.UNREADABLE),
        (STATESTREAM_TOPIC, b"\xff\xfe", message_decoder.UNREADABLE),
        (STATESTREAM_TOPIC, b"maybe", message_decoder.INVALID_STATE),
    ],
    ids=range(7),
)
def test_invalid_messages_are_counted(decoder, topic, payload, cause):
    assert (decoder.decode_message(topic, payload), decoder.sensors, decoder.skipped) == ([], {}, {cause: 1})


def test_sensors_over_the_limit_are_skipped(decoder):
    for index in range(3000):
        decoder.decode_message(f"zigbee2mqtt/{index}", MOTION, retained=True)
    assert decoder.skipped == {message_decoder.TOO_MANY_SENSORS: 3000 - MAX_CHANNELS}
    assert decoder.decode_message("zigbee2mqtt/0", b'{"occupancy": false}') == [
        ("binary_sensor.0_occupancy", False)
    ]


def test_offline_bridge_is_an_outage_only_without_other_sensors(decoder):
    decoder.decode_message("zigbee2mqtt/bridge/state", b'{"state":"offline"}', retained=True)
    decoder.decode_message(STATESTREAM_TOPIC, b"on", retained=True)
    decoder.decode_message("zigbee2mqtt/hall", MOTION, retained=True)
    assert decoder.is_offline
    decoder.decode_message("ha/binary_sensor/door/state", b"off")
    assert not decoder.is_offline


@seeded
@given(st.lists(st.tuples(st.integers(0, 3), st.sampled_from([True, False, None]), st.booleans())))
def test_both_formats_emit_only_live_changes(reports):
    zigbee, statestream, latest = MessageDecoder(Topics()), MessageDecoder(Topics()), {}
    for index, is_on, retained in reports:
        name = f"door_{index}_contact"
        changed = is_on is not None and is_on != latest.get(name, False) and not retained
        expected = [(f"binary_sensor.{name}", is_on)] * changed
        payload = json.dumps({"contact": None if is_on is None else not is_on, "battery": 90}).encode()
        state = {True: b"on", False: b"off", None: b"unavailable"}[is_on]
        assert zigbee.decode_message(f"zigbee2mqtt/Door/{index}", payload, retained) == expected
        assert statestream.decode_message(f"a/b/binary_sensor/{name}/state", state, retained) == expected
        latest |= {} if is_on is None else {name: is_on}


texts = st.text() | st.sampled_from(["<script>", '"; rm x', "a/#", "\x1b[2J\n", "occupancy", "contact"])
values = st.recursive(
    st.booleans() | st.none() | texts, lambda inner: st.dictionaries(texts, inner, max_size=3)
)
payloads = st.binary() | st.sampled_from([b"on", b"true", MOTION]) | values.map(json.dumps).map(str.encode)


@seeded
@given(st.sampled_from(["{}", "zigbee2mqtt/{}", "ha/binary_sensor/{}/state"]), texts, payloads)
def test_decoding_arbitrary_messages_is_idempotent(topic_template, name, payload):
    decoder = MessageDecoder(Topics())
    events = decoder.decode_message(topic_template.format(name), payload)
    assert events == [(sensor, is_on) for sensor, is_on in decoder.sensors.items() if is_on]
    assert all(re.fullmatch(r"binary_sensor\.\w+", sensor) for sensor in decoder.sensors)
    assert decoder.decode_message(topic_template.format(name), payload) == []
