"""Records the captures in replays/ from the emulated board: python hil/record_replays.py

They represent the output of deployed boards, so regenerate them only if the scenario below changes.
"""

import random
from collections.abc import Iterator
from pathlib import Path

import scenes
from teasense.core.clock import Clock
from teasense.formats.capture import CaptureWriter
from teasense.protocol.link import STREAM_COMMAND

REPLAY_DIRECTORY = Path(__file__).with_name("replays")
WIRING = "mpu6050 rate=25\nadc light pin=26 rate=5"
SCENE_SEQUENCE = ("desk", "walking", "drawer", "walking", "desk", "drawer")
SCENE_S = 12
READS_PER_SECOND = 10
POWER_CUT_S = 50  # In the second visit to the desk.
CORRUPTION_INTERVAL = 23  # In reads. A prime, so that corruption occurs at every phase of a second.

Read = tuple[bytes, float]


def record_reads(power_cut_s: int | None) -> Iterator[Read]:
    from pico.emulated import EmulatedPico
    from teasense.device.firmware import read_sources

    with EmulatedPico() as pico:
        pico.attach("mpu6050", 0x68)
        pico.start(read_sources() | {"wiring.txt": WIRING})
        pico.write(b"stop\n")
        pico.read_until(b"ok stop\r\n", timeout_s=30)
        start_s = pico.time_s
        for second in range(len(SCENE_SEQUENCE) * SCENE_S):
            if second % SCENE_S == 0:
                pico.play_signals(
                    scenes.generate_signals(SCENE_SEQUENCE[second // SCENE_S], SCENE_S, second),
                    scenes.RATE_HZ,
                    True,
                )
            if second == power_cut_s:
                pico.power_cycle()
            pico.write(STREAM_COMMAND)
            for _ in range(READS_PER_SECOND):
                if data := pico.read(1 / READS_PER_SECOND):
                    yield data, pico.time_s - start_s


def corrupt_reads(reads: Iterator[Read]) -> Iterator[Read]:
    rng = random.Random(0)
    for read_number, (data, arrival_s) in enumerate(reads, 1):
        if read_number % CORRUPTION_INTERVAL == 0:
            offset = rng.randrange(len(data))
            flipped = data[:offset] + bytes([data[offset] ^ 0x10]) + data[offset + 1 :]
            noisy = data[:offset] + rng.randbytes(40) + data[offset:]
            data = (flipped, data[:offset], noisy, b"")[read_number // CORRUPTION_INTERVAL % 4]
        yield data, arrival_s


def main() -> None:
    for name, reads in {
        "clean": record_reads(None),
        "damaged": corrupt_reads(record_reads(POWER_CUT_S)),
    }.items():
        path = REPLAY_DIRECTORY / f"{name}.capture"
        path.unlink(missing_ok=True)
        with CaptureWriter(path, Clock()) as capture:
            for data, arrival_s in reads:
                capture.write_received(data, arrival_s)


if __name__ == "__main__":
    main()
