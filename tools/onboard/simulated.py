"""Simulated samples of eight channels, for checks that need no recording."""

import numpy as np

from teasense.core.labels import Context
from teasense.core.settings import Settings
from teasense.learning.learner import Learner
from teasense.protocol.hello import Hello
from teasense_board.framing import MISSING_SAMPLE

from .playback import Samples, compute_host_windows, create_hello

IMU_SCALES = (4 / 32768,) * 3 + (np.radians(500) / 32768,) * 3  # An MPU-6050 at 4 g and 500 degrees/s.
NAMES = ("acc_x", "acc_y", "acc_z", "gyro_x", "gyro_y", "gyro_z", "light", "sound")
HELLO = create_hello(NAMES, 100, (*IMU_SCALES, 0.01, 1), (*(-32768 * scale for scale in IMU_SCALES), 0, 0))


def simulate_activity(number: int, seconds: int, seed: int = 0) -> Samples:
    """Return samples whose means, frequency and amplitudes depend on `number`, and their noise on `seed`."""
    activity_rng, rng = np.random.default_rng(number), np.random.default_rng([number, seed])
    times = np.arange(seconds * 100)[:, None] / 100
    waves = np.sin(
        2 * np.pi * (activity_rng.uniform(1, 3) * times + activity_rng.random(8))
    ) * activity_rng.uniform(50, 3000, 8)
    return clip_samples(32768 + activity_rng.normal(0, 4000, 8) + waves + rng.normal(0, 300, waves.shape))


def simulate_extremes(seed: int, ticks: int = 100) -> Samples:
    """Return one window in which each sensor has a random mean, and an amplitude from 0 to full scale."""
    rng = np.random.default_rng(seed)
    amplitudes = np.repeat(rng.choice([0, 0.3, 1, 30, 3000, 1e6], 4), (3, 3, 1, 1))
    levels = np.where(rng.random(8) < 0.3, rng.choice([0, 65534], 8), rng.integers(0, 65535, 8))
    waves = np.sin(rng.uniform(0, 0.5, 8) * np.arange(ticks)[:, None] + rng.uniform(0, 7, 8))
    return clip_samples(levels + amplitudes * (waves + rng.normal(0, 0.5, waves.shape)))


def clip_samples(values: np.ndarray) -> Samples:
    samples: Samples = np.clip(values.round(), 0, MISSING_SAMPLE - 1).astype(np.uint16)
    return samples


def create_frozen_learner(
    context_count: int = 6, seconds: int = 10, hello: Hello = HELLO, settings: Settings | None = None
) -> Learner:
    """Return a frozen learner with the contexts `activity 1` to `activity {context_count}`."""
    learner = Learner(settings)
    examples = {
        n: compute_host_windows(hello, simulate_activity(n, seconds)) for n in range(1, context_count + 1)
    }
    for windows in examples.values():
        learner.decide(windows)
    learner.fit_contexts(
        [Context(n, f"activity {n}", 1) for n in examples], lambda context: [examples[context.id]]
    )
    learner.frozen = True
    return learner
