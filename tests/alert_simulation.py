"""A simulated resident with regular nights and outings, for the tests of alerts."""

import numpy as np

from teasense import Channel, Readings

START_TIME, HOUR_S, DAY_S = 1_704_067_200.0, 3600, 86_400  # 2024-01-01
ROOMS = {
    "binary_sensor.bed": "Bedroom",
    "binary_sensor.bath": "Bathroom",
    "binary_sensor.stove": "Kitchen",
    "binary_sensor.sofa": "Lounge",
    "binary_sensor.front_door": "Entrance",
    "binary_sensor.drawer": "Kitchen",
}
CHANNELS = tuple(Channel(name, binary=True, room=room) for name, room in ROOMS.items())
BED, BATH, STOVE, SOFA, DOOR, DRAWER = range(len(CHANNELS))
ROUTINE = (
    *((hour, BED) for hour in (1, 4.5, 6.9)),
    *zip(np.arange(7, 14, 0.5), [BATH, STOVE, SOFA] * 5, strict=False),
    (13.6, DOOR),
    (17, DOOR),
    *zip(np.arange(17.05, 22.6, 0.5), [STOVE, SOFA, BATH] * 4, strict=True),
    (22.7, BED),
)


def get_time(day, hour):
    return START_TIME + day * DAY_S + hour * HOUR_S


def simulate_activations(day, hour):
    """Return (time, sensor) of the routine, up to `hour` of `day`. The drawer is used every third day."""
    rng, activations = np.random.default_rng(0), []
    for index in range(day + 1):
        delay_h = rng.uniform(-0.2, 0.2) * (index < day)
        routine = [*ROUTINE, *[(7.6, DRAWER)] * (index % 3 == 0)]
        activations += [(round(get_time(index, h + delay_h)), sensor) for h, sensor in routine]
    return sorted(item for item in activations if item[0] <= get_time(day, hour))


def create_readings(activations, until=-np.inf, channels=CHANNELS):
    """Each activation is an on event, and an off event a second later."""
    times, sensors = np.repeat(np.reshape(activations, (-1, 2)), 2, axis=0).T
    is_off = np.arange(len(times)) % 2
    values = np.full((len(times), len(channels)), np.nan)
    values[np.arange(len(times)), sensors.astype(int)] = 1 - is_off
    return Readings.of(channels, times + is_off, values, until)


def write_home(directory, activations, rooms=ROOMS):
    """Write a CASAS log and its room map, and return both paths."""
    log_path, rooms_path = directory / "log.txt", directory / "rooms.csv"
    log_path.write_text(format_lines(activations))
    rooms_path.write_text("sensor,room\n" + "".join(f"{name},{room}\n" for name, room in rooms.items()))
    return log_path, rooms_path


def format_lines(activations):
    return "".join(
        f"{np.datetime64(int(time) + delay_s, 's').item()}\t{CHANNELS[sensor].name}\t{state}\n"
        for time, sensor in activations
        for delay_s, state in enumerate(("ON", "OFF"))
    )
