from datetime import datetime

import pytest

from teasense.core.clock import Clock
from teasense.core.errors import TeasenseError
from teasense.formats.label_file import read_spans
from teasense.formats.registry import open_recording


@pytest.fixture
def read_times(tmp_path):
    def read(cells, header="time", **options):
        path = tmp_path / "room.csv"
        path.write_text(f"{header},light\n" + "".join(f"{cell},{i % 2}.5\n" for i, cell in enumerate(cells)))
        return [time for block in open_recording(path, **options) for time in block.times.tolist()]

    return read


def format_cells(template):
    return [template.format(minute) for minute in range(30, 35)]


def parse_iso(text):
    return datetime.fromisoformat(text).timestamp()


@pytest.mark.parametrize(
    ("template", "host", "time_zone", "offset"),
    [
        ("2024-03-09 14:{} CET", "America/New_York", None, "+01:00"),
        ("2024-03-09 14:{} CET", "UTC", "Asia/Tokyo", "+01:00"),
        ("2024-03-09 2:{}:00 PM EST", "UTC", None, "-05:00"),
        ("Sat Mar  9 14:{}:00 AEDT 2024", "UTC", None, "+11:00"),
        ("2024-03-09 14:{} CST", "America/Chicago", None, "-06:00"),
        ("2024-03-09 14:{} CST", "America/Chicago", "Asia/Shanghai", "+08:00"),
        ("2024-03-09 14:{} GST", "UTC", "Asia/Dubai", "+04:00"),
        ("2024-03-09 14:{}:00 +0530 IST", "UTC", None, "+05:30"),
        ("2024-03-09 14:{} GMT", "Asia/Tokyo", None, "+00:00"),
    ],
)
def test_abbreviation_gives_the_utc_offset(read_times, host_zone, template, host, time_zone, offset):
    host_zone(host)
    assert read_times(format_cells(template), time_zone=time_zone)[0] == parse_iso(
        f"2024-03-09T14:30{offset}"
    )


def test_abbreviation_applies_in_a_separate_time_column(read_times):
    times = read_times(format_cells("2024-03-09,14:{}:00 CET"), "date,time")
    assert times[0] == parse_iso("2024-03-09T14:30+01:00")


def test_abbreviations_resolve_a_repeated_hour(read_times):
    cells = [f"2024-10-27 02:{minute} {name}" for name in ("CEST", "CET") for minute in ("00", "30")]
    assert read_times(cells) == [parse_iso("2024-10-27T00:00Z") + 1800 * index for index in range(4)]


@pytest.mark.parametrize(("name", "time_zone"), [("CST", None), ("IST", "Europe/Berlin"), ("XYT", None)])
def test_ambiguous_abbreviation_names_the_time_zone_option(read_times, name, time_zone):
    with pytest.raises(TeasenseError, match=f"room.csv, line 2.*{name}.*--time-zone"):
        read_times(format_cells("2024-03-09 14:{} " + name), time_zone=time_zone)


def test_label_file_resolves_abbreviations(tmp_path):
    (path := tmp_path / "labels.csv").write_text(
        "start,end,context\n2024-03-09 14:30 IST,2024-03-09 14:40 IST,a\n"
    )
    with pytest.raises(TeasenseError, match=r"line 2.*--time-zone"):
        read_spans(path, Clock.from_host())
    assert read_spans(path, Clock.from_host(), time_zone="Asia/Kolkata")[0].start == parse_iso(
        "2024-03-09T09:00Z"
    )


@pytest.mark.parametrize("date", ["24/03/19", "24/3/19", "24-03-19"])
def test_one_day_with_a_two_digit_year_needs_a_date_order(read_times, date):
    cells = format_cells(date + " 14:{}")
    with pytest.raises(TeasenseError, match="--date-order dmy or ymd"):
        read_times(cells)
    assert read_times(cells, date_order="ymd")[0] == parse_iso("2024-03-19T14:30Z")
    assert read_times(cells, date_order="dmy")[0] == parse_iso("2019-03-24T14:30Z")


@pytest.mark.parametrize("date", ["03/19/24", "19/03/2024"])
def test_one_day_with_one_valid_order_needs_no_option(read_times, date):
    assert read_times(format_cells(date + " 14:{}"))[0] == parse_iso("2024-03-19T14:30Z")
