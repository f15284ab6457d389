import numpy as np
import pytest

from teasense import Channel, Readings, Recogniser
from teasense.core.settings import Settings
from teasense.recognition.channel_matching import ChannelMatcher

TIMES = np.arange(0, 12, 0.02)


def create_readings(*names):
    values = np.tile(np.sin(9 * TIMES)[:, None], len(names))
    return Readings.of([Channel(name, rate_hz=50) for name in names], TIMES, values)


@pytest.mark.parametrize(("taught_name", "source_name"), [("gyro_x", "Gyro X"), ("Gyro X", "gyro_x")])
def test_space_in_channel_name_matches_underscore(taught_name, source_name):
    with Recogniser() as recogniser:
        recogniser.feed(create_readings(taught_name))
        recogniser.label("turning", 0, 10)
        recogniser.begin()
        assert recogniser.feed(create_readings(source_name)).contexts[-1] == "turning"


def test_source_with_both_spellings_keeps_both_channels():
    matcher = ChannelMatcher([["gyro_x", ""]], Settings())
    matched = matcher.match_channels(create_readings("Gyro X", "gyro_x"))
    assert [channel.name for channel in matched.channels] == ["Gyro X", "gyro_x"]
