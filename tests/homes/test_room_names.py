"""Room and sensor names: one spelling per room, no terminal escape and no spreadsheet formula."""

import json
from dataclasses import replace

import pytest

from home_simulation import simulate_event_log
from simulation import run_teasense
from teasense import Channel, Clock, EventLog, Readings, Routine, RoutineTracker, TeasenseError, discover
from teasense.formats.registry import open_recording
from teasense.formats.rooms import normalise_room_names, read_rooms
from teasense.sources.growing_log import GrowingLog


def read_room_map(directory, *rooms):
    rows = "".join(f"M{number},{room}\n" for number, room in enumerate(rooms))
    (directory / "rooms.csv").write_text(f"sensor,room\n{rows}", "utf-8")
    return list(read_rooms(directory / "rooms.csv").values())


@pytest.mark.parametrize("variant", ["Bath room.", "BATH_ROOM", "Bathroom;", "Bath\u200broom", "'Bath-room'"])
def test_spelling_variants_are_one_room(tmp_path, variant):
    assert read_room_map(tmp_path, "Bathroom", variant) == ["Bathroom", "Bathroom"]


def test_distinct_rooms_stay_distinct():
    names = ["Room 1.1", "Room 11", "Floor 1", "Floor -1", "Bad", "Bäd", "寝室", "浴室", "?", "!"]
    assert normalise_room_names(names) == names


@pytest.mark.parametrize("room", ["Bath\x1b[31m", "Bath\x9b2J", "Bath\u202e", "=1+1", "@SUM(A1)", "x" * 65])
def test_invalid_room_error_names_the_line(tmp_path, room):
    with pytest.raises(TeasenseError, match="line 3: invalid room for 'M1'") as error:
        read_room_map(tmp_path, "Hall", room)
    assert str(error.value).isprintable()


def test_reserved_room_name_is_ignored(tmp_path):
    assert read_room_map(tmp_path, "Hall", "Unknown") == ["Hall"]


def test_rooms_in_a_log_take_the_spelling_of_the_room_map(tmp_path):
    read_room_map(tmp_path, "Hall")
    followed = GrowingLog(tmp_path / "log.txt", tmp_path / "rooms.csv")
    rows = ["M0 Den Den ON", "M1 hall. Door ON", "M2 =Den Door ON", "M3 Den Door ON"]
    (tmp_path / "log.txt").write_text("".join(f"2024-03-19 12:00:00 {row}\n" for row in rows))
    followed.poll()
    followed.close()
    for source in (followed, open_recording(tmp_path / "log.txt", rooms=tmp_path / "rooms.csv")):
        assert [channel.room for channel in source.channels] == ["Hall", "Hall", "Den", "Den"]


def test_channels_from_python_share_one_room():
    channels = [Channel("a", binary=True, room="Hall"), Channel("b", binary=True, room="hall.")]
    assert discover(EventLog.of([Readings.of(channels, [0], [[1, 1]])], Clock())).names == ("Hall",)


def test_tracker_merges_spellings_across_blocks():
    tracker, spans = RoutineTracker(Clock()), []
    for time, room in enumerate(["Hall", "hall.", "Den"]):
        spans += tracker.feed(Readings.of([Channel(f"M{time}", binary=True, room=room)], [time], [0]))
    assert [span.context for span in spans + tracker.finish()] == ["Hall", "Den"]


def test_model_applies_to_another_spelling_of_its_rooms():
    log, _ = simulate_event_log()
    respelled = replace(log, channels=tuple(replace(c, room=f"{c.room.upper()}.") for c in log.channels))
    routine = Routine.of(log)
    assert routine.assign(respelled).names == routine.assign(log).names


def test_control_characters_in_a_saved_model_are_escaped(tmp_path):
    Routine.of(simulate_event_log(2)[0]).save(path := tmp_path / "model.json")
    stored = json.loads(path.read_text("utf-8"))
    stored["habits"][0] |= {"room": "=Hall\x1b[2J", "words": ["\x07"]}
    path.write_text(json.dumps(stored))
    assert Routine.load(path).habits[0].name == r"Hall\x1b[2J, \x07"


@pytest.mark.parametrize("command", ["inspect", "discover", "export", "cues"])
def test_history_sensor_names_are_escaped_in_output(tmp_path, command):
    names = ["binary_sensor.a\x1b[2J\x9b\u202e", "=cmd"]
    rows = "".join(f"{name},on,2024-03-19T1{hour}:00:00Z\n" for hour, name in enumerate(names))
    (tmp_path / "history.csv").write_text(f"entity_id,state,last_changed\n{rows}", "utf-8")
    result = run_teasense(command, "history.csv", cwd=tmp_path)
    output = result.stdout + result.stderr
    assert r"a\x1b[2J" in output
    assert output.replace("\n", "").isprintable()
    assert not any(cell.startswith("=") for row in output.splitlines() for cell in row.split(","))
