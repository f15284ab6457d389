"""The simulated board and home from which seeds are generated."""

from array import array
from functools import cache

import numpy as np

from teasense import Channel, Clock, Readings, Recogniser, Span
from teasense.protocol.link import STREAM_COMMAND, Link
from teasense.protocol.timing import SECOND_US
from teasense.sources.virtual_board import FirmwareSimulator
from teasense_board import sensors

HOME_START_TIME = 1_711_756_800.0  # 30 March 2024, the day before European daylight saving time starts.
HOME_CLOCK = Clock(dated=True)
ROOMS = {"M001": "Bedroom", "M002": "Kitchen", "D001": "Hall"}
HOME_LABELS = [
    Span(HOME_START_TIME + 3600 * hour, HOME_START_TIME + 3600 * (hour + 1), name)
    for hour, name in ((6, "waking"), (7, "tea"))
]


class SimulatedBoard(FirmwareSimulator):
    """A board with an accelerometer and a light sensor. Low sample rates keep the seeds short."""

    def __init__(self, directory: str | None = None) -> None:
        random = np.random.default_rng(0)

        def create_sensor(names: str, rate_hz: int) -> sensors.Sensor:
            def read_samples(samples: array[int], offset: int) -> None:
                for column in range(len(names.split())):
                    samples[offset + column] = int(
                        random.normal(2000, 300 if self.now_us > 6 * SECOND_US else 5)
                    )

            return sensors.Sensor(
                [sensors.Channel(name, "V", 0.001, -1) for name in names.split()], rate_hz, read_samples
            )

        super().__init__([create_sensor("acc_x acc_y acc_z", 10), create_sensor("light", 2)], None, directory)

    def run_for(self, seconds: int, input_data: bytes = b"") -> list[tuple[bytes, float]]:
        """Send `input_data` once per second, and return the board's output as (data, time) pairs."""
        writes = []
        for _ in range(seconds):
            self.send_input(input_data)
            writes += self.run_until(self.now_us + SECOND_US)
        return writes


@cache
def simulate_home_readings(day_count: int = 2) -> Readings:
    """Return readings in which each sensor turns on and off at fixed hours of each day."""
    random = np.random.default_rng(0)
    visits = [(day * 24 + hour, hour % 3) for day in range(day_count) for hour in (6, 7, 8, 13, 20, 21)]
    values = np.full((2 * len(visits), len(ROOMS)), np.nan)
    times = []
    for visit_index, (hour, sensor_index) in enumerate(visits):
        times += sorted(HOME_START_TIME + 3600 * hour + random.uniform(0, 600, 2).round(3))
        values[2 * visit_index : 2 * visit_index + 2, sensor_index] = 1, 0
    return Readings.of([Channel(name, binary=True, room=room) for name, room in ROOMS.items()], times, values)


@cache
def simulate_board_readings() -> Readings:
    """Return 14 s of readings: still for 6 s, then shaken."""
    blocks = Link().receive_reads(SimulatedBoard().run_for(14, STREAM_COMMAND))
    return Readings.of(
        blocks[0].channels,
        np.concatenate([block.times for block in blocks]),
        np.vstack([block.values for block in blocks]),
    )


def create_taught_board_recogniser() -> Recogniser:
    recogniser = Recogniser()
    recogniser.feed(simulate_board_readings())
    recogniser.teach([Span(0, 5, "still"), Span(7, 12, "shaken")])
    return recogniser


def create_taught_home_recogniser() -> Recogniser:
    recogniser = Recogniser()
    recogniser.begin(HOME_CLOCK)
    recogniser.feed(simulate_home_readings())
    recogniser.teach(HOME_LABELS)
    return recogniser
