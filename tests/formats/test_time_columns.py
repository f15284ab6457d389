"""The time column of a CSV recording: units, counters and date formats."""

from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import pytest
from csv_examples import build_timed_csv, read_all

from teasense.core.errors import TeasenseError
from teasense.formats import csv_recording
from teasense.formats.registry import open_recording
from teasense.formats.tables import text as text_module


@pytest.mark.parametrize(
    ("input_times", "expected_times"),
    [
        ([5, 6, 7, 8, 0, 1, 2], [5, 6, 7, 8, 0, 1, 2]),
        ([900, 1, 2, 3, 4], [1, 2, 3, 4]),
        ([11, 12, 13, 14, 1], [11, 12, 13, 14]),
        ([1, 2, 4, 3, 5, 6], [1, 2, 3, 5, 6]),
        ([1, 2, 3, 9000, 9001], [1, 2, 3, 9000, 9001]),
    ],
)
def test_only_isolated_timestamp_outliers_are_dropped(read_recording, input_times, expected_times):
    assert read_recording(build_timed_csv("time (s)", input_times))[1].tolist() == expected_times


@pytest.mark.parametrize(
    ("name", "first", "step", "first_s", "step_s"),
    [
        ("time", 31.0, 30.0, 31, 30),
        ("time_ms", 500, 20, 0.5, 0.02),
        ("timestamp", 500, 20, 0.5, 0.02),
        ("micros", 2_000_000_000, 10_000, 2000, 0.01),
        ("time", 1_700_000_000_000, 250, 1.7e9, 0.25),
        ("time", 45_364.0, 1 / 144, 1_710_288_000, 600),
    ],
)
def test_time_unit_is_inferred(read_recording, name, first, step, first_s, step_s):
    _, times, _ = read_recording(build_timed_csv(name, [first + i * step for i in range(12)]))
    np.testing.assert_allclose(times, first_s + np.arange(12) * step_s, rtol=0, atol=1e-6)


@pytest.mark.parametrize(
    "date_format",
    [
        *(
            "%Y-%m-%d %H:%M:%S",
            "%d/%m/%Y %H:%M",
            "%m/%d/%y %I:%M:%S %p",
            "%d.%m.%Y %H:%M",
            '"%b %d, %Y %H:%M"',
        ),
        *("%d.%m.%Y %H.%M.%S", "%Y-%m-%d_%H-%M-%S", "%Y%m%dT%H%M%S", "%a %b %d %H:%M:%S %Y"),
        *("%y-%m-%d %H:%M", "%d-%m-%y %H:%M", "%Y-%m-%d %H:%M:%S,%H:%M:%S"),
    ],
)
def test_every_date_format_is_parsed(read_recording, date_format):
    timestamps = [datetime(2024, 1, 12, 22) + timedelta(minutes=20 * i) for i in range(12)]
    names = "when,clock" if ",%H" in date_format else "when"
    source, times, _ = read_recording(
        build_timed_csv(names, [timestamp.strftime(date_format) for timestamp in timestamps])
    )
    assert source.clock.format(times) == [timestamp.isoformat() for timestamp in timestamps]


def test_times_of_day_continue_past_midnight(read_recording):
    assert read_recording(build_timed_csv("time", ["23:59:58", "23:59:59", "00:00:00"]))[1].tolist() == [
        86398,
        86399,
        86400,
    ]


@pytest.mark.parametrize("has_offsets", [True, False])
@pytest.mark.parametrize("step_s", [30, 1800, 3600])
@pytest.mark.parametrize("day", ["2024-03-30", "2024-10-26"])
def test_intervals_are_preserved_across_daylight_saving(
    tmp_path, monkeypatch, host_zone, day, step_s, has_offsets
):
    host_zone("Europe/Berlin")
    monkeypatch.setattr(text_module, "CHUNK_CHARACTERS", 2000)
    monkeypatch.setattr(csv_recording, "_BATCH_CELL_COUNT", 1)
    true_times = datetime.fromisoformat(f"{day}T20:00Z").timestamp() + np.arange(0, 8 * 3600, step_s)
    datetimes = [datetime.fromtimestamp(t, ZoneInfo("Europe/Berlin")) for t in true_times]
    timestamps = [
        (local_time if has_offsets else local_time.replace(tzinfo=None)).isoformat()
        for local_time in datetimes
    ]
    (tmp_path / "r.csv").write_text(build_timed_csv("time", timestamps))
    source = open_recording(tmp_path / "r.csv")
    clock = source.clock
    _, times, _ = read_all(source)
    assert set(np.diff(times)) == {step_s}
    assert clock.format(times) == timestamps


@pytest.mark.parametrize("period_s", [0.02, 1, 10, 30, 60])
def test_hhmmss_time_is_not_parsed_as_seconds(read_recording, period_s):
    timestamps = [datetime(2024, 3, 19, 14, 30, 30) + timedelta(seconds=period_s * n) for n in range(2000)]
    text = build_timed_csv(
        "time",
        [
            f"{timestamp:%H%M%S.%f}"[:9].removesuffix(".00")
            for timestamp in timestamps[: int(5000 / period_s)]
        ],
    )
    with pytest.raises(TeasenseError, match="hhmmss"):
        read_recording(text)
    assert read_recording(text, time_unit="s")[1][0] == 143_030


@pytest.mark.parametrize(
    "seconds", [range(143_000, 143_050), range(143_000, 143_200), [*range(30), *range(500, 530)]]
)
def test_seconds_resembling_hhmmss_stay_seconds(read_recording, seconds):
    assert read_recording(build_timed_csv("time", seconds))[1].tolist() == list(seconds)


@pytest.mark.parametrize(
    ("date", "order", "expected_date"),
    [("24-03-19", "ymd", "2024-03-19"), ("05-05-24", "dmy", "2024-05-05")],
)
def test_ambiguous_year_position_requires_date_order(read_recording, date, order, expected_date):
    text = build_timed_csv("time", [f"{date} 12:00:0{second}" for second in range(5)])
    with pytest.raises(TeasenseError, match="year last or first: give --date-order dmy or ymd"):
        read_recording(text)
    source, times, _ = read_recording(text, date_order=order)
    assert source.clock.format(times[:1]) == [f"{expected_date}T12:00:00"]


@pytest.mark.parametrize("date", ["3/19/24", "19.03.24", "19-Mar-24"])
def test_spreadsheet_short_date_has_its_year_last(read_recording, date):
    source, times, _ = read_recording(
        build_timed_csv("time", [f"{date} 12:00:0{second}" for second in range(5)])
    )
    assert source.clock.format(times[:1]) == ["2024-03-19T12:00:00"]


@pytest.mark.parametrize("date", ["19-03-2024", "3/19/24", "19.03.24", "19-Mar-24"])
def test_unambiguous_single_date_needs_no_date_order(read_recording, date):
    source, times, _ = read_recording(
        build_timed_csv("time", [f"{date} 12:00:0{second}" for second in range(5)])
    )
    assert source.clock.format(times[:1]) == ["2024-03-19T12:00:00"]


def make_counter_table(header, first, step):
    cells = ",0.5" * max(1, header.count(","))
    return "\n".join([header, *(f"{first + index * step}{cells}" for index in range(240))])


@pytest.mark.parametrize(
    ("header", "first", "step"),
    [
        ("timestamp,temp,co2", 0, 30),
        ("timestamp,temp,co2", 86_417, 7),
        ("timestamp,lux", 36_000, 10),
        ("ts,value", 0, 5),
        ("timestamp,acc_x", 0, 60),
        ("timestamp,value", 12, 301),
        ("timestamp,accX,accY", 0, 1),
        ("", 0, 30),
    ],
)
def test_ambiguous_counter_requires_a_time_unit(read_recording, header, first, step):
    text = make_counter_table(header, first, step)
    with pytest.raises(TeasenseError, match="give --time-unit"):
        read_recording(text)
    assert np.ptp(read_recording(text, time_unit="s")[1]) == 239 * step


@pytest.mark.parametrize(
    ("header", "first", "step"),
    [
        ("timestamp,accX,accY,accZ", 0, 10),
        ("timestamp,ax,ay,temp", 0, 20),
        ("timestamp,x,y", 0, 30),
        ("timestamp,value", 0, 16),
        ("timestamp,temp,co2", 0, 250),
        ("timestamp,temp,co2", 0, 1000),
        ("millis,temp", 0, 30),
        ("", 1203, 20),
    ],
)
def test_millisecond_counter_needs_no_time_unit(read_recording, header, first, step):
    assert np.ptp(read_recording(make_counter_table(header, first, step))[1]) == pytest.approx(
        239 * step / 1000
    )


@pytest.mark.parametrize("starts", [(36, 103), (0, 100), (20, 110, 230), (143_020, 143_105)])
def test_seconds_with_gaps_are_not_parsed_as_hhmmss(read_recording, starts):
    seconds = [round(start + index / 10, 1) for start in starts for index in range(150)]
    assert read_recording(build_timed_csv("time", seconds))[1].tolist() == seconds


def test_date_among_seconds_is_an_invalid_time(read_recording):
    source, times, _ = read_recording(build_timed_csv("time", [*range(5), "01/02/2024", *range(5, 10)]))
    assert times.tolist() == list(range(10))
    assert source.skipped.counts == {csv_recording.INVALID_TIME: 1}
