"""Simulated signals of three contexts, for an MPU-6050 and a light sensor."""

import numpy as np
from numpy.typing import NDArray

RATE_HZ = 100
CHANNELS = ("acc_x", "acc_y", "acc_z", "gyro_x", "gyro_y", "gyro_z", "adc0", "adc1")
NOISE = (0.01, 0.01, 0.01, 0.5, 0.5, 0.5, 8, 8)  # In g, degrees a second and counts.
STRIDE_HZ = 2
# Each channel's level, and its amplitude at the stride frequency.
SCENES = {
    "desk": ((0, 0, 1, 0, 0, 0, 1500, 900), (0, 0, 0, 0, 0, 0, 0, 0)),
    "walking": ((0.9, 0.1, 0.2, 0, 0, 0, 3000, 900), (0.4, 0.2, 0.3, 40, 60, 20, 100, 0)),
    "drawer": ((0, -1, 0, 0, 0, 0, 60, 900), (0, 0, 0, 0, 0, 0, 0, 0)),
}


def generate_signals(scene: str, duration_s: float, seed: int) -> dict[str, NDArray[np.float64]]:
    levels, amplitudes = SCENES[scene]
    stride = np.sin(2 * np.pi * STRIDE_HZ * np.arange(round(duration_s * RATE_HZ)) / RATE_HZ)
    values = np.random.default_rng(seed).normal(levels + np.outer(stride, amplitudes), NOISE)
    return dict(zip(CHANNELS, values.T, strict=True))
