"""No hour is lost or duplicated at a daylight saving transition, in recordings, logs and labels."""

import json
from datetime import datetime
from zoneinfo import ZoneInfo

import numpy as np
import pytest

from simulation import run_teasense
from teasense.core.clock import Clock
from teasense.core.errors import TeasenseError
from teasense.formats.label_file import read_spans
from teasense.formats.registry import open_recording
from teasense.formats.tables import text as text_module
from teasense.sources.growing_log import GrowingLog

BERLIN = "Europe/Berlin"
DST_START, DST_END = (datetime.fromisoformat(f"2024-{day}T01:00Z").timestamp() for day in ("03-31", "10-27"))
DENSE_OFFSETS_S = np.arange(-3 * 3600, 3 * 3600, 70)
SPARSE_OFFSETS_S = np.array([-9000, -8990, 14_000, 14_010])


def format_local_times(times, zone=BERLIN):
    return [datetime.fromtimestamp(t, ZoneInfo(zone)).replace(tzinfo=None).isoformat() for t in times]


def format_local_log(times, zone=BERLIN):
    return [
        f"{timestamp} M{i % 3} {'OFF' if i % 2 else 'ON'}\n"
        for i, timestamp in enumerate(format_local_times(times, zone))
    ]


def read_lines(path, lines, **options):
    path.write_text("".join(lines))
    source = open_recording(path, **options)
    return source, np.concatenate([block.times for block in source])


@pytest.mark.parametrize("transition", [DST_START, DST_END])
@pytest.mark.parametrize(
    ("offsets_s", "host", "time_zone"),
    [
        (DENSE_OFFSETS_S, BERLIN, None),
        (DENSE_OFFSETS_S, "UTC", BERLIN),
        (SPARSE_OFFSETS_S, BERLIN, None),
        (SPARSE_OFFSETS_S, "UTC", BERLIN),
    ],
)
def test_log_intervals_are_preserved_across_a_transition(
    tmp_path, host_zone, transition, offsets_s, host, time_zone
):
    host_zone(host)
    source, times = read_lines(
        tmp_path / "log", format_local_log(transition + offsets_s), time_zone=time_zone
    )
    assert np.diff(times).tolist() == np.diff(offsets_s).tolist()
    assert [text[:19] for text in source.clock.format(times)] == format_local_times(transition + offsets_s)
    assert (source.metadata.backward_step_lines, source.skipped.counts) == ([], {})


@pytest.mark.parametrize("transition", [DST_START, DST_END])
def test_utc_log_ignores_host_transitions(tmp_path, host_zone, transition):
    host_zone(BERLIN)
    source, times = read_lines(tmp_path / "log", format_local_log(transition + DENSE_OFFSETS_S, "UTC"))
    assert set(np.diff(times)) == {70}
    assert source.clock.format(times) == format_local_times(transition + DENSE_OFFSETS_S, "UTC")


@pytest.mark.parametrize("step_s", [30, 1800, 3600])
@pytest.mark.parametrize("transition", [DST_START, DST_END])
def test_fixed_offset_recording_stays_evenly_spaced(tmp_path, monkeypatch, host_zone, transition, step_s):
    host_zone(BERLIN)
    monkeypatch.setattr(text_module, "CHUNK_CHARACTERS", 500)
    timestamps = format_local_times(transition + np.arange(-6 * 3600, 6 * 3600, step_s), "UTC")
    source, times = read_lines(
        tmp_path / "r.csv", ["time,a\n", *(f"{timestamp},0.5\n" for timestamp in timestamps)]
    )
    assert set(np.diff(times)) == {step_s}
    assert source.clock.format(times) == timestamps


@pytest.mark.parametrize("host", ["UTC", "America/New_York"])
@pytest.mark.parametrize("is_log", [True, False])
def test_repeated_hour_of_another_zone_keeps_its_order(tmp_path, host_zone, host, is_log):
    host_zone(host)
    rows = [
        "time,a\n",
        *(f"{timestamp},0.5\n" for timestamp in format_local_times(DST_END + DENSE_OFFSETS_S)),
    ]
    source, times = read_lines(
        tmp_path / "file", format_local_log(DST_END + DENSE_OFFSETS_S) if is_log else rows
    )
    assert set(np.diff(times)) == {70}
    assert source.clock.format(times) == format_local_times(DST_END + DENSE_OFFSETS_S)


@pytest.mark.parametrize("host", ["UTC", BERLIN])
def test_one_hour_gap_outside_a_transition_is_preserved(tmp_path, host_zone, host):
    host_zone(host)
    rows = [f"2024-09-15 0{hour}:{minute:02}:00,0.5\n" for hour in (1, 3) for minute in range(60)]
    assert np.ptp(read_lines(tmp_path / "r.csv", ["time,a\n", *rows])[1]) == 10_740


def test_weekday_transition_is_applied(tmp_path, monkeypatch, host_zone):
    host_zone("Africa/Cairo")
    monkeypatch.setattr(text_module, "CHUNK_CHARACTERS", 500)
    expected = datetime.fromisoformat("2024-10-31T21:00Z").timestamp() + DENSE_OFFSETS_S
    rows = [f"{timestamp},0.5\n" for timestamp in format_local_times(expected, "Africa/Cairo")]
    assert read_lines(tmp_path / "r.csv", ["time,a\n", *rows])[1].tolist() == expected.tolist()


def test_late_line_or_gap_is_not_detected_as_a_transition(tmp_path):
    input_times = DST_END + np.array([0, 1200, 900, 1210, 3500, 7300, 20_000])
    source, times = read_lines(tmp_path / "log", format_local_log(input_times, "UTC"))
    assert (times.tolist(), source.clock) == (sorted(input_times), Clock.from_local_timestamps())


def test_annotations_align_with_results_in_the_repeated_hour(tmp_path):
    timestamps = format_local_times(DST_END + np.array([-3000, -600, 600, 900, 4000, 5000]))
    suffixes = ["M1 ON Nap begin", "M1 OFF", "M1 ON Nap end", "M2 ON Eat begin", "M2 OFF", "M2 ON Eat end"]
    source, _ = read_lines(tmp_path / "log", map("{} {}\n".format, timestamps, suffixes, strict=True))
    assert [span.end - span.start for span in source.annotations] == [3601, 4101]
    rows = zip(timestamps, timestamps[1:] + timestamps[-1:], "aaabbb", strict=True)
    (tmp_path / "segments.csv").write_text("start,end,context\n" + "\n".join(map(",".join, rows)))
    scores = json.loads(run_teasense("evaluate", "segments.csv", "log", "--json", cwd=tmp_path).stdout)
    assert scores["fowlkes_mallows"] == 1


@pytest.mark.parametrize("transition", [DST_START, DST_END])
def test_followed_log_has_the_same_times_as_batch_reading(tmp_path, host_zone, transition):
    host_zone(BERLIN)
    path, lines = tmp_path / "log", format_local_log(transition + DENSE_OFFSETS_S)
    path.write_text("".join(lines[:5]))
    followed, times = GrowingLog(path), []
    for line in lines[5:]:
        with path.open("a") as file:
            file.write(line)
        times += [time for block in followed.poll() for time in block.times]
    followed.close()
    assert np.diff(times).tolist() == np.diff(DENSE_OFFSETS_S).tolist()
    assert times == read_lines(path, lines)[1].tolist()


@pytest.mark.parametrize("transition", [DST_START, DST_END])
def test_spreadsheet_serial_dates_stay_evenly_spaced(tmp_path, host_zone, transition):
    host_zone(BERLIN)
    days = (
        np.array(format_local_times(transition + DENSE_OFFSETS_S), "datetime64[s]")
        - np.datetime64("1899-12-30")
    ).astype(int) / 86400
    source, times = read_lines(tmp_path / "r.csv", ["date,a\n", *(f"{day},0.5\n" for day in days)])
    assert set(np.diff(times)) == {70}
    assert source.clock.format(times) == format_local_times(transition + DENSE_OFFSETS_S)


@pytest.mark.parametrize("offsets_s", [SPARSE_OFFSETS_S, DENSE_OFFSETS_S, np.arange(-4, 4) * 3600])
@pytest.mark.parametrize("transition", [DST_START, DST_END])
@pytest.mark.parametrize(("host", "time_zone"), [("Asia/Tokyo", BERLIN), (BERLIN, None)])
def test_recording_times_are_converted_to_utc(
    tmp_path, monkeypatch, host_zone, transition, offsets_s, host, time_zone
):
    host_zone(host)
    monkeypatch.setattr(text_module, "CHUNK_CHARACTERS", 500)
    lines = ["time,a\n", *(f"{timestamp},0.5\n" for timestamp in format_local_times(transition + offsets_s))]
    assert (
        read_lines(tmp_path / "r.csv", lines, time_zone=time_zone)[1].tolist()
        == (transition + offsets_s).tolist()
    )


@pytest.mark.parametrize(
    "spans",
    [
        [(-600, 300)],
        [(-4000, -1000), (-600, 300), (600, 1200), (3000, 4000)],
        [(-900, -600), (600, 1200)],
        [(5000, 6000), (-900, -600), (-3000, -2000), (-300, 300)],
    ],
)
def test_label_order_disambiguates_the_repeated_hour(tmp_path, spans):
    rows = (
        f"{','.join(format_local_times(DST_END + np.array(span)))},c{i}\n" for i, span in enumerate(spans)
    )
    (tmp_path / "labels.csv").write_text("start,end,context\n" + "".join(rows))
    parsed_spans = read_spans(tmp_path / "labels.csv", Clock.from_zone(BERLIN))
    assert [(span.start - DST_END, span.end - DST_END) for span in parsed_spans] == spans


@pytest.mark.parametrize("name", ["Berlin", "Europe", "/Europe/Berlin"])
def test_unknown_zone_is_rejected(name):
    with pytest.raises(TeasenseError, match="--time-zone"):
        Clock.from_zone(name)
