"""Generates and writes the event log of a simulated home."""

from pathlib import Path

import numpy as np

from teasense import Channel, Clock, EventLog

ROOM_COUNT, SENSORS_PER_ROOM = 9, 3
MEAN_EVENTS_PER_STAY, MEAN_GAP_S = 20, 20.0


def simulate_event_log(event_count: int) -> EventLog:
    """Return stays in random rooms. `event_count` must be even: each on event has an off event."""
    rng = np.random.default_rng(0)
    stays = np.cumsum(rng.random(event_count) < 1 / MEAN_EVENTS_PER_STAY)
    rooms = rng.integers(ROOM_COUNT, size=stays[-1] + 1)[stays]
    sensors = np.repeat((rooms * SENSORS_PER_ROOM + rng.integers(SENSORS_PER_ROOM, size=event_count))[::2], 2)
    channels = tuple(
        Channel(f"M{index}", binary=True, room=f"room {index // SENSORS_PER_ROOM}")
        for index in range(ROOM_COUNT * SENSORS_PER_ROOM)
    )
    times = 1.7e9 + np.cumsum(rng.exponential(MEAN_GAP_S, event_count))
    is_on = np.arange(event_count) % 2 == 0
    return EventLog(Clock(dated=True), channels, times, sensors.astype(np.int32), is_on)


def write_event_log(log: EventLog, directory: Path) -> tuple[Path, Path]:
    """Write `log` in the CASAS format and its room map as CSV, and return both paths."""
    log_path, rooms_path = directory / "log.txt", directory / "rooms.csv"
    timestamps = np.datetime_as_string((1e6 * log.times).astype("datetime64[us]")).tolist()
    lines = (
        f"{timestamp.replace('T', ' ')}\t{log.channels[sensor].name}\t{'ON' if is_on else 'OFF'}\n"
        for timestamp, sensor, is_on in zip(timestamps, log.sensors.tolist(), log.on.tolist(), strict=True)
    )
    log_path.write_text("".join(lines))
    room_lines = (f"{channel.name},{channel.room}\n" for channel in log.channels)
    rooms_path.write_text("sensor,room\n" + "".join(room_lines))
    return log_path, rooms_path
