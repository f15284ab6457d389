"""CASAS logs and Home Assistant histories in their export formats."""

import gzip
import json
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from simulation import run_teasense
from teasense import TeasenseError
from teasense.core.labels import normalise_context_name
from teasense.formats import home_log
from teasense.formats.casas import EventParser
from teasense.formats.home_log import HomeLog, is_home_log
from teasense.formats.registry import open_recording
from teasense.homes.event_log import EventLog

NOON = 1_710_849_600.0  # 2024-03-19 12:00


@pytest.fixture
def open_log(tmp_path):
    def open_log(text, **options):
        (tmp_path / "log").write_bytes(text if isinstance(text, bytes) else text.encode())
        return open_recording(tmp_path / "log", **options)

    return open_log


def format_log(*rows):
    """Format `rows` of (seconds after NOON, text after the timestamp)."""
    return "".join(f"2024-03-19 12:{s // 60:02}:{s % 60:02}\t{suffix}\n" for s, suffix in rows)


def list_events(source):
    log = EventLog.of(source, source.clock)
    names = [log.channels[n].name for n in log.sensors]
    return list(zip((log.times - NOON).round(6).tolist(), names, log.on.tolist(), strict=True))


def list_spans(source):
    return [(span.start - NOON, span.end - NOON, span.context) for span in source.annotations]


@pytest.mark.parametrize(
    "text",
    [
        "2024-03-19 12:00:00.5\tM01\tON\n2024-03-19\t12:00:07  d2 CLOSE",
        '2024-03-19,12:00:00.500000,M01,ON,Eat="begin"\r\n2024-03-19,12:00:07,d2,closed,Eat="end"\r\n',
        "2024-03-19 12:00:00.5 M01 Hall Door ON Hub-Motion\n"
        "2024-03-19 12:00:07 d2 Ignore Ignore OFF Hub-Door\n",
        "My home\n\ndate;time;sensor;value\n19.03.2024;12:00:00,5;M01;ON\n;;;\n19.03.2024;12:00:07;d2;OFF\n",
        "2024-03-19T12:00:00.50 M01 ON\n2024-03-19T12:00:07\td2\tOFF\n",
        "2024-03-19;12:00:00,5;M01;ON\n2024-03-19;12:00:07;d2;OFF\n",
        '"3/19/2024","12:00:00.5 PM","M01","ON"\n"3/19/2024","12:00:07 PM","d2","OFF"\n',
        "2024-03-19T13:00:00.5+01:00 M01 PRESENT\n2024-03-19T13:00:07+01:00 d2 ABSENT\n",
        "19 Mar 2024 12:00:00.5 M01\0 ON\nMarch 19, 2024 12:00:07 \x1b[32md2\x1b[0m OFF\n",
        "2024-03-19\xa012:00:00.5\xa0M01\xa0ON\n2024-03-19\xa012:00:07 d2 OFF\n",
        gzip.compress(b"2024-03-19 12:00:00.5 M01 OPEN\n2024-03-19 12:00:07 d2 OFF\n", mtime=0),
    ],
)
def test_every_layout_gives_the_same_events(open_log, text):
    source = open_log(text)
    assert list_events(source) == [(0.5, "M01", True), (7, "d2", False)]
    assert not source.skipped.counts


@pytest.mark.parametrize(
    "text",
    [
        "time,light,door\n2024-03-19 12:00:00,3,on\n2024-03-19 12:00:01,4,off\n",
        "time,door,fan\n2024-03-19 12:00:00,on,off\n2024-03-19 12:00:01,off,on\n",
        "time,place,door,light\n2024-03-19 12:00:00,hall,on,312\n2024-03-19 12:00:01,hall,off,2\n",
        "2024-03-19 12:00:00,walking,0.5,on\n2024-03-19 12:00:01,walking,0.7,off\n",
        "time,label,door\n2024-03-19 12:00:00,on the sofa,1\n2024-03-19 12:00:01,on the sofa,0\n",
    ],
)
def test_measurement_table_is_not_detected_as_a_log(tmp_path, text):
    (tmp_path / "file").write_text(text)
    assert not is_home_log(tmp_path / "file")


def test_skipped_lines_are_reported_by_reason(open_log):
    text = format_log((0, "M1 ON"), (1, "M1 ON0"), (2, "M2 O"), (3, "T1 21.5"), (4, "E1 START"), (5, "M1"))
    source = open_log(
        text + "024-03-19 12:00:06 M1 ON\n\n2024-02-31 12:00:07 M1 ON\n" + format_log((8, "M1 OFF"))
    )
    assert list_events(source) == [(0, "M1", True), (8, "M1", False)]
    assert source.skipped.lines == {
        "unreadable time": [7, 9],
        "too few cells": [6],
        "unreadable state": [2, 3],
    }
    assert source.metadata.non_event_counts == {"numeric readings": 1, "other messages": 1}


def test_sensor_keeps_its_first_spelling(open_log):
    source = open_log(format_log((0, "Café ON"), (1, "CAFE\u0301 OFF")))
    assert list_events(source) == [(0, "Café", True), (1, "Café", False)]


def test_spreadsheet_serial_dates_are_rejected(open_log):
    with pytest.raises(TeasenseError, match=r"line 1: .* unreadable time"):
        open_log("45370,12:00:00,M1,ON\n45370,12:00:01,M1,OFF\n")


def test_out_of_order_line_is_sorted(open_log):
    source = open_log(format_log((0, "M1 ON"), (5, "M1 OFF"), (3, "M2 ON"), (9, "M2 OFF")))
    assert [time for block in source for time in block.times - NOON] == [0, 3, 5, 9]
    assert source.metadata.backward_step_lines == [3]


def test_duplicated_section_is_read_once(open_log):
    source = open_log(2 * format_log((0, "M1 ON"), (0, "M1 ON"), (5, "M1 OFF")))
    assert list_events(source) == [(0, "M1", True), (0, "M1", True), (5, "M1", False)]
    assert source.skipped.lines == {"written twice": [4, 5, 6]}


@pytest.mark.parametrize("year", ["2014", "2042"])
def test_mistyped_year_is_skipped(open_log, year):
    source = open_log(
        format_log((0, "M1 ON")) + f"{year}-03-19 12:00:01 M1 OFF\n" + format_log((2, "M1 ON"), (3, "M1 OFF"))
    )
    assert [time for time, *_ in list_events(source)] == [0, 2, 3]
    assert source.skipped.lines == {"time out of order": [2]}


def test_ambiguous_date_order_is_rejected(open_log):
    with pytest.raises(TeasenseError, match="--date-order"):
        open_log("01/02/2024 12:00:00 M1 ON\n")


def test_size_limited_blocks_have_every_channel(open_log, monkeypatch):
    monkeypatch.setattr(home_log, "BLOCK_CELLS", 4)
    blocks = list(open_log(format_log((0, "M1 ON"), (1, "M1 OFF"), (2, "M2 ON"))))
    np.testing.assert_array_equal(blocks[0].values, [[1, np.nan], [0, np.nan]])
    np.testing.assert_array_equal(blocks[1].values, [[np.nan, 1]])


def test_sensor_limit_error_names_the_line(open_log):
    with pytest.raises(TeasenseError, match=r"line 501: .* 500 binary sensors"):
        open_log(format_log(*((n, f"M{n} ON") for n in range(600))))


def test_history_yields_sorted_state_changes(open_log):
    rows = ["a,on,0", "a,unavailable,2", "a,on,3", "a,off,4", "B,unknown,0", "B,on,1", "B,on,5", "B,off,6"]
    text = "".join(f"binary_sensor.{row[:-1]}2024-03-19T12:00:0{row[-1]}.000Z\n" for row in rows)
    source = open_log(f"entity_id,state,last_changed\n{text}sensor.t,21.5,2024-03-19T12:00:00.000Z\n")
    changes = [(time, name[-1], is_on) for time, name, is_on in list_events(source)]
    assert changes == [(0, "a", True), (1, "B", True), (4, "a", False), (6, "B", False)]
    assert source.metadata.non_event_counts == {
        "states left out (not power, humidity, CO2, illuminance or distance)": 1,
        "unavailable or unknown states": 2,
        "repeated states": 2,
    }


def test_nested_activity_interrupts_the_outer_one(open_log):
    marks = ["Make tea begin", "", "Phone begin", "Phone end", "", "Make tea end", ""]
    source = open_log(format_log(*((10 * n, f"M1 ON {mark}") for n, mark in enumerate(marks))))
    assert list_spans(source) == [(0, 20, "Make tea"), (20, 31, "Phone"), (31, 51, "Make tea")]


def test_unterminated_activity_ends_before_the_next_mark(open_log):
    source = open_log(
        format_log((0, "M1 ON Eat begin"), (5, "M1 OFF"), (20, "T1 21 Nap begin"), (30, "M1 ON Nap end"))
    )
    assert list_spans(source) == [(0, 6, "Eat"), (20, 31, "Nap")]


def test_invalid_mark_does_not_discard_its_event(open_log):
    source = open_log(format_log((0, "M1 ON Eat begub"), (5, "M1 OFF Eat end")))
    assert (len(list_events(source)), list_spans(source)) == (2, [])
    assert source.skipped.lines == {home_log.INVALID_MARK: [1]}


def test_six_column_log_provides_spans_with_rooms(open_log):
    suffixes = ["Hall Hall ON Tidy", "Hall Door ON Tidy", "Den Den ON Other_Activity", "Den Den OFF None"]
    source = open_log(format_log(*((10 * n, suffix) for n, suffix in enumerate(suffixes))))
    assert list_spans(source) == [(0, 11, "Tidy"), (30, 31, "activity None")]
    assert {c.name: c.room for c in source.channels} == {"Hall": "Hall", "Hall_Door": "Hall", "Den": "Den"}


MARKS = st.sampled_from(["", *(f"{name} {edge}" for name in ("A", "b c", "=d") for edge in ("begin", "end"))])


@given(st.lists(st.tuples(st.integers(0, 20), MARKS), min_size=1, max_size=25))
def test_annotations_never_overlap(tmp_path_factory, rows):
    path = tmp_path_factory.getbasetemp() / "marks.txt"
    path.write_text(format_log(*((second, f"M1 ON {mark}") for second, mark in rows)))
    annotations = HomeLog(path).annotations
    assert all(
        span.start < span.end and normalise_context_name(span.context) == span.context for span in annotations
    )
    assert all(before.end <= after.start for before, after in pairwise(annotations))


@given(st.lists(st.tuples(st.integers(0, 34), st.text("0:.-é ,\tON", max_size=3)), max_size=12))
def test_corrupt_line_does_not_affect_other_lines(corruptions):
    valid_line = "2024-03-19 12:00:00.25\tM01\tON\n"
    lines = [
        valid_line,
        *(
            line
            for offset, noise in corruptions
            for line in (f"{valid_line[:-1][:offset]}{noise}\n", valid_line)
        ),
    ]
    batch_events, line_parser = EventParser().parse("".join(lines)), EventParser()
    assert set(batch_events.lines[batch_events.times == NOON + 0.25]) >= set(range(1, len(lines) + 1, 2))
    assert batch_events.lines.tolist() == [
        n for n, line in enumerate(lines, 1) if len(line_parser.parse(line, n).lines)
    ]


def test_teach_until_excludes_unfinished_annotations(tmp_path):
    rows = [(s, f"M{s // 300} {'OFF' if s % 20 else 'ON'} {'ABC'[s // 300]}") for s in range(0, 900, 10)]
    (tmp_path / "log.txt").write_text(format_log(*rows))
    run_teasense("replay", "log.txt", "--teach-until", "2024-03-19 12:12", "--profile", "p", cwd=tmp_path)
    label_rows = run_teasense("export", "labels", "--profile", "p", cwd=tmp_path).stdout.splitlines()[1:]
    assert [row.split(",")[2] for row in label_rows] == ["A", "B"]


@pytest.mark.parametrize(
    ("name", "row_count", "skipped", "non_event_count"),
    [
        ("casas_six_columns.txt", 5000, {}, 0),
        ("casas_begin_end.txt", 4760, {}, 1665),
        ("casas_two_residents.csv", 825, {"unreadable time": [265]}, 0),
        ("casas_zenodo.csv", 46, {}, 0),
        ("casas_uci.txt", 5, {}, 5),
    ],
)
def test_real_log_has_expected_counts(shared_data, name, row_count, skipped, non_event_count):
    summary = json.loads(run_teasense("inspect", "--json", name, cwd=shared_data / "as_saved").stdout)
    assert (summary["rows"], summary["skipped_lines"], sum(summary["counted_apart"].values())) == (
        row_count,
        skipped,
        non_event_count,
    )
