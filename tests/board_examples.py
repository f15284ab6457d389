"""A virtual board with flash storage and a selectable simulated scene, and its host-side port."""

from pathlib import Path

import numpy as np

from teasense.protocol.link import STREAM_COMMAND, Link
from teasense.protocol.timing import SECOND_US
from teasense.sources.virtual_board import FirmwareSimulator
from teasense_board.sensors import Channel, Sensor

CHANNEL_NAMES = ("acc_x", "acc_y", "acc_z", "light")
RATE_HZ = 50
SCENES = {"still": (1000, 4, 0), "walking": (1500, 30, 400), "dark": (200, 4, 0), "shaken": (3000, 600, 0)}


class SceneBoard(FirmwareSimulator):
    def __init__(self, flash_directory=None, names=CHANNEL_NAMES, on_context=None, scene="still"):
        self.scene = scene
        self.context_changes = []
        self._rng = np.random.default_rng(0)
        self._channel_count = len(names)
        sensor = Sensor([Channel(name, "V", 0.001, -1) for name in names], RATE_HZ, self._read)
        super().__init__(
            [sensor], on_context or self.context_changes.append, flash_directory and str(flash_directory)
        )

    def _read(self, samples, offset):
        level, noise, amplitude = SCENES[self.scene]
        for column in range(self._channel_count):
            wave = amplitude * np.sin(12 * self.now_us / SECOND_US + column)
            samples[offset + column] = max(0, int(level + 100 * column + wave + self._rng.normal(0, noise)))

    def run_for(self, seconds, input_bytes=b""):
        self.send_input(input_bytes)
        return self.run_until(self.now_us + round(seconds * SECOND_US))

    def exchange_bytes(self, input_bytes, seconds=0.2):
        return b"".join(data for data, _ in self.run_for(seconds, input_bytes))

    def send_command(self, line):
        return self.exchange_bytes(line.encode() + b"\r").decode().removesuffix("\r\n")

    def run_scene(self, scene, seconds=7):
        self.scene = scene
        self.run_for(seconds)

    def stream_scene(self, scene, seconds, link, command=STREAM_COMMAND):
        self.scene = scene
        return link.receive_reads([read for _ in range(seconds) for read in self.run_for(1, command)])

    def read_stored_labels(self):
        storage = self.board.storage
        return [Path(storage.get_label_path(label)).read_bytes() for label in storage.labels]


class SceneBoardPort:
    """The host's end of the serial link. Each read advances board time by 0.1 s."""

    def __init__(self, desk):
        self.desk = desk

    def read(self):
        return self.desk.exchange_bytes(b"", 0.1)

    def write(self, data):
        self.desk.send_input(data)

    def close(self):
        pass


def teach_scenes(recogniser, desk, scenes=("still", "walking"), command=STREAM_COMMAND):
    link = Link()
    for scene in scenes:
        for readings in desk.stream_scene(scene, 12, link, command):
            recogniser.feed(readings)
        recogniser.teach([recogniser.latest_span(scene, 10)])
    return link
