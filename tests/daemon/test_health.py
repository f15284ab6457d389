import numpy as np
import pytest

from teasense.core.readings import Channel, Readings
from teasense.core.settings import Settings
from teasense.daemon.health import SourceHealth

CHANNELS = Channel("live", 100), Channel("flat", 100), Channel("slow", 1), Channel("door", 100, binary=True)


def feed_seconds(health, seconds, rate_hz=100):
    for second in seconds:
        times = second + np.arange(rate_hz) / rate_hz
        values = np.stack([np.sin(times), 0 * times + 7, np.nan * times, 0 * times], axis=1)
        values[0, 2] = second
        health.add_readings(Readings.of(CHANNELS, times, values))
    return health.get_status(Settings())


def test_rates_are_measured_from_recent_readings():
    health = SourceHealth()
    feed_seconds(health, range(20))
    assert feed_seconds(health, range(20, 40), 90)["rates_hz"] == {
        "live": 90,
        "flat": 90,
        "slow": 1,
        "door": 90,
    }


@pytest.mark.parametrize("gap_s", [2, 30])
def test_outage_is_excluded_from_rates(gap_s):
    status = feed_seconds(SourceHealth(), [0, 1, 2, 3 + gap_s, 4 + gap_s])
    assert (status["gaps"], status["gap_s"]) == (1, pytest.approx(gap_s, abs=0.02))
    assert status["rates_hz"]["live"] == 100


def test_backward_clock_step_is_not_a_gap():
    status = feed_seconds(SourceHealth(), [1000, 1001, 0, 1])
    assert (status["gaps"], status["rates_hz"]["live"]) == (0, 100)
