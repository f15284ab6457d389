"""A time with no UTC offset is in --time-zone, else in the host's zone, in every file and interface."""

import json
from datetime import datetime
from zoneinfo import ZoneInfo

import numpy as np
import pytest

from simulation import run_teasense
from teasense.core.clock import Clock
from teasense.core.labels import Span
from teasense.daemon.source_state import SourceState
from teasense.formats.label_file import read_spans
from teasense.formats.registry import open_recording
from teasense.recognition.recogniser import Recogniser
from teasense.sources.base import SourceServices
from teasense.sources.followed_log import FollowedLog
from teasense.sources.growing_log import GrowingLog

BERLIN = "Europe/Berlin"
START = datetime.fromisoformat("2024-05-13T08:00Z").timestamp()  # 10:00 in Berlin
TIMES = START + np.arange(0, 4 * 3600, 60)
LABELS = "start,end,context\n2024-05-13 10:10,2024-05-13 10:40,dark\n"
EXPECTED_SPAN = Span(START + 600, START + 2400, "dark")
TIMESTAMP_FORMATS = {
    "epoch": lambda time: f"{time:.0f}",
    "utc": lambda time: datetime.fromtimestamp(time, ZoneInfo("UTC")).isoformat(),
    "offset": lambda time: datetime.fromtimestamp(time, ZoneInfo("Asia/Kolkata")).isoformat(),
    "local": lambda time: datetime.fromtimestamp(time, ZoneInfo(BERLIN)).isoformat()[:19],
}
LAYOUTS = {
    "recording": ("time,lux\n", "{timestamp},{lux}\n"),
    "log": ("", "{timestamp} M1 {state}\n"),
    "history": ("entity_id,state,last_changed\n", "binary_sensor.door,{state},{timestamp}\n"),
}
FILE_KINDS = [
    *(("recording", name) for name in TIMESTAMP_FORMATS),
    *(("log", name) for name in ("utc", "offset", "local")),
    ("history", "utc"),
]
ZONE_CHOICES = [(BERLIN, None), ("America/New_York", BERLIN)]


def write_file(path, layout, timestamp_format, times=TIMES):
    header, row = LAYOUTS[layout]
    rows = (
        row.format(
            timestamp=TIMESTAMP_FORMATS[timestamp_format](time),
            lux=index % 7 + 0.5,
            state="off" if index % 2 else "on",
        )
        for index, time in enumerate(times)
    )
    path.write_text(header + "".join(rows))
    return path


def get_times(blocks):
    return [time for block in blocks for time in block.times.tolist()]


def get_label_times(profile):
    with Recogniser(profile) as recogniser:
        return [(label.span.start, label.span.end) for label in recogniser.profile.label_store.list_labels()]


@pytest.fixture
def labels_path(tmp_path):
    (tmp_path / "labels.csv").write_text(LABELS)
    return tmp_path / "labels.csv"


@pytest.mark.parametrize(("host", "time_zone"), ZONE_CHOICES)
@pytest.mark.parametrize("kind", FILE_KINDS)
def test_local_time_is_the_same_instant_for_every_file_format(
    tmp_path, labels_path, host_zone, kind, host, time_zone
):
    host_zone(host)
    source = open_recording(write_file(tmp_path / "file", *kind), time_zone=time_zone)
    clock = Clock.from_json(json.loads(json.dumps(source.clock.to_json())))
    assert get_times(source) == TIMES.tolist()
    assert read_spans(labels_path, clock) == [EXPECTED_SPAN]
    assert clock.parse("2024-05-13 10:10") == clock.parse("2024-05-13T08:10Z") == EXPECTED_SPAN.start


@pytest.mark.parametrize(("host", "time_zone"), ZONE_CHOICES)
def test_labels_without_a_clock_use_the_time_zone(labels_path, host_zone, host, time_zone):
    host_zone(host)
    assert read_spans(labels_path, None, time_zone=time_zone) == [EXPECTED_SPAN]


@pytest.mark.parametrize("local_count", [20, 220])
def test_log_may_switch_to_explicit_offsets(tmp_path, host_zone, local_count):
    host_zone(BERLIN)
    path = write_file(tmp_path / "log", "log", "local", TIMES[:local_count])
    path.write_text(path.read_text() + write_file(path, "log", "utc", TIMES[local_count:]).read_text())
    assert get_times(open_recording(path)) == TIMES.tolist()


@pytest.mark.parametrize(("host", "options"), [(BERLIN, []), ("Asia/Tokyo", ["--time-zone", BERLIN])])
@pytest.mark.parametrize(
    "arguments", [["--file", "labels.csv"], ["dark", "--from", "2024-05-13 10:10", "--to", "10:40"]]
)
def test_label_command_uses_the_time_zone(tmp_path, labels_path, host_zone, arguments, host, options):
    host_zone(host)
    run_teasense(
        "replay", write_file(tmp_path / "r.csv", "recording", "offset"), "--profile", "p", cwd=tmp_path
    )
    run_teasense("label", *arguments, *options, "--profile", "p", cwd=tmp_path)
    assert get_label_times(tmp_path / "p") == [(EXPECTED_SPAN.start, EXPECTED_SPAN.end)]


@pytest.mark.parametrize(("host", "time_zone"), ZONE_CHOICES)
@pytest.mark.parametrize("timestamp_format", ["utc", "local"])
def test_initially_empty_followed_log_uses_the_time_zone(
    tmp_path, host_zone, timestamp_format, host, time_zone
):
    host_zone(host)
    (tmp_path / "log").touch()
    followed = GrowingLog(tmp_path / "log", time_zone=time_zone)
    write_file(tmp_path / "log", "log", timestamp_format)
    assert get_times(followed.poll()) == TIMES.tolist()
    followed.close()


@pytest.mark.parametrize(("time_zone", "is_continued"), [(None, True), ("Asia/Tokyo", False)])
def test_log_with_version_1_clock_resumes_at_its_next_event(tmp_path, host_zone, time_zone, is_continued):
    path = write_file(tmp_path / "log", "log", "local", TIMES[:100])
    with Recogniser(tmp_path / "p") as recogniser:
        recogniser.begin(Clock(dated=True))
        for block in open_recording(path):  # In UTC, these are the times that version 1 stored.
            recogniser.feed(block)
        host_zone(BERLIN)
        source = GrowingLog(write_file(path, "log", "local"), time_zone=time_zone)
        assert (
            bool(SourceState(FollowedLog(source, SourceServices()), recogniser).initial_events)
            != is_continued
        )
    timestamps = [timestamp[:19] for timestamp in source.clock.format(get_times(source.poll()))]
    source.close()
    assert timestamps == [TIMESTAMP_FORMATS["local"](time) for time in TIMES[100:]]
