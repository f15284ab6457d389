"""The `signals` operation, against a direct reduction of the readings."""

import numpy as np
import pytest

from simulation import simulate_readings, split_blocks
from teasense import Channel, Clock, Readings, Recogniser
from teasense.api import Operations
from teasense.storage import signal_pyramid


@pytest.fixture
def recogniser(tmp_path, monkeypatch):
    monkeypatch.setattr(signal_pyramid, "VALUES_PER_TILE", 1 << 14)
    with Recogniser(tmp_path) as opened:
        yield opened


@pytest.mark.parametrize(("span_s", "end", "bins"), [(512, 512, 32), (256, 320, 256), (2, 130, 16)])
def test_extremes_match_the_readings_while_the_history_grows(recogniser, span_s, end, bins):
    readings, call = (
        simulate_readings([("desk", 100), ("walk", 100), ("run", 100)]),
        Operations(recogniser).call,
    )
    readings.values[6470, 0] = 9
    request = {"span_s": span_s, "end": end, "bins": bins}
    for index, block in enumerate(split_blocks(readings, [5000, 11_111])):
        recogniser.feed(block)
        if index < 2:  # The last rows stay unsaved.
            recogniser.save()
        view = call("signals", request)
    channel, indices = view["channels"][0], (readings.times - view["start"]) // (span_s / bins)
    assert channel["bins"] == np.unique(indices[(indices >= 0) & (indices < bins)]).tolist()
    step = (channel["most"] - channel["least"]) / view["levels"]
    for key, reduce in ("lows", np.min), ("highs", np.max):
        expected = [reduce(readings.values[indices == index, 0]) for index in channel["bins"]]
        assert channel["least"] + step * np.array(channel[key]) == pytest.approx(expected, abs=step)
    assert channel["most"] == 9


def test_purge_clears_the_pyramid(recogniser):
    call = Operations(recogniser).call
    recogniser.feed(simulate_readings([("desk", 100)]))
    recogniser.save()
    assert call("signals", {"bins": 10})["channels"]
    call("purge")
    assert call("signals", {"bins": 10})["channels"] == []


def test_sensor_stays_on_from_an_event_before_the_span(recogniser):
    start = 1_704_067_200
    recogniser.begin(Clock(dated=True))
    recogniser.feed(Readings.of([Channel("door", binary=True)], start + np.array([0, 5050, 9000]), [1, 0, 1]))
    recogniser.save()
    view = Operations(recogniser).call("signals", {"span_s": 2000, "end": start + 6000, "bins": 20})
    assert [(channel["on"], channel["bins"]) for channel in view["channels"]] == [([[0, 11]], [10])]
