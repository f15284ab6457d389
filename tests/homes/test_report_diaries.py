"""The routine report's nights and outings, against the diaries of real homes."""

import csv
from datetime import date
from functools import cache

import numpy as np
import pytest

from teasense import EventLog, discover, open_recording
from teasense.homes.report.figures import compute_routine_figures

SLEEP_NAMES, OUT_NAMES = ("sleep", "sleeping", "go-to-bed"), ("out", "leaving", "leave-house", "going_out")
HOMES = "aras_a", "casas", "kasteren_a", "kasteren_b", "mit_1", "ordonez_a"
TOLERANCE_S = 900


@cache
def load_figures(directory):
    source = open_recording(directory / "events.txt", rooms=directory / "rooms.csv", time_zone="UTC")
    return compute_routine_figures(discover(EventLog.of(source, source.clock)))


def read_diary(directory, prefixes):
    """Return the start and end of each span whose context has one of `prefixes`, as (spans, 2)."""
    with (directory / "diary.csv").open(encoding="utf-8") as file:
        rows = [row[:2] for row in csv.reader(file) if row[2].lower().startswith(prefixes)]
    return np.array(rows, "datetime64[us]").astype(np.int64) / 1e6


def get_day(text):
    return (date.fromisoformat(text) - date(1970, 1, 1)).days


@pytest.mark.parametrize(
    ("home", "max_missed_count", "max_median_error_min"),
    # The second resident of aras_a moves while the first sleeps.
    [("aras_a", 2, 160), ("casas", 1, 6), ("kasteren_a", 1, 5), ("kasteren_b", 0, 25), ("ordonez_a", 0, 5)],
)
def test_nights_match_the_diary(shared_data, home, max_missed_count, max_median_error_min):
    directory = shared_data / "homes" / home
    spans = read_diary(directory, SLEEP_NAMES)
    days = (spans.mean(axis=1) - 16 * 3600) // 86_400
    expected_s = {day: np.ptp(spans[days == day], axis=1).sum() for day in np.unique(days)}
    found_s = {night["day"]: night["sleep_s"] for night in load_figures(directory)["nights"]}
    assert len(expected_s.keys() - found_s.keys()) <= max_missed_count
    assert all(day > days.max() for day in found_s.keys() - expected_s.keys())
    errors_s = [abs(found_s[day] - expected_s[day]) for day in found_s.keys() & expected_s.keys()]
    assert np.median(errors_s) <= 60 * max_median_error_min


@pytest.mark.parametrize(
    ("home", "min_recall"),
    [("aras_a", 0.7), ("casas", 1), ("kasteren_a", 1), ("kasteren_b", 0.7), ("ordonez_a", 1)],
)
def test_outings_match_the_diary(shared_data, home, min_recall):
    directory = shared_data / "homes" / home
    spans, outings = read_diary(directory, OUT_NAMES), load_figures(directory)["outings"]
    found, expected = np.array([outings["start"], outings["end"]]).T, spans[np.ptp(spans, axis=1) >= 1800]
    assert (np.abs(expected[:, None] - found) < TOLERANCE_S).all(axis=2).any(axis=1).mean() >= min_recall
    midpoints = found.mean(axis=1, keepdims=True)
    assert np.count_nonzero(~((spans[:, 0] < midpoints) & (midpoints < spans[:, 1])).any(axis=1)) <= 1


def test_outings_start_at_most_departures_in_a_diary_without_returns(shared_data):
    directory = shared_data / "homes" / "mit_1"
    departures, outings = read_diary(directory, "going-out")[:, 1:], load_figures(directory)["outings"]
    assert (np.abs(departures - outings["start"]) < TOLERANCE_S).any(axis=1).mean() >= 0.6


@pytest.mark.parametrize("home", HOMES)
def test_days_are_consecutive(shared_data, home):
    assert set(np.diff(load_figures(shared_data / "homes" / home)["days"])) == {1}


def test_night_with_a_toilet_visit_is_whole(shared_data):
    nights = {night["day"]: night for night in load_figures(shared_data / "homes" / "kasteren_a")["nights"]}
    hours = [nights[get_day(f"2008-03-0{day}")]["sleep_s"] / 3600 for day in (4, 5, 6)]
    assert hours == pytest.approx([9.1, 9.1, 9.3], abs=0.15)


def test_days_away_are_listed_as_outings(shared_data):
    figures = load_figures(shared_data / "homes" / "kasteren_a")
    outings = figures["outings"]
    for day in map(get_day, ("2008-03-01", "2008-03-09")):
        assert day in figures["days"]
        assert any(
            a / 86_400 < day < b / 86_400 - 1 for a, b in zip(outings["start"], outings["end"], strict=True)
        )
    assert figures["faults"] == []


@pytest.mark.parametrize("home", HOMES[1:])
def test_separate_bathroom_visits_are_not_one_stay(shared_data, home):
    figures = load_figures(shared_data / "homes" / home)
    names = np.array([activity["name"] for activity in figures["activities"]])[
        figures["episodes"]["activity"]
    ]
    assert np.array(figures["episodes"]["duration_s"])[np.isin(names, ["Toilet", "Bathroom"])].max() < 2400


def test_rarely_used_drawers_are_not_reported(shared_data):
    figures = load_figures(shared_data / "homes" / "mit_1")
    assert [entry for entry in figures["alerts"] + figures["faults"] if entry["sensor"]] == []


def test_false_triggers_in_an_empty_home_are_no_kitchen_use(shared_data):
    figures = load_figures(shared_data / "homes" / "kasteren_b")
    starts, outings = np.array(figures["meals"]["start"])[:, None], figures["outings"]
    assert not ((starts > outings["start"]) & (starts < outings["end"])).any()
