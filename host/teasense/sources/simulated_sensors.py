"""Simulated sensors of the TEA board, in the five contexts of Van Laerhoven's thesis.

The signals are invented to be plausible. They demonstrate the product and do not measure its accuracy.
"""

from array import array
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, tee

import numpy as np

from teasense.core.errors import TeasenseError
from teasense.core.readings import Float64Array
from teasense_board.sensors import Channel, Sensor

TICK_HZ = 100
_CHUNK_TICKS = 30 * TICK_HZ  # Generated at once; bounds the memory of a long visit.
_DRIFT_PERIOD_S = 1800.0


@dataclass(frozen=True)
class Scene:
    light_lux: float
    is_walking: bool
    sound_db: float
    co_ppm: float
    temperature_c: float
    pressure_hpa: float
    motion_probability: float  # The fraction of seconds in which the passive IR sensor triggers.


SCENES = {
    "dark office": Scene(4, False, 33, 0.6, 21.0, 1011.6, 0.0),
    "lit office": Scene(420, False, 42, 0.6, 21.5, 1011.6, 0.03),
    "moving in a lit office": Scene(400, True, 50, 0.6, 21.5, 1011.6, 0.9),
    "outside still": Scene(5200, False, 60, 2.4, 13.0, 1012.8, 0.1),
    "outside moving": Scene(5000, True, 65, 2.6, 13.0, 1012.8, 0.9),
}
CONTEXTS = tuple(SCENES)

_RATES_HZ = {
    Channel("light", "lx", 0.25): 50,
    Channel("acc_x", "g", 1 / 8192, -4): 100,
    Channel("acc_y", "g", 1 / 8192, -4): 100,
    Channel("passive_ir", binary=True): 10,
    Channel("microphone", "dB", 1 / 256): 50,
    Channel("co", "ppm", 0.01): 1,
    Channel("temperature", "°C", 0.01, -40): 1,
    Channel("pressure", "hPa", 0.01, 600): 2,
}


def get_scene(context: str) -> Scene:
    if context not in SCENES:
        raise TeasenseError(f"the virtual board has no context {context!r}, only: {', '.join(CONTEXTS)}")
    return SCENES[context]


def create_simulated_sensors(visits: Iterable[tuple[str, int]], seed: int) -> list[Sensor]:
    """Return sensors whose successive reads simulate `visits`, a sequence of (context, tick count)."""
    copies = tee(_generate_chunks(visits, seed), len(_RATES_HZ))
    return [_create_sensor(channel, chunks) for channel, chunks in zip(_RATES_HZ, copies, strict=True)]


def _create_sensor(channel: Channel, chunks: Iterator[dict[str, list[int]]]) -> Sensor:
    stream = chain.from_iterable(chunk[channel.name] for chunk in chunks)

    def read_sample(samples: array[int], index: int) -> None:
        samples[index] = next(stream)

    return Sensor([channel], _RATES_HZ[channel], read_sample)


def _generate_chunks(visits: Iterable[tuple[str, int]], seed: int) -> Iterator[dict[str, list[int]]]:
    start = 0
    for visit_index, (context, tick_count) in enumerate(visits):
        visit = _Visit(get_scene(context), np.random.default_rng([seed, visit_index]))
        for first_tick in range(start, start + tick_count, _CHUNK_TICKS):
            ticks = np.arange(first_tick, min(first_tick + _CHUNK_TICKS, start + tick_count))
            signals = visit.generate_signals(ticks / TICK_HZ)
            chunk = {}
            for channel, rate_hz in _RATES_HZ.items():
                divider = TICK_HZ // rate_hz
                values = signals[channel.name][-first_tick % divider :: divider]
                samples = (values - channel.offset) / channel.scale
                chunk[channel.name] = np.rint(samples).clip(0, 0xFFFF).astype(int).tolist()
            yield chunk
        start += tick_count


class _Visit:
    """Generates one visit's signals, with a random light level, tilt and step rate."""

    def __init__(self, scene: Scene, rng: np.random.Generator) -> None:
        self._scene = scene
        self._rng = rng
        self._light_lux = scene.light_lux * rng.uniform(0.93, 1.07)
        self._sound_db = scene.sound_db + rng.normal(0, 0.7)
        self._tilt_g = rng.normal(0, 0.015, 2)
        self._step_rate_hz = rng.uniform(1.7, 2.0)
        self._stride_g = scene.is_walking * rng.uniform(0.27, 0.33)

    def generate_signals(self, times: Float64Array) -> dict[str, Float64Array]:
        scene = self._scene
        noise = self._rng.standard_normal((7, len(times)))
        drift = np.sin(2 * np.pi * times / _DRIFT_PERIOD_S)
        step_phase = 2 * np.pi * self._step_rate_hz * times
        bounce = np.sin(step_phase) + 0.35 * np.sin(2 * step_phase + 1)
        sway = np.sin(step_phase / 2)
        shake_g = 0.004 + 0.1 * self._stride_g
        seconds = times.astype(int) - int(times[0])
        is_triggered = self._rng.random(seconds[-1] + 1) < scene.motion_probability
        shading = 1 + 0.02 * drift + 0.25 * self._stride_g * sway + 0.006 * noise[0]
        return {
            "light": self._light_lux * shading + 0.3 * noise[0],
            "acc_x": self._tilt_g[0] + 0.5 * self._stride_g * sway + shake_g * noise[1],
            "acc_y": 0.98 + self._tilt_g[1] + self._stride_g * bounce + shake_g * noise[2],
            "passive_ir": is_triggered[seconds].astype(np.float64),
            "microphone": self._sound_db + 8 * self._stride_g * bounce + scene.sound_db / 30 * noise[3],
            "co": scene.co_ppm + 0.05 * drift + 0.06 * noise[4],
            "temperature": scene.temperature_c + 0.3 * drift + 0.04 * noise[5],
            "pressure": scene.pressure_hpa + 0.1 * drift + 0.03 * noise[6],
        }
