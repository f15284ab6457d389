import math

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from teasense.core.sensor_health import OFFLINE_DELAY_S
from teasense.sources.base import SensorStatus
from teasense.sources.home_assistant.catalog import Registries, build_catalog
from teasense.sources.home_assistant.session import Batch, Change
from teasense.sources.home_assistant.tracker import EntityTracker
from teasense.transport.home_assistant_messages import State

DOOR, LOCK = "binary_sensor.door", "lock.front"


def create_tracker(time=0.0, stored=None):
    tracker = EntityTracker(time, stored or {}, {}, {})
    tracker.set_catalog(build_catalog({DOOR: State(), LOCK: State()}, Registries()))
    return tracker


def convert_changes(tracker, changes, until=-math.inf, offset_s=0.0, is_live=False):
    block = tracker.convert_batch(Batch([Change(*c) for c in changes], offset_s, until, is_live), 1e6)
    rows, columns = np.nonzero(np.isfinite(block.values))
    return [
        (block.times[r], block.channels[c].name, block.values[r, c])
        for r, c in zip(rows, columns, strict=True)
    ]


@given(st.lists(st.sampled_from(["on", "off", "unavailable", "unknown", "?"]), max_size=20), st.data())
def test_overlapping_history_after_a_restart_repeats_and_loses_nothing(states, data):
    changes = [(index + 1.0, DOOR, state) for index, state in enumerate(states)]
    split = data.draw(st.integers(0, len(changes)))
    rows = convert_changes(first := create_tracker(), changes[:split])
    second = create_tracker(first.time, first.get_checkpoint())
    rows += convert_changes(second, changes[data.draw(st.integers(0, split)) :])
    assert rows == convert_changes(create_tracker(), changes)


def test_recording_begins_with_the_active_states():
    (tracker := create_tracker()).start_recording(100)
    assert convert_changes(tracker, [(5, LOCK, "unlocked"), (9, DOOR, "off")], until=200) == [(100, LOCK, 1)]


def test_quiet_home_gets_one_reading_for_its_first_decision():
    (tracker := create_tracker()).start_recording(100)
    convert_changes(tracker, [(5, LOCK, "locked"), (9, DOOR, "off")], until=200)
    assert [convert_changes(tracker, [], is_live=True) for _ in range(2)] == [[(200, DOOR, 0)], []]


def test_times_are_converted_to_the_host_clock():
    assert convert_changes(create_tracker(), [(500, DOOR, "on")], offset_s=-60) == [(440, DOOR, 1)]


def test_only_lasting_unavailability_is_offline():
    convert_changes(tracker := create_tracker(), [(10, DOOR, "unavailable")], until=20)
    assert SensorStatus(DOOR, None) in list(tracker.take_status_changes())
    convert_changes(tracker, [], until=10 + OFFLINE_DELAY_S)
    assert list(tracker.take_status_changes()) == [SensorStatus(DOOR, False)]
    assert convert_changes(tracker, [(900, DOOR, "off")]) == []
    assert list(tracker.take_status_changes()) == [SensorStatus(DOOR, True)]
