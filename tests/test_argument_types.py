"""The Python interface converts datetimes, timedeltas and channel names, and rejects other types."""

from datetime import UTC, date, datetime, timedelta, timezone

import numpy as np
import pytest

from teasense import Channel, Clock, Readings, Recogniser, Span, TeasenseError, open_recording, replay

CHANNELS = [Channel("a", 2)]
START, START_S = datetime(2024, 3, 9, 12), 1_709_985_600
OFFSETS_S = np.array([0, 0.5, 1])
DELTAS = [timedelta(seconds=seconds) for seconds in OFFSETS_S]
NAIVE = [START + delta for delta in DELTAS]
AWARE = [time.replace(tzinfo=UTC).astimezone(timezone(timedelta(hours=2))) for time in NAIVE]
TIME_TYPES = [
    (NAIVE, START_S),
    (AWARE, START_S),
    (np.array(NAIVE, "datetime64[ns]"), START_S),
    (np.array(NAIVE, "datetime64[ms]"), START_S),
    (list(np.array(NAIVE, "datetime64[us]")), START_S),
    (DELTAS, 0),
    (np.array(DELTAS, "timedelta64[ns]"), 0),
    (np.array(DELTAS, "timedelta64[ms]"), 0),
]


@pytest.mark.parametrize(("times", "origin_s"), TIME_TYPES)
def test_times_are_converted_to_seconds(times, origin_s):
    readings, span = Readings.of(CHANNELS, times, [1, 2, 3], times[-1]), Span(times[0], times[1], "a")
    assert readings.times.tolist() == (origin_s + OFFSETS_S).tolist()
    assert (readings.until, span.start, span.end) == (origin_s + 1, origin_s, origin_s + 0.5)


def test_date_means_midnight():
    assert Readings.of(CHANNELS, date(1970, 1, 2), 1).times.tolist() == [86_400]


@pytest.mark.parametrize(
    "times",
    [[NAIVE[0], AWARE[1]], [START, 1.0], np.array([START, "NaT"], "datetime64[s]"), ["a", "b"], [1j, 2j], {}],
)
def test_invalid_times_are_rejected(times):
    with pytest.raises(TeasenseError, match="time"):
        Readings.of(CHANNELS, times, [1, 2])


@pytest.mark.parametrize("times", [(None, 1), ("noon", 1), ([0, 1], 2), (NAIVE[0], AWARE[1])])
def test_invalid_span_times_are_rejected(times):
    with pytest.raises(TeasenseError, match="a span's start"):
        Span(*times, "a")


def test_naive_label_times_use_the_wall_clock_of_the_recording():
    times = START_S + np.arange(300) / 10
    with Recogniser() as recogniser:
        recogniser.begin(Clock(True, "stated", ((0.0, 3600),)))
        recogniser.feed(Readings.of(["a"], times, np.sin(times)))
        recogniser.label("a", datetime(2024, 3, 9, 13), datetime(2024, 3, 9, 13, 0, 10))
        assert recogniser.profile.label_store.list_labels()[0].span == Span(START_S, START_S + 10, "a")


def test_replay_resolves_naive_span_times(tmp_path):
    rows = "".join(f"2024-03-09T13:00:{i:02}+01:00,{i / 7}\n" for i in range(30))
    (tmp_path / "r.csv").write_text(f"time,a\n{rows}")
    span = Span(datetime(2024, 3, 9, 13), datetime(2024, 3, 9, 13, 0, 10), "a")
    with Recogniser() as recogniser:
        blocks = list(replay(recogniser, open_recording(tmp_path / "r.csv"), [span]))
    assert any("a" in block.contexts for block in blocks)


def test_rate_is_estimated_for_each_named_channel():
    values = np.ones((200, 3))
    values[np.arange(200) % 10 > 0, 1] = np.nan
    readings = Readings.of(["fast", "slow", Channel("door")], np.arange(200) / 50, values)
    assert readings.channels == (Channel("fast", 50), Channel("slow", 5), Channel("door"))


@pytest.mark.parametrize("block_rows", [2, 7, 100])
def test_jitter_does_not_restart_the_cues(block_rows):
    times = np.arange(700) / 50 + np.random.default_rng(0).uniform(0, 0.008, 700)
    extractors = set()
    with Recogniser() as recogniser:
        for block in times.reshape(-1, block_rows):
            recogniser.feed(Readings.of(["a"], block, np.sin(block)))
            extractors.add(id(recogniser.pipeline.layout))
    assert len(extractors) == 1


def test_changed_rate_is_adopted():
    with Recogniser() as recogniser:
        recogniser.feed(Readings.of(["a"], np.arange(100) / 50, np.ones(100)))
        decisions = recogniser.feed(Readings.of(["a"], 30 * np.arange(1, 5), np.ones(4)))
    assert decisions.times.tolist() == [30, 60, 90, 120]


@pytest.mark.parametrize("times", [[], [1], [1, 1], np.cumsum(3.0 ** np.arange(12))])
def test_rate_that_cannot_be_estimated_is_an_error(times):
    with pytest.raises(TeasenseError, match=r"give Channel\('a', rate_hz="):
        Readings.of(["a"], times, np.ones(len(times)))


@pytest.mark.parametrize("channels", [None, 1, [0], [("a", 50)], [Channel(3)], {"a", "b"}])
def test_invalid_channels_are_rejected(channels):
    with pytest.raises(TeasenseError, match="channels must be"):
        Readings.of(channels, [0, 1], [1, 2])


def test_invalid_rate_is_rejected():
    with pytest.raises(TeasenseError, match="rate_hz of 'a'"):
        Channel("a", "fast")


def test_label_arguments_in_the_wrong_order_are_rejected():
    with Recogniser() as recogniser, pytest.raises(TeasenseError, match="a span's end"):
        recogniser.label(0, 10, "still")
