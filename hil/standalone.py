"""Drives an emulated board that recognises with no host: simulated scenes, console commands, power loss."""

from collections.abc import Iterator, Sequence
from itertools import count
from typing import TYPE_CHECKING

import numpy as np

from pico.connection import Pico
from scenes import CHANNELS

if TYPE_CHECKING:  # It needs ptys, which Windows lacks.
    from pico.emulated import EmulatedPico

RATE_HZ = 100
SCENES = ("still", "walking", "running", "cycling", "driving")


def simulate_readings(scene: str, duration_s: int) -> np.ndarray:
    """Return readings of the eight channels, in their units."""
    scene_index, times = SCENES.index(scene), np.arange(duration_s * RATE_HZ)[:, None] / RATE_HZ
    waves = 0.1 * scene_index * np.sin((6 + 3 * scene_index) * times + np.arange(8))
    noise = np.random.default_rng([scene_index, duration_s]).normal(0, 0.02, waves.shape)
    return (waves + noise + 0.1 * scene_index) * [1, 1, 1, 90, 90, 90, 1, 1] + [0, 0, 1, 0, 0, 0, 1, 1]


def play_readings(pico: EmulatedPico, readings: np.ndarray, rate_hz: float) -> None:
    """Repeat `readings`, of shape (samples, 8) and in the channels' units."""
    *axes, light, co = readings.T
    counts = [(volts * 4095 / 3.3).astype(int) for volts in (light, co)]
    pico.play_signals(dict(zip(CHANNELS, [*axes, *counts], strict=True)), rate_hz, repeat=True)


def play_scene(pico: EmulatedPico, scene: str) -> None:
    play_readings(pico, simulate_readings(scene, 20), RATE_HZ)


def send_command(pico: Pico, line: str) -> str:
    pico.write(line.encode() + b"\n")
    return pico.read_until(b"\r\n").decode().strip()


def query_contexts(pico: Pico) -> str:
    return send_command(pico, "contexts").replace(" (now)", "")


def iterate_power_losses(
    pico: EmulatedPico, image: bytes, duration_s: float, lines: Sequence[str]
) -> Iterator[dict[str, bytes]]:
    """Yield the files in teasense/ after power loss at each flash operation, then after no loss."""
    for operation in count(1):
        pico.start(image)
        pico.sleep(duration_s)
        pico.cut_power_at(operation)
        output, deadline_s, sent_count = b"", pico.time_s + 20, 0
        while pico.state.is_powered and (reply_count := output.count(b"ok ")) < len(lines):
            # A few lines at a time: after the power loss, a write to a full pty would block forever.
            pending_lines = lines[sent_count : reply_count + 4]
            pico.write("".join(line + "\n" for line in pending_lines).encode())
            sent_count += len(pending_lines)
            output += pico.read(0.05)
            assert b"error" not in output
            assert pico.time_s < deadline_s
        is_finished = pico.state.is_powered
        pico.cut_power_at(0)
        pico.power_cycle()
        pico.write(b"stop\n")
        assert b"note" not in pico.read_until(b"ok stop\r\n")
        yield {name: data for name, data in pico.read_files().items() if name.startswith("teasense/")}
        if is_finished:
            print(f"{lines[-1]}: {operation - 1} flash operations")
            return
