import json
import time
from datetime import datetime

import numpy as np
import pytest

from teasense.core.clock import Clock
from teasense.core.errors import TeasenseError

DST_END = datetime.fromisoformat("2024-10-27T01:00:00Z").timestamp()
BERLIN = Clock(True, "stated", ((0.0, 7200), (DST_END, 3600)))


def test_seconds_are_formatted_compactly():
    times = [0, -1e-9, 100, 0.1 + 0.2, 31.5, 1e-6]
    assert Clock().format(times) == ["0", "0", "100", "0.3", "31.5", "0.000001"]


def test_whole_second_dates_have_no_fraction():
    assert Clock(True).format([0, 60.25]) == ["1970-01-01T00:00:00", "1970-01-01T00:01:00.25"]


@pytest.mark.parametrize(
    "clock", [Clock(), Clock(True), BERLIN, Clock.from_host(), Clock(True, "file", BERLIN.offsets)]
)
def test_times_round_trip_to_the_microsecond(clock):
    times = (int(DST_END * 1e6) + np.random.default_rng(0).integers(-(10**10), 10**10, 200)) / 1e6
    stored = Clock.from_json(json.loads(json.dumps(clock.to_json())))
    assert [stored.parse(text) for text in clock.format(times)] == times.tolist()


def test_offset_disambiguates_a_repeated_hour():
    formatted = BERLIN.format([DST_END - 1800, DST_END + 1800])
    assert formatted == ["2024-10-27T02:30:00+02:00", "2024-10-27T02:30:00+01:00"]
    assert BERLIN.parse("2024-10-27 02:30") == DST_END - 1800
    assert BERLIN.parse("2024-10-27 03:30") == DST_END + 5400


@pytest.mark.parametrize(
    ("zone", "offsets", "expected"),
    [("none", [], "2024-10-27T01:00:00"), ("stated", [[0, 7200]], "2024-10-27T03:00:00+02:00")],
)
def test_version_1_clock_is_independent_of_host_zone(host_zone, zone, offsets, expected):
    host_zone("Asia/Tokyo")
    stored = {"version": 1, "dated": True, "zone": zone, "offsets": offsets}
    clock = Clock.from_json(stored)
    assert (clock.format([DST_END]), clock.parse(expected[:19]), clock.to_json()) == (
        [expected],
        DST_END,
        stored,
    )


def test_host_clock_uses_local_time():
    assert Clock.from_host().to_wall([DST_END])[0] == DST_END + time.localtime(DST_END).tm_gmtoff


@pytest.mark.parametrize(
    ("clock", "text", "message"),
    [
        (Clock(), "2024-01-01T10:00", "counts seconds"),
        (Clock(), "nan", "not a time"),
        (Clock(True), "12", "is dated"),
        (Clock(True), "noon", "not a time"),
        (Clock(True), "2024-01-01T10:00Z", "has a time zone"),
    ],
)
def test_time_of_the_wrong_type_is_rejected(clock, text, message):
    with pytest.raises(TeasenseError, match=message):
        clock.parse(text)


@pytest.mark.parametrize("text", ["1e308", "-1e19", "9e9"])
def test_out_of_range_time_is_rejected(text):
    with pytest.raises(TeasenseError, match="can reach"):
        Clock().parse(text)


@pytest.mark.parametrize(
    "overrides",
    [{"zone": "x"}, {"offsets": [[0, 86_400]]}, {"offsets": [[np.nan, 0]]}, {"offsets": [[0, -1e19]]}],
)
def test_invalid_stored_clock_is_rejected(overrides):
    with pytest.raises(ValueError, match="invalid clock"):
        Clock.from_json(BERLIN.to_json() | overrides)
