"""A simulated home with a known routine."""

import numpy as np

from teasense import Channel, Clock, Readings
from teasense.homes.event_log import EventLog

START_TIME = 1_704_067_200.0  # 2024-01-01
ROOMS = {"bed": "Bedroom", "stove": "Kitchen", "sofa": "Lounge", "shower": "Bathroom", "toilet": "Bathroom"}
CHANNELS = tuple(Channel(name, binary=True, room=room) for name, room in ROOMS.items())
# Daily activities: (start hour, sensor, duration in minutes, name).
ROUTINE = (
    (3, "toilet", 3, "toilet"),
    (3.2, "bed", 2, "sleep"),
    (7, "shower", 10, "shower"),
    (8, "stove", 15, "breakfast"),
    (10, "sofa", 30, "sofa"),
    (12.5, "stove", 15, "lunch"),
    (15, "toilet", 3, "toilet"),
    (18, "stove", 15, "dinner"),
    (20, "toilet", 3, "toilet"),
    (23, "bed", 2, "sleep"),
)


def simulate_home(days=14, seed=0):
    """Return the readings and each event's true activity name."""
    rng, events = np.random.default_rng(seed), []
    for day in range(days):
        delay_h = rng.normal(0, 0.25)
        for hour, sensor, minutes, name in ROUTINE:
            start = START_TIME + 86_400 * day + 3600 * (hour + delay_h)
            event_times = np.sort(start + rng.uniform(0, 60 * minutes, 2 * 2 * minutes)).round(3)
            events += [
                (time, list(ROOMS).index(sensor), 1 - n % 2, name) for n, time in enumerate(event_times)
            ]
    times, columns, states, names = zip(*events, strict=True)
    values = np.full((len(times), len(CHANNELS)), np.nan)
    values[np.arange(len(times)), columns] = states
    return Readings.of(CHANNELS, times, values), np.array(names)


def simulate_event_log(days=14, seed=0):
    readings, names = simulate_home(days, seed)
    return EventLog.of([readings], Clock(dated=True)), names


def format_log_lines(readings, names=None):
    """Format `readings` as CASAS log lines, with an activity column if `names` is given."""
    timestamps, columns = (
        Clock(dated=True).format(readings.times),
        np.isfinite(readings.values).argmax(axis=1),
    )
    states = np.where(np.nansum(readings.values, axis=1) > 0, "ON", "OFF")
    rows = zip(timestamps, columns, states, [""] * len(timestamps) if names is None else names, strict=True)
    return [
        f"{timestamp.replace('T', ' ')}\t{readings.channels[column].name}\t{state}\t{name}".rstrip() + "\n"
        for timestamp, column, state, name in rows
    ]


def write_rooms(path):
    path.write_text("sensor,room\n" + "".join(f"{name},{room}\n" for name, room in ROOMS.items()))
    return path
