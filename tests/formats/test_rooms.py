"""Room maps, and the rooms that are inferred without one."""

import numpy as np
import pytest

from simulation import run_teasense
from teasense import TeasenseError
from teasense.formats.registry import open_recording
from teasense.formats.rooms import assign_rooms, read_rooms
from teasense.sources.growing_log import GrowingLog


def simulate_resident(room_count=5, sensors_per_room=4, event_count=5000):
    """Return (times, sensor indices, is_on) for a resident who changes room about every 10 events."""
    rng = np.random.default_rng(0)
    stay_indices = np.cumsum(rng.random(event_count) < 0.1)
    room = rng.integers(room_count, size=stay_indices[-1] + 1)[stay_indices]
    sensors = room * sensors_per_room + rng.integers(sensors_per_room, size=event_count)
    return np.cumsum(rng.exponential(8, event_count)), sensors, np.ones(event_count, bool)


@pytest.mark.parametrize(
    "text",
    [
        "sensor,room\nM1,Living room\nM2,Living room\n",
        "Our flat\n\nRoom;Sensor;Note\r\n Living room ; m1;\r\n;;\r\nLIVING ROOM;M2;by the door\r\n;M3;\r\n",
        "M1,Living room\nM2,Living room",
    ],
)
def test_room_map_reads_in_every_dialect(tmp_path, text):
    (tmp_path / "rooms.csv").write_text(text, newline="")
    assert read_rooms(tmp_path / "rooms.csv") == {"m1": "Living room", "m2": "Living room"}


def test_sensor_in_two_rooms_is_rejected(tmp_path):
    (tmp_path / "rooms.csv").write_text("sensor,room\nM1,Hall\nm1,Den\n")
    with pytest.raises(TeasenseError, match="line 3: 'm1' is in both 'Hall' and 'Den'"):
        read_rooms(tmp_path / "rooms.csv")


def test_consecutively_triggered_sensors_share_a_room():
    rooms = assign_rooms([f"M{n}" for n in range(20)], [""] * 20, *simulate_resident())
    assert rooms == [f"near M{n // 4 * 4}" for n in range(20)]


def test_unmapped_sensor_joins_the_room_of_correlated_sensors():
    expected = [f"room {n // 4}" for n in range(20)]
    mapped_rooms = [room if n % 4 else "" for n, room in enumerate(expected)]
    assert assign_rooms([f"M{n}" for n in range(20)], mapped_rooms, *simulate_resident()) == expected


def test_long_active_sensor_is_not_assigned_to_the_next_room():
    day = [(5, 0, True), (3600, 0, False), (5, 1, True), (5, 1, False), (5, 2, True), (5, 2, False)]
    steps, sensors, is_on = map(np.array, zip(*day * 20, strict=True))
    seat_room, *other_rooms = assign_rooms(["S", "A", "B"], [""] * 3, np.cumsum(steps), sensors, is_on)
    assert seat_room not in other_rooms


def test_room_is_inferred_from_the_sensor_name():
    names = ["binary_sensor.living_room_motion", "Sofa_Living", "bedroom_2_motion", "BedroomDoor", "x_motion"]
    rooms = assign_rooms(names, [""] * 5, np.arange(5) * 1000.0, np.arange(5), np.ones(5, bool))
    assert rooms == ["Living room", "Living room", "Bedroom 2", "Bedroom", "near x_motion"]


def test_printed_inferred_rooms_parse_as_a_room_map(tmp_path):
    (tmp_path / "log.txt").write_text("2024-03-19 12:00:00 HallDoor ON\n2024-03-19 13:00:00 M2 ON\n")
    (tmp_path / "part.csv").write_text("sensor,room\nhalldoor,Porch\n")
    stderr = run_teasense("inspect", "log.txt", "--rooms", "part.csv", cwd=tmp_path).stderr
    assert "no room is given for M2" in stderr
    (tmp_path / "rooms.csv").write_text(stderr)
    source = open_recording(tmp_path / "log.txt", rooms=tmp_path / "rooms.csv")
    assert ([channel.room for channel in source.channels], source.metadata.inferred_room_sensors) == (
        ["Porch", "near M2"],
        [],
    )


def test_followed_log_matches_rooms_after_unicode_normalisation(tmp_path):
    (tmp_path / "rooms.csv").write_text("sensor,room\nT\u00fcr,Hall\n", "utf-8")
    log = GrowingLog(tmp_path / "log.txt", tmp_path / "rooms.csv")
    (tmp_path / "log.txt").write_text("2024-03-19 12:00:00 Tu\u0308r ON\n", "utf-8")
    log.poll()
    log.close()
    assert [channel.room for channel in log.channels] == ["Hall"]
