import json
import threading
import time
from datetime import datetime

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from simulation import simulate_readings, teach_contexts
from teasense import Clock, Recogniser, TeasenseError
from teasense.api import Operations, access, query_handlers
from teasense.api.registry import OPERATIONS
from teasense.api.similarity import is_similar_spelling
from teasense.api.time_parsing import parse_span
from teasense.core.durations import format_duration, parse_duration
from teasense.core.labels import ProfileCommand
from teasense.daemon.client import connect

QUERY_OPERATIONS = [
    "status",
    "clock",
    "contexts",
    "clusters",
    "cluster_table",
    "maps",
    "history",
    "transitions",
    "export",
]


@pytest.mark.parametrize("name", QUERY_OPERATIONS)
def test_query_results_are_json(call, name):
    with Recogniser() as empty:
        for result in (call(name, {}), Operations(empty).call(name, {})):
            assert json.loads(json.dumps(result, allow_nan=False)) == result


@pytest.mark.parametrize(
    ("name", "arguments", "message"),
    [
        ("_private", {}, "no operation"),
        ("status", [], "Expected `object`"),
        ("status", {"self": 1}, "unknown field `self`; it takes none"),
        ("label", {}, "missing required field `name`"),
        ("label", {"name": 3}, "Expected `str`.*got name=3"),
        ("label", {"name": "a", "last_s": float("nan")}, "got last_s=nan"),
        ("label", {"name": "a", "last_s": 0}, "longer than 0"),
        ("label", {"name": "a", "cluster": True}, "got cluster=True"),
        ("label", {"name": "a", "start": 1}, "both"),
        ("label", {"name": "a", "start": "1e300", "end": "1e301"}, "not a time"),
        ("label", {"name": "a", "cluster": 1, "last_s": 5}, "only one"),
        ("teach", {"spans": [[1, 2]]}, "length 4.*got spans="),
        ("freeze", {"frozen": "no"}, "Expected `bool`.*got frozen='no'"),
        ("history", {"count": 0}, "from 1 to"),
        ("export", {"page": [10**30, 0]}, "got page="),
        ("forget", {"name": "x" * 1001}, "length <= 1000.*got name="),
        ("forget", {"name": b"desk"}, "not JSON serializable"),
        ("forget", {"\ud800": 1}, "it takes name"),
    ],
)
def test_invalid_arguments_are_rejected(call, name, arguments, message):
    with pytest.raises(TeasenseError, match=message):
        call(name, arguments)


def test_numpy_floats_are_accepted_as_numbers(call):
    assert call("label", {"name": "bed", "start": np.float64(47), "end": 60})["spans"][0]["start_s"] == 47


@pytest.mark.parametrize("name", [name for name, operation in OPERATIONS.items() if operation.read_only])
def test_read_only_operation_runs_while_profile_is_locked(recogniser, tmp_path, name):
    arguments = {"spans": []} if name == "find_asked_recording" else {}
    change_count = recogniser.profile.database.fetch_value("SELECT total_changes()")
    Operations(recogniser).call(name, arguments)
    assert recogniser.profile.database.fetch_value("SELECT total_changes()") == change_count
    with connect(tmp_path / "profile") as call:
        call(name, arguments)


def test_recorded_commands_reproduce_decisions(recogniser):
    commands = []
    call = Operations(recogniser, on_command=commands.append).call
    [unlabelled_id] = [cluster["id"] for cluster in call("clusters", {}) if cluster["context"] == "unknown"]
    call("label", {"name": "bed", "cluster": unlabelled_id})
    call("label", {"name": "table", "start": "10 s ago", "end": "now"})
    with pytest.raises(TeasenseError):
        call("forget", {"name": "nothing"})
    call("merge", {"source": "table", "target": "desk"})
    call("purge", {})
    with Recogniser() as other:
        teach_contexts(other)
        other.feed(simulate_readings([("bed", 20), ("desk", 20)], seed=3, start=45))
        for command in commands:
            other.execute_command(ProfileCommand(command.action, json.loads(json.dumps(command.arguments))))
        later_readings = simulate_readings([("bed", 9), ("walk", 9)], seed=4, start=85)
        assert list(other.feed(later_readings)) == list(recogniser.feed(later_readings))
    assert [command.action for command in commands] == ["label", "label", "merge", "purge"]


@pytest.mark.parametrize("clock", [None, Clock(dated=True)])
def test_saving_does_not_change_clusters(recogniser, call, clock):
    if clock:
        for start in (1.7e9, 1.7e9 + 100):
            recogniser.save()
            recogniser.begin(clock)
            recogniser.feed(simulate_readings([("walk", 20), ("bed", 20)], start=start))
    unsaved = call("clusters", {})
    recogniser.save()
    assert call("clusters", {}) == unsaved
    assert sum(cluster["seconds"] for cluster in unsaved) >= 70


def test_clustering_runs_without_the_lock(recogniser, monkeypatch):
    lock, lock_states, cluster_windows = threading.Lock(), [], access.cluster_windows
    monkeypatch.setattr(
        access,
        "cluster_windows",
        lambda *arguments: lock_states.append(lock.locked()) or cluster_windows(*arguments),
    )
    for name in ("clusters", "maps"):
        Operations(recogniser, lock).call(name, {})
    assert lock_states == [False, False]


def test_pagination_returns_every_run_once(recogniser, call, monkeypatch):
    for seed in (1, 2):
        recogniser.save()
        recogniser.begin()
        recogniser.feed(simulate_readings([("walk", 10), ("desk", 10)] * 5, seed))
    full_csv = call("export", {})["csv"]
    monkeypatch.setattr(query_handlers, "RUNS_PER_PAGE", 4)
    monkeypatch.setattr(access, "RUNS_PER_LOCK", 3)
    pages = [call("export", {})]
    while pages[-1]["next"]:
        pages.append(call("export", {"page": pages[-1]["next"]}))
    assert len(pages) > 5
    assert "".join(page["csv"] for page in pages) == full_csv
    starts = [row.split(",")[0] for row in full_csv.splitlines()[1:]]
    for count in (1, 13, 1000):
        assert [run["start"] for run in call("history", {"count": count})] == starts[-count:]


def test_duplicate_context_causes_a_warning(call):
    assert call("label", {"name": "bed", "start": 47, "end": 60})["warnings"] == []
    [warning] = call("label", {"name": "table"})["warnings"]
    assert "'table' from 'desk'" in warning
    assert call("label", {"name": "table"})["warnings"] == []


def test_short_overlap_causes_no_duplicate_warning(call):
    call("label", {"name": "walk", "start": 47, "end": 52})
    assert call("label", {"name": "bed", "start": 53, "end": 63})["warnings"] == []


def test_span_is_clipped_to_the_readings(call):
    assert call("label", {"name": "desk", "start": 70, "end": 900})["spans"][0]["end"] == "85"


def test_relative_times_use_the_host_clock_after_an_outage(recogniser, call):
    recogniser.begin(Clock.from_host())
    recogniser.feed(simulate_readings([("bed", 30)], start=int(time.time()) - 7230))
    with pytest.raises(TeasenseError, match="too few readings"):
        call("label", {"name": "bed", "start": "20 s ago", "end": "now"})
    assert "2 h old" in call("label", {"name": "bed"})["warnings"][0]


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        ("walking", "walkng", True),
        ("desk", "dsek", True),
        ("cafe", "Café", True),
        ("at desk", "at-desk", True),
        ("cat", "c\u0430t", True),
        ("walking", "working", False),
        ("room 1", "room 2", False),
        ("upstairs", "downstairs", False),
        ("walking upstairs", "walking downstairs", False),
        ("かぎ", "かき氷屋", False),
        ("寝る", "寝室", False),
    ],
)
def test_similar_spellings_are_detected(first, second, expected):
    assert is_similar_spelling(first, second) == expected


@pytest.mark.parametrize(
    ("start", "end", "expected"),
    [
        ("0:05", "00:20:30", ("10T00:05", "10T00:20:30")),
        ("23:50", "0:10", ("09T23:50", "10T00:10")),
        ("14:30", "14:05", ("09T14:30", "09T14:05")),
        ("2:05 PM", "3pm", ("09T14:05", "09T15:00")),
        ("12am", "now", ("10T00:00", "10T00:30")),
        ("yesterday 0.10", "0:20", ("09T00:10", "09T00:20")),
        ("an hour ago", "1,5 min ago", ("09T23:30", "10T00:28:30")),
        ("2024-03-08 14:05", "14:30", ("08T14:05", "08T14:30")),
    ],
)
def test_informal_times_are_parsed(start, end, expected):
    def to_timestamp(text):
        return datetime.fromisoformat(f"2024-03-{text}+02:00").timestamp()

    clock = Clock(True, "stated", ((0.0, 7200),))
    assert parse_span(start, end, clock, to_timestamp("10T00:30")) == tuple(map(to_timestamp, expected))


@pytest.mark.parametrize("text", ["25:00", "14:61", "13pm", "soon", "5 parsecs ago", "-5 min ago", "14"])
def test_invalid_time_is_rejected(text):
    with pytest.raises(TeasenseError, match="is not a"):
        parse_span(text, "now", Clock(dated=True), 1.7e9)


@given(st.integers(0, 3599))
def test_formatted_duration_round_trips(seconds):
    assert parse_duration(format_duration(seconds)) == seconds
