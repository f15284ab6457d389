"""The chart data of the page and the report."""

import json
from collections import Counter
from datetime import UTC, datetime

import numpy as np
import pytest

from home_simulation import simulate_home
from simulation import simulate_readings, split_blocks, teach_contexts
from teasense import Channel, Clock, Readings, Recogniser
from teasense.api import Operations

SPRING, AUTUMN = (datetime(2024, *day, 1, tzinfo=UTC).timestamp() for day in ((3, 31), (10, 27)))


@pytest.fixture
def recogniser(tmp_path):
    with Recogniser(tmp_path) as opened:
        yield opened


def simulate_slow_readings(start, hours):
    times = start + np.arange(0, 3600 * hours, 60.0)
    return Readings.of([Channel("heat", 1 / 60)], times, np.sin(times / 5000)[:, None])


def get_daily_hours(recogniser):
    days = Operations(recogniser).call("report")["days"]
    return {day["day"]: round(sum(seconds for _, seconds in day["seconds"]) / 3600, 2) for day in days}


def test_timeline_matches_runs_after_merge(recogniser):
    teach_contexts(recogniser)
    recogniser.begin()
    first, second, _ = split_blocks(
        simulate_readings([("desk", 30), ("walk", 40), ("run", 30)], seed=2), [2500]
    )
    recogniser.feed(first)
    recogniser.save()
    recogniser.feed(second)
    recogniser.merge("run", "walk")
    timeline = Operations(recogniser).call("timeline", {"span_s": 200, "bins": 400, "end": 150})
    expected = Counter()
    for run in recogniser.profile.timeline.iterate_runs(2):
        expected[run.context] += run.end - run.start
    assert {name: sum(shares) / 200 for name, shares in timeline["shares"]} == expected
    assert expected["walk"] > 60


@pytest.mark.parametrize(
    ("change", "offsets", "hours"), [(SPRING, (3600, 7200), 23), (AUTUMN, (7200, 3600), 25)]
)
def test_daylight_saving_day_has_correct_length(recogniser, change, offsets, hours):
    recogniser.begin(Clock(True, "stated", ((0, offsets[0]), (change, offsets[1]))))
    recogniser.feed(simulate_slow_readings(change - 48 * 3600, 96))
    assert list(get_daily_hours(recogniser).values())[1:4] == [24, hours, 24]


def test_daily_totals_count_covered_time_once(recogniser):
    for start_h, hours in ((0, 20), (5, 2), (0, 3), (72, 1)):
        recogniser.begin(Clock(dated=True))
        recogniser.feed(simulate_slow_readings(1_704_067_200 + 3600 * start_h, hours))
    assert get_daily_hours(recogniser) == {"2024-01-01": pytest.approx(20, abs=0.05), "2024-01-04": 1}


@pytest.mark.parametrize(
    "readings", [simulate_readings([("desk", 50), ("walk", 50)]), simulate_home(days=1)[0]]
)
def test_live_signals_are_independent_of_polling(recogniser, readings):
    call = Operations(recogniser).call
    for index, block in enumerate(split_blocks(readings, np.linspace(1, len(readings) - 1, 12).astype(int))):
        recogniser.feed(block)
        if index % 5 == 0:
            recogniser.save()
        assert call("live")["signals"] == Operations(recogniser).call("live")["signals"]


def test_signals_preserve_spike_among_non_finite_values(recogniser):
    readings = simulate_readings([("desk", 70)])
    readings.values[-777, 0], readings.values[-5, 1], readings.values[-100:, 2] = 9, np.inf, np.nan
    recogniser.feed(readings)
    report = Operations(recogniser).call("report")
    json.dumps(report, allow_nan=False)
    x = report["signals"]["channels"][0]
    assert (x["most"], x["highs"].count(100), len(x["bins"])) == (9, 1, pytest.approx(300, abs=1))


def test_chart_queries_are_read_only(recogniser):
    teach_contexts(recogniser)
    recogniser.save()
    call, changes = (
        Operations(recogniser).call,
        recogniser.profile.database.fetch_value("SELECT total_changes()"),
    )
    assert {cluster["context"] for cluster in call("report")["terrain"]["clusters"]} == {
        "desk",
        "run",
        "walk",
    }
    live = call("live")
    assert (live["stale"], len(live["trail"]["winners"][0])) == (False, 20)
    assert recogniser.profile.database.fetch_value("SELECT total_changes()") == changes


def test_purge_clears_cached_chart_data(recogniser):
    teach_contexts(recogniser)
    recogniser.save()
    call = Operations(recogniser).call
    assert call("terrain")["clusters"]
    assert call("live")["signals"]
    call("purge")
    assert (call("live")["signals"], call("terrain")["phase"]) == (None, None)
