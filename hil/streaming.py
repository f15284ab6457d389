"""A host-side client for the emulated board's stream."""

from collections.abc import Mapping

import numpy as np

from pico.emulated import EmulatedPico
from teasense.core.readings import Readings
from teasense.protocol.link import KEEP_ALIVE_S, STREAM_COMMAND, Link
from teasense_board.framing import SYNC

EIGHT_CHANNELS = "mpu6050\nadc light pin=26 rate=100\nadc co pin=27 rate=100"
TEA_BOARD = """
mpu6050
bmp280
adc light pin=26
microphone pin=27
adc co pin=28 rate=1
gpio passive_ir pin=15
"""


class StreamClient:
    def __init__(self, pico: EmulatedPico, files: Mapping[str, bytes | str], uptime_s: float = 0) -> None:
        """Start the board and its stream. `startup_output` is the text before the first frame."""
        self.pico = pico
        self.link = Link()
        self._times: list[np.ndarray] = []
        pico.start(files, uptime_s)
        pico.write(STREAM_COMMAND)
        self.startup_output = pico.read_until(SYNC, timeout_s=20).removesuffix(SYNC).decode()
        self.link.receive(SYNC, pico.time_s)

    def read_channels(self, duration_s: int) -> dict[str, np.ndarray]:
        """Return each channel's reading per tick (NaN if missing), and the tick times as `time`."""
        blocks = []
        for _ in range(round(duration_s / KEEP_ALIVE_S)):
            self.pico.write(STREAM_COMMAND)
            data = self.pico.read(KEEP_ALIVE_S)
            blocks += [
                block for block in self.link.receive(data, self.pico.time_s) if isinstance(block, Readings)
            ]
        values = np.concatenate([block.values for block in blocks])
        columns = {channel.name: values[:, index] for index, channel in enumerate(blocks[0].channels)}
        self._times.append(np.concatenate([block.times for block in blocks]))
        return columns | {"time": self._times[-1]}

    def count_gaps(self) -> int:
        """Count the gaps of at least one tick in all readings received so far."""
        steps_s = np.diff(np.concatenate(self._times))
        return int((steps_s > 1.5 * np.median(steps_s)).sum())

    def query_status(self) -> str:
        """Stop the stream and return the reply to `status`."""
        self.pico.write(b"stop\n")
        self.link.receive(self.pico.read_until(b"ok stop\r\n")[:-9], self.pico.time_s)
        self.pico.write(b"status\n")
        self.pico.read_until(b"ok status")
        return self.pico.read_until(b"\r\n").decode()
